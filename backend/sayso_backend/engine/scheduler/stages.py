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


async def run_stages(leases: Sequence[Lease[Any]], program: Program, *arguments: Any) -> list[Array]:
    """The leases are of one turn. The first is on the group that the others are declared beside."""
    if len({lease.group.placement.device for lease in leases}) == 1:
        return await leases[0].run(as_one_graph, program, *arguments)
    by_group = {lease.group: lease for lease in leases}
    stages = program(*arguments)
    try:
        group, function, inputs = next(stages)
        while True:
            group, function, inputs = stages.send(await by_group[group].run(function, *inputs))
    except StopIteration as end:
        return list(end.value)
