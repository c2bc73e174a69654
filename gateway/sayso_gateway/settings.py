"""The gateway's settings: each is a flag, and a `SAYSO_*` variable of the same name."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, SecretStr
from pydantic_settings import NoDecode

from sayso_common.settings import Items, Pairs, ServerSettings, split_items

OPENAI_ALIASES = {
    "tts-1": "piper",
    "tts-1-hd": "kokoro",
    "gpt-4o-mini-tts": "piper",
    "gpt-4o-mini-tts-2025-12-15": "piper",
    "gpt-realtime": "piper",
    "gpt-realtime-mini": "piper",
    "gpt-realtime-1.5": "piper",
    "gpt-realtime-2": "piper",
    "gpt-realtime-2.1": "piper",
    "gpt-realtime-2.1-mini": "piper",
    "gpt-realtime-2025-08-28": "piper",
    "gpt-realtime-mini-2025-10-06": "piper",
    "gpt-realtime-mini-2025-12-15": "piper",
    "gpt-4o-realtime-preview": "piper",
    "gpt-4o-realtime-preview-2024-10-01": "piper",
    "gpt-4o-realtime-preview-2024-12-17": "piper",
    "gpt-4o-realtime-preview-2025-06-03": "piper",
    "gpt-4o-mini-realtime-preview": "piper",
    "gpt-4o-mini-realtime-preview-2024-12-17": "piper",
    "gpt-realtime-whisper": "whisper-base",
    "gpt-live-transcribe": "whisper-base",
    "whisper-1": "whisper-base",
    "gpt-transcribe": "whisper-base",
    "gpt-4o-transcribe": "whisper-base",
    "gpt-4o-transcribe-diarize": "whisper-base",
    "gpt-4o-mini-transcribe": "whisper-base",
    "gpt-4o-mini-transcribe-2025-12-15": "whisper-base",
}
USUAL_BACKEND = "127.0.0.1:50051"

_HOST = r"(?:\[[0-9a-fA-F:.]+\]|[\w.-]+)"
_TARGET = re.compile(rf"(?:dns:(?://(?:{_HOST}(?::\d{{1,5}})?)?/)?)?{_HOST}:(\d{{1,5}})", re.ASCII)


def _check_target(target: str) -> str:
    match = _TARGET.fullmatch(target)
    if not match or not 0 < int(match[1]) < 65536:
        raise ValueError(f"{target!r} is not HOST:PORT or dns://[SERVER]/HOST:PORT")
    return target


def _split_pools(value: Any) -> Any:
    """In `a=x:1,y:1,b=z:1`, a target without a model belongs to the model before it."""
    if isinstance(value, dict):
        return value
    pools: dict[str, list[str]] = {}
    for text in [value] if isinstance(value, str) else value:
        if text.startswith("{"):
            try:
                pools |= {model: split_items(targets or "") for model, targets in json.loads(text).items()}
            except (TypeError, AttributeError):
                raise ValueError("each model needs a list of HOST:PORT") from None
            continue
        model = ""
        for item in split_items(text):
            name, _, target = (part.strip() for part in item.rpartition("="))
            if not (model := name or model):
                raise ValueError(f"{item!r} is not MODEL=HOST:PORT")
            pools.setdefault(model, []).append(target)
    return pools


Target = Annotated[str, AfterValidator(_check_target)]


class GatewaySettings(ServerSettings):
    port: int = Field(8000, ge=0, le=65535, description="HTTP port; 0 picks a free one.")
    wyoming_port: int | None = Field(
        None, ge=0, le=65535, description="Serve Home Assistant's Wyoming protocol here; 0 picks a free port."
    )
    bazarr: bool = Field(False, description="Serve /asr and /detect-language, which Bazarr calls.")
    backend: Annotated[list[Target], NoDecode, BeforeValidator(split_items)] = Field(
        [], description=f"Backends, as HOST:PORT[,HOST:PORT]; used in turn. Default: {USUAL_BACKEND}."
    )
    pool: Annotated[dict[str, list[Target]], NoDecode, BeforeValidator(_split_pools)] = Field(
        {}, description="Backends for one model, as MODEL=HOST:PORT[,HOST:PORT]; repeat it for others."
    )
    tls: bool = Field(False, description="Reach backends over TLS, trusting the system's authorities.")
    tls_ca: Path | None = Field(None, description="Reach backends over TLS, trusting this PEM file.")
    api_key: Annotated[list[SecretStr], NoDecode, BeforeValidator(split_items)] = Field(
        [], description="Keys that clients must send, as KEY[,KEY]. With none, no key is asked for."
    )
    cors_origin: Items = Field(
        [], description="Origins whose pages may call the API, as ORIGIN[,ORIGIN], or * for all."
    )
    allowed_host: Items = Field(
        [], description="With no key: names by which browsers may reach this server, as NAME[,NAME], or *."
    )
    alias: Pairs = Field(
        {}, description="Other names for models, as NAME=MODEL[,NAME=MODEL]; they override OpenAI's."
    )
    pronunciations: Path | None = Field(None, description="A file of `word = spelling to read` lines.")
    max_upload_bytes: ByteSize = Field(
        ByteSize(2_000_000_000), gt=0, description="Largest uploaded file; units such as 500MB work."
    )
    max_http_requests: int = Field(
        128, gt=0, description="Speech and transcription requests in progress at once; more get 429."
    )
    max_sockets: int = Field(256, gt=0, description="Realtime sockets open at once; more get 429.")

    @property
    def aliases(self) -> dict[str, str]:
        return OPENAI_ALIASES | self.alias
