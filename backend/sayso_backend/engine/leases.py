"""How model code reaches the device: a request's hold, and the leases that it takes."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, TypeVar, overload

from sayso_backend.engine.compute.arena import Arena, PlainArena
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.graph import Function, Graph
from sayso_backend.engine.group import Slot, StatePool, WeightGroup
from sayso_backend.engine.memory import Block
from sayso_backend.engine.scheduler.policy import Holder, Turn

if TYPE_CHECKING:
    from sayso_backend.engine.runtime import Engine

S = TypeVar("S")
Activity = Literal["queue", "load", "prefill", "generate", "decode"]
Target: TypeAlias = WeightGroup | StatePool[Any] | Slot[Any]  # a slot is named only if it is shared

# A request computes for about this long before the others get a step.
_SLICE_SECONDS = 0.01
_SHORT_SLICES = 8  # that short requests get for each slice of a long one
_NEW_GRAPHS = 10  # after this many, a request is no longer new to a group
_MOST_SPANS = 512


async def outlast(work: asyncio.Future[Any]) -> None:
    """Wait for work that uses a turn's memory, even if cancelled meanwhile: the turn must not end first."""
    cancelled = None
    while not work.done():
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError as signal:
            cancelled = signal
    if cancelled:
        raise cancelled


@dataclass(frozen=True)
class Span:
    activity: Activity
    group: str
    start: float  # time.monotonic()
    end: float


class Timeline:
    """Where one request's time went: totals, and its first spans."""

    def __init__(self) -> None:
        self.totals: defaultdict[Activity, float] = defaultdict(float)
        self.spans: list[Span] = []
        self.prefill: Literal["cached", "computed"] = "computed"
        self.positions_reused = 0  # of prompts, restored from the prefill cache
        self.positions_computed = 0
        self.steps_shared = 0  # taken in a batch

    def add_prompt(self, reused: int, computed: int) -> None:
        """A request counts as cached only while nothing of its prompts has had to be computed."""
        self.positions_reused += reused
        self.positions_computed += computed
        self.prefill = "computed" if self.positions_computed else "cached"

    def add(self, activity: Activity, group: WeightGroup, start: float) -> None:
        """Record a span that ends now."""
        span = Span(activity, group.name, start, time.monotonic())
        self.totals[activity] += span.end - start
        if len(self.spans) < _MOST_SPANS:
            self.spans.append(span)


class Hold:
    """One request's claim on a model's groups, from admission until it ends."""

    def __init__(self, engine: "Engine", holder: Holder[Block], on_start: Callable[[], None]) -> None:
        self.engine = engine
        self.holder = holder
        self.on_start = on_start  # called whenever a lease begins
        self.timeline = Timeline()
        self.graphs: Counter[WeightGroup] = Counter()  # that it has run
        # Set for a turn whose graphs are to overlap with other requests'. It collects the groups used so.
        self.aside: set[WeightGroup] | None = None
        self._slice_start = time.monotonic()

    @overload
    def lease(
        self, target: WeightGroup, activity: Activity
    ) -> AbstractAsyncContextManager["Lease[None]"]: ...
    @overload
    def lease(self, target: StatePool[S], activity: Activity) -> AbstractAsyncContextManager["Lease[S]"]: ...

    @asynccontextmanager
    async def lease(
        self, target: WeightGroup | StatePool[Any], activity: Activity
    ) -> AsyncIterator["Lease[Any]"]:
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
        blocks: dict[Block, None] = {}
        leases: list[Lease[Any]] = []
        for target in targets:
            found = self.engine.free_slot(target) if isinstance(target, StatePool) else target
            group, slot = (found, None) if isinstance(found, WeightGroup) else (found.group, found)
            blocks |= dict.fromkeys((group, slot) if slot else (group,))
            leases.append(Lease(self, group, slot.state if slot else None, blocks, slot))
        async with self.engine.turn(self, leases[0].group, tuple(blocks)) as turn:
            for lease in leases:
                lease.turn = turn
            self.on_start()
            start = time.monotonic()
            try:
                yield leases
            finally:
                if activity:
                    self.timeline.add(activity, leases[0].group, start)
                blocks.clear()
                self.aside = None

    async def load(self, groups: Sequence[WeightGroup]) -> None:
        """Bring each group and its state onto the device, without computing."""
        for group in groups:
            async with self.engine.turn(self, group, tuple(group.blocks)):
                pass

    def fits(self, groups: Sequence[WeightGroup], *extra: Block) -> bool:
        """Whether these groups, and any extra blocks, can be resident together."""
        blocks = [*(block for group in groups for block in group.blocks), *extra]
        return sum(block.size for block in blocks) <= self.engine.policy.room_for(blocks)

    def finish(self, group: WeightGroup) -> None:
        """The request has no more work for this group."""
        self.engine.policy.let_go(self.holder, [group, *group.slots])
        self.engine.settle()

    async def pause(self) -> None:
        """Let other requests, and a cancellation, in, if this one has had its share of time."""
        if time.monotonic() - self._slice_start >= _SLICE_SECONDS:
            await asyncio.sleep(0)
            for _ in range(_SHORT_SLICES - 1):
                if not (self.holder.is_long and self.engine.policy.has_short_turn()):
                    break
                await asyncio.sleep(0)
            self._slice_start = time.monotonic()


class Lease(Generic[S]):
    def __init__(
        self, hold: Hold, group: WeightGroup, state: S, blocks: dict[Block, None], slot: Slot[S] | None = None
    ) -> None:
        self.hold = hold
        self.group = group
        self.state = state
        self._blocks = blocks  # of the whole turn; emptied when it ends
        self._slot = slot
        self.turn: Turn[Block]  # once it is granted

    def covers(self, block: Block) -> bool:
        return block in self._blocks

    async def widen(self, block: Block) -> bool:
        """Cover one more block for the rest of the turn, if the budget has room for it now."""
        if not self.covers(block) and await self.hold.engine.widen(self.turn, block):
            self._blocks[block] = None
        return self.covers(block)

    def clear(self) -> None:
        """Set the state to zeros, since it comes as the last request left it."""
        if self._slot and self.covers(self._slot):
            self._slot.clear()

    async def run(self, function: Function, *arguments: Any, urgent: bool = False) -> list[Array]:
        """Compute `function(graph, *arguments)`, tracing it only if these shapes are new.

        An `urgent` graph, such as one that a whole batch waits for, goes to the front of the line.
        """
        hold, group = self.hold, self.group
        if hold.aside is not None and group.placement.device is hold.engine.device and not group.is_split:
            hold.aside.add(group)
            return await self.run_aside(function, *arguments, urgent=urgent)
        await hold.pause()
        async with self._compute_buffer(urgent):
            graph = self._fed(function, arguments)
            assert group.arena is not None
            for _ in group.arena.compute(graph):
                await hold.pause()
            return graph.results()

    async def run_each(self, function: Function, *calls: Sequence[Any]) -> list[list[Array]]:
        """`run` with each set of arguments. A CPU takes two at once, so they should be of a size."""
        if len(calls) != 2 or (twin := self.group.twin) is None:
            return [await self.run(function, *arguments) for arguments in calls]
        await self.hold.pause()
        async with self._compute_buffer(urgent=False):
            first, second = self._fed(function, calls[0]), self._fed(function, calls[1], twin)
            twin.compute_beside(second, first)
            return [first.results(), second.results()]

    async def run_aside(self, function: Function, *arguments: Any, urgent: bool = False) -> list[Array]:
        """Like `run`, but on another thread, while the loop runs the graphs of other groups."""
        async with self._compute_buffer(urgent):
            graph = self._fed(function, arguments)
            assert isinstance(self.group.arena, PlainArena)
            work = asyncio.wrap_future(self.group.arena.compute_aside(graph))
            await outlast(work)
            work.result()
            return graph.results()

    @asynccontextmanager
    async def _compute_buffer(self, urgent: bool) -> AsyncIterator[None]:
        """Short requests go first, and of those the newest: their listeners have least in hand."""
        hold, line = self.hold, self.hold.engine.lines[self.group]
        rank = _NEW_GRAPHS + 1 if hold.holder.is_long else min(hold.graphs[self.group], _NEW_GRAPHS)
        await line.enter(-1 if urgent else rank)
        try:
            hold.graphs[self.group] += 1
            yield
        finally:
            line.leave()

    def _fed(self, function: Function, arguments: Sequence[Any], arena: Arena | None = None) -> Graph:
        if self.group not in self._blocks:
            raise RuntimeError(f"the lease on {self.group.name} has ended")
        graph = self.group.graph(function, arguments, arena)
        if not graph.blocks <= self._blocks.keys():
            raise RuntimeError(f"a graph reads memory outside the lease on {self.group.name}")
        device = self.group.placement.device
        graph.feed(arguments, None if device.is_cpu or self.group.is_split else device.backend)
        return graph
