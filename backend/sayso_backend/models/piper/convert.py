"""A Piper voice, `NAME.onnx` with `NAME.onnx.json`, to GGUF.

The exporter renames weights that it folded or shared, so they are found through the graph's nodes.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sayso_backend.convert.checkpoint import read_json
from sayso_backend.convert.onnx_graph import OnnxGraph
from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.writer import Precision, Writer
from sayso_backend.errors import ModelFileError
from sayso_backend.layers.conv import polyphase, taps_major
from sayso_backend.models.piper import VERSION


def recognises(source: Path) -> bool:
    return source.suffix == ".onnx" and source.with_suffix(".onnx.json").is_file()


def convert(source: Path, target: Path, precision: Precision) -> None:
    config = read_json(source.with_suffix(".onnx.json"))
    if (kind := config.get("phoneme_type", "espeak")) != "espeak":
        raise ModelFileError(
            f"cannot use {source}: it reads {kind!r:.40} input, and only espeak-ng's is supported"
        )
    graph = OnnxGraph(source)
    writer = Writer(target, "piper")
    _describe(writer, config)
    tensors = dict(_convolutions(graph, writer)) | dict(_other_weights(graph))
    _fold_flips(tensors)
    stages = sum(bool(re.fullmatch(r"dec\.ups\.\d+\.weight", name)) for name in tensors)
    blocks = {name.split(".")[2] for name in tensors if name.startswith("dec.resblocks.")}
    writer.set("piper.dec.blocks_per_stage", len(blocks) // max(stages, 1))
    for name, values in tensors.items():
        writer.add(name, values, _weight_type(name, values, precision))
    writer.close()


def _describe(writer: Writer, config: dict[str, Any]) -> None:
    writer.set("piper.version", VERSION)
    writer.set("piper.sample_rate", config["audio"]["sample_rate"])
    writer.set("piper.espeak_voice", config["espeak"]["voice"])
    for key in ("length_scale", "noise_scale", "noise_w"):
        writer.set(f"piper.{key}", float(config["inference"][key]))
    writer.set("piper.phonemes", list(config["phoneme_id_map"]))
    writer.set("piper.phoneme_ids", [ids[0] for ids in config["phoneme_id_map"].values()])
    # Piper merges a cluster that has no id and then drops it. Its vowels are better kept apart.
    clusters = ("".join(cluster) for cluster in config.get("vowel_clusters") or ())
    if known := [cluster for cluster in clusters if cluster in config["phoneme_id_map"]]:
        writer.set("piper.vowel_clusters", known)
    if config["num_speakers"] > 1:
        writer.set("piper.default_speaker", config.get("default_speaker_id", 0))
        names = {index: name for name, index in config.get("speaker_id_map", {}).items()}
        writer.set(
            "piper.speakers", [names.get(index, str(index)) for index in range(config["num_speakers"])]
        )


def _convolutions(graph: OnnxGraph, writer: Writer) -> Iterator[tuple[str, Array]]:
    for node in graph.nodes("Conv", "ConvTranspose"):
        # Older exports number their nodes, and keep the module's name only in a bias or a weight.
        named = [name for name in node.inputs[:0:-1] if name.endswith((".weight", ".bias"))]
        scope = (
            node.scope
            if node.scope.startswith(("enc_p.", "dp.", "flow.", "dec."))
            else named[0].rpartition(".")[0]
        )
        kernel = graph.weight(node.inputs[1])
        bias = graph.weight(node.inputs[2]) if len(node.inputs) > 2 else None
        if node.operation == "ConvTranspose":
            stride = node.attributes["strides"][0]
            writer.set(f"piper.{scope}.stride", stride)
            writer.set(f"piper.{scope}.padding", node.attributes["pads"][0])
            kernel = polyphase(kernel, stride)
        elif "convs_sep" in scope:
            kernel = kernel[:, 0].T
        elif kernel.shape[2] == 1:
            kernel = kernel[:, :, 0]
        else:
            writer.set(f"piper.{scope}.dilation", node.attributes["dilations"][0])
            kernel = taps_major(kernel)
        yield f"{scope}.weight", kernel
        if bias is not None:
            yield f"{scope}.bias", bias


def _other_weights(graph: OnnxGraph) -> Iterator[tuple[str, Array]]:
    for name in graph.weight_names:
        if re.search(r"\.(gamma|beta|emb_rel_[kv])$", name):
            yield name.replace("gamma", "weight").replace("beta", "bias"), graph.weight(name).squeeze()
    for node in graph.nodes("Gather"):
        if table := {"input": "enc_p.emb.weight", "sid": "emb_g.weight"}.get(node.inputs[1]):
            yield table, graph.weight(node.inputs[0])
    # The last duration flow computes (x - m) * exp(-logs); exporters fold more or less of that.
    (subtract,) = (node for node in graph.nodes("Sub") if node.inputs[1] == "dp.flows.0.m")
    (multiply,) = (node for node in graph.nodes("Mul") if node.inputs[0] == subtract.output)
    yield (
        "dp.flows.0.affine",
        np.stack([graph.weight(node.inputs[1]).ravel() for node in (subtract, multiply)]),
    )


def _fold_flips(tensors: dict[str, Array]) -> None:
    """Every other coupling sees its channels reversed; reverse its weights instead."""
    for index in (6, 2):
        prefix = f"flow.flows.{index}."
        tensors[prefix + "pre.weight"] = tensors[prefix + "pre.weight"][:, ::-1]
        for name in ("post.weight", "post.bias"):
            tensors[prefix + name] = tensors[prefix + name][::-1]


def _weight_type(name: str, values: Array, precision: Precision) -> DType:
    if values.ndim == 1 or values.shape[-1] == 1 or re.search("emb|convs_sep|affine", name):
        return DType.F32
    is_large = re.search(r"^flow\.|^dec\.(?!conv_post)|ffn_layers", name)
    # Kernels cannot be quantised: blocks would straddle their taps.
    return precision.compute_bound if is_large and precision.compute_bound.block == 1 else precision.sensitive
