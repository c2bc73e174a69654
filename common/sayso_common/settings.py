"""Settings that both servers have, and the forms in which lists and tables are typed."""

import ipaddress
import json
import re
import socket
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from sayso_common.errors import StartupError
from sayso_common.settings_file import default_home


def split_items(value: Any) -> list[str]:
    """Flattens repeated flags, each of which may be a comma-separated or JSON list."""
    items: list[str] = []
    for text in [value] if isinstance(value, str) else value:
        parts = json.loads(text) if text.startswith('["') else text.split(",")
        items += (str(part).strip() for part in parts)
    if "" in items:
        raise ValueError("a value is empty")
    return items


def split_pairs(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    pairs = {}
    for text in [value] if isinstance(value, str) else value:
        if text.startswith("{"):
            pairs.update(json.loads(text))
            continue
        for item in split_items(text):
            name, _, model = (part.strip() for part in item.partition("="))
            if not (name and model):
                raise ValueError(f"{item!r} is not NAME=VALUE")
            pairs[name] = model
    return pairs


def _token(token: SecretStr) -> SecretStr:
    text = token.get_secret_value().strip()  # one read from a file ends in a newline
    if not re.fullmatch(r"[!-~]{1,1024}", text):
        raise ValueError("a token is 1 to 1024 ASCII characters, without spaces")
    return SecretStr(text)


def _is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise StartupError(f"cannot listen on {host}: no such host") from None
    return all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in found)


Items = Annotated[list[str], NoDecode, BeforeValidator(split_items)]
Pairs = Annotated[dict[str, str], NoDecode, BeforeValidator(split_pairs)]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)]


class ServerSettings(BaseSettings):
    """Each field is a flag, a `SAYSO_*` variable and a key of the settings file."""

    model_config = SettingsConfigDict(env_prefix="SAYSO_", env_ignore_empty=True, frozen=True)

    config: Path | None = Field(
        None, description="A TOML file of settings. Default: settings.toml in --home, if it is there."
    )
    host: str = Field("127.0.0.1", min_length=1, description="Address to listen on.")
    max_text_chars: int = Field(200_000, gt=0, description="Longest text to speak, in characters.")
    max_audio_seconds: float = Field(43_200, gt=0, description="Longest recording to transcribe.")
    log_level: LogLevel = Field("info", description="debug, info, warning or error.")
    home: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Field(
        default_factory=default_home,
        description="Folder for converted models and stored voices. Default: ~/.local/share/sayso.",
    )
    grpc_token: Annotated[SecretStr, AfterValidator(_token)] | None = Field(
        None, description="A secret that backends ask for, and that gateways send."
    )
    allow_unauthenticated: bool = Field(False, description="Listen beyond loopback with no key or token.")
    drain_seconds: float = Field(25, ge=0, le=86_400, description="Time that requests get after SIGTERM.")
    stall_seconds: float = Field(
        600, gt=0, le=86_400, description="Time after which a client that has stopped reading is dropped."
    )

    def refuse_open_door(self, secret_flag: str) -> None:
        """For a server that has no secret to ask for."""
        if not self.allow_unauthenticated and not _is_loopback(self.host):
            raise StartupError(
                f"anyone who can reach {self.host} could use this server: "
                f"set {secret_flag}, or give --allow-unauthenticated"
            )
