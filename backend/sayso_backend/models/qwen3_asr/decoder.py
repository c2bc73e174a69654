"""The language model, which reads embedded audio and text as one sequence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sayso_backend.capabilities import ModelOptions
from sayso_backend.engine.cache.bank import Cache
from sayso_backend.engine.dtypes import DType, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import StatePool, WeightGroup
from sayso_backend.engine.kv_cache import WINDOW_STEP, KVStack, bucket, consecutive
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.scheduler.batcher import Batcher, Seat
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import RMSNorm
from sayso_backend.layers.transformer import Cached, Transformer
from sayso_backend.models.qwen3_asr.config import FEWEST_POSITIONS, Config

MOST_POSITIONS = 3072  # of a cache: 352 MB in F16, for either size of model
PREFILL_POSITIONS = 512  # in one graph
_UNPADDED, _PAD_STEP = 4, 8  # more positions than the first are padded to a multiple of the second


@dataclass(frozen=True, eq=False)
class _Shared:
    cache: KVStack

    @property
    def caches(self) -> list[Cache]:
        return [Cache(self.cache.tensors, self.cache.heads)]


class Decoder:
    def __init__(self, file: ModelFile, config: Config, options: ModelOptions) -> None:
        self.group = group = WeightGroup(file, "decoder")
        weights, width = group.weights / "dec", config.decoder.width
        self.stack = Transformer(weights / "blocks", config.decoder, stacked=True)
        self.norm = RMSNorm(weights / "output_norm", width, config.decoder.epsilon)
        self.embedding = weights.take("token_embd.weight", width, config.vocabulary)

        self.capacity = min(MOST_POSITIONS, config.context - config.context % WINDOW_STEP)
        new_cache = partial(self.stack.new_cache, dtype=DType[options.kv_type.upper()], by_head=True)
        self._short = StatePool(group, partial(new_cache, capacity=FEWEST_POSITIONS), spare=True)
        self._long = StatePool(group, partial(new_cache, capacity=self.capacity))
        self.batcher = Batcher(
            group, lambda block, count: _Shared(new_cache(block, count * FEWEST_POSITIONS)), self.predict_each
        )

        count = min(PREFILL_POSITIONS, self.capacity)
        x = np.empty((count, width), np.float32)
        picks = np.empty(_padded(options.draft_tokens + 1), np.int32)
        group.expect(self.predict, self._long.example, *consecutive(self.capacity - count, count), x, picks)

    def caches(self, positions: int) -> StatePool[KVStack]:
        return self._short if positions <= FEWEST_POSITIONS else self._long

    def embed(self, tokens: Sequence[int]) -> Floats:
        return self.group.file.rows(self.group.sources[self.embedding], list(tokens))

    def predict(
        self, graph: Graph, cache: KVStack, positions: Tensor, mask: Tensor, x: Tensor, picks: Tensor
    ) -> Tensor:
        """Logits `[vocabulary, picks]` for what follows the picked positions."""
        x = self.stack(x, Cached(cache, positions, mask), pausing=x.length > _UNPADDED)
        return self.norm(x.take(picks)).project(self.embedding)

    def predict_each(
        self, graph: Graph, state: _Shared, rows: Tensor, mask: Tensor, positions: Tensor, x: Tensor
    ) -> Tensor:
        """Logits `[vocabulary, sequences]` after one token of each sequence of a batch."""
        return self.norm(self.stack(x, Cached(state.cache, positions, mask, rows))).project(self.embedding)


class Reading:
    """One sequence, under a lease."""

    def __init__(self, decoder: Decoder, lease: Lease[KVStack]) -> None:
        self.length = 0  # of the prompt
        self._decoder = decoder
        self._lease = lease
        self.seat = Seat(decoder.batcher, [lease], _Shared(lease.state).caches)

    async def prefill(self, x: Floats) -> Floats:
        """Add embedded positions to the prompt, and return the logits that follow them."""
        for start in range(0, len(x), PREFILL_POSITIONS):
            part = x[start : start + PREFILL_POSITIONS]
            (logits,) = await self._run(part, self.length, every=False)
            self.length += len(part)
        return np.asarray(logits)

    async def feed(self, tokens: Sequence[int], position: int) -> Floats:
        """The `Feed` of speculative decoding."""
        return await self._run(self._decoder.embed(tokens), self.length + position, every=True)

    def close(self) -> None:
        self.seat.close()

    async def _run(self, x: Floats, start: int, *, every: bool) -> Floats:
        """Logits after every position, or after the last. Padding comes later, where none of them looks."""
        outputs, count = None, min(_padded(len(x)), self._lease.state.capacity - start)
        positions, mask = consecutive(start, count)
        if every and count == 1:
            outputs = await self.seat.step([start], [positions, x])
        else:
            await self.seat.move_out(start)
        if outputs is None:
            picks = np.arange(count, dtype=np.int32) if every else np.array([len(x) - 1], np.int32)
            padded = np.pad(x, ((0, count - len(x)), (0, 0)))
            outputs = await self._lease.run(
                self._decoder.predict, self._lease.state, positions, mask, padded, picks
            )
        logits: Floats = outputs[0][: len(x)]
        if not np.isfinite(logits[:, 0]).all():
            raise self._decoder.group.file.error("its weights give results that are not numbers")
        return logits


def _padded(count: int) -> int:
    return count if count <= _UNPADDED else bucket(count, _PAD_STEP)
