"""A graph: traced once from a Python function, then replayed with new inputs.

The function takes the graph and any arguments. Arrays among them become input tensors, with their
axes reversed into ggml's order, and so do those in a named tuple. All others are fixed in the trace,
and are part of its cache key. Nodes run in the order in which the function made them, so it may write
state and then read it.
"""

import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from sayso_backend.engine.devices.binding import Handle, brief, ggml
from sayso_backend.engine.devices.device import Device, cpu
from sayso_backend.engine.devices.pinned import is_pinned
from sayso_backend.engine.dtypes import FROM_NUMPY, TO_NUMPY, Array, DType
from sayso_backend.engine.kernels.attention import attend
from sayso_backend.engine.kernels.cuda import nodes as cuda
from sayso_backend.engine.kernels.cuda.program import Program
from sayso_backend.engine.memory import Block, Context, Stored
from sayso_backend.engine.ops import stand_ins
from sayso_backend.engine.tensor import Operand, StandIns, Tensor, require

MAX_TENSORS = 16384

Function: TypeAlias = Callable[..., Tensor | Sequence[Tensor] | None]


def _flat(arguments: Sequence[Any]) -> Iterator[Any]:
    for argument in arguments:
        yield from argument if hasattr(argument, "_fields") else (argument,)


def cache_key(function: Function, arguments: Sequence[Any]) -> Hashable:
    return function, *((a.shape, a.dtype.char) if isinstance(a, np.ndarray) else a for a in _flat(arguments))


class Graph:
    def __init__(
        self,
        function: Function,
        arguments: Sequence[Any],
        *,
        on_cpu: bool,
        exact: bool,
        device: Device | None = None,
        is_split: bool = False,
    ) -> None:
        self.device = device or cpu(threads=1)
        self.on_cpu = on_cpu  # every node runs on the CPU
        self.exact = exact  # the weights are F32, so approximations would show
        self.cuda_kernels = not (exact or is_split) and self.device.has_cuda_kernels
        self.blocks: set[Block] = set()
        self.pauses: list[int] = []
        self.scratch_bytes = 0  # of the compute buffer, if that was measured
        self.kept: dict[Hashable, Any] = {}  # what its custom nodes point to
        overhead = ggml.ggml_graph_overhead_custom(MAX_TENSORS, False)
        self._context = Context(MAX_TENSORS * ggml.ggml_tensor_overhead() + overhead)
        self.handle = ggml.ggml_new_graph_custom(self._context.handle, MAX_TENSORS, False)
        # Our tensors refer back to us. A cycle would keep a dropped graph's memory until a full collection.
        self._weakly: Graph = weakref.proxy(self)
        self._count = 0
        self._constants: dict[Hashable, tuple[Tensor, Array]] = {}
        self._index_limits: dict[Tensor, int] = {}
        self._fed: object = None  # what a backend may still be copying from

        traced = list(map(self._traced, arguments))
        self._inputs = [(index, a) for index, a in enumerate(_flat(traced)) if isinstance(a, Tensor)]
        results = function(self, *traced) or ()
        self._outputs = [
            self._output(result) for result in ([results] if isinstance(results, Tensor) else results)
        ]

    # For the function being traced.

    def read(self, operand: Operand) -> Tensor:
        if isinstance(operand, Stored):
            self.blocks.add(operand.block)
            return Tensor(self._weakly, operand.handle)
        return operand

    def constant(self, values: Array) -> Tensor:
        """An array that is the same in every run."""
        key = (values.shape, values.dtype.char, data := values.tobytes())
        if key not in self._constants:
            self._constants[key] = (self._input(values), np.frombuffer(data, values.dtype))
        return self._constants[key][0]

    def scratch(self, dtype: DType, width: int, length: int) -> Tensor:
        """Unwritten rows. Marked as a parameter, they get memory when reached, not for the whole graph."""

        def new(context: Handle) -> Handle:
            rows = ggml.ggml_new_tensor_2d(context, dtype, width, length)
            rows.contents.flags |= ggml.GGML_TENSOR_FLAG_PARAM
            return rows

        return self.node(new)

    def pause(self) -> None:
        """Mark a point in a long graph where other requests may take a step."""
        self.pauses.append(ggml.ggml_graph_n_nodes(self.handle))

    # For the engine.

    fused_attention = staticmethod(attend)
    cuda_steps = staticmethod(cuda.steps)
    stand_ins: StandIns = stand_ins

    def node(self, operation: Handle, *arguments: Any) -> Tensor:
        self._count += 1
        require(self._count < MAX_TENSORS, "trace more tensors than", MAX_TENSORS)
        handle = operation(self._context.handle, *arguments)
        ggml.ggml_build_forward_expand(self.handle, handle)
        return Tensor(self._weakly, handle)

    def bound_indices(self, indices: Tensor, limit: int) -> None:
        require(indices.dtype is DType.I32 and indices.length == 1, "index with", indices)
        self._index_limits[indices] = min(limit, self._index_limits.get(indices, limit))

    @cached_property
    def constant_bytes(self) -> int:
        return sum(values.nbytes for _, values in self._constants.values())

    @cached_property
    def program(self) -> Program | None:
        """How to run it, if it has any CUDA kernels."""
        return Program(self.handle, self.kept) if self.cuda_kernels and self.kept else None

    def nodes(self) -> list[Handle]:
        return [ggml.ggml_graph_node(self.handle, i) for i in range(ggml.ggml_graph_n_nodes(self.handle))]

    def forget_addresses(self) -> None:
        """So that it can be laid out again, which takes a fraction of the time of tracing it."""
        tensor = ggml.ggml_get_first_tensor(self._context.handle)
        while tensor:
            fields = tensor.contents
            fields.data = fields.buffer = None
            tensor = ggml.ggml_get_next_tensor(self._context.handle, tensor)

    def feed(self, arguments: Sequence[Any], backend: Handle = None) -> None:
        """Set the inputs, and the constants too: other graphs have used the same memory.

        Given the backend that holds them all and will compute the graph, it does not wait for the copies.
        """
        arguments = list(_flat(arguments))
        given = [(tensor, np.ascontiguousarray(arguments[index])) for index, tensor in self._inputs]
        copies = [*given, *self._constants.values()]
        for tensor, values in copies:
            if limit := self._index_limits.get(tensor):
                require(values.view(np.uint32).max() < limit, "index past row", limit)
        self._fed = copies
        for tensor, values in copies:
            calls = self.device.copying(values.nbytes)
            place = tensor.handle, values.ctypes.data, 0, values.nbytes
            if backend:
                calls = brief if is_pinned(values) else calls  # which only queues the copy
                calls.ggml_backend_tensor_set_async(backend, *place)
            else:
                calls.ggml_backend_tensor_set(*place)

    def results(self) -> list[Array]:
        """The outputs in numpy's order, with at least two axes."""
        arrays, self._fed = [], None
        for tensor in self._outputs:
            shape = tensor.shape[: max(2, ggml.ggml_n_dims(tensor.handle))][::-1]
            arrays.append(values := self.device.host_array(shape, TO_NUMPY[tensor.dtype]))
            self.device.copying(values.nbytes).ggml_backend_tensor_get(
                tensor.handle, values.ctypes.data, 0, values.nbytes
            )
        return arrays

    def _traced(self, argument: Any) -> Any:
        if hasattr(argument, "_fields"):
            return argument._make(map(self._traced, argument))
        return self._input(argument) if isinstance(argument, np.ndarray) else argument

    def _input(self, values: Array) -> Tensor:
        require(
            values.dtype in FROM_NUMPY and values.size and 0 < values.ndim <= 4,
            "input",
            values.dtype,
            values.shape,
        )
        tensor = self.node(
            ggml.ggml_new_tensor_4d, FROM_NUMPY[values.dtype], *(*values.shape[::-1], 1, 1, 1)[:4]
        )
        ggml.ggml_set_input(tensor.handle)
        return tensor

    def _output(self, tensor: Tensor) -> Tensor:
        if tensor.handle.contents.view_src:  # the allocator would not keep a view's source alive
            tensor = tensor.apply(ggml.ggml_cont)
        ggml.ggml_set_output(tensor.handle)
        return tensor
