"""Piper against onnxruntime, on the trained weights with the same noise or none."""

import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from sayso_backend.engine.model_file import ModelFile
from sayso_backend.errors import InvalidRequest
from sayso_backend.models.piper import vocoder
from sayso_backend.store.pull import convert
from tests.kokoro.reference import spectral_distance
from tests.support.engines import PLAIN_STYLE, distance, open_model, run
from tests.support.piper import CHANNELS, draws, onnx_voice, take_noise_as_inputs
from tests.support.speech import SENTENCES

STAGES = {
    "prior": "/enc_p/proj/Conv_output_0",
    "log_durations": "/dp/Split_output_0",
    "latent": None,
    "audio": "output",
}


class Pair:
    """One voice, here and in onnxruntime."""

    def __init__(self, source, folder, weight_type="f32"):
        convert(source, folder / "voice.gguf", weight_type)
        self.model = open_model(folder / "voice.gguf")
        graph = onnx.load(source)
        self.outputs = STAGES | {
            "latent": next(n.input[0] for n in graph.graph.node if n.name == "/dec/conv_pre/Conv")
        }
        graph.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in self.outputs.values() if name != "output"
        )
        take_noise_as_inputs(graph.graph)
        self.session = onnxruntime.InferenceSession(graph.SerializeToString())

    def errors(self, text, speaker="", noise_scale=0.0, hurry=True, forced=False, prior_noise=0.0):
        model, style = self.model, replace(PLAIN_STYLE, speaker=speaker)
        model.duration_noise_scale, model.noise_scale = noise_scale, prior_noise
        (ids,) = model.tokenize(text, style)
        feed = draws(np.random.default_rng(0), len(ids)) | {
            "input": [ids],
            "input_lengths": [len(ids)],
            "scales": np.float32([prior_noise, 1, noise_scale]),
        }
        feed |= {"sid": [model.speakers.index(speaker)]} if speaker else {}
        theirs = {
            name: each[0].T
            for name, each in zip(
                self.outputs, self.session.run(list(self.outputs.values()), feed), strict=True
            )
        }
        self.their_audio = theirs["audio"].ravel()

        async def work(hold):
            draft = await model.draft(hold, ids, style, np.random.default_rng(0))
            if forced:  # rounding can move a duration by a frame, and all the audio after it
                durations = np.ceil(np.exp(theirs["log_durations"][:, 0])).astype(int)
                draft = replace(draft, frames=np.repeat(theirs["prior"][:, :CHANNELS], durations, axis=0))
            prior, log_durations = await model.analyse(
                hold, ids, draft.speaker, feed["duration_noise"][0] * np.float32(noise_scale)
            )
            async with hold.lease(model.groups[1], "decode") as lease:
                latent = await model.invert(lease, draft.frames, draft.speaker)
            self.pieces = [speech.samples async for speech in model.render(hold, draft, hurry=hurry)]
            return prior, log_durations[:, None], latent, np.concatenate(self.pieces)[:, None, None]

        return {
            name: distance(ours, theirs[name]) for name, ours in zip(theirs, run(model, work), strict=True)
        }


@pytest.fixture(scope="module")
def medium(tmp_path_factory):
    return Pair(onnx_voice("en_US-ljspeech-medium"), tmp_path_factory.mktemp("medium"))


@pytest.mark.parametrize(
    ("text", "noise"), [("a", 0), ("Oh no.", 3), (SENTENCES[4], 0), (" ".join(SENTENCES[1:4]), 0.8)]
)
def test_medium_agrees_at_every_stage(medium, text, noise):
    assert max(medium.errors(text, noise_scale=noise).values()) < 1e-3


def test_with_the_same_draws_noise_changes_both_alike(medium):
    assert max(medium.errors(SENTENCES[4], noise_scale=0.8, prior_noise=0.667).values()) < 1e-3


def test_chunks_equal_the_whole_whatever_their_sizes(medium):
    for hurry in (True, False):
        assert medium.errors(SENTENCES[1], hurry=hurry)["audio"] < 1e-4
        assert len(medium.pieces) >= 2
        assert (len(medium.pieces[0]) < medium.model.sample_rate / 2) is hurry


def test_a_broken_layer_is_noticed(medium, monkeypatch):
    monkeypatch.setattr(vocoder, "_SLOPE", 0.11)
    errors = medium.errors(SENTENCES[5])
    assert errors["latent"] < 1e-3 < errors["audio"]


def test_high_agrees_at_every_stage(tmp_path):
    assert max(Pair(onnx_voice("en_GB-cori-high"), tmp_path).errors(SENTENCES[0]).values()) < 1e-3


@pytest.mark.parametrize(("weight_type", "bound", "decibels"), [("f16", 0.003, 0.2), ("bf16", 0.025, 1)])
def test_half_precision_stays_close(tmp_path, weight_type, bound, decibels):
    pair = Pair(onnx_voice("en_US-ljspeech-medium"), tmp_path, weight_type)
    errors = pair.errors(SENTENCES[5], forced=True)
    del errors["audio"]  # a small error in the latent shifts the phase, which nobody hears
    assert max(errors.values()) < bound
    assert spectral_distance(np.concatenate(pair.pieces), pair.their_audio) < decibels


def with_speakers(source, target):
    """The trained voice with random speaker conditioning, wired and named as Piper's exporter does it."""
    model, rng = onnx.load(source), np.random.default_rng(0)
    graph, node = model.graph, onnx.helper.make_node

    def weight(name, values):
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
        return name

    def conditioning(scope, width):
        kernel = weight(f"{scope}.weight", rng.normal(0, 0.05, (width, 16, 1)).astype(np.float32))
        bias = weight(f"{scope}.bias", rng.normal(0, 0.05, width).astype(np.float32))
        nodes.append(node("Conv", ["g", kernel, bias], [scope], f"/{scope}/Conv"))
        return scope

    next(each for each in graph.initializer if each.name == "sid").name = "enc_p.emb.weight"
    next(each for each in graph.node if "sid" in each.input).input[0] = "enc_p.emb.weight"
    graph.input.append(onnx.helper.make_tensor_value_info("sid", onnx.TensorProto.INT64, [1]))
    table = weight("emb_g.weight", rng.standard_normal((3, 16), np.float32))
    nodes = [
        node("Gather", [table, "sid"], ["row"], "/emb_g/Gather"),
        node("Unsqueeze", ["row", weight("last", [2])], ["g"]),
    ]
    added = {
        "/dp/pre/Conv": conditioning("dp.cond", 192),
        "/dec/conv_pre/Conv": conditioning("dec.cond", 256),
    }
    for flow in (0, 2, 4, 6):
        parts = [f"/flow/flows.{flow}/enc/in_layers.{layer}/Conv" for layer in range(4)]
        nodes.append(
            node("Split", [conditioning(f"flow.flows.{flow}.enc.cond_layer", 4 * 384)], parts, axis=1)
        )
        added |= {part: part for part in parts}
    for each in list(graph.node):
        nodes.append(each)
        if each.name in added:
            nodes.append(node("Add", [f"{each.name}/plain", added[each.name]], [each.output[0]]))
            each.output[0] = f"{each.name}/plain"
    graph.CopyFrom(onnx.helper.make_graph(nodes, "speakers", graph.input, graph.output, graph.initializer))
    onnx.save(model, target)
    config = json.loads(source.with_suffix(".onnx.json").read_text())
    config |= {"num_speakers": 3, "speaker_id_map": {"low": 0, "mid": 1, "high": 2}, "default_speaker_id": 2}
    target.with_suffix(".onnx.json").write_text(json.dumps(config), encoding="utf-8-sig")
    return target


def test_each_speaker_agrees_and_differs_from_the_others(tmp_path):
    pair = Pair(with_speakers(onnx_voice("en_US-ljspeech-medium"), tmp_path / "three.onnx"), tmp_path)
    openings = set()
    for speaker in ("low", "high"):
        assert max(pair.errors(SENTENCES[5], speaker).values()) < 1e-3
        openings.add(pair.pieces[0].tobytes())
    assert len(openings) == 2
    rng = np.random.default_rng(0)
    default = run(pair.model, lambda hold: pair.model.draft(hold, [1, 0, 14, 0, 2], PLAIN_STYLE, rng))
    file = ModelFile(tmp_path / "voice.gguf")
    assert np.array_equal(default.speaker, file.rows(file.tensor("emb_g.weight", None, 3))[2])
    assert pair.model.check_style(replace(PLAIN_STYLE, speaker="0"))
    with pytest.raises(InvalidRequest, match="no speaker '3'; it has low, mid, high"):
        pair.model.check_style(replace(PLAIN_STYLE, speaker="3"))


def test_a_sentence_with_too_many_phonemes_is_cut_and_nothing_is_lost(medium):
    model, number = medium.model, "777,777,777 "
    parts = model.tokenize(number * 24, PLAIN_STYLE)
    assert len(parts) > 1
    assert max(map(len, parts)) <= model.max_symbols
    assert sum(map(len, parts)) >= 24 * (len(model.tokenize(number, PLAIN_STYLE)[0]) - 3)
