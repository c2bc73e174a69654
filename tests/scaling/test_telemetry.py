"""What a real Prometheus and an OTLP receiver get."""

import json
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import httpx
import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from tests.scaling.cluster import total
from tests.support.processes import eventually, free_port, running

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@contextmanager
def receiver():
    """Takes OTLP over HTTP, and traces over gRPC too. Gives the bodies by path, and the two URLs."""
    bodies = {"/v1/traces": [], "/v1/metrics": [], "grpc": []}

    class Http(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies[self.path].append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    class Grpc(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            bodies["grpc"].append(request.SerializeToString())
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Grpc(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with ThreadingHTTPServer(("127.0.0.1", 0), Http) as http:
        threading.Thread(target=http.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield bodies, f"http://127.0.0.1:{http.server_port}", f"http://127.0.0.1:{port}"
        finally:
            http.shutdown()
            server.stop(0)


def spans_of(bodies):
    """Each span with its service's name."""
    for body in bodies:
        for batch in trace_service_pb2.ExportTraceServiceRequest.FromString(body).resource_spans:
            [service] = [
                each.value.string_value for each in batch.resource.attributes if each.key == "service.name"
            ]
            yield from ((service, span) for scope in batch.scope_spans for span in scope.spans)


def test_one_trace_runs_through_both_processes_and_holds_no_text(cluster, recording):
    with receiver() as (bodies, http_url, grpc_url):
        common = {"OTEL_EXPORTER_OTLP_ENDPOINT": http_url, "no_proxy": "127.0.0.1"}
        over_grpc = {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": grpc_url,
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "grpc",
        }
        backend = cluster.backend(**common)
        gateway = cluster.gateway([backend], OTEL_SERVICE_NAME="front-door", **common, **over_grpc)
        gateway.wait_for_backends()
        gateway.http.headers["traceparent"] = f"00-{TRACE}-{CALLER}-01"
        assert "junction" in gateway.transcribe(recording(), prompt="Marmalade.").json()["text"]
        assert gateway.speak("Marmalade.").is_success
        del gateway.http.headers["traceparent"]
        assert gateway.speak(voice="Marmalade").status_code == 400
        for node in (gateway, backend):  # what is still waiting is sent on the way out
            node.process.terminate()
            assert node.process.wait(20) == 0

    found = [
        each for each in spans_of(bodies["/v1/traces"] + bodies["grpc"]) if each[1].trace_id.hex() == TRACE
    ]
    by_id = {span.span_id.hex(): (service, span) for service, span in found}

    def path(service, span):
        if span.parent_span_id.hex() == CALLER:
            return ((service, span.name),)
        parent_service, parent = by_id[span.parent_span_id.hex()]
        assert parent.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano
        assert span.start_time_unix_nano <= parent.end_time_unix_nano
        return (*path(parent_service, parent), (service, span.name))

    paths = {path(*each) for each in found}
    for route, method, steps in (
        ("transcriptions", "Transcribe", {"queue", "prefill", "generate"}),
        ("speech", "Synthesize", {"queue", "decode"}),
    ):
        call = f"sayso.v1.Speech/{method}"
        stem = ("front-door", f"POST /v1/audio/{route}"), ("front-door", call), ("sayso-backend", call)
        assert {each[3][1] for each in paths if each[:3] == stem and each[3:]} >= steps
    assert "load" in {span.name for _, span in found}

    metrics = {
        metric.name: metric
        for body in bodies["/v1/metrics"]
        for batch in ExportMetricsServiceRequest.FromString(body).resource_metrics
        for scope in batch.scope_metrics
        for metric in scope.metrics
    }
    assert metrics.keys() >= {"sayso_resident_bytes", "sayso_loads", "sayso_cache_hits"}
    [first_audio] = metrics["sayso_first_audio_seconds"].histogram.data_points
    assert first_audio.count == sum(first_audio.bucket_counts) == 1
    bounds, bucket = [0, *first_audio.explicit_bounds, float("inf")], list(first_audio.bucket_counts).index(1)
    assert bounds[bucket] < first_audio.sum <= bounds[bucket + 1]
    everything = (
        b"".join(body for each in bodies.values() for body in each) + (gateway.log() + backend.log()).encode()
    )
    assert not re.search(rb"Marmalade|junction", everything)


def test_prometheus_scrapes_the_gateway_and_the_backend(cluster, tmp_path):
    metrics_port, port = free_port(), free_port()
    server = cluster.serve("--metrics-port", metrics_port).wait_for_backends()
    assert all(server.speak().is_success for _ in range(3))
    assert server.speak(model="made-up").status_code == 404
    with server.listening(sample_rate=192_000):
        own_page = httpx.get(f"http://127.0.0.1:{metrics_port}/metrics", trust_env=False).text
        for page in (server.http.get("/metrics").text, own_page):
            assert total(page, "sayso_first_audio_seconds_count", model="piper") == 4
            assert total(page, "sayso_real_time_factor_count", model="piper") == 3
            assert total(page, "sayso_queue_depth") == 1
            assert total(page, "sayso_resident_bytes") > 1e7
            assert total(page, "sayso_loads_total") >= 1
            assert total(page, "sayso_cache_hits_total", cache="weights") == 2
            assert total(page, "sayso_cache_misses_total", cache="weights") == 1
            assert "made-up" not in page
        page = server.http.get("/metrics").text
        assert total(page, "sayso_requests_total", operation="POST /v1/audio/speech", status="200") == 3

    if not shutil.which("prometheus"):
        pytest.skip("no `prometheus` on PATH: the pages were read, but no real Prometheus scraped them")
    targets = [server.address, f"127.0.0.1:{metrics_port}"]
    job = {"job_name": "sayso", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    command = ["prometheus", "--config.file=prometheus.yml", f"--web.listen-address=127.0.0.1:{port}"]

    def counts():
        query = {"query": "sayso_first_audio_seconds_count and on(instance) sayso_resident_bytes > 0"}
        reply = httpx.get(f"http://127.0.0.1:{port}/api/v1/query", params=query, trust_env=False)
        return reply.is_success and [each["value"][1] for each in reply.json()["data"]["result"]]

    with running([*command, "--storage.tsdb.path=data"], cwd=tmp_path):
        eventually(lambda: counts() == ["4", "4"])


def test_a_backend_needs_no_telemetry_package_while_it_is_off(cluster, tmp_path):
    for package in ("opentelemetry", "prometheus_client"):
        (tmp_path / f"{package}.py").write_text("raise ImportError('not installed')")
    backend = cluster.backend(
        PYTHONPATH=str(tmp_path), OTEL_SDK_DISABLED="true", OTEL_EXPORTER_OTLP_ENDPOINT="http://127.0.0.1:1"
    )
    assert cluster.gateway([backend]).wait_for_backends().speak().is_success


def test_the_gateway_imports_no_sdk_while_tracing_is_off():
    program = """
import sys
from sayso_gateway.app import GatewaySettings, create_app
create_app(GatewaySettings())
assert not [name for name in sys.modules if name.startswith(("opentelemetry.sdk", "opentelemetry.exporter"))]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
