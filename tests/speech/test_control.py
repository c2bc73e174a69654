"""What SSML and pause marks do to the audio, and the reading route."""

import numpy as np
import pytest

from sayso_proto.v1 import speech_pb2 as pb
from tests.speech.support import audio, post, reading, whole

TEXT = "Tea is ready."


def seconds(server, text, **fields):
    return whole(server, text, **fields)[-1].done.seconds


@pytest.mark.parametrize("speed", [1, 2.5])
def test_a_pause_lasts_as_long_as_it_says_at_any_speed(server, speed):
    short = seconds(server, "Yes. [pause:0.5s] No.", speed=speed)
    ssml = '<speak><break time="1s"/>Yes.<break time="1500ms"/>No.<break time="2s"/></speak>'
    assert seconds(server, ssml, speed=speed) - short == pytest.approx(4, abs=0.06)


@pytest.mark.parametrize(("rate", "factor"), [("50%", 0.5), ("120%", 1.2), ("200%", 2)])
def test_prosody_sets_the_rate(server, rate, factor):
    ssml = f'<speak><prosody rate="{rate}">{TEXT}</prosody></speak>'
    assert audio(whole(server, ssml)) == audio(whole(server, TEXT, speed=factor))


def test_prosody_sets_the_volume_of_its_own_words(server):
    plain, soft = (
        np.frombuffer(audio(whole(server, text)), "<i2").astype(float)
        for text in (f"{TEXT} {TEXT}", f'<speak><prosody volume="-6dB">{TEXT}</prosody> {TEXT}</speak>')
    )
    first = len(audio(whole(server, TEXT))) // 2
    np.testing.assert_allclose(soft[:first], plain[:first] * 10 ** (-6 / 20), atol=1)
    np.testing.assert_array_equal(soft[first:], plain[first:])


def test_literal_text_controls_nothing(server):
    text = '<speak>Yes. [pause:20s] <break time="20s"/><voice name="nobody">No.</voice></speak>'
    assert post(server, "speech", text).status_code == 400
    assert {each["voice"] for each in reading(server, text, literal=True)} == {"en_US-ljspeech-medium"}
    assert seconds(server, "Yes. [pause:20s] No.", literal=True) < 10


def test_faulty_ssml_is_refused_with_its_place(server):
    error = post(server, "speech", "<speak>Yes.\n<s>No.</p></speak>").json()["error"]
    assert error["param"] == "input"
    assert "line 2" in error["message"]


def test_a_reading_shows_what_the_model_is_given_and_loads_no_weights(offline):
    def loads():
        return sum(group.loads for group in offline.groups().values())

    before, text = loads(), 'It is **$3.50**. <speak><phoneme alphabet="ipa" ph="təˈmɑːtəʊ">Tomato</phoneme>'
    first = reading(offline, text.partition(" <")[0])[0]
    assert first.keys() == {"text", "phonemes", "language", "voice"}
    assert first["text"] == "It is three dollars and fifty cents."
    assert "fˈɪfti sˈɛnts" in first["phonemes"]
    request = pb.SynthesizeRequest(model="piper", text=text[text.index("<") :] + "</speak>")
    assert "mˈɑːt" in offline.stub.GetReading(request).sentences[0].phonemes
    assert loads() == before
