"""Traces and metrics. OpenTelemetry and the Prometheus client are imported only by those who use them."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from sayso_common.errors import StartupError
from sayso_common.telemetry import measures
from sayso_common.telemetry.measures import Measure, Reading
from sayso_common.telemetry.spans import Span

if TYPE_CHECKING:
    from sayso_common.telemetry.otlp import Metrics, Traces
    from sayso_common.telemetry.prometheus import Page

__all__ = ["Span", "Telemetry"]


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _otlp_protocol(signal: str) -> str | None:
    """How the standard variables want TRACES or METRICS sent, if they do."""
    endpoint = _setting(f"EXPORTER_OTLP_{signal}_ENDPOINT") or _setting("EXPORTER_OTLP_ENDPOINT")
    exporters = _setting(f"{signal}_EXPORTER")
    if _setting("SDK_DISABLED") == "true" or not ("otlp" in exporters if exporters else endpoint):
        return None
    protocol = _setting(f"EXPORTER_OTLP_{signal}_PROTOCOL") or _setting("EXPORTER_OTLP_PROTOCOL")
    if protocol not in ("", "grpc", "http/protobuf"):
        raise StartupError(f"the OTLP protocol must be grpc or http/protobuf, not {protocol}")
    return protocol or ("grpc" if endpoint.rstrip("/").endswith(":4317") else "http/protobuf")


class Telemetry:
    """One process's. It keeps metrics, in `page`, only if they are `scraped` or exported."""

    def __init__(self, service: str, *, scraped: bool) -> None:
        self._traces: Traces | None = None
        self._metrics: Metrics | None = None
        self.page: Page | None = None
        traces, metrics = _otlp_protocol("TRACES"), _otlp_protocol("METRICS")
        try:
            if scraped or metrics:
                from sayso_common.telemetry import prometheus

                self.page = prometheus.Page()
            if traces or metrics:
                from sayso_common.telemetry import otlp

                self._traces = otlp.Traces(service, traces) if traces else None
                if metrics and self.page:
                    self._metrics = otlp.Metrics(service, metrics, self.page.registry)
        except (ImportError, ValueError) as error:
            raise StartupError(f"cannot set up telemetry: {error}") from None

    def span(self, name: str, headers: Mapping[str, str]) -> Span:
        """A request's span, within the caller's trace if its headers name one."""
        return self._traces.span(name, headers) if self._traces else Span()

    def record(self, measure: Measure, value: float, *labels: str) -> None:
        if self.page:
            self.page.record(measure, value, labels)

    def record_cache(self, model: str, cache: str, hit: bool) -> None:
        # Adding zero makes both series exist, so that their ratio does.
        self.record(measures.CACHE_HITS, hit, model, cache)
        self.record(measures.CACHE_MISSES, not hit, model, cache)

    def record_speed(self, model: str, started: float | None, audio_seconds: float) -> None:
        """Of a call that ends now. A live one, which goes at its speaker's pace, gives no `started`."""
        if audio_seconds:
            self.record(measures.AUDIO, audio_seconds, model)
            if started is not None:
                self.record(measures.REAL_TIME_FACTOR, (time.monotonic() - started) / audio_seconds, model)

    def record_drafts(self, model: str, drafted: int, accepted: int, replayed: int) -> None:
        if drafted:
            for measure, count in zip(measures.DRAFTS, (drafted, accepted, replayed), strict=True):
                self.record(measure, count, model)

    def observe(self, read: Callable[[], Iterable[Reading]]) -> None:
        """`read` gives the measures of state. It is called on other threads."""
        if self.page:
            self.page.observe(read)

    def close(self) -> None:
        """Sends what is still waiting."""
        for part in (self._traces, self._metrics):
            if part:
                part.close()
