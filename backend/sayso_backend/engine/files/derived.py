"""Weights that a published file does not store in the form that is computed with.

Each is remade from the mapping when its group loads, on other threads, and takes memory of its own.
"""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from sayso_backend.engine.devices.binding import ggml
from sayso_backend.engine.devices.cores import usable_cores
from sayso_backend.engine.dtypes import TO_NUMPY, Array, DType, quantize
from sayso_backend.engine.memory import Stored
from sayso_backend.engine.model_file import FileTensor, ModelFile
from sayso_backend.engine.tensor import require

_MOST_THREADS = 8  # each holds a tensor or two in RAM
_SMALL_BYTES = 1 << 15  # made in less time than it takes to hand them to a thread


@dataclass(frozen=True)
class Recipe:
    source: FileTensor
    make: Callable[[Array], Array]  # from and to floats in numpy's order

    def cook(self, file: ModelFile, dtype: DType) -> Array:
        source = self.source
        if source.dtype is dtype and dtype in TO_NUMPY:
            values = file.bytes[source.start : source.end].view(TO_NUMPY[dtype])
        else:
            values = file.rows(source)
        values = self.make(values.reshape(source.shape[::-1]))
        return np.ascontiguousarray(values, TO_NUMPY[dtype]) if dtype in TO_NUMPY else quantize(values, dtype)


async def fill(file: ModelFile, recipes: Mapping[Stored, Recipe]) -> None:
    """Make tensors that are attached already. The other threads never write to them."""
    threads = asyncio.Semaphore(min(_MOST_THREADS, usable_cores()))

    def store(tensor: Stored, data: Array) -> None:
        require(data.nbytes == tensor.dtype.nbytes(tensor.shape), "derive", recipes[tensor].source)
        ggml.ggml_backend_tensor_set(tensor.handle, data.ctypes.data, 0, data.nbytes)

    async def fill_one(tensor: Stored) -> None:
        if recipes[tensor].source.nbytes <= _SMALL_BYTES:
            store(tensor, recipes[tensor].cook(file, tensor.dtype))
            return
        async with threads:
            store(tensor, await asyncio.to_thread(recipes[tensor].cook, file, tensor.dtype))

    largest_first = sorted(recipes, key=lambda tensor: -recipes[tensor].source.nbytes)
    for outcome in await asyncio.gather(*map(fill_one, largest_first), return_exceptions=True):
        if outcome is not None:
            raise outcome
