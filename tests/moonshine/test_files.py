"""Limits that come from a file, and files that do not add up."""

import shutil

import numpy as np
import pytest

from sayso_backend.capabilities import Task
from sayso_backend.errors import ModelFileError
from sayso_backend.store.pull import convert
from tests.moonshine.checkpoint import rewrite
from tests.moonshine.stages import sound, transcribe
from tests.support.engines import open_model


def test_the_window_is_the_makers_advice_unless_the_table_is_shorter(made):
    windows = {name: open_model(each.path).window_seconds for name, each in made.items()}
    assert windows == {"whole": 30, "streaming": 30, "short table": 4}


@pytest.mark.parametrize("folder", ["moonshine-tiny-ja", "models--a--moonshine-base-ja/snapshots/0f"])
def test_another_language_gets_more_tokens_a_second_and_a_shorter_window(made, tmp_path, folder):
    convert(shutil.copytree(made["whole"].checkpoint, tmp_path / folder), tmp_path / "ja.gguf", "f32")
    model = open_model(tmp_path / "ja.gguf")
    assert (model.languages, model.window_seconds) == ({"ja": "japanese"}, 15)
    assert len(transcribe(model, sound(32000)).written) == 2 * 13 + 24


@pytest.mark.parametrize("name", ["whole", "streaming"])
@pytest.mark.parametrize("samples", [0, 1, 894])
def test_the_shortest_silence_can_be_read(made, name, samples):
    transcript = transcribe(open_model(made[name].path), np.zeros(samples, np.float32))
    assert transcript.positions
    assert np.isfinite(transcript.avg_logprob)


def test_a_temperature_changes_the_text_the_same_way_each_time(made):
    model = open_model(made["whole"].path)
    cold, warm, again = (transcribe(model, sound(8000), Task(temperature=t)).written for t in (0, 0.8, 0.8))
    assert cold != warm == again


@pytest.mark.parametrize(
    ("name", "key", "value", "cause"),
    [
        ("whole", "encoder.n_layers", 3, "'enc.blocks.2.norm_attn.weight' is missing"),
        ("whole", "decoder.ffn_dim", 100, "'dec.blocks.0.ffn.fc1.weight' has shape"),
        ("whole", "encoder.n_heads", 5, "n_kv_heads' is 4"),
        ("whole", "decoder.activation", "relu", "is 'relu'"),
        ("whole", "attention_bias", True, "attention_bias' is True"),
        ("whole", "partial_rotary_factor", 1.5, "rotates 36 of a head's 24"),
        ("whole", "conv_stem.strides", (64, 2, 2), "conv_stem.strides"),
        ("whole", "eos_token_id", 512, "not among its 512"),
        ("whole", "decoder.max_position_embeddings", 3, "only 3 positions"),
        ("whole", "decoder.tie_word_embeddings", False, "'dec.lm_head.weight' is missing"),
        ("streaming", "encoder.sliding_windows", (16, 4), "each of 3 layers"),
        ("streaming", "encoder.sliding_windows", (16, 4, 0, 0, 16, 4), "sliding windows"),
        ("streaming", "encoder.frame_len", 160, "frame_len' is 160"),
        ("streaming", "decoder.max_position_embeddings", 8192, "'adapter.pos_emb.weight' has shape"),
    ],
)
def test_an_inconsistent_file_is_refused_with_its_name_and_the_cause(made, tmp_path, name, key, value, cause):
    prefix = "stt.moonshine." if name == "whole" else "stt.moonshine_streaming."
    path = rewrite(made[name].path, tmp_path / "odd.gguf", metadata={prefix + key: value})
    with pytest.raises(ModelFileError, match=f"odd.gguf.*{cause}"):
        open_model(path)


def test_weights_that_are_not_numbers_are_reported(made, tmp_path):
    def spoil(name, values):
        return values * np.nan if name == "enc.final_norm.weight" else values

    model = open_model(rewrite(made["streaming"].path, tmp_path / "odd.gguf", edit=spoil))
    with pytest.raises(ModelFileError, match=r"odd.gguf.*not numbers"):
        transcribe(model, sound(8000))
