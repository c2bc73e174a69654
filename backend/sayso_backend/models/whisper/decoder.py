"""Whisper's decoder. Shapes are in ggml's order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sayso_backend.decoding.cross_decoder import CrossDecoder
from sayso_backend.engine.cache.pool import Batch
from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.scheduler.sequences import BatchSequence
from sayso_backend.engine.scheduler.steps import Step
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.attention import split_heads
from sayso_backend.models.whisper.config import Config
from sayso_backend.models.whisper.grammar import STATE_SIZE, Grammar
from sayso_backend.models.whisper.vocabulary import Vocabulary


class Opening(NamedTuple):
    """What the decoder makes of a window before it writes any text."""

    logits: Floats  # of the start token and those after it, which name the languages
    no_speech_prob: float


class Decoder(CrossDecoder):
    def __init__(
        self, file: ModelFile, config: Config, vocabulary: Vocabulary, name: str, draft_tokens: int
    ) -> None:
        self.config, self.grammar = config, Grammar(vocabulary)
        weights, stack = WeightGroup(file, name).weights / "dec", config.decoder
        self._positions = weights.find("pos_emb.weight", stack.width, stack.positions)
        super().__init__(
            weights,
            stack,
            weights.take("token_embd.weight", stack.width, config.vocabulary),
            heard=config.encoder.positions,
            positions=stack.positions,
            most_read=stack.positions,
            draft_tokens=draft_tokens,
            rule_size=STATE_SIZE,
        )
        self._start, self._no_speech = vocabulary.start, vocabulary.no_speech
        self._opening = Step(self._open, self._predicting.prepare)
        if config.alignment_heads:
            rows = np.zeros(self.pool.audio.least, np.int32)
            self.scheduler.expect(self._aligning(rows), np.zeros(stack.positions // 2 + 32, np.int32))

    def embed(self, tokens: Array, positions: Array) -> Floats:
        rows = self.group.file.rows
        return rows(self.group.sources[self.head], tokens) + rows(self._positions, positions)

    def bans(self, states: Array) -> Sequence[Array]:
        return self.grammar.bans(states)

    def constrain(self, logits: Tensor, *bans: Tensor) -> Tensor:
        return self.grammar.constrain(logits, *bans)

    async def open(self, sequence: BatchSequence) -> Opening:
        """Feed the start token."""
        (logits,), (chances,) = await sequence.feed(self._opening, np.array([self._start], np.int32))
        return Opening(logits, float(chances[-1]))

    async def attention(self, sequence: BatchSequence, tokens: Sequence[int], positions: int) -> Floats:
        """`(heads, tokens, positions)` scores of the alignment heads, while reading these tokens afresh."""
        sequence.trim(0)
        scores = await sequence.feed(self._aligning(sequence.audio_rows), np.array(tokens, np.int32))
        scale = np.float32(self.config.decoder.head_width**-0.5)
        scaled: Floats = np.stack([head[:, :positions] for head in scores]) * scale
        return scaled

    def _open(self, graph: Graph, batch: Batch, x: Tensor) -> list[Tensor]:
        logits, count = self._predict(graph, batch, x), self._no_speech + 1 - self._start
        return [each.narrow(0, self._start, count) for each in (logits, logits.softmax())]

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
