"""Audio to windows to text.

Several windows are read at once, so that they share the model's batches, and are sent in order. In the
sequential mode they go one by one, and each is prompted with the end of the one before.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sayso_backend.capabilities import Recognizer, Task, Token, Transcript
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.leases import Hold
from sayso_backend.errors import InvalidRequest
from sayso_backend.pipelines import Replies
from sayso_backend.pipelines.batches import batches
from sayso_backend.pipelines.coverage import words_in_speech
from sayso_backend.pipelines.detection import scored
from sayso_backend.pipelines.fan_out import in_order
from sayso_backend.pipelines.language_detection import Detected, LanguageDetector, by_language, detect
from sayso_backend.pipelines.spoken_languages import SpokenLanguages
from sayso_backend.pipelines.window_reader import Part, WindowReader, last_with_text
from sayso_backend.pipelines.windows import Activity, Window, Windower
from sayso_backend.text.languages import language_code
from sayso_common.audio.pcm import Converter, from_pcm
from sayso_common.audio.silero import FRAME_SECONDS, SAMPLE_RATE
from sayso_proto.v1 import speech_pb2 as pb

_ENOUGH_SPEECH_SECONDS, _MOST_WEIGHED = 5.0, 6  # to tell a language by, and in how many windows
_PROGRESS_SECONDS = 30.0  # of silence, between progress messages
_CPU_BATCH_BYTES = 256 << 20  # of keys and values, for the windows of one recording


def has_word_times(model: Recognizer[Any]) -> bool:
    try:
        model.check_task(Task(word_times=True))
    except InvalidRequest:
        return False
    return True


class Transcription:
    """One request. Making it checks the settings; `run` does the work."""

    def __init__(
        self,
        model: Recognizer[Any],
        settings: pb.TranscribeSettings,
        audio: AsyncIterator[pb.Audio],
        replies: Replies,
    ) -> None:
        self._model = model
        self._audio = audio
        self._replies = replies
        self.groups = model.groups
        languages = tuple(dict.fromkeys(map(language_code, settings.languages)))
        if unknown := [code for code in languages if code not in model.languages]:
            message = (
                f"this model has no language {unknown[0]!r:.40}; it has {', '.join(sorted(model.languages))}"
            )
            raise InvalidRequest(message, param="languages")
        keywords = tuple(settings.keywords)
        self._task = Task(
            languages,
            settings.prompt,
            keywords,
            settings.temperature,
            settings.translate,
            has_word_times(model) if settings.finest_times else settings.word_times,
            beam_size=settings.beam_size or 1,
            locales=tuple(settings.languages) or ("auto",),
        )
        model.check_task(self._task)
        self._longest = min(model.window_seconds, settings.max_window_seconds or model.window_seconds)
        self._activity = _activity(settings)
        self._is_live = settings.HasField("live")
        self._is_sequential = settings.sequential or self._is_live
        self._windower = Windower(self._longest, self._activity, live=self._is_live)
        self._done = pb.TranscriptionDone(language=languages[0] if len(languages) == 1 else "")
        self._reader = WindowReader(model, detects=self._activity.enabled, checks=not self._is_live)
        self._wants_finest = settings.finest_times
        self._may_switch = len(languages) > 1 and not self._is_live  # or the first that is found stays
        self._names_language = len(languages) != 1
        self._keeps_labels = settings.HasField("diarization")  # they hold only within a window
        self._weighed: Detected | None = None
        self._languages = SpokenLanguages()
        if len(languages) == 1:
            self._languages.add(languages[0], model.languages[languages[0]], 0)
        self._previous: Transcript | None = None
        self._unwritten = 0  # windows cut and not yet transcribed
        self._reported = 0.0

    @property
    def audio_seconds(self) -> float:
        return self._done.seconds

    async def run(self, hold: Hold) -> None:
        self._replies.send(pb.TranscribeResponse(admitted=pb.Admitted(sample_rate=SAMPLE_RATE)))
        await self._transcribe(hold)
        self._languages.describe(self._done)
        drafts = self._reader.drafts
        self._done.drafted_tokens, self._done.accepted_tokens = drafts.drafted, drafts.accepted
        self._done.replayed_tokens = drafts.replayed
        self._replies.send(pb.TranscribeResponse(done=self._done))

    async def _transcribe(self, hold: Hold) -> None:
        async with aclosing(self._windows(hold)) as cut, aclosing(self._with_language(hold, cut)) as windows:
            if self._is_sequential or not hold.fits(self.groups):
                await self._one_by_one(hold, windows)
                return
            read = in_order(windows, partial(self._listen_and_read, hold), partial(self._batch_size, hold))
            async with aclosing(read) as results:
                async for window, parts in results:
                    self._deliver(parts)
                    await self._report(window.end)

    async def _one_by_one(self, hold: Hold, windows: AsyncIterator[tuple[Window, bool]]) -> None:
        model = self._model
        async for batch, is_last in batches(hold, model, windows):
            encoded = [await model.listen(hold, window.samples) for window in batch]
            if is_last:
                hold.finish(model.groups[0])
            for window, heard in zip(batch, encoded, strict=True):
                await self._finish(hold, window, heard)
                await self._report(window.end)

    def _batch_size(self, hold: Hold) -> int:
        """One until the language is known; and on a CPU until there is text, which more would delay."""
        on_cpu = hold.engine.device.is_cpu
        if not self._task.languages or (on_cpu and not self._done.input_tokens):
            return 1
        if self._unwritten > 1:
            hold.count_as_long()
        state_bytes = sum(slot.size for group in self.groups for slot in group.shared)
        suited = _CPU_BATCH_BYTES // state_bytes if on_cpu and state_bytes else hold.places()
        return max(1, min(hold.places(), hold.engine.batch_windows or suited))

    async def _listen_and_read(self, hold: Hold, item: tuple[Window, bool]) -> tuple[Window, list[Part]]:
        window, is_last = item
        heard = await self._model.listen(hold, window.samples)
        if is_last:
            hold.finish(self.groups[0])
        return window, await self._read_window(hold, window, heard)

    async def _finish(self, hold: Hold, window: Window, heard: Any) -> None:
        self._deliver(await self._read_window(hold, window, heard))

    async def _samples(self, hold: Hold) -> AsyncIterator[Array]:
        """A recording that needs no resampling stays 16-bit PCM, for `scored` to convert off the loop."""
        converter, received = None, 0
        async for audio in self._audio:
            pcm = audio.pcm
            received += len(pcm) // 2
            self._done.seconds = received / audio.sample_rate
            if audio.sample_rate == SAMPLE_RATE and not self._is_live:
                yield np.frombuffer(pcm, "<i2")
            else:
                converter = converter or Converter(audio.sample_rate, SAMPLE_RATE)
                yield converter.convert(from_pcm(pcm))
            await hold.pause()
        if converter:
            yield converter.flush()

    async def _windows(self, hold: Hold) -> AsyncGenerator[tuple[Window, bool]]:
        windower, samples = self._windower, self._samples(hold)
        async with aclosing(scored(hold, samples, detect=self._activity.enabled)) as stretches:
            cuts = (
                (windower.feed(each) async for each in samples)
                if self._is_live
                else (windower.add(*each) async for each in stretches)
            )
            async for windows in cuts:
                for window in windows:
                    self._unwritten += 1
                    yield window, False
                    await hold.file_in()
                if not self._unwritten and windower.position > self._reported + _PROGRESS_SECONDS:
                    await self._report(windower.position)
        for window in (last := list(windower.finish())):
            self._unwritten += 1
            yield window, window is last[-1]

    async def _with_language(
        self, hold: Hold, windows: AsyncIterator[tuple[Window, bool]]
    ) -> AsyncGenerator[tuple[Window, bool]]:
        """A few words say little of a language. If a recording opens with those, more are heard first."""
        model, opening = self._model, []
        if not self._task.languages and len(model.languages) > 1 and isinstance(model, LanguageDetector):
            async for item in windows:
                opening.append(item)
                speech_seconds = sum(window.speech_seconds for window, _ in opening)
                if speech_seconds >= _ENOUGH_SPEECH_SECONDS or len(opening) == _MOST_WEIGHED:
                    break
            if len(opening) > 1:
                samples = np.concatenate([window.samples for window, _ in opening])
                longest = int(model.window_seconds * SAMPLE_RATE)
                self._weighed = await detect(hold, model, samples[:longest], tuple(model.languages))
                self._task = replace(self._task, languages=(self._weighed.code,))
        while opening:
            yield opening.pop(0)
        async for item in windows:
            yield item

    async def _read_window(self, hold: Hold, window: Window, heard: Any) -> list[Part]:
        stretches: list[tuple[Window, Detected | None]] = [(window, self._weighed)]
        if self._may_switch and isinstance(self._model, LanguageDetector):
            stretches = await by_language(hold, self._model, window, self._task.languages)
        parts: list[Part] = []
        for stretch, found in stretches:
            task = replace(self._task, languages=(found.code,)) if found else self._task
            previous = None if self._may_switch else self._previous  # its language might be another
            for part in await self._reader.read(
                hold, stretch, heard if stretch is window else None, task, previous
            ):
                sure = found.probability if found else part.transcript.language_probability
                parts.append(replace(part, transcript=replace(part.transcript, language_probability=sure)))
        if last := last_with_text(parts):
            self._previous = last if self._is_sequential else None
            if not self._may_switch:
                self._task = replace(self._task, languages=(last.language,))
        return parts

    def _deliver(self, parts: list[Part]) -> None:
        for part in parts:
            transcript, code = part.transcript, part.transcript.language
            self._done.cut_windows += transcript.cut
            self._done.input_tokens += transcript.positions
            for start, end in part.missed:
                self._done.untranscribed.add(start=round(start, 3), end=round(end, 3))
            if transcript.segments:
                self._done.language = code
                tokens = sum(len(segment.tokens) for segment in transcript.segments)
                self._done.output_tokens += tokens
                if code:
                    name = self._model.languages.get(code, "")
                    self._languages.add(code, name, tokens, transcript.language_probability)
            self._send(part.window, transcript)
        self._unwritten -= 1

    def _count_drafts(self, transcript: Transcript) -> None:
        self._reader.drafts += transcript.drafts

    def _send(self, window: Window, transcript: Transcript) -> None:
        def absolute(seconds: float) -> float:
            return round(min(window.start + seconds, window.end), 3)

        for segment in transcript.segments:
            words = [*words_in_speech(window, segment.words)]
            start, end = (words[0].start, words[-1].end) if words else (segment.start, segment.end)
            if self._wants_finest and not words:  # its words are to be spread over it
                onset = float(window.speech.argmax()) * FRAME_SECONDS
                start, end = np.clip([start, end], onset, window.speech_end - window.start).tolist()
            message = pb.Segment(
                start=absolute(start),
                end=absolute(end),
                text=segment.text,
                tokens=token_messages(segment.tokens),
                words=[
                    pb.Word(text=word.text, start=absolute(word.start), end=absolute(word.end))
                    for word in (words if self._task.word_times else ())
                ],
                window_start=absolute(0),
                temperature=transcript.temperature,
                avg_logprob=transcript.avg_logprob,
                compression_ratio=transcript.compression_ratio,
                no_speech_prob=transcript.no_speech_prob,
                language=transcript.language if self._names_language else "",
                speaker=segment.speaker if self._keeps_labels else "",
            )
            self._replies.send(pb.TranscribeResponse(segment=message))

    async def _report(self, seconds: float) -> None:
        self._reported = seconds
        self._replies.send(pb.TranscribeResponse(progress=pb.TranscriptionProgress(seconds=seconds)))
        await self._replies.drained()


def token_messages(tokens: Iterable[Token]) -> list[pb.Token]:
    return [pb.Token(id=token.id, piece=token.piece, logprob=token.logprob) for token in tokens]


def _activity(settings: pb.TranscribeSettings) -> Activity:
    if not settings.HasField("voice_activity"):
        return Activity()
    asked = settings.voice_activity
    return Activity(
        enabled=not asked.disabled,
        threshold=asked.threshold if asked.HasField("threshold") else 0.5,
        lead_seconds=asked.prefix_padding_ms / 1000 if asked.HasField("prefix_padding_ms") else 0.3,
        pause_seconds=asked.silence_duration_ms / 1000 if asked.HasField("silence_duration_ms") else 0.2,
    )
