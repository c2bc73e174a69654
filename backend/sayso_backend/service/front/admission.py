"""Which calls get in, and the account that is kept of each."""

import asyncio
import re
import time
import uuid
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeAlias, TypeVar

import grpc

from sayso_backend import errors
from sayso_backend.service.ipc import Report
from sayso_backend.settings import BackendSettings
from sayso_common.telemetry import Telemetry, measures

SERVICE = "sayso.v1.Speech"

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
Request = TypeVar("Request")


class Draining(errors.Unavailable):
    code = "draining"


class Stalled(errors.SaysoError):
    code = "stalled"


_STATUSES = {
    errors.InvalidRequest.code: grpc.StatusCode.INVALID_ARGUMENT,
    errors.UnknownModel.code: grpc.StatusCode.NOT_FOUND,
    errors.LimitExceeded.code: grpc.StatusCode.OUT_OF_RANGE,
    errors.ModelFileError.code: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Overloaded.code: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.Unavailable.code: grpc.StatusCode.UNAVAILABLE,
    Draining.code: grpc.StatusCode.UNAVAILABLE,
    Stalled.code: grpc.StatusCode.DEADLINE_EXCEEDED,
}
_MESSAGE_BYTES = 2000  # a status travels in a header, whose size gRPC limits


class Call:
    """One call's way to its client, on which nothing waits for ever."""

    def __init__(self, method: str, context: Context, telemetry: Telemetry, stall_seconds: float) -> None:
        self._context = context
        self._telemetry = telemetry
        self._stall_seconds = stall_seconds
        self._arrival = time.monotonic()
        headers = {key: value for key, value in context.invocation_metadata() or () if isinstance(value, str)}
        given = headers.get("x-request-id", "")
        self.id = given if re.fullmatch(r"[\w.:-]{1,128}", given) else uuid.uuid4().hex
        self.span = telemetry.span(f"{SERVICE}/{method}", headers)
        self.span.describe({"rpc.system": "grpc", "sayso.request_id": self.id})
        self.model = ""  # once it is known to be one of ours, since a label's values must be few
        self.is_live = False

    async def write(self, message: object) -> None:
        try:
            async with asyncio.timeout(self._stall_seconds):
                await _sent(self._context.write(message))
        except TimeoutError:
            raise Stalled(f"the client read nothing for {self._stall_seconds:g} s") from None

    async def read(self, requests: AsyncIterator[Request]) -> AsyncIterator[Request]:
        requests = aiter(requests)
        while True:
            try:
                async with asyncio.timeout(self._stall_seconds):
                    request = await anext(requests, None)
            except TimeoutError:
                raise Stalled(f"the client sent nothing for {self._stall_seconds:g} s") from None
            if request is None:
                return
            yield request

    def note_first_audio(self) -> None:
        self._telemetry.record(measures.FIRST_AUDIO, time.monotonic() - self._arrival, self.model)

    def note_report(self, report: Report) -> None:
        """Turns the worker's account into spans, metrics, and a trailer for the gateway's metrics."""
        for activity, group, start, end in report.spans:
            span = self.span.child(activity, "internal", start)
            span.describe({"sayso.group": group})
            span.end(at=end)
        uses = {cache: "hit" if hit else "miss" for cache, hit in report.caches.items()}
        self.span.describe(
            {"sayso.audio_seconds": report.audio_seconds}
            | {f"sayso.{activity}_seconds": seconds for activity, seconds in report.totals.items()}
            | {f"sayso.cache.{cache}": use for cache, use in uses.items()}
        )
        self._telemetry.record_drafts(self.model, **report.drafts)
        if report.finished:
            self._telemetry.record_speed(
                self.model, None if self.is_live else self._arrival, report.audio_seconds
            )
            for cache, hit in report.caches.items():
                self._telemetry.record_cache(self.model, cache, hit)
            self._context.set_trailing_metadata([("sayso-cache", ",".join(map("=".join, uses.items())))])


class Admission:
    def __init__(self, settings: BackendSettings, telemetry: Telemetry) -> None:
        self._settings = settings
        self._telemetry = telemetry
        self._draining = False
        self._one_left = asyncio.Event()
        self.requests = 0

    @asynccontextmanager
    async def call(self, method: str, context: Context) -> AsyncIterator[Call]:
        """Counts a call against the queue's bound, and turns its faults into statuses."""
        call = Call(method, context, self._telemetry, self._settings.stall_seconds)
        outcome, fault = "cancelled", None
        try:
            self._enter()
            try:
                yield call
                outcome = "ok"
            finally:
                self.requests -= 1
                self._one_left.set()
        except errors.SaysoError as error:
            outcome, fault = error.code, error
        except Exception:
            outcome = errors.SaysoError.code
            raise
        finally:
            self._telemetry.record(measures.REQUESTS, 1, method, outcome)
            call.span.describe({"sayso.model": call.model, "sayso.outcome": outcome})
            call.span.end("" if outcome in ("ok", "cancelled") else outcome)
        if fault:
            await _abort(context, fault)

    async def drain(self, seconds: float) -> None:
        """Refuses new calls from now on, and waits for those that are running."""
        self._draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.requests:
                    self._one_left.clear()
                    await self._one_left.wait()

    def _enter(self) -> None:
        if self._draining:
            raise Draining("the backend is shutting down")
        if self.requests >= self._settings.max_requests:
            raise errors.Overloaded(f"the backend is at its limit of {self._settings.max_requests} requests")
        self.requests += 1


async def _abort(context: Context, fault: errors.SaysoError) -> None:
    message = str(fault).encode(errors="replace")[:_MESSAGE_BYTES].decode(errors="ignore")
    trailers = [("sayso-code", fault.code), ("sayso-param", fault.param)]
    if fault.code == errors.Unavailable.code:
        # The call may be what ended the worker, and gRPC's own retries would take it to every replica.
        trailers.append(("grpc-retry-pushback-ms", "-1"))
    await _sent(context.abort(_STATUSES.get(fault.code, grpc.StatusCode.INTERNAL), message, tuple(trailers)))


async def _sent(sending: Awaitable[object]) -> None:
    """When a call has just ended, gRPC may fail a send before it cancels the handler."""
    try:
        await sending
    except grpc.aio.InternalError:
        raise asyncio.CancelledError from None
