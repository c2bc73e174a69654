"""A computation that passes between weight groups, written once.

A program is a generator. It yields each stage and is sent that stage's results, which it only
hands on. With the groups on one device, all the stages are traced into a single graph. Otherwise
each runs by itself, and its results cross as arrays.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias

from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.tensor import Tensor

Stage: TypeAlias = tuple[WeightGroup, Callable[..., Sequence[Tensor]], Sequence[Any]]
Stages: TypeAlias = Generator[Stage, Sequence[Any], Sequence[Any]]
Program: TypeAlias = Callable[..., Stages]


def as_one_graph(graph: Graph, program: Program, *arguments: Any) -> Sequence[Tensor]:
    stages = program(*arguments)
    try:
        _, function, inputs = next(stages)
        while True:
            _, function, inputs = stages.send(function(graph, *inputs))
    except StopIteration as end:
        return list(end.value)


async def run_stages(lease: Lease[Any], program: Program, *arguments: Any, **options: bool) -> list[Array]:
    """The lease is on the group that the others are declared beside. `options` are those of `Lease.run`."""
    if all(group.placement.device is lease.group.placement.device for group in lease.group.partners):
        return await lease.run(as_one_graph, program, *arguments, **options)
    stages = program(*arguments)
    try:
        group, function, inputs = next(stages)
        while True:
            group, function, inputs = stages.send(await lease.on(group).run(function, *inputs, **options))
    except StopIteration as end:
        return list(end.value)
