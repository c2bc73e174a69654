import gc

import av.filter
import httpx
import numpy as np
import pytest

from sayso_backend.pipelines.loudness import Leveller
from sayso_proto.v1 import speech_pb2 as pb
from tests.support.loudness import levels

TEXT = "Stop! Nobody in the village had ever seen so large a ship, nor had anyone there wished to. Why?"


def measured(samples, rate):
    return levels(samples.tobytes(), "-f", "f32le", "-ar", str(rate))


@pytest.mark.parametrize(
    ("text", "fields", "ceiling"),
    [
        (TEXT, {"loudness": -14, "sample_rate": 8000}, -1.5),
        (TEXT, {"loudness": -20, "speed": 3}, -3.5),
        ("Yes, sir.", {"loudness": -18, "true_peak": -7}, -7),
        ("Yes, sir.", {"loudness": -36}, -3.5),
    ],
)
def test_speech_is_on_target_and_no_sample_moves(server, text, fields, ceiling):
    samples, rate = server.speak(text, seed=1, **fields)
    plain, _ = server.speak(text, seed=1, **fields | {"loudness": None, "true_peak": None})
    found = measured(samples, rate)
    assert found.loudness == pytest.approx(fields["loudness"], abs=0.7)
    assert found.true_peak <= ceiling
    assert len(samples) == len(plain)
    assert np.corrcoef(samples, plain)[0, 1] > 0.9


def test_an_mp3_over_http(server):
    fields = {"input": TEXT, "loudness": -16, "seed": 1}
    found = levels(
        httpx.post(f"{server.url}/v1/audio/speech", json=fields, timeout=60, trust_env=False).content
    )
    assert found.loudness == pytest.approx(-16, abs=1)
    assert found.true_peak < -1


def tone(seconds, height=0.05):
    return (height * np.sin(np.arange(seconds * 16000) / 4)).astype(np.float32)


def test_a_sentence_is_released_at_its_end_and_keeps_its_volume():
    leveller = Leveller(16000, pb.SynthesizeRequest(loudness=-23))
    usual, soft = (
        np.concatenate([leveller.level(tone(2), volume), leveller.settle()]) for volume in (1, 0.5)
    )
    assert len(usual) > 2 * 16000 - 200
    assert measured(usual, 16000).loudness == pytest.approx(-23, abs=0.2)
    assert measured(soft, 16000).loudness == pytest.approx(-29, abs=0.3)


def test_faint_noise_is_not_raised_to_the_target():
    leveller = Leveller(16000, pb.SynthesizeRequest(loudness=-16))
    assert np.abs(np.concatenate([leveller.level(tone(5, 1e-4)), leveller.flush()])).max() < 2e-4


def test_filters_are_freed_without_a_collection():
    def graphs():
        return sum(type(each) is av.filter.Graph for each in gc.get_objects())

    gc.disable()
    try:
        before = graphs()
        Leveller(16000, pb.SynthesizeRequest(loudness=-16)).level(tone(5))
        assert graphs() == before
    finally:
        gc.enable()
