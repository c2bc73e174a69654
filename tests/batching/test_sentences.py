"""On a GPU, a long text's sentences share the graphs of Piper and Kokoro."""

import asyncio
import math
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.kernels.cuda import library
from sayso_backend.layers import ragged
from sayso_backend.models.kokoro.config import FRAME_SAMPLES
from sayso_backend.models.kokoro.signal import spectrum, waveform
from sayso_backend.models.kokoro.voices import read_voice
from sayso_backend.pipelines import synthesis
from sayso_backend.pipelines.directing import Role
from sayso_backend.pipelines.synthesis import Synthesis
from sayso_backend.pipelines.warm_up import warm_up
from sayso_proto.v1 import speech_pb2 as pb
from tests.batching.support import serve, together
from tests.kernels.cuda_stand_in import Library, PretendCuda
from tests.support.engines import PLAIN_STYLE, distance, open_model, run
from tests.support.kokoro import VOICE, voices_folder
from tests.support.random_voices import write_piper

TEXT = "Go on. Not so fast! Why? It is late, and dark.\n\nOh. We are home."


@pytest.fixture
def batches(monkeypatch):
    """How many sentences each graph took."""
    sizes, lay_out = [], ragged._layout
    monkeypatch.setattr(
        ragged, "_layout", lambda each, *rest: sizes.append(len(each)) or lay_out(each, *rest)
    )
    return sizes


@pytest.fixture(scope="module")
def piper(tmp_path_factory):
    return open_model(write_piper(tmp_path_factory.mktemp("piper"), DType.F32, ["ada", "bo"]))


def speaking(model, speaker, text=TEXT, on_send=lambda: None):
    async def request(hold):
        sent = []
        casting = SimpleNamespace(first=Role(model, speaker=speaker), detects=False)
        replies = SimpleNamespace(
            send=lambda m: sent.append(m) or on_send(), drained=lambda: asyncio.sleep(0)
        )
        await Synthesis(casting, pb.SynthesizeRequest(text=text, seed=1, word_times=True), replies).run(hold)
        pcm = np.frombuffer(b"".join(each.audio.pcm for each in sent), "<i2")
        return pcm / 32768, [word for each in sent for word in each.words]

    return request


def test_piper_speaks_in_batches_as_it_does_on_a_cpu(piper, batches):
    alone = [run(piper, speaking(piper, speaker), threads=1) for speaker in piper.speakers]
    batches.clear()
    shared = together(piper, [speaking(piper, speaker) for speaker in piper.speakers], device="pretend-gpu")
    assert max(batches) > 2
    for (samples, words), (own_samples, own_words) in zip(shared, alone, strict=True):
        assert distance(samples, own_samples) < 2e-3
        assert words == own_words


@pytest.mark.parametrize(("ample", "sizes"), [(math.inf, [1, 2, 3]), (1e-6, [1, 5])], ids=["slow", "fast"])
def test_batches_grow_from_a_first_sentence_that_is_sent_before_others_are_begun(
    piper, batches, monkeypatch, ample, sizes
):
    monkeypatch.setattr(synthesis, "_AMPLE_SPEED", ample)
    seen = []
    run(piper, speaking(piper, "ada", on_send=lambda: seen.append(max(batches))), "pretend-gpu")
    assert list(dict.fromkeys(seen)) == sizes


def test_chunks_and_batches_shrink_to_fit_a_budget_and_still_join_up(piper, batches):
    request = speaking(
        piper, "bo", f"{TEXT} Rivers carry sand from the mountains to the sea, and it spreads."
    )
    expected, _ = run(piper, request, "pretend-gpu")
    graphs = len(batches)
    samples, _ = run(piper, request, "pretend-gpu", budget=sum(group.size for group in piper.groups))
    assert len(batches) > 2 * graphs + 3
    assert distance(samples, expected) < 2e-3


def test_a_warmed_up_voice_traces_no_graph(piper, monkeypatch):
    traced, trace = [], WeightGroup.trace
    monkeypatch.setattr(piper.batching[-1], "_sizes", [128, 256])  # the larger ones take a CPU long

    async def work(start, engine):
        await start(lambda hold: warm_up(hold, piper, PLAIN_STYLE))
        monkeypatch.setattr(WeightGroup, "trace", lambda *call: traced.append(call[1]) or trace(*call))
        await start(speaking(piper, "ada"))

    serve(piper, work, device="pretend-gpu", keep_warm=30)
    assert not traced


def kokoro_errors(model, styles, device):
    """For each string of phonemes, how far each stage is in a batch from what it is alone on a CPU.

    A stage has the same inputs both times, since the least error in pitch moves every later sample.
    """
    lone = {}

    def stages(phonemes):
        symbols, (timbre, manner) = [model._ids[each] for each in f"${phonemes}$"], styles[phonemes]

        async def request(hold):
            forced = lone.setdefault(phonemes, ours := {})
            async with hold.lease(model.groups[0], "prefill") as lease:
                ours["content"], ours["features"], ours["durations"] = await model.analyse(
                    lease, symbols, manner
                )
                frames = forced["durations"].round().astype(int).clip(1)
                content, features = (np.repeat(forced[name], frames, 0) for name in ("content", "features"))
                ours["pitch"], ours["energy"] = await model.prosody.contours(lease, features, manner)
            noise = np.random.default_rng(0).standard_normal(len(content) * FRAME_SAMPLES, np.float32)
            source = spectrum(model.excite(forced["pitch"], noise))
            async with hold.lease(model.groups[1], "decode") as lease:
                ours["decoder"] = await model.decode(
                    lease, content, forced["pitch"], forced["energy"], timbre
                )
                ours["waveform"] = waveform(await model.generate(lease, forced["decoder"], source, timbre))
            return ours

        return request

    alone = [run(model, stages(phonemes), threads=1) for phonemes in styles]
    shared = together(model, map(stages, styles), device=device)
    return [
        {name: distance(ours[name], own[name]) for name in own}
        for ours, own in zip(shared, alone, strict=True)
    ]


@pytest.mark.parametrize("has_cuda_kernels", [False, True])
def test_kokoro_gives_each_sentence_of_a_batch_what_it_gets_on_a_cpu(
    kokoro_home, batches, monkeypatch, has_cuda_kernels
):
    monkeypatch.setattr(library, "library", cache(Library))
    model = open_model(kokoro_home / "models" / "kokoro.auto.gguf")
    styles = {
        phonemes: read_voice(voices_folder() / f"{voice}.bin")[len(phonemes)]
        for phonemes, voice in (("nˈO.", VOICE), ("ɡˌO ˈɑn!", "am_michael"))
    }
    for errors in kokoro_errors(model, styles, PretendCuda() if has_cuda_kernels else "pretend-gpu"):
        assert max(errors.values()) < 0.01, errors
    assert batches[-1] == 2
