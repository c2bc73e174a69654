"""Tensors that outlive a graph, and the blocks of device memory that hold them."""

import ctypes
import mmap
import weakref
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from sayso_backend.engine.devices.binding import Handle, ggml
from sayso_backend.engine.devices.device import Device
from sayso_backend.engine.devices.upload import Uploader
from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.scheduler.policy import Account
from sayso_backend.errors import DeviceError

_LARGE_BYTES = 1 << 16


def _fresh_pages(size: int) -> Array:
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)


class Context:
    """Room for the descriptions of tensors and graphs, never for their data."""

    def __init__(self, size: int) -> None:
        # A graph's room is mostly never touched. Fresh pages then cost nothing, unlike the heap's.
        self._pages = _fresh_pages(size) if size > _LARGE_BYTES else None
        address = None if self._pages is None else self._pages.ctypes.data
        self.handle = ggml.ggml_init(ggml.ggml_init_params(size, address, True))
        weakref.finalize(self, ggml.ggml_free, self.handle)

    def tensor(self, dtype: DType, shape: Sequence[int]) -> Handle:
        return ggml.ggml_new_tensor(self.handle, dtype, len(shape), (ctypes.c_int64 * len(shape))(*shape))


class Stored:
    """A weight or a piece of sequence state. It has data only while its block is loaded."""

    def __init__(self, block: "Block", dtype: DType, shape: tuple[int, ...], layer: int | None) -> None:
        self.block = block
        self.dtype = dtype
        self.shape = shape
        self.layer = layer  # its place in a stack, for `--gpu-layers`
        self._context = Context(ggml.ggml_tensor_overhead())
        self.handle = self._context.tensor(dtype, shape)
        block.tensors.append(self)

    def attach(self, buffer: Handle, address: int) -> None:
        self.handle.contents.buffer = None
        if ggml.ggml_backend_tensor_alloc(buffer, self.handle, address) != ggml.GGML_STATUS_SUCCESS:
            raise DeviceError("the device refused a tensor")

    def become(self, other: "Stored") -> None:
        """Take another's shape and data. Graphs that were laid out before must be laid out again."""
        self.shape, self.handle[0] = other.shape, other.handle[0]

    def detach(self, device: Device) -> None:
        tensor = self.handle.contents
        tensor.data = tensor.extra = None
        tensor.buffer = device.empty_buffer


class Placement:
    """Where a group runs: on one device, or with its layers from `device_layers` up on the host."""

    def __init__(
        self,
        device: Device,
        host: Device,
        device_layers: int | None = None,
        *,
        frugal: bool = False,
        parallel: int = 1,
    ) -> None:
        self.parallel = parallel  # the most turns at once
        self.device = device
        self.host = host
        self.device_layers = device_layers
        self.frugal = frugal  # takes no second compute buffer, which only adds speed

    def of(self, tensor: Stored) -> Device:
        if self.device_layers is None or tensor.layer is None or tensor.layer < self.device_layers:
            return self.device
        return self.host


class Block(Account, ABC):
    """Tensors that are loaded and evicted together."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: list[Stored] = []
        self.buffers: list[Handle] = []
        self.repacked: dict[Hashable, Any] = {}  # its weights as the CPU kernels read them
        self.placement: Placement
        self._pages: Array | None = None

    @abstractmethod
    async def load(self, uploader: Uploader) -> None:
        """Give every tensor its data. After a failure, `unload` frees what was taken."""

    def unload(self) -> None:
        self.repacked.clear()
        for tensor in self.tensors:
            tensor.detach(self.placement.of(tensor))
        while self.buffers:
            ggml.ggml_backend_buffer_free(self.buffers.pop())
        self._pages = None

    @abstractmethod
    def shrink(self) -> None:
        """Free whatever it borrowed."""

    def take_over(self, other: "Block") -> None:
        """Free this block's memory, and take that of another with the same tensors in other shapes."""
        Block.unload(self)
        for tensor, replacement in zip(self.tensors, other.tensors, strict=True):
            tensor.become(replacement)
        self.buffers, self._pages, other.buffers = other.buffers, other._pages, []

    def place(self, placement: Placement) -> None:
        self.placement = placement
        self.unload()

    def tensors_on(self, device: Device) -> list[Stored]:
        return [tensor for tensor in self.tensors if self.placement.of(tensor) is device]

    def bytes_on(self, device: Device) -> int:
        return sum(_footprint(tensor, device) for tensor in self.tensors_on(device))

    def allocate(self, device: Device) -> None:
        """Attach the device's tensors to new buffers, as many as its limit on their size calls for."""
        runs: list[list[Stored]] = []
        room = 0
        for tensor in self.tensors_on(device):
            if (size := _footprint(tensor, device)) > device.max_buffer_bytes:
                raise DeviceError(f"a tensor of {size} bytes exceeds the largest buffer of {device.name}")
            if size > room:
                runs.append([])
                room = device.max_buffer_bytes
            runs[-1].append(tensor)
            room -= size
        for run in runs:
            self._attach(run, device, device.allocate(sum(_footprint(tensor, device) for tensor in run)))

    def map_zeros(self) -> None:
        """Attach every tensor to fresh pages of the host, which take memory only once they are written."""
        device = self.placement.device
        self._pages = pages = _fresh_pages(max(1, self.bytes_on(device)))
        self._attach(
            self.tensors, device, ggml.ggml_backend_cpu_buffer_from_ptr(pages.ctypes.data, len(pages))
        )

    def _attach(self, tensors: list[Stored], device: Device, buffer: Handle) -> None:
        address = ggml.ggml_backend_buffer_get_base(self.own(buffer))
        for tensor in tensors:
            tensor.attach(buffer, address)
            address += _footprint(tensor, device)

    def own(self, buffer: Handle) -> Handle:
        # With this usage, ggml's scheduler runs an operation where its operand is.
        ggml.ggml_backend_buffer_set_usage(buffer, ggml.GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
        self.buffers.append(buffer)
        return buffer

    def fits_buffers_of(self, device: Device) -> bool:
        return all(
            _footprint(tensor, device) <= device.max_buffer_bytes for tensor in self.tensors_on(device)
        )


def _footprint(tensor: Stored, device: Device) -> int:
    size: int = ggml.ggml_backend_buft_get_alloc_size(device.buffer_type, tensor.handle)
    alignment: int = ggml.ggml_backend_buft_get_alignment(device.buffer_type)
    return size + -size % alignment
