"""Audio to windows to text."""

from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from typing import Any

from sayso_backend.capabilities import Recognizer, Task, Token, Transcript
from sayso_backend.engine.leases import Hold
from sayso_backend.errors import InvalidRequest
from sayso_backend.pipelines import Replies
from sayso_backend.pipelines.batches import batches
from sayso_backend.pipelines.windows import Activity, Window, Windower
from sayso_backend.text.languages import language_code
from sayso_common.audio.pcm import Converter, from_pcm
from sayso_common.audio.silero import FRAME_SECONDS, SAMPLE_RATE
from sayso_proto.v1 import speech_pb2 as pb

# If a model stops with more speech than this left in its window, the rest is given to it again.
_LEFT_OVER_SECONDS = 0.4
_SHORTEST_HALVED_SECONDS = 6.0  # a longer window whose decode was cut is tried again in halves
_DETECTION_LAG_SECONDS = 0.15  # a word may begin this long before it is detected as speech
_PROGRESS_SECONDS = 30.0  # of silence, between progress messages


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
            settings.word_times,
        )
        model.check_task(self._task)
        self._longest = min(model.window_seconds, settings.max_window_seconds or model.window_seconds)
        self._activity = _activity(settings)
        self._windower = Windower(self._longest, self._activity, live=settings.HasField("live"))
        self._done = pb.TranscriptionDone(language=languages[0] if len(languages) == 1 else "")
        self._previous: Transcript | None = None
        self._unwritten = 0  # windows cut and not yet transcribed
        self._reported = 0.0

    @property
    def audio_seconds(self) -> float:
        return self._done.seconds

    async def run(self, hold: Hold) -> None:
        self._replies.send(pb.TranscribeResponse(admitted=pb.Admitted(sample_rate=SAMPLE_RATE)))
        await self._transcribe(hold)
        self._done.language_name = self._model.languages.get(self._done.language, "")
        self._replies.send(pb.TranscribeResponse(done=self._done))

    async def _transcribe(self, hold: Hold) -> None:
        model = self._model
        async for batch, is_last in batches(hold, model, self._windows(hold)):
            drafts = [await model.listen(hold, window.samples) for window in batch]
            if is_last:
                hold.finish(model.groups[0])
            for window, heard in zip(batch, drafts, strict=True):
                await self._finish(hold, window, heard)
                await self._report(window.end)

    async def _finish(self, hold: Hold, window: Window, heard: Any) -> None:
        left = await self._write(hold, window, heard)
        while left:
            part = left.pop(0)
            left[:0] = await self._write(hold, part, await self._model.listen(hold, part.samples))
        self._unwritten -= 1

    async def _windows(self, hold: Hold) -> AsyncIterator[tuple[Window, bool]]:
        converter, received = None, 0
        async for audio in self._audio:
            converter = converter or Converter(audio.sample_rate, SAMPLE_RATE)
            samples = from_pcm(audio.pcm)
            received += len(samples)
            self._done.seconds = received / audio.sample_rate
            for window in self._windower.feed(converter.convert(samples)):
                self._unwritten += 1
                yield window, False
            if not self._unwritten and self._windower.position > self._reported + _PROGRESS_SECONDS:
                await self._report(self._windower.position)
            await hold.pause()
        last = [*self._windower.feed(converter.flush()), *self._windower.finish()] if converter else []
        for window in last:
            self._unwritten += 1
            yield window, window is last[-1]

    async def _write(self, hold: Hold, window: Window, heard: Any) -> list[Window]:
        """Send a window's segments, and return the parts of it that are still to be transcribed."""
        speech_until = window.speech_end - window.start - _LEFT_OVER_SECONDS if self._activity.enabled else 0
        task = replace(self._task, speech_until=speech_until)
        transcript = await self._model.write(hold, heard, task, self._previous)
        self._count_drafts(transcript)
        if transcript.cut and window.end - window.start > _SHORTEST_HALVED_SECONDS:
            return [half for half in window.halves() if half.speech_seconds]
        self._done.cut_windows += transcript.cut
        self._done.input_tokens += transcript.positions
        if transcript.segments:
            self._previous = transcript
            self._done.language = transcript.language
            self._task = replace(self._task, languages=(transcript.language,))
        self._send(window, transcript)
        rest = window.after(transcript.covered)
        return [rest] if rest.speech_seconds > _LEFT_OVER_SECONDS else []

    def _count_drafts(self, transcript: Transcript) -> None:
        self._done.drafted_tokens += transcript.drafts.drafted
        self._done.accepted_tokens += transcript.drafts.accepted
        self._done.replayed_tokens += transcript.drafts.replayed

    def _send(self, window: Window, transcript: Transcript) -> None:
        def absolute(seconds: float) -> float:
            return round(min(window.start + seconds, window.end), 3)

        # Alignment gives the silence that opens a window to its first word.
        onset = int(window.speech.argmax()) * FRAME_SECONDS - _DETECTION_LAG_SECONDS
        for segment in transcript.segments:
            self._done.output_tokens += len(segment.tokens)
            words = [replace(w, start=onset) if w.start < onset < w.end else w for w in segment.words]
            message = pb.Segment(
                start=absolute(words[0].start if words else segment.start),
                end=absolute(segment.end),
                text=segment.text,
                tokens=token_messages(segment.tokens),
                words=[pb.Word(text=w.text, start=absolute(w.start), end=absolute(w.end)) for w in words],
                window_start=absolute(0),
                temperature=transcript.temperature,
                avg_logprob=transcript.avg_logprob,
                compression_ratio=transcript.compression_ratio,
                no_speech_prob=transcript.no_speech_prob,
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
