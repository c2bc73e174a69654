import subprocess

import numpy as np
import pytest

from tests.gateway.harness import refusal


@pytest.mark.parametrize(("law", "media_type"), [("mulaw", "audio/pcmu"), ("alaw", "audio/pcma")])
def test_a_law_is_the_same_speech_in_a_byte_a_sample_at_8_khz(gateway, law, media_type):
    reply = gateway.speak(response_format=law)
    plain = np.frombuffer(gateway.speak(response_format="pcm", sample_rate=8000).content, "<i2")
    command = ["ffmpeg", "-f", law, "-ar", "8000", "-i", "-", "-f", "s16le", "-"]
    expanded = subprocess.run(command, input=reply.content, capture_output=True, check=True).stdout
    assert reply.headers["content-type"] == media_type
    np.testing.assert_allclose(np.frombuffer(expanded, "<i2"), plain, rtol=1 / 16, atol=16)


def test_a_law_names_another_rate_and_takes_no_bitrate(gateway):
    reply = gateway.speak(response_format="alaw", sample_rate=16000)
    assert reply.headers["content-type"] == "audio/pcma;rate=16000"
    refusal(gateway.speak(response_format="mulaw", bitrate="64k"), 400, "bitrate")
