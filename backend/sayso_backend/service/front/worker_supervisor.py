"""Keeps a worker available: replaces one that dies, and under `--hot-swap` retires one that idles."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import fields
from pathlib import Path

from sayso_backend.engine.files.mapping import drop_page_cache
from sayso_backend.errors import SaysoError
from sayso_backend.service.front.worker_process import WorkerProcess
from sayso_backend.service.ipc import Job, WorkerOptions
from sayso_backend.settings import BackendSettings
from sayso_proto.v1 import speech_pb2 as pb

log = logging.getLogger("sayso.backend")

_RESTART_SECONDS = 0.5


class WorkerSupervisor:
    def __init__(self, settings: BackendSettings, pins: Sequence[Job]) -> None:
        self._options = WorkerOptions(
            **{field.name: getattr(settings, field.name) for field in fields(WorkerOptions)}
        )
        self._hot_swap = settings.hot_swap
        self._hang_seconds = settings.hang_seconds
        self._pins = pins
        self._worker: WorkerProcess | None = None
        self._changing = asyncio.Lock()  # a worker is starting or ending
        self._stirred = asyncio.Event()
        self._users = 0
        self._files: set[str] = set()
        self._past = pb.GetStatusResponse()  # with the counts of the workers that have ended

    @asynccontextmanager
    async def worker(self, files: Sequence[str] = ()) -> AsyncIterator[WorkerProcess]:
        """A live worker, which will not be retired meanwhile."""
        self._users += 1
        self._files.update(files)
        try:
            yield await asyncio.shield(self._ensure())  # a caller that leaves must not stop it for the rest
        finally:
            self._users -= 1
            self._stirred.set()

    def status(self) -> pb.GetStatusResponse:
        status = pb.GetStatusResponse()
        status.CopyFrom(self._worker.status if self._worker else self._past)
        if self._worker:
            status.worker_pid = self._worker.pid
            current = {model.name: model for model in status.models}
            for past in self._past.models:
                if past.name not in current:
                    status.models.append(past)
                    continue
                for group, before in zip(current[past.name].groups, past.groups, strict=False):
                    group.loads += before.loads
                    group.evictions += before.evictions
        return status

    async def keep(self) -> None:
        """Runs until cancelled, and then ends the worker."""
        try:
            while True:
                await self._stirred.wait()
                self._stirred.clear()
                if self._hot_swap:
                    await self._retire_if_idle()
                if (self._pins or not self._hot_swap) and (not self._worker or self._worker.ended.done()):
                    await self._replace()
        finally:
            await self._stop()

    async def _ensure(self) -> WorkerProcess:
        async with self._changing:
            if self._worker and self._worker.ended.done():
                log.error("worker %d died; starting another", self._worker.pid)
                await self._stop()
            if self._worker is None:
                self._worker = worker = await WorkerProcess.start(
                    self._options, self._stirred.set, self._hang_seconds
                )
                worker.ended.add_done_callback(lambda _: self._stirred.set())
                for pin in self._pins:
                    with worker.job(pin, b"") as channel:
                        if fault := (await channel.read())[1]:
                            raise SaysoError.from_bytes(fault)
            return self._worker

    async def _replace(self) -> None:
        try:
            await self._ensure()
        except SaysoError as fault:
            log.error("%s", fault)
            await asyncio.sleep(_RESTART_SECONDS)
            self._stirred.set()

    async def _retire_if_idle(self) -> None:
        async with self._changing:
            groups = (group for model in self.status().models for group in model.groups)
            if self._worker and not self._users and all(group.state == "absent" for group in groups):
                await self._stop()
                # A call that arrived meanwhile waits at the lock, and will want those pages.
                while self._files and not self._users:
                    await asyncio.to_thread(drop_page_cache, Path(self._files.pop()))

    async def _stop(self) -> None:
        if self._worker:
            await self._worker.stop()
            self._past, self._worker = self.status(), None
            self._past.used_bytes = self._past.worker_pid = 0
            for group in (group for model in self._past.models for group in model.groups):
                group.state, group.resident_bytes, group.working_bytes = "absent", 0, 0
                group.evictions = group.loads
