"""Speech that Whisper skips, sounds that are not speech, and recordings in two languages."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from sayso_backend.capabilities import Segment, Task, Token, Transcript, Word
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.pipelines import coverage
from sayso_backend.pipelines.transcription import Transcription
from sayso_backend.pipelines.window_reader import WindowReader
from sayso_backend.pipelines.windows import Window
from sayso_common.audio.pcm import to_pcm
from sayso_common.audio.silero import FRAME, FRAME_SECONDS
from sayso_proto.v1 import speech_pb2 as pb
from tests.engine.tiny import Phase, write
from tests.support.engines import run
from tests.support.joins import RATE, random_join, shares_kept
from tests.support.speech import SENTENCES, word_error_rate

SPANISH = "Buenos días, quisiera reservar una mesa para cuatro personas esta noche, por favor."
FRENCH = (
    "Bonjour, je voudrais réserver une table pour quatre personnes ce soir, et aussi un taxi pour la gare."
)


def joined(parts, gap):
    return np.concatenate([np.pad(part, (0, round(gap * RATE))) for part in parts])


@pytest.fixture(scope="module")
def say(server):
    return lambda text: server.speak(text, seed=1, sample_rate=RATE)[0]


def test_real_repeats_are_all_written(server, say):
    text = server.hear(joined([say(SENTENCES[3])] * 4, 0.4), RATE, languages=["en"])
    assert text.count("remember") == text.count("before you left") == 4


def test_a_sentence_that_the_prompt_has_is_written_once(server, say):
    audio = joined([say(SENTENCES[11]), say(SENTENCES[12])], 0.4)
    text = server.hear(audio, RATE, languages=["en"], prompt=SENTENCES[11])
    assert word_error_rate(" ".join(SENTENCES[11:13]), text) < 0.2


@pytest.mark.parametrize("seed", range(2))
def test_no_clip_of_a_join_is_lost(server, clips, seed):
    join = random_join(sorted(clips, key=lambda clip: abs(len(clip.text) - 70))[:5], seed)
    text = server.hear(join.samples, RATE, languages=["en"], prompt=join.prompt)
    assert shares_kept([clip.text for clip in join.clips], text).min() >= 0.5


def test_a_cue_opens_with_its_first_word(server, say):
    audio = joined([np.zeros(6 * RATE, np.float32), say(SENTENCES[5])], 0)
    (segment,), _ = server.transcribe(audio, RATE, finest_times=True)
    assert segment.start == pytest.approx(6, abs=0.25)


@pytest.fixture(scope="module")
def say_abroad(kokoro_home, server):
    return lambda text, voice: server.speak(text, "kokoro", voice=voice, seed=1, sample_rate=RATE)[0]


@pytest.mark.parametrize("gap", [0.5, 5])
def test_each_language_is_written_in_its_own(server, say, say_abroad, gap):
    audio = joined([say(SENTENCES[4]), say_abroad(SPANISH, "ef_dora")], gap)
    segments, done = server.transcribe(audio, RATE, "whisper-base", languages=["en", "es"])
    for code, word in [("en", "village"), ("es", "personas")]:
        assert word in "".join(segment.text for segment in segments if segment.language == code)
    assert {each.code for each in done.languages if each.probability > 0.8} == {"en", "es"}


def test_a_greeting_does_not_decide_the_language(server, say, say_abroad):
    _, done = server.transcribe(
        joined([say("Okay."), say_abroad(FRENCH, "ff_siwis")], 4), RATE, "whisper-base"
    )
    assert (done.language, done.language_name) == ("fr", "french")
    assert 0.5 < done.languages[0].probability <= 1


class Deaf:
    window_seconds, languages = 30, {"en": "english"}

    def check_task(self, task):
        pass

    async def listen(self, hold, samples):
        return len(samples) / RATE

    async def write(self, hold, seconds, task, previous):
        return Transcript([], "en", 1, seconds)


def test_what_gives_no_words_is_reported(say, tmp_path):
    speech = say(SENTENCES[5])

    async def audio():
        yield pb.Audio(pcm=to_pcm(np.pad(speech, 5 * RATE)), sample_rate=RATE)

    async def nothing():
        pass

    sent, model = [], Deaf()
    model.groups = [Phase(ModelFile(write(tmp_path / "m.gguf")), "first").group]
    replies = SimpleNamespace(send=sent.append, drained=nothing)
    run(model, Transcription(model, pb.TranscribeSettings(), audio(), replies).run)
    (missed,) = sent[-1].done.untranscribed
    assert (missed.start, missed.end) == pytest.approx((5, 5 + len(speech) / RATE), abs=0.4)


def window(*spans, sure=True):
    """Ten seconds, with speech between these times."""
    times = np.arange(round(10 / FRAME_SECONDS)) * FRAME_SECONDS
    speech = np.any([(start <= times) & (times < end) for start, end in spans], axis=0)
    return Window(0, np.zeros(len(times) * FRAME, np.float32), speech, speech & sure)


@pytest.mark.parametrize(
    ("text", "sure", "no_speech", "logprob", "is_noise"),
    [
        (" Thank you.", False, 0.1, -0.4, True),
        (" Ha ha ha ha!", False, 0.27, -1.0, True),
        (" Thank you.", True, 0.5, -0.9, False),
        (" Hello?", False, 0.1, -0.5, False),
        (" I could not hear all of that.", False, 0.5, -0.9, False),
    ],
)
def test_only_what_both_models_doubt_is_noise(text, sure, no_speech, logprob, is_noise):
    segments = [Segment(1, 2, text, [Token(0, text.encode(), logprob)])]
    transcript = Transcript(segments, "en", 1, 10, avg_logprob=logprob, no_speech_prob=no_speech)
    assert coverage.is_noise(window((1, 2), sure=sure), transcript) == is_noise


def test_a_word_gives_up_the_pause_before_it():
    words = [Word("One.", 0, 2), Word("Two.", 2, 6.5)]
    found = [(word.start, word.end) for word in coverage.words_in_speech(window((1, 2), (6, 6.5)), words)]
    np.testing.assert_allclose(found, [(0.85, 2), (5.85, 6.5)], atol=0.04)


class Misled(Deaf):
    """Given a prompt, it writes the window's last words at its start, and stops."""

    async def write(self, hold, seconds, task, previous):
        text, end = (" last words" * 3, 1) if task.prompt else (" all of the words" * 5, seconds)
        return Transcript([Segment(0, end, text, [])], "en", 1, end)


def test_a_prompted_reading_that_stops_early_is_not_kept():
    reading = WindowReader(Misled(), detects=True, checks=True).read(
        None, window((0, 6)), None, Task(prompt="All")
    )
    assert [part.transcript.segments[0].text for part in asyncio.run(reading)] == [" all of the words" * 5]
