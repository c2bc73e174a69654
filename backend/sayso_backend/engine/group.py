"""Weight groups: the parts of a model that are loaded, run and evicted as one."""

import asyncio
import itertools
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from sayso_backend.engine.compute.arena import Arena, PlainArena, SplitArena, library_bytes, unsupported_node
from sayso_backend.engine.compute.paired_buffer import PairedBuffer, can_halve
from sayso_backend.engine.devices.binding import ggml
from sayso_backend.engine.devices.upload import Uploader
from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.files.derived import Recipe, fill
from sayso_backend.engine.graph import Function, Graph, cache_key
from sayso_backend.engine.memory import Block, Placement, Stored
from sayso_backend.engine.model_file import FileTensor, ModelFile
from sayso_backend.engine.tensor import ShapeError

S = TypeVar("S")


class WeightGroup(Block):
    """Declare its weights through `weights` and its largest graphs with `expect`; then lease it.

    A group declared `beside` another is leased in the same turns, and that one's graphs may read it.
    """

    def __init__(self, file: ModelFile, name: str, beside: "WeightGroup | None" = None) -> None:
        super().__init__()
        self.file = file
        self.name = name
        self.weights = Weights(self)
        self.sources: dict[Stored, FileTensor] = {}
        self.derived: dict[Stored, Recipe] = {}
        self.pools: list[StatePool[Any]] = []
        self.shared: list[Slot[Any]] = []  # state that all of its turns use, such as a KV pool
        self.partners: list[WeightGroup] = []  # declared beside this one
        self.senior = [beside, *beside.partners] if beside else []  # share its turns, and get room first
        if beside:
            beside.partners.append(self)
        self.note = ""  # why it is not wholly on the engine's device
        self.is_split = False
        self.device_bytes = 0  # of its weights, on its placement's device
        self.scratch_bytes = 0  # for its expected graphs
        self.scratch_limit = 0  # that, and what it has borrowed for larger ones
        self.has_stream = False  # it has borrowed the memory of a backend of its own
        self.most_cpu_graphs = PlainArena.capacity  # that are kept; fewer suit graphs of many lengths
        self.arena: Arena | None = None
        self.twin: PairedBuffer | None = None
        self._expected: list[tuple[Function, Sequence[Any]]] = []
        self._paired: tuple[Function, Sequence[Any]] | None = None
        self._twin_bytes = 0
        self._largest: Graph | None = None  # as it was measured, so that no upload waits for a trace

    @cached_property
    def weight_bytes(self) -> int:
        return sum(source.nbytes for source in self.sources.values())

    @property
    def slots(self) -> list["Slot[Any]"]:
        return [*(slot for pool in self.pools for slot in pool.slots), *self.shared]

    @property
    def blocks(self) -> list[Block]:
        """What one turn needs: the weights and one of each kind of state."""
        return [self, *(pool.slots[0] for pool in self.pools if not pool.spare), *self.shared]

    @cached_property
    def exact(self) -> bool:
        return all(tensor.dtype is DType.F32 for tensor in self.tensors)

    @property
    def is_wholly_on_gpu(self) -> bool:
        return not (self.placement.device.is_cpu or self.is_split)

    @property
    def has_cuda_kernels(self) -> bool:
        """Whether its graphs will have `cuda_kernels`."""
        return not (self.exact or self.is_split) and self.placement.device.has_cuda_kernels

    def check_numbers(self, *results: Array) -> None:
        if not all(np.isfinite(values).all() for values in results):
            raise self.file.error("its weights give results that are not numbers")

    def expect(self, function: Function, *arguments: Any) -> None:
        """Name a graph at its largest. The compute buffer is reserved for the largest of these."""
        self._expected.append((function, arguments))

    def expect_pairs(self, function: Function, *arguments: Any) -> None:
        """Like `expect`, for the one graph that is given to `Lease.run_each`."""
        self.expect(function, *arguments)
        self._paired = function, arguments

    def trace(self, function: Function, arguments: Sequence[Any]) -> Graph:
        device = self.placement.device
        return Graph(
            function, arguments, on_cpu=device.is_cpu, exact=self.exact, device=device, is_split=self.is_split
        )

    def graph(self, function: Function, arguments: Sequence[Any], arena: Arena) -> Graph:
        key = cache_key(function, arguments)
        if (graph := arena.find(key)) is None:
            arena.add(key, graph := self.trace(function, arguments))
            if arena is self.arena and not self.is_split:  # ggml's scheduler rewrites what it measures
                graph.scratch_bytes = arena.measure(graph) + self._library_bytes(graph) + self._twin_bytes
        return graph

    def place(self, placement: Placement) -> None:
        """Choose the devices and measure what the group needs there, allocating nothing."""
        super().place(placement)
        for slot in self.slots:
            slot.place(placement)
        for partner in self.partners:
            if not hasattr(partner, "placement"):  # or its weights would be measured as scratch
                partner.place(placement)
        device, self.is_split = placement.device, False
        try:
            graphs = [self.trace(*expected) for expected in self._expected]
        except ShapeError as fault:
            raise self.file.error(f"the tensors of its {self.name} do not fit together: {fault}") from None

        self.note = ""
        if len(self.tensors_on(device)) < len(self.tensors):
            self.note = f"--gpu-layers keeps layers {placement.device_layers} and up on the CPU"
        elif lacking := next(filter(None, (unsupported_node(graph, device) for graph in graphs)), None):
            self.note = f"{device.name} cannot run {lacking}, so that runs on the CPU"
        self.is_split = bool(self.note)
        if self.is_split and any(graph.cuda_kernels for graph in graphs):  # ggml's scheduler cannot run them
            graphs = [self.trace(*expected) for expected in self._expected]

        library = max(map(self._library_bytes, graphs), default=0)
        with closing(self._new_arena(apart=True)) as arena:
            sizes = [arena.measure(graph) for graph in graphs]
            paired = self._paired if can_halve(device) and not (self.is_split or placement.frugal) else None
            self._twin_bytes = arena.measure(self.trace(*paired)) if paired else 0
        self._expected = [self._expected[index] for index in sorted(range(len(sizes)), key=sizes.__getitem__)]
        keeps = sizes and not (device.in_place or self.is_split)  # ggml's scheduler rewrites a graph
        self._largest = graphs[sizes.index(max(sizes))] if keeps else None
        self.scratch_bytes = max(sizes, default=0) + library + self._twin_bytes
        self.device_bytes = self.bytes_on(device)
        self.size = self.device_bytes + self.scratch_bytes

    async def load(self, uploader: Uploader) -> None:
        self.file.check_whole()
        device, host = self.placement.device, self.placement.host
        in_ram = self.tensors if device.in_place else self.tensors_on(host)
        self._bind([tensor for tensor in in_ram if tensor not in self.derived])
        for tensor in self.derived.keys() & in_ram:
            buffer = self.own(host.allocate(tensor.dtype.nbytes(tensor.shape)))
            tensor.attach(buffer, ggml.ggml_backend_buffer_get_base(buffer))
        self.arena = self._new_arena()
        self._reserve(self.arena)
        if self._paired and self._twin_bytes:
            self.twin = PairedBuffer(device)
            self.twin.reserve(self.trace(*self._paired))
        work = []
        if not device.in_place:
            self.allocate(device)
            as_stored = (tensor for tensor in self.tensors_on(device) if tensor not in self.derived)
            work.append(uploader.upload(self.file, [(t.handle, self.sources[t]) for t in as_stored]))
        # Neither may still be writing when a failure of the other frees the memory.
        for fault in await asyncio.gather(*work, fill(self.file, self.derived), return_exceptions=True):
            if fault is not None:
                raise fault

    def forget(self, block: Block) -> None:
        """Drop every graph that points into this group or its state, which is leaving."""
        for group in (self, *self.senior):
            for arena in filter(None, (group.arena, group.twin)):
                arena.forget(block)

    def shrink(self) -> None:
        assert self.arena is not None
        self.arena.shrink()
        self._reserve(self.arena)

    def unload(self) -> None:
        self.forget(self)
        if self.twin is not None:
            self.twin.close()
            self.twin = None
        if self.arena is not None:
            self.arena.close()
            self.arena = None
            self._advise("MADV_DONTNEED", self.tensors)
        super().unload()

    def _bind(self, tensors: list[Stored]) -> None:
        """Point tensors at the mapping. Nothing is copied; pages arrive as they are read."""
        if tensors:
            base = self.file.bytes.ctypes.data
            buffer = self.own(ggml.ggml_backend_cpu_buffer_from_ptr(base, len(self.file.bytes)))
            for tensor in tensors:
                tensor.attach(buffer, base + self.sources[tensor].start)
            self._advise("MADV_WILLNEED", tensors)

    def _advise(self, hint: str, tensors: list[Stored]) -> None:
        for source in map(self.sources.__getitem__, tensors):
            self.file.advise(hint, source.start, source.end)

    def _new_arena(self, *, apart: bool = False) -> Arena:
        device = self.placement.device
        if self.is_split:
            return SplitArena(device, self.placement.host, apart=apart)
        arena = PlainArena(device)
        if device.is_cpu:
            arena.capacity = self.most_cpu_graphs
        return arena

    def _reserve(self, arena: Arena) -> None:
        self.scratch_limit, self.has_stream = self.scratch_bytes, False
        for largest in self._expected[-1:]:
            arena.reserve(self._largest or self.trace(*largest))

    def _library_bytes(self, graph: Graph) -> int:
        return 0 if self.placement.device.is_cpu else library_bytes(graph)


@dataclass(frozen=True)
class Weights:
    """A group's view of its file under a prefix: `(weights / "attn.q").take("weight", n, m)`."""

    group: WeightGroup
    prefix: str = ""
    layer: int | None = None

    def __truediv__(self, name: str | int) -> "Weights":
        return replace(self, prefix=f"{self.prefix}{name}.")

    def stacked(self, index: int) -> "Weights":
        """Like `/ index`, and counts as that layer for `--gpu-layers`."""
        return replace(self / index, layer=index)

    def has(self, name: str) -> bool:
        return self.prefix + name in self.group.file.tensors

    def count(self, pattern: str) -> int:
        """How many of the tensors `pattern.format(0)`, `pattern.format(1)`, ... there are. One must be."""
        return next(index for index in itertools.count(1) if not self.has(pattern.format(index)))

    def size(self, name: str) -> int:
        """A size from the metadata, kept under the architecture's name and this prefix."""
        return self.group.file.size(f"{self.group.file.architecture}.{self.prefix}{name}")

    def take(self, name: str, *shape: int | None) -> Stored:
        """Add a tensor of the file to the group, checking its shape. None stands for any length.

        A vector in F16 becomes F32, or every use of it would begin with a cast.
        """
        source = self.find(name, *shape)
        if len(shape) == 1 and source.dtype is DType.F16:
            return self.derive(source, lambda values: values, DType.F32, source.shape[0])
        return self._as_stored(source, len(shape))

    def take_rows(self, matrix: FileTensor, first: int, count: int) -> Stored:
        """Add only some consecutive rows of a matrix."""
        width, rows = (*matrix.shape, 1)[:2]
        if not 0 <= first <= rows - count:
            raise self.group.file.error(f"tensor {matrix.name!r} has no rows {first} to {first + count - 1}")
        size = matrix.dtype.nbytes([width])
        part = replace(matrix, shape=(width, count), start=matrix.start + first * size, nbytes=count * size)
        return self._as_stored(part, 2)

    def _as_stored(self, source: FileTensor, rank: int) -> Stored:
        tensor = Stored(self.group, source.dtype, (*source.shape, 1, 1, 1)[:rank], self.layer)
        self.group.sources[tensor] = source
        return tensor

    def find(self, name: str, *shape: int | None) -> FileTensor:
        """A tensor of the file, checked but not added to the group."""
        return self.group.file.tensor(self.prefix + name, *shape)

    def derive(self, source: FileTensor, make: Callable[[Array], Array], dtype: DType, *shape: int) -> Stored:
        """Add a tensor that is made from one of the file's whenever the group loads."""
        tensor = Stored(self.group, dtype, shape, self.layer)
        self.group.sources[tensor] = source
        self.group.derived[tensor] = Recipe(source, make)
        return tensor

    def table(self, name: str, width: int, rows: int) -> Stored:
        """Like `take`, for `Tensor.take`. CUDA cannot gather K-quantised rows, so those become Q8_0."""
        source = self.find(name, width, rows)
        if source.dtype.block <= DType.Q8_0.block and source.dtype is not DType.IQ4_NL:
            return self.take(name, width, rows)
        return self.derive(source, lambda values: values, DType.Q8_0, width, rows)


class Slot(Block, Generic[S]):
    """The memory of one request's sequence state. It starts as zeros, and is reused as it was left."""

    def __init__(self, group: WeightGroup, build: Callable[[Block], S]) -> None:
        super().__init__()
        self.group = group
        self.state = build(self)

    def place(self, placement: Placement) -> None:
        super().place(placement)
        self.size = self.bytes_on(placement.device)

    async def load(self, uploader: Uploader) -> None:
        self.fill_with_zeros()

    def shrink(self) -> None:
        """It never borrows."""

    def fill_with_zeros(self) -> None:
        if self.placement.device.in_place:  # a cache then costs only the rows that have been used
            self.map_zeros()
            return
        for device in {self.placement.device, self.placement.host}:
            self.allocate(device)
        self.clear()  # masked rows are still read, and must not hold NaN

    def clear(self) -> None:
        for buffer in self.buffers:
            ggml.ggml_backend_buffer_clear(buffer, 0)

    def unload(self) -> None:
        self.group.forget(self)
        super().unload()


class StatePool(Generic[S]):
    """Sequence state for a group's graphs. `build` declares the tensors of one request's state.

    A `spare` pool is a smaller stand-in for another, so no room is set aside for it.
    """

    def __init__(self, group: WeightGroup, build: Callable[[Block], S], *, spare: bool = False) -> None:
        self.group = group
        self.spare = spare
        self._build = build
        self.slots = [Slot(group, build)]
        group.pools.append(self)

    @property
    def example(self) -> S:
        """For `WeightGroup.expect`."""
        return self.slots[0].state

    def grow(self) -> Slot[S]:
        self.slots.append(slot := Slot(self.group, self._build))
        slot.place(self.group.placement)
        slot.size = self.slots[0].size
        return slot
