"""Where settings come from: flags first, then `SAYSO_*` variables, then the settings file."""

import argparse
import re
from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar

from pydantic import ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, CliSettingsSource, EnvSettingsSource

from sayso_common.errors import StartupError
from sayso_common.settings_file import find_settings_file, read_settings_file

__all__ = ["Parser", "StartupError", "flag", "flag_parser", "load_settings", "parse_flags"]

Settings = TypeVar("Settings", bound=BaseSettings)

_EMPTY_DEFAULT = re.compile(r" \(default(: (null|False|0|\[\]|\{\}|)| factory: .*)\)$")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise StartupError(f"{message} (see `{self.prog} --help`)")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def flag_parser(prog: str, about: str, fields: Mapping[str, FieldInfo]) -> Parser:
    epilog = "Each flag is also a variable, and a key of the settings file: SAYSO_LOG_LEVEL, log_level."
    parser = Parser(
        prog, description=about, epilog=epilog, allow_abbrev=False, argument_default=argparse.SUPPRESS
    )
    definitions: dict[str, Any] = {name: (field.annotation, field) for name, field in fields.items()}
    CliSettingsSource(
        create_model("Flags", __base__=BaseSettings, **definitions),
        root_parser=parser,
        add_argument_method=_add_flag,
        cli_kebab_case=True,
        cli_implicit_flags=True,
    )
    return parser


def _add_flag(parser: Parser, name: str, *, help: str, metavar: str = "", **options: Any) -> None:
    """The descriptions give each value's form and any default that is worked out; Python's would confuse."""
    options["dest"] = name.removeprefix("--").replace("-", "_")
    parser.add_argument(name, help=_EMPTY_DEFAULT.sub("", help), **options)


def parse_flags(prog: str, about: str, fields: Mapping[str, FieldInfo], argv: list[str]) -> dict[str, Any]:
    """Returns the flags that were given, by field name: a bool, a string, or strings if repeatable."""
    parser = flag_parser(prog, about, fields)
    parser.usage = "%(prog)s [options]"
    return vars(parser.parse_args(argv))


def load_settings(kind: type[Settings], given: Mapping[str, Any]) -> Settings:
    """Builds settings from the flags, variables and keys of the file that are theirs."""
    file, variables = find_settings_file(given), EnvSettingsSource(kind)()
    values: dict[str, Any] = (read_settings_file(file) if file else {}) | variables | dict(given)
    try:
        return kind(**{name: value for name, value in values.items() if name in kind.model_fields})
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        source = f"SAYSO_{name.upper()}" if name in variables else f"{file}: {name}"
        cause = fault["msg"].removeprefix("Value error, ")
        raise StartupError(f"{flag(name) if name in given else source}: {cause}") from None
