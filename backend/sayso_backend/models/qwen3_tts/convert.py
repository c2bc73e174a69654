"""The maker's checkpoint, with its `speech_tokenizer` folder, as one GGUF file.

Tensors and metadata have the names that the two published files give them.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sayso_backend.convert.checkpoint import Renames, Safetensors, model_type, read_byte_pairs, read_json
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.writer import Precision, Writer
from sayso_backend.models.qwen3_tts.config import CODEC, TALKER

_RENAMES = {
    r"^talker\.code_predictor\.(model\.)?": "code_pred.",
    r"^talker\.model\.": "talker.",
    r"^(talker|code_pred)\.norm\.": r"\1.output_norm.",
    r"_embedding\.": "_embd.",
    r"text_projection\.linear_": "text_proj.",
    r"small_to_mtp_projection": "mtp_proj",
    r"^speaker_encoder\.blocks\.0\.": "spk_enc.conv0.",
    r"^speaker_encoder\.blocks\.": "spk_enc.blk.",
    r"^speaker_encoder\.": "spk_enc.",
    r"_block\.(blocks\.)?": ".",
    r"^(spk_enc\.(?!asp\.conv).*)\.conv\.": r"\1.",
    r"^encoder\.encoder\.layers\.(\d+)\.conv": r"tok_enc.conv.\1",
    r"^encoder\.encoder\.layers\.(\d+)\.block\.(\d+)\.conv": r"tok_enc.res.\1.blk.\2",
    r"^encoder\.encoder_transformer": "tok_enc",
    r"^encoder\.downsample\.conv": "tok_enc.downsample",
    r"^encoder\.quantizer\.([a-z]+)_residual_vector_quantizer(\.layers)?": r"tok_enc.vq_\1",
    r"^decoder\.quantizer\.rvq_([a-z]+)(\.vq\.layers)?": r"tok_dec.vq_\1",
    r"_?codebook\.embed(ding)?_sum": "codebook",
    r"^decoder\.pre_transformer": "tok_dec.pre_tfm",
    r"^decoder\.decoder\.(\d+)\.(block\.0\.)?(alpha|beta)": r"tok_dec.dec.\1.snake.\3",
    r"^decoder\.decoder\.(\d+)\.block\.1\.conv": r"tok_dec.dec.\1.conv_t",
    **{rf"^decoder\.decoder\.(\d+)\.block\.{unit + 2}": rf"tok_dec.dec.\1.res.{unit}" for unit in range(3)},
    r"^decoder\.decoder": "tok_dec.dec",
    r"^decoder\.upsample\.(\d+)\.\d": r"tok_dec.upsample.\1",
    r"^decoder\.": "tok_dec.",
    r"(conv\d?)\.conv\.": r"\1.",
    r"\.layers\.": ".blk.",
    r"input_layernorm": "attn_norm",
    r"post_attention_layernorm": "ffn_norm",
    r"self_attn_layer_scale\.scale": "attn_scale",
    r"mlp_layer_scale\.scale": "ffn_scale",
    r"self_attn\.o_proj": "attn_output",
    r"self_attn\.([qkv])(_proj)?": r"attn_\1",
    r"mlp\.(gate|up|down)_proj": r"ffn_\1",
    r"mlp\.fc1": "ffn_up",
    r"mlp\.fc2": "ffn_down",
    r"\.(cluster_usage|initialized)$|^tok_dec\.vq_\w+\.input_proj": None,
}
_STACK_KEYS = {
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "block_count": "num_hidden_layers",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "vocab_size": "vocab_size",
}
_NORMAL, _SPECIAL, _GAP = 1, 4, 5  # GGUF's kinds of token


def recognises(source: Path) -> bool:
    return model_type(source) == "qwen3_tts"


def convert(source: Path, target: Path, precision: Precision) -> None:
    parts = Safetensors(source), Safetensors(source / "speech_tokenizer")
    writer = Writer(target, TALKER)
    codebooks = describe(writer, source)
    for tensors in parts:
        for name, values, original in tensors.renamed(renames(codebooks)):
            if name.endswith(".codebook"):  # training keeps sums and counts
                counts = tensors[f"{original.rpartition('.')[0]}.cluster_usage"]
                values = (values / np.maximum(counts, 1e-5)[:, None]).astype(np.float32)
            writer.add(name, values, stored_type(name, values.ndim, precision))
    writer.close()


def renames(codebooks: int) -> Renames:
    """The encoder has more codebooks than the talker uses."""
    used = "|".join(map(str, range(codebooks - 1)))
    return _RENAMES | {rf"^tok_enc\.vq_acoustic\.(?!({used})\.)\d": None}


def stored_type(name: str, rank: int, precision: Precision) -> DType:
    if rank == 1 or ".vq_" in name or name.startswith("spk_enc.fc"):  # rounding would change the nearest code
        return DType.F32
    return precision.memory_bound if name.startswith(("talker.", "code_pred.")) else precision.sensitive


def describe(writer: Writer, source: Path) -> int:
    """Write the metadata, and return the number of codebooks."""
    config = read_json(source / "config.json")
    talker = config["talker_config"]
    keys: dict[str, Any] = {f"model_{key}": config[f"tts_model_{key}"] for key in ("size", "type")}
    keys["num_code_groups"] = talker["num_code_groups"]
    for prefix, stack in (("talker", talker), ("code_pred", talker["code_predictor_config"])):
        keys |= {f"{prefix}.{ours}": stack[theirs] for ours, theirs in _STACK_KEYS.items()}
        keys[f"{prefix}.rope.freq_base"] = float(stack["rope_theta"])
        keys[f"{prefix}.attention.layer_norm_rms_epsilon"] = float(stack["rms_norm_eps"])
    keys |= {f"talker.{key}": talker[key] for key in ("text_vocab_size", "text_hidden_size")}
    for name in ("pad", "bos", "eos", "think", "nothink", "think_bos", "think_eos"):
        keys[f"codec.{name}_id"] = talker["codec_eos_token_id" if name == "eos" else f"codec_{name}_id"]
    for name in ("im_start", "im_end", "tts_pad", "tts_bos", "tts_eos"):
        keys[f"text.{name}_id"] = config[f"{name}_token_id"]
    for kind, codes in (("language", talker.get("codec_language_id")), ("speaker", talker.get("spk_id"))):
        if codes:
            keys |= {f"codec.{kind}_names": list(codes), f"codec.{kind}_ids": list(codes.values())}
    if speakers := talker.get("spk_id"):
        keys["codec.speaker_dialects"] = [(talker.get("spk_is_dialect") or {}).get(n) or "" for n in speakers]
    _write(writer, TALKER, keys)

    codec = read_json(source / "speech_tokenizer" / "config.json")
    _write(writer, CODEC, codec)
    for side in ("encoder", "decoder"):
        _write(writer, f"{CODEC}.{side}", codec[f"{side}_config"])
    if (path := source / "generation_config.json").exists():
        settings = {key.replace("dosample", "do_sample"): value for key, value in read_json(path).items()}
        _write(writer, "generation", settings)
    _write_tokenizer(writer, source)
    return int(talker["num_code_groups"])


def _write(writer: Writer, prefix: str, values: Mapping[str, Any]) -> None:
    for key, value in values.items():
        if key.endswith(("rope_theta", "temperature", "top_p", "penalty")) and isinstance(value, int):
            value = float(value)
        if isinstance(value, str | float | list) or (isinstance(value, int) and 0 <= value < 1 << 32):
            writer.set(f"{prefix}.{key}", value)


def _write_tokenizer(writer: Writer, source: Path) -> None:
    names, added, merges = read_byte_pairs(source)
    tokens = range(max(names) + 1)
    kinds = [_SPECIAL if token in added else _NORMAL if token in names else _GAP for token in tokens]
    writer.set("tokenizer.ggml.model", "gpt2")
    writer.set("tokenizer.ggml.tokens", [names.get(token, f"<|unused-{token}|>") for token in tokens])
    writer.set("tokenizer.ggml.token_type", kinds)
    writer.set("tokenizer.ggml.merges", merges)
