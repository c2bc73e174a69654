"""How model code reaches the device: a request's hold, and the leases that it takes."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar, cast, overload

from sayso_backend.engine.compute.arena import Arena, Compute, PlainArena
from sayso_backend.engine.devices.cores import usable_cores
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.graph import Function, Graph, cache_key
from sayso_backend.engine.group import Slot, StatePool, WeightGroup
from sayso_backend.engine.memory import Block
from sayso_backend.engine.scheduler.policy import LONG_SECONDS, Holder, Presence
from sayso_backend.engine.scheduler.priority_lock import PriorityLock
from sayso_backend.engine.scheduler.residency import BACKEND_BYTES, Residency
from sayso_backend.engine.scheduler.timeline import Activity, Timeline
from sayso_backend.errors import DeviceError
from sayso_common.tasks import outlast

S = TypeVar("S")
T = TypeVar("T")
Target: TypeAlias = WeightGroup | StatePool[Any] | Slot[Any]  # a slot is named only if it is shared

# A request computes for about this long before the others get a step.
_SLICE_SECONDS = 0.01
_SHORT_SHARE = 7  # times as long as its own slice, a long request leaves a CPU to short ones
_LONGEST_SLICE_SECONDS, _POLL_SECONDS = 0.25, 0.002
_NEW_GRAPHS = 10  # after this many, a request is no longer new to a group
# Long requests queue here, and so never before a short one.
_LONG_WORK = ThreadPoolExecutor(max(1, min(16, usable_cores() - 2)), "host")
# What a whole batch waits for must not queue behind the windows that are still to come.
_BATCH_WORK = ThreadPoolExecutor(4, "batch")

__all__ = ["Activity", "Hold", "Lease", "NoRoom", "Target", "Timeline", "outlast"]


class NoRoom(DeviceError):
    """The budget has no room for a batch of this size."""


class Hold:
    """One request's claim on a model's groups, from admission until it ends."""

    def __init__(self, engine: Residency, holder: Holder[Block], on_start: Callable[[], None]) -> None:
        self.engine = engine
        self.holder = holder
        self.on_start = on_start  # called whenever a lease begins
        self.timeline = Timeline()
        self.graphs: Counter[WeightGroup] = Counter()  # that it has run
        self._slice_start = time.monotonic()

    @overload
    def lease(
        self, target: WeightGroup, activity: Activity
    ) -> AbstractAsyncContextManager["Lease[None]"]: ...
    @overload
    def lease(
        self, target: StatePool[S] | Slot[S], activity: Activity
    ) -> AbstractAsyncContextManager["Lease[S]"]: ...

    @asynccontextmanager
    async def lease(self, target: Target, activity: Activity) -> AsyncIterator["Lease[Any]"]:
        """A turn on a group, with one state of a pool if a pool is named.

        Inside, never wait for the client or take another lease: others may be waiting for the room.
        """
        async with self.lease_together(target, activity=activity) as (lease,):
            yield lease

    @asynccontextmanager
    async def lease_together(
        self, *targets: Target, activity: Activity | None = None
    ) -> AsyncIterator[list["Lease[Any]"]]:
        """One turn on several groups, which must fit together. An `activity` is put down to the first."""
        groups = [target if isinstance(target, WeightGroup) else target.group for target in targets]
        slots: list[Slot[Any] | None] = []

        def choose() -> tuple[Block, ...]:
            """A pool's slot is settled only when the turn begins, so that the queue holds none."""
            found = (self._free_slot(each) if isinstance(each, StatePool) else each for each in targets)
            slots[:] = [each if isinstance(each, Slot) else None for each in found]
            return tuple(dict.fromkeys([*groups, *filter(None, slots)]))

        async with self.engine.turn(self.holder, choose, partial(self._waited, groups[0])) as turn:
            blocks = set(turn.blocks)
            self.on_start()
            start = time.monotonic()
            try:
                yield [Lease(self, group, blocks, slot) for group, slot in zip(groups, slots, strict=True)]
            finally:
                if activity:
                    self.timeline.add(activity, groups[0], start)
                blocks.clear()

    async def load(self, groups: Sequence[WeightGroup]) -> None:
        """Bring each group and its state onto the device, without computing."""
        for group in groups:
            async with self.engine.turn(
                self.holder, partial(tuple, group.blocks), partial(self._waited, group)
            ):
                pass

    def fits(self, groups: Sequence[WeightGroup], *extra: Block) -> bool:
        """Whether these groups, and any extra blocks, can be resident together."""
        blocks = [*(block for group in groups for block in group.blocks), *extra]
        return sum(block.size for block in blocks) <= self.engine.policy.room_for(blocks)

    def places(self) -> int:
        """How many turns it may take at once. Long requests share all but one of the places."""
        policy = self.engine.policy
        others = sum(
            holder.is_long and holder.turns > 0 for holder in policy.holders if holder is not self.holder
        )
        return max(1, (policy.parallel - 1) // (1 + others))

    def count_as_long(self) -> None:
        """For a request that knows that it is, before its turns have added up."""
        self.holder.served = max(self.holder.served, LONG_SECONDS)

    async def on_host(self, function: Callable[..., T], *arguments: Any, for_batch: bool = False) -> T:
        """Work for numpy. Beside a GPU it gets a thread; on a CPU that would only disturb the graphs."""
        if self.engine.device.is_cpu:
            return function(*arguments)
        threads = _BATCH_WORK if for_batch else _LONG_WORK if self.holder.is_long else None
        self.holder.last_active = time.monotonic()
        result = await asyncio.get_running_loop().run_in_executor(threads, function, *arguments)
        self.holder.last_active = time.monotonic()  # so long requests leave a short one's next turn free
        return result

    async def file_in(self) -> None:
        """After a batch, which wakes all of its callers at once. See `Residency.file_in`."""
        await self.engine.file_in(is_long=self.holder.is_long)

    def finish(self, group: WeightGroup) -> None:
        """The request has no more work for this group."""
        self.engine.policy.let_go(self.holder, [group, *group.slots])
        self.engine.settle()

    async def pause(self, lock: PriorityLock | None = None) -> None:
        """Let other requests, and a cancellation, in, if this one has had its share of time.

        A long request then waits for short ones, unless somebody wants the lock that it holds.
        """
        if (spent := time.monotonic() - self._slice_start) < _SLICE_SECONDS:
            return
        await asyncio.sleep(0)
        if self.holder.is_long and self.engine.device.is_cpu:
            deadline = time.monotonic() + _SHORT_SHARE * min(spent, _LONGEST_SLICE_SECONDS)
            while (now := time.monotonic()) < deadline and self.engine.policy.has_short_work(now):
                if lock and lock.is_wanted:
                    break
                await asyncio.sleep(_POLL_SECONDS)
        self._slice_start = time.monotonic()

    def _waited(self, group: WeightGroup, activity: Activity, start: float) -> None:
        self.timeline.add(activity, group, start)

    def _free_slot(self, pool: StatePool[S]) -> Slot[S]:
        """Loaded already, if there is one."""
        free = [slot for slot in pool.slots if not self.engine.policy.is_leased(slot)]
        return min(free, key=lambda slot: slot.presence is Presence.ABSENT) if free else pool.grow()


class Lease(Generic[S]):
    def __init__(
        self, hold: Hold, group: WeightGroup, blocks: set[Block], slot: Slot[S] | None = None
    ) -> None:
        self.hold = hold
        self.group = group
        self.state = cast(S, slot and slot.state)
        self._blocks = blocks  # of the whole turn; emptied when it ends
        self._slot = slot

    @property
    def is_beside_device(self) -> bool:
        """Whether its group has been left on the CPU, while others are on a GPU."""
        engine = self.hold.engine
        return self.group.placement.device is engine.host and not engine.device.in_place

    def covers(self, block: Block) -> bool:
        return block in self._blocks

    def on(self, group: WeightGroup) -> "Lease[None]":
        """The same turn's lease on another of its groups."""
        return Lease(self.hold, group, self._blocks)

    def clear(self) -> None:
        """Set the state to zeros, since it comes as the last request left it."""
        if self._slot and self.covers(self._slot):
            self._slot.clear()

    async def run(
        self, function: Function, *arguments: Any, urgent: bool = False, optional: bool = False
    ) -> list[Array]:
        """Compute `function(graph, *arguments)`, tracing it only if these shapes are new.

        An `urgent` graph, such as one that a whole batch waits for, goes to the front of the line.
        An `optional` one raises NoRoom if it is larger than the expected graphs, and the budget is full.
        """
        if self._overlaps():
            return await self.run_aside(function, *arguments, urgent=urgent, optional=optional)
        await self.hold.pause()
        async with self.exclusive(urgent) as lock:
            graph, arena = self._laid_out(function, arguments, optional=optional)
            device = arena.device
            graph.feed(arguments, device.backend if device.has_streams and not self.group.is_split else None)
            for _ in arena.compute(graph):
                await self.hold.pause(lock)
            return graph.results()

    async def run_each(self, function: Function, *calls: Sequence[Any]) -> list[list[Array]]:
        """`run` with each set of arguments. A CPU takes two at once, so they should be of a size.

        On a GPU's stream of its own, calls of one graph follow each other without waiting for the loop.
        """
        if self._overlaps() and len({cache_key(function, arguments) for arguments in calls}) == 1:
            return await self._each_aside(function, calls)
        if len(calls) != 2 or (twin := self.group.twin) is None:
            return [await self.run(function, *arguments) for arguments in calls]
        await self.hold.pause()
        async with self.exclusive():
            graphs = [self._laid_out(function, calls[0])[0], self._laid_out(function, calls[1], twin)[0]]
            for graph, arguments in zip(graphs, calls, strict=True):
                graph.feed(arguments)
            twin.compute_beside(graphs[1], graphs[0])
            return [graph.results() for graph in graphs]

    async def run_aside(
        self, function: Function, *arguments: Any, urgent: bool = False, optional: bool = False
    ) -> list[Array]:
        """Like `run`, but on another thread, while the loop runs the graphs of other groups."""
        return (await self._each_aside(function, [arguments], urgent=urgent, optional=optional))[0]

    async def _each_aside(
        self,
        function: Function,
        calls: Sequence[Sequence[Any]],
        *,
        urgent: bool = False,
        optional: bool = False,
    ) -> list[list[Array]]:
        async with self._aside(function, calls[0], urgent, optional) as (graph, arena):
            return await _finished(arena.compute_aside(graph, *calls))

    async def run_chain(
        self,
        function: Function,
        first: Sequence[Any],
        following: Callable[[list[Array]], Sequence[Any]],
        *,
        urgent: bool = False,
        optional: bool = False,
    ) -> None:
        """Run one graph again and again, until `following` makes no more arguments from its outputs.

        On a GPU's stream of its own, that is called on the stream's thread, which then does not wait for
        the loop unless another graph wants its turn.
        """
        arguments, lock = first, self.hold.engine.locks[self.group]

        def go_on(compute: Compute) -> Sequence[Any]:
            after = following(compute(arguments))
            while after and not lock.is_wanted:
                after = following(compute(after))
            return after

        while arguments:
            if self._overlaps():
                async with self._aside(function, arguments, urgent, optional) as (graph, arena):
                    arguments = await _finished(arena.work_aside(graph, go_on))
            else:
                arguments = following(await self.run(function, *arguments, urgent=urgent, optional=optional))

    @asynccontextmanager
    async def _aside(
        self, function: Function, arguments: Sequence[Any], urgent: bool, optional: bool
    ) -> AsyncIterator[tuple[Graph, PlainArena]]:
        """The next in line queues on the group's thread if it can, so no round of the loop comes between."""
        arena, lock = self.group.arena, self.hold.engine.locks[self.group]
        can_queue = isinstance(arena, PlainArena) and arena.can_queue(cache_key(function, arguments))
        async with self.exclusive(urgent, joins=can_queue and not lock.is_wanted):
            graph, arena = self._laid_out(function, arguments, optional=optional)
            assert isinstance(arena, PlainArena)
            yield graph, arena

    @asynccontextmanager
    async def exclusive(self, urgent: bool = False, *, joins: bool = False) -> AsyncIterator[PriorityLock]:
        """No other graph of the group runs meanwhile.

        Short requests go first, and of those the newest: their listeners have least in hand.
        """
        hold, lock = self.hold, self.hold.engine.locks[self.group]
        rank = _NEW_GRAPHS + 1 if hold.holder.is_long else min(hold.graphs[self.group], _NEW_GRAPHS)
        async with lock.at(-1 if urgent else rank, joins=joins):
            hold.graphs[self.group] += 1
            yield lock

    def _overlaps(self) -> bool:
        """Whether other turns are running, and the group can have a stream of its own beside them."""
        group, engine = self.group, self.hold.engine
        if not (group.placement.device.has_streams and len(engine.policy.granted) > 1 and self.covers(group)):
            return False
        if not group.has_stream and not group.is_split:
            group.has_stream = engine.borrow(group, BACKEND_BYTES)
        return group.has_stream

    def _laid_out(
        self,
        function: Function,
        arguments: Sequence[Any],
        arena: Arena | None = None,
        *,
        optional: bool = False,
    ) -> tuple[Graph, Arena]:
        group = self.group
        if not (self.covers(group) and (arena := arena or group.arena)):
            raise RuntimeError(f"the lease on {group.name} has ended")
        graph = group.graph(function, arguments, arena)
        if not graph.blocks <= self._blocks:
            raise RuntimeError(f"a graph reads memory outside the lease on {group.name}")
        if (more := graph.scratch_bytes - group.scratch_limit) > 0:
            if self.hold.engine.borrow(group, more):
                group.scratch_limit += more
            elif optional:
                raise NoRoom(f"the memory budget has no room for a larger graph of {group.name}")
        arena.lay_out(graph)
        return graph, arena


async def _finished(work: Future[T]) -> T:
    """Its result. If the caller is cancelled, it is dropped from its thread's queue, or else waited for."""
    try:
        return await asyncio.wrap_future(work)
    except asyncio.CancelledError:
        await outlast(asyncio.gather(asyncio.wrap_future(work), return_exceptions=True))
        raise
