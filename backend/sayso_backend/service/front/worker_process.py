"""The front's handle on one worker process."""

import asyncio
import itertools
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict

from sayso_backend.errors import SaysoError, Unavailable
from sayso_backend.service.front.watchdog import BEATS
from sayso_backend.service.ipc import HEADER, PIPE_BYTES, WINDOW, Job, Kind, Report, WorkerOptions, frame
from sayso_proto.v1 import speech_pb2 as pb

log = logging.getLogger("sayso.backend")

_START_SECONDS = 90  # on top of --hang-seconds: imports from a cold disk, and finding the device
_ENVIRONMENT = {
    # numpy's threads would spin on the cores that ggml's need.
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # OpenMP's default wait spins for milliseconds, which is ruinous when other programs want a core.
    "GOMP_SPINCOUNT": "10000",
    # Otherwise an abort starts a debugger, and takes seconds to end the process.
    "GGML_NO_BACKTRACE": "1",
}


class WorkerDied(Unavailable):
    pass


class Channel:
    """One job's frames."""

    def __init__(self, write: Callable[[Kind, bytes], None]) -> None:
        self.write = write
        self.inbox: asyncio.Queue[tuple[Kind, bytes] | Exception] = asyncio.Queue()
        self.audio_credit = asyncio.Semaphore(WINDOW)
        self.report: Report | None = None

    def receive(self, kind: Kind, payload: bytes) -> None:
        if kind is Kind.ACK:
            self.audio_credit.release()
        elif kind is Kind.REPORT:
            self.report = Report(**json.loads(payload))
        else:
            self.inbox.put_nowait((kind, payload))

    async def read(self) -> tuple[Kind, bytes]:
        if isinstance(item := await self.inbox.get(), Exception):
            raise item
        return item


class WorkerProcess:
    def __init__(self, process: asyncio.subprocess.Process, on_status: Callable[[], None]) -> None:
        self._process = process
        self._on_status = on_status
        self._channels: dict[int, Channel] = {}
        self._numbers = itertools.count(1)
        self._missed_beats = 0
        self.pid = process.pid
        self.status = pb.GetStatusResponse()
        self.ended: asyncio.Task[None]

    @classmethod
    async def start(
        cls, options: WorkerOptions, on_status: Callable[[], None], hang_seconds: float
    ) -> "WorkerProcess":
        """Returns once the worker has found its device, or raises what it found instead."""
        command = sys.executable, "-P", "-m", "sayso_backend.service.worker.main", json.dumps(asdict(options))
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, pipesize=PIPE_BYTES, env=_ENVIRONMENT | os.environ
            )
        except OSError as error:
            raise WorkerDied(f"a worker could not be started: {error.strerror}") from None
        worker = cls(process, on_status)
        try:
            _, kind, payload = await asyncio.wait_for(worker._read(), hang_seconds + _START_SECONDS)
            if kind is Kind.END:
                raise SaysoError.from_bytes(payload)
        except asyncio.IncompleteReadError:
            raise WorkerDied(f"the worker ended with code {await process.wait()} as it started") from None
        except TimeoutError:
            await worker._kill()
            raise WorkerDied("the worker hung as it started") from None
        except BaseException:
            await worker._kill()
            raise
        worker.status = pb.GetStatusResponse.FromString(payload)
        worker.ended = asyncio.create_task(worker._dispatch())
        watch = asyncio.create_task(worker._kill_if_hung(hang_seconds))
        worker.ended.add_done_callback(lambda _: watch.cancel())
        return worker

    @contextmanager
    def job(self, job: Job, request: bytes) -> Iterator[Channel]:
        number = next(self._numbers)
        self._channels[number] = channel = Channel(lambda kind, payload: self._write(number, kind, payload))
        if self.ended.done():
            channel.inbox.put_nowait(self._death())
        channel.write(Kind.START, json.dumps(asdict(job)).encode() + b"\n" + request)
        try:
            yield channel
        finally:
            del self._channels[number]
            channel.write(Kind.CANCEL, b"")  # ignored if it has ended

    async def stop(self) -> None:
        await self._kill()
        await asyncio.shield(self.ended)

    async def _kill(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    def _write(self, number: int, kind: Kind, payload: bytes) -> None:
        assert self._process.stdin is not None
        if not self._process.stdin.is_closing():
            self._process.stdin.write(frame(number, kind, payload))

    async def _read(self) -> tuple[int, Kind, bytes]:
        assert self._process.stdout is not None
        number, kind, length = HEADER.unpack(await self._process.stdout.readexactly(HEADER.size))
        return number, Kind(kind), await self._process.stdout.readexactly(length)

    async def _kill_if_hung(self, seconds: float) -> None:
        """A job lets the worker's loop run between its steps, so a loop that says nothing is stuck."""
        while self._missed_beats < BEATS:
            self._missed_beats += 1
            self._write(0, Kind.PING, b"")
            await asyncio.sleep(seconds / BEATS)
        log.error("worker %d has not answered for %g s (--hang-seconds); killing it", self.pid, seconds)
        await self._kill()

    async def _dispatch(self) -> None:
        with suppress(asyncio.IncompleteReadError):
            while True:
                number, kind, payload = await self._read()
                self._missed_beats = 0
                if kind is Kind.STATUS:
                    # A new message each time: one that is parsed into again never frees what it held.
                    self.status = pb.GetStatusResponse.FromString(payload)
                    self._on_status()
                elif channel := self._channels.get(number):
                    channel.receive(kind, payload)
        await self._process.wait()
        for channel in self._channels.values():
            channel.inbox.put_nowait(self._death())

    def _death(self) -> WorkerDied:
        return WorkerDied(
            f"the worker process died with code {self._process.returncode}; a new one is taking its place"
        )
