"""A misspelt or retired setting would otherwise be ignored in silence."""

import difflib
import os
import sys
from argparse import ArgumentParser

from sayso_common.errors import StartupError
from sayso_common.settings_file import find_settings_file, read_settings_file


def _unknown(names: set[str]) -> dict[str, str | None]:
    """Each with the setting that it resembles. A side's settings are imported only if needed to tell."""
    known = {"grpc_port"}  # of `sayso serve`
    if names - known:
        from sayso_backend.settings import BackendSettings

        known |= BackendSettings.model_fields.keys()
    if names - known:
        from sayso_gateway.settings import GatewaySettings

        known |= GatewaySettings.model_fields.keys()
    return {
        name: next(iter(difflib.get_close_matches(name, known, n=1, cutoff=0.75)), None)
        for name in sorted(names - known)
    }


def warn_of_unknown_variables(command: str) -> None:
    given = {name.lower() for name in os.environ}
    names = {name.removeprefix("sayso_") for name in given if name.startswith("sayso_")}
    for name, close in _unknown({name for name in names - {"url"} if not name.startswith("test_")}).items():
        hint = f"; did you mean SAYSO_{close.upper()}?" if close else ""
        warning = f"SAYSO_{name.upper()} is not a setting, and is ignored{hint}"
        print(f"sayso {command}: warning: {warning}", file=sys.stderr)


def refuse_unknown_keys(argv: list[str]) -> None:
    """One file may serve every command, so only this package can tell that a key is nobody's."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("--config", "--home"):
        parser.add_argument(name, nargs="?")
    if file := find_settings_file(vars(parser.parse_known_args(argv)[0])):
        for name, close in _unknown(set(read_settings_file(file))).items():
            hint = f"did you mean {close}?" if close else "the keys are the flags' names, under no heading"
            raise StartupError(f"{file}: {name} is not a setting; {hint}")
