"""Copies weights from their file to a device, on several threads.

A copy from ordinary memory makes the driver stage it, on one thread. Here each thread reads into
its own pinned buffer, from which the device fetches directly.
"""

import asyncio
import ctypes
import threading
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from sayso_backend.engine.devices.binding import Handle, ggml
from sayso_backend.engine.devices.cores import usable_cores
from sayso_backend.engine.devices.device import Device
from sayso_backend.engine.model_file import FileTensor, ModelFile
from sayso_backend.errors import DeviceError

PIECE_BYTES = 4 << 20
_MOST_THREADS = 12


class _Staging:
    def __init__(self, device: Device) -> None:
        pinned = ggml.ggml_backend_dev_host_buffer_type(device.handle)
        buffer = ggml.ggml_backend_buft_alloc_buffer(
            pinned or ggml.ggml_backend_cpu_buffer_type(), PIECE_BYTES
        )
        if not buffer:
            raise DeviceError("there is no memory for a staging buffer")
        weakref.finalize(self, ggml.ggml_backend_buffer_free, buffer).atexit = False
        self.address = ggml.ggml_backend_buffer_get_base(buffer)
        self.bytes = memoryview((ctypes.c_ubyte * PIECE_BYTES).from_address(self.address)).cast("B")


class Uploader:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._threads = min(_MOST_THREADS, usable_cores())
        self._pool = ThreadPoolExecutor(self._threads, "upload")
        self._local = threading.local()

    async def upload(self, file: ModelFile, tensors: Iterable[tuple[Handle, FileTensor]]) -> None:
        """Returns, or raises, only when no thread is writing any more."""
        pieces = [
            (target, offset, source.start + offset, min(PIECE_BYTES, source.nbytes - offset))
            for target, source in tensors
            for offset in range(0, source.nbytes, PIECE_BYTES)
        ]
        queue = iter(pieces)  # shared: each thread takes the next piece
        loop = asyncio.get_running_loop()
        count = min(self._threads, 1 + sum(piece[-1] for piece in pieces) // (4 * PIECE_BYTES))
        copies = [loop.run_in_executor(self._pool, self._copy, file, queue) for _ in range(count)]
        for result in await asyncio.gather(*copies, return_exceptions=True):
            if isinstance(result, OSError):
                raise file.error(f"reading it failed: {result.strerror}")
            if isinstance(result, BaseException):
                raise result

    def _copy(self, file: ModelFile, pieces: Iterable[tuple[Handle, int, int, int]]) -> None:
        if not hasattr(self._local, "staging"):
            self._local.staging = _Staging(self._device)
        staging = self._local.staging
        for tensor, offset, position, size in pieces:
            file.read_into(staging.bytes[:size], position)
            ggml.ggml_backend_tensor_set(tensor, staging.address, offset, size)
