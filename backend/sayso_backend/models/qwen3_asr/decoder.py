"""The language model, which reads embedded audio and text as one sequence."""

from sayso_backend.capabilities import ModelOptions
from sayso_backend.decoding.text import TextDecoder
from sayso_backend.engine.cache.pool import Batch, KVPool
from sayso_backend.engine.dtypes import Array, DType, Floats
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.kv_cache import WINDOW_STEP
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import RMSNorm
from sayso_backend.layers.transformer import Transformer
from sayso_backend.models.qwen3_asr.config import Config

MOST_POSITIONS = 3072  # of a sequence: 352 MB in F16, for either size of model
PREFILL_POSITIONS = 512  # in one graph
_UNPAUSED = 4  # tokens of a graph that is too quick to be worth interrupting


class Decoder(TextDecoder):
    def __init__(self, file: ModelFile, config: Config, options: ModelOptions) -> None:
        group = WeightGroup(file, "decoder")
        weights, width = group.weights / "dec", config.decoder.width
        self.stack = Transformer(weights / "blocks", config.decoder, stacked=True)
        self.norm = RMSNorm(weights / "output_norm", width, config.decoder.epsilon)
        self.embedding = weights.take("token_embd.weight", width, config.vocabulary)
        self.capacity = min(MOST_POSITIONS, config.context - config.context % WINDOW_STEP)
        pool = KVPool(group, self.stack.rows(self.capacity, DType[options.kv_type.upper()]))
        super().__init__(pool, config.vocabulary, min(PREFILL_POSITIONS, self.capacity), options.draft_tokens)

    def embed(self, tokens: Array, positions: Array | None = None) -> Floats:
        return self.group.file.rows(self.group.sources[self.embedding], tokens)

    def hidden(self, batch: Batch, x: Tensor) -> Tensor:
        return self.stack(x, batch, pausing=x.length > _UNPAUSED)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.norm(hidden).project(self.embedding)
