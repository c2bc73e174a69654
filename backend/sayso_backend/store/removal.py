"""Finding and deleting what a model has in the models folder. Files elsewhere are their owner's."""

import shutil
from contextlib import nullcontext
from pathlib import Path
from typing import get_args

from filelock import FileLock

from sayso_backend.errors import InvalidRequest, ModelFileError
from sayso_backend.settings import WeightType
from sayso_backend.store.catalogue import Source
from sayso_backend.store.integrity import Integrity
from sayso_backend.store.registry import ModelRegistry, beside

_WEIGHT_TYPES: tuple[str, ...] = get_args(get_args(WeightType)[0])


def stored(registry: ModelRegistry, source: Source) -> list[Path]:
    """The source's files that are here, in any weight type."""
    return [path for path in _places(registry, source) if path.exists()]


def installed_files(registry: ModelRegistry, names: list[str]) -> list[Path]:
    """Of these models or voices, each of which must have some; or, with no names, of all."""
    if not names:
        sources = (source for entry in registry.entries.values() for source in entry.sources)
        known = (path for source in sources for path in stored(registry, source))
        return sorted({*known, *registry.folder.glob("*.gguf")})
    found: set[Path] = set()
    for name in names:
        choice = registry.named(name)[0]
        wanted = choice.sources if _names_voice(registry, name) else choice.entry.sources
        if not (paths := {path for source in wanted for path in stored(registry, source)}):
            raise ModelFileError(f"{name} is not installed")
        found |= paths
    return sorted(found)


def remove(registry: ModelRegistry, name: str) -> dict[Path, int]:
    """Deletes `MODEL` or `MODEL/VOICE`, and returns the size of each file that went."""
    removed: dict[Path, int] = {}
    for source in _own_sources(registry, name):
        for path in [*_places(registry, source), *_superseded(registry, source)] if source.makes_file else ():
            removed |= _delete(path, Integrity(registry.folder))
    return removed


def _own_sources(registry: ModelRegistry, name: str) -> set[Source]:
    """Without the companions that another installed model needs."""
    choice = registry.named(name)[0]
    entry = choice.entry
    if _names_voice(registry, name):
        if choice.label == entry.name and not choice.blend:
            raise InvalidRequest(f"that voice has no file of its own; remove {entry.name} itself")
        return {source for source, _ in choice.blend} or {choice.files[0]}
    others = (each for each in registry.entries.values() if each is not entry)
    needed = {source for each in others if stored(registry, each.source) for source in each.companions}
    return set(entry.sources) - needed


def _names_voice(registry: ModelRegistry, name: str) -> bool:
    return name.rpartition("/")[0] in registry.entries


def _places(registry: ModelRegistry, source: Source) -> list[Path]:
    return list(dict.fromkeys(registry.path(source, kind) for kind in _WEIGHT_TYPES))


def _superseded(registry: ModelRegistry, source: Source) -> list[Path]:
    """Conversions of a user's checkpoint from before it changed, whose names differ in their digest."""
    pattern = f"{source.name.rpartition('-')[0]}-{'[0-9a-f]' * 8}.*.gguf"
    return [] if source.repo else sorted(registry.folder.glob(pattern))


def _delete(path: Path, integrity: Integrity) -> dict[Path, int]:
    """With what a pull that was killed has left."""
    try:
        removed = {path: path.stat().st_size} if path.exists() else {}
        with FileLock(beside(path, "lock")) if beside(path, "lock").exists() else nullcontext():
            path.unlink(missing_ok=True)
            integrity.forget(path)
            beside(path, "partial").unlink(missing_ok=True)
            shutil.rmtree(beside(path, "download"), ignore_errors=True)
    except OSError as error:
        raise ModelFileError(f"cannot remove {path}: {error.strerror}") from None
    return removed
