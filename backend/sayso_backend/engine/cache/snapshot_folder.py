"""Snapshots on disk, which outlive the worker. One that cannot be read or written is merely a miss.

Each is an .npz file, whose checksums show damage. It holds its label, which names the format, the model's
files and the prompt, and must equal the label that is sought.
"""

import hashlib
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from sayso_backend.engine.cache.snapshot import Layout, Snapshot

log = logging.getLogger("sayso.engine")

FORMAT_VERSION = 1


class SnapshotFolder:
    """Its methods wait for the disk, so call them off the loop."""

    def __init__(self, path: Path, budget: int, model: str) -> None:
        """`model` tells the model's files from any others."""
        self._path = path
        self._budget = budget
        self._model = model

    def load(self, keys: Sequence[bytes], layout: Layout) -> Snapshot | None:
        label, path = self._find(keys, layout)
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                if arrays["label"].tobytes() != label:
                    raise ValueError("it is of another prompt, model or format")
                length, data = int(arrays["length"]), [arrays[f"arr_{n}"] for n in range(len(layout))]
        except FileNotFoundError:
            return None
        except Exception as fault:  # damage raises many kinds
            log.warning("the snapshot %s was not used: %s", path, fault)
            return None
        with suppress(OSError):
            path.touch()
        return Snapshot(layout, length, sum(array.nbytes for array in data), data)

    def save(self, keys: Sequence[bytes], snapshot: Snapshot) -> None:
        label, path = self._find(keys, snapshot.layout)
        unfinished = path.with_suffix(f".{os.getpid()}.npz")
        try:
            self._path.mkdir(0o700, parents=True, exist_ok=True)
            np.savez(
                unfinished, *snapshot.data or (), label=np.frombuffer(label, np.uint8), length=snapshot.length
            )
            unfinished.replace(path)
            self._trim()
        except OSError as fault:
            log.warning("the snapshot %s was not written: %s", path, fault)
            with suppress(OSError):
                unfinished.unlink()

    def _find(self, keys: Sequence[bytes], layout: Layout) -> tuple[bytes, Path]:
        label = repr((FORMAT_VERSION, self._model, layout, tuple(keys))).encode()
        return label, self._path / f"{hashlib.sha256(label).hexdigest()[:32]}.npz"

    def _trim(self) -> None:
        """The least recently used leave first."""
        room = self._budget
        files = {path: path.stat() for path in self._path.glob("*.npz")}
        for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
            if files[path].st_size <= room:
                room -= files[path].st_size
            else:
                path.unlink(missing_ok=True)
