"""Pinned (page-locked) host memory, which a GPU reads and writes directly.

A copy to or from ordinary memory is staged by the driver on one thread, and is several times slower.
"""

import math
import threading
import weakref
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from sayso_backend.engine.devices.binding import Handle, ggml
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.powers import power_of_two_from
from sayso_backend.errors import DeviceError

_LEAST_BYTES, _MOST_BYTES = 1 << 18, 512 << 20  # of one array, and of a whole pool


class PinnedBuffer:
    def __init__(self, device: Handle, size: int) -> None:
        kind = ggml.ggml_backend_dev_host_buffer_type(device) or ggml.ggml_backend_cpu_buffer_type()
        if not (buffer := ggml.ggml_backend_buft_alloc_buffer(kind, size)):
            raise DeviceError("there is no memory for a staging buffer")
        weakref.finalize(self, ggml.ggml_backend_buffer_free, buffer).atexit = False
        self.address, self.size = ggml.ggml_backend_buffer_get_base(buffer), size
        self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": (self.address, False)}


class _Loan:
    """The base of a pool's array, which lives for as long as any view of it does."""

    def __init__(self, buffer: PinnedBuffer) -> None:
        self.__array_interface__ = buffer.__array_interface__


def is_pinned(values: Array) -> bool:
    """Whether it is an array of a `PinnedPool`, or a view of one."""
    return isinstance(getattr(values.base, "base", None), _Loan)


class PinnedPool:
    """Pinning takes longer than the copy that it saves, so a buffer is used again once its array has gone."""

    def __init__(self, device: Handle) -> None:
        self._device = device
        self._idle: defaultdict[int, list[PinnedBuffer]] = defaultdict(list)  # by size
        self._buffers: weakref.WeakSet[PinnedBuffer] = weakref.WeakSet()
        self._lock = threading.Lock()

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        """Like `np.empty`, on any thread. An array that is small, or finds no room, is not pinned."""
        size = power_of_two_from(math.prod(shape) * np.dtype(dtype).itemsize)
        if size < _LEAST_BYTES or not (buffer := self._take(size)):
            return np.empty(shape, dtype)
        weakref.finalize(loan := _Loan(buffer), self._idle[size].append, buffer).atexit = False
        return np.ndarray(shape, dtype, np.asarray(loan))

    def rest(self) -> None:
        """Free the idle buffers. Each of the others is freed once its array has gone."""
        with self._lock:
            earlier, self._idle = self._idle, defaultdict(list)
        for idle in list(earlier.values()):
            idle.clear()

    def _take(self, size: int) -> PinnedBuffer | None:
        with self._lock:
            if idle := self._idle[size]:
                return idle.pop()
            if size + sum(each.size for each in self._buffers) > _MOST_BYTES:
                return None
            self._buffers.add(buffer := PinnedBuffer(self._device, size))
            return buffer
