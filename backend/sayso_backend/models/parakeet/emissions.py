"""What a head makes of the encoder's output."""

from dataclasses import dataclass, field

import numpy as np

from sayso_backend.capabilities import DraftCounts
from sayso_backend.engine.dtypes import Floats


@dataclass
class Emission:
    token: int
    logprob: float
    start: int  # positions of the encoder
    end: int


@dataclass
class Decoded:
    emissions: list[Emission] = field(default_factory=list)
    cut: bool = False
    drafts: DraftCounts = field(default_factory=DraftCounts)


def best_logprob(logits: Floats) -> float:
    return -float(np.log(np.exp(logits - logits.max()).sum()))
