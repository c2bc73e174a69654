"""What a model that tells speakers apart can do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from sayso_backend.capabilities.model import Model
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.leases import Hold


@dataclass(frozen=True)
class Voices:
    """Probabilities in one window. A voice's number means nothing in another."""

    each: Floats  # (frames, voices): that this one speaks
    at_least: Floats  # (frames, 2): that anyone does, and that two do


@runtime_checkable
class Diarizer(Model, Protocol):
    window_samples: int
    frame_samples: int  # from one frame to the next
    first_frame: int  # the sample of its window at which the first frame starts
    most_windows: int  # in one call
    clip_samples: int  # the most that `embed` reads

    async def segment(self, hold: Hold, windows: Sequence[Floats]) -> list[Voices]: ...

    async def embed(self, hold: Hold, samples: Floats) -> Floats:
        """A vector of length 1. Those of one voice point the same way."""
