"""Checkpoints in the maker's layout with random weights, and GGUF files typed as the published ones are."""

import json
import math
import zlib
from dataclasses import dataclass, replace

import gguf
import numpy as np

from sayso_backend.convert.checkpoint import rename
from sayso_backend.engine.dtypes import DType, quantize
from sayso_backend.engine.writer import Writer
from sayso_backend.models.qwen3_asr.convert import RENAMES, describe
from tests.qwen3_tts.checkpoint import _byte_pairs

ADDED = (
    "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|audio_start|>", "<|audio_end|>", "<|audio_pad|>",
    "<asr_text>",
)  # fmt: skip
LANGUAGES = ("Chinese", "English", "Cantonese", "German", "Greek", "Filipino", "Finnish")
DISTINCT_VALUES = 1 << 19  # in a larger matrix, rows repeat


@dataclass(frozen=True)
class Sizes:
    channels: int = 16
    audio_layers: int = 2
    audio_width: int = 64
    audio_heads: int = 2
    text: int = 600
    vocabulary: int = 616
    layers: int = 2
    width: int = 64
    heads: int = 4
    kv_heads: int = 2
    head_width: int = 32
    context: int = 65536

    def token(self, name):
        return self.text + ADDED.index(name)


TINY = Sizes()
WIDE = replace(TINY, audio_layers=1, audio_width=256, audio_heads=4, layers=1, width=256, head_width=64)
REAL = {
    "0.6b": Sizes(480, 18, 896, 14, 151643, 151936, 28, 1024, 16, 8, 128),
    "1.7b": Sizes(480, 24, 1024, 16, 151643, 151936, 28, 2048, 16, 8, 128),
}


def write_settings(folder, sizes):
    audio = {
        "encoder_layers": sizes.audio_layers,
        "d_model": sizes.audio_width,
        "encoder_attention_heads": sizes.audio_heads,
        "encoder_ffn_dim": 4 * sizes.audio_width,
        "num_mel_bins": 128,
        "downsample_hidden_size": sizes.channels,
        "output_dim": sizes.width,
        "max_source_positions": 1500,
        "n_window": 50,
        "n_window_infer": 800,
        "conv_chunksize": 500,
        "activation_function": "gelu",
    }
    section = sizes.head_width * 5 // 32
    text = {
        "num_hidden_layers": sizes.layers,
        "hidden_size": sizes.width,
        "intermediate_size": 3 * sizes.width,
        "num_attention_heads": sizes.heads,
        "num_key_value_heads": sizes.kv_heads,
        "head_dim": sizes.head_width,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-6,
        "rope_theta": 1000000,
        "rope_scaling": {"mrope_section": [sizes.head_width // 2 - 2 * section, section, section]},
        "max_position_embeddings": sizes.context,
        "tie_word_embeddings": True,
        "vocab_size": sizes.vocabulary,
    }
    marks = {f"audio_{mark}_token_id": sizes.token(f"<|audio_{mark}|>") for mark in ("start", "end")}
    thinker = {"audio_config": audio, "text_config": text, "audio_token_id": sizes.token("<|audio_pad|>")}
    tokens, merges = _byte_pairs(sizes.text, "system")
    added = {sizes.token(name): {"content": name, "special": name != "<asr_text>"} for name in ADDED}
    files = {
        "config": {
            "model_type": "qwen3_asr",
            "support_languages": LANGUAGES,
            "thinker_config": thinker | marks,
        },
        "preprocessor_config": {"feature_size": 128, "hop_length": 160, "n_fft": 400},
        "vocab": {name: token for token, name in enumerate(tokens)},
        "tokenizer_config": {"added_tokens_decoder": added, "eos_token": ADDED[2], "pad_token": ADDED[0]},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *merges, ""]), "utf-8")


def shapes(sizes):
    width, channels, head = sizes.audio_width, sizes.channels, sizes.head_width
    block = {f"self_attn.{name}_proj": (width, width) for name in ("q", "k", "v", "out")}
    block |= {"fc1": (4 * width, width), "fc2": (width, 4 * width)}
    block |= dict.fromkeys(("self_attn_layer_norm", "final_layer_norm"), (width,))
    audio = {f"conv2d{n}": (channels, 1 if n == 1 else channels, 3, 3) for n in (1, 2, 3)}
    audio |= {"ln_post": (width,), "proj1": (width, width), "proj2": (sizes.width, width)}
    audio |= {f"layers.{n}.{name}": shape for n in range(sizes.audio_layers) for name, shape in block.items()}
    found = {"thinker.audio_tower.conv_out.weight": (width, 16 * channels)}
    for name, shape in audio.items():
        found |= {f"thinker.audio_tower.{name}.weight": shape, f"thinker.audio_tower.{name}.bias": shape[:1]}

    width, heads = sizes.width, {"q": sizes.heads, "k": sizes.kv_heads, "v": sizes.kv_heads}
    block = {f"self_attn.{name}_proj": (count * head, width) for name, count in heads.items()}
    block |= {"self_attn.o_proj": (width, sizes.heads * head), "mlp.down_proj": (width, 3 * width)}
    block |= dict.fromkeys(("mlp.gate_proj", "mlp.up_proj"), (3 * width, width))
    block |= dict.fromkeys(("self_attn.q_norm", "self_attn.k_norm"), (head,))
    block |= dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (width,))
    text = {"embed_tokens": (sizes.vocabulary, width), "norm": (width,)}
    text |= {f"layers.{n}.{name}": shape for n in range(sizes.layers) for name, shape in block.items()}
    return found | {f"thinker.model.{name}.weight": shape for name, shape in text.items()}


def random_tensor(name, shape):
    """Scaled so that every layer matters, and so that the next token depends on the audio."""
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape).astype(np.float32)
    if name == "thinker.model.norm.weight":  # were it positive, each token would predict itself
        return 0.3 * noise
    if "embed_tokens" in name:
        noise[94:256] *= 0.3  # bytes that are not ASCII are hardly ever written
        return noise
    if name.endswith("bias"):
        return 0.1 * noise
    if len(shape) == 1:
        return (1.6 if "q_norm" in name else 1) + 0.2 * noise
    return noise * (2 if "conv2d" in name else 1) / math.sqrt(math.prod(shape[1:]))


def paced(sizes, tokens_per_second):
    """A `change` that makes a model write " o" at this rate for its audio, and then end.

    Channel 0 marks audio and channel 1 that token. The first layer attends evenly and weighs the one
    against the other in channel 2, which is all that the output reads.
    """
    word = _byte_pairs(TINY.text, "system")[0].index("Ġo")
    mark, unit = 1000, 1 / math.sqrt(sizes.width)

    def change(name, values):
        if name.endswith(("o_proj.weight", "down_proj.weight", "proj2.weight", "proj2.bias")):
            values[:3] = 0
        match name.removeprefix("thinker.").removesuffix(".weight"):
            case "audio_tower.proj2.bias":
                values[0] = mark
            case "model.embed_tokens":
                values[:, :3] = 0
                values[word, 1:3], values[sizes.token("<|im_end|>"), 2] = (mark, -mark / 50), 1
            case "model.layers.0.input_layernorm":
                values[:] = unit
            case "model.layers.0.self_attn.q_norm":
                values[:] = 0
            case "model.layers.0.self_attn.v_proj":
                values[0] = 0
                values[0, :2] = -1, 13 / tokens_per_second
            case "model.layers.0.self_attn.o_proj":
                values[2, 0] = 20 * mark
            case "model.norm":
                values[:] = 0
                values[2] = 1
        return values

    return change


def unchanged(name, values):
    return values


def write_checkpoint(folder, sizes=TINY, change=unchanged):
    import ml_dtypes
    from safetensors.numpy import save_file

    write_settings(folder, sizes)
    tensors = {
        name: change(name, random_tensor(name, shape)).astype(ml_dtypes.bfloat16)
        for name, shape in shapes(sizes).items()
    }
    tensors["thinker.lm_head.weight"] = tensors["thinker.model.embed_tokens.weight"]
    save_file(tensors, folder / "model.safetensors")
    return folder


def published_type(name, shape, kind):
    """The type that transcribe.cpp's tools give a tensor. K-quants stand for the presets named after them."""
    if len(shape) != 2:
        return DType.F16 if len(shape) == 4 and kind is DType.BF16 else DType.F32
    if kind in (DType.Q4_K, DType.Q5_K) and name.endswith(
        ("attn.out.weight", "attn.o.weight", "embd.weight")
    ):
        kind = DType.Q6_K if "embd" in name else DType.Q8_0
    return DType.Q8_0 if shape[1] % kind.block else kind


def write_published(path, folder, sizes, kind, change=unchanged):
    """Straight to GGUF, and in seconds at real sizes. `folder` takes the settings."""
    write_settings(folder, sizes)
    writer = Writer(path, "qwen3_asr")
    describe(writer, folder)
    for name, shape in shapes(sizes).items():
        dtype = published_type(published := rename(name, RENAMES), shape, kind)
        count = min(shape[0], DISTINCT_VALUES // shape[1]) if len(shape) == 2 else shape[0]
        values = random_tensor(name, (count, *shape[1:]))[np.arange(shape[0]) % count]
        rows = quantize(change(name, values), dtype)
        writer._gguf.add_tensor(published, rows, raw_dtype=gguf.GGMLQuantizationType(dtype))
    writer.close()
    return path
