"""A socket's responses: their order, their text as it arrives, and interruptions."""

import asyncio
from collections import deque

from sayso_gateway.errors import ApiError, invalid
from sayso_gateway.realtime.peer import Json, Peer
from sayso_gateway.realtime.responses import Response
from sayso_gateway.realtime.schemas import Config, Order, Truncation
from sayso_gateway.realtime.texts import ResponseText

_MOST_UNFINISHED = 64
_MOST_REMEMBERED = 2 * _MOST_UNFINISHED


class Responder:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._unfinished: dict[Response, asyncio.Task[None]] = {}
        self._latest: deque[Response] = deque(maxlen=_MOST_REMEMBERED)
        self._in_order = asyncio.Lock()

    async def create(self, config: Config, given: Json) -> None:
        response = Response(self._peer, config, Order.within(config, given))
        if len(self._unfinished) >= _MOST_UNFINISHED:
            message = f"A socket may have {_MOST_UNFINISHED} unfinished responses. Wait for `response.done`."
            raise ApiError(429, message, code="overloaded", retry=True)
        await response.announce()
        self._latest.append(response)
        self._unfinished[response] = task = self._peer.start(self._speak(response))
        task.add_done_callback(lambda _: self._unfinished.pop(response))

    def open_text(self, response_id: object) -> ResponseText:
        """A response that has ended still takes text: a chat model's tokens may outrun a cancellation."""
        for response in reversed(self._latest):
            if response_id in (None, response.id) and response.text.is_open:
                return response.text
        message = "No such response is taking text. Begin one with `response.create` and `input_stream`."
        raise ApiError(400, message, code="response_not_open")

    async def cancel(self, response_id: object) -> None:
        """Without an id, all of them: whoever interrupts does not want the next sentence either."""
        if not await self._stop(response_id):
            raise ApiError(400, "There is no such response in progress.", code="response_cancel_not_active")

    async def truncate(self, asked: Truncation) -> None:
        response = self._owner(asked.item_id)
        if asked.audio_end_ms > response.sent_ms:
            raise invalid("audio_end_ms", f"The item has only {response.sent_ms} ms of audio.")
        response.truncate(asked.audio_end_ms)
        await self._stop(response.id)
        await self._peer.send("conversation.item.truncated", **asked.model_dump())

    async def retrieve(self, item_id: object) -> None:
        await self._peer.send("conversation.item.retrieved", item=self._owner(item_id).item())

    def _owner(self, item_id: object) -> Response:
        if response := next((each for each in self._latest if each.item_id == item_id), None):
            return response
        message = f"None of the socket's last {_MOST_REMEMBERED} responses has the item {item_id!r:.80}."
        raise ApiError(400, message, code="item_not_found", param="item_id")

    async def _stop(self, response_id: object) -> bool:
        """Whether there was anything to stop."""
        chosen = {
            response: task
            for response, task in self._unfinished.items()
            if response_id in (None, response.id) and not response.is_ending
        }
        for task in chosen.values():
            task.cancel()
        if chosen:
            await asyncio.wait([self._peer.start(self._end_cancelled(chosen))])
        return bool(chosen)

    async def _end_cancelled(self, chosen: dict[Response, asyncio.Task[None]]) -> None:
        await asyncio.wait(chosen.values())
        for response in chosen:
            await response.end("cancelled", reason="client_cancelled")

    async def _speak(self, response: Response) -> None:
        async with self._in_order:
            await response.speak()
