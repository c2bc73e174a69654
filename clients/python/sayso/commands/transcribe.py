"""`sayso transcribe`."""

import asyncio
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sayso.client import AsyncClient, Client
from sayso.commands.common import (
    STANDARD_STREAM,
    ApiKey,
    Model,
    Quiet,
    Url,
    connect,
    format_of,
    output_file,
    progress_bar,
)
from sayso.commands.transcribe_many import Batch
from sayso.commands.transcript_files import SUFFIXES, Format, Layout, plan, render, warnings
from sayso.types import Progress, Transcript, TranscriptionOptions
from sayso_gateway.cues import Limits

_BY_SUFFIX: dict[str, Format] = {suffix: kind for kind, suffix in SUFFIXES.items()} | {".md": "text"}
_MANY, _SPEAKERS, _SUBTITLES = "Many files", "Speakers and channels", "Subtitles"


def _option(panel: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


def transcribe(
    files: Annotated[
        list[Path], typer.Argument(help="Audio or video files, or folders of them; - is stdin.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A file, or - for stdout; with many, a folder.")
    ] = None,
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", help=f"{', '.join(SUFFIXES)}; repeatable. Default: by the output's name."),
    ] = None,
    model: Model = None,
    language: Annotated[
        list[str] | None,
        typer.Option("--language", "-l", help="The language spoken; repeat to choose among several."),
    ] = None,
    translate: Annotated[bool, typer.Option("--translate", help="Write English.")] = False,
    word_times: Annotated[bool, typer.Option("--word-times", help="Add each word's times to json.")] = False,
    prompt: Annotated[
        str | None, typer.Option(help="Text that came before, or an example of the style.")
    ] = None,
    keyword: Annotated[
        list[str] | None, typer.Option(help="A term whose spelling to favour; repeatable.")
    ] = None,
    temperature: Annotated[float | None, typer.Option(help="From 0 to 1.")] = None,
    beam_size: Annotated[int | None, typer.Option(help="Search this many readings at once.")] = None,
    sequential: Annotated[
        bool, typer.Option("--sequential", help="Prompt each window with the last.")
    ] = False,
    chunking_strategy: Annotated[str | None, typer.Option(help="auto, none, or a server_vad object.")] = None,
    max_window_seconds: Annotated[
        float | None, typer.Option(help="The most audio that the model is given at once.")
    ] = None,
    beside: Annotated[
        bool, _option(_MANY, "Write beside the file even if there is only one.", "--beside")
    ] = False,
    jobs: Annotated[int, _option(_MANY, "Files to work on at once.", "--jobs", "-j", min=1, max=64)] = 4,
    overwrite: Annotated[bool, _option(_MANY, "Redo what is already there.", "--overwrite")] = False,
    diarize: Annotated[bool, _option(_SPEAKERS, "Say who spoke.", "--diarize")] = False,
    diarization_model: Annotated[str | None, _option(_SPEAKERS, "The model that tells them apart.")] = None,
    speakers: Annotated[int | None, _option(_SPEAKERS, "How many speak.")] = None,
    min_speakers: Annotated[int | None, _option(_SPEAKERS, "The fewest who may speak.")] = None,
    max_speakers: Annotated[int | None, _option(_SPEAKERS, "The most who may speak.")] = None,
    known_speaker: Annotated[
        list[str] | None,
        _option(_SPEAKERS, "2 to 10 s of a person's speech; repeatable.", metavar="NAME=FILE"),
    ] = None,
    channels: Annotated[
        Literal["mixed", "separate"] | None, _option(_SPEAKERS, "separate transcribes each channel alone.")
    ] = None,
    channel: Annotated[int | None, _option(_SPEAKERS, "Only this channel, from 0.")] = None,
    audio_track: Annotated[
        int | None, _option(_SPEAKERS, "Which of the file's audio tracks, from 0.")
    ] = None,
    cues: Annotated[
        Literal["broadcast", "segments"], _option(_SUBTITLES, "segments makes a cue of each raw segment.")
    ] = "broadcast",
    max_line_chars: Annotated[
        int | None, _option(_SUBTITLES, "Default: 42, or fewer in East Asian scripts.", min=8, max=500)
    ] = None,
    max_lines: Annotated[int, _option(_SUBTITLES, "In a cue.", min=1, max=10)] = 2,
    url: Url = None,
    api_key: ApiKey = None,
    quiet: Quiet = False,
) -> None:
    """Turn recordings into text or subtitles."""
    kinds = _formats(formats or [])
    has_folder = any(path and path != STANDARD_STREAM and path.is_dir() for path in [*files, output])
    is_batch = beside or has_folder or len(files) > 1 or len(kinds) > 1
    kinds = kinds or ["text" if is_batch else format_of(output or STANDARD_STREAM, _BY_SUFFIX, "text")]
    if word_times and "json" not in kinds:
        raise typer.BadParameter("only --format json has room for them", param_hint="--word-times")
    layout = Layout(Limits(max_line_chars, max_lines) if cues == "broadcast" else None, word_times)
    options = TranscriptionOptions(
        model=model,
        languages=language,
        translate=translate,
        word_times=word_times,
        finest_times=bool(layout.cues and {"srt", "vtt"} & {*kinds}),
        segment_times=kinds != ["text"],
        max_window_seconds=max_window_seconds,
        prompt=prompt,
        keywords=keyword,
        temperature=temperature,
        beam_size=beam_size,
        sequential=sequential or None,
        chunking_strategy=chunking_strategy,
        diarize=diarize or "rttm" in kinds or None,
        turns_only=kinds == ["rttm"],
        diarization_model=diarization_model,
        speakers=speakers,
        min_speakers=min_speakers,
        max_speakers=max_speakers,
        known_speakers=_known_speakers(known_speaker or []),
        channels=channels,
        channel=channel,
        audio_track=audio_track,
    )
    if not is_batch:
        with connect(url, api_key) as client:
            _one(client, files[0], output or STANDARD_STREAM, kinds[0], options, layout, quiet)
        return
    _check_batch(files, output, beside)
    unread: list[OSError] = []
    planned = plan(files, kinds, output, unread)
    left = [
        replace(job, targets=missing)
        for job in planned
        if (missing := {kind: path for kind, path in job.targets.items() if overwrite or not path.is_file()})
    ]
    with progress_bar(quiet) as bars:
        batch = Batch(AsyncClient(url, api_key=api_key, timeout=None), options, layout, bars)
        asyncio.run(batch.run(left, jobs))
    _summarise(batch, len(left), len(planned) - len(left), unread, quiet)


def _formats(given: list[str]) -> list[Format]:
    names = dict.fromkeys(name.strip() for item in given for name in item.split(","))
    if unknown := [name for name in names if name not in SUFFIXES]:
        raise typer.BadParameter(f"{unknown[0]!r} is not one of {', '.join(SUFFIXES)}", param_hint="--format")
    return [kind for kind in SUFFIXES if kind in names]


def _known_speakers(items: list[str]) -> dict[str, bytes] | None:
    pairs = [item.partition("=") for item in items]
    if not all(name and path for name, _, path in pairs) or len({name for name, _, _ in pairs}) < len(pairs):
        raise typer.BadParameter("give NAME=FILE, with each name once", param_hint="--known-speaker")
    return {name: Path(path).expanduser().read_bytes() for name, _, path in pairs} or None


def _check_batch(files: list[Path], output: Path | None, beside: bool) -> None:
    if STANDARD_STREAM in (*files, output):
        raise typer.BadParameter("stdin and stdout can carry only one recording, in one format")
    if output and (beside or output.is_file() or (output.suffix in _BY_SUFFIX and not output.is_dir())):
        problem = "give it or --beside, not both" if beside else "for several files or formats, name a folder"
        raise typer.BadParameter(problem, param_hint="--output")


def _one(
    client: Client,
    file: Path,
    output: Path,
    kind: Format,
    options: TranscriptionOptions,
    layout: Layout,
    quiet: bool,
) -> None:
    with output_file(output, [file]) as sink:
        with progress_bar(quiet) as bar:
            task = bar.add_task("Uploading", total=None)
            for event in client.stream_transcript(
                sys.stdin.buffer if file == STANDARD_STREAM else file, **options
            ):
                if isinstance(event, Progress):
                    label = f"Transcribing {event.seconds // 60:.0f}:{int(event.seconds % 60):02}"
                    bar.update(task, description=label, completed=event.seconds, total=event.duration)
                elif isinstance(event, Transcript):
                    transcript = event
        # Only now: part of a transcript in a pipe would look like the whole.
        sink.write(render(transcript, kind, layout, file))
    for warning in warnings(transcript):
        typer.echo(warning, err=True)


def _summarise(batch: Batch, tried: int, skipped: int, unread: list[OSError], quiet: bool) -> None:
    failures = batch.failures | {Path(fault.filename): str(fault.strerror) for fault in unread}
    lines = [*batch.warnings]
    if not (tried or skipped or failures):
        sys.exit("sayso: there are no recordings there")
    if failures or not quiet:
        lines.append(
            f"{tried - len(batch.failures)} transcribed, {skipped} already done, {len(failures)} failed."
        )
    for line in [*lines, *(f"{path}: {why}" for path, why in sorted(failures.items()))]:
        typer.echo(line, err=True)
    if failures:
        raise typer.Exit(1)
