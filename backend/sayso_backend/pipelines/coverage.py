"""Comparing a window's text with where voice detection heard speech."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from sayso_backend.capabilities import Segment, Transcript, Word
from sayso_backend.pipelines.windows import Window
from sayso_common.audio.silero import FRAME_SECONDS

# Rates, in letters a second of speech. People speak about 18.
_SLOWEST_WORDS, _SLOWEST_SEGMENTS = 7, 3  # a segment's letters may lie anywhere within it
_FULL, _FASTEST = 16, 28
_GAP_SECONDS = 0.9  # of speech that even so slow a rate leaves with no letters
_PAUSE_SECONDS = 0.25
_SURE_OF_GAP, _SURE_OF_WORDS = 0.3, 0.5  # shares of the speech of which the detector is sure
_FEW_WORDS = 4
_DETECTION_LAG_SECONDS = 0.15  # a word may begin this long before it is detected as speech
# What Whisper writes for sounds that are not speech, having learnt from videos' subtitles.
_STOCK = re.compile(r"(thank you( very much| so much)?|thanks?( you)? for watching|you|bye|ha| )+")


def letters(text: str) -> int:
    """About how long it takes to say, in letters and spaces of English."""
    return len(text.split()) + sum(map(_weight, text))


@lru_cache(4096)
def _weight(character: str) -> int:
    if not (character.isalnum() or unicodedata.category(character)[0] == "M"):
        return 0
    return 5 if character.isdigit() else 3 if unicodedata.east_asian_width(character) == "W" else 1


def _frames(span: Segment | Word) -> slice:
    return slice(int(span.start / FRAME_SECONDS), int(span.end / FRAME_SECONDS) + 1)


def find_gap(window: Window, segments: Sequence[Segment]) -> tuple[int, int] | None:
    """The frames with the most speech that the text does not account for, if that is enough to be a loss."""
    owed = window.speech * FRAME_SECONDS
    for segment in segments:
        spans: Sequence[Segment | Word] = segment.words or [segment]
        for span in spans:
            speech = window.speech[_frames(span)]
            seconds = letters(span.text) / (_SLOWEST_WORDS if segment.words else _SLOWEST_SEGMENTS)
            owed[_frames(span)] -= seconds * speech / max(1, speech.sum())
    total = np.concatenate([[0], owed.cumsum()])
    end = int((total - np.minimum.accumulate(total)).argmax())
    start = end - int(total[end::-1].argmin())
    is_loss = total[end] - total[start] > _GAP_SECONDS and window.sureness(start, end) > _SURE_OF_GAP
    return (start, end) if is_loss else None


def needs_word_times(window: Window, prompted: bool, segments: Sequence[Segment]) -> bool:
    """Whisper stretches a segment over a sentence that it skips. Only its words' times show that."""
    pauses = window.pauses(_PAUSE_SECONDS).mean(axis=1)
    for segment in segments:
        frames = _frames(segment)
        is_thin = letters(segment.text) < _FULL * window.speech[frames].sum() * FRAME_SECONDS
        before = [window.speech[frames.start : int(pause)].sum() for pause in pauses if pause < frames.stop]
        least = _GAP_SECONDS / FRAME_SECONDS
        if (is_thin or prompted) and any(
            least < each < window.speech[frames].sum() - least for each in before
        ):
            return bool(window.sure.any())
    return find_gap(window, segments) is not None


def is_crowded(window: Window, segments: Sequence[Segment]) -> bool:
    """Whether a segment says more than could have been said in it, as when a model copies its prompt."""
    return any(
        letters(segment.text) > _FASTEST * (window.speech[_frames(segment)].sum() * FRAME_SECONDS + 0.5)
        for segment in segments
    )


def is_noise(window: Window, transcript: Transcript) -> bool:
    """A few doubtful words, for a sound that the detector doubts too."""
    if (sureness := window.sureness(0, len(window.speech))) > _SURE_OF_WORDS:
        return False
    words = re.findall(r"\w+", "".join(segment.text for segment in transcript.segments).lower())
    if not 0 < len(set(words)) <= _FEW_WORDS:
        return False
    is_doubtful = transcript.no_speech_prob > max(0.2, 1 + transcript.avg_logprob)
    return is_doubtful or (sureness < _SURE_OF_GAP and bool(_STOCK.fullmatch(" ".join(words))))


def words_in_speech(window: Window, words: Sequence[Word]) -> Iterator[Word]:
    """Alignment gives a pause to a word beside it. The word keeps the side that has more of its speech."""
    if not words:
        return
    pauses = (
        window.pauses(_PAUSE_SECONDS, edges=True) * FRAME_SECONDS - [0, _DETECTION_LAG_SECONDS]
    ).tolist()
    for word in words:
        start, end = word.start, word.end
        for opens, closes in pauses:
            if opens < end and start < closes and not opens <= start <= end <= closes:
                start, end = (closes, end) if end - closes >= opens - start else (start, opens)
        yield Word(word.text, start, end)
