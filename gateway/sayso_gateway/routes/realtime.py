"""The realtime socket, and the secrets that let a browser open it."""

import asyncio
import time
from contextlib import suppress

from fastapi import APIRouter, Request, Response, WebSocket, WebSocketDisconnect, status

from sayso_gateway import client_secrets
from sayso_gateway.bodies import FIELD_BYTES, read_json
from sayso_gateway.context import Context
from sayso_gateway.errors import ApiError, over_limit
from sayso_gateway.middleware import KEY_PROTOCOL
from sayso_gateway.realtime.peer import Json, Peer, new_id
from sayso_gateway.realtime.schemas import Config, SecretOrder
from sayso_gateway.realtime.session import Session, updated

router = APIRouter(tags=["Audio"])


class _Close(Exception):
    """Ends the socket's tasks, and then the socket."""

    def __init__(self, code: int, reason: str) -> None:
        self.code, self.reason = code, reason


@router.get("/v1/realtime", status_code=101, response_class=Response, response_description="A WebSocket.")
async def realtime() -> None:
    """Live transcription and speech, in OpenAI's realtime events. Connect with a WebSocket."""
    message = "Connect with a WebSocket. A proxy must pass on the `Upgrade` and `Connection` headers."
    raise ApiError(400, message, code="websocket_required")


@router.post("/v1/realtime/client_secrets", response_model=None)
async def create_client_secret(request: Request) -> Json:
    """Makes a short-lived key that opens only the realtime socket, with the settings in `session`."""
    context = Context.of(request)
    refusal = over_limit("session", f"The body is over the limit of {FIELD_BYTES} bytes.", status=413)
    has_body = request.headers.get("content-length", "0") != "0" or "transfer-encoding" in request.headers
    order = SecretOrder.parse(await read_json(request, FIELD_BYTES, refusal) if has_body else {})
    config = updated(context, Config(), order.session)
    expires_at = int(time.time()) + order.expires_after.seconds
    key = (
        request.headers.get("authorization", "").partition(" ")[2].strip() if context.settings.api_key else ""
    )
    secret = client_secrets.issue(config.model_dump(exclude_unset=True), expires_at, key.encode("latin-1"))
    return {"value": secret, "expires_at": expires_at, "session": {"id": new_id("sess"), **config.shown()}}


@router.websocket("/v1/realtime")
async def serve_socket(socket: WebSocket) -> None:
    # A browser drops the connection unless one of its protocols is chosen.
    offered = [
        name for name in socket.scope["subprotocols"] if name == "realtime" or name.startswith(KEY_PROTOCOL)
    ]
    await socket.accept("realtime" if "realtime" in offered else next(iter(offered), None))
    try:
        async with asyncio.TaskGroup() as tasks:
            peer = Peer(socket, tasks)
            tasks.create_task(_serve(peer, socket))
            tasks.create_task(_leave_when_draining(peer))
    except ExceptionGroup as ends:
        end = ends.exceptions[0]
    except asyncio.CancelledError:  # the time for draining is up
        end = _Close(status.WS_1012_SERVICE_RESTART, "draining")
    if not isinstance(end, _Close):
        raise end
    with suppress(WebSocketDisconnect):
        await socket.close(end.code, end.reason)


async def _serve(peer: Peer, socket: WebSocket) -> None:
    session = Session(peer)
    try:
        await session.open(socket.query_params, getattr(socket.state, "session", {}))
    except ApiError as error:  # As an event, since few clients show the body of a refused handshake.
        await peer.send_error(error)
        raise _Close(status.WS_1008_POLICY_VIOLATION, error.code) from None
    await session.serve()


async def _leave_when_draining(peer: Peer) -> None:
    await peer.context.draining.wait()
    await peer.idle()
    raise _Close(status.WS_1012_SERVICE_RESTART, "draining")
