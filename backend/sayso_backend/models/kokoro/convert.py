"""Kokoro's ONNX export, with its `config.json` and `tokenizer.json`, to GGUF.

The exporter renamed the weights that it folded, so they are named after the biases beside them.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sayso_backend.convert.checkpoint import read_json, rename
from sayso_backend.convert.onnx_graph import OnnxGraph
from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.writer import Precision, Writer
from sayso_backend.layers.conv import polyphase, taps_major
from sayso_backend.layers.winograd import transform_kernel
from sayso_backend.models.kokoro.config import DILATIONS, LANES

_RENAMES = {
    r"^(encoder|decoder)\.": "",
    r"^(?=(F0|N)\.|shared)": "predictor.",
    r"^bert_encoder": "bert.output",
    r"^bert\.encoder\.(albert_layer_groups\.0\.albert_layers\.0\.)?": "bert.",
    r"gamma$": "weight",
    r"beta$": "bias",
}


def recognises(source: Path) -> bool:
    config = _beside(source, "config.json")
    return (
        source.suffix == ".onnx"
        and config.is_file()
        and read_json(config).get("model_type") == "style_text_to_speech_2"
    )


def convert(source: Path, target: Path, precision: Precision) -> None:
    vocabulary = read_json(_beside(source, "tokenizer.json"))["model"]["vocab"]
    graph = OnnxGraph(source)
    tensors = {name: values for old, values in _weights(graph) if (name := rename(old, _RENAMES))}
    tensors["bert.embeddings.position_embeddings.weight"] = (
        tensors["bert.embeddings.position_embeddings.weight"]
        + tensors.pop("bert.embeddings.token_type_embeddings.weight")[0]
    )
    for scope in _scopes(tensors, ".fc.weight"):
        _prepare_modulation(tensors, scope)
    for scope in _scopes(tensors, ".alpha1.0"):
        _fold_resblock(tensors, scope)
    _pad_channels(tensors)

    writer = Writer(target, "kokoro")
    writer.set("kokoro.phonemes", list(vocabulary))
    writer.set("kokoro.phoneme_ids", list(vocabulary.values()))
    for name, values in tensors.items():
        dtype = _weight_type(name, values, precision)
        writer.add(name, _laid_out(name, values, dtype), dtype)
    writer.close()


def _beside(source: Path, name: str) -> Path:
    """The repository keeps its JSON files one folder above the model."""
    near = source.with_name(name)
    return near if near.exists() else source.parent.parent / name


def _scopes(tensors: dict[str, Array], suffix: str) -> list[str]:
    return [name.removesuffix(suffix) for name in tensors if name.endswith(suffix)]


def _weights(graph: OnnxGraph) -> Iterator[tuple[str, Array]]:
    """In PyTorch's layouts."""
    for name in graph.weight_names:
        if name.startswith(("encoder.", "decoder.")) and ".stft." not in name:
            yield name, graph.weight(name)
    for node in graph.nodes("Conv", "ConvTranspose"):
        if len(node.inputs) > 2:
            yield node.inputs[2].removesuffix("bias") + "weight", graph.weight(node.inputs[1])
        elif node.scope.endswith("conv1x1"):
            yield f"{node.scope}.weight", graph.weight(node.inputs[1])
    biases = {
        node.inputs[1]: node.inputs[0] for node in graph.nodes("Add") if node.inputs[0].endswith(".bias")
    }
    for node in graph.nodes("MatMul"):
        if bias := biases.get(node.output):
            yield bias.removesuffix("bias") + "weight", graph.weight(node.inputs[1]).T
    for node in graph.nodes("LSTM"):
        forward, recurrent, both = map(graph.weight, node.inputs[1:4])
        yield f"{node.scope}.input.weight", forward.reshape(-1, forward.shape[2])
        yield f"{node.scope}.input.bias", both.reshape(2, 2, -1).sum(axis=1).ravel()
        yield f"{node.scope}.recurrent.weight", recurrent


def _prepare_modulation(tensors: dict[str, Array], scope: str) -> None:
    """Split into scale and shift, and have it predict the scale itself, not the scale less one."""
    weight, bias = tensors[f"{scope}.fc.weight"], tensors[f"{scope}.fc.bias"]
    tensors[f"{scope}.fc.weight"] = weight.reshape(2, -1, weight.shape[1])
    tensors[f"{scope}.fc.bias"] = bias.reshape(2, -1) + np.array([[1], [0]])


def _fold_resblock(tensors: dict[str, Array], scope: str) -> None:
    """Snake is x + sin²(αx) / α. In units of its period, π / α, it is the same for every channel."""
    kept = []
    for index in range(len(DILATIONS)):
        for half in (1, 2):
            period = np.pi / tensors.pop(f"{scope}.alpha{half}.{index}").reshape(-1, 1)
            fc, conv = f"{scope}.adain{half}.{index}.fc", f"{scope}.convs{half}.{index}"
            tensors[f"{fc}.weight"] = tensors[f"{fc}.weight"] / period
            tensors[f"{fc}.bias"] = tensors[f"{fc}.bias"] / period.T
            tensors[f"{conv}.weight"] = tensors[f"{conv}.weight"] * period
        del tensors[f"{scope}.convs1.{index}.bias"]
        kept.append(tensors.pop(f"{scope}.convs2.{index}.bias"))
    tensors[f"{scope}.bias"] = np.sum(kept, axis=0)


def _pad_channels(tensors: dict[str, Array]) -> None:
    """Pitch and energy, and the two halves of a spectrum, leave these axes at odd sizes."""
    for name, values in tensors.items():
        if re.search(
            r"^decoder.*\.(norm1\.fc\.\w+|conv1\.weight|conv1x1\.weight)$|noise_convs.*weight", name
        ):
            axis = 1
        elif re.search(r"pool|conv_post", name):
            axis = 0
        else:
            continue
        widths = [(0, -size % LANES if index == axis else 0) for index, size in enumerate(values.shape)]
        tensors[name] = np.pad(values, widths)


def _laid_out(name: str, values: Array, dtype: DType) -> Array:
    """As the layers store it."""
    if ".fc." in name:
        return values.reshape(-1, *values.shape[2:])
    if values.ndim < 3 or "recurrent" in name:
        return values
    if re.search(r"\.convs\d", name) and dtype is not DType.BF16:
        return transform_kernel(values)
    if ".ups." in name:
        return polyphase(values, values.shape[2] // 2)
    if ".pool." in name:
        return values[:, 0].T
    return values[:, :, 0] if values.shape[2] == 1 and "noise_convs" not in name else taps_major(values)


def _weight_type(name: str, values: Array, precision: Precision) -> DType:
    if len(values) == 1 or re.search(r"embeddings?\.|\.pool\.|bias$", name) or values.ndim == 1:
        return DType.F32
    # Eight bits are too few for the pitch, and for the spectra at either end.
    # Kernels cannot be quantised: blocks would straddle their taps.
    tolerant = re.search(r"^decoder.*\.(conv[12]|convs\d\.\d|ups\.\d)\.weight", name)
    return precision.compute_bound if tolerant and precision.compute_bound.block == 1 else precision.sensitive
