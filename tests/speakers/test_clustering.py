"""Counting and naming people, and giving them words, on made-up vectors and a made-up recogniser."""

from types import SimpleNamespace

import numpy as np
import pytest

from sayso_backend.capabilities import Transcript
from sayso_backend.decoding import recognition
from sayso_backend.pipelines.conversation import Conversation
from sayso_backend.pipelines.speakers.attribution import split
from sayso_backend.pipelines.speakers.clustering import Heard, find_people, unit
from sayso_backend.pipelines.speakers.people import name_people
from sayso_common.audio.pcm import to_pcm
from sayso_proto.v1 import speech_pb2 as pb
from tests.backend.test_recognition import tokens
from tests.support.engines import open_model, run
from tests.support.speakers import RATE
from tests.support.speech import SENTENCES


def voices(counts, strays=0):
    """Each person's vector, and that many noisy windows of each, in random order among strays."""
    random = np.random.default_rng(0)
    people = unit(random.normal(size=(len(counts) + strays, 192)))
    owners = random.permutation(np.repeat(np.arange(len(people)), [*counts, *[1] * strays]))
    vectors = unit(people[owners] + 0.7 * unit(random.normal(size=(len(owners), 192))))
    return people[: len(counts)], Heard(vectors, np.full(len(owners), 2.0), np.arange(len(owners)))


@pytest.mark.parametrize(
    ("counts", "strays"), [([1], 0), ([9, 4], 0), ([80, 50, 30], 3), ([900, 300, 8], 400)]
)
def test_everyone_is_found_and_strays_are_not_people(counts, strays):
    people, heard = voices(counts, strays)
    found = find_people(heard, 1, 100)
    assert len(found) == len(people)
    assert (found @ people.T).max(axis=0).min() > 0.75


@pytest.mark.parametrize(
    ("least", "most", "count"), [(2, 2, 2), (5, 5, 5), (1, 2, 2), (4, 9, 4), (2, 9, 3), (40, 40, 30)]
)
def test_bounds_move_the_cut(least, most, count):
    assert len(find_people(voices([10, 10, 10])[1], least, most)) == count


def test_letters_go_on_past_z_and_pass_over_known_names():
    people, _ = voices([1] * 30)
    names = name_people(people, range(28), {"B": people[5], "Absent": people[29]})
    assert [names[person] for person in (0, 1, 5, 25, 26, 27)] == ["A", "C", "B", "Z", "AA", "AB"]


def test_a_split_segment_keeps_each_word_and_token_once():
    pieces = [b" Caf", b"\xc3", b"\xa9?", b" No", b".", b" No", b"."]
    words = [("Café?", "A"), ("No.", "B"), ("No.", "A")]
    segment = pb.Segment(
        text=b"".join(pieces).decode(),
        tokens=[pb.Token(piece=piece) for piece in pieces],
        words=[pb.Word(text=text, start=at, end=at + 1, speaker=who) for at, (text, who) in enumerate(words)],
    )
    parts = list(split(segment))
    assert [(part.text, part.speaker, part.start) for part in parts] == [
        (" Café?", "A", 0),
        (" No.", "B", 1),
        (" No.", "A", 2),
    ]
    assert all(b"".join(token.piece for token in part.tokens).decode() == part.text for part in parts)


class Untimed:
    """Writes a word for each quarter of a second that it is given."""

    window_seconds, languages, check_task = 30, {"en": "english"}, staticmethod(recognition.refuse)
    groups = ()

    async def listen(self, hold, samples):
        return len(samples) / RATE

    async def write(self, hold, seconds, task, previous):
        found = recognition.segments(tokens(*[" word"] * int(4 * seconds)), seconds, task, "en")
        return Transcript(found, "en", 1, seconds)


def test_a_recogniser_with_no_word_times_hears_one_turn_at_a_time(speakers_home, server):
    parts = [
        server.speak(SENTENCES[4], voice=voice, seed=1, sample_rate=RATE)[0] for voice in ("ash", "alloy")
    ]
    files = [speakers_home / f"models/{name}.auto.gguf" for name in ("pyannote-segmentation", "campplus")]
    diarizer, recogniser, sent = open_model(files[0], companions=(files[1],)), Untimed(), []
    recogniser.groups = diarizer.groups[:1]

    async def audio():
        yield pb.Audio(pcm=to_pcm(np.concatenate(parts)), sample_rate=RATE)

    async def nothing():
        pass

    replies = SimpleNamespace(send=sent.append, drained=nothing)
    run(diarizer, Conversation(recogniser, diarizer, pb.TranscribeSettings(), audio(), replies).run)
    first, second = (each.segment for each in sent if each.HasField("segment"))
    assert (first.speaker, second.speaker) == ("A", "B")
    assert [first.end, second.start] == pytest.approx([len(parts[0]) / RATE] * 2, abs=0.5)
    assert sent[-1].done.output_tokens == len(first.tokens) + len(second.tokens)
