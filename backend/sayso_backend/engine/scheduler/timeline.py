"""Where one request's time went."""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from sayso_backend.engine.group import WeightGroup

Activity = Literal["queue", "load", "prefill", "generate", "decode"]
_MOST_SPANS = 512


@dataclass(frozen=True)
class Span:
    activity: Activity
    group: str
    start: float  # time.monotonic()
    end: float


class Timeline:
    """Totals, and the first spans."""

    def __init__(self) -> None:
        self.totals: defaultdict[Activity, float] = defaultdict(float)
        self.spans: list[Span] = []
        self.prefill: Literal["cached", "computed"] = "computed"
        self.positions_reused = 0  # of prompts, restored from the prefill cache
        self.positions_computed = 0
        self.steps_shared = 0  # taken in a batch

    def add_prompt(self, reused: int, computed: int) -> None:
        """A request counts as cached only while nothing of its prompts has had to be computed."""
        self.positions_reused += reused
        self.positions_computed += computed
        self.prefill = "computed" if self.positions_computed else "cached"

    def add(self, activity: Activity, group: WeightGroup, start: float) -> None:
        """Record a span that ends now."""
        span = Span(activity, group.name, start, time.monotonic())
        self.totals[activity] += span.end - start
        if len(self.spans) < _MOST_SPANS:
            self.spans.append(span)
