"""`sayso say`."""

import codecs
import json
import os
import struct
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from itertools import tee
from pathlib import Path
from typing import IO, Annotated

import typer

from sayso.captions import Spoken
from sayso.client import AsyncClient, Client
from sayso.commands.common import (
    STANDARD_STREAM,
    ApiKey,
    Model,
    Quiet,
    Url,
    connect,
    output_file,
    progress_bar,
)
from sayso.commands.say_outputs import Format, Outputs
from sayso.types import ReadSentence, SaysoError, SpeechOptions, SpokenWord
from sayso_gateway.pronunciations import read_pronunciations
from sayso_gateway.textfiles import decode_text

_WAV_HEADER_BYTES = 44

_book_option = partial(typer.Option, rich_help_panel="Books")


def say(
    text: Annotated[list[str] | None, typer.Argument(help="The text. Without it: --file, or stdin.")] = None,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", help="Text, Markdown, an EPUB or a folder of chapters.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", help="A file, a folder/ for chapters, or - for stdout. Default: speech.wav."
        ),
    ] = None,
    audio_format: Annotated[
        Format | None, typer.Option("--format", help="Default: by the output's name.")
    ] = None,
    model: Model = None,
    voice: Annotated[str | None, typer.Option("--voice", "-v", help="One of `sayso voices`.")] = None,
    speed: Annotated[float | None, typer.Option(help="From 0.25 to 4.")] = None,
    language: Annotated[str | None, typer.Option("--language", "-l", help="The text's language.")] = None,
    instructions: Annotated[
        str | None, typer.Option(help="Advice on style, for models that take it.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Makes the audio repeatable.")] = None,
    sample_rate: Annotated[int | None, typer.Option(help="Default: 24000.")] = None,
    bitrate: Annotated[str | None, typer.Option(help="For mp3, opus and aac, such as 64k.")] = None,
    pronunciations: Annotated[Path | None, typer.Option(help="A file of `word = spelling` lines.")] = None,
    allow_cut: Annotated[
        bool, typer.Option("--allow-cut", help="Keep audio in which the model ran away.")
    ] = False,
    encoding: Annotated[
        str | None, typer.Option(help="The text file's, if not Unicode or Windows-1252.")
    ] = None,
    loudness: Annotated[
        float | None, typer.Option(help="In LUFS, from -40 to -10. Default: the voice's own; -19 for a book.")
    ] = None,
    true_peak: Annotated[float | None, typer.Option(help="The ceiling with --loudness, in dBTP.")] = None,
    literal: Annotated[
        bool, typer.Option("--literal", help="Obey no SSML or pause tag in the text.")
    ] = False,
    reading: Annotated[
        bool, typer.Option("--reading", help="Print how it would be read, as JSON, and make no audio.")
    ] = False,
    subtitles: Annotated[
        list[str] | None, typer.Option(help="A .srt or .vtt file to write; or srt or vtt, beside the audio.")
    ] = None,
    word_times: Annotated[
        bool, typer.Option("--word-times", help="Write each word's times to a .json file beside the audio.")
    ] = False,
    stream: Annotated[bool, typer.Option("--stream", help="Speak the text on stdin as it arrives.")] = False,
    title: Annotated[str | None, _book_option(help="Default: the book's own.")] = None,
    author: Annotated[str | None, _book_option(help="Default: the book's own.")] = None,
    cover: Annotated[
        Path | None, _book_option(help="A JPEG or PNG picture. Default: the book's own.")
    ] = None,
    everything: Annotated[
        bool, _book_option("--everything", help="Read front matter and page numbers too.")
    ] = False,
    jobs: Annotated[int, _book_option(min=1, max=64, help="Parts to make at once.")] = 4,
    url: Url = None,
    api_key: ApiKey = None,
    quiet: Quiet = False,
) -> None:
    """Turn text into an audio file, or a book into an audiobook."""
    outputs = Outputs.choose(file, output, audio_format, subtitles or [], word_times)
    options = SpeechOptions(
        model=model,
        voice=voice,
        speed=speed,
        language=language,
        instructions=instructions,
        seed=seed,
        sample_rate=sample_rate,
        bitrate=bitrate,
        allow_cut=allow_cut,
        pronunciations=read_pronunciations(pronunciations) if pronunciations else None,
        loudness=loudness,
        true_peak=true_peak,
        literal=literal,
    )
    if text and file:
        raise typer.BadParameter("give the text or a file, not both", param_hint="--file")
    from_stdin = text in (None, [], ["-"]) and file in (None, STANDARD_STREAM)
    if stream and (outputs.is_book or reading or not from_stdin):
        raise typer.BadParameter("it speaks stdin into one stream of audio", param_hint="--stream")
    if outputs.is_book:
        from sayso.commands import say_book  # FFmpeg takes a while to load.

        source = file if file and not from_stdin else _text(text or [], file, encoding)
        book = say_book.open_book(source, encoding, title, author, cover, everything=everything)
        narrator = AsyncClient(url, api_key=api_key, timeout=None)
        if reading:
            _print_reading(say_book.read_book(book, options, narrator))
        else:
            say_book.say_book(book, outputs, options, narrator, jobs, quiet)
        return
    if title or author or cover or everything:
        raise typer.BadParameter("--title, --author, --cover and --everything need a book, as in -o a.m4b")
    with connect(url, api_key) as client:
        if reading:
            _print_reading(client.reading(_text(text or [], file, encoding), **options).sentences)
        else:
            words = _arriving(encoding) if stream else _text(text or [], file, encoding)
            _speak(client, words, outputs, options, quiet)


def _speak(
    client: Client, text: str | Iterator[str], outputs: Outputs, options: SpeechOptions, quiet: bool
) -> None:
    assert outputs.format not in ("m4b", "m4a")
    options = options | {"response_format": outputs.format, "word_times": bool(outputs.captions)}
    kept: Iterable[str] = [text] if isinstance(text, str) else []
    if outputs.captions and not isinstance(text, str):
        text, kept = tee(text)
    words: list[SpokenWord] = []
    fallback = None
    with output_file(outputs.audio, [outputs.source]) as sink, progress_bar(quiet) as bar:
        task = bar.add_task("Speaking", total=1)
        for chunk in client.stream_speech(text, **options):
            sink.write(chunk.audio)
            sink.flush()
            words += chunk.words
            fallback = fallback or chunk.voice_fallback
            bar.update(task, completed=chunk.progress)
        if outputs.format == "wav" and outputs.audio != STANDARD_STREAM and sink.seekable():
            _write_wav_sizes(sink)
    spoken = Spoken("".join(kept), words, bool(options.get("literal")))
    paths = outputs.write_captions(outputs.audio, lambda: [spoken], words[-1].end if words else 0)
    if fallback:
        print(f"sayso: {fallback}", file=sys.stderr)
    if not quiet and outputs.audio != STANDARD_STREAM:
        print(f"Wrote {', '.join(map(str, [outputs.audio, *paths]))}", file=sys.stderr)


def _print_reading(sentences: Iterable[ReadSentence]) -> None:
    text = json.dumps({"sentences": list(map(asdict, sentences))}, ensure_ascii=False, indent=2)
    sys.stdout.buffer.write(f"{text}\n".encode())  # JSON is UTF-8, whatever the locale.


def _text(arguments: list[str], file: Path | None, encoding: str | None) -> str:
    name = arguments[0] if len(arguments) == 1 and len(arguments[0].encode(errors="replace")) < 256 else ""
    if name.lower().endswith((".txt", ".md", ".epub")) and Path(name).is_file():
        raise typer.BadParameter(f"that is a file's name; to read the file, give --file {name}")
    if arguments and arguments != ["-"]:
        return " ".join(arguments)
    if not arguments and not file and sys.stdin.isatty():
        raise typer.BadParameter("give the text, or --file, or pipe the text in")
    try:
        data = file.read_bytes() if file and file != STANDARD_STREAM else sys.stdin.buffer.read()
        return decode_text(data, encoding)
    except ValueError as error:
        hint = "give it as --file NAME.epub" if "EPUB" in str(error) else "--encoding names another"
        raise SaysoError(f"{file or 'stdin'}: {error} ({hint})") from None


def _arriving(encoding: str | None) -> Iterator[str]:
    """Whatever the pipe holds, without waiting for the end of a line."""
    try:
        yield from codecs.iterdecode(
            iter(partial(os.read, sys.stdin.fileno(), 4096), b""), encoding or "utf-8-sig"
        )
    except (UnicodeError, LookupError) as error:
        raise SaysoError(f"stdin: {error} (--encoding names another)") from None


def _write_wav_sizes(file: IO[bytes]) -> None:
    """A streamed header says "unknown", which some players show as hours of audio."""
    size = file.tell()
    if _WAV_HEADER_BYTES <= size < 2**32:
        for offset in (4, _WAV_HEADER_BYTES - 4):  # Each size counts the bytes that follow it.
            file.seek(offset)
            file.write(struct.pack("<I", size - offset - 4))
