"""Both architectures against transformers and transcribe-cpp, on random weights."""

import numpy as np
import pytest

from sayso_backend.capabilities import Task
from sayso_backend.models.moonshine_streaming import encoder as sliding
from sayso_backend.store.pull import convert
from tests.moonshine.checkpoint import rewrite
from tests.moonshine.stages import TOLERANCE, compare, listen_and_write, run, sound, transcribe
from tests.support import transcribe_cpp
from tests.support.engines import open_model

BOTH = ("whole", "streaming")


def whole_samples(positions):
    return 895 + 384 * (positions - 1)


# One position; the ends of a frame, a layer's reach and a tile; and the longest window.
LENGTHS = {
    "whole": (895, whole_samples(64), whole_samples(65) - 1, whole_samples(65), 480_000),
    "streaming": (80, 320 * 16, 320 * 17, 320 * 64 - 1, 320 * 64, 320 * 64 + 1, 320 * 129, 480_000),
    "short table": (320 * 70, 320 * 71, 320 * 200),
}


@pytest.mark.parametrize(("name", "samples"), [(name, n) for name, each in LENGTHS.items() for n in each])
def test_stages_and_greedy_tokens_are_the_makers(made, name, samples):
    errors, transcript, tokens = compare(open_model(made[name].path), made[name].reference, sound(samples))
    assert max(errors.values()) < TOLERANCE, errors
    assert list(transcript.written) == tokens
    assert len(set(tokens)) > 5
    assert transcript.cut


@pytest.mark.parametrize(
    ("name", "tensor", "stage"),
    [
        ("whole", "enc.conv.norm.bias", "features"),
        ("whole", "enc.conv.2.weight", "stem"),
        ("whole", "enc.blocks.1.attn.k.weight", "encoder"),
        ("whole", "dec.blocks.1.self_attn.q.weight", "logits"),
        ("streaming", "enc.embedder.comp.log_k", "features"),
        ("streaming", "adapter.pos_emb.weight", "encoder"),
        ("streaming", "dec.blocks.2.cross_attn.k.weight", "logits"),
    ],
)
def test_a_broken_layer_shows_from_its_stage_on(made, tmp_path, name, tensor, stage):
    path = rewrite(made[name].path, tmp_path / "m.gguf", edit=lambda n, v: v * 0.9 if n == tensor else v)
    errors, _, _ = compare(open_model(path), made[name].reference, sound(8000))
    assert next(name for name, error in errors.items() if error > TOLERANCE) == stage


@pytest.mark.parametrize("windows", [(17, 4, 16, 0, 16, 4), (16, 4, 16, 2, 16, 4), (16, 4, 16, 0, 16, 3)])
def test_a_window_that_is_off_by_one_shows(made, tmp_path, windows):
    changed = {"stt.moonshine_streaming.encoder.sliding_windows": windows}
    path = rewrite(made["streaming"].path, tmp_path / "m.gguf", metadata=changed)
    errors, _, _ = compare(open_model(path), made["streaming"].reference, sound(8000))
    assert errors["stem"] < TOLERANCE < errors["encoder"]


def test_layers_share_f16_masks_that_grow_with_the_length(made):
    encoder = open_model(made["streaming"].path).encoder
    short, long = (encoder.inputs(sound(320 * positions))[2:] for positions in (128, 1280))
    assert (len(encoder.blocks), len(long)) == (3, 2)
    assert {mask.dtype for mask in long} == {np.dtype(np.float16)}
    assert [mask.size for mask in long] == [10 * mask.size for mask in short]


def listen(model, samples):
    return run(model, lambda hold: model.listen(hold, samples))


def test_tiles_give_what_one_tile_does(made, monkeypatch):
    tiled = listen(open_model(made["streaming"].path), samples := sound(320 * 200))
    monkeypatch.setattr(sliding, "_TILE", 256)
    encoder = (model := open_model(made["streaming"].path)).encoder
    assert len(encoder.inputs(samples)[2]) == 1
    np.testing.assert_allclose(tiled.audio, listen(model, samples).audio, atol=1e-4)


@pytest.mark.parametrize("name", BOTH)
@pytest.mark.parametrize(("kind", "most"), [("F16", 0.02), ("Q8_0", 0.15), ("auto", 0.15)])
def test_every_published_type_and_our_own_stay_close(made, tmp_path, name, kind, most):
    path = tmp_path / "m.gguf"
    convert(made[name].checkpoint, path, kind) if kind == "auto" else rewrite(made[name].path, path, kind)
    errors, _, _ = compare(open_model(path), made[name].reference, sound(24000))
    assert TOLERANCE < max(errors.values()) < most, errors


@pytest.mark.parametrize("name", BOTH)
def test_transcribe_cpp_writes_the_same_from_our_file(made, name):
    # It lets the older architecture run on to the end of its context.
    model, samples = open_model(made[name].path), sound(48000)
    transcript = transcribe(model, samples)
    ours = transcript.segments[0].text.strip()
    assert len(ours.split()) > 30
    assert transcribe_cpp.transcribe(made[name].path, samples)["text"].strip().startswith(ours)


@pytest.mark.parametrize("name", BOTH)
def test_a_draft_changes_nothing_and_neither_does_an_earlier_window(made, name):
    model, samples = open_model(made[name].path), sound(40000)

    async def work(hold):
        plain = await listen_and_write(model, hold, samples, Task())
        await listen_and_write(model, hold, sound(90000, seed=1), Task())
        right = plain.written
        drafts = right, (*right[:9], 7, *right[9:20], *right[22:]), right[::-1]
        return plain, [await listen_and_write(model, hold, samples, Task(draft=draft)) for draft in drafts]

    plain, (right, flawed, wrong) = run(model, work)
    for drafted in (right, flawed, wrong):
        assert drafted.written == plain.written
        assert drafted.avg_logprob == pytest.approx(plain.avg_logprob, abs=1e-4)
    assert right.drafts.accepted == right.drafts.drafted > 30
    assert 20 < flawed.drafts.accepted < flawed.drafts.drafted
