"""From the ONNX export, in which the sinc filters are already computed."""

from pathlib import Path

import numpy as np

from sayso_backend.convert.onnx_graph import OnnxGraph, has_module
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.writer import Precision, Writer
from sayso_backend.layers.conv import taps_major
from sayso_backend.models.pyannote import FAMILY, SINC_STRIDE, SINC_TAPS


def recognises(source: Path) -> bool:
    return has_module(source, "sincnet")


def convert(source: Path, target: Path, precision: Precision) -> None:
    graph, writer = OnnxGraph(source), Writer(target, FAMILY.architecture)

    (sinc,) = (each for each in map(graph.weight, graph.weight_names) if each.shape[1:] == (1, 251))
    sinc = np.pad(sinc[:, 0], ((0, 0), (0, SINC_TAPS * SINC_STRIDE - sinc.shape[2])))
    writer.add("sinc.weight", sinc.reshape(len(sinc), SINC_TAPS, SINC_STRIDE))  # F32: high bands are faint
    for index in (1, 2):
        kernel = taps_major(graph.weight(f"sincnet.conv1d.{index}.weight"))
        writer.add(f"convolutions.{index - 1}.weight", _widened(kernel), precision.sensitive)
        writer.add(f"convolutions.{index - 1}.bias", _widened(graph.weight(f"sincnet.conv1d.{index}.bias")))
    for part in ("weight", "bias"):
        writer.add(f"wave_norm.{part}", graph.weight(f"sincnet.wav_norm1d.{part}"))
        for index in range(3):
            writer.add(f"norms.{index}.{part}", _widened(graph.weight(f"sincnet.norm1d.{index}.{part}")))

    for index, node in enumerate(graph.nodes("LSTM")):
        inputs, recurrent, biases = map(graph.weight, node.inputs[1:4])
        writer.add(f"lstm.{index}.recurrent", recurrent, precision.sensitive)
        for direction in (0, 1):
            name = f"lstm.{index}.inputs.{direction}"
            writer.add(f"{name}.weight", _widened(inputs[direction]), precision.sensitive)
            writer.add(f"{name}.bias", biases[direction].reshape(2, -1).sum(axis=0))

    names = ("linear.0", "linear.1", "classifier")
    for name, node in zip(names, graph.nodes("MatMul"), strict=True):
        writer.add(f"{name}.weight", graph.weight(node.inputs[1]).T, precision.sensitive)
        writer.add(f"{name}.bias", graph.weight(f"{name}.bias"))
    writer.close()


def _widened(weight: Array) -> Array:
    """Its 60 channels as 64, of which four are zero. ggml's fast products need rows of a multiple of 16."""
    return np.pad(weight, [(0, 4 * (size == 60)) for size in weight.shape])
