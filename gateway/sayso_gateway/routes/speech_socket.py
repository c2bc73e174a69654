"""One speech request whose text arrives in pieces. It takes every field, and gives the events of SSE."""

import asyncio
import json
from contextlib import aclosing, suppress
from typing import Literal

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status

from sayso_gateway.errors import ApiError, invalid
from sayso_gateway.realtime.peer import Json, Peer
from sayso_gateway.realtime.texts import ResponseText
from sayso_gateway.routes.speech import speech_events
from sayso_gateway.schemas import Fields, SpeechFields, whole_characters

router = APIRouter()

_OPENING_SECONDS = 30


class _Piece(Fields):
    type: Literal["input_text.append", "input_text.flush", "input_text.commit"]
    text: str = ""


@router.websocket("/v1/audio/speech")
async def speak_pieces(socket: WebSocket) -> None:
    if hasattr(socket.state, "session"):
        raise ApiError(401, "A client secret opens only /v1/realtime.", code="invalid_api_key")
    await socket.accept()
    code = status.WS_1000_NORMAL_CLOSURE
    try:
        async with asyncio.TaskGroup() as tasks:
            peer = Peer(socket, tasks)
            await _speak(peer)
    except ExceptionGroup as faults:
        if not isinstance(fault := faults.exceptions[0], ApiError):
            raise fault from None
        await peer.send_error(fault)
        code = status.WS_1011_INTERNAL_ERROR if fault.status >= 500 else status.WS_1008_POLICY_VIOLATION
    with suppress(WebSocketDisconnect):
        await socket.close(code)


async def _speak(peer: Peer) -> None:
    try:
        given = await asyncio.wait_for(_receive(peer), _OPENING_SECONDS)
    except TimeoutError:
        raise invalid(None, f"Send the request's fields within {_OPENING_SECONDS} s.") from None
    # `input` is only the first piece here, so it may be left out.
    fields = SpeechFields.parse({**given, "input": given.get("input") or " "})
    text = ResponseText(peer.context.settings.max_text_chars)
    text.add(fields.input if given.get("input") else "", "input")
    fields.input = ""
    listener = peer.start(_listen(peer, text))
    with peer.request("speech"):
        async with aclosing(speech_events(fields, peer.context, peer.origin, text.pieces)) as events:
            async for event in events:
                await peer.send(event.pop("type"), **event)
    listener.cancel()


async def _listen(peer: Peer, text: ResponseText) -> None:
    """Goes on after the commit, to notice a client that leaves."""
    while True:
        event = await _receive(peer)
        piece = _Piece.parse({**event, "text": whole_characters(event.get("text"))})
        if not text.is_open:
            raise invalid("type", "Nothing may follow `input_text.commit`.")
        match piece.type:
            case "input_text.append":
                text.add(piece.text, "text")
            case "input_text.flush":
                text.flush()
            case "input_text.commit":
                text.close()
        await asyncio.sleep(0)  # receiving need not wait, and others have work too


async def _receive(peer: Peer) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(event := json.loads(await peer.receive() or ""), dict):
            return event
    raise invalid(None, "Each message must be a JSON object, in a text frame.")
