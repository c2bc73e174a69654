"""Export by OTLP. The SDK reads the rest of the `OTEL_*` variables itself."""

import time
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from importlib.metadata import version
from itertools import pairwise
from typing import Any, Literal

from opentelemetry import propagate, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import (
    AggregationTemporality,
    Gauge,
    Histogram,
    HistogramDataPoint,
    Metric,
    MetricProducer,
    NumberDataPoint,
    PeriodicExportingMetricReader,
    ScopeMetrics,
    Sum,
)
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from prometheus_client import CollectorRegistry
from prometheus_client import Metric as Family

from sayso_common.telemetry.spans import Attributes, Span


def _resource(service: str) -> Resource:
    ours = Resource.create({"service.name": service, "service.version": version("sayso")})
    return ours.merge(OTELResourceDetector().detect())  # the user's names win


def _exporters(protocol: str, module: str) -> Any:
    return import_module(f"opentelemetry.exporter.otlp.proto.{protocol.partition('/')[0]}.{module}")


def _epoch_ns(monotonic: float | None) -> int | None:
    return None if monotonic is None else time.time_ns() - int((time.monotonic() - monotonic) * 1e9)


class _Span(Span):
    def __init__(self, tracer: trace.Tracer, span: trace.Span) -> None:
        self._tracer = tracer
        self._span = span
        self._context = trace.set_span_in_context(span)
        self.recording = span.is_recording()

    def child(self, name: str, kind: Literal["client", "internal"], start: float | None = None) -> Span:
        span = self._tracer.start_span(
            name, self._context, trace.SpanKind[kind.upper()], start_time=_epoch_ns(start)
        )
        return _Span(self._tracer, span)

    def rename(self, name: str) -> None:
        self._span.update_name(name)

    def describe(self, attributes: Attributes) -> None:
        self._span.set_attributes(attributes)

    def headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        propagate.inject(headers, self._context)
        return headers

    def end(self, error: str = "", at: float | None = None) -> None:
        if error:
            self._span.set_attribute("error.type", error)
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end(_epoch_ns(at))


class Traces:
    def __init__(self, service: str, protocol: str) -> None:
        self._provider = TracerProvider(resource=_resource(service), shutdown_on_exit=False)
        exporter = _exporters(protocol, "trace_exporter").OTLPSpanExporter()
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("sayso")

    def span(self, name: str, headers: Mapping[str, str]) -> Span:
        span = self._tracer.start_span(name, propagate.extract(headers), trace.SpanKind.SERVER)
        return _Span(self._tracer, span)

    def close(self) -> None:
        self._provider.shutdown()


class Metrics(MetricProducer):
    """Sends Sayso's own metrics from a Prometheus registry."""

    def __init__(self, service: str, protocol: str, registry: CollectorRegistry) -> None:
        self._registry = registry
        self._started = time.time_ns()
        exporter = _exporters(protocol, "metric_exporter").OTLPMetricExporter()
        reader = PeriodicExportingMetricReader(exporter, metric_producers=[self])
        self._provider = MeterProvider([reader], _resource(service), shutdown_on_exit=False)

    def produce(self, timeout_millis: float = 10_000) -> Iterable[ScopeMetrics]:
        metrics = [
            Metric(family.name, family.documentation, "", _data(family, (self._started, time.time_ns())))
            for family in self._registry.collect()
            if family.name.startswith("sayso_") and family.samples
        ]
        return [ScopeMetrics(InstrumentationScope("sayso"), metrics, "")] if metrics else []

    def close(self) -> None:
        self._provider.shutdown()


def _data(family: Family, period: tuple[int, int]) -> Sum | Gauge | Histogram:
    if family.type == "histogram":
        return Histogram(list(_histogram_points(family, period)), AggregationTemporality.CUMULATIVE)
    points = [NumberDataPoint(sample.labels, *period, float(sample.value)) for sample in family.samples]
    return Sum(points, AggregationTemporality.CUMULATIVE, True) if family.type == "counter" else Gauge(points)


def _histogram_points(family: Family, period: tuple[int, int]) -> Iterator[HistogramDataPoint]:
    """Each series comes as its cumulative buckets, up to +Inf, then its count, then its sum."""
    counts, bounds = [0], []
    for sample in family.samples:
        if sample.name.endswith("_bucket"):
            counts.append(int(sample.value))
            bounds.append(float(sample.labels["le"]))
        elif sample.name.endswith("_sum"):
            each = [high - low for low, high in pairwise(counts)]
            unknown: Any = None  # the least and the greatest value
            yield HistogramDataPoint(
                sample.labels, *period, counts[-1], sample.value, each, bounds[:-1], unknown, unknown
            )
            counts, bounds = [0], []
