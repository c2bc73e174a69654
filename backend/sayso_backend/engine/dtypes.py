"""Element types of tensors."""

import ctypes
import math
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sayso_backend.engine.devices.binding import ggml

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]


class DType(IntEnum):
    """The types that the engine computes with, under ggml's numbers."""

    F32 = 0
    F16 = 1
    Q4_0 = 2
    Q4_1 = 3
    Q5_0 = 6
    Q5_1 = 7
    Q8_0 = 8
    Q2_K = 10
    Q3_K = 11
    Q4_K = 12
    Q5_K = 13
    Q6_K = 14
    IQ4_NL = 20
    IQ4_XS = 23
    I32 = 26
    BF16 = 30

    @cached_property
    def block(self) -> int:
        """Elements that are stored together. A row holds whole blocks."""
        return int(ggml.ggml_blck_size(self))

    def nbytes(self, shape: Sequence[int]) -> int:
        return math.prod(shape) // self.block * self._block_bytes

    @cached_property
    def _block_bytes(self) -> int:
        return int(ggml.ggml_type_size(self))


TO_NUMPY: dict[DType, np.dtype[Any]] = {
    DType.F32: np.dtype(np.float32),
    DType.F16: np.dtype(np.float16),
    DType.I32: np.dtype(np.int32),
}
FROM_NUMPY = {numpy: dtype for dtype, numpy in TO_NUMPY.items()}

_FLOAT_POINTER = ctypes.POINTER(ctypes.c_float)


def fastest_float() -> DType:
    """The 16-bit type that this CPU multiplies fastest."""
    return DType.BF16 if ggml.ggml_cpu_has_avx512_bf16() else DType.F16


def dequantize(rows: NDArray[np.uint8], dtype: DType, width: int) -> Floats:
    """Stored rows `(n, bytes)` as floats `(n, width)`."""
    if dtype in TO_NUMPY:
        return rows.view(TO_NUMPY[dtype]).astype(np.float32)
    rows = np.ascontiguousarray(rows)
    floats = np.empty((len(rows), width), np.float32)
    to_float = ggml.ggml_get_type_traits(dtype).contents.to_float
    to_float(rows.ctypes.data, floats.ctypes.data_as(_FLOAT_POINTER), floats.size)
    return floats


def quantize(values: Floats, dtype: DType) -> NDArray[np.uint8]:
    """Floats as stored rows: the last axis becomes bytes."""
    values = np.ascontiguousarray(values, np.float32)
    *outer, width = values.shape
    if width % dtype.block:
        raise ValueError(f"a row of {width} does not hold whole {dtype.name} blocks")
    rows = np.empty((*outer, dtype.nbytes([width])), np.uint8)
    source = values.ctypes.data_as(_FLOAT_POINTER)
    ggml.ggml_quantize_chunk(dtype, source, rows.ctypes.data, 0, values.size // width, width, None)
    return rows
