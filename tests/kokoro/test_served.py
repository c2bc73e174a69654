"""Kokoro through `sayso serve` and the OpenAI SDK."""

import numpy as np
import openai
import pytest

from sayso_backend.models.kokoro.config import SAMPLE_RATE
from tests.support.servers import started
from tests.support.speech import SENTENCES, word_error_rate


@pytest.fixture
def served(kokoro_home, server):
    return server


def say(server, text, voice="alloy", speed=1.0, **extras):
    reply = server.openai.audio.speech.create(
        model="tts-1-hd",
        input=text,
        voice=voice,
        speed=speed,
        response_format="pcm",
        extra_body={"seed": 1} | extras,
    )
    return np.frombuffer(reply.content, "<i2").astype(np.float32) / 32768


def heard(server, samples, **fields):
    return server.hear(samples, SAMPLE_RATE, "whisper-base", **fields)


def test_whisper_hears_what_was_said(served):
    voices = {"alloy": SENTENCES[3], "ballad": SENTENCES[5], "af_bella(2)+af_sky(1)": SENTENCES[0]}
    guesses = [heard(served, say(served, text, voice)) for voice, text in voices.items()]
    assert word_error_rate(list(voices.values()), guesses) < 0.05, guesses


def test_a_voice_speaks_its_own_language(served):
    assert "buenos días" in heard(served, say(served, "Hola, buenos días a todos.", "ef_dora")).lower()


def test_seeds_and_blends_decide_the_audio(served):
    def hello(voice, seed=1):
        return served.speak("Hi.", "kokoro", voice=voice, seed=seed)[0].tobytes()

    bella = hello("af_bella")
    assert hello("af_bella(1)+af_sky(0)") == bella
    assert hello("af_bella", seed=2) != bella
    assert hello("af_bella+af_sky") != bella


def test_speed_is_true(served):
    usual = len(say(served, SENTENCES[9]))
    for speed in (0.25, 0.8, 1.3, 4):
        assert usual / len(say(served, SENTENCES[9], speed=speed)) == pytest.approx(speed, rel=0.1)


def test_the_shortest_inputs_give_audio(served):
    assert len(say(served, "..."))
    assert len(served.speak(model="kokoro", phoneme_ids=[43])[0])


@pytest.mark.parametrize(
    ("fields", "param", "cause"),
    [
        ({"language": "de"}, "language", "cannot speak 'de'"),
        ({"voice": "af_hart"}, "voice", "af_heart"),
        ({"voice": "af_heart:2"}, "voice", "no speaker '2'"),
    ],
)
def test_refusals_name_their_cause(served, fields, param, cause):
    with pytest.raises(openai.BadRequestError, match=cause.replace("'", ".{1,2}")) as refusal:
        say(served, "Hello.", **fields)
    assert refusal.value.param == param


def test_missing_and_damaged_voices_say_what_to_do(kokoro_home, tmp_path):
    voices = tmp_path / "models" / "kokoro-voices"
    voices.mkdir(parents=True)
    (voices.parent / "kokoro.auto.gguf").symlink_to(kokoro_home / "models" / "kokoro.auto.gguf")
    (voices / "af_sky.bin").write_text("<html>Sign in</html>")
    with started("serve", tmp_path, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "hub")) as server:
        with pytest.raises(openai.APIStatusError, match=f"af_heart.bin could not be .* put it in {voices}"):
            say(server, "Hello.")
        with pytest.raises(openai.APIStatusError, match=r"af_sky\.bin: it has 20 bytes"):
            say(server, "Hello.", "af_sky")
