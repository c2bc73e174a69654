"""Downloading and converting. A model's file appears whole or not at all, whoever else is making it."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.writer import Precision
from sayso_backend.errors import ModelFileError, SaysoError
from sayso_backend.models import families
from sayso_backend.store.catalogue import Source
from sayso_backend.store.integrity import Integrity, is_outdated
from sayso_backend.store.registry import beside


def pull(source: Source, target: Path, weight_type: str, folder: Path | None = None) -> None:
    """Makes `target` unless a good one is there. With `folder`, the maker's files are taken from it."""
    if _is_sound(target) and not is_outdated(source, target):
        return
    with _locked(target):
        is_sound = _is_sound(target)
        if is_sound and not is_outdated(source, target):  # another process has made it
            return
        if target.exists() and not is_sound:
            print(f"{target} is damaged, and will be replaced", file=sys.stderr)
        try:
            _make(source, target, weight_type, folder)
        except SaysoError as fault:
            if not is_sound:
                raise
            print(f"{target} is used as it is, since it could not be made anew: {fault}", file=sys.stderr)


def convert(checkpoint: Path, target: Path, weight_type: str) -> None:
    with _locked(target), _replacing(target, checkpoint) as partial:
        _convert(checkpoint, partial, weight_type)


def _is_sound(target: Path) -> bool:
    with suppress(ModelFileError):
        Integrity(target.parent).check(target)
        return True
    return False


def _make(source: Source, target: Path, weight_type: str, folder: Path | None) -> None:
    with _staging(target) as staging:
        origin = _find(source, folder) if folder else _obtain(source, target, staging)
        with _replacing(target, origin) as partial:
            if not source.as_is:
                _convert(origin, partial, weight_type)
            elif folder:
                shutil.copyfile(origin, partial)
            else:
                _link(origin.resolve(), partial)
    Integrity(target.parent).note_made(target, downloaded=source.as_is)


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(beside(target, "lock")):
            yield
    except OSError as fault:
        raise ModelFileError(f"cannot make {target}: {fault}") from None


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """A folder to download into. It outlasts only a failure that another try may get past."""
    folder = beside(target, "download")
    try:
        yield folder
    except ModelFileError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _replacing(target: Path, origin: Path) -> Iterator[Path]:
    """Gives a path to write, under the lock. What a killed run left there is dropped."""
    if not origin.exists():
        raise ModelFileError(f"cannot use {origin}: there is no such file or folder")
    partial = beside(target, "partial")
    try:
        partial.unlink(missing_ok=True)
        yield partial
        if target.suffix == ".gguf":
            ModelFile(partial).close()  # opening checks it
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    except SaysoError as fault:
        raise ModelFileError(str(fault).replace(str(partial), str(origin))) from None
    finally:
        partial.unlink(missing_ok=True)


def _convert(checkpoint: Path, target: Path, weight_type: str) -> None:
    converters = (family.module("convert") for family in families().values())
    if (converter := next((each for each in converters if each.recognises(checkpoint)), None)) is None:
        known = ", ".join(families())
        raise ModelFileError(
            f"cannot use {checkpoint}: it is not a checkpoint, with its JSON files, of {known}"
        )
    print(f"Converting {checkpoint}", file=sys.stderr, flush=True)
    try:
        converter.convert(checkpoint, target, Precision.named(weight_type))
    except (LookupError, TypeError, ValueError) as fault:
        raise ModelFileError(
            f"cannot use {checkpoint}: it is not laid out as its maker's are ({fault!r})"
        ) from None


def _find(source: Source, folder: Path) -> Path:
    """The folder may be the repository's own, a parent named by its id, or hold just the files."""
    places = [folder / source.repo / source.path, folder / Path(source.repo).name / source.path]
    places += [folder / source.by_hand] if source.by_hand else []
    places += [folder / source.path, folder / Path(source.path).name]
    return next((place for place in places if place.exists()), places[-1])


def _obtain(source: Source, target: Path, staging: Path) -> Path:
    if not source.repo:
        return Path(source.path)
    if source.by_hand and (target.parent / source.by_hand).exists():
        return target.parent / source.by_hand

    from sayso_backend.store.hub import download

    advice = "give its folder to `sayso pull --from`"
    if source.as_is or source.by_hand:
        advice = f"put {source.by_hand or 'it'} in {target.parent}"
    return download(source, staging, f"If you can get it elsewhere, {advice}")


def _link(origin: Path, target: Path) -> None:
    """Gives a file a second name, so that it takes no more room. Between disks it must be copied."""
    try:
        target.hardlink_to(origin)
    except OSError:
        shutil.copyfile(origin, target)
