"""`sayso say`, when it makes an audiobook."""

import asyncio
import json
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sayso.books import timeline
from sayso.books.binding import Cover, Encoding, bind
from sayso.books.book import Book, prepare
from sayso.books.manuscripts import read_manuscript
from sayso.books.narration import Narration
from sayso.books.parts import Part, Parts, digest
from sayso.books.sources import read_cover, read_source
from sayso.client import AsyncClient
from sayso.commands.common import output_file, progress_bar
from sayso.commands.say_outputs import Outputs
from sayso.types import ReadSentence, SaysoError, SpeechOptions
from sayso_gateway.audio.encode import checked_bitrate
from sayso_gateway.errors import ApiError
from sayso_gateway.schemas import SpeechFields

_UNSAFE_IN_A_NAME = re.compile(r'[\s\x00-\x1f<>:"/\\|?*]+')
_ACX_RATE, _ACX_BITRATE = 44_100, 192_000


def open_book(
    source: Path | str,
    encoding: str | None,
    title: str | None,
    author: str | None,
    cover: Path | None,
    *,
    everything: bool,
) -> Book:
    """From a path, or from the text itself."""
    picture = b""
    if cover:
        with _blaming(cover):
            picture = Cover.of(read_cover(cover)).data
    with _blaming(source if isinstance(source, Path) else "the text"):
        if isinstance(source, Path):
            book = read_source(source, encoding)
        else:
            book, _ = read_manuscript(source, is_markdown=False)
        title, author = title or book.title or "Untitled", author or book.author
        book = replace(book, title=title, author=author, cover=picture or book.cover)
        return prepare(book, everything=everything)


@contextmanager
def _blaming(name: Path | str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise SaysoError(f"{name}: {error}") from None


def say_book(
    book: Book, outputs: Outputs, options: SpeechOptions, client: AsyncClient, jobs: int, quiet: bool
) -> None:
    encoding = _encoding(outputs, options)
    try:
        cover = Cover.of(book.cover) if book.cover else None
    except ValueError as error:
        cover = None
        print(f"sayso: the cover is left out: {error}", file=sys.stderr)
    if book.skipped and not quiet:
        print(f"Not read (see --everything): {'; '.join(book.skipped)}", file=sys.stderr)
    audio = outputs.audio.resolve()
    parts = Parts(audio.with_name(f"{audio.name}.parts"))
    narration = Narration(book, options | {"sample_rate": encoding.rate}, parts)

    with parts.locked(), progress_bar(quiet) as bar:
        task = bar.add_task("Speaking", total=None)

        async def speak() -> tuple[set[Part], int]:
            async with client:
                return await narration.speak(
                    client, jobs, lambda done, total: bar.update(task, completed=done, total=total)
                )

        wanted, made = asyncio.run(speak())
        bar.add_task("Encoding", total=None)
        speed = options.get("speed") or 1
        tracks = [
            timeline.lay_out(chapter, narration.part, encoding.rate, speed) for chapter in book.chapters
        ]
        binder = _Binder(book, cover, encoding, outputs, parts.folder)
        if outputs.is_folder:
            binder.write_folder(tracks)
        else:
            binder.write(outputs.audio, tracks, title=book.title)
            binder.caption(outputs.audio, tracks)
        parts.keep_only(wanted)
    if narration.voice_fallback:
        print(f"sayso: {narration.voice_fallback}", file=sys.stderr)
    if not quiet:
        minutes = sum(track.samples for track in tracks) / encoding.rate / 60
        summary = f"{len(tracks)} chapter(s), {minutes:.1f} minutes; made {made} of {len(wanted)} part(s)"
        print(f"Wrote {outputs.audio}: {summary}", file=sys.stderr)


def read_book(book: Book, options: SpeechOptions, client: AsyncClient) -> list[ReadSentence]:
    async def read() -> list[ReadSentence]:
        async with client:
            return await Narration(book, options, Parts(Path())).reading(client)

    return asyncio.run(read())


def _encoding(outputs: Outputs, options: SpeechOptions) -> Encoding:
    """Checked as the server would check it, but before any speech is made."""
    codec = "aac" if outputs.format in ("m4b", "m4a") else outputs.format
    rate, bitrate = options.get("sample_rate"), options.get("bitrate")
    if outputs.is_folder and codec == "mp3" and not rate:
        rate, bitrate = _ACX_RATE, bitrate or _ACX_BITRATE
    try:
        fields = SpeechFields.parse(
            {"input": ".", "response_format": codec, "sample_rate": rate, "bitrate": bitrate}
        )
        return Encoding(
            outputs.format, fields.sample_rate, checked_bitrate(codec, fields.sample_rate, fields.bitrate)
        )
    except ApiError as error:
        raise SaysoError(str(error)) from None


@dataclass(frozen=True)
class _Binder:
    book: Book
    cover: Cover | None
    encoding: Encoding
    outputs: Outputs
    scratch: Path

    def write(self, path: Path, tracks: Sequence[timeline.Track], **tags: str) -> None:
        """Encodes among the parts, where the next run overwrites whatever a crash leaves."""
        author, draft = self.book.author, self.scratch / "draft"
        tags |= {"album": self.book.title, "artist": author, "album_artist": author, "genre": "Audiobook"}
        bind(draft, tracks, self.encoding, tags, self.cover)
        with draft.open("rb") as source, output_file(path, [self.outputs.source]) as sink:
            shutil.copyfileobj(source, sink)
        draft.unlink()

    def caption(self, path: Path, tracks: Sequence[timeline.Track]) -> list[Path]:
        rate = self.encoding.rate
        seconds = sum(track.samples for track in tracks) / rate
        return self.outputs.write_captions(path, lambda: timeline.spoken(tracks, rate), seconds)

    def write_folder(self, tracks: Sequence[timeline.Track]) -> None:
        """Encodes only the chapters that changed, and removes our files of chapters that are gone."""
        folder, record = self.outputs.audio, self.scratch / "files.json"
        folder.mkdir(exist_ok=True)
        written: dict[str, str] = {}  # each file's name, and the hash of what went into it
        with suppress(OSError, ValueError):
            written = json.loads(record.read_bytes())
        stale = set(written)
        common = [
            self.book.title,
            self.book.author,
            digest({"cover": self.book.cover.hex()}),
            vars(self.encoding),
        ]
        for number, track in enumerate(tracks, 1):
            title = _UNSAFE_IN_A_NAME.sub(" ", track.title).encode()[:120].decode(errors="ignore").strip(" .")
            path = folder / f"{number:0{max(2, len(str(len(tracks))))}} {title}.{self.encoding.format}"
            tags = {"title": track.title, "track": f"{number}/{len(tracks)}"}
            clips = [(clip.part.path.name, clip.start) for clip in track.clips]
            content = digest({"book": common, "tags": tags, "clips": clips})
            if written.get(path.name) != content or not path.exists():
                self.write(path, [track], **tags)
            files = {each.name: content for each in [path, *self.caption(path, [track])]}
            written |= files
            stale -= files.keys()
            record.write_text(json.dumps(written))
        for path in folder.iterdir():
            if path.name in stale:
                path.unlink()
        record.write_text(json.dumps({name: written[name] for name in written.keys() - stale}))
