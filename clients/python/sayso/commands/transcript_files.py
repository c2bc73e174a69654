"""The files that `sayso transcribe` reads and writes: which they are, and what goes into them."""

import dataclasses
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from sayso.types import Segment, Transcript
from sayso_gateway import documents
from sayso_gateway.cues import Limits, Passage, TimedWord

Format = Literal["text", "srt", "vtt", "json", "rttm"]

SUFFIXES: dict[Format, str] = {"text": ".txt", "srt": ".srt", "vtt": ".vtt", "json": ".json", "rttm": ".rttm"}
# What is taken from a folder. A file that is named is taken whatever it is called.
_RECORDINGS = """3gp aac ac3 aif aifc aiff alaw amr ape asf au avi caf dss eac3 flac flv gsm m2ts m4a m4b m4v
    mka mkv mov mp2 mp3 mp4 mpeg mpg mpga mts mxf oga ogg ogv opus sph ts tta ulaw vob voc w64 wav weba
    webm wma wmv wv"""


@dataclass(frozen=True)
class Job:
    source: Path
    targets: dict[Format, Path]


@dataclass(frozen=True)
class Layout:
    cues: Limits | None  # None makes a cue of each segment
    word_times: bool  # were asked for, and not only fetched for the cues


def _is_recording(name: str) -> bool:
    return Path(name).suffix[1:].lower() in _RECORDINGS.split() and not name.startswith(".")


def _recordings(folder: Path, faults: list[OSError]) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, onerror=faults.append):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(filter(_is_recording, names)))


def plan(
    paths: Sequence[Path], formats: Sequence[Format], folder: Path | None, faults: list[OSError]
) -> list[Job]:
    """Outputs go beside their recordings, or into `folder` under the same subfolders.

    `talk.mp3` gives `talk.srt`, but `talk.mp3.srt` if there is also a `talk.wav`, in this run or not.
    """
    roots = [os.path.abspath(path if path.is_dir() else path.parent) for path in paths]  # noqa: PTH100
    found = (each for path in paths for each in (_recordings(path, faults) if path.is_dir() else [path]))
    sources = {Path(os.path.abspath(source)): source for source in found}  # noqa: PTH100 - links keep their names
    named = Counter((place.parent, place.stem.lower()) for place in sources)

    @cache
    def stems(parent: Path) -> Counter[str]:
        return Counter(path.stem.lower() for path in parent.glob("*") if _is_recording(path.name))

    jobs, root = [], os.path.commonpath(roots)
    for place, source in sources.items():
        stem = place.stem.lower()
        is_shared = max(named[place.parent, stem], stems(place.parent)[stem]) > 1
        name = place.name if is_shared or place.suffix in SUFFIXES.values() else place.stem
        parent = folder / place.parent.relative_to(root) if folder else source.parent
        jobs.append(Job(source, {kind: parent / (name + SUFFIXES[kind]) for kind in formats}))
    return jobs


def render(transcript: Transcript, kind: Format, layout: Layout, source: Path) -> bytes:
    passages = [_passage(segment) for segment in transcript.segments]
    match kind:
        case "text":
            text = documents.text(passages)
        case "srt" | "vtt":
            text = documents.subtitled(passages, kind, layout.cues, transcript.duration)
        case "rttm":
            text = documents.rttm(source.stem, transcript.turns)
        case "json":
            if not layout.word_times:
                bare = tuple(dataclasses.replace(segment, words=()) for segment in transcript.segments)
                transcript = dataclasses.replace(transcript, segments=bare)
            fields = {"language": None} | dataclasses.asdict(transcript, dict_factory=_without_nulls)
            text = json.dumps(fields, ensure_ascii=False, indent=2) + "\n"
    return text.encode(errors="replace")  # a file's name need not be UTF-8


def _without_nulls(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value is not None}


def _passage(segment: Segment) -> Passage:
    words = [TimedWord(word.word, word.start, word.end) for word in segment.words]
    voice = documents.voice_label(segment.speaker, segment.channel)
    return Passage(segment.start, segment.end, segment.text, words, voice, segment.language or "")


def warnings(transcript: Transcript) -> Iterator[str]:
    if cut := transcript.cut_windows:
        yield f"The model ran away in {cut} part(s) of the recording, so words may be missing or repeated."
    if transcript.untranscribed:
        times = ", ".join(f"{each.start:.1f} to {each.end:.1f} s" for each in transcript.untranscribed)
        yield f"Speech was heard, and no words were found, at {times}."
