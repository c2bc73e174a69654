"""The Slow-AR, which gives each frame's first code, and the Fast-AR, which gives the others.

Of the vocabulary, only the first codes and the end of the turn can be sampled. So the head has just
those rows, in that order, and a first code equal to the codebook's size is the end.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sayso_backend.decoding.generation import FrameCache
from sayso_backend.engine.cache.pool import Batch
from sayso_backend.engine.dtypes import Array, DType, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.ops.sampling import Shortlist
from sayso_backend.engine.scheduler.stages import Stages
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import Linear, RMSNorm
from sayso_backend.layers.transformer import Transformer
from sayso_backend.models.s2_pro.config import Config


class FastAR:
    """Runs over the codebooks of one frame: the Slow-AR's state and the first code, then a code a step."""

    def __init__(self, group: WeightGroup, config: Config) -> None:
        self.group, self.config = group, config
        weights, width = group.weights, config.fast.width
        self.table = weights.table("fast_embeddings.weight", width, config.codebook_size)
        self.stack = Transformer(weights / "fast_layers", config.fast)
        self.norm = RMSNorm(weights / "fast_norm", width, config.fast.epsilon)
        self.head = Linear(weights / "fast_output", width, config.codebook_size, bias=False)
        self.cache = FrameCache(group, self.stack, config.codebooks)

    def predict(self, graph: Graph, hidden: Tensor, first: Tensor, noise: Tensor) -> list[Tensor]:
        """All the codes, `[codebooks, sequences]`, and the logits of the last."""
        config, rule, sequences, codes = self.config, self.config.sampling, hidden.length, first
        code = first.cast(DType.F32).clamp(0, config.codebook_size - 1).cast(DType.I32)  # the end has no row
        for book in range(1, config.codebooks):
            x = graph.read(self.table).take(code.reshape(-1))
            x, count = (hidden.concat(x, 1), 2) if book == 1 else (x, 1)
            x = self.stack(x, self.cache.past(graph, sequences, book + 1 - count, count))
            logits = self.head(self.norm(x.narrow(1, x.length - sequences, sequences)))
            best = Shortlist(logits, rule.top_k)
            code = best.winner(best.scores(rule.temperature, rule.top_p, noise.narrow(2, book, 1)))
            codes = codes.concat(code, 0)
        return [codes, logits]


class DualAR:
    def __init__(self, file: ModelFile, config: Config, end_token: int) -> None:
        self.file, self.config = file, config
        self.group = WeightGroup(file, "slow_ar")
        weights, width, size = self.group.weights, config.slow.width, config.codebook_size
        self.token_table = weights.find("embeddings.weight", width, config.vocabulary)
        self.code_table = weights.find("codebook_embeddings.weight", width, config.codebooks * size)
        self.stack = Transformer(weights / "layers", config.slow, stacked=True)
        self.norm = RMSNorm(weights / "norm", width, config.slow.epsilon)
        self.code_head = weights.take_rows(self.token_table, config.first_semantic, size)
        self.end_head = weights.take_rows(self.token_table, end_token, 1)

        self.fast = FastAR(WeightGroup(file, "fast_ar", beside=self.group), config)
        self.noise_shape = config.codebooks + 1, 1, config.sampling.top_k  # the last is for a second draw
        hidden, noise = np.empty((1, width), np.float32), np.empty(self.noise_shape, np.float32)
        self.fast.group.expect(self.fast.predict, hidden, np.empty((1, 1), np.int32), noise)

    def embed(self, rows: Array) -> Floats:
        """From `(positions, 1 + codebooks)`: a token, then codes if it is a first code's.

        This reads the mapping on the host, so neither table is ever on the device.
        """
        config, tokens = self.config, rows[:, 0]
        x = self.file.rows(self.token_table, tokens)
        if (
            sound := (tokens >= config.first_semantic)
            & (tokens < config.first_semantic + config.codebook_size)
        ).any():
            indices = rows[sound, 1:] + np.arange(config.codebooks) * config.codebook_size
            codes = self.file.rows(self.code_table, indices.ravel()).reshape(*indices.shape, -1)
            x[sound] = (x[sound] + codes.sum(axis=1)) * (config.codebooks + 1) ** -0.5
        return x

    def prefill(self, graph: Graph, batch: Batch, *inputs: Tensor) -> None:
        self.stack(inputs[0], batch, pausing=True)

    def prepare(self, positions: Array, *inputs: Array) -> Sequence[Array]:
        rows, recent, noise = inputs
        return self.embed(rows), recent, noise.swapaxes(0, 1)

    def frame(self, batch: Batch, *inputs: Any) -> Stages:
        """Gives the frame's codes, and the logits of its first and its last."""
        hidden, first, logits = yield self.group, self.step, (batch, *inputs)
        codes, last = yield self.fast.group, self.fast.predict, (hidden, first, inputs[-1])
        return codes, logits, last

    def step(self, graph: Graph, batch: Batch, x: Tensor, recent: Tensor, noise: Tensor) -> list[Tensor]:
        hidden = self.norm(self.stack(x, batch))
        logits = hidden.project(self.code_head).concat(hidden.project(self.end_head), 0)
        return [hidden, self.first_code(graph, logits, recent, noise), logits]

    def first_code(self, graph: Graph, logits: Tensor, recent: Tensor, noise: Tensor) -> Tensor:
        """A draw; or, where `recent` is 1 at that code, a second and freer draw."""
        rule, best = self.config.sampling, Shortlist(logits, self.config.sampling.top_k)
        usual = best.scores(rule.temperature, rule.top_p, noise.narrow(2, 0, 1))
        freer = best.scores(
            rule.second_temperature, rule.second_top_p, noise.narrow(2, noise.shape[2] - 1, 1)
        )
        repeats = recent.pick(best.winner(usual))
        return best.winner(usual * repeats.affine(-1, 1) + freer * repeats)
