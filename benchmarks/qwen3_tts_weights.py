"""Qwen3-TTS at its real sizes with random weights, written in seconds by repeating a few rows."""

import math

import gguf
import numpy as np

from sayso_backend.convert.checkpoint import rename
from sayso_backend.engine.dtypes import DType, quantize
from sayso_backend.engine.writer import Writer
from sayso_backend.models.qwen3_tts.convert import describe, renames
from tests.qwen3_tts.checkpoint import END_CODE, codec_shapes, random_tensor, talker_shapes, write_settings

DISTINCT_VALUES = 1 << 19  # in a large tensor


def published_type(name, shape, kind):
    """The type that a tensor has in the published files of a quantisation."""
    if len(shape) == 1 or ".vq_" in name or name.startswith("spk_enc.fc"):
        return DType.F32
    dtype = DType.Q6_K if kind is DType.Q4_K and "_embd" in name else kind
    return DType.F16 if shape[-1] % dtype.block else dtype


def write_model(folder, sizes, kind, frames):
    """A base model that speaks each segment for this many frames: its logit for the end is always 0."""
    write_settings(folder, sizes, max_new_tokens=frames)
    writer = Writer(folder / "model.gguf", "qwen3-tts")
    codebooks = describe(writer, folder)
    for name, shape in (talker_shapes(sizes, "base") | codec_shapes(sizes)).items():
        if published := rename(name, renames(codebooks)):
            dtype = published_type(published, shape, kind)
            count = shape[0] if len(shape) != 2 else min(shape[0], DISTINCT_VALUES // math.prod(shape[1:]))
            count = shape[0] if "_head" in name else count
            rows = quantize(random_tensor(name, (count, *shape[1:])), dtype)
            rows = rows if count == shape[0] else rows[np.arange(shape[0]) % count]
            if published == "talker.codec_head.weight":
                rows[END_CODE] = 0
            writer._gguf.add_tensor(published, rows, raw_dtype=gguf.GGMLQuantizationType(dtype))
    writer.close()
    return folder / "model.gguf"
