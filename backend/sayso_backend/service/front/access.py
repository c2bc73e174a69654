"""The backend's ports, and who may use them."""

import secrets
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

from sayso_backend.settings import BackendSettings
from sayso_common.flags import StartupError

_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or two backends could share a port unawares
    ("grpc.server_handshake_timeout_ms", 20_000),  # for a connection that says nothing
    # A fixed window: one that grows would pile up a long upload here.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1 << 20),
    # Clients ping to notice a backend that hangs, and the backend to notice a client that has vanished.
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
]


async def _refuse(_: object, context: "grpc.aio.ServicerContext[Any, Any]") -> None:
    message = "send the backend's token, as the metadata `authorization: Bearer TOKEN`"
    await context.abort(grpc.StatusCode.UNAUTHENTICATED, message, (("sayso-code", "invalid_token"),))


class _TokenCheck(grpc.aio.ServerInterceptor):
    """Runs before a request's message is read. Health needs no token, since probes have none."""

    def __init__(self, token: str) -> None:
        self._token = token.encode()

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        details: grpc.HandlerCallDetails,
    ) -> Any:
        scheme, _, offered = str(dict(details.invocation_metadata).get("authorization", "")).partition(" ")
        is_right = scheme.lower() == "bearer" and secrets.compare_digest(
            offered.strip().encode(errors="replace"), self._token
        )
        if is_right or details.method.startswith("/grpc.health.v1.Health/"):
            return await continuation(details)
        return grpc.stream_stream_rpc_method_handler(_refuse)


def open_server(settings: BackendSettings) -> tuple[grpc.aio.Server, str]:
    """A server that holds its ports and has not started, and its address."""
    if not settings.grpc_token:
        settings.refuse_open_door("--grpc-token")
    # Clients ask DNS again only when a connection ends. Calls in progress keep the old one until they do.
    age = ("grpc.max_connection_age_ms", int(settings.connection_seconds * 1000))
    server = grpc.aio.server(
        options=[*_OPTIONS, age],
        interceptors=[_TokenCheck(settings.grpc_token.get_secret_value())] if settings.grpc_token else [],
    )
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    credentials = _credentials(settings)
    try:
        port = _listen(server, f"{host}:{settings.port}", credentials)
    except StartupError:
        if not settings.any_port:
            raise
        port = _listen(server, f"{host}:0", credentials)
    if settings.private_address:
        _listen(server, settings.private_address, None)
    if settings.plain_port:
        _listen(server, f"127.0.0.1:{settings.plain_port}", None)
    return server, f"{host}:{port}"


def _listen(server: grpc.aio.Server, address: str, credentials: grpc.ServerCredentials | None) -> int:
    try:
        return (
            server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        )
    except RuntimeError:
        raise StartupError(f"cannot listen on {address}: it is in use, or not this machine's") from None


def _credentials(settings: BackendSettings) -> grpc.ServerCredentials | None:
    certificate, key = settings.tls_cert, settings.tls_key
    if not (certificate or key):
        return None
    if not (certificate and key):
        raise StartupError("give both --tls-cert and --tls-key")
    try:
        pair = key.read_bytes(), certificate.read_bytes()
        # gRPC would only say that it cannot listen.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise StartupError(
            f"{certificate} and {key} must be a PEM certificate and its unencrypted key"
        ) from None
    except OSError as error:
        raise StartupError(f"cannot read {error.filename}: {error.strerror}") from None
    return grpc.ssl_server_credentials([pair])
