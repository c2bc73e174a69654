"""Strides: several steps of a batch in a row, between which its sequences are not woken.

Waking a sequence costs Python about 0.1 ms. For a wide batch, that is longer than a GPU takes for the step.
Short requests stride together, apart from long ones, whose wide batches would slow them.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.scheduler.batcher import Batcher
from sayso_backend.engine.scheduler.sequences import BatchSequence, Scheduler
from sayso_backend.engine.scheduler.steps import WIDEST, Feed, Step, assemble

Context = TypeVar("Context")
# From a step's outputs, the inputs of the next, or None if every sequence has ended.
Follow: TypeAlias = Callable[[Sequence[Array]], Sequence[Array] | None]

_STEPS, _STEPS_BESIDE_SHORT = 12, 6  # sequences join and leave only between strides


class _Stride(NamedTuple):
    feed: Feed  # of its first step
    ahead: Array  # the rows for its later ones
    context: Any


class Strides(Generic[Context]):
    """For a step of one token. `follow` is given each sequence's context, which it must not change."""

    def __init__(self, scheduler: Scheduler, step: Step, follow: Callable[[list[Context]], Follow]) -> None:
        self._scheduler, self._step, self._follow = scheduler, step, follow
        self._batcher = Batcher(self._run, lambda: scheduler.pool.reservations, gives_way=True)

    @property
    def pay(self) -> bool:
        """A CPU would lose more on the steps that go past a sequence's end."""
        pool = self._scheduler.pool
        return pool.group.is_wholly_on_gpu and not (pool.reach or pool.states.tensors)

    async def take(self, sequence: BatchSequence, context: Context, most: int, *inputs: Array) -> list[Array]:
        """From 1 to `most` steps. The outputs have a row for each, and the sequence has grown by as many."""
        start, count = sequence.length, min(most, _STEPS)
        feed = sequence.extended(count, inputs)
        stride = _Stride(feed._replace(rows=feed.rows[: start + 1]), feed.rows[start + 1 :], context)
        kind = sequence.lease.hold.holder.is_long
        outputs: list[Array] = await self._batcher.submit(sequence.lease, stride, kind, 1 / WIDEST)
        sequence.trim(start + len(outputs[0]))
        return outputs

    async def _run(self, lease: Lease[Any], strides: list[_Stride]) -> list[list[Array]]:
        scheduler, step, count = self._scheduler, self._step, len(strides)
        feeds, follow = [each.feed for each in strides], self._follow([each.context for each in strides])
        further = min(len(each.ahead) for each in strides)
        ahead = np.stack([each.ahead[:further] for each in strides], 1)
        batch, *inputs = assemble(scheduler.pool, step, feeds, int(ahead.max(initial=0)))
        owners = np.minimum(np.arange(len(batch.rows)), count - 1)  # padding repeats the last
        history: list[list[Array]] = []
        is_awaited = lease.hold.engine.policy.has_short_work(time.monotonic())
        steps = min(further + 1, _STEPS_BESIDE_SHORT if is_awaited else _STEPS)

        def move_on(outputs: list[Array]) -> Sequence[Any]:
            history.append([each[:count] for each in outputs])
            if len(history) == steps or (following := follow(history[-1])) is None:
                return ()
            batch.positions[:count] += 1
            batch.rows[:count] = ahead[len(history) - 1]
            batch.mask[np.arange(count), batch.rows[:count]] = 0
            return batch, *step.prepare(batch.positions, *(each[owners] for each in following))

        await scheduler.compute_chain(lease, step, feeds, (batch, *inputs), move_on)
        return list(map(list, zip(*(np.stack(each, 1) for each in zip(*history, strict=True)), strict=True)))
