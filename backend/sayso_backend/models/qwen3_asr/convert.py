"""The maker's checkpoint to GGUF."""

from pathlib import Path
from typing import Any

from gguf import TokenType

from sayso_backend.convert.checkpoint import Safetensors, model_type, read_byte_pairs, read_json
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.writer import Precision, Writer
from sayso_backend.errors import ModelFileError
from sayso_backend.layers.log_mel import describe_front_end
from sayso_backend.models.qwen3_asr.config import KEY
from sayso_backend.text.languages import language_code

RENAMES = {
    r"^thinker\.lm_head\.weight": None,  # the token table again
    r"^thinker\.audio_tower": "enc",
    r"^thinker\.model": "dec",
    r"embed_tokens": "token_embd",
    r"^dec\.norm": "dec.output_norm",
    r"\.layers\.": ".blocks.",
    r"self_attn_layer_norm|input_layernorm": "norm_attn",
    r"final_layer_norm|post_attention_layernorm": "norm_ffn",
    r"self_attn": "attn",
    r"mlp\.|(?=fc\d)": "ffn.",
    r"_proj": "",
    **{f"conv2d{index + 1}": f"conv.{index}" for index in range(3)},
}

# A file's keys with the checkpoint's.
_ENCODER_KEYS = """
    n_layers=encoder_layers d_model n_heads=encoder_attention_heads ffn_dim=encoder_ffn_dim num_mel_bins
    downsample_hidden=downsample_hidden_size output_dim max_source_positions n_window n_window_infer
    conv_chunksize activation=activation_function
"""
_DECODER_KEYS = """
    n_layers=num_hidden_layers hidden_size intermediate_size n_heads=num_attention_heads head_dim hidden_act
    n_kv_heads=num_key_value_heads rms_norm_eps max_position_embeddings vocab_size
"""


def recognises(source: Path) -> bool:
    return model_type(source) == "qwen3_asr"


def convert(source: Path, target: Path, precision: Precision) -> None:
    checkpoint, writer = Safetensors(source), Writer(target, "qwen3_asr")
    describe(writer, source)
    for name, values, _ in checkpoint.renamed(RENAMES):
        dtype = precision.compute_bound if name.startswith("enc.") else precision.memory_bound
        writer.add(name, values, dtype if values.ndim == 2 else DType.F32)
    writer.close()


def describe(writer: Writer, source: Path) -> None:
    config = read_json(source / "config.json")
    if "thinker_config" not in config:
        raise ModelFileError(
            f"cannot use {source}: it is laid out for transformers; use the repository that has no -hf"
        )
    thinker = config["thinker_config"]
    audio, text = thinker["audio_config"], thinker["text_config"]
    if not text.get("tie_word_embeddings", True):
        raise ModelFileError(f"cannot use {source}: it has an output head of its own, as an aligner does")

    for part, keys, values in (("encoder", _ENCODER_KEYS, audio), ("decoder", _DECODER_KEYS, text)):
        for ours, _, theirs in (key.partition("=") for key in keys.split()):
            writer.set(f"{KEY}{part}.{ours}", values[theirs or ours])
    writer.set(f"{KEY}decoder.rope_theta", float(text["rope_theta"]))
    for axis, section in zip("thw", text["rope_scaling"]["mrope_section"], strict=True):
        writer.set(f"{KEY}decoder.rope_mrope_section_{axis}", section)
    for key in ("rope_mrope_interleaved", "tie_word_embeddings"):
        writer.set(f"{KEY}decoder.{key}", True)
    for role in ("audio", "audio_start", "audio_end"):
        writer.set(f"{KEY}{role}_token_id", thinker[f"{role}_token_id"])

    codes = map(language_code, config["support_languages"])
    writer.set("general.languages", ["fil" if code == "tl" else code for code in codes])
    writer.set("stt.capability.lang_detect", True)
    _describe_tokens(writer, source, text["vocab_size"])
    describe_front_end(writer, audio["num_mel_bins"], "per_utterance")


def _describe_tokens(writer: Writer, source: Path, count: int) -> None:
    known, special, merges = read_byte_pairs(source)
    names = [known.get(token, f"<|unused_{token}|>") for token in range(count)]
    kinds = [TokenType.CONTROL if special.get(token) else TokenType.NORMAL for token in range(count)]
    values: dict[str, Any] = {
        "model": "gpt2",
        "pre": "qwen2",
        "tokens": names,
        "token_type": list(map(int, kinds)),
        "merges": merges,
        "eos_token_id": names.index("<|im_end|>"),
        "padding_token_id": names.index("<|endoftext|>"),
        "add_bos_token": False,
    }
    for key, value in values.items():
        writer.set(f"tokenizer.ggml.{key}", value)
    if (template := source / "chat_template.json").exists():
        writer.set("tokenizer.chat_template", read_json(template)["chat_template"])
