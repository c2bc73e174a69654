"""When each written word is spoken."""

from base64 import b64decode
from itertools import pairwise

import numpy as np
import pytest

from tests.speech.support import audio, events, post, whole, words

MARKED = "# Café 😀\r\n\r\nIt costs **$3.50** at [the shop](https://example.com), Dr. Lee. [pause:1s] Go!"
WRITTEN = ["Café", "It", "costs", "$3.50", "at", "the", "shop", "Dr.", "Lee", "Go"]


def test_events_carry_the_words_as_they_were_written(server):
    made = events(server, MARKED, word_times=True, response_format="mp3")
    timed = [word for event in made for word in event.get("words", ())]
    assert {event["type"] for event in made} == {"speech.audio.delta", "speech.audio.done"}
    assert [word["word"].rstrip(".") for word in timed] == [word.rstrip(".") for word in WRITTEN]
    assert all(MARKED[word["offset"] :][: word["length"]] == word["word"] for word in timed)
    assert all(a["start"] < a["end"] <= b["start"] for a, b in pairwise(timed))


def test_they_change_no_audio_and_come_only_when_asked_for(server):
    plain, timed = (events(server, "It is 5. Go!", word_times=asked) for asked in (False, True))
    assert not any("words" in event for event in plain)
    assert [b64decode(e.get("audio", "")) for e in plain] == [b64decode(e.get("audio", "")) for e in timed]
    assert post(server, "speech", "Go!", word_times=True).json()["error"]["param"] == "word_times"


@pytest.mark.parametrize(("speed", "rate"), [(1, 0), (0.4, 8000), (3, 48000)])
def test_times_follow_the_audio_through_speed_and_pauses(server, speed, rate):
    text = '<speak>Dogs.<break time="2s"/><prosody rate="70%">Bark.</prosody><break time="1s"/>Dig.</speak>'
    replies = whole(server, text, word_times=True, speed=speed, sample_rate=rate)
    level = np.abs(np.frombuffer(audio(replies), "<i2").astype(float))
    loud = np.flatnonzero(level > level.max() / 10) / replies[0].audio.sample_rate
    onsets = loud[np.diff(loud, prepend=-1) > 0.9]
    assert [word.start for word in words(replies)] == pytest.approx(list(onsets), abs=0.03 + 0.12 / speed)


def test_a_sentence_of_several_runs_keeps_each_word_once(server):
    text = " ".join(["strengths"] * 29) + " 777777777777 777777777777."
    assert [word.word for word in words(whole(server, text, word_times=True, speed=1.5))] == text[:-1].split()
