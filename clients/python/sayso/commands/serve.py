"""`sayso serve`: the gateway in this process, and a backend as its child."""

import asyncio
import secrets
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from sayso_backend.settings import BackendSettings
from sayso_common.flags import StartupError, flag, load_settings, parse_flags
from sayso_gateway.settings import GatewaySettings

LOOPBACK = "127.0.0.1"
USUAL_GRPC_PORT = 50051
# Where the backend listens and when it ends are this command's business.
_NOT_HANDED_ON = ("host", "port", "any_port", "plain_port", "private_address", "exit_with_stdin")


class ServeSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SAYSO_", env_ignore_empty=True)

    grpc_port: int | None = Field(
        None,
        ge=0,
        le=65535,
        description="The backend's port, on loopback. Default: 50051, or any if it is taken.",
    )


def main(argv: list[str]) -> int:
    backend_fields = {
        name: field for name, field in BackendSettings.model_fields.items() if name not in _NOT_HANDED_ON
    }
    fields = GatewaySettings.model_fields | ServeSettings.model_fields
    fields |= {name: field for name, field in backend_fields.items() if name not in fields}
    del fields["backend"]
    try:
        given = parse_flags("sayso serve", "Run a gateway and a supervised backend.", fields, argv)
        asked = load_settings(ServeSettings, given).grpc_port
        settings = load_settings(GatewaySettings, given)
        handed_on = {name: value for name, value in given.items() if name in backend_fields}
        address = _private_address()
        handed_on |= {"host": LOOPBACK, "port": str(_grpc_port(asked)), "private_address": address}
        handed_on["any_port"] = not asked  # Another server may take the port before the backend does.
        backend = load_settings(BackendSettings, handed_on)
        return asyncio.run(_serve(settings, _flags(handed_on), address, backend.hang_seconds))
    except StartupError as error:
        print(f"sayso serve: {error}", file=sys.stderr)
        return 2


def _flags(given: Mapping[str, Any]) -> list[str]:
    """The flags as they were typed, for the backend to parse."""
    flags = []
    for name, value in given.items():
        if isinstance(value, bool):
            flags.append(flag(name if value else f"no_{name}"))
        else:
            flags += (f"{flag(name)}={item}" for item in (value if isinstance(value, list) else [value]))
    return flags


def _private_address() -> str:
    """Where the gateway reaches its backend. Unlike a port, no other server can come to hold it."""
    name = f"sayso-{secrets.token_hex(8)}"
    return f"unix-abstract:{name}" if sys.platform == "linux" else f"unix:{Path(tempfile.gettempdir(), name)}"


def _grpc_port(asked: int | None) -> int:
    from sayso_gateway.server import listen

    try:
        probe = listen(LOOPBACK, USUAL_GRPC_PORT if asked is None else asked)
    except StartupError:
        if asked is not None:
            raise
        probe = listen(LOOPBACK, 0)
    with probe:
        return int(probe.getsockname()[1])


async def _serve(
    settings: GatewaySettings, backend_flags: list[str], address: str, hang_seconds: float
) -> int:
    from sayso.commands.supervisor import Supervisor
    from sayso_gateway.server import Gateway

    gateway = Gateway(settings, address)
    command = [sys.executable, "-P", "-m", "sayso_backend", *backend_flags]
    backend = Supervisor(command, address, hang_seconds)
    try:
        failure = await backend.start(give_up=lambda: gateway.should_exit)
        if failure is not None:
            return failure
        if not gateway.should_exit:
            async with backend.restarting():
                await gateway.answer()
        return 0
    finally:
        await backend.stop(gateway.drain_seconds)
