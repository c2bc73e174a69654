"""The worker's models: opened off the loop on first use, and closed when long unused or replaced."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from sayso_backend.capabilities import Model, ModelOptions, every_group
from sayso_backend.engine.cache.snapshot_folder import SnapshotFolder
from sayso_backend.engine.files.mapping import Stamp
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.runtime import Engine
from sayso_backend.engine.scheduler.policy import Presence
from sayso_backend.models import family_of
from sayso_backend.service.ipc import Job, WorkerOptions

_RECHECK_SECONDS = 1.0  # at least, for a model that is still on the device when its time is up


@dataclass(eq=False)
class _Entry:
    stamps: list[Stamp | None]  # of its files, from before they were opened
    opening: asyncio.Task[Model]
    is_pinned: bool
    users: int = 0
    timer: asyncio.TimerHandle | None = None

    @property
    def model(self) -> Model | None:
        is_open = self.opening.done() and not self.opening.cancelled() and not self.opening.exception()
        return self.opening.result() if is_open else None


class OpenModels:
    def __init__(self, engine: Engine, options: WorkerOptions, on_close: Callable[[], None]) -> None:
        self._engine = engine
        self._options = options
        self._on_close = on_close
        self._entries: dict[str, _Entry] = {}

    def by_label(self) -> dict[str, Model]:
        return {label: model for label, entry in self._entries.items() if (model := entry.model)}

    @asynccontextmanager
    async def use(self, job: Job) -> AsyncIterator[Model]:
        """Jobs for one model share its opening, which goes on if they leave."""
        stamps, entry = [Stamp.of(path) for path in job.files], self._entries.get(job.label)
        if not entry or entry.stamps != stamps or (entry.opening.done() and not entry.model):
            stale, opening = entry, asyncio.create_task(asyncio.to_thread(self._open, job, stamps))
            self._entries[job.label] = entry = _Entry(stamps, opening, bool(stale and stale.is_pinned))
            opening.add_done_callback(lambda _: self._review(job.label, entry))
            if stale:
                self._review(job.label, stale)
        entry.users += 1
        entry.is_pinned |= job.action == "pin"
        try:
            model = await asyncio.shield(entry.opening)
            if entry.is_pinned and job.action != "pin" and model.groups[0] not in self._engine.policy.pinned:
                with self._engine.admit(model.groups, pin=True):  # its file was replaced
                    pass
            yield model
        finally:
            entry.users -= 1
            self._review(job.label, entry)

    def _open(self, job: Job, stamps: list[Stamp | None]) -> Model:
        path, *companions = map(Path, job.files)
        file, options = ModelFile(path), replace(model_options(self._options), companions=tuple(companions))
        if budget := self._options.snapshot_cache_size:
            identity = repr(([stamp and stamp[1:] for stamp in stamps], options.fused_attention))
            options = replace(
                options, snapshots=SnapshotFolder(Path(self._options.snapshot_folder), budget, identity)
            )
        model: Model = family_of(file).module("model").load(file, options)
        self._engine.add(every_group(model))
        return model

    def _review(self, label: str, entry: _Entry, *, is_due: bool = False) -> None:
        """Close a model that nobody is using, or set the time at which to."""
        if entry.timer:
            entry.timer.cancel()
        if entry.users or not (model := entry.model):
            return
        groups, is_current = every_group(model), self._entries.get(label) is entry
        is_absent = all(
            block.presence is Presence.ABSENT for group in groups for block in (group, *group.slots)
        )
        if not is_current or (is_due and is_absent):
            if is_current:
                del self._entries[label]
            self._engine.remove(groups)
            self._on_close()
        elif not entry.is_pinned:
            delay = max(self._options.close_after, _RECHECK_SECONDS * is_due)
            entry.timer = asyncio.get_running_loop().call_later(
                delay, lambda: self._review(label, entry, is_due=True)
            )


def model_options(options: WorkerOptions) -> ModelOptions:
    return ModelOptions(
        fit_window=not options.full_window,
        prefill_cache_bytes=0 if options.no_kv_reuse else options.kv_cache_size,
        prefill_cache_on_device=options.kv_cache_vram,
        kv_type=options.kv_type,
        fused_attention=not options.no_flash_attention,
        draft_tokens=options.spec_draft_n_max,
        rollback_depth=options.rollback_depth or min(ModelOptions.rollback_depth, options.spec_draft_n_max),
        partial_drafts={"on": True, "off": False}.get(options.partial_drafts),
    )
