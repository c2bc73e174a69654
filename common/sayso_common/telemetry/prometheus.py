"""The one place where metrics are kept. Prometheus scrapes it, and OTLP exports from it."""

from collections.abc import Callable, Iterable
from socketserver import StreamRequestHandler
from typing import cast

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
    start_http_server,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sayso_common.telemetry.measures import EVENTS, STATES, Measure, Reading

_IDLE_SECONDS = 10  # after which a connection to the metrics port gives up its thread


class _States(Collector):
    def __init__(self, read: Callable[[], Iterable[Reading]]) -> None:
        self._read = read

    def collect(self) -> Iterable[Metric]:
        families: dict[Measure, CounterMetricFamily | GaugeMetricFamily] = {}
        for measure in STATES:
            kind = CounterMetricFamily if measure.is_counter else GaugeMetricFamily
            families[measure] = kind(measure.name, measure.about, labels=measure.labels)
        for measure, value, labels in self._read():
            families[measure].add_metric(labels, value)
        return families.values()


class Page:
    media_type = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._instruments = {
            each: Counter(each.name, each.about, each.labels, registry=registry)
            if each.is_counter
            else Histogram(each.name, each.about, each.labels, registry=registry, buckets=each.buckets)
            for each in EVENTS
        }

    def record(self, measure: Measure, value: float, labels: tuple[str, ...]) -> None:
        series = self._instruments[measure].labels(*labels)
        series.inc(value) if isinstance(series, Counter) else series.observe(value)

    def observe(self, read: Callable[[], Iterable[Reading]]) -> None:
        self.registry.register(_States(read))

    def render(self, states: Iterable[Reading]) -> bytes:
        """For a process that must ask others for the measures of state."""
        return generate_latest(self.registry) + generate_latest(_States(lambda: states))

    def serve(self, host: str, port: int) -> int:
        """Answers on a thread of its own. Returns the port."""
        server, _ = start_http_server(port, host, self.registry)
        cast(type[StreamRequestHandler], server.RequestHandlerClass).timeout = _IDLE_SECONDS
        return int(server.server_port)
