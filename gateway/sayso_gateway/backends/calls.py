"""The calls that do work. Each moves on to another backend for as long as nobody could tell."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypeVar, cast

import grpc
from google.protobuf.message import Message

from sayso_common.telemetry import Span, Telemetry, measures
from sayso_gateway.backends.channels import MAX_MESSAGE_BYTES, SERVICE
from sayso_gateway.backends.pools import Pools
from sayso_gateway.backends.statuses import BackendError, Reader
from sayso_gateway.backends.target import Target
from sayso_gateway.backends.two_way import TwoWayCall
from sayso_gateway.errors import ApiError, over_limit
from sayso_proto.v1 import speech_pb2 as pb

Reply = TypeVar("Reply")
Metadata = list[tuple[str, str]]
# Given the rate that the model wants, yields the recording from its start as mono s16.
AudioSource = Callable[[int], AsyncGenerator[bytes]]
# Yields a text's pieces and flushes, from its start.
TextSource = Callable[[], AsyncGenerator[pb.SynthesizeStreamRequest]]


@dataclass(frozen=True)
class Origin:
    """The HTTP request that a call is made for."""

    request_id: str
    span: Span


class Backends:
    def __init__(self, pools: Pools, telemetry: Telemetry) -> None:
        self.pools = pools
        self._telemetry = telemetry

    def synthesize(
        self, request: pb.SynthesizeRequest, origin: Origin, pieces: TextSource | None = None
    ) -> AsyncGenerator[pb.SynthesizeResponse]:
        """Yields messages up to `done`, or raises. Closing it cancels the call.

        `pieces` is the rest of a text that is still being written.
        """
        _check_size(request)
        if pieces:
            return self._synthesize_stream(request, origin, pieces)
        started = time.monotonic()

        async def attempt(target: Target, metadata: Metadata) -> AsyncGenerator[pb.SynthesizeResponse]:
            call = target.speech.Synthesize(request, metadata=metadata)
            reader = Reader(call)
            try:
                message = await reader.read()
                self._telemetry.record(measures.FIRST_AUDIO, time.monotonic() - started, request.model)
                while not message.HasField("done"):
                    yield message
                    message = await reader.read()
                await self._finish(reader, request.model, started, message.done.seconds)
                yield message
            finally:
                call.cancel()

        return self._anywhere("Synthesize", request.model, origin, attempt, binds=lambda _: True)

    def _synthesize_stream(
        self, settings: pb.SynthesizeRequest, origin: Origin, pieces: TextSource
    ) -> AsyncGenerator[pb.SynthesizeResponse]:
        async def attempt(target: Target, metadata: Metadata) -> AsyncGenerator[pb.SynthesizeResponse]:
            async with TwoWayCall(target.speech.SynthesizeStream(metadata=metadata)) as call:
                await call.admit(pb.SynthesizeStreamRequest(settings=settings))
                call.send(pieces())
                while not (message := await call.read()).HasField("done"):
                    yield message
                await self._finish(call.reader, settings.model, None, message.done.seconds)
                yield message

        return self._anywhere("SynthesizeStream", settings.model, origin, attempt, binds=lambda _: True)

    async def reading(self, request: pb.SynthesizeRequest, origin: Origin) -> pb.Reading:
        _check_size(request)
        return cast(pb.Reading, await self._unary("GetReading", request, origin))

    def transcribe(
        self, settings: pb.TranscribeSettings, audio: AudioSource, origin: Origin, *, live: bool
    ) -> AsyncGenerator[pb.TranscribeResponse]:
        """Yields messages from `admitted` to `done`, or raises. Closing it cancels the call.

        A second `admitted` means that the work has begun again elsewhere: forget the segments so far.
        With `live`, for a caller that passes them on at once, that never happens after any text.
        """
        started = None if settings.HasField("live") else time.monotonic()

        async def attempt(target: Target, metadata: Metadata) -> AsyncGenerator[pb.TranscribeResponse]:
            async with TwoWayCall(target.speech.Transcribe(metadata=metadata)) as call:
                message = await call.admit(pb.TranscribeRequest(settings=settings))
                call.send(_audio_messages(audio, message.admitted.sample_rate))
                while not message.HasField("done"):
                    yield message
                    message = await call.read()
                done = message.done
                await self._finish(call.reader, settings.model, started, done.seconds)
                self._telemetry.record_drafts(
                    settings.model, done.drafted_tokens, done.accepted_tokens, done.replayed_tokens
                )
                yield message

        return self._anywhere(
            "Transcribe",
            settings.model,
            origin,
            attempt,
            binds=lambda reply: (
                live and (reply.WhichOneof("event") in ("segment", "turn") or bool(reply.delta.text))
            ),
        )

    async def encode_voice(self, request: pb.EncodeVoiceRequest, origin: Origin) -> pb.EncodeVoiceResponse:
        return cast(pb.EncodeVoiceResponse, await self._unary("EncodeVoice", request, origin))

    async def _unary(
        self, method: str, request: pb.EncodeVoiceRequest | pb.SynthesizeRequest, origin: Origin
    ) -> Message:
        async def attempt(target: Target, metadata: Metadata) -> AsyncGenerator[Message]:
            try:
                yield await getattr(target.speech, method)(request, metadata=metadata)
            except grpc.aio.AioRpcError as error:
                raise BackendError(error) from None

        replies = self._anywhere(method, request.model, origin, attempt, binds=lambda _: True)
        [reply] = [reply async for reply in replies]
        return reply

    async def _anywhere(
        self,
        method: str,
        model: str,
        origin: Origin,
        attempt: Callable[[Target, Metadata], AsyncGenerator[Reply]],
        binds: Callable[[Reply], bool],
    ) -> AsyncGenerator[Reply]:
        """Makes attempts until one ends well, or fails after a reply that `binds` the call to it."""
        route = self.pools.route(model)
        bound = False
        while True:
            target = route.take()
            span, fault = origin.span.child(f"{SERVICE}/{method}", "client"), ""
            span.describe({"rpc.system": "grpc", "server.address": target.address})
            metadata = [*target.metadata, ("x-request-id", origin.request_id), *span.headers().items()]
            try:
                async with aclosing(attempt(target, metadata)) as replies:
                    async for reply in replies:
                        bound = bound or binds(reply)
                        yield reply
                return
            except ApiError as error:
                fault = error.code
                if bound or not isinstance(error, BackendError):
                    raise
                route.failed(target, error)
            finally:
                span.end(fault)

    async def _finish(self, reader: Reader, model: str, started: float | None, audio_seconds: float) -> None:
        self._telemetry.record_speed(model, started, audio_seconds)
        for use in filter(None, (await reader.trailers()).get("sayso-cache", "").split(",")):
            cache, _, outcome = use.partition("=")
            self._telemetry.record_cache(model, cache, outcome == "hit")


def _check_size(request: pb.SynthesizeRequest) -> None:
    if request.ByteSize() > MAX_MESSAGE_BYTES:
        raise over_limit("input", "The text, the pronunciations and the voice together are over 4 MiB.")


async def _audio_messages(audio: AudioSource, rate: int) -> AsyncGenerator[pb.TranscribeRequest]:
    async with aclosing(audio(rate)) as pieces:
        async for pcm in pieces:
            yield pb.TranscribeRequest(audio=pb.Audio(pcm=pcm, sample_rate=rate))
