"""Memory for weights in the order and the number format that the kernels read. It goes when they unload."""

import ctypes
import mmap
from collections.abc import Hashable
from contextlib import suppress

from sayso_backend.engine.devices.binding import ALIGNMENT
from sayso_backend.engine.graph import Graph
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


def packed_address(graph: Graph, weight: Stored, form: Hashable, size: int) -> int:
    """Where a weight lies in this form. Every graph of one load is given the same place."""
    repacked = weight.block.repacked
    if (weight, form) not in repacked:
        if "newest" not in repacked or repacked["newest"].room < size:
            repacked["newest"] = _Region(max(size, _REGION_BYTES))
        repacked[weight, form] = repacked["newest"], repacked["newest"].take(size)
    region, address = repacked[weight, form]
    graph.kept[region] = None
    return int(address)


def is_mapped(weight: Stored) -> bool:
    """Whether it is read from its file's own pages, which can be dropped and read again."""
    block = weight.block
    is_as_stored = weight in getattr(block, "sources", ()) and weight not in getattr(block, "derived", ())
    return is_as_stored and block.placement.device.in_place
