"""Whisper's decoder. Shapes are in ggml's order."""

from collections.abc import Iterator, Sequence

import numpy as np

from sayso_backend.decoding.text import TextDecoder
from sayso_backend.engine.cache.pool import Batch, KVPool
from sayso_backend.engine.cache.rows import RowShape
from sayso_backend.engine.dtypes import Array, DType, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup, Weights
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.scheduler.sequences import BatchSequence
from sayso_backend.engine.scheduler.steps import Step
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.attention import split_heads
from sayso_backend.layers.basic import LayerNorm
from sayso_backend.layers.few_rows import project_in_pieces
from sayso_backend.models.whisper.blocks import Attention, FeedForward
from sayso_backend.models.whisper.config import Config, Stack
from sayso_backend.models.whisper.grammar import STATE_SIZE, Grammar
from sayso_backend.models.whisper.vocabulary import Vocabulary


class DecoderBlock:
    def __init__(self, weights: Weights, stack: Stack) -> None:
        self.norm_self = LayerNorm(weights / "norm_self", stack.width)
        self.self_attn = Attention(weights / "self_attn", stack)
        self.norm_cross = LayerNorm(weights / "norm_cross", stack.width)
        self.cross_attn = Attention(weights / "cross_attn", stack)
        self.ffn = FeedForward(weights, stack)

    def __call__(self, x: Tensor, batch: Batch, layer: int, audio_mask: Tensor) -> tuple[Tensor, Tensor]:
        """The block's output, and the input of its cross-attention."""
        h = self.norm_self(x)
        x = x + self.self_attn(h, *batch.exchange(layer, self.self_attn.k(h), self.self_attn.v(h)))
        h = self.norm_cross(x)
        x = x + self.cross_attn(h, *batch.audio(layer), audio_mask)
        return self.ffn(x, residual=x), h


class Decoder(TextDecoder):
    def __init__(
        self, file: ModelFile, config: Config, vocabulary: Vocabulary, name: str, draft_tokens: int
    ) -> None:
        self.config, group = config, WeightGroup(file, name)
        weights, stack = group.weights / "dec", config.decoder
        self.blocks = [DecoderBlock((weights / "blocks").stacked(i), stack) for i in range(stack.layers)]
        self.norm = LayerNorm(weights / "final_norm", stack.width)
        self.embedding = weights.take("token_embd.weight", stack.width, config.vocabulary)
        self._positions = weights.find("pos_emb.weight", stack.width, stack.positions)
        self.grammar = Grammar(vocabulary)

        dtype = DType.F32 if group.exact else DType.F16
        columns = [(dtype, stack.width, layer) for layer in range(stack.layers) for _ in "kv"]
        pool = KVPool(group, RowShape(columns, stack.positions, stack.heads), heard=config.encoder.positions)
        super().__init__(pool, config.vocabulary, stack.positions, draft_tokens, STATE_SIZE)
        self.scheduler.expect_audio(
            self.project, np.empty((config.encoder.positions, stack.width), np.float32)
        )
        if config.alignment_heads:
            rows = np.zeros(pool.audio.least, np.int32)
            self.scheduler.expect(self._aligning(rows), np.zeros(stack.positions // 2 + 32, np.int32))

    def embed(self, tokens: Array, positions: Array) -> Floats:
        rows = self.group.file.rows
        return rows(self.group.sources[self.embedding], tokens) + rows(self._positions, positions)

    def project(self, audio: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        return ((block.cross_attn.k(audio), block.cross_attn.v(audio)) for block in self.blocks)

    def hidden(self, batch: Batch, x: Tensor) -> Tensor:
        audio_mask = batch.audio_mask()
        for layer, block in enumerate(self.blocks):
            x, _ = block(x, batch, layer, audio_mask)
        return x

    def logits(self, hidden: Tensor) -> Tensor:
        first, *rest = pieces = project_in_pieces(self.norm(hidden), self.embedding)
        if not rest:
            return first
        whole = hidden.graph.scratch(DType.F32, self.config.vocabulary, hidden.length)
        for index, piece in enumerate(pieces):
            whole.narrow(0, index * first.width, piece.width).assign(piece)
        return whole

    def bans(self, states: Array) -> Sequence[Array]:
        return self.grammar.bans(states)

    def constrain(self, logits: Tensor, *bans: Tensor) -> Tensor:
        return self.grammar.constrain(logits, *bans)

    async def attention(self, sequence: BatchSequence, tokens: Sequence[int], positions: int) -> Floats:
        """`(heads, tokens, positions)` scores of the alignment heads, while reading these tokens afresh."""
        sequence.trim(0)
        scores = await sequence.feed(self._aligning(sequence.audio_rows), np.array(tokens, np.int32))
        scale = np.float32(self.config.decoder.head_width**-0.5)
        scaled: Floats = np.stack([head[:, :positions] for head in scores]) * scale
        return scaled

    def _aligning(self, rows: Array) -> Step:
        return Step(
            self._align, lambda positions, tokens: (self.embed(tokens, positions), rows), is_prefill=True
        )

    def _align(self, graph: Graph, batch: Batch, x: Tensor, rows: Tensor) -> list[Tensor]:
        """Unscaled cross-attention scores `[rows, tokens]` of each alignment head."""
        scores, width, audio_mask = [], self.config.decoder.head_width, batch.audio_mask()
        for layer, block in enumerate(self.blocks[: self.config.alignment_heads[-1][0] + 1]):
            x, h = block(x, batch, layer, audio_mask)
            if heads := [head for at, head in self.config.alignment_heads if at == layer]:
                queries, keys = block.cross_attn.q(h), split_heads(batch.audio(layer)[0], width)
                for head in heads:
                    asking = queries.narrow(0, head * width, width).contiguous()
                    scores.append(asking.project(keys.narrow(2, head, 1).take(rows)))
        return scores
