"""The subcommands of `sayso` that need the backend. Each imports only what it uses."""

import asyncio
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path

from sayso_backend.errors import SaysoError
from sayso_backend.settings import BackendSettings
from sayso_backend.store.registry import ModelRegistry
from sayso_common.flags import Parser, StartupError, flag_parser, load_settings, parse_flags
from sayso_common.tables import print_table


def _command(run: Callable[[list[str]], None]) -> Callable[[list[str]], int]:
    @wraps(run)
    def with_exit_code(argv: list[str]) -> int:
        try:
            run(argv)
        except (SaysoError, StartupError) as fault:
            print(f"sayso {run.__name__}: {fault}", file=sys.stderr)
            return 2 if isinstance(fault, StartupError) else 1
        return 0

    return with_exit_code


def _parser(name: str, about: str, *settings: str) -> Parser:
    settings = ("config", *settings) if settings else ()
    return flag_parser(
        f"sayso {name}", about, {name: BackendSettings.model_fields[name] for name in settings}
    )


def _registry(given: dict[str, object]) -> ModelRegistry:
    settings = load_settings(BackendSettings, given)
    return ModelRegistry(settings.home, settings.weight_type, settings.models)


@_command
def backend(argv: list[str]) -> None:
    given = parse_flags("sayso backend", "Serve speech models over gRPC.", BackendSettings.model_fields, argv)
    settings = load_settings(BackendSettings, given)

    from sayso_backend.service.front.server import serve
    from sayso_backend.service.logs import log_to_stderr

    log_to_stderr(settings.log_level)
    asyncio.run(serve(settings))


@_command
def pull(argv: list[str]) -> None:
    parser = _parser(
        "pull", "Download and convert models ahead of their first use.", "home", "weight_type", "models"
    )
    parser.add_argument(
        "names", nargs="+", metavar="MODEL", help="A name from `sayso models`, or MODEL/VOICE."
    )
    parser.add_argument(
        "--from", type=Path, metavar="FOLDER", help="Take the maker's files from here, not the hub."
    )
    given = vars(parser.parse_args(argv))
    registry = _registry(given)
    choices = [choice for name in given["names"] for choice in registry.named(name)]

    from sayso_backend.store import pull as store

    for entry in {choice.entry.name: choice.entry for choice in choices}.values():
        print(f"Licence of {entry.name}: {entry.license or 'not known'}")
    for source in dict.fromkeys(source for choice in choices for source in choice.sources):
        if not registry.has(source):
            store.pull(source, registry.path(source), registry.weight_type, given.get("from"))
        print(registry.path(source))


@_command
def convert(argv: list[str]) -> None:
    parser = _parser("convert", "Convert a maker's checkpoint to GGUF.", "weight_type")
    parser.add_argument("checkpoint", type=Path, help="A folder with safetensors, or an .onnx file.")
    parser.add_argument("output", type=Path, help="The GGUF file to write.")
    given = vars(parser.parse_args(argv))
    if given["output"].suffix != ".gguf":
        raise StartupError("the output's name must end in .gguf")

    from sayso_backend.store import pull as store

    store.convert(given["checkpoint"], given["output"], load_settings(BackendSettings, given).weight_type)


@_command
def models(argv: list[str]) -> None:
    parser = _parser("models", "List the models, and which are downloaded.", "home", "weight_type", "models")
    registry = _registry(vars(parser.parse_args(argv)))
    rows = []
    for entry in registry.entries.values():
        family = registry.family(entry)
        task, level = (family.abilities[0], registry.level(entry)) if family else ("", "")
        rows.append((entry.name, task, level, "yes" if registry.has(entry.source) else "no", entry.license))
    print_table(["MODEL", "TASK", "LEVEL", "DOWNLOADED", "LICENCE"], rows)


@_command
def doctor(argv: list[str]) -> None:
    _parser("doctor", "Show the devices, and how ggml was built.").parse_args(argv)

    from sayso_backend.doctor import report

    print("\n".join(report()))
