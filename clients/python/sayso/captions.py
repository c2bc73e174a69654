"""Subtitles and lists of word times for speech, from the words that the server timed."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sayso.types import SpokenWord
from sayso_gateway import subtitles
from sayso_gateway.cues import Limits, Passage, TimedWord, broadcast_cues

# What may lie between two spoken words, and is not punctuation: tags, pauses, link targets, emphasis.
_MARKUP = re.compile(r"(?m)<[^<>]*>|\[pause:[^\[\]]*\]|\]\([^()]*\)|!\[|^ *[-+>] |&#?\w+;|[][*_#`~|\\]")


@dataclass(frozen=True)
class Spoken:
    """A request's text, and the words that lie in it."""

    text: str
    words: Sequence[SpokenWord]
    literal: bool = False


def captions(speech: Iterable[Spoken], kind: str, seconds: float) -> str:
    """`kind` is `srt`, `vtt` or `json`. `seconds` is the length of the speech."""
    if kind == "json":
        words = [vars(word) | _rounded(word) for each in speech for word in each.words]
        return json.dumps({"words": words}, ensure_ascii=False) + "\n"
    cues = broadcast_cues([passage for each in speech for passage in _paragraphs(each)], Limits(), seconds)
    return subtitles.srt(cues) if kind == "srt" else subtitles.vtt(cues)


def _rounded(word: SpokenWord) -> dict[str, float]:
    return {"start": round(word.start, 3), "end": round(word.end, 3)}


def _paragraphs(spoken: Spoken) -> Iterator[Passage]:
    """The words as they were written, with the punctuation between them."""
    edges = [0, *(edge for word in spoken.words for edge in (word.offset, word.offset + word.length)), None]
    gaps = [spoken.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    if not spoken.literal:
        gaps = [re.sub(r"\w+", "", _MARKUP.sub("", gap)) for gap in gaps]
    breaks = [index for index in range(1, len(spoken.words)) if "\n\n" in gaps[index]]
    for first, end in pairwise([0, *breaks, len(spoken.words)] if spoken.words else []):
        words, after = spoken.words[first:end], gaps[first + 1 : end + 1]
        text = "".join(word.word + gap.partition("\n\n")[0] for word, gap in zip(words, after, strict=True))
        times = [TimedWord(word.word, word.start, word.end) for word in words]
        text = gaps[first].rpartition("\n\n")[2] + text
        yield Passage(words[0].start, words[-1].end, text, times, opens_cue=True)
