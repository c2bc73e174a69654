"""A weight group's compute buffer, and the graphs laid out in it.

Graphs run one at a time, so all of a group's graphs share one buffer.
"""

import ctypes
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count, pairwise

from sayso_backend.engine.devices.binding import Handle, ggml
from sayso_backend.engine.devices.device import Device
from sayso_backend.engine.graph import MAX_TENSORS, Graph
from sayso_backend.engine.memory import Block
from sayso_backend.errors import DeviceError

_GRAPH_IDS = count(1 << 48)  # above those that ggml's scheduler gives out

_MOST_CONSTANT_BYTES = 24 << 20  # of one group's cached graphs, on the host


class Arena(ABC):
    capacity: int

    def __init__(self, device: Device) -> None:
        self.device = device
        self._graphs: OrderedDict[Hashable, Graph] = OrderedDict()

    def find(self, key: Hashable) -> Graph | None:
        if key in self._graphs:
            self._graphs.move_to_end(key)
        return self._graphs.get(key)

    def add(self, key: Hashable, graph: Graph) -> None:
        while len(self._graphs) >= self.capacity or (
            sum(kept.constant_bytes for kept in self._graphs.values()) > _MOST_CONSTANT_BYTES
        ):
            self._graphs.popitem(last=False)
        self.lay_out(graph)
        self._graphs[key] = graph

    def forget(self, block: Block) -> None:
        """Drop the graphs that point into a block which is leaving."""
        for key in [key for key, graph in self._graphs.items() if block in graph.blocks]:
            del self._graphs[key]

    @abstractmethod
    def measure(self, graph: Graph) -> int:
        """Bytes of the device that a graph needs, found without allocating them."""

    @abstractmethod
    def reserve(self, graph: Graph) -> None:
        """Make the buffer large enough for a graph."""

    @abstractmethod
    def lay_out(self, graph: Graph) -> None:
        """Give a graph's tensors their addresses."""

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

    capacity = 192  # each request's state has graphs of its own

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._allocator = ggml.ggml_gallocr_new(device.buffer_type)
        self._aside: tuple[ThreadPoolExecutor, Device] | None = None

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
            self._graphs.clear()  # they point into the buffer that was replaced

    def lay_out(self, graph: Graph) -> None:
        if (node := unsupported_node(graph, self.device)) is not None:
            raise DeviceError(f"{self.device.name} cannot run {node}")
        self.reserve(graph)
        ggml.ggml_gallocr_alloc_graph(self._allocator, graph.handle)
        # This promises that the graph will not change, so CUDA replays it without comparing every node.
        graph.handle.contents.uid = next(_GRAPH_IDS)

    def compute(self, graph: Graph) -> Iterator[None]:
        if not (self.device.is_cpu and graph.pauses):  # a GPU gets through a whole pass quickly
            self._run(self.device.backend, graph.handle)
            return
        for start, end in pairwise([0, *graph.pauses, ggml.ggml_graph_n_nodes(graph.handle)]):
            part = ggml.ggml_graph_view(graph.handle, start, end)
            self._run(self.device.backend, ctypes.byref(part))
            yield

    def compute_aside(self, graph: Graph) -> Future[None]:
        """Run a graph on another thread, with a backend of its own: one serves one graph at a time."""
        device = self.device
        self._aside = self._aside or (
            ThreadPoolExecutor(1),
            Device(device.name, device.handle, device.threads),
        )
        return self._aside[0].submit(self._run, self._aside[1].backend, graph.handle)

    def close_aside(self) -> None:
        if self._aside:
            self._aside[0].shutdown()
            self._aside[1].rest()
            self._aside = None

    def close(self) -> None:
        self.close_aside()
        ggml.ggml_gallocr_free(self._allocator)

    def _run(self, backend: Handle, nodes: Handle) -> None:
        self._check(ggml.ggml_backend_graph_compute(backend, nodes))


class SplitArena(Arena):
    """For a group shared between a device and the host. ggml's scheduler lays out one graph at a time."""

    capacity = 1

    def __init__(self, device: Device, host: Device) -> None:
        super().__init__(device)
        backends = (ctypes.c_void_p * 2)(device.backend, host.backend)
        self._scheduler: Handle = ggml.ggml_backend_sched_new(backends, None, 2, MAX_TENSORS, False, False)

    def measure(self, graph: Graph) -> int:
        sizes = (ctypes.c_size_t * 2)()
        ggml.ggml_backend_sched_reserve_size(self._scheduler, graph.handle, sizes)
        return int(sizes[0])

    def reserve(self, graph: Graph) -> None:
        if not ggml.ggml_backend_sched_reserve(self._scheduler, graph.handle):
            raise self._out_of_memory()

    def lay_out(self, graph: Graph) -> None:
        ggml.ggml_backend_sched_reset(self._scheduler)
        if not ggml.ggml_backend_sched_alloc_graph(self._scheduler, graph.handle):
            raise self._out_of_memory()

    def compute(self, graph: Graph) -> Iterator[None]:
        self._check(ggml.ggml_backend_sched_graph_compute(self._scheduler, graph.handle))
        yield

    def close(self) -> None:
        ggml.ggml_backend_sched_free(self._scheduler)


def unsupported_node(graph: Graph, device: Device) -> str | None:
    """The name of an operation of the graph that the device lacks."""
    for node in graph.nodes():
        if not ggml.ggml_backend_dev_supports_op(device.handle, node):
            return str(ggml.ggml_op_desc(node).decode())
    return None


def library_bytes(graph: Graph) -> int:
    """What a GPU's kernels take beside the compute buffer: F16 copies of one product's operands."""
    most = 0
    for node in graph.nodes():
        if node.contents.op in (ggml.GGML_OP_MUL_MAT, ggml.GGML_OP_FLASH_ATTN_EXT):
            most = max(most, 2 * ggml.ggml_nelements(node.contents.src[1]) + 2 * ggml.ggml_nelements(node))
    return most
