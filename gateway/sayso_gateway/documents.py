"""A transcript as a file to publish. The gateway and `sayso transcribe` both write theirs here."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal, Protocol

from sayso_gateway import subtitles
from sayso_gateway.cues import Cue, Limits, Passage, broadcast_cues, one_line


class Turn(Protocol):
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...
    @property
    def speaker(self) -> str: ...
    @property
    def channel(self) -> int | None: ...


def voice_label(speaker: str | None, channel: int | None) -> str:
    return speaker or ("" if channel is None else f"Channel {channel}")


def text(passages: Sequence[Passage]) -> str:
    """Running text, or with speakers a line for each turn."""
    if not any(passage.speaker for passage in passages):
        whole = "".join(passage.text for passage in passages).strip()
        return whole and whole + "\n"
    turns = groupby(passages, lambda passage: passage.speaker)
    return "".join(f"{one_line(who)}: {one_line(''.join(p.text for p in own))}\n" for who, own in turns)


def subtitled(
    passages: Iterable[Passage],
    kind: Literal["srt", "vtt"],
    limits: Limits | None,
    duration: float = math.inf,
) -> str:
    """With no limits, each passage is a cue."""
    if limits:
        cues = broadcast_cues(passages, limits, duration)
    else:
        cues = [Cue.whole(each.start, each.end, each.text, each.speaker) for each in passages]
    return subtitles.srt(cues) if kind == "srt" else subtitles.vtt(cues)


def rttm(recording: str, turns: Iterable[Turn]) -> str:
    """NIST's format, whose fields cannot hold blanks and whose channels count from 1."""

    def field(name: str) -> str:
        return one_line(name).replace(" ", "_") or "audio"

    return "".join(
        f"SPEAKER {field(recording)} {(turn.channel or 0) + 1} {turn.start:.3f} {turn.end - turn.start:.3f}"
        f" <NA> <NA> {field(turn.speaker)} <NA> <NA>\n"
        for turn in turns
    )
