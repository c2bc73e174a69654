"""What every route shares."""

import asyncio
from dataclasses import dataclass

from starlette.requests import HTTPConnection

from sayso_common.telemetry import Telemetry
from sayso_gateway.backends import Backends
from sayso_gateway.concurrency import ConcurrencyLimit
from sayso_gateway.settings import GatewaySettings
from sayso_gateway.voices.speaking import Speaker
from sayso_gateway.voices.store import VoiceStore


@dataclass(frozen=True)
class Context:
    settings: GatewaySettings
    backends: Backends
    pronunciations: dict[str, str]
    voices: VoiceStore
    speaker: Speaker
    telemetry: Telemetry
    requests: ConcurrencyLimit
    draining: asyncio.Event

    @staticmethod
    def of(connection: HTTPConnection) -> "Context":
        context: Context = connection.state.context
        return context

    def model(self, name: str) -> str:
        """The backend's name for the model that a request names."""
        return self.settings.aliases.get(name, name)
