"""A transformers checkpoint of Parakeet to GGUF."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from gguf import TokenType

from sayso_backend.convert.checkpoint import Safetensors, model_type, read_json
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.writer import Precision, Writer
from sayso_backend.errors import ModelFileError
from sayso_backend.layers.subsampling import FACTOR
from sayso_backend.models.parakeet.config import ENCODER, FIXED, KEY

_HEADS = {"parakeet_ctc": "ctc", "parakeet_rnnt": "rnnt", "parakeet_tdt": "tdt"}
_RENAMES = {
    r"num_batches_tracked|bias_hh": None,
    r"^encoder_projector": "joint.enc",
    r"^decoder\.decoder_projector": "joint.pred",
    r"^joint\.head": "joint.out",
    r"^ctc_head": "head.ctc",
    r"^decoder\.embedding": "pred.embed",
    r"^decoder\.lstm\.weight_ih_l(\d+)": r"pred.lstm.\1.Wx",
    r"^decoder\.lstm\.weight_hh_l(\d+)": r"pred.lstm.\1.Wh",
    r"^decoder\.lstm\.bias_ih_l(\d+)": r"pred.lstm.\1.bias",
    r"^encoder\.subsampling\.layers": "enc.pre_encode.conv",
    r"^encoder\.subsampling\.linear": "enc.pre_encode.out",
    r"^encoder\.layers": "enc.blocks",
    r"feed_forward": "ff",
    r"self_attn?": "attn",
    r"relative_k_proj": "linear_pos",
    r"o_proj": "linear_out",
    r"([qkv])_proj": r"linear_\1",
    r"bias_([uv])": r"pos_bias_\1",
    r"wise_conv": "wise",
    r"conv\.norm": "conv.bn",
}
_SIZES = {
    "n_layers": "num_hidden_layers",
    "d_model": "hidden_size",
    "n_heads": "num_attention_heads",
    "d_ff": "intermediate_size",
    "conv_kernel": "conv_kernel_size",
    "subsampling_channels": "subsampling_conv_channels",
    "pos_emb_max_len": "max_position_embeddings",
    "use_bias": "attention_bias",
    "xscaling": "scale_input",
}
# A checkpoint lists no languages. These are version 3's, whose vocabulary alone has language tags.
_EUROPEAN = "bg hr cs da nl en et fi fr de el hu it lv lt mt pl pt ro ru sk sl es sv uk"


def recognises(source: Path) -> bool:
    kind = model_type(source)
    return kind in _HEADS or (kind.startswith("nemotron") and "asr" in kind)


def convert(source: Path, target: Path, precision: Precision) -> None:
    config = read_json(source / "config.json")
    _check(source, config)
    writer, head = Writer(target, "parakeet"), _HEADS[config["model_type"]]
    writer.set(KEY + "head_kind", head)
    _describe_encoder(writer, config["encoder_config"])
    _describe_tokens(writer, read_json(source / "tokenizer.json"), config["vocab_size"] - 1)
    if head != "ctc":
        _describe_transducer(writer, config)

    checkpoint = Safetensors(source)
    for name, values, original in checkpoint.renamed(_RENAMES):
        if "bias_ih" in original:
            values = values + checkpoint[original.replace("bias_ih", "bias_hh")]
        writer.add(name, values, _weight_type(name, precision))
    writer.close()


def _check(source: Path, config: dict[str, Any]) -> None:
    """Refuse what the file's metadata could not express."""
    if config["model_type"] not in _HEADS:
        raise ModelFileError(f"cannot use {source}: Sayso does not run cache-aware streaming Parakeets")
    encoder, blank = config["encoder_config"], config["vocab_size"] - 1
    needs = [
        (encoder, "hidden_act", "silu"),
        (encoder, "subsampler_hidden_act", "relu"),
        (encoder, "subsampling_factor", FACTOR),
        (encoder, "subsampling_conv_stride", 2),
        (encoder, "convolution_bias", encoder["attention_bias"]),
        (config, "blank_token_id" if "blank_token_id" in config else "pad_token_id", blank),
    ]
    for settings, key, value in needs:
        if settings.get(key, value) != value:
            raise ModelFileError(f"cannot use {source}: its {key} is {settings[key]!r:.40}, not {value!r}")


def _weight_type(name: str, precision: Precision) -> DType:
    if re.search(r"bias|norm_|\.bn\.|depthwise|pre_encode\.conv", name):
        return DType.F32
    if name.startswith("head."):
        return precision.sensitive
    return precision.compute_bound if name.startswith(("enc.", "joint.enc.")) else precision.memory_bound


def _describe_encoder(writer: Writer, encoder: dict[str, Any]) -> None:
    for key, original in _SIZES.items():
        writer.set(ENCODER + key, encoder[original])
    for side in ("left", "right"):
        writer.set(f"{ENCODER}att_context_{side}", np.int32(-1))
        writer.set(f"{ENCODER}conv_context_{side}", np.int32(encoder["conv_kernel_size"] // 2))
    writer.set(ENCODER + "att_context_style", "regular")
    writer.set("stt.capability.streaming", False)
    writer.set("stt.frontend.num_mels", encoder["num_mel_bins"])
    writer.set("stt.frontend.dither", 1e-5)  # in training only
    for key, value in FIXED.items():
        writer.set(key, value)


def _describe_transducer(writer: Writer, config: dict[str, Any]) -> None:
    durations = config.get("durations", [])
    writer.set(KEY + "predictor.hidden", config["decoder_hidden_size"])
    writer.set(KEY + "predictor.n_layers", config["num_decoder_layers"])
    writer.set(KEY + "predictor.vocab", config["vocab_size"])
    writer.set(KEY + "joint.hidden", config["decoder_hidden_size"])
    writer.set(KEY + "joint.num_extra_outputs", len(durations))
    writer.set(KEY + "joint.activation", config["hidden_act"])
    if durations:
        writer.set(KEY + "tdt.durations", durations)
        writer.set(KEY + "tdt.max_symbols", config["max_symbols_per_step"])


def _describe_tokens(writer: Writer, tokenizer: dict[str, Any], blank: int) -> None:
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    names = {token: name for name, token in ids.items()} | {blank: "<blank>"}
    kinds = {token["id"]: TokenType.CONTROL for token in tokenizer["added_tokens"] if token["special"]}
    kinds |= {ids["<unk>"]: TokenType.UNKNOWN, blank: TokenType.CONTROL}
    tokens = range(blank + 1)
    writer.set("tokenizer.ggml.model", "bpe")
    writer.set("tokenizer.ggml.tokens", [names[token] for token in tokens])
    writer.set("tokenizer.ggml.scores", [0.0] * len(tokens))  # only encoding would need them
    writer.set("tokenizer.ggml.token_type", [int(kinds.get(token, TokenType.NORMAL)) for token in tokens])
    writer.set("tokenizer.ggml.unknown_token_id", ids["<unk>"])
    writer.set("tokenizer.ggml.blank_token_id", blank)
    writer.set("general.languages", _EUROPEAN.split() if "<|de|>" in ids else ["en"])
    if "<|de|>" in ids:
        writer.set("stt.capability.lang_detect", True)
