"""Small graphs that belong to no model, on the calling thread and one core of the host."""

import threading
from typing import Any

from sayso_backend.engine.compute.arena import PlainArena
from sayso_backend.engine.devices.device import cpu
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.graph import Function, Graph, cache_key

_local = threading.local()


def run_on_host(function: Function, *arguments: Any) -> list[Array]:
    """As `Lease.run`, for a loop of so many small steps that numpy would spend its time between them."""
    if (arena := getattr(_local, "arena", None)) is None:
        arena = _local.arena = PlainArena(cpu(threads=1))
    if (graph := arena.find(key := cache_key(function, arguments))) is None:
        arena.add(key, graph := Graph(function, arguments, on_cpu=True, exact=True))
    arena.lay_out(graph)
    graph.feed(arguments)
    for _ in arena.compute(graph):
        pass
    return graph.results()
