"""Models that arrive on first use."""

import asyncio
import json
import logging
import sys
from contextlib import suppress
from dataclasses import asdict

from sayso_backend.errors import ModelFileError, SaysoError, Unavailable
from sayso_backend.service.ipc import Action, Job
from sayso_backend.store.catalogue import Source
from sayso_backend.store.draft_models import DraftModels
from sayso_backend.store.registry import Choice, ModelRegistry

log = logging.getLogger("sayso.backend")


class Downloads:
    """Calls for one model share one download, which goes on if they leave."""

    def __init__(self, registry: ModelRegistry, drafts: DraftModels) -> None:
        self._registry = registry
        self._drafts = drafts
        self._running: dict[Source, asyncio.Task[SaysoError | None]] = {}

    async def job(self, action: Action, choice: Choice, request_id: str = "") -> Job:
        """A job for the worker, once all of its files are here."""
        files = [await self._file(source) for source in choice.files]
        files += [await self._file(source) for source in self._drafts.of(choice.entry)]
        blend = [(await self._file(source), weight) for source, weight in choice.blend]
        return Job(action, choice.label, files, choice.speaker, blend, request_id)

    async def _file(self, source: Source) -> str:
        if not self._registry.has(source):
            if source not in self._running:
                self._running[source] = asyncio.create_task(self._pull(source))
                self._running[source].add_done_callback(lambda _: self._running.pop(source))
            if fault := await asyncio.shield(self._running[source]):
                raise fault
        return str(self._registry.path(source))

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
