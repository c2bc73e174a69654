"""Continuous batching: calls that are waiting at the same time run as one.

A batch wakes all of its callers at once, so those who call again straight away are together in the next.
Others who are expected get a few rounds of the event loop to arrive. The device never idles for company: no
clock is waited for, and a GPU does not wait through rounds that other work has made long.

A batch that fills a GPU for many milliseconds slows every other stream, so it gives way to short requests.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate, count
from typing import Any, Generic, NamedTuple, TypeVar

from sayso_backend.engine.leases import Lease, NoRoom
from sayso_backend.engine.scheduler.policy import Policy
from sayso_backend.engine.scheduler.priority_lock import OLDEST_EVERY
from sayso_common.tasks import outlast

log = logging.getLogger("sayso.engine")

Item = TypeVar("Item")
Result = TypeVar("Result")
_GATHER_ROUNDS, _BUSY_GATHER_ROUNDS, _BUSY_SECONDS = 12, 2, 0.003
_WAY_GIVEN, _POLL_SECONDS = 3, 0.002  # times as long as its last batch took


@dataclass(eq=False)
class _Call(Generic[Item, Result]):
    lease: Lease[Any]
    item: Item
    kind: Hashable
    share: float
    result: asyncio.Future[Result]
    batch: "_Batch | None" = None  # that it is running in

    @property
    def is_long(self) -> bool:
        return self.lease.hold.holder.is_long


class _Batch(NamedTuple):
    calls: list[_Call[Any, Any]]
    driver: asyncio.Task[Any]
    finished: asyncio.Future[None]


class Batcher(Generic[Item, Result]):
    """`run` gives a result for each item. It gets the lease of the request that has had the least service.

    A batch for which it raises NoRoom is halved. After any other fault each item is tried alone, so that
    only the one at fault fails, unless `run` is not `repeatable`. `expected` counts those who may soon call.
    Of so many calls that could go together, `takes` says how many do; the others wait for the next batch.
    If it `overlaps`, a full batch begins while the one before computes, unless it is a long request's and a
    short one is at work.
    """

    def __init__(
        self,
        run: Callable[[Lease[Any], list[Item]], Awaitable[Sequence[Result]]],
        expected: Callable[[], int] = lambda: 1,
        *,
        repeatable: bool = True,
        gives_way: bool = False,
        overlaps: bool = False,
        takes: Callable[[int], int] = lambda count: count,
    ) -> None:
        self._run = run
        self._expected = expected
        self._repeatable = repeatable
        self._gives_way = gives_way
        self._overlaps = overlaps
        self._takes = takes
        self._waiting: list[_Call[Item, Result]] = []
        self._drivers: set[asyncio.Task[Any]] = set()  # each runs one batch after another

    async def submit(self, lease: Lease[Any], item: Item, kind: Hashable = None, share: float = 0) -> Result:
        """Only items of one kind go together, and the shares of a batch of several add up to at most 1."""
        call: _Call[Item, Result] = _Call(
            lease, item, kind, share, asyncio.get_running_loop().create_future()
        )
        self._waiting.append(call)
        self._start()
        try:
            return await call.result
        except asyncio.CancelledError:
            if batch := call.batch:
                if all(each.result.done() for each in batch.calls):
                    batch.driver.cancel()
                await outlast(batch.finished)  # its turn and its rows must outlast the graph that uses them
            raise

    def _start(self, ended: asyncio.Task[Any] | None = None) -> None:
        self._drivers -= {ended}
        if self._waiting and (not self._drivers or (len(self._drivers) == 1 and self._may_overlap())):
            self._drivers.add(driver := asyncio.create_task(self._drive()))
            driver.add_done_callback(self._start)

    def _may_overlap(self) -> bool:
        if not (self._overlaps and sum(call.share for call in self._waiting) >= 1):
            return False
        first = self._waiting[0]
        return not (first.is_long and first.lease.hold.engine.policy.has_short_work(time.monotonic()))

    async def _drive(self) -> None:
        most: dict[Hashable, int] = {}  # calls of each kind that the budget has room for
        driver = asyncio.current_task()
        assert driver
        for number in count(1):
            if len(self._drivers) > 1 and not self._may_overlap():
                return
            if not (batch := await self._gather(most, self._gives_way and number % OLDEST_EVERY > 0)):
                return
            start, running = time.monotonic(), _Batch(batch, driver, driver.get_loop().create_future())
            for call in batch:
                call.batch = running
            try:
                if not await self._complete(batch):
                    most[batch[0].kind] = len(batch) // 2
                    self._waiting[:0] = batch
            finally:
                for call in batch:
                    call.batch = None  # or the cycle would keep its arrays
                running.finished.set_result(None)
            await asyncio.sleep(0)
            if self._gives_way:
                await self._give_way(batch[0].lease.hold.engine.policy, time.monotonic() - start)

    async def _give_way(self, policy: Policy[Any], spent: float) -> None:
        deadline = time.monotonic() + _WAY_GIVEN * spent
        while (now := time.monotonic()) < deadline and policy.has_short_work(now):
            if not (self._waiting and all(call.is_long for call in self._waiting)):
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def _gather(self, most: dict[Hashable, int], short_first: bool) -> list[_Call[Item, Result]]:
        """The oldest call, or the oldest short one; then others of its kind, the short ones first."""
        busy_from = time.monotonic() + _BUSY_SECONDS
        for rounds in range(_GATHER_ROUNDS):
            if not 0 < len(self._waiting) < self._expected():
                break
            on_gpu = not self._waiting[0].lease.hold.engine.device.is_cpu
            if on_gpu and rounds >= _BUSY_GATHER_ROUNDS and time.monotonic() > busy_from:
                break
            await asyncio.sleep(0)
        self._waiting = [call for call in self._waiting if not call.result.done()]
        if not self._waiting:
            return []
        first = min(self._waiting, key=lambda call: short_first and call.is_long)
        others = [call for call in self._waiting if call.kind == first.kind and call is not first]
        line = [first, *sorted(others, key=lambda call: call.is_long)][: most.get(first.kind)]
        fitting = max(1, sum(total < 1.001 for total in accumulate(call.share for call in line)))
        del line[self._takes(fitting) :]
        taken = set(line)
        self._waiting = [call for call in self._waiting if call not in taken]
        return line

    async def _complete(self, batch: list[_Call[Item, Result]]) -> bool:
        """False if the batch is too large."""
        lease = min((call.lease for call in batch), key=lambda lease: lease.hold.holder.served)
        try:
            results = await self._run(lease, [call.item for call in batch])
        except Exception as fault:
            if len(batch) > 1 and isinstance(fault, NoRoom):
                return False
            if is_retried := len(batch) > 1 and self._repeatable:
                log.warning("a batch of %s failed, so its parts are tried apart: %s", lease.group.name, fault)
            for call in batch:
                if not call.result.done():
                    await self._complete([call]) if is_retried else call.result.set_exception(fault)
        else:
            for call, result in zip(batch, results, strict=True):
                call.lease.hold.timeline.steps_shared += len(batch) > 1
                if not call.result.done():
                    call.result.set_result(result)
        return True
