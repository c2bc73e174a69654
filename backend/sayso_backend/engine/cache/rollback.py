"""Taking back the steps of state that cannot be trimmed, such as an LSTM's or a convolution's tails.

A graph that takes several steps leaves only its last few states behind, in a `StateHistory`. Going back that
far is one copy. To go further, a checkpoint is restored and the steps that still hold are run again.

    histories = Histories(group, [hidden, hidden], options.rollback_depth)

    def steps(graph, history, x):
        states = [history.current(graph)]
        for step in range(x.length):
            states.append(cell(x.narrow(1, step, 1), *states[-1]))
        history.record(states[1:])
        return ...  # a row for each step

    async with hold.lease(histories.states, "generate") as lease:
        lease.clear()
        async def advance(tokens):
            return (await lease.run(steps, lease.state, embed(tokens)))[0]
        with histories.rollback(lease, advance) as rollback:
            speculation = Speculation(rollback.feed, ...)
            ...
        counts = replace(speculation.counts, replayed=rollback.replayed)
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from typing import Generic, TypeVar

from sayso_backend.engine.dtypes import Array, DType, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import StatePool, WeightGroup
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.memory import Block, Stored
from sayso_backend.engine.tensor import Tensor

T = TypeVar("T")  # what one step takes: a token, or a chunk of audio


class StateHistory:
    """A state of several vectors. Row 0 of each is the present, and row n is as it was n steps ago."""

    def __init__(self, block: Block, widths: Sequence[int], depth: int) -> None:
        self.depth = depth
        self.tensors = [Stored(block, DType.F32, (width, depth + 1), None) for width in widths]

    def current(self, graph: Graph) -> list[Tensor]:
        """Views `[width, 1]`, which `record` overwrites."""
        return [graph.read(tensor).narrow(1, 0, 1) for tensor in self.tensors]

    def record(self, states: Sequence[Sequence[Tensor]]) -> None:
        """Keep the last of these: the state after each of a graph's steps, in order."""
        for age, state in reversed(list(enumerate(states[: -self.depth - 2 : -1]))):
            for tensor, values in zip(self.tensors, state, strict=True):
                values.graph.read(tensor).narrow(1, age, 1).assign(values.reshape(-1))

    def recall(self, graph: Graph, age: int) -> list[Tensor]:
        """The state of so many steps ago, which becomes the present."""
        self.record([state := [graph.read(tensor).narrow(1, age, 1) * 1.0 for tensor in self.tensors]])
        return state

    def restore(self, graph: Graph, *state: Tensor) -> None:
        self.record([state])


class Histories:
    """A group's pool of state histories."""

    def __init__(self, group: WeightGroup, widths: Sequence[int], depth: int) -> None:
        self.states = StatePool(group, lambda block: StateHistory(block, widths, depth))

    def rollback(
        self, lease: Lease[StateHistory], advance: Callable[[Sequence[T]], Awaitable[Floats]]
    ) -> "closing[Rollback[T]]":
        """`advance` takes a step for each of its inputs from the history's present, and records them."""
        return closing(Rollback(lease, advance))


class Rollback(Generic[T]):
    """One sequence, from the state that its history is in now."""

    def __init__(
        self,
        lease: Lease[StateHistory],
        advance: Callable[[Sequence[T]], Awaitable[Floats]],
    ) -> None:
        self.replayed = 0  # steps
        self.checkpoint: list[Array] | None = None  # from before the last feed, if that outran the history
        self._lease = lease
        self._advance = advance
        self._start = 0  # of the last feed
        self._fed: Sequence[T] = ()

    async def feed(self, inputs: Sequence[T], position: int) -> Floats:
        """Step on from `position`. The first input is certain, and the next feed may take back the rest."""
        await self._keep(position - self._start)
        self.close()
        lease, history = self._lease, self._lease.state
        if len(inputs) - 1 > history.depth:
            self.checkpoint = await lease.run(history.recall, 0)
        self._start, self._fed = position, inputs
        return await self._advance(inputs)

    def close(self) -> None:
        self.checkpoint = None

    async def _keep(self, steps: int) -> None:
        """Go back to the state after so many steps of the last feed."""
        if not min(1, len(self._fed)) <= steps <= len(self._fed):
            raise ValueError(f"cannot keep {steps} of the last {len(self._fed)} steps")
        history, age = self._lease.state, len(self._fed) - steps
        if age > history.depth:
            assert self.checkpoint is not None
            await self._lease.run(history.restore, *self.checkpoint)
            await self._advance(self._fed[:steps])
            self.replayed += steps
        elif age:
            await self._lease.run(history.recall, age)


Trail, Trails = StateHistory, Histories  # the names under which families written for 0.1 know them
