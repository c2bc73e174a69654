"""Reading a file of `torch.save` without torch, and without running any code that it names."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from sayso_backend.engine.dtypes import Array
from sayso_backend.errors import ModelFileError

_STORAGES = {"FloatStorage": "<f4", "HalfStorage": "<f2", "DoubleStorage": "<f8", "LongStorage": "<i8"}


class _Unpickler(pickle.Unpickler):
    """A pickle calls only what `find_class` hands it: here a dict, and a maker of arrays."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        (index,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        super().__init__(archive.open(index))
        self._archive, self._folder = archive, index.removesuffix(".pkl")

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: _tensor(storage, offset, shape, strides)
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")

    def persistent_load(self, pid: Any) -> Array:
        _, dtype, key, *_ = pid
        if dtype not in _STORAGES.values():
            raise pickle.UnpicklingError("it has a tensor of an unknown type")
        return np.frombuffer(self._archive.read(f"{self._folder}/{key}"), dtype)


def _tensor(storage: Array, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    """numpy checks that the view lies within the storage."""
    size = storage.itemsize
    view: Array = np.ndarray(shape, storage.dtype, storage, offset * size, [step * size for step in strides])
    if view.size > storage.size:
        raise pickle.UnpicklingError("a tensor is larger than its data")
    return view


def read_state_dict(path: Path) -> dict[str, Array]:
    """The tensors by name, in the order in which the network declared them."""
    try:
        with zipfile.ZipFile(path) as archive:
            tensors = _Unpickler(archive).load()
    except Exception as fault:  # a damaged pickle can raise nearly anything
        raise ModelFileError(
            f"cannot use {path}: it is not a whole file of plain weights ({fault})"
        ) from None
    if not (isinstance(tensors, dict) and all(isinstance(each, np.ndarray) for each in tensors.values())):
        raise ModelFileError(f"cannot use {path}: it holds something other than named tensors")
    return tensors
