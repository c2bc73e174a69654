"""The decoder of both architectures. Shapes are in ggml's order."""

from collections.abc import Iterator

import numpy as np

from sayso_backend.decoding.text import TextDecoder
from sayso_backend.engine.cache.pool import Batch, KVPool
from sayso_backend.engine.cache.rows import RowShape
from sayso_backend.engine.dtypes import Array, DType, Floats
from sayso_backend.engine.group import WeightGroup, Weights
from sayso_backend.engine.kv_cache import bucket
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.scheduler.sequences import BatchSequence
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.attention import split_heads
from sayso_backend.layers.basic import LayerNorm, Linear
from sayso_backend.models.moonshine.blocks import HEAD_STEP, Projections, attend, padded_rows, rotate, widen
from sayso_backend.models.moonshine.config import POSITION_STEP, Config, Rotary, Stack, key


def _rows(heads: Tensor) -> Tensor:
    """`[head width, heads, length]` as the pool keeps it."""
    return widen(heads).reshape(-1, heads.shape[2])


def _attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    wide = bucket(queries.width, HEAD_STEP)
    return attend(
        queries, split_heads(keys, wide).permute(0, 2, 1), split_heads(values, wide).permute(0, 2, 1), mask
    )


class DecoderBlock:
    def __init__(self, weights: Weights, stack: Stack, rotary: Rotary) -> None:
        self.norm_self, self.norm_cross, self.norm_ffn = (
            LayerNorm(weights / f"norm_{name}", stack.width, bias=False) for name in ("self", "cross", "ffn")
        )
        self.self_attn = Projections(weights / "self_attn", stack)
        self.cross_attn = Projections(weights / "cross_attn", stack)
        self.fc1 = Linear(weights / "ffn.fc1", stack.width, 2 * stack.hidden)
        self.fc2 = Linear(weights / "ffn.fc2", stack.hidden, stack.width)
        self.rotary = rotary

    def __call__(self, x: Tensor, batch: Batch, layer: int, audio_mask: Tensor) -> Tensor:
        queries, keys, values = self.self_attn.heads(self.norm_self(x))
        queries, keys = (rotate(heads, batch.positions, self.rotary) for heads in (queries, keys))
        x = x + self.self_attn.out(_attend(queries, *batch.exchange(layer, _rows(keys), _rows(values))))
        (queries,) = self.cross_attn.heads(self.norm_cross(x), self.cross_attn.q)
        x = x + self.cross_attn.out(_attend(queries, *batch.audio(layer), audio_mask))
        values, gates = self.fc1(self.norm_ffn(x)).split(2)
        return x + self.fc2(gates.swiglu(values))


class Decoder(TextDecoder):
    """For up to `heard` positions of audio and `tokens` of text."""

    def __init__(self, file: ModelFile, config: Config, heard: int, tokens: int, draft_tokens: int) -> None:
        group = WeightGroup(file, "decoder")
        weights, stack = group.weights / "dec", config.decoder
        rotary = Rotary.read(file, stack)
        self.blocks = [
            DecoderBlock((weights / "blocks").stacked(i), stack, rotary) for i in range(stack.layers)
        ]
        self.norm = LayerNorm(weights / "final_norm", stack.width, bias=False)
        self._table = weights.find("token_embd.weight", stack.width, config.vocabulary)
        tied = file.integer(key(file, "decoder.tie_word_embeddings"))
        self.head = weights.take(f"{'token_embd' if tied else 'lm_head'}.weight", *self._table.shape)

        dtype, width = (
            DType.F32 if group.exact else DType.F16,
            bucket(stack.head_width, HEAD_STEP) * stack.heads,
        )
        columns = [(dtype, width, layer) for layer in range(stack.layers) for _ in "kv"]
        heard = bucket(heard, POSITION_STEP)
        pool = KVPool(group, RowShape(columns, tokens, stack.heads), heard=heard)
        super().__init__(pool, config.vocabulary, 1, draft_tokens)
        self.scheduler.expect_audio(self.project, np.empty((heard, stack.width), np.float32))

    def embed(self, tokens: Array, positions: Array) -> Floats:
        return self.group.file.rows(self._table, tokens)

    def project(self, audio: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for cross in (block.cross_attn for block in self.blocks):
            keys, values = cross.heads(audio, cross.k, cross.v)
            yield _rows(keys), _rows(values)

    def hidden(self, batch: Batch, x: Tensor) -> Tensor:
        audio_mask = batch.audio_mask()
        for layer, block in enumerate(self.blocks):
            x = block(x, batch, layer, audio_mask)
        return x

    def logits(self, hidden: Tensor) -> Tensor:
        return self.norm(hidden).project(self.head)

    async def hear(self, sequence: BatchSequence, audio: Floats) -> None:
        await sequence.hear(self.project, padded_rows(audio, bucket(len(audio), POSITION_STEP)), len(audio))
