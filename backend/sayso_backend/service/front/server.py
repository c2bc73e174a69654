"""The front: starting, serving and stopping."""

import asyncio
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from sayso_backend.engine.files.mapping import warm_page_cache
from sayso_backend.service.front.access import open_server
from sayso_backend.service.front.admission import SERVICE, Admission
from sayso_backend.service.front.downloads import Downloads
from sayso_backend.service.front.handlers import Speech
from sayso_backend.service.front.watchdog import exit_if_stuck
from sayso_backend.service.front.worker_supervisor import WorkerSupervisor
from sayso_backend.settings import BackendSettings
from sayso_backend.store.draft_models import DraftModels
from sayso_backend.store.registry import ModelRegistry
from sayso_common.flags import StartupError
from sayso_common.telemetry import Telemetry, measures
from sayso_proto.v1.speech_pb2_grpc import add_SpeechServicer_to_server

log = logging.getLogger("sayso.backend")

_GRACE_SECONDS = 3
# For clients to hear of NOT_SERVING: a call that arrives as the server stops is cancelled, not refused.
_NOTICE_SECONDS = 0.1


async def serve(settings: BackendSettings) -> None:
    """Runs until told to stop. SIGTERM, or stdin's end, lets running calls finish; SIGINT gives a moment."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    serving, draining = asyncio.Event(), asyncio.Event()

    def stop(*_: object) -> None:
        loop.call_soon_threadsafe(lambda: task.cancelling() or task.cancel())

    def drain(*_: object) -> None:
        loop.call_soon_threadsafe(draining.set if serving.is_set() else stop)

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, drain)
    if settings.exit_with_stdin:
        threading.Thread(target=_when_stdin_closes, args=(drain,), daemon=True).start()
    telemetry = Telemetry("sayso-backend", scraped=settings.metrics_port is not None)
    try:
        with suppress(asyncio.CancelledError):
            await _serve(settings, telemetry, serving, draining)
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)  # nothing is left to stop
        await asyncio.to_thread(telemetry.close)


async def _serve(
    settings: BackendSettings, telemetry: Telemetry, serving: asyncio.Event, draining: asyncio.Event
) -> None:
    server, address = open_server(settings)
    registry = ModelRegistry(settings.home, settings.weight_type, settings.models)
    downloads = Downloads(registry, DraftModels(registry, settings.draft_model))  # which need not be served
    if settings.serve:
        registry.entries = {entry.name: entry for entry in map(registry.entry, settings.serve)}
    supervisor = WorkerSupervisor(
        settings, [await downloads.job("pin", registry.named(name)[0]) for name in settings.pin]
    )
    admission = Admission(settings, telemetry)
    speech = Speech(settings, registry, downloads, supervisor, admission, _replica_name(address))
    healthy = health.aio.HealthServicer()
    add_SpeechServicer_to_server(speech, server)
    health_pb2_grpc.add_HealthServicer_to_server(healthy, server)
    reflection.enable_server_reflection([SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    _publish_metrics(settings, telemetry, speech)

    tasks = [asyncio.create_task(exit_if_stuck(settings.hang_seconds))]
    try:
        await supervisor.start()
        tasks.append(keeping := asyncio.create_task(supervisor.keep()))
        keeping.add_done_callback(lambda _: draining.set())
        if not settings.hot_swap:
            threading.Thread(target=_warm, args=(registry.files(),), daemon=True).start()
        await healthy.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        await server.start()
        serving.set()
        log.info("serving gRPC on %s with device %s", address, supervisor.status().device)
        await draining.wait()
        if keeping.done():
            keeping.result()
        log.info("draining %d requests", admission.requests)
        await healthy.enter_graceful_shutdown()
        await asyncio.gather(admission.drain(settings.drain_seconds), asyncio.sleep(_NOTICE_SECONDS))
    finally:
        await healthy.enter_graceful_shutdown()
        await server.stop(_GRACE_SECONDS)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await supervisor.stop()


def _replica_name(address: str) -> str:
    host, _, port = address.rpartition(":")
    name = f"{socket.gethostname()}:{port}" if host in ("0.0.0.0", "[::]") else address
    return name.encode("ascii", "replace").decode()  # it travels in a header


def _publish_metrics(settings: BackendSettings, telemetry: Telemetry, speech: Speech) -> None:
    loop = asyncio.get_running_loop()
    telemetry.observe(
        lambda: measures.readings(
            speech.name, asyncio.run_coroutine_threadsafe(speech.status(), loop).result()
        )
    )
    if telemetry.page and settings.metrics_port is not None:
        try:
            port = telemetry.page.serve(settings.host, settings.metrics_port)
        except OSError as error:
            raise StartupError(f"--metrics-port: cannot listen: {error.strerror}") from None
        log.info("serving /metrics on port %d, with no token asked for", port)


def _warm(files: Iterable[Path]) -> None:
    """Smallest first, and no more than half of the memory: the rest would only push them out again."""
    room = (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2 if hasattr(os, "sysconf") else 4 << 30
    )
    with suppress(OSError):
        for size, path in sorted((path.stat().st_size, path) for path in files):
            if (room := room - size) > 0:
                warm_page_cache(path)


def _when_stdin_closes(drain: Callable[[], None]) -> None:
    while os.read(0, 4096):
        pass
    drain()
