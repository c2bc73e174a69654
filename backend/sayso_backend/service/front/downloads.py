"""Models that arrive on first use, and are checked before it."""

import asyncio
import json
import logging
import sys
from contextlib import suppress
from dataclasses import asdict
from typing import NamedTuple

from sayso_backend.engine.files.mapping import Stamp
from sayso_backend.errors import ModelFileError, SaysoError, Unavailable
from sayso_backend.service.ipc import Action, Job
from sayso_backend.store.catalogue import Source
from sayso_backend.store.draft_models import DraftModels
from sayso_backend.store.integrity import Integrity, is_outdated
from sayso_backend.store.registry import Choice, ModelRegistry

log = logging.getLogger("sayso.backend")


class _Outcome(NamedTuple):
    """Of getting and checking a file, which had this stamp beforehand."""

    stamp: Stamp | None
    task: asyncio.Task[SaysoError | None]

    def has_lapsed(self, stamp: Stamp | None) -> bool:
        if not self.task.done():
            return False
        return stamp != self.stamp or bool(self.task.exception() or self.task.result())


class Downloads:
    """Calls for one model share one download and one check, which go on if they leave."""

    def __init__(self, registry: ModelRegistry, drafts: DraftModels) -> None:
        self._registry = registry
        self._drafts = drafts
        self._integrity = Integrity(registry.folder)
        self._outcomes: dict[Source, _Outcome] = {}

    async def job(self, action: Action, choice: Choice, request_id: str = "") -> Job:
        """A job for the worker, once all of its files are here."""
        files = [await self._file(source) for source in choice.files]
        files += [await self._file(source) for source in self._drafts.of(choice.entry)]
        blend = [(await self._file(source), weight) for source, weight in choice.blend]
        return Job(action, choice.label, files, choice.speaker, blend, request_id)

    async def _file(self, source: Source) -> str:
        path = self._registry.path(source)
        stamp = Stamp.of(path)
        if (outcome := self._outcomes.get(source)) is None or outcome.has_lapsed(stamp):
            self._outcomes[source] = outcome = _Outcome(stamp, asyncio.create_task(self._prepare(source)))
        if fault := await asyncio.shield(outcome.task):
            raise fault
        return str(path)

    async def _prepare(self, source: Source) -> SaysoError | None:
        path = self._registry.path(source)
        if not path.exists() and source.makes_file and (fault := await self._pull(source)):
            return fault
        try:
            await asyncio.to_thread(self._integrity.check, path)
        except ModelFileError as damage:
            log.error("%s", damage)
            return damage
        if await asyncio.to_thread(is_outdated, source, path):
            await self._pull(source)  # If that fails, the file is still good.
        return None

    async def _pull(self, source: Source) -> SaysoError | None:
        log.info("getting %s", source.name)
        order = json.dumps([asdict(source), str(self._registry.path(source)), self._registry.weight_type])
        command = sys.executable, "-P", "-m", "sayso_backend.store", order
        try:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
            )
        except OSError as error:
            return Unavailable(f"the download of {source.name} could not be started: {error.strerror}")
        try:
            fault, _ = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        if not process.returncode:
            return None
        return (
            SaysoError.from_bytes(fault)
            if fault
            else ModelFileError(f"getting {source.name} failed; see the backend's log")
        )
