"""Where each part lies in its chapter, and the silence between them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from sayso.books.book import Chapter, Kind, Passage
from sayso.books.parts import Part
from sayso.captions import Spoken

# Seconds of silence. ACX asks for room at both ends of a chapter, and for no more than 5 s of it.
_OPENING, _CLOSING = 1.0, 2.0
_AFTER: dict[Kind, float] = {"sentences": 0.2, "paragraph": 0.7, "heading": 1.3}
_BEFORE: dict[Kind, float] = {"heading": 1.6, "scene": 2.2}


@dataclass(frozen=True)
class Clip:
    passage: Passage
    part: Part
    start: int  # in samples from the start of the chapter


@dataclass(frozen=True)
class Track:
    """A chapter as sound."""

    title: str
    clips: list[Clip]
    samples: int


def lay_out(chapter: Chapter, part_of: Callable[[Passage], Part], rate: int, speed: float) -> Track:
    clips: list[Clip] = []
    end, pause = 0, 0.0
    for passage in chapter.passages:
        if not (clips and clips[-1].passage.kind == "heading"):
            pause = max(pause, _BEFORE.get(passage.kind, 0))
        if passage.text:
            start = end + round(rate * (pause / speed if clips else _OPENING))
            clips.append(Clip(passage, part_of(passage), start))
            end, pause = start + clips[-1].part.samples(), _AFTER[passage.kind]
    return Track(chapter.title, clips, end + round(rate * _CLOSING))


def pcm(tracks: Sequence[Track]) -> Iterator[bytes]:
    """One part at a time, however long the book."""
    for track in tracks:
        end = 0
        for clip in track.clips:
            yield bytes(2 * (clip.start - end)) + (audio := clip.part.pcm())
            end = clip.start + len(audio) // 2
        yield bytes(2 * (track.samples - end))


def spoken(tracks: Sequence[Track], rate: int) -> Iterator[Spoken]:
    """Each passage, with its words' times counted from the start of the first track."""
    position = 0
    for track in tracks:
        for clip in track.clips:
            shift = (position + clip.start) / rate
            words = [
                replace(word, start=word.start + shift, end=word.end + shift) for word in clip.part.words()
            ]
            yield Spoken(clip.passage.text, words, clip.passage.literal)
        position += track.samples
