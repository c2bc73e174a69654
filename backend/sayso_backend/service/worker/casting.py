"""A job's voices. The front knows the catalogue and makes the downloads, so it is asked for each."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path

from sayso_backend.capabilities import Model, Synthesizer
from sayso_backend.errors import InvalidRequest, SaysoError
from sayso_backend.pipelines.directing import Role
from sayso_backend.service.ipc import Job

OpenModel = Callable[[Job], Awaitable[Model]]


class FrontCasting:
    def __init__(
        self, job: Job, model: Model, open_model: OpenModel, ask: Callable[[bytes], Awaitable[bytes]]
    ) -> None:
        self._job = job
        self._open_model = open_model
        self._ask = ask
        self.first = _role(job, model)
        self.detects = job.detects

    async def role(self, voice: str, language: str, usual: str) -> Role:
        answer = await self._ask(json.dumps([voice, language, usual]).encode())
        if not isinstance(found := json.loads(answer), dict):
            raise SaysoError.from_bytes(answer)
        job = Job(**found)
        return _role(job, await self._open_model(job))

    def advice(self, language: str, *, has_failed: bool = False) -> str:
        from sayso_backend.store.casting import advice  # only a refusal needs the catalogue here

        return advice(language, self._job.label.partition("/")[0], has_failed=has_failed)


def _role(job: Job, model: Model) -> Role:
    if not isinstance(model, Synthesizer):
        raise InvalidRequest(f"{job.label} cannot synthesize", param="model")
    blend = tuple((Path(path), weight) for path, weight in job.blend)
    return Role(model, job.voice, job.speaker, blend, job.language, job.locale, job.fallback)
