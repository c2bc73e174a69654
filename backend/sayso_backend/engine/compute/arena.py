"""A weight group's compute buffer, and the graphs laid out in it.

Graphs run one at a time, so all of a group's graphs share one buffer.
"""

import ctypes
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count, pairwise
from typing import Any, TypeAlias, TypeVar
from weakref import WeakSet

from sayso_backend.engine.devices.binding import Handle, ggml
from sayso_backend.engine.devices.device import Device
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.graph import MAX_TENSORS, Graph
from sayso_backend.engine.memory import Block
from sayso_backend.errors import DeviceError

T = TypeVar("T")
Compute: TypeAlias = Callable[[Sequence[Any]], list[Array]]  # a graph's outputs, from its arguments

_GRAPH_IDS = count(1 << 48)  # above those that ggml's scheduler gives out

_MOST_CONSTANT_BYTES = 24 << 20  # of one group's cached graphs, on the host


class Arena(ABC):
    capacity: int

    def __init__(self, device: Device) -> None:
        self.device = device
        self._graphs: OrderedDict[Hashable, Graph] = OrderedDict()
        self._laid_out: WeakSet[Graph] = WeakSet()

    def find(self, key: Hashable) -> Graph | None:
        if key in self._graphs:
            self._graphs.move_to_end(key)
        return self._graphs.get(key)

    def add(self, key: Hashable, graph: Graph) -> None:
        while len(self._graphs) >= self.capacity or (
            sum(kept.constant_bytes for kept in self._graphs.values()) > _MOST_CONSTANT_BYTES
        ):
            self._graphs.popitem(last=False)
        self._graphs[key] = graph

    def lay_out(self, graph: Graph) -> None:
        """Give a graph's tensors their addresses, unless they have them."""
        if graph not in self._laid_out:
            self._allocate(graph)
            self._laid_out.add(graph)

    def forget(self, block: Block) -> None:
        """Drop the graphs that point into a block which is leaving."""
        for key in [key for key, graph in self._graphs.items() if block in graph.blocks]:
            del self._graphs[key]

    def invalidate(self, block: Block | None = None) -> None:
        """Note that a block's tensors have moved; or, without one, that the buffer has."""
        self._graphs.clear()

    def shrink(self) -> None:
        """Free what only batches needed."""
        self.invalidate()

    @abstractmethod
    def measure(self, graph: Graph) -> int:
        """Bytes of the device that a graph needs, found without allocating them."""

    @abstractmethod
    def reserve(self, graph: Graph) -> None:
        """Make the buffer large enough for a graph."""

    @abstractmethod
    def _allocate(self, graph: Graph) -> None: ...

    @abstractmethod
    def compute(self, graph: Graph) -> Iterator[None]:
        """Run a graph, yielding wherever other work may take a step."""

    @abstractmethod
    def close(self) -> None: ...

    def _check(self, status: int) -> None:
        if status != ggml.GGML_STATUS_SUCCESS:
            raise DeviceError(f"{self.device.name} failed: {ggml.ggml_status_to_string(status).decode()}")

    def _out_of_memory(self) -> DeviceError:
        self._graphs.clear()
        return DeviceError(f"{self.device.name} is out of memory: it refused a compute buffer")


class PlainArena(Arena):
    """For a group that runs wholly on one device."""

    capacity = 192

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._allocator = ggml.ggml_gallocr_new(device.buffer_type)
        self.aside: tuple[ThreadPoolExecutor, Device] | None = None  # its own thread and backend
        self._working: set[Future[Any]] = set()  # on that thread

    def invalidate(self, block: Block | None = None) -> None:
        self._laid_out -= [graph for graph in self._laid_out if block is None or block in graph.blocks]

    def shrink(self) -> None:
        self.close()
        self._allocator = ggml.ggml_gallocr_new(self.device.buffer_type)
        self.invalidate()

    def measure(self, graph: Graph) -> int:
        size = (ctypes.c_size_t * 1)()
        allocator = ggml.ggml_gallocr_new(self.device.buffer_type)
        ggml.ggml_gallocr_reserve_n_size(allocator, graph.handle, None, None, size)
        ggml.ggml_gallocr_free(allocator)
        return int(size[0])

    def reserve(self, graph: Graph) -> None:
        before = ggml.ggml_gallocr_get_buffer_size(self._allocator, 0)
        if not ggml.ggml_gallocr_reserve(self._allocator, graph.handle):
            raise self._out_of_memory()
        if ggml.ggml_gallocr_get_buffer_size(self._allocator, 0) != before:
            self.invalidate()

    def _allocate(self, graph: Graph) -> None:
        if graph.handle.contents.uid:
            graph.forget_addresses()
        elif (node := unsupported_node(graph, self.device)) is not None:
            raise DeviceError(f"{self.device.name} cannot run {node}")
        self.reserve(graph)
        ggml.ggml_gallocr_alloc_graph(self._allocator, graph.handle)
        # This promises that the graph will not change, so CUDA replays it without comparing every node.
        graph.handle.contents.uid = next(_GRAPH_IDS)

    def compute(self, graph: Graph) -> Iterator[None]:
        if not (self.device.is_cpu and graph.pauses):  # a GPU gets through a whole pass quickly
            self._run_whole(self.device.backend, graph)
            return
        for start, end in pairwise([0, *graph.pauses, ggml.ggml_graph_n_nodes(graph.handle)]):
            part = ggml.ggml_graph_view(graph.handle, start, end)
            self._run(self.device.backend, ctypes.byref(part))
            yield

    def compute_aside(self, graph: Graph, *calls: Sequence[Any]) -> Future[list[list[Array]]]:
        """Run a graph with each set of arguments, on another thread."""
        return self.work_aside(graph, lambda compute: list(map(compute, calls)))

    def work_aside(self, graph: Graph, work: Callable[[Compute], T]) -> Future[T]:
        """Call `work` on that thread, after what it was given before. A backend serves only one thread."""
        thread, device = self.aside = self.aside or (ThreadPoolExecutor(1), _another(self.device))

        def compute(arguments: Sequence[Any]) -> list[Array]:
            graph.feed(arguments, None if device.is_cpu else device.backend)
            self._run_whole(device.backend, graph)
            return graph.results()

        self._working.add(future := thread.submit(work, compute))
        future.add_done_callback(self._working.discard)
        return future

    def can_queue(self, key: Hashable) -> bool:
        """Whether that thread is at work, and this graph could follow without moving anything."""
        return bool(self._working) and self._graphs.get(key) in self._laid_out

    def close(self) -> None:
        if self.aside:
            self.aside[0].shutdown()
            self.aside[1].rest()
            self.aside = None
        ggml.ggml_gallocr_free(self._allocator)

    def _run_whole(self, backend: Handle, graph: Graph) -> None:
        graph.program.run(backend) if graph.program else self._run(backend, graph.handle)

    def _run(self, backend: Handle, nodes: Handle) -> None:
        self._check(ggml.ggml_backend_graph_compute(backend, nodes))


class SplitArena(Arena):
    """For a group shared between a device and the host. ggml's scheduler lays out one graph at a time."""

    capacity = 1

    def __init__(self, device: Device, host: Device, *, apart: bool = False) -> None:
        """One that is `apart` has backends of its own, so another thread can measure with it."""
        super().__init__(device)
        self._own = [_another(device), _another(host)] if apart else []
        backends = (ctypes.c_void_p * 2)(*(each.backend for each in self._own or (device, host)))
        self._scheduler: Handle = ggml.ggml_backend_sched_new(backends, None, 2, MAX_TENSORS, False, False)

    def measure(self, graph: Graph) -> int:
        sizes = (ctypes.c_size_t * 2)()
        ggml.ggml_backend_sched_reserve_size(self._scheduler, graph.handle, sizes)
        return int(sizes[0])

    def reserve(self, graph: Graph) -> None:
        if not ggml.ggml_backend_sched_reserve(self._scheduler, graph.handle):
            raise self._out_of_memory()

    def _allocate(self, graph: Graph) -> None:
        ggml.ggml_backend_sched_reset(self._scheduler)
        if not ggml.ggml_backend_sched_alloc_graph(self._scheduler, graph.handle):
            raise self._out_of_memory()

    def compute(self, graph: Graph) -> Iterator[None]:
        self._check(ggml.ggml_backend_sched_graph_compute(self._scheduler, graph.handle))
        yield

    def close(self) -> None:
        ggml.ggml_backend_sched_free(self._scheduler)
        for device in self._own:
            device.rest()


def _another(device: Device) -> Device:
    """The same device, with a backend of its own."""
    return Device(device.name, device.handle, device.threads)


def unsupported_node(graph: Graph, device: Device) -> str | None:
    """The name of an operation of the graph that the device lacks."""
    for node in graph.nodes():
        if not ((graph.cuda_kernels and node.contents.op == ggml.GGML_OP_CUSTOM) or device.supports(node)):
            return str(ggml.ggml_op_desc(node).decode())
    return None


def library_bytes(graph: Graph) -> int:
    """What a GPU's kernels take beside the compute buffer: F16 copies of one product's operands."""
    most = 0
    for node in graph.nodes():
        if node.contents.op in (ggml.GGML_OP_MUL_MAT, ggml.GGML_OP_FLASH_ATTN_EXT):
            most = max(most, 2 * ggml.ggml_nelements(node.contents.src[1]) + 2 * ggml.ggml_nelements(node))
    return most
