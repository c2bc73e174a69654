"""What the converters of both architectures write."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gguf import TokenType

from sayso_backend.convert.checkpoint import Safetensors, read_json
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.writer import Precision, Writer
from sayso_backend.models.moonshine.config import SAMPLE_RATE

_RENAMES = {
    r"^proj_out": "dec.lm_head",
    r"^model\.decoder\.(pos_emb|proj)\b": r"adapter.\1",
    r"^model\.(enc|dec)oder": r"\1",
    r"^(enc.*)input_layernorm": r"\1norm_attn",
    r"^(enc.*)post_attention_layernorm": r"\1norm_ffn",
    r"^(enc.*)self_attn": r"\1attn",
    r"^(enc|dec)\.(layer_)?norm": r"\1.final_norm",
    **{rf"^enc\.conv{index + 1}": f"enc.conv.{index}" for index in range(3)},
    r"groupnorm": "conv.norm",
    r"input_layernorm": "norm_self",
    r"post_attention_layernorm": "norm_cross",
    r"final_layernorm": "norm_ffn",
    r"encoder_attn": "cross_attn",
    r"embed_tokens": "token_embd",
    r"layers": "blocks",
    r"o_proj": "out",
    r"_proj": "",
    r"mlp": "ffn",
    r"gamma": "weight",
}
_STACK_KEYS = {
    "n_layers": "num_hidden_layers",
    "d_model": "hidden_size",
    "n_heads": "num_attention_heads",
    "ffn_dim": "intermediate_size",
    "activation": "hidden_act",
}


class Conversion:
    """A transformers checkpoint on its way to a GGUF file. Its `model_type` is the architecture."""

    def __init__(self, source: Path, target: Path, language: str, *, tied: bool) -> None:
        self.config = config = read_json(source / "config.json")
        self._source = source
        self._prefix = f"stt.{config['model_type']}."
        self._tied = config.get("tie_word_embeddings", tied)
        self.writer = Writer(target, config["model_type"])
        self.writer.set("general.languages", [language])
        for ability in ("lang_detect", "translate", "timestamps"):
            self.writer.set(f"stt.capability.{ability}", False)
        self.writer.set("stt.frontend.type", "raw")
        self.writer.set(
            "stt.frontend.sample_rate", config.get("encoder_config", {}).get("sample_rate", SAMPLE_RATE)
        )
        self.writer.set("stt.frontend.num_mels", 1)
        rotary = config.get("rope_parameters") or config  # where transformers 5 and 4 keep these
        self.describe(
            {
                "decoder.vocab_size": config["vocab_size"],
                "decoder.max_position_embeddings": config["max_position_embeddings"],
                "decoder.tie_word_embeddings": self._tied,
                "partial_rotary_factor": float(rotary["partial_rotary_factor"]),
                "rope_theta": float(rotary["rope_theta"]),
                "attention_bias": config.get("attention_bias", False),
                "pad_head_dim_to_multiple_of": config.get("pad_head_dim_to_multiple_of") or 0,
            }
        )
        self._describe_tokens(read_json(source / "tokenizer.json"))

    def describe(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self.writer.set(self._prefix + name, value)

    def describe_stack(self, name: str, sizes: Mapping[str, Any]) -> None:
        self.describe({f"{name}.{ours}": sizes[theirs] for ours, theirs in _STACK_KEYS.items()})
        self.describe(
            {f"{name}.n_kv_heads": sizes.get("num_key_value_heads") or sizes["num_attention_heads"]}
        )

    def finish(self, precision: Precision) -> None:
        left_out = {r"^dec\.lm_head\.weight": None} if self._tied else {}
        for name, values, original in Safetensors(self._source).renamed(_RENAMES | left_out):
            if original.endswith("gamma"):  # the checkpoint holds a gain's distance from 1
                values = values + 1
            if values.ndim > 1:
                self.writer.add(name, values, _weight_type(name, precision))
            else:
                self.writer.add(name, values.reshape(-1))
        self.writer.close()

    def _describe_tokens(self, tokenizer: dict[str, Any]) -> None:
        writer, config, added = self.writer, self.config, tokenizer["added_tokens"]
        ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
        by_id = {token: name for name, token in ids.items()}
        names = [by_id[token] for token in range(config["vocab_size"])]
        special = {token["content"] for token in added if token["special"]}
        merges = tokenizer["model"]["merges"]
        writer.set("tokenizer.ggml.model", "bpe")
        writer.set("tokenizer.ggml.pre", "default")
        writer.set("tokenizer.ggml.tokens", names)
        writer.set("tokenizer.ggml.token_type", [int(_token_type(name, special)) for name in names])
        writer.set(
            "tokenizer.ggml.merges", [each if isinstance(each, str) else " ".join(each) for each in merges]
        )
        writer.set("tokenizer.ggml.byte_fallback", True)
        writer.set("tokenizer.ggml.add_bos_token", True)
        start, end = ids["<s>"], ids["</s>"]
        padding = end if config.get("pad_token_id") is None else config["pad_token_id"]
        for role, token in {"unknown": ids["<unk>"], "bos": start, "eos": end, "padding": padding}.items():
            writer.set(f"tokenizer.ggml.{role}_token_id", token)
        roles = {"decoder_start": start, "bos": start, "eos": end, "pad": padding}
        self.describe({f"{role}_token_id": token for role, token in roles.items()})


def _token_type(name: str, special: set[str]) -> TokenType:
    if name in special:
        return TokenType.UNKNOWN if name == "<unk>" else TokenType.CONTROL
    return TokenType.BYTE if re.fullmatch(r"<0x[0-9A-F]{2}>", name) else TokenType.NORMAL


def _weight_type(name: str, precision: Precision) -> DType:
    if re.search(r"conv|embedder|pos_emb", name):
        return precision.sensitive
    # The cross-attention's keys and values are computed for a whole window at once.
    once = re.search(r"^enc|^adapter|cross_attn\.[kv]", name)
    return precision.compute_bound if once else precision.memory_bound
