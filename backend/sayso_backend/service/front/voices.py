"""The voice that speaks for a name and a language, once its files are here."""

import logging
import math
import re
import time
from dataclasses import replace

from sayso_backend.errors import InvalidRequest, SaysoError
from sayso_backend.service.front.downloads import Downloads
from sayso_backend.service.ipc import Action, Job
from sayso_backend.settings import BackendSettings
from sayso_backend.store.casting import advice, casts_by_language, fitting_voices, is_stock, own_name, region
from sayso_backend.store.catalogue import Entry
from sayso_backend.store.registry import ModelRegistry
from sayso_backend.text.languages import language_code, language_name
from sayso_common.flags import StartupError

log = logging.getLogger("sayso.backend")

_RETRY_SECONDS = 300  # before a download that failed delays another request
_TONAL = ("th", "vi", "yue", "zh")  # a model that never learnt their tones says nonsense


class VoiceChooser:
    def __init__(self, settings: BackendSettings, registry: ModelRegistry, downloads: Downloads) -> None:
        self._registry = registry
        self._downloads = downloads
        self.usual_language = settings.speech_language
        self._fixed = dict(self._checked(*pair) for pair in settings.language_voices.items())
        self._failures: dict[str, tuple[float, SaysoError]] = {}

    async def job(self, action: Action, model: str, voice: str, language: str, usual: str) -> Job:
        """`language` was asked for. `usual` stands in for it, unless the voice has a language of its own."""
        entry = self._registry.entry(model)
        if not casts_by_language(entry):
            return await self._job(action, entry, voice, language or usual)
        language = "" if language == "auto" else language
        if not is_stock(voice):
            return await self._job(action, entry, voice, language)
        if language := language or usual:
            return await self._fitting(action, entry, voice, language)
        job = await self._job(action, entry, self._fixed.get((entry.name, "en"), voice), "")
        return replace(job, detects=True)

    async def _fitting(self, action: Action, entry: Entry, stock: str, language: str) -> Job:
        code = language_code(language)
        fixed = (self._fixed.get((entry.name, tag)) for tag in (_tag(language), code))
        names = [*filter(None, fixed), *fitting_voices(entry, language, stock)]
        fault: SaysoError = InvalidRequest(
            f"{entry.name} has no voice for {language_name(code)}. {advice(code, entry.name)}".strip(),
            param="language",
        )
        why = f"{entry.name} has no voice for {language_name(code)}"
        if names:
            try:
                return await self._unless_failed_lately(action, entry, names[0], language)
            except SaysoError as error:
                if self._has(entry, names[0]):  # and damaged, which its operator must hear of
                    raise
                fault, why = error, f"{names[0]} could not be downloaded"
        name = next((name for name in names if self._has(entry, name)), "")
        if not name and code in _TONAL and not entry.voices[own_name(entry, stock)].data:
            raise fault
        job = await self._job(action, entry, name or stock, language)
        return replace(job, fallback=f"{why}, so {job.voice} speaks {language_name(code)}.")

    async def _unless_failed_lately(self, action: Action, entry: Entry, voice: str, language: str) -> Job:
        when, fault = self._failures.get(voice, (-math.inf, None))
        if fault and time.monotonic() < when + _RETRY_SECONDS and not self._has(entry, voice):
            raise fault.with_traceback(None)
        try:
            return await self._job(action, entry, voice, language)
        except SaysoError as error:
            log.warning("%s", error)
            self._failures[voice] = time.monotonic(), error
            raise

    async def _job(self, action: Action, entry: Entry, voice: str, language: str) -> Job:
        job = await self._downloads.job(action, self._registry.choose(entry.name, voice))
        name = own_name(entry, voice) if entry.voices else job.speaker
        locale = language
        if casts_by_language(entry) and not region(language):
            own = entry.voices[own_name(entry, re.split(r"[:+(]", name)[0])].language  # of a blend's first
            locale = own if language_code(language) in ("", language_code(own)) else language
        return replace(job, voice=name, language=language, locale=locale)

    def _has(self, entry: Entry, voice: str) -> bool:
        return self._registry.has(*self._registry.choose(entry.name, voice).sources)

    def _checked(self, key: str, voice: str) -> tuple[tuple[str, str], str]:
        model, _, language = key.rpartition("/")
        try:
            if not (model and language and casts_by_language(entry := self._registry.entry(model))):
                raise InvalidRequest("write piper/LANGUAGE=VOICE or kokoro/LANGUAGE=VOICE")
            self._registry.choose(model, voice)
        except SaysoError as fault:
            raise StartupError(f"--language-voices {key}={voice}: {fault}") from None
        return (entry.name, _tag(language)), voice


def _tag(language: str) -> str:
    return f"{language_code(language)}-{region(language)}".rstrip("-")
