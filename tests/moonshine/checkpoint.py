"""Checkpoints of seeded random weights, made by the maker's classes in transformers."""

import json
import re

import torch
import transformers

from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.files.header import TextList
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.writer import Writer

START, END = 1, 2
FIRST_WORD = 29


def whole(width, layers, heads, rotated, vocabulary=32768):
    return transformers.MoonshineConfig(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=4 * width,
        encoder_num_hidden_layers=layers,
        decoder_num_hidden_layers=layers,
        encoder_num_attention_heads=heads,
        decoder_num_attention_heads=heads,
        max_position_embeddings=194,
        pad_head_dim_to_multiple_of=8,
        pad_token_id=END,
        rope_parameters={"rope_type": "default", "rope_theta": 10000.0, "partial_rotary_factor": rotated},
    )


def streaming(widths, windows, heads, rotated, vocabulary=32768, positions=4096):
    """`widths` are the encoder's and the decoder's."""

    def stack(width):
        return {
            "hidden_size": width,
            "intermediate_size": 4 * width,
            "num_hidden_layers": len(windows),
            "num_attention_heads": heads,
            "num_key_value_heads": heads,
            "head_dim": widths[1] // heads,
        }

    return transformers.MoonshineStreamingConfig(
        encoder_config=stack(widths[0]) | {"sliding_windows": windows},
        encoder_hidden_size=widths[0],
        vocab_size=vocabulary,
        max_position_embeddings=positions,
        decoder_start_token_id=START,
        rope_parameters={"rope_type": "default", "rope_theta": 10000.0, "partial_rotary_factor": rotated},
        **stack(widths[1]),
    )


@torch.no_grad()
def random_model(config, seed=0):
    """As initialised, it would write one token for ever. Here every layer has a say, and it never ends."""
    torch.manual_seed(seed)
    model = transformers.AutoModelForSpeechSeq2Seq.from_config(config, attn_implementation="eager").eval()
    for name, values in model.named_parameters():
        if values.ndim > 1:
            gain = 20 if name.endswith("encoder.conv1.weight") else 2 if re.search(r"[qk]_proj", name) else 1
            values.normal_(0, 0.5 if "pos_emb" in name else gain * values[0].numel() ** -0.5)
        else:
            values.normal_(1 if "norm.weight" in name else 0, 0.2)
    model.model.decoder.embed_tokens.weight.normal_(0, 2)
    for layer in model.model.decoder.layers:
        layer.mlp.fc2.weight *= 8
    model.model.decoder.norm.weight.normal_(0, 0.1)  # mixed signs, or a tied head would repeat its input
    model.proj_out.weight[: END + 1] *= 0.1
    return model


@torch.no_grad()
def recite(model, count):
    """Make it write `count` words, from `FIRST_WORD` on, and then end, whatever it hears.

    A token's embedding outweighs what the layers add, and the last layer looks up its successor.
    """
    decoder, words = model.model.decoder, list(range(FIRST_WORD, FIRST_WORD + count))
    last, width, hidden = decoder.layers[-1], model.config.hidden_size, model.config.intermediate_size
    for table in {decoder.embed_tokens.weight, model.proj_out.weight}:
        table.copy_(torch.nn.functional.layer_norm(torch.randn_like(table), [width]))
    decoder.embed_tokens.weight *= 256
    last.final_layernorm.weight.fill_(1)
    decoder.norm.weight.fill_(1)
    read = decoder.embed_tokens.weight[[START, *words]] / 256 / width
    fc1, fc2, rows = last.mlp.fc1, last.mlp.fc2, len(read)
    fc1.weight[:rows], fc1.bias[:rows] = read, 0
    fc1.weight[hidden:][:rows], fc1.bias[hidden:][:rows] = 40 * read, -28
    fc2.weight[:, :rows] = (
        128 * torch.nn.functional.layer_norm(model.proj_out.weight[[*words, END]], [width]).T
    )
    return model


def save(model, folder):
    """With a vocabulary of the real one's kinds of token, in which word n is spelled `wn`."""
    model.save_pretrained(folder)
    size = model.config.vocab_size
    names = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(ord("A"), ord("Z") + 1))]
    names += [f"▁w{token}" for token in range(FIRST_WORD, size - 1)]
    special = [*enumerate(names[:3]), (size - 1, "<<ST_0>>")]
    tokenizer = {
        "added_tokens": [{"id": token, "content": name, "special": True} for token, name in special],
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "vocab": {name: token for token, name in enumerate(names)},
            "merges": [["▁w3", "0"]],
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def rewrite(source, target, kind="F32", metadata=None, edit=lambda name, values: values):
    """A copy of an F32 file in the types that transcribe.cpp publishes as `kind`."""
    file = ModelFile(source)
    writer = Writer(target, file.architecture)
    for key, value in (file.header.metadata | (metadata or {})).items():
        if not key.startswith(("general.architecture", "general.alignment", "sayso.")):
            writer.set(key, value.read() if isinstance(value, TextList) else value)
    for tensor in file.tensors.values():
        values = edit(tensor.name, file.rows(tensor).reshape(tensor.shape[::-1]))
        exact = values.ndim == 1 or ".conv." in tensor.name
        writer.add(tensor.name, values, DType.F32 if exact else DType[kind])
    writer.close()
    return target
