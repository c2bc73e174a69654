"""`sayso voices`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sayso.client import Client
from sayso.commands.common import STANDARD_STREAM, ApiKey, AsJson, Model, Url, connect
from sayso.types import SaysoError
from sayso_common.tables import print_fitted, print_table

app = typer.Typer(invoke_without_command=True, no_args_is_help=False)

Language = Annotated[str | None, typer.Option(help="Only voices of this language, such as de or en-GB.")]
Everything = Annotated[bool, typer.Option("--all", help="On a terminal, also voices that are not installed.")]
_FEW = 13  # OpenAI's names, which come first


def _connect(context: typer.Context, url: str | None, api_key: str | None) -> Client:
    """The options may stand before the subcommand too."""
    before = context.obj
    return connect(url or before["url"], api_key or before["api_key"])


@app.callback()
def voices(
    context: typer.Context,
    model: Model = None,
    language: Language = None,
    everything: Everything = False,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """List the voices, or store and delete your own."""
    context.obj = {"model": model, "as_json": as_json, "url": url, "api_key": api_key}
    context.obj |= {"language": language, "everything": everything}
    if not context.invoked_subcommand:
        list_voices(context)


@app.command("list")
def list_voices(
    context: typer.Context,
    model: Model = None,
    language: Language = None,
    everything: Everything = False,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """List the models' voices and the stored ones."""
    with _connect(context, url, api_key) as client:
        found = client.voices(model := model or context.obj["model"])
    if language := language or context.obj["language"]:
        wanted = f"{language.lower().replace('_', '-')}-"
        found = [voice for voice in found if f"{voice['language'].lower()}-".startswith(wanted)]
    if as_json or context.obj["as_json"]:
        print(json.dumps({"voices": found}, indent=2))
        return
    if sys.stdout.isatty():
        _print_for_people(found, bool(everything or context.obj["everything"] or model or language))
        return
    rows = (
        [
            voice["id"],
            voice["language"],
            ",".join(voice["models"]),
            "yes" if voice["downloaded"] else "no",
            "" if voice["name"] == voice["id"] else voice["name"],
        ]
        for voice in found
    )
    print_table(["VOICE", "LANGUAGE", "MODELS", "DOWNLOADED", "NAME"], rows)


def _print_for_people(voices: list[dict[str, Any]], everything: bool) -> None:
    def row(voice: dict[str, Any]) -> list[str]:
        first, more = "".join(voice["models"][:1]), len(voice["models"]) - 1
        return [
            f"{'*' if voice['downloaded'] else ' '} {voice['id']}",
            voice["language"],
            f"{first} and {more} more" if more > 0 else first,
            "" if voice["name"] == voice["id"] else voice["name"],
        ]

    installed = [voice for voice in voices if voice["downloaded"]]
    shown = voices if everything else installed or voices[:_FEW]
    print_fitted(["  VOICE", "LANGUAGE", "MODELS", "NAME"], map(row, shown))
    print("\n* Installed. Any other is downloaded on its first use.")
    if left_out := len(voices) - len(shown):
        print(f"--all shows {left_out} more. --language and --model choose among them.")


@app.command()
def add(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="What to call the voice.")],
    sample: Annotated[Path, typer.Argument(help="1 to 40 s of one voice, or an .s2voice; - is stdin.")],
    transcript: Annotated[str | None, typer.Option(help="What is said. Default: it is transcribed.")] = None,
    consent: Annotated[str | None, typer.Option(help="Your record of the speaker's consent.")] = None,
    model: Annotated[str | None, typer.Option(help="That an .s2voice is for. Default: s2-pro.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Store a voice, and print its id."""
    with _connect(context, url, api_key) as client:
        source = sys.stdin.buffer if sample == STANDARD_STREAM else sample
        voice = client.add_voice(
            name, source, transcript=transcript, consent=consent, model=model or context.obj["model"]
        )
    if as_json or context.obj["as_json"]:
        print(json.dumps(voice, indent=2))
        return
    if not transcript:
        print(f"Heard: {voice['transcript'] or '(no words)'}", file=sys.stderr)
    print(voice["id"])


@app.command()
def delete(
    context: typer.Context,
    voice: Annotated[str, typer.Argument(help="A stored voice's id, or its name if no other has it.")],
    url: Url = None,
    api_key: ApiKey = None,
) -> None:
    """Delete a stored voice, with its sample."""
    with _connect(context, url, api_key) as client:
        ids = [each["id"] for each in client.voices() if each["name"] == voice != each["id"]]
        if len(ids) > 1:
            raise SaysoError(f"{len(ids)} stored voices have that name. Use an id: {', '.join(ids)}.")
        client.delete_voice(ids[0] if ids else voice)
