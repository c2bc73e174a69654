"""A transformers checkpoint of Whisper to GGUF."""

import re
from pathlib import Path
from typing import Any

from sayso_backend.convert.checkpoint import Safetensors, model_type, read_json
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.writer import Precision, Writer
from sayso_backend.layers.log_mel import describe_front_end
from sayso_backend.models.whisper.config import ALIGNMENT_KEY, KEY

_RENAMES = {
    r"^(?!model\.)": None,  # the output head is the token table again
    r"^model\.(enc|dec)oder": r"\1",
    r"^(enc.*)self_attn_layer_norm": r"\1norm_attn",
    r"^(enc.*)self_attn": r"\1attn",
    r"self_attn_layer_norm": "norm_self",
    r"encoder_attn_layer_norm": "norm_cross",
    r"final_layer_norm": "norm_ffn",
    r"layer_norm": "final_norm",
    r"encoder_attn": "cross_attn",
    r"layers": "blocks",
    r"_proj": "",
    r"fc": "ffn.fc",
    r"conv1": "conv.0",
    r"conv2": "conv.1",
    r"embed_positions": "pos_emb",
    r"embed_tokens": "token_embd",
}
_NORMAL_TOKEN, _CONTROL_TOKEN = 1, 3


def recognises(source: Path) -> bool:
    return model_type(source) == "whisper"


def convert(source: Path, target: Path, precision: Precision) -> None:
    config, generation = read_json(source / "config.json"), read_json(source / "generation_config.json")
    writer = Writer(target, "whisper")
    _describe_network(writer, config)
    _describe_tokens(writer, read_json(source / "tokenizer.json"), generation, config["vocab_size"])
    describe_front_end(writer, config["num_mel_bins"], "whisper_logmel")
    for name, values, _ in Safetensors(source).renamed(_RENAMES):
        writer.add(name, values, DType.F32 if values.ndim == 1 else _weight_type(name, precision))
    writer.close()


def _weight_type(name: str, precision: Precision) -> DType:
    if "pos_emb" in name:
        return DType.F32
    if ".conv." in name:
        return precision.sensitive
    # The cross-attention's keys and values are computed for a whole window at once.
    return precision.compute_bound if re.search(r"^enc|cross_attn\.[kv]", name) else precision.memory_bound


def _describe_network(writer: Writer, config: dict[str, Any]) -> None:
    for stack in ("encoder", "decoder"):
        writer.set(f"{KEY}{stack}.n_layers", config[f"{stack}_layers"])
        writer.set(f"{KEY}{stack}.d_model", config["d_model"])
        writer.set(f"{KEY}{stack}.n_heads", config[f"{stack}_attention_heads"])
        writer.set(f"{KEY}{stack}.ffn_dim", config[f"{stack}_ffn_dim"])
        writer.set(f"{KEY}{stack}.activation", config["activation_function"])
    for key in ("num_mel_bins", "max_source_positions"):
        writer.set(f"{KEY}encoder.{key}", config[key])
    for key in ("vocab_size", "max_target_positions"):
        writer.set(f"{KEY}decoder.{key}", config[key])
    writer.set(f"{KEY}decoder.tie_word_embeddings", True)
    writer.set(f"{KEY}decoder.scale_embedding", config.get("scale_embedding", False))


def _describe_tokens(
    writer: Writer, tokenizer: dict[str, Any], generation: dict[str, Any], count: int
) -> None:
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    names = {token: name for name, token in ids.items()}
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    writer.set("tokenizer.ggml.model", "gpt2")
    writer.set("tokenizer.ggml.pre", "gpt2")
    writer.set("tokenizer.ggml.tokens", [names.get(token, f"<|unused_{token}|>") for token in range(count)])
    writer.set(
        "tokenizer.ggml.token_type", [_CONTROL_TOKEN if t in special else _NORMAL_TOKEN for t in range(count)]
    )
    writer.set("tokenizer.ggml.merges", merges)
    writer.set("tokenizer.ggml.add_bos_token", False)
    for role in ("bos", "eos", "padding"):
        writer.set(f"tokenizer.ggml.{role}_token_id", ids["<|endoftext|>"])
    for role, name in {
        "decoder_start": "startoftranscript",
        "sot": "startoftranscript",
        "no_timestamps": "notimestamps",
        "prev_sot": "startofprev",
        "transcribe": "transcribe",
        "translate": "translate",
    }.items():
        writer.set(f"{KEY}{role}_token_id", ids[f"<|{name}|>"])
    for key in ("suppress_tokens", "begin_suppress_tokens"):
        writer.set(KEY + key, generation.get(key) or [])
    writer.set(ALIGNMENT_KEY, [number for head in generation.get("alignment_heads") or [] for number in head])

    languages = [name.strip("<|>") for name in generation.get("lang_to_id") or ["en"]]
    writer.set("general.languages", languages)
    writer.set("stt.capability.lang_detect", len(languages) > 1)
    writer.set("stt.capability.translate", len(languages) > 1)
    writer.set("stt.capability.timestamps", True)
