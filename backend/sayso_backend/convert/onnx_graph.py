"""Finding weights in an ONNX file, for the converters."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from sayso_backend.engine.dtypes import Array
from sayso_backend.errors import ModelFileError


@dataclass(frozen=True)
class Node:
    operation: str
    scope: str  # the PyTorch module that made it, such as `dec.ups.0`, if the exporter recorded it
    inputs: tuple[str, ...]
    output: str
    attributes: dict[str, Any]


class OnnxGraph:
    def __init__(self, path: Path) -> None:
        try:
            graph = onnx.load(path, load_external_data=False).graph
        except DecodeError:
            raise ModelFileError(f"cannot use {path}: it is truncated, or not an ONNX model") from None
        if not graph.node:
            raise ModelFileError(f"cannot use {path}: it is empty")
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self._makers = {
            node.output[0]: Node(
                node.op_type,
                ".".join(node.name.split("/")[1:-1]),
                tuple(node.input),
                node.output[0],
                {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute},
            )
            for node in graph.node
        }

    @property
    def weight_names(self) -> list[str]:
        """Stored weights, and the names under which equal ones were merged into them."""
        return [
            *self._stored,
            *(node.output for node in self.nodes("Identity") if node.inputs[0] in self._stored),
        ]

    def nodes(self, *operations: str) -> Iterator[Node]:
        return (node for node in self._makers.values() if node.operation in operations)

    def weight(self, name: str) -> Array:
        """A stored tensor, or the result of the few operations that exporters leave unfolded."""
        if name in self._stored:
            return onnx.numpy_helper.to_array(self._stored[name])
        node = self._makers[name]
        if node.operation == "Constant":
            return onnx.numpy_helper.to_array(node.attributes["value"])
        operation: Any = {"Identity": np.asarray, "Exp": np.exp, "Neg": np.negative}[node.operation]
        return np.asarray(operation(self.weight(node.inputs[0])))


def has_module(path: Path, name: str) -> bool:
    """For an ONNX file that comes with no description: whether that name is in it."""
    if not (path.suffix == ".onnx" and path.is_file() and path.stat().st_size):
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(f"{name}.".encode()) >= 0
