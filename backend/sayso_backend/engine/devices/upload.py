"""Copies weights from their file to a device, on several threads.

Each thread reads into its own pinned buffer, from which the device fetches directly.
"""

import asyncio
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sayso_backend.engine.devices.binding import Handle, ggml
from sayso_backend.engine.devices.cores import usable_cores
from sayso_backend.engine.devices.device import Device
from sayso_backend.engine.devices.pinned import PinnedBuffer
from sayso_backend.engine.model_file import FileTensor, ModelFile

PIECE_BYTES = 4 << 20
_MOST_THREADS = 12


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
            self._local.staging = PinnedBuffer(self._device.handle, PIECE_BYTES)
        staging = self._local.staging
        for tensor, offset, position, size in pieces:
            file.read_into(np.asarray(staging).data[:size], position)
            ggml.ggml_backend_tensor_set(tensor, staging.address, offset, size)
