"""Audio as base64 inside JSON is found by the body's structure, whatever its size."""

import base64
import json

import numpy as np
import pytest

from tests.gateway.harness import refusal
from tests.gateway.media import wav

DECOY = {"input_audio": {"data": "UklGRg=="}}
LAYOUTS = {
    "a decoy in another object": lambda data: json.dumps({"extra": DECOY, "input_audio": {"data": data}}),
    "an object before it": lambda data: json.dumps({"input_audio": {"tags": {"data": "x"}, "data": data}}),
    "an escaped key": lambda data: '{"input\\u005faudio": {"data"' + " " * 500 + f': "{data}"}}}}',
    "raw line breaks": lambda data: f'{{"input_audio": {{"data": "{data[:76]}\n{data[76:]}\n"}}}}',
}


def post(gateway, body):
    return gateway.post("/v1/audio/translations", content=body, headers={"content-type": "application/json"})


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("length", [8_000, 393_180, 900_000])  # The second ends at about 1 MiB.
def test_the_audio_is_found(gateway, layout, length):
    samples = np.random.default_rng(0).uniform(-0.9, 0.9, length)
    reply = post(gateway, LAYOUTS[layout](base64.b64encode(wav(samples)).decode()))
    np.testing.assert_allclose(gateway.backend_audio(reply), samples, atol=1e-4)


def test_bodies_without_whole_audio_are_refused(gateway):
    refusal(post(gateway, json.dumps({"extra": DECOY})), 400, "file")
    refusal(post(gateway, json.dumps({"prompt": "A" * 3_000_000, **DECOY})), 400, "input_audio")
    assert "JSON" in refusal(post(gateway, '{"input_audio": {"data": "' + "A" * 2_000_000), 400)["message"]
