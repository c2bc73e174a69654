"""One socket's events, taken in order."""

import asyncio
import base64
import json
from collections.abc import Mapping

from sayso_common.choices import choices
from sayso_gateway.context import Context
from sayso_gateway.errors import ApiError, invalid
from sayso_gateway.realtime.listening import Listener
from sayso_gateway.realtime.peer import Json, Peer, new_id
from sayso_gateway.realtime.responder import Responder
from sayso_gateway.realtime.schemas import Config, Piece, Truncation, needs_chat_model, nested_transcription
from sayso_proto.v1 import speech_pb2 as pb

_EVENTS = (
    "session.update, input_audio_buffer.append, input_audio_buffer.commit, input_audio_buffer.clear, "
    "response.create, response.cancel, input_text.append, input_text.flush, input_text.commit, "
    "conversation.item.truncate and conversation.item.retrieve"
)


class Session:
    def __init__(self, peer: Peer) -> None:
        self._id = new_id("sess")
        self._peer = peer
        self._config = Config()
        self._listener = Listener(peer)
        self._responder = Responder(peer)

    async def open(self, query: Mapping[str, str], granted: Json) -> None:
        """The URL's model is the one that listens or the one that speaks, as it is able.

        What a client secret has `granted` goes over that.
        """
        context, name = self._peer.context, query.get("model") or None
        is_for_transcription = query.get("intent") == "transcription"
        model = (context.backends.pools.listed() or {}).get(context.model(name or ""))
        listens = pb.CAPABILITY_TRANSCRIPTION in model.capabilities if model else is_for_transcription
        chosen = nested_transcription(model=name) if listens else {"model": name}
        self._update({"type": "transcription" if listens or is_for_transcription else "realtime", **chosen})
        self._update(granted)
        await self._show("session.created")

    async def serve(self) -> None:
        """Until the client leaves. A fault in an event is reported, and changes nothing."""
        while True:
            text, event_id = await self._peer.receive(), None
            try:
                event = _parse(text)
                event_id = given[:512] if isinstance(given := event.get("event_id"), str) else None
                await self._handle(event)
            except ApiError as error:
                await self._peer.send_error(error, event_id)
            await asyncio.sleep(0)  # neither receiving nor sending need wait, and others have work too

    async def _handle(self, event: Json) -> None:
        match kind := event.get("type"):
            case "input_audio_buffer.append":
                await self._listener.append(_audio(event), self._config)
            case "input_audio_buffer.commit":
                await self._listener.commit(self._config)
            case "input_audio_buffer.clear":
                await self._listener.clear()
            case "session.update":
                self._update(_object(event.get("session"), "session"))
                await self._show("session.updated")
            case "response.create":
                await self._responder.create(self._config, _object(event.get("response") or {}, "response"))
            case "response.cancel":
                await self._responder.cancel(event.get("response_id"))
            case "input_text.append":
                self._responder.open_text(event.get("response_id")).add(Piece.parse(event).text, "text")
            case "input_text.flush":
                self._responder.open_text(event.get("response_id")).flush()
            case "input_text.commit":
                self._responder.open_text(event.get("response_id")).close()
            case "conversation.item.truncate":
                await self._responder.truncate(Truncation.parse(event))
            case "conversation.item.retrieve":
                await self._responder.retrieve(event.get("item_id"))
            case "conversation.item.create" | "conversation.item.delete":
                raise needs_chat_model("type", "Keeping a conversation")
            case _:
                message = f"There is no event {kind!r:.80}. There are {_EVENTS}."
                raise ApiError(400, message, code="unknown_event", param="type")

    def _update(self, changes: Json) -> None:
        self._config = updated(self._peer.context, self._config, changes)

    async def _show(self, kind: str) -> None:
        await self._peer.send(kind, session={"id": self._id, **self._config.shown()})


def updated(context: Context, old: Config, changes: Json) -> Config:
    """The settings after some changes, whose models are checked."""
    new = old.updated(changes)
    if new.model != old.model:
        _require(context, new.model, pb.CAPABILITY_SYNTHESIS, "session.model")
    if (name := new.audio.input.transcription.model) != old.audio.input.transcription.model:
        _require(context, name, pb.CAPABILITY_TRANSCRIPTION, "session.audio.input.transcription.model")
    return new


def _require(context: Context, name: str, capability: int, param: str) -> None:
    """Goes by the backends' lists, since a call would load the model. Hub ids are not listed."""
    if (models := context.backends.pools.listed()) is None or "/" in context.model(name):
        return
    able = [each.name for each in models.values() if capability in each.capabilities]
    found = models.get(context.model(name))
    if not found or (found.capabilities and found.name not in able):
        job = "speaks" if capability == pb.CAPABILITY_SYNTHESIS else "transcribes"
        message = f"There is no model {name!r:.80} that {job}. Choose from: {choices(name, able)}."
        raise ApiError(404, message, code="model_not_found", param=param)


def _parse(text: str | None) -> Json:
    if text is None:
        raise invalid(None, "Events are JSON in text frames. Send audio as base64 in an event.")
    try:
        event = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise invalid(None, f"The event is not valid JSON: {error}.") from None
    if not isinstance(event, dict):
        raise invalid(None, "An event must be a JSON object.")
    return event


def _object(value: object, param: str) -> Json:
    if not isinstance(value, dict):
        raise invalid(param, f"`{param}` must be an object.")
    return value


def _audio(event: Json) -> bytes:
    try:
        return base64.b64decode("".join(event["audio"].split()), validate=True)
    except (KeyError, AttributeError, ValueError):
        raise invalid("audio", "`audio` must be a base64 string.") from None
