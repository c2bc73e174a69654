"""Whisper's decoder. Shapes are in ggml's order."""

import numpy as np

from sayso_backend.engine.cache.bank import Cache
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import StatePool, WeightGroup, Weights
from sayso_backend.engine.kv_cache import KVCache, bucket
from sayso_backend.engine.memory import Block
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.scheduler.batcher import Batcher
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import LayerNorm
from sayso_backend.layers.few_rows import project_in_pieces
from sayso_backend.models.whisper.blocks import Attention, FeedForward
from sayso_backend.models.whisper.config import Config, Stack

WINDOW_STEP = 256  # self-attention reads its cache in multiples of this
DRAFT_STEP = 4  # a step of more tokens than this is padded to a multiple of it


class DecoderState:
    """Keys and values, by layer, of so many positions of text and of audio: one request's, or a batch's."""

    def __init__(self, block: Block, config: Config, dtype: DType, text: int, audio: int) -> None:
        width, layers = config.decoder.width, range(config.decoder.layers)
        self.text = [KVCache(block, width, text, dtype, layer) for layer in layers]
        # Every token reads all of these, so each head's rows lie together.
        self._heads, head_width = config.decoder.heads, config.decoder.head_width
        self.audio = [KVCache(block, head_width, self._heads * audio, dtype, layer) for layer in layers]
        self.caches = [
            Cache([tensor for cache in caches for tensor in (cache.keys, cache.values)], heads)
            for caches, heads in ((self.text, 1), (self.audio, self._heads))
        ]

    def audio_heads(self, graph: Graph, layer: int, heard: int) -> tuple[Tensor, Tensor]:
        """Keys and values, `[head width, heard, heads]`."""
        keys, values = self.audio[layer].read(graph, self._heads * heard)
        return keys.reshape(-1, heard, self._heads), values.reshape(-1, heard, self._heads)


class DecoderBlock:
    def __init__(self, weights: Weights, stack: Stack) -> None:
        self.norm_self = LayerNorm(weights / "norm_self", stack.width)
        self.self_attn = Attention(weights / "self_attn", stack)
        self.norm_cross = LayerNorm(weights / "norm_cross", stack.width)
        self.cross_attn = Attention(weights / "cross_attn", stack)
        self.ffn = FeedForward(weights, stack)

    def __call__(
        self, x: Tensor, positions: Tensor, mask: Tensor, text: KVCache, audio: tuple[Tensor, ...]
    ) -> tuple[Tensor, Tensor]:
        """The block's output, and the input of its cross-attention. `audio` is as `across` takes it."""
        h = self.norm_self(x)
        text.write(positions, self.self_attn.k(h), self.self_attn.v(h))
        x = x + self.self_attn(h, *text.read(x.graph, mask.width), mask)
        h = self.norm_cross(x)
        x = x + self.cross_attn.across(h, *audio)
        return x + self.ffn(x), h


class Decoder:
    """Its graphs take tokens already embedded, `[width, tokens]`, with their positions and causal mask."""

    def __init__(self, file: ModelFile, config: Config, name: str, draft_tokens: int) -> None:
        self.config = config
        self.draft_tokens = draft_tokens
        self.group = WeightGroup(file, name)
        weights, stack = self.group.weights / "dec", config.decoder
        self.blocks = [
            DecoderBlock((weights / "blocks").stacked(index), stack) for index in range(stack.layers)
        ]
        self.norm = LayerNorm(weights / "final_norm", stack.width)
        self.embedding = weights.take("token_embd.weight", stack.width, config.vocabulary)
        dtype = DType.F32 if self.group.exact else DType.F16
        heard, rows = config.encoder.positions, bucket(stack.positions, WINDOW_STEP)
        self.states = StatePool(self.group, lambda block: DecoderState(block, config, dtype, rows, heard))
        self.batcher = Batcher(
            self.group,
            lambda block, n: DecoderState(
                block, config, dtype, n * WINDOW_STEP, n * bucket(heard + 1, WINDOW_STEP)
            ),
            self.predict_each,
        )

        state = self.states.example
        text = (
            np.empty((rows, stack.width), np.float32),
            np.empty(rows, np.int32),
            np.empty((rows, rows), np.float16),
        )
        self.group.expect(self.remember, state, np.empty((heard, stack.width), np.float32))
        self.group.expect(
            self.predict, state, heard, *text, np.empty(bucket(draft_tokens + 1, DRAFT_STEP), np.int32)
        )
        if config.alignment_heads:
            self.group.expect(self.align, state, heard, *text)

    def remember(self, graph: Graph, state: DecoderState, audio: Tensor) -> None:
        """Fill the cross-attention caches from the encoder's output."""
        heads, width = self.config.decoder.heads, self.config.decoder.head_width
        rows = graph.constant(np.arange(heads * audio.length, dtype=np.int32).reshape(heads, -1).T.ravel())
        for block, cache in zip(self.blocks, state.audio, strict=True):
            graph.pause()
            keys, values = block.cross_attn.k(audio), block.cross_attn.v(audio)
            cache.write(rows, keys.reshape(width, -1), values.reshape(width, -1))

    def predict(
        self,
        graph: Graph,
        state: DecoderState,
        heard: int,
        x: Tensor,
        positions: Tensor,
        mask: Tensor,
        picks: Tensor,
    ) -> list[Tensor]:
        """Logits `[vocabulary, picks]`, in pieces, for what follows the picked tokens."""
        for layer, block in enumerate(self.blocks):
            x, _ = block(x, positions, mask, state.text[layer], state.audio_heads(graph, layer, heard))
        return project_in_pieces(self.norm(x.take(picks)), self.embedding)

    def predict_each(
        self, graph: Graph, state: DecoderState, rows: Tensor, mask: Tensor, audio_mask: Tensor, x: Tensor
    ) -> list[Tensor]:
        """Logits `[vocabulary, sequences]`, in pieces, after one token of each sequence of a batch."""
        for layer, block in enumerate(self.blocks):
            whole = state.audio_heads(graph, layer, state.caches[1].capacity)
            keys, values = (each.narrow(1, 0, audio_mask.width) for each in whole)
            x, _ = block(x, rows, mask, state.text[layer], (keys, values, audio_mask))
        return project_in_pieces(self.norm(x), self.embedding)

    def align(
        self, graph: Graph, state: DecoderState, heard: int, x: Tensor, positions: Tensor, mask: Tensor
    ) -> list[Tensor]:
        """Unscaled cross-attention scores `[heard, tokens]` of each alignment head."""
        scores = []
        width = self.config.decoder.head_width
        for layer, block in enumerate(self.blocks[: self.config.alignment_heads[-1][0] + 1]):
            keys, values = state.audio_heads(graph, layer, heard)
            x, h = block(x, positions, mask, state.text[layer], (keys, values))
            if heads := [head for at, head in self.config.alignment_heads if at == layer]:
                queries = block.cross_attn.q(h)
                for head in heads:
                    scores.append(
                        queries.narrow(0, head * width, width).contiguous().project(keys.narrow(2, head, 1))
                    )
        return scores
