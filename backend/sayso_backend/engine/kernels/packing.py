"""Memory for weights in the order and the number format that the kernels read. It goes when they unload."""

import ctypes
import mmap
from contextlib import suppress

from sayso_backend.engine.devices.binding import ALIGNMENT, ggml
from sayso_backend.engine.kernels.node import Node
from sayso_backend.engine.kernels.structures import Matrix
from sayso_backend.engine.memory import Stored

_REGION_BYTES = 64 << 20


class _Region:
    """Fresh pages, which take memory only once a kernel has packed weights into them."""

    def __init__(self, size: int) -> None:
        self._pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
        with suppress(AttributeError, OSError):  # not every system has them
            self._pages.madvise(mmap.MADV_HUGEPAGE)
        self._next, self.room = ctypes.addressof(ctypes.c_char.from_buffer(self._pages)), size

    def take(self, size: int) -> int:
        address, size = self._next, size + -size % ALIGNMENT
        self._next, self.room = address + size, self.room - size
        return address


def placed(node: Node, weight: Stored, matrix: Matrix) -> Matrix:
    """Completes the shape of a matrix with where it is stored and packed: in one place for each load."""
    matrix.stored = node.view(node.graph.read(weight))
    matrix.stored.strides[0] = weight.dtype.nbytes([matrix.inputs * matrix.stored_taps])
    matrix.to_float = ctypes.cast(ggml.ggml_get_type_traits(weight.dtype).contents.to_float, ctypes.c_void_p)
    matrix.mapped_bytes = weight.dtype.nbytes(weight.shape) if _is_mapped(weight) else 0
    repacked, form = weight.block.repacked, (weight, node.route, matrix.points, matrix.coarse)
    if form not in repacked:
        size = node.library.sayso_packed_bytes(ctypes.byref(matrix))
        if "newest" not in repacked or repacked["newest"].room < size:
            repacked["newest"] = _Region(max(size, _REGION_BYTES))
        repacked[form] = repacked["newest"], repacked["newest"].take(size)
    _, matrix.packed = repacked[form]  # a block that unloads takes along the graphs that read it
    return matrix


def _is_mapped(weight: Stored) -> bool:
    """Whether it is read from its file's own pages, which can be dropped and read again."""
    block = weight.block
    is_as_stored = weight in getattr(block, "sources", ()) and weight not in getattr(block, "derived", ())
    return is_as_stored and block.placement.device.in_place
