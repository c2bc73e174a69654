"""Every metric, under its Prometheus name."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Measure:
    """A histogram if it has buckets, a counter if its name ends in `_total`, or else a gauge."""

    name: str
    about: str
    labels: tuple[str, ...]
    buckets: tuple[float, ...] = ()

    @property
    def is_counter(self) -> bool:
        return self.name.endswith("_total")


Reading = tuple[Measure, float, tuple[str, ...]]


_STEPS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)

REQUESTS = Measure("sayso_requests_total", "Requests that have ended.", ("operation", "status"))
FIRST_AUDIO = Measure(
    "sayso_first_audio_seconds", "Time from a call to its first audio.", ("model",), (*_STEPS, 30, 60)
)
REAL_TIME_FACTOR = Measure(
    "sayso_real_time_factor", "A finished call's time over its audio's length.", ("model",), _STEPS
)
AUDIO = Measure("sayso_audio_seconds_total", "Audio spoken or transcribed.", ("model",))
CACHE_HITS = Measure("sayso_cache_hits_total", "Requests that a cache spared work.", ("model", "cache"))
CACHE_MISSES = Measure("sayso_cache_misses_total", "Requests that it did not.", ("model", "cache"))
DRAFTS = (
    Measure("sayso_drafted_tokens_total", "Tokens that speculative decoding proposed.", ("model",)),
    Measure("sayso_accepted_tokens_total", "Drafted tokens that the model agreed with.", ("model",)),
    Measure("sayso_replayed_tokens_total", "Tokens run again after a deep rejection.", ("model",)),
)
EVENTS = (REQUESTS, FIRST_AUDIO, REAL_TIME_FACTOR, AUDIO, CACHE_HITS, CACHE_MISSES, *DRAFTS)

_GROUP = ("backend", "model", "group")
UP = Measure("sayso_backend_up", "Whether the backend gave its status.", ("backend",))
QUEUE_DEPTH = Measure("sayso_queue_depth", "Requests admitted, running or waiting.", ("backend",))
QUEUE_CAPACITY = Measure("sayso_queue_capacity", "The most requests admitted at once.", ("backend",))
RESIDENT = Measure("sayso_resident_bytes", "Weights that are on their device.", (*_GROUP, "device"))
LOADS = Measure("sayso_loads_total", "Times that a weight group was loaded.", _GROUP)
EVICTIONS = Measure("sayso_evictions_total", "Times that a weight group was unloaded.", _GROUP)
STATES = (UP, QUEUE_DEPTH, QUEUE_CAPACITY, RESIDENT, LOADS, EVICTIONS)


def readings(backend: str, status: Any) -> Iterator[Reading]:
    """Of a backend's GetStatusResponse, or of None if it gave none."""
    yield UP, status is not None, (backend,)
    if status is None:
        return
    yield QUEUE_DEPTH, status.requests, (backend,)
    yield QUEUE_CAPACITY, status.max_requests, (backend,)
    for model in status.models:
        for group in model.groups:
            labels = backend, model.name, group.name
            yield RESIDENT, group.resident_bytes, (*labels, group.device)
            yield LOADS, group.loads, labels
            yield EVICTIONS, group.evictions, labels
