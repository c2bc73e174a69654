"""Carrying one call to the worker and its replies back."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable

from sayso_backend.engine.files.mapping import Stamp
from sayso_backend.errors import SaysoError, Unavailable
from sayso_backend.service.front.worker_process import Channel, WorkerDied
from sayso_backend.service.front.worker_supervisor import WorkerSupervisor
from sayso_backend.service.ipc import Job, Kind, Report

# A call that was still queued when its worker died goes to the next; but it may be the cause.
_ATTEMPTS = 3


class WorkerCall:
    def __init__(
        self,
        supervisor: WorkerSupervisor,
        job: Job,
        request: bytes,
        audio: AsyncIterator[bytes] | None = None,
        answer: Callable[[bytes], Awaitable[bytes]] | None = None,
    ) -> None:
        """`answer` replies to what the job asks of the front, such as another voice."""
        self._supervisor = supervisor
        self._job = job
        self._request = request
        self._audio = audio
        self._answer = answer
        self._stamps = {path: Stamp.of(path) for path in job.files}
        self._started = False
        self._channel: Channel | None = None
        self._unstarted_input: list[tuple[Kind, bytes]] = []  # kept, to be sent to the next worker

    @property
    def report(self) -> Report | None:
        """Once the job has ended in the worker."""
        return self._channel.report if self._channel else None

    async def replies(self) -> AsyncGenerator[bytes]:
        delivered = 0
        feeder: asyncio.Task[None] | None = None
        try:
            for attempt in range(1, _ATTEMPTS + 1):
                received = 0
                try:
                    async with self._supervisor.worker(self._job.files) as worker:
                        with worker.job(self._job, self._request) as channel:
                            self._switch_to(channel)
                            while (reply := await self._next(channel)) is not None:
                                if (received := received + 1) > delivered:
                                    delivered = received
                                    yield reply
                                # Only now, since a client that waits for `admitted` has not stalled.
                                if self._audio and not feeder:
                                    feeder = asyncio.create_task(self._feed(self._audio))
                                channel.write(Kind.ACK, b"")
                            return
                except WorkerDied:
                    if self._started or attempt == _ATTEMPTS:
                        raise
        finally:
            if feeder:
                feeder.cancel()

    def _switch_to(self, channel: Channel) -> None:
        if self._channel:
            self._channel.audio_credit.release()  # the feeder may be waiting on the dead worker
        self._channel = channel
        for kind, payload in self._unstarted_input:
            channel.write(kind, payload)

    async def _next(self, channel: Channel) -> bytes | None:
        try:
            kind, payload = await channel.read()
        except WorkerDied:
            self._check_files()
            raise
        self._check_files()
        if kind is Kind.STARTED:
            self._started = True
            self._unstarted_input.clear()
            return await self._next(channel)
        if kind is Kind.ASK and self._answer:
            channel.write(Kind.ANSWER, await self._answer(payload))
            return await self._next(channel)
        if kind is Kind.END and payload:
            raise SaysoError.from_bytes(payload)
        return payload if kind is Kind.REPLY else None

    def _check_files(self) -> None:
        """Weights are mapped, so whatever was computed while their file was written is of neither model."""
        for path, stamp in self._stamps.items():
            if stamp and stamp.was_overwritten(path):
                raise Unavailable(f"{path} was overwritten during this call; try again")

    async def _feed(self, audio: AsyncIterator[bytes]) -> None:
        assert self._channel is not None
        try:
            async for piece in audio:
                await self._channel.audio_credit.acquire()
                self._send(Kind.AUDIO, piece)
            self._send(Kind.AUDIO_END, b"")
        except Exception as fault:
            self._started = True  # the audio cannot be had again
            self._channel.inbox.put_nowait(fault)

    def _send(self, kind: Kind, payload: bytes) -> None:
        assert self._channel is not None
        self._channel.write(kind, payload)
        if not self._started:
            self._unstarted_input.append((kind, payload))
