"""Finding the language apart from writing the text: on more speech than a window has, or on less."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, Protocol, runtime_checkable

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.leases import Hold
from sayso_backend.pipelines.windows import Window

_PAUSE_SECONDS = 0.25  # at which the language may change
_LEAST_SPEECH_SECONDS = 1.2  # between two such changes
_SURE = 0.8  # speech whose language is less likely goes with its neighbour


class Detected(NamedTuple):
    code: str
    probability: float


@runtime_checkable
class LanguageDetector(Protocol):
    async def listen(self, hold: Hold, samples: Floats) -> Any: ...

    async def detect_language(self, hold: Hold, heard: Any, candidates: Sequence[str]) -> tuple[str, float]:
        """The likeliest of these, and its probability among them."""


async def detect(hold: Hold, model: LanguageDetector, samples: Floats, candidates: Sequence[str]) -> Detected:
    return Detected(*await model.detect_language(hold, await model.listen(hold, samples), candidates))


async def by_language(
    hold: Hold, model: LanguageDetector, window: Window, candidates: Sequence[str]
) -> list[tuple[Window, Detected | None]]:
    """The window in stretches of one language. None leaves that to the reading."""
    starts = [0]
    for cut in window.pauses(_PAUSE_SECONDS).mean(axis=1).astype(int).tolist():
        if (
            min(side.speech_seconds for side in window.between(starts[-1], cut, None))
            >= _LEAST_SPEECH_SECONDS
        ):
            starts.append(cut)
    if len(starts) == 1:
        return [(window, None)]
    found = [await detect(hold, model, piece.samples, candidates) for piece in window.between(*starts, None)]
    sure = [(start, each) for start, each in zip(starts, found, strict=True) if each.probability >= _SURE]
    runs = [[*run] for _, run in groupby(sure, lambda pair: pair[1].code)]
    if not runs:
        return [(window, None)]
    means = [Detected(run[0][1].code, sum(each.probability for _, each in run) / len(run)) for run in runs]
    stretches = window.between(0, *(run[0][0] for run in runs[1:]), None) if runs[1:] else [window]
    return list(zip(stretches, means, strict=True))
