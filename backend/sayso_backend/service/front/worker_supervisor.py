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

_FIRST_DELAY_SECONDS = 0.5
_LONGEST_DELAY_SECONDS = 30


class WorkerSupervisor:
    def __init__(self, settings: BackendSettings, pins: Sequence[Job]) -> None:
        self._options = WorkerOptions(
            **{field.name: getattr(settings, field.name) for field in fields(WorkerOptions)}
        )
        self._hot_swap = settings.hot_swap
        self._hang_seconds = settings.hang_seconds
        self._pins = pins
        self._unpinned: list[Job] = []  # the pins that the present worker lacks
        self._delay = _FIRST_DELAY_SECONDS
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

    async def start(self) -> None:
        """Raises if the device is missing or a pin fails."""
        async with self.worker() as worker:
            await self._pin(worker)

    async def keep(self) -> None:
        """Runs from after `start` until it is cancelled."""
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            if self._pins or not self._hot_swap:
                await self._restore()
            if self._hot_swap and not self._unpinned:
                await self._retire_if_idle()

    async def _ensure(self) -> WorkerProcess:
        async with self._changing:
            if self._worker and self._worker.ended.done():
                log.error("worker %d died; starting another", self._worker.pid)
                await self.stop()
            if self._worker is None:
                self._worker = worker = await WorkerProcess.start(
                    self._options, self._stirred.set, self._hang_seconds
                )
                worker.ended.add_done_callback(lambda _: self._stirred.set())
                self._unpinned = list(self._pins)
            return self._worker

    async def _pin(self, worker: WorkerProcess) -> None:
        """Tries every pin that is lacking, and raises the first fault."""
        faults, unpinned = [], self._unpinned
        for pin in list(unpinned):
            with worker.job(pin, b"") as channel:
                if fault := (await channel.read())[1]:
                    faults.append(SaysoError.from_bytes(fault))
                else:
                    unpinned.remove(pin)
        if faults:
            raise faults[0]

    async def _restore(self) -> None:
        """Brings back a worker and its pins. Calls for other models are served while a pin keeps failing."""
        try:
            await self._pin(await self._ensure())
            self._delay = _FIRST_DELAY_SECONDS
        except SaysoError as fault:
            log.error("%s; trying again in %g s", fault, self._delay)
            await asyncio.sleep(self._delay)
            self._delay = min(self._delay * 2, _LONGEST_DELAY_SECONDS)
            self._stirred.set()

    async def _retire_if_idle(self) -> None:
        async with self._changing:
            groups = (group for model in self.status().models for group in model.groups)
            if self._worker and not self._users and all(group.state == "absent" for group in groups):
                await self.stop()
                # A call that arrived meanwhile waits at the lock, and will want those pages.
                while self._files and not self._users:
                    await asyncio.to_thread(drop_page_cache, Path(self._files.pop()))

    async def stop(self) -> None:
        if self._worker:
            await self._worker.stop()
            self._past, self._worker = self.status(), None
            self._past.used_bytes = self._past.worker_pid = 0
            for group in (group for model in self._past.models for group in model.groups):
                group.state, group.resident_bytes, group.working_bytes = "absent", 0, 0
                group.evictions = group.loads
