"""The devices of this ggml build, under names such as `cpu` and `cuda:0`."""

import ctypes
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sayso_backend.engine.devices.binding import Handle, brief, ggml
from sayso_backend.engine.devices.cores import usable_cores
from sayso_backend.engine.devices.crowding import CROWDING
from sayso_backend.engine.devices.pinned import PinnedPool
from sayso_backend.engine.devices.traits import TRAITS, Traits
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.kernels import routes
from sayso_backend.engine.kernels.cuda import library
from sayso_backend.errors import DeviceError

_BRIEF_BYTES = 512 << 10
_FAMILY_NAMES = {"mtl": "metal"}


class Device:
    """One device. Nothing is allocated on it until `backend` or `allocate` is used."""

    def __init__(self, name: str, handle: Handle, threads: int = 0) -> None:
        self.name = name
        self.handle = handle
        self.threads = threads or usable_cores()
        self.is_cpu: bool = ggml.ggml_backend_dev_type(handle) == ggml.GGML_BACKEND_DEVICE_TYPE_CPU
        # `cpu-copy` treats RAM as a GPU's memory is treated: allocated, filled and freed.
        self.in_place = name == "cpu"
        self.traits = TRAITS.get(_family(handle), Traits())
        self.has_streams = self.traits.has_streams
        self._backend: Handle = None
        self._pool: Handle = None
        self._pinned = PinnedPool(handle)

    @cached_property
    def buffer_type(self) -> Handle:
        """Asking for it starts a Vulkan device, which takes some of its memory."""
        return ggml.ggml_backend_dev_buffer_type(self.handle)

    @cached_property
    def max_buffer_bytes(self) -> int:
        return int(ggml.ggml_backend_buft_get_max_size(self.buffer_type))

    @cached_property
    def view_alignment(self) -> int:
        """Most kernels can read a view that begins at any multiple of so many bytes."""
        strict = self.traits.needs_plain_operands
        return int(ggml.ggml_backend_buft_get_alignment(self.buffer_type)) if strict else 1

    @property
    def has_cuda_kernels(self) -> bool:
        return (
            self.traits.runs_cuda and routes.are_wanted() and library.suits(int(self.name.partition(":")[2]))
        )

    def supports(self, node: Handle) -> bool:
        return bool(ggml.ggml_backend_dev_supports_op(self.handle, node))

    @property
    def description(self) -> str:
        return str(ggml.ggml_backend_dev_description(self.handle).decode().strip())

    @property
    def backend(self) -> Handle:
        """To be asked for anew for each graph, since a CPU's count of threads follows the machine's load."""
        if self._backend is None:
            self._backend = ggml.ggml_backend_dev_init(self.handle, None)
            if not self._backend:
                raise DeviceError(f"{self.name} could not be started")
            if self.is_cpu:
                self._start_threads()
        if self.is_cpu:
            ggml.ggml_backend_cpu_set_n_threads(self._backend, CROWDING.threads(self.threads))
        return self._backend

    def _start_threads(self) -> None:
        """Without a pool, a ggml that has no OpenMP would start and end its threads for every graph."""
        options = ggml.ggml_threadpool_params_default(self.threads)
        options.poll = 0  # between graphs they sleep
        self._pool = ggml.ggml_threadpool_new(ctypes.byref(options))
        ggml.ggml_backend_cpu_set_threadpool(self._backend, self._pool)

    @cached_property
    def empty_buffer(self) -> Handle:
        """Marks a tensor as belonging here while it has no memory, so that graphs can be measured."""
        buffer = ggml.ggml_backend_buft_alloc_buffer(self.buffer_type, 0)
        ggml.ggml_backend_buffer_set_usage(buffer, ggml.GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
        return buffer

    def allocate(self, size: int) -> Handle:
        if not (buffer := ggml.ggml_backend_buft_alloc_buffer(self.buffer_type, size)):
            raise DeviceError(f"{self.name} is out of memory: it refused {size / 1e6:.0f} MB")
        return buffer

    def host_array(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        """An empty array that is quick to copy to or from the device."""
        return self._pinned.empty(shape, dtype) if self.has_streams else np.empty(shape, dtype)

    def copying(self, size: int) -> Any:
        """ggml's functions for a copy of so many bytes. Those for a brief one keep the interpreter lock."""
        is_quick = self.is_cpu or self.has_streams  # elsewhere a copy waits for a fence
        return brief if is_quick and size <= _BRIEF_BYTES else ggml

    def free_bytes(self) -> int:
        return self._memory()[0]

    def total_bytes(self) -> int:
        return self._memory()[1]

    def _memory(self) -> tuple[int, int]:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        ggml.ggml_backend_dev_memory(self.handle, ctypes.byref(free), ctypes.byref(total))
        return free.value, total.value

    def rest(self) -> None:
        """Give back the working memory that ggml keeps between graphs. No split graph may be alive."""
        if self._backend is not None:
            ggml.ggml_backend_free(self._backend)
            ggml.ggml_threadpool_free(self._pool)
            self._backend = self._pool = None
        self._pinned.rest()
        routes.rest()


def _family(handle: Handle) -> str:
    name: str = ggml.ggml_backend_reg_name(ggml.ggml_backend_dev_backend_reg(handle)).decode().lower()
    return _FAMILY_NAMES.get(name, name)


def devices(threads: int = 0) -> list[Device]:
    """The GPUs with memory of their own, then the integrated ones, then the CPU."""
    found: dict[int, list[Device]] = {
        ggml.GGML_BACKEND_DEVICE_TYPE_GPU: [],
        ggml.GGML_BACKEND_DEVICE_TYPE_IGPU: [],
    }
    counts: Counter[str] = Counter()
    for handle in map(ggml.ggml_backend_dev_get, range(ggml.ggml_backend_dev_count())):
        if (kind := ggml.ggml_backend_dev_type(handle)) in found:
            family = _family(handle)
            found[kind].append(Device(f"{family}:{counts[family]}", handle))
            counts[family] += 1
    return [*chain(*found.values()), cpu(threads)]


def cpu(threads: int = 0, name: str = "cpu") -> Device:
    return Device(name, ggml.ggml_backend_dev_by_type(ggml.GGML_BACKEND_DEVICE_TYPE_CPU), threads)


def find_device(name: str, threads: int = 0) -> Device:
    if name in ("cpu", "cpu-copy"):
        return cpu(threads, name)
    found = devices(threads)
    for device in found:
        if name in ("auto", device.name, device.name.removesuffix(":0")):
            return device
    names = ", ".join(device.name for device in found)
    raise DeviceError(f"there is no device {name!r}; this build of ggml has {names} (see `sayso doctor`)")


def built_for(family: str) -> bool:
    """Whether ggml has the code for such devices, though it may have found none."""
    return bool(getattr(ggml, f"GGML_USE_{family.upper()}"))


def cpu_features() -> dict[str, bool]:
    """What ggml's CPU code was compiled to use."""
    names = ("llamafile", "avx2", "avx_vnni", "avx512", "avx512_bf16", "amx_int8", "neon", "dotprod", "sve")
    return {name: bool(getattr(ggml, f"ggml_cpu_has_{name}")()) for name in names}
