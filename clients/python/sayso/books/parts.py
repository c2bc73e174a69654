"""The finished parts of a book, each kept under the hash of the request that made it."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import av
from filelock import FileLock, Timeout

from sayso.types import SaysoError, SpokenWord

FORMAT = 1  # of a part's file. It is hashed too, so a part of another format is made again.

_PART_NAME = re.compile(r"[0-9a-f]{32}\.zip")


def digest(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps([FORMAT, content], sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Part:
    """A ZIP file, for its checksums, with `audio.flac`, `samples` and `words.json`."""

    path: Path

    def is_whole(self) -> bool:
        try:
            with zipfile.ZipFile(self.path) as archive:
                return len(archive.namelist()) == 3 and archive.testzip() is None
        except (OSError, zipfile.BadZipFile, EOFError, RuntimeError, ValueError):
            return False

    def write(self, flac: bytes, words: Sequence[SpokenWord]) -> None:
        partial = self.path.with_suffix(".tmp")
        with zipfile.ZipFile(partial, "w") as archive:
            archive.writestr("audio.flac", flac)
            archive.writestr("samples", str(sum(len(pcm) // 2 for pcm in _decoded(flac))))
            archive.writestr("words.json", json.dumps([astuple(word) for word in words]))
        partial.replace(self.path)

    def samples(self) -> int:
        return int(self._read("samples"))

    def pcm(self) -> bytes:
        return b"".join(_decoded(self._read("audio.flac")))

    def words(self) -> list[SpokenWord]:
        return [SpokenWord(*fields) for fields in json.loads(self._read("words.json"))]

    def _read(self, name: str) -> bytes:
        with zipfile.ZipFile(self.path) as archive:
            return archive.read(name)


def _decoded(flac: bytes) -> Iterator[bytes]:
    with av.open(io.BytesIO(flac), "r", format="flac") as container:
        for frame in container.decode(audio=0):
            yield frame.to_ndarray().tobytes()


class Parts:
    """The folder of one output's parts."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.mkdir(exist_ok=True)
        try:
            lock = FileLock(self.folder / "lock").acquire(blocking=False)
        except Timeout:
            raise SaysoError(f"another `sayso say` is working in {self.folder}") from None
        with lock:
            yield

    def part(self, request: Mapping[str, Any]) -> Part:
        return Part(self.folder / f"{digest(request)}.zip")

    def keep_only(self, wanted: Collection[Part]) -> None:
        for path in self.folder.iterdir():
            if _PART_NAME.fullmatch(path.with_suffix(".zip").name) and Part(path) not in wanted:
                path.unlink()
