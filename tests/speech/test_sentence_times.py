"""Families without durations. The models have random weights, so only how they are served is real."""

import pytest

from tests.qwen3_tts.checkpoint import write_checkpoint
from tests.speech.support import Stream, audio, reading, whole, words
from tests.support.servers import started

TEXT = "😀 One **fish**. [pause:1s] Two fish.\n\nRed fish."


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home, kinds = tmp_path_factory.mktemp("sentence-times"), ("custom_voice", "voice_design")
    for kind in kinds:
        write_checkpoint(home / kind, kind=kind, max_new_tokens=6)
    with started("serve", home, "--models", ",".join(f"{kind}={home / kind}" for kind in kinds)) as server:
        yield server


def test_each_sentence_has_a_span_whole_or_in_pieces(served):
    fields = {"model": "custom_voice", "word_times": True}
    replies, streamed = whole(served, TEXT, **fields), Stream(served, **fields).finish(TEXT)
    first, second, third = spans = words(replies)
    assert [span.word for span in spans] == ["One **fish", "Two fish", "Red fish"]
    assert [second.start - first.end, third.start - second.end] == pytest.approx([1, 0.7], abs=0.002)
    assert (first.start, third.end) == pytest.approx((0, replies[-1].done.seconds), abs=0.001)
    assert (audio(streamed), words(streamed)) == (audio(replies), spans)
    assert [each["phonemes"] for each in reading(served, TEXT, model="custom_voice")] == [""] * 3


def test_an_invented_voice_says_sentences_together_up_to_a_pause(served):
    replies = whole(served, TEXT, model="voice_design", instructions="Low.", word_times=True)
    assert [span.word for span in words(replies)] == ["One **fish", "Two fish.\n\nRed fish"]
