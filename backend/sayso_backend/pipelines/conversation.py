"""A recording of several people or channels: who spoke when, and then what each of them said.

Nothing revises a label, so all of the audio is surveyed before the first segment is sent. It waits on
disk meanwhile, and the diarizer and the recogniser never need the device together.
"""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.protobuf.message import Message

from sayso_backend.capabilities import Recognizer
from sayso_backend.capabilities.diarization import Diarizer
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.leases import Hold
from sayso_backend.pipelines import Replies
from sayso_backend.pipelines.speakers.attribution import speakers_of, split
from sayso_backend.pipelines.speakers.people import count_people, enrol, name_people
from sayso_backend.pipelines.speakers.survey import Survey
from sayso_backend.pipelines.speakers.timeline import Timeline
from sayso_backend.pipelines.spoken_languages import SpokenLanguages
from sayso_backend.pipelines.tape import Tape
from sayso_backend.pipelines.transcription import Transcription, has_word_times
from sayso_common.audio.silero import SAMPLE_RATE
from sayso_proto.v1 import speech_pb2 as pb


@dataclass(frozen=True)
class _Relay:
    """Takes the replies of one part's transcription."""

    take: Callable[[pb.TranscribeResponse], None]
    wait: Callable[[], Awaitable[None]]

    def send(self, message: Message) -> None:
        assert isinstance(message, pb.TranscribeResponse)
        self.take(message)

    async def drained(self) -> None:
        await self.wait()


class Conversation:
    """One request. Making it checks the settings; `run` does the work."""

    def __init__(
        self,
        recognizer: Recognizer[Any] | None,
        diarizer: Diarizer | None,
        settings: pb.TranscribeSettings,
        audio: AsyncIterator[pb.Audio],
        replies: Replies,
    ) -> None:
        self._recognizer, self._diarizer, self._settings = recognizer, diarizer, settings
        self._audio, self._replies = audio, replies
        self.groups = [group for model in (diarizer, recognizer) if model for group in model.groups]
        self._channels = range(settings.channels or 1)
        self._passes = len(self._channels) * (bool(diarizer) + bool(recognizer))
        self._passes_done = 0
        self._wants_words = settings.word_times
        if recognizer:
            Transcription(recognizer, settings, audio, replies)  # to check them
            settings.word_times = has_word_times(recognizer)
        self._timelines: list[Timeline] = []
        self._names: dict[int, str] = {}
        self._waiting: deque[pb.Segment] = deque()  # of earlier channels, in order of time
        self._languages = SpokenLanguages()
        self._done = pb.TranscriptionDone()

    @property
    def audio_seconds(self) -> float:
        return self._done.seconds

    async def run(self, hold: Hold) -> None:
        diarizer, people = self._diarizer, self._settings.diarization.known_speakers
        known = {each.name: await enrol(hold, diarizer, each) for each in people} if diarizer else {}
        self._send(admitted=pb.Admitted(sample_rate=SAMPLE_RATE))
        with closing(Tape(self._audio, len(self._channels), keep=self._passes > 1)) as self._tape:
            if diarizer:
                await self._diarize(hold, diarizer, known)
            for channel in self._channels if self._recognizer else ():
                await self._transcribe(hold, channel)
        self._send_waiting(math.inf)
        self._done.untranscribed.sort(key=lambda stretch: stretch.start)
        self._languages.describe(self._done)
        self._send(done=self._done)

    async def _diarize(self, hold: Hold, diarizer: Diarizer, known: dict[str, Floats]) -> None:
        surveys = [Survey(diarizer) for _ in self._channels]
        for channel, survey in enumerate(surveys):
            async for seconds in survey.run(hold, self._tape.samples(channel, diarizer.sample_rate)):
                self._report(seconds)
                await self._replies.drained()
            self._end_pass()
        for group in diarizer.groups:
            hold.finish(group)
        # On long audio these take seconds, for which other requests must not wait.
        people = await asyncio.to_thread(count_people, surveys, self._settings.diarization)
        for survey in surveys:
            self._timelines.append(await asyncio.to_thread(Timeline, survey, people, self._tape.seconds))
        turns = [
            (turn, channel) for channel, timeline in enumerate(self._timelines) for turn in timeline.turns
        ]
        turns.sort(key=lambda pair: pair[0].start)
        self._names = name_people(people, [turn.person for turn, _ in turns], known)
        for turn, channel in turns:
            speaker = self._names[turn.person]
            self._send(
                turn=pb.Turn(start=turn.start, end=turn.end, speaker=speaker, channel=self._shown(channel))
            )
            await self._replies.drained()

    async def _transcribe(self, hold: Hold, channel: int) -> None:
        """With no word times to go by, the model is given one person's turn at a time."""
        assert self._recognizer
        by_turn = self._timelines and not self._settings.word_times
        parts = self._timelines[channel].floor() if by_turn else [(0.0, math.inf, None)]
        for start, end, person in parts:
            relay = _Relay(partial(self._take, channel, start, person), self._replies.drained)
            await Transcription(
                self._recognizer, self._settings, self._tape.read(channel, start, end), relay
            ).run(hold)
        self._end_pass()
        self._waiting = deque(sorted(self._waiting, key=lambda segment: segment.start))

    def _take(self, channel: int, offset: float, person: int | None, reply: pb.TranscribeResponse) -> None:
        match reply.WhichOneof("event"):
            case "segment":
                self._place(reply.segment, channel, offset)
                self._add(reply.segment, channel, person)
            case "progress":
                self._report(offset + reply.progress.seconds)
            case "done":
                for stretch in reply.done.untranscribed:
                    self._place(stretch, channel, offset)
                self._done.untranscribed.extend(reply.done.untranscribed)
                self._languages.add_part(reply.done)
                for field, value in reply.done.ListFields():
                    if isinstance(value, int):  # a count
                        setattr(self._done, field.name, getattr(self._done, field.name) + value)

    def _place(self, span: pb.Segment | pb.Stretch, channel: int, offset: float) -> None:
        span.start, span.end = round(span.start + offset, 3), round(span.end + offset, 3)
        if isinstance(span, pb.Segment):
            span.window_start += offset
        if self._settings.HasField("channels"):
            span.channel = channel

    def _add(self, segment: pb.Segment, channel: int, person: int | None) -> None:
        if self._timelines:
            timeline = self._timelines[channel]
            segment.speaker = self._names[
                timeline.nearest(segment.start, segment.end) if person is None else person
            ]
            for word, owner in zip(segment.words, speakers_of(segment.words, timeline), strict=True):
                word.speaker = self._names[owner]
        for part in split(segment):
            if not self._wants_words:
                del part.words[:]
            if channel == self._channels[-1]:
                self._send_waiting(part.start)
                self._send(segment=part)
            else:
                self._waiting.append(part)

    def _send_waiting(self, until: float) -> None:
        while self._waiting and self._waiting[0].start <= until:
            self._send(segment=self._waiting.popleft())

    def _shown(self, channel: int) -> int | None:
        return channel if self._settings.HasField("channels") else None

    def _end_pass(self) -> None:
        self._passes_done += 1
        self._done.seconds = self._tape.seconds
        self._report(0)

    def _report(self, seconds: float) -> None:
        """Each pass counts for an equal share of the recording."""
        share = (self._passes_done * self._tape.seconds + seconds) / self._passes
        self._send(progress=pb.TranscriptionProgress(seconds=share))

    def _send(self, **event: Any) -> None:
        self._replies.send(pb.TranscribeResponse(**event))
