"""The worker process: one event loop that owns the device, and runs each job as a task."""

import asyncio
import json
import os
import signal
import sys
import threading
from collections import deque
from contextlib import AsyncExitStack
from functools import partial
from typing import BinaryIO

from sayso_backend.engine.devices.device import find_device
from sayso_backend.engine.kernels import routes
from sayso_backend.engine.runtime import Engine, EngineOptions
from sayso_backend.errors import SaysoError
from sayso_backend.service.ipc import HEADER, PIPE_BYTES, Kind, WorkerOptions, frame
from sayso_backend.service.logs import log_to_stderr
from sayso_backend.service.worker.jobs import RunningJob
from sayso_backend.service.worker.open_models import OpenModels
from sayso_backend.service.worker.status import describe
from sayso_common.tidying import Tidier, reuse_freed_pages

_REPORT_SECONDS, _FEW_JOBS = 0.05, 4
_SWITCH_SECONDS = 0.0005  # the longest that a thread which feeds a GPU waits for the interpreter


class Worker:
    def __init__(self, options: WorkerOptions, output: BinaryIO) -> None:
        self._output = output
        routes.choose(options.kernels)
        self._engine = Engine(
            find_device(options.device, options.threads),
            EngineOptions(
                budget=options.vram_budget,
                keep_warm=options.keep_warm,
                swap=not options.no_vram_swap,
                parallel=options.parallel,
                batch_windows=options.batch_windows,
                gpu_layers=options.gpu_layers,
                cpu_groups=frozenset(options.cpu_groups),
            ),
            on_change=self._report_soon,
        )
        if not self._engine.device.is_cpu:  # it goes through windows faster than pages fault
            reuse_freed_pages()
        self._models = OpenModels(self._engine, options, on_close=self._report_soon)
        self._jobs: dict[int, tuple[RunningJob, asyncio.Task[None]]] = {}
        self._status, self._is_report_due = b"", False
        self._unsent: list[bytes] = []
        self._unread: deque[tuple[int, Kind, bytes]] = deque()
        self._reporting: asyncio.TimerHandle | None = None
        self._tidier = Tidier(lambda: bool(self._jobs))

    async def serve(self, source: BinaryIO) -> None:
        self._report()
        threading.Thread(target=self._listen, args=(source, asyncio.get_running_loop()), daemon=True).start()
        await asyncio.Event().wait()

    def _listen(self, source: BinaryIO, loop: asyncio.AbstractEventLoop) -> None:
        while len(header := source.read(HEADER.size)) == HEADER.size:
            number, kind, length = HEADER.unpack(header)
            self._unread.append((number, Kind(kind), source.read(length)))
            if len(self._unread) == 1:  # or the loop has been woken already
                loop.call_soon_threadsafe(self._receive_all)
        os._exit(0)  # the front has retired us or died, and nothing here needs saving

    def _receive_all(self) -> None:
        while self._unread:
            self._receive(*self._unread.popleft())

    def _receive(self, number: int, kind: Kind, payload: bytes) -> None:
        if kind is Kind.PING:
            self._write(0, Kind.PING, b"")
        elif kind is Kind.START:
            job = RunningJob(payload, partial(self._write, number))
            task = asyncio.create_task(self._run(job))
            task.add_done_callback(lambda _: self._forget(number))
            self._jobs[number] = job, task
        elif number in self._jobs:
            job, task = self._jobs[number]
            task.cancel() if kind is Kind.CANCEL else job.receive(kind, payload)

    def _forget(self, number: int) -> None:
        del self._jobs[number]
        self._tidier.note_work_ended()

    async def _run(self, job: RunningJob) -> None:
        await self._engine.file_in()
        async with AsyncExitStack() as used:
            await job.run(self._engine, lambda each: used.enter_async_context(self._models.use(each)))

    def _report_soon(self) -> None:
        """A busy engine changes thousands of times a second."""
        self._reporting = self._reporting or asyncio.get_running_loop().call_later(
            _REPORT_SECONDS, self._report
        )

    def _report(self) -> None:
        self._is_report_due = False
        if self._reporting:
            self._reporting.cancel()
            self._reporting = None
        if (status := describe(self._engine, self._models.by_label()).SerializeToString()) != self._status:
            self._status = status
            self._send(frame(0, Kind.STATUS, status))

    def _write(self, number: int, kind: Kind, payload: bytes) -> None:
        """A crowd's frames leave together, since writing each would take time from feeding its GPU."""
        self._is_report_due |= kind in (Kind.STARTED, Kind.END)  # whoever learns of it may ask next
        self._unsent.append(frame(number, kind, payload))
        if self._engine.device.is_cpu or len(self._jobs) <= _FEW_JOBS:
            self._flush()
        elif len(self._unsent) == 1:
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        if self._is_report_due:
            self._report()
        if frames := b"".join(self._unsent):
            self._unsent.clear()
            self._send(frames)

    def _send(self, frames: bytes) -> None:
        """The front always reads, so this blocks only for a moment."""
        try:
            self._output.write(frames)
            self._output.flush()
        except BrokenPipeError:
            os._exit(0)


def main() -> None:
    options = WorkerOptions(**json.loads(sys.argv[1]))
    log_to_stderr(options.log_level)
    sys.setswitchinterval(_SWITCH_SECONDS)
    for number in (signal.SIGINT, signal.SIGTERM):  # these may reach the whole group; the front decides
        signal.signal(number, signal.SIG_IGN)
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not land among the frames
    try:
        worker = Worker(options, output)
    except SaysoError as fault:
        with output:
            output.write(frame(0, Kind.END, fault.to_bytes()))
        sys.exit(1)
    asyncio.run(worker.serve(os.fdopen(0, "rb", PIPE_BYTES)))


if __name__ == "__main__":
    main()
