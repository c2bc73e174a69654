"""What every recogniser gets from the pipeline and from `decoding/recognition.py`."""

from types import SimpleNamespace

import numpy as np
import pytest

from sayso_backend.capabilities import Task, Token, Transcript
from sayso_backend.decoding import recognition
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.errors import InvalidRequest
from sayso_backend.pipelines.transcription import Transcription
from sayso_proto.v1 import speech_pb2 as pb
from tests.engine.tiny import Phase, write
from tests.support.engines import run
from tests.support.speech import SENTENCES

RATE = 16000


def tokens(*pieces):
    return [
        Token(index, piece if isinstance(piece, bytes) else piece.encode(), -0.5)
        for index, piece in enumerate(pieces)
    ]


def test_timed_tokens_become_sentences_that_keep_every_token():
    written = tokens("He", "llo", ".", " ", "Caf", b"\xc3", b"\xa9", " au", " lait")
    starts = [0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 3.0, 3.2]
    found = recognition.segments(written, 4, Task(word_times=True), "fr", [(at, at + 0.2) for at in starts])
    assert [segment.text for segment in found] == [" Hello.", " Café", " au lait"]
    assert [token for segment in found for token in segment.tokens] == written
    assert [(word.text, word.start) for word in found[2].words] == [("au", 3.0), ("lait", 3.2)]
    assert (found[1].start, found[1].end) == (0.8, pytest.approx(1.4))


def test_unpunctuated_speech_still_fits_subtitles():
    found = recognition.segments(
        tokens(*[" word"] * 100), 50, Task(), "en", [(n / 2, n / 2 + 0.5) for n in range(100)]
    )
    assert [segment.end - segment.start for segment in found] == [10] * 5


@pytest.mark.parametrize(("language", "text"), [("en", " One two."), ("zh", "One two.")])
def test_untimed_tokens_become_one_segment(language, text):
    (segment,) = recognition.segments(tokens("One", " two", "."), 7, Task(), language)
    assert (segment.start, segment.end, segment.text) == (0, 7, text)
    assert recognition.segments(tokens(" "), 7, Task(), language) == []


def test_a_model_says_what_it_cannot_do():
    recognition.refuse(Task(word_times=True), word_times=False)
    with pytest.raises(InvalidRequest, match="no word times"):
        recognition.refuse(Task(word_times=True))
    with pytest.raises(InvalidRequest, match="cannot translate"):
        recognition.refuse(Task(translate=True), word_times=False)


class RunsAway:
    """Reaches its cap on any window longer than it can bear."""

    window_seconds = 60

    def __init__(self, bearable, groups):
        self.bearable, self.languages, self.groups = bearable, {"en": "english"}, groups

    def check_task(self, task):
        pass

    async def listen(self, hold, samples):
        return len(samples) / RATE

    async def write(self, hold, seconds, task, previous):
        found = recognition.segments(tokens("word"), seconds, task, "en")
        return Transcript(found, "en", 1, seconds, cut=seconds > self.bearable)


@pytest.mark.parametrize("bearable", [60, 15, 1])
def test_a_window_that_is_cut_is_halved_and_otherwise_reported(bearable, tmp_path):
    async def audio():
        noise = np.random.default_rng(0).integers(-3000, 3000, 50 * RATE).astype("<i2")
        yield pb.Audio(pcm=noise.tobytes(), sample_rate=RATE)

    async def nothing():
        pass

    sent, model = [], RunsAway(bearable, [Phase(ModelFile(write(tmp_path / "m.gguf")), "first").group])
    settings = pb.TranscribeSettings(voice_activity=pb.VoiceActivity(disabled=True))
    pipeline = Transcription(model, settings, audio(), SimpleNamespace(send=sent.append, drained=nothing))
    run(model, pipeline.run)
    spans = np.array([(each.segment.start, each.segment.end) for each in sent if each.HasField("segment")])
    np.testing.assert_allclose([0, *spans[:, 1]], [*spans[:, 0], 50])
    assert np.diff(spans).max() <= max(bearable, 6)
    assert (len(spans) == 1) == (bearable == 60)
    assert sent[-1].done.cut_windows == (len(spans) if bearable == 1 else 0)


def test_a_request_can_lower_the_window(server):
    speech, rate = server.speak(" ".join(SENTENCES[:4]), voice="ash", seed=0)
    windows = [
        {segment.window_start for segment in server.transcribe(speech, rate, max_window_seconds=limit)[0]}
        for limit in (0, 6)
    ]
    assert len(windows[0]) == 1
    assert len(windows[1]) >= len(speech) / rate / 6
