"""Broadcast cues: the limits hold for any speech, and the breaks fall where a reader wants them."""

import html
import random
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso_gateway import subtitles
from sayso_gateway.cues import Limits, Passage, TimedWord, broadcast_cues
from tests.gateway.harness import refusal
from tests.gateway.test_subtitles import TEXTS, TIMES, visible
from tests.support.speech import SENTENCES


def spoken(text, start=0.0, pace=0.06, **fields):
    """`pace` is seconds a character."""
    words = [
        TimedWord(w[0], start + w.start() * pace, start + w.end() * pace) for w in re.finditer(r"\S+", text)
    ]
    return Passage(start, words[-1].end, text, words, **fields)


def check_limits(cues, passages, width, most_lines):
    for cue in cues:
        assert 0 < len(cue.lines) <= most_lines
        assert max(len(line) for line in (cue.label + cue.lines[0], *cue.lines[1:])) <= width
        assert 0 < cue.end - cue.start <= 7 + 1e-6
    assert all(cue.end <= following.start for cue, following in pairwise(cues))
    for speaker in {passage.speaker for passage in passages}:
        shown = "".join(line for cue in cues if cue.speaker == speaker for line in cue.lines)
        assert visible(shown) == visible("".join(p.text for p in passages if p.speaker == speaker))


@pytest.mark.parametrize("seed", range(10))
def test_a_conversation_is_fit_to_broadcast(seed):
    draw, passages, now = random.Random(seed), [], 0.0
    for _ in range(40):
        text = draw.choice(
            [*SENTENCES, "Yes.", "No, never.", " ".join(draw.sample(SENTENCES, 3)).replace(".", "")]
        )
        passages.append(spoken(text, now, draw.uniform(0.045, 0.13), speaker=draw.choice("AAB")))
        now = passages[-1].end + draw.choice([0.1, 0.1, 0.4, 1, 5])
    cues = broadcast_cues(passages, Limits())
    check_limits(cues, passages, 42, 2)
    words = iter(word for passage in passages for word in passage.words)
    offsets = []
    for cue in cues:
        own = [next(words) for _ in " ".join(cue.lines).split()]
        assert " ".join(cue.lines).split() == [word.text for word in own]
        assert cue.end - cue.start >= 1 - 1e-6 or cue.start - own[0].start > 0.3
        assert cue.end >= own[-1].end - 1e-6
        offsets.append(cue.start - own[0].start)
    assert -0.251 < min(offsets) <= max(offsets) < 1.001
    brief = [cue.end - cue.start < 1 + 1e-6 for cue in cues]
    for index, offset in enumerate(offsets):  # only to give a cue its second does one leave its words
        assert offset == 0 or brief[index if offset < 0 else index - 1]


PASSAGES = st.builds(
    Passage,
    TIMES,
    TIMES,
    TEXTS | st.sampled_from([*SENTENCES, "x" * 99, "Quoi ? Déjà !", "今日は東京に行きます。" * 3]),
    st.lists(st.builds(TimedWord, st.sampled_from(["the", "-", "x", "東京", ""]), TIMES, TIMES), max_size=3),
    st.sampled_from(["", "A", "a very long name " * 5 + "indeed"]),
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(PASSAGES, max_size=5), st.integers(8, 50), st.integers(1, 3))
def test_the_limits_hold_for_any_text_and_any_times(passages, width, most_lines):
    check_limits(broadcast_cues(passages, Limits(width, most_lines)), passages, width, most_lines)


def test_breaks_follow_the_sense():
    text = "We asked Mr. Hale about the boats. " + SENTENCES[4] + " " + SENTENCES[10]
    assert [cue.lines for cue in broadcast_cues([spoken(text)], Limits())] == [
        ("We asked Mr. Hale about the boats.",),
        ("After the storm had passed,",),
        ("the village counted its boats", "and found that none was missing."),
        ("The committee met on Thursday", "to discuss the budget,"),
        ("but reached no agreement", "on the new library."),
    ]


def test_quick_speech_is_lengthened_into_silence_but_not_past_the_next_words():
    passages = [spoken(SENTENCES[0], start, 0.03) for start in (6, 7.5, 20)]
    times = [(cue.start, cue.end) for cue in broadcast_cues(passages, Limits(), duration=21.5)]
    assert times == [(6, 7.5), (7.5, 9.5), (20, 21.5)]


@pytest.mark.parametrize(
    ("text", "width"),
    [
        ("今天我去北京，明天他从上海回来看望他的父母。", 16),
        ("今日は東京に行って、ゆっくり買い物をします。", 13),
    ],
)
def test_chinese_and_japanese_have_their_own_widths(text, width):
    passages = [Passage(0, 12, text * 3)]
    cues = broadcast_cues(passages, Limits())
    check_limits(cues, passages, width, 2)
    assert not any(line[0] in "，。、っ" or " " in line for cue in cues for line in cue.lines)
    assert all(cue.lines[-1].endswith("。") for cue in cues)


def test_two_who_talk_at_once_share_the_time():
    passages = [spoken(SENTENCES[0], 1, 0.1, speaker="A"), spoken(SENTENCES[5], 1, 0.1, speaker="B")]
    first, second = broadcast_cues(passages, Limits())
    assert (first.start, first.end, second.start, second.end) == pytest.approx((1, 2.55, 2.55, 5))


@pytest.mark.parametrize("name", ["<b>Al</b>", "Al--", "A\n\n2\n--> B", "{\\an8}&amp;"])
def test_names_stay_text(name):
    cues = broadcast_cues([spoken("Hello.", speaker=name)], Limits())
    _, _, line = subtitles.srt(cues).strip().split("\n")
    assert visible(line) == visible(name + ":Hello.")
    assert not re.search(r"-->|</?[a-z]|\{\\", line)
    _, _, _, line = subtitles.vtt(cues).strip().split("\n")
    assert "-->" not in line
    assert visible(html.unescape(re.fullmatch("<v ([^<>]+)>Hello.", line)[1])) == visible(name)


def test_an_edited_transcript_is_laid_out_again(gateway):
    words = [{"word": "Hello", "start": 1, "end": 1.5}, {"word": "there.", "start": 9, "end": 9.5}]
    segments = [{"start": 1, "end": 9.5, "text": " Hello there.", "speaker": "Dr <X>", "words": words}]

    def post(**fields):
        return gateway.post("/v1/audio/subtitles", json={"segments": segments, **fields})

    assert post(response_format="text").text == "Dr <X>: Hello there.\n"
    assert post(response_format="vtt").text.endswith("09.000 --> 00:00:10.000\n<v Dr &lt;X&gt;>there.\n\n")
    assert post(cues="segments").text == "1\n00:00:01,000 --> 00:00:09,500\nDr <\u2060X>: Hello there.\n\n"
    refusal(post(max_lines=0), 400, "max_lines")
    refusal(post(segments=[{"start": -1}]), 400, "segments")
