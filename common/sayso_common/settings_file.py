"""The TOML settings file. Its keys are the flags' names, and its values mean what variables would."""

import json
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sayso_common.errors import StartupError


def default_home() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser() / "sayso"


def find_settings_file(flags: Mapping[str, Any]) -> Path | None:
    """The one that is named, which must exist, or else the home folder's, which need not."""
    if named := flags.get("config") or os.environ.get("SAYSO_CONFIG"):
        return Path(named).expanduser()
    home = Path(flags.get("home") or os.environ.get("SAYSO_HOME") or default_home()).expanduser()
    return home / "settings.toml" if os.path.isfile(home / "settings.toml") else None  # noqa: PTH113


def read_settings_file(path: Path) -> dict[str, str]:
    """The values by field name, as variables would hold them. An empty one counts as absent."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise StartupError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise StartupError(f"{path}: a TOML file must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise StartupError(f"{path}: it is not valid TOML: {error}") from None
    values: dict[str, str] = {}
    for key, value in table.items():
        if (name := key.replace("-", "_").lower()) in values:
            raise StartupError(f"{path}: {name} is set twice")
        if value not in ("", [], {}):
            values[name] = _as_variable(value)
    return values


def _as_variable(value: Any) -> str:
    if isinstance(value, list):
        value = [str(item) for item in value]
    return json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)
