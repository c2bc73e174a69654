"""The files that `sayso say` writes: the audio, and the subtitles and word times that go with it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import typer

from sayso.captions import Spoken, captions
from sayso.commands.common import STANDARD_STREAM, format_of, output_file

Format = Literal["mp3", "opus", "aac", "flac", "wav", "pcm", "mulaw", "alaw", "m4b", "m4a"]

_SUFFIXES: dict[str, Format] = {f".{name}": name for name in get_args(Format)} | {
    ".ogg": "opus",
    ".ulaw": "mulaw",
}
_SUBTITLES = ("srt", "vtt")


@dataclass(frozen=True)
class Outputs:
    audio: Path
    format: Format
    is_folder: bool
    captions: Sequence[
        tuple[str, Path | None]
    ]  # each one's kind, and its path unless it goes beside the audio
    source: Path | None  # which must not be overwritten
    is_book: bool

    @classmethod
    def choose(
        cls,
        source: Path | None,
        output: str | None,
        audio_format: Format | None,
        subtitles: Sequence[str],
        word_times: bool,
    ) -> "Outputs":
        from_book = source is not None and (source.is_dir() or source.suffix.lower() == ".epub")
        if source and from_book and not output:
            output = f"{source.resolve().stem}.{audio_format or 'm4b'}"
        audio = Path(output or f"speech.{audio_format or 'wav'}")
        if audio.suffix.lower()[1:] in _SUBTITLES:
            raise typer.BadParameter(
                f"that is for the audio; give --subtitles {audio}", param_hint="--output"
            )
        is_folder = (output or "").endswith("/") or audio.is_dir() or (from_book and not audio.suffix)
        audio_format = audio_format or ("mp3" if is_folder else format_of(audio, _SUFFIXES, "wav"))
        is_book = from_book or is_folder or audio_format in ("m4b", "m4a")
        wanted = [_subtitles(name) for name in subtitles] + [("json", None)] * word_times
        if audio == STANDARD_STREAM and (is_book or any(path is None for _, path in wanted)):
            raise typer.BadParameter(
                "a book, and files beside the audio, need its name", param_hint="--output"
            )
        if is_folder and any(path for _, path in wanted):
            raise typer.BadParameter(
                "each chapter gets its own, so give srt or vtt", param_hint="--subtitles"
            )
        return cls(audio, audio_format, is_folder, wanted, source, is_book)

    def write_captions(
        self, audio: Path, speech: Callable[[], Iterable[Spoken]], seconds: float
    ) -> list[Path]:
        paths = []
        for kind, path in self.captions:
            paths.append(path or audio.with_suffix(f".{kind}"))
            with output_file(paths[-1], [self.source, audio]) as sink:
                sink.write(captions(speech(), kind, seconds).encode())
        return paths


def _subtitles(name: str) -> tuple[str, Path | None]:
    if (kind := name.rpartition(".")[2].lower()) not in _SUBTITLES:
        raise typer.BadParameter("give srt, vtt, or a file whose name ends so", param_hint="--subtitles")
    return kind, Path(name) if "." in name else None
