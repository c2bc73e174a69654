"""Opening channels. Behind one name, balancing, health checks and retries are gRPC's own."""

import ipaddress
import json
import ssl
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from sayso_common.flags import StartupError
from sayso_gateway.settings import GatewaySettings

SERVICE = "sayso.v1.Speech"
MAX_MESSAGE_BYTES = 4 << 20
QUERY_SECONDS = 5

_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.min_reconnect_backoff_ms", 4000),  # despite its name, the time that connecting may take
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.enable_http_proxy", 0),
    # A frozen process or a lost machine closes no connection; only an unanswered ping shows it.
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    # A request that does not fit is never retried.
    ("grpc.per_rpc_retry_buffer_size", MAX_MESSAGE_BYTES + (1 << 16)),
    # A fixed window: one that grows would pile up audio here for a slow listener.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1 << 20),
]
_RETRIES = {
    "name": [{"service": SERVICE}],
    "retryPolicy": {
        "maxAttempts": 5,  # the most that gRPC allows
        "initialBackoff": "0.005s",
        "maxBackoff": "0.02s",
        "backoffMultiplier": 2,
        "retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"],
    },
}


def is_unix_socket(address: str) -> bool:
    return address.startswith(("unix:", "unix-abstract:")) and not address.partition(":")[2].isdigit()


def is_name(address: str) -> bool:
    """Whether several replicas may be behind it."""
    if is_unix_socket(address):
        return False
    try:
        ipaddress.ip_address(address.rpartition(":")[0].strip("[]"))
    except ValueError:
        return True
    return False


def open_channel(
    address: str, credentials: grpc.ChannelCredentials | None, *, for_work: bool
) -> grpc.aio.Channel:
    """One for work avoids replicas that are draining or full. Any other reaches each in turn."""
    config: dict[str, Any] = {"loadBalancingConfig": [{"round_robin": {}}]}
    if for_work:
        config["healthCheckConfig"] = {"serviceName": SERVICE}
        config["methodConfig"] = [_RETRIES] if is_name(address) else []
    has_scheme = is_unix_socket(address) or (address.startswith("dns:") and address.count(":") > 1)
    target = address if has_scheme else f"dns:///{address}"
    options = [*_OPTIONS, ("grpc.service_config", json.dumps(config))]
    if credentials:
        return grpc.aio.secure_channel(target, credentials, options)
    return grpc.aio.insecure_channel(target, options)


def tls_credentials(settings: GatewaySettings) -> grpc.ChannelCredentials | None:
    if not (settings.tls or settings.tls_ca):
        return None
    # Left to itself gRPC trusts a list of its own, which lacks any authority added to this machine.
    if not (path := settings.tls_ca or ssl.get_default_verify_paths().cafile):
        return grpc.ssl_channel_credentials()
    try:
        roots = Path(path).read_bytes()
        ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        raise StartupError(f"--tls-ca: {path} holds no PEM certificate") from None
    except OSError as error:
        raise StartupError(f"--tls-ca: cannot read {path}: {error.strerror}") from None
    return grpc.ssl_channel_credentials(roots)


async def serving(channel: grpc.aio.Channel) -> bool:
    try:
        request = health_pb2.HealthCheckRequest(service=SERVICE)
        reply = await health_pb2_grpc.HealthStub(channel).Check(request, timeout=QUERY_SECONDS)
    except grpc.aio.AioRpcError:
        return False
    return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)


async def is_serving(address: str) -> bool:
    """Asks one backend, without TLS, on a connection of its own."""
    options = [*_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
    async with grpc.aio.insecure_channel(address, options) as channel:
        return await serving(channel)
