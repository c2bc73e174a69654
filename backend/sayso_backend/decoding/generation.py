"""The loop of an autoregressive voice: read a prompt, then make one frame of codes a step.

A family gives a `Network`, which holds weights and graphs, and for each segment a `Script`, which
holds that sequence's state on the host. Caches, positions and masks are kept here.
If the network is also `Batchable`, segments that run at the same time share their steps.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np

from sayso_backend.capabilities import ModelOptions
from sayso_backend.engine.cache.bank import Cache
from sayso_backend.engine.cache.prefill_cache import Keys, PrefillCache
from sayso_backend.engine.cache.snapshots import (
    Snapshot,
    SnapshotMismatch,
    SnapshotPool,
    layout_of,
    row_bytes,
)
from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import StatePool, WeightGroup
from sayso_backend.engine.kv_cache import WINDOW_STEP, KVStack, bucket, causal_mask, consecutive
from sayso_backend.engine.leases import Hold, Lease, Target, outlast
from sayso_backend.engine.memory import Block
from sayso_backend.engine.scheduler.batcher import Batcher, Seat
from sayso_backend.engine.scheduler.policy import Presence
from sayso_backend.engine.scheduler.stages import Stages, as_one_graph, run_stages
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.transformer import Cached, Transformer

log = logging.getLogger("sayso.engine")

ABREAST_STEP = 16
# Positions of one prefill graph, as (step, most). Padding costs a CPU time, and a GPU next to none.
_CPU_PREFILL, _GPU_PREFILL = (8, 64), (64, 256)
_FRAMES_AHEAD = 8
SHARED_POSITIONS = 512  # for each sequence of a batch; a long one uses what short ones leave


class Script(Protocol):
    keys: Keys  # of the prompt
    limit: int  # frames, after which it has run away

    def prompt(self, start: int, end: int) -> Sequence[Array]:
        """`Network.prefill`'s inputs for these positions, one row each."""

    def inputs(self) -> Sequence[Array]:
        """`Network.frame`'s inputs for the next step. The first step reads the prompt's last position."""

    def accept(self, outputs: Sequence[Array]) -> Array | None:
        """Take in a step's outputs, and return the frame's codes, or None if the speech is over."""


class Network(Protocol):
    group: WeightGroup  # holds `stack`; its partners are leased with it
    stack: Transformer
    scratch: StatePool[Any]  # state that lasts for one frame

    def prefill(
        self, graph: Graph, cache: KVStack, positions: Tensor, mask: Tensor, *inputs: Tensor
    ) -> None: ...

    def frame(self, cache: KVStack, scratch: Any, positions: Any, mask: Any, *inputs: Any) -> Stages: ...


@runtime_checkable
class Batchable(Protocol):
    """What a `Network` adds so that one graph makes a frame for each of several sequences.

    Every array of `Script.inputs` then has a row for each sequence along ggml's axis 1 (or its only
    axis), and every output must be `[n, sequences]`. A `Script` still sees only its own row.
    """

    def new_scratch(self, block: Block, sequences: int) -> Any:
        """Like a state of `Network.scratch`, for up to this many sequences. See `abreast`."""

    def shared_frame(
        self, cache: KVStack, scratch: Any, positions: Tensor, mask: Tensor, rows: Tensor, *inputs: Tensor
    ) -> Stages:
        """`Network.frame`, with `Cached(cache, positions, mask, rows)` as the stack's past."""


def abreast(graph: Graph, cache: KVStack, length: int, sequences: int, first: int, count: int) -> Cached:
    """The past of sequences that go through `length` positions together, within one frame.

    It is for `count` positions from `first`, with tokens ordered by position and then by sequence.
    The cache needs `bucket(length * sequences, ABREAST_STEP)` rows. The mask hides the last frame's.
    """
    rows = np.arange(length * sequences, dtype=np.int32)
    mask = causal_mask(rows, bucket(len(rows), ABREAST_STEP))
    mask[(rows[:, None] - np.arange(mask.shape[1])) % sequences != 0] = -np.inf
    span = first * sequences, count * sequences
    positions, written = (graph.constant(each).narrow(0, *span) for each in (rows // sequences, rows))
    return Cached(cache, positions, graph.constant(mask).narrow(1, *span), written)


@dataclass(frozen=True, eq=False)
class _Shared:
    cache: KVStack
    scratch: Any

    @property
    def caches(self) -> list[Cache]:
        return [Cache(self.cache.tensors)]


def _batcher(network: Network, dtype: DType) -> Batcher | None:
    if not isinstance(network, Batchable):
        return None

    def build(block: Block, width: int) -> _Shared:
        cache = network.stack.new_cache(block, width * SHARED_POSITIONS, dtype)
        return _Shared(cache, network.new_scratch(block, width))

    def step(
        graph: Graph, state: _Shared, rows: Tensor, mask: Tensor, positions: Tensor, *inputs: Tensor
    ) -> Sequence[Tensor]:
        arguments = state.cache, state.scratch, positions, mask, rows, *inputs
        return as_one_graph(graph, network.shared_frame, *arguments)

    return Batcher(network.group, build, step)


class Generator:
    def __init__(self, network: Network, capacity: int, example: Script, options: ModelOptions) -> None:
        """`capacity` bounds a prompt and its frames together. `example` shows the inputs' shapes."""
        self.network = network
        self.cache = PrefillCache(options.prefill_cache_bytes)
        group, dtype = network.group, DType[options.kv_type.upper()]
        self.groups = (group, *group.partners)
        sizes = [size for shift in range(8) if (size := WINDOW_STEP << shift) < capacity] + [capacity]
        self.pools = [
            StatePool(group, partial(network.stack.new_cache, capacity=n, dtype=dtype), spare=n < capacity)
            for n in sizes
        ]
        self._reading = asyncio.Lock()  # a burst of prompts takes turns with the steps of running speech
        self.batcher = _batcher(network, dtype)
        largest = self.pools[-1].example
        rows = self.cache.budget // row_bytes(layout_of(largest.tensors))
        self.vault = (
            SnapshotPool(group, largest.tensors, rows) if options.prefill_cache_on_device and rows else None
        )

        count = _GPU_PREFILL[1]
        inputs = (np.repeat(row, count, axis=0) for row in example.prompt(0, 1))
        group.expect(network.prefill, largest, *consecutive(capacity - count, count), *inputs)
        last = consecutive(capacity - 1, 1)
        group.expect(as_one_graph, network.frame, largest, network.scratch.example, *last, *example.inputs())

    def targets(self, hold: Hold, script: Script, beside: Sequence[WeightGroup]) -> list[Target]:
        """What to lease for `frames`. The vault is among them if it fits with all of `beside`."""
        needed = len(script.keys) + max(script.limit, _GPU_PREFILL[0])
        roomy = [pool for pool in self.pools if pool.example.capacity >= needed] or self.pools[-1:]
        loaded = (pool for pool in roomy if _has_idle_slot(hold, pool))
        targets: list[Target] = [next(loaded, roomy[0]), self.network.scratch, *self.network.group.partners]
        return [*targets, self.vault] if self.vault and hold.fits(beside, self.vault) else targets

    async def frames(self, leases: Sequence[Lease[Any]], script: Script) -> AsyncGenerator[Array]:
        """Each frame's codes. If there are `script.limit` of them, the speech was cut off."""
        async with aclosing(self._frames(leases, script)) as frames:
            async for codes in frames:
                if leases[0].hold.aside is not None:
                    async with aclosing(_ahead(codes, frames)) as rest:
                        async for later in rest:
                            yield later
                    return
                yield codes

    async def _frames(self, leases: Sequence[Lease[Any]], script: Script) -> AsyncGenerator[Array]:
        main, scratch = leases[:2]
        read = len(script.keys) - 1
        is_known = await self._read_prompt(main, script)
        seat = Seat(self.batcher, leases, [Cache(main.state.tensors)]) if self.batcher else None
        try:
            for position in range(read, read + script.limit):
                start, inputs = time.monotonic(), script.inputs()
                outputs = (
                    await seat.step([position], [np.array([position], np.int32), *inputs]) if seat else None
                )
                if outputs is None:
                    arguments = main.state, scratch.state, *consecutive(position, 1), *inputs
                    outputs = await run_stages(leases, self.network.frame, *arguments)
                codes = script.accept(outputs)
                main.hold.timeline.add("generate", main.group, start)
                if codes is None:
                    return
                yield codes
                if not is_known:  # only now, so that the first audio does not wait for the copy
                    await self._remember(main, script.keys)
                    is_known = True
        finally:
            if seat:
                seat.close()

    async def _read_prompt(self, lease: Lease[KVStack], script: Script) -> bool:
        """Fill the cache with all but the last position. True if the whole prompt was known."""
        began, end = time.monotonic(), len(script.keys) - 1
        reused, is_known = 0, False
        if match := self.cache.find(script.keys):
            try:
                rows = min(match.shared, end, match.snapshot.lengths[0])
                await match.snapshot.restore(lease, lease.state.tensors, rows)
                reused, is_known = rows, match.whole
            except SnapshotMismatch as fault:
                log.warning("a kept prefill was not used: %s", fault)
        step, most = _CPU_PREFILL if lease.group.placement.device.is_cpu else _GPU_PREFILL
        for start in range(reused, end, most):
            count = min(most, end - start)
            padding = (0, bucket(count, step) - count), (0, 0)  # later steps overwrite these rows
            async with self._reading:
                inputs = [np.pad(rows, padding) for rows in script.prompt(start, start + count)]
                await lease.run(
                    self.network.prefill, lease.state, *consecutive(start, len(inputs[0])), *inputs
                )
        lease.hold.timeline.add("prefill", lease.group, began)
        lease.hold.timeline.add_prompt(reused, 0 if is_known else len(script.keys) - reused)
        return is_known

    async def _remember(self, lease: Lease[KVStack], keys: Keys) -> None:
        tensors, rows = lease.state.tensors, len(keys) - 1
        if self.cache.make_room(keys, rows * row_bytes(layout_of(tensors))):
            taken = (
                await self.vault.take(lease, tensors, rows) if self.vault else Snapshot.take(tensors, rows)
            )
            self.cache.add(keys, taken)


async def _ahead(first: Array, frames: AsyncGenerator[Array]) -> AsyncGenerator[Array]:
    """Frames from a task of their own, so that a sequence misses no shared step while it is decoded."""
    made: asyncio.Queue[Array | Exception | None] = asyncio.Queue(_FRAMES_AHEAD)

    async def make() -> None:
        try:
            async for codes in frames:
                await made.put(codes)
        except Exception as fault:
            await made.put(fault)
        else:
            await made.put(None)

    made.put_nowait(first)
    task = asyncio.create_task(make())
    try:
        while (codes := await made.get()) is not None:
            if isinstance(codes, Exception):
                raise codes
            yield codes
    finally:
        task.cancel()
        await outlast(task)


def _has_idle_slot(hold: Hold, pool: StatePool[KVStack]) -> bool:
    policy = hold.engine.policy
    return any(slot.presence is Presence.RESIDENT and not policy.is_leased(slot) for slot in pool.slots)
