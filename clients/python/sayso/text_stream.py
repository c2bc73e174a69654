"""Speaking a text that is still being written: its pieces go up a WebSocket while the audio comes down."""

import asyncio
import json
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress

import httpx
from websockets.asyncio import client as async_client
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus, InvalidURI
from websockets.http11 import Response
from websockets.sync import client as sync_client

from sayso import replies
from sayso.types import FLUSH, Piece, SpeechChunk, SpeechOptions
from sayso.wire import Json

_COMMIT = json.dumps({"type": "input_text.commit"})


def speak(http: httpx.Client, pieces: Iterable[Piece], options: SpeechOptions) -> Generator[SpeechChunk]:
    faults: list[BaseException] = []

    def send() -> None:
        try:
            for message in filter(None, map(_message, pieces)):
                socket.send(message)
            socket.send(_COMMIT)
        except BaseException as fault:
            if socket.close_code is None and not isinstance(fault, ConnectionClosed):
                faults.append(fault)
                socket.close()

    with _handshake_errors(http):
        socket = sync_client.connect(**_connection(http))
    with socket:
        reader = replies.SpeechReader(_as_httpx(http, socket.response))
        with _until_closed():
            socket.send(json.dumps(options, default=dict))
            # The iterator may block for as long as it likes, so nothing waits for this thread.
            threading.Thread(target=send, daemon=True).start()
            while True:
                if chunk := reader.take(json.loads(socket.recv(http.timeout.read))):
                    yield chunk
    if faults:
        raise faults[0]
    reader.finish()


async def speak_async(
    http: httpx.AsyncClient, pieces: Iterable[Piece] | AsyncIterable[Piece], options: SpeechOptions
) -> AsyncGenerator[SpeechChunk]:
    faults: list[Exception] = []

    async def send() -> None:
        try:
            async for piece in pieces if isinstance(pieces, AsyncIterable) else _off_loop(pieces):
                if message := _message(piece):
                    await socket.send(message)
            await socket.send(_COMMIT)
        except Exception as fault:
            if socket.close_code is None and not isinstance(fault, ConnectionClosed):
                faults.append(fault)
                await socket.close()

    with _handshake_errors(http):
        socket = await async_client.connect(**_connection(http))
    async with socket:
        reader = replies.SpeechReader(_as_httpx(http, socket.response))
        with _until_closed():
            await socket.send(json.dumps(options, default=dict))
            sender = asyncio.create_task(send())
            try:
                while True:
                    event = await asyncio.wait_for(socket.recv(), http.timeout.read)
                    if chunk := reader.take(json.loads(event)):
                        yield chunk
            finally:
                sender.cancel()
    if faults:
        raise faults[0]
    reader.finish()


async def _off_loop(pieces: Iterable[Piece]) -> AsyncGenerator[Piece]:
    messages = filter(None, pieces)
    while piece := await asyncio.to_thread(next, messages, None):
        yield piece


def _message(piece: Piece) -> str:
    """Empty for an empty piece, of which an LLM's stream has some."""
    if piece is FLUSH:
        return json.dumps({"type": "input_text.flush"})
    return json.dumps({"type": "input_text.append", "text": piece}) if piece else ""


def _connection(http: httpx.Client | httpx.AsyncClient) -> Json:
    headers = [(name, value) for name, value in http.headers.items() if name == "authorization"]
    return {
        "uri": str(http.base_url.join("audio/speech")).replace("http", "ws", 1),
        "additional_headers": headers,
        "proxy": http.trust_env or None,
        "max_size": None,
        "ping_interval": None,  # A pong would wait behind audio that the caller has not yet taken.
        "close_timeout": 0,  # So would the server's farewell.
    }


def _as_httpx(http: httpx.Client | httpx.AsyncClient, response: Response | None) -> httpx.Response:
    assert response
    return httpx.Response(
        200 if response.status_code == 101 else response.status_code,
        headers=list(response.headers.raw_items()),
        content=bytes(response.body),
        request=http.build_request("GET", "audio/speech"),
    )


@contextmanager
def _handshake_errors(http: httpx.Client | httpx.AsyncClient) -> Iterator[None]:
    with replies.transport_errors(http.base_url):
        try:
            yield
        except InvalidStatus as error:
            raise replies.refusal(_as_httpx(http, error.response)) from None
        except (OSError, InvalidHandshake, InvalidURI) as error:
            raise httpx.ConnectError(str(error)) from error


@contextmanager
def _until_closed() -> Iterator[None]:
    """Whether the reply was complete by then is for its reader to say."""
    with suppress(ConnectionClosed, TimeoutError):
        yield
