"""Every stage against what the maker's code gave for the same random weights."""

import json
from dataclasses import replace

import numpy as np
import pytest

from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.writer import Writer
from sayso_backend.models.s2_pro import config, encoder
from tests.qwen3_tts.support import disagreements
from tests.s2_pro.cases import CASES, FRAMES
from tests.s2_pro.support import codec_stages, speak, spoken_stages
from tests.s2_pro.weights import TINY, WIDE, metadata, write_model
from tests.support.engines import distance, open_model, run


@pytest.mark.parametrize("name", CASES)
def test_prompt_logits_codes_and_audio(tiny, recorded, name):
    case = CASES[name]
    ours = spoken_stages(open_model(tiny(case.ending)), case, recorded["codec.codes"])
    if name == "ends":
        del ours["last_logits"]  # those of the step that ends are never used
    assert disagreements(ours, recorded, name) == {}
    assert (len(ours["codes"]) == FRAMES) == (name != "ends")


def test_the_codec_both_ways_in_chunks(tiny, recorded):
    assert disagreements(codec_stages(open_model(tiny())), recorded, "codec") == {}


def test_plain_attention(tiny, recorded):
    ours = spoken_stages(open_model(tiny(), fused_attention=False), CASES["plain"], None)
    assert disagreements(ours, recorded, "plain") == {}


@pytest.mark.parametrize("change", [{"recent_frames": 0}, {"top_p": 0.85}, {"temperature": 1.0}])
def test_other_sampling_rules_would_be_noticed(tiny, recorded, change):
    model = open_model(tiny())
    model.config.sampling = replace(model.config.sampling, **change)
    assert "codes" in disagreements(
        spoken_stages(model, CASES["tagged"], recorded["codec.codes"]), recorded, "tagged"
    )


def test_broken_layers_would_be_noticed(tiny, recorded, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(config.BLOCK_NAMES, "attn_q_norm", "attention.k_norm")
        assert "first_logits" in disagreements(
            spoken_stages(open_model(tiny()), CASES["plain"], None), recorded, "plain"
        )
    monkeypatch.setattr(encoder, "STEP_WINDOW", 500)
    model = open_model(tiny())
    model.decoder.pool.reach -= 1
    assert {"latents", "audio"} <= disagreements(codec_stages(model), recorded, "codec").keys()


def test_our_files_are_laid_out_as_the_exporters(tiny, recorded):
    theirs, file = json.loads(recorded["layout"].item()), ModelFile(tiny())
    assert {name: list(tensor.shape) for name, tensor in file.tensors.items()} == theirs["tensors"]
    ours = {key: file.header.metadata[key] for key in ["general.architecture", *metadata(TINY)]}
    assert json.loads(json.dumps(ours)).items() <= theirs["metadata"].items()


@pytest.mark.parametrize("kind", ["F16", "Q8_0", "Q6_K", "Q5_K", "Q4_K", "Q3_K", "Q2_K"])
def test_every_published_quantisation_computes_what_its_values_do_in_f32(tmp_path, kind):
    file = ModelFile(write_model(tmp_path, WIDE, DType[kind]))
    writer = Writer(tmp_path / "widened.gguf", file.architecture)
    for key, value in metadata(WIDE).items():
        writer.set(key, value)
    for name, tensor in file.tensors.items():
        writer.add(name, file.rows(tensor).reshape(tensor.shape[::-1]))
    writer.close()

    def first_frame(path):
        model = open_model(path)
        return run(model, lambda hold: speak(model, hold, frames=1))

    stored, widened = first_frame(file.path), first_frame(tmp_path / "widened.gguf")
    assert distance(stored["first_logits"], widened["first_logits"]) < 0.04  # ggml rounds the inputs too
    assert stored["audio"].std() > 0.01


def test_the_device_gets_only_the_rows_that_can_be_sampled(tiny):
    network = open_model(tiny()).network
    tables = [each for each in network.group.sources.values() if "embeddings" in each.name]
    assert np.sum([each.shape[1] for each in tables]) == TINY.codes + 1
