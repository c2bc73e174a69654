"""How a gRPC call ends, as an HTTP error."""

import asyncio
import re
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import grpc

from sayso_gateway.errors import ApiError

# gRPC status: HTTP status, default code, and whether trying again may help.
_STATUSES = {
    grpc.StatusCode.INVALID_ARGUMENT: (400, "invalid_value", False),
    grpc.StatusCode.OUT_OF_RANGE: (400, "limit_exceeded", False),
    grpc.StatusCode.NOT_FOUND: (404, "model_not_found", False),
    grpc.StatusCode.RESOURCE_EXHAUSTED: (429, "overloaded", True),
    grpc.StatusCode.FAILED_PRECONDITION: (500, "model_unusable", False),
    grpc.StatusCode.UNIMPLEMENTED: (502, "unimplemented", False),
    grpc.StatusCode.UNAUTHENTICATED: (502, "invalid_token", False),
    grpc.StatusCode.UNAVAILABLE: (503, "unavailable", True),
    grpc.StatusCode.CANCELLED: (503, "unavailable", True),
    grpc.StatusCode.DEADLINE_EXCEEDED: (504, "timeout", True),
}
# The HTTP fields whose gRPC names differ.
_PARAMS = {
    "text": "input",
    "audio": "file",
    "languages": "language",
    "translate": "model",
    "word_times": "timestamp_granularities",
    "voice_activity": "chunking_strategy",
    "voice_encoding": "voice",
    "sample": "voice",
    "transcript": "voice",
    "diarization.model": "diarization_model",
    "diarization.speakers": "speakers",
    "diarization.min_speakers": "min_speakers",
    "diarization.max_speakers": "max_speakers",
    "diarization.known_speakers": "known_speaker_references",
}


class BackendError(ApiError):
    """`field` is the gRPC field at fault. `worker_died` says that the call may have been the cause."""

    def __init__(self, error: grpc.aio.AioRpcError) -> None:
        status, code, retry = _STATUSES.get(error.code(), (500, "internal_error", True))
        trailers: dict[str, Any] = dict(list(error.trailing_metadata() or ()))
        message = error.details() or error.code().name
        if status == 503 and "sayso-code" not in trailers:
            message = f"The speech backend is not available: {message}"
        if error.code() is grpc.StatusCode.UNAUTHENTICATED:
            message = "The speech backend refused the gateway. Give both the same --grpc-token."
        path = re.findall(r"\w+", trailers.get("sayso-param", ""))
        self.field: str = "".join(path[:1])
        self.worker_died = trailers.get("sayso-code") == "unavailable"
        param = _PARAMS.get(".".join(path[:2])) or _PARAMS.get(self.field, self.field) or None
        super().__init__(status, message, code=trailers.get("sayso-code", code), param=param, retry=retry)


def _now(result: Coroutine[Any, Any, Any]) -> Any:
    """The value of a coroutine that has nothing to wait for."""
    try:
        result.send(None)
    except StopIteration as stop:
        return stop.value
    raise RuntimeError("the call has not ended")


class Reader:
    """Reads a call's messages, and raises the backend's own reason if it fails.

    A write that races the end of a call makes grpc.aio report an error of its own, before the real
    status or over it. Done callbacks run for both, at the one moment when the real one is sure to show.
    """

    def __init__(self, call: Any) -> None:
        self._call = call
        self._status: grpc.aio.AioRpcError | None = None
        self._ended = asyncio.Event()
        call.add_done_callback(self._keep_status)

    def _keep_status(self, call: Any) -> None:
        if (details := _now(call.details())) != "Internal error from Core":
            trailers = _now(call.trailing_metadata())
            self._status = grpc.aio.AioRpcError(_now(call.code()), grpc.aio.Metadata(), trailers, details)
            self._ended.set()

    async def read(self) -> Any:
        """The next message of a call that has not sent `done` yet."""
        try:
            message = await self._call.read()
        except grpc.aio.AioRpcError as error:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), 1)
            raise BackendError(self._status or error) from None
        if message is grpc.aio.EOF:
            raise ApiError(502, "The speech backend stopped before the end.", code="incomplete", retry=True)
        return message

    async def trailers(self) -> dict[str, Any]:
        """Waits for the status after `done`: cancelling sooner would count as a caller that left."""
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                return dict(list(await self._call.trailing_metadata() or ()))
        return {}
