"""Noticing damaged model files. A file is read through once, and again only when it has changed."""

import hashlib
import importlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from sayso_backend.engine.files import checksum as sums
from sayso_backend.engine.files.header import MAGIC
from sayso_backend.engine.files.mapping import Mapping, Stamp
from sayso_backend.errors import ModelFileError
from sayso_backend.models import family_of
from sayso_backend.store.catalogue import Source
from sayso_backend.store.registry import beside

_VERSION = 1
_ADVICE = "Get it again, with `sayso pull` if Sayso fetched it"


@dataclass
class _Record:
    """What is known of one file, in a hidden file of the models folder. Losing it loses no model."""

    version: int = _VERSION
    passed: list[int] | None = None  # the file's stamp when it last did
    # For a download that is used as published, and so cannot carry a checksum of its own.
    checksum: str = ""
    header: str = ""  # A GGUF file with another header is not damaged: somebody has replaced it.


class Integrity:
    def __init__(self, folder: Path) -> None:
        """`folder` is the models folder."""
        self._folder = folder

    def note_made(self, path: Path, *, downloaded: bool) -> None:
        """For a file that has just been checked and put in place."""
        record = _Record(passed=list(Stamp.of(path) or ()))
        if downloaded:
            record.checksum = sums.checksum(path)
            if path.suffix == ".gguf":
                with Mapping(path) as file:
                    record.header = sums.header_checksum(file)
        self._write(path, record)

    def check(self, path: Path) -> None:
        """Raises if the file is damaged. One that has not changed since it passed is not read."""
        if self._read(path).passed != list(Stamp.of(path) or ()):
            self.verify(path)

    def verify(self, path: Path) -> bool:
        """Raises if the file is damaged. Returns whether there was a checksum to go by."""
        record, stamp = self._read(path), list(Stamp.of(path) or ())
        record.passed = None
        try:
            had_checksum = _verify(path, record)
            record.passed = stamp
        except OSError as error:
            raise ModelFileError(f"cannot use {path}: {error.strerror}") from None
        finally:
            if stamp:
                self._write(path, record)
        return had_checksum

    def forget(self, path: Path) -> None:
        self._record_path(path).unlink(missing_ok=True)

    def _record_path(self, path: Path) -> Path:
        if path.is_relative_to(self._folder):
            return beside(path, "check")
        return self._folder / f".{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}.check"

    def _read(self, path: Path) -> _Record:
        with suppress(OSError, ValueError, TypeError):
            if (record := _Record(**json.loads(self._record_path(path).read_bytes()))).version == _VERSION:
                return record
        return _Record()

    def _write(self, path: Path, record: _Record) -> None:
        """In a folder that cannot be written, files are only checked more often."""
        target = self._record_path(path)
        partial = target.with_suffix(f".{os.urandom(4).hex()}")
        with suppress(OSError):
            try:
                self._folder.mkdir(parents=True, exist_ok=True)
                partial.write_text(json.dumps(asdict(record)))
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)


def is_outdated(source: Source, path: Path) -> bool:
    """Whether a conversion of a download still opens, but its family would now make it better."""
    if source.as_is or not source.repo:
        return False
    with suppress(ModelFileError), Mapping(path) as file:
        outdated = getattr(importlib.import_module(family_of(file).package), "outdated", None)
        return bool(outdated and outdated(file))
    return False


def _verify(path: Path, record: _Record) -> bool:
    expected = record.checksum
    with path.open("rb") as start:
        is_gguf = path.suffix == ".gguf" or start.read(len(MAGIC)) == MAGIC
    if is_gguf:
        with Mapping(path) as file:
            if stated := sums.stated_checksum(file):
                return _require(path, sums.actual_checksum(file) == stated, "the checksum that it carries")
            if record.header != sums.header_checksum(file):
                expected = ""
            if not expected and sums.has_hole(file):
                raise file.error(f"it is damaged: a long stretch of its weights is all zeros. {_ADVICE}")
    return bool(expected) and _require(path, sums.checksum(path) == expected, "what was downloaded")


def _require(path: Path, matches: bool, what: str) -> bool:
    if not matches:
        raise ModelFileError(
            f"cannot use {path}: it is damaged or truncated, and does not match {what}. {_ADVICE}"
        )
    return True
