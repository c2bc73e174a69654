"""Text to sentences to audio."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import ExitStack, aclosing
from typing import Any

import numpy as np

from sayso_backend.capabilities import Autoregressive, Speech, Synthesizer
from sayso_backend.capabilities.synthesis import Abreast, Phonetic, Run
from sayso_backend.decoding.streaming import each
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.runtime import Engine
from sayso_backend.engine.scheduler.tasks import together
from sayso_backend.errors import InvalidRequest
from sayso_backend.layers.ragged import MOST_SEQUENCES
from sayso_backend.pipelines import Replies
from sayso_backend.pipelines.batches import batches
from sayso_backend.pipelines.directing import Casting, Director, Lines
from sayso_backend.pipelines.fan_out import in_order
from sayso_backend.pipelines.track import Track
from sayso_backend.pipelines.utterances import Phrasing, Utterance, paced
from sayso_backend.text.script import Pause, Word
from sayso_proto.v1 import speech_pb2 as pb

log = logging.getLogger("sayso.request")

# Silence after each kind of ending, at speed 1.
PAUSE_SECONDS = {"clause": 0.05, "sentence": 0.2, "paragraph": 0.7}
_BATCHES_AT_ONCE = 4
_AMPLE_SPEED = 4  # times real time, at which twice as much as was sent is made well before that has played

Pieces = AsyncIterator[pb.SynthesizeStreamRequest]


class Synthesis:
    """One request, whose text is whole or comes in `pieces`. Making it checks it; `run` does the work."""

    def __init__(
        self, casting: Casting, request: pb.SynthesizeRequest, replies: Replies, pieces: Pieces | None = None
    ) -> None:
        self._request = request
        self._replies = replies
        self._pieces = pieces
        self._director = Director(request, casting)
        model, ids = casting.first.model, request.phoneme_ids
        if len(ids) > model.max_symbols or any(symbol >= model.symbol_count for symbol in ids):
            message = (
                f"this model takes at most {model.max_symbols} phoneme ids, each below {model.symbol_count}"
            )
            raise InvalidRequest(message, param="phoneme_ids")
        self._first_model = model
        self.groups = model.groups
        self._speed = request.speed if request.HasField("speed") else 1.0
        self._phrasing = Phrasing(self._speed, request.word_times)
        self._seeds = np.random.SeedSequence(request.seed if request.HasField("seed") else None)
        self._track = Track(request, request.sample_rate or model.sample_rate, replies)
        self._holds: dict[Synthesizer[Any], Hold] = {}
        self._admissions = ExitStack()
        self._fallbacks: set[str] = set()  # that the client was told of
        self._sentence_start = 0.0
        self._sent = 0  # utterances
        self._began = time.monotonic()
        self._done = pb.SynthesisDone()

    @property
    def audio_seconds(self) -> float:
        return self._track.seconds

    async def run(self, hold: Hold) -> None:
        self._holds[self._first_model] = hold
        with self._admissions:
            if self._pieces:
                await self._follow(self._pieces)
            elif self._request.phoneme_ids:
                ids = Run("", list(self._request.phoneme_ids))
                await self._speak([paced(self._director.main, ids, self._speed)], is_last=True)
            else:
                await self._say(self._director.whole(), is_last=True)
        if not self._track.position:  # nothing to pronounce is still valid audio
            self._rest(Pause("sentence"), paced(self._director.main, Run("", []), self._speed))
        self._track.finish()
        if cut := self._done.cut_segments:
            log.warning("generation by %s ran away, and was cut, in %d segment(s)", self._request.model, cut)
        self._done.seconds = self._track.seconds
        self._replies.send(pb.SynthesizeResponse(done=self._done, progress=1))

    async def _follow(self, pieces: Pieces) -> None:
        self._replies.send(pb.SynthesizeResponse(admitted=pb.Admitted()))
        await self._say(self._director.feed(self._request.text))
        async for piece in pieces:
            if piece.HasField("flush"):
                await self._say(self._director.flush())
                self._track.drain()
                self._track.end_sentence()
                self._replies.send(pb.SynthesizeResponse(flushed=pb.Flushed()))
                await self._replies.drained()
            else:
                await self._say(self._director.feed(piece.text))
        await self._say(self._director.close(), is_last=True)

    async def _say(self, lines: Lines, *, is_last: bool = False) -> None:
        model = self._first_model
        hold, utterances = self._holds[model], self._phrasing.utterances(lines)
        if _goes_abreast(hold, model):
            await self._speak_abreast(hold, utterances)
        else:
            async for batch, ends_lines in batches(hold, model, _marking_last(utterances)):
                await self._speak(batch, is_last=is_last and ends_lines)
        if is_last and (pause := self._phrasing.take_pause()) and pause.seconds:
            self._rest(pause, paced(self._director.main, Run("", []), self._speed))

    async def _speak(self, batch: Sequence[Utterance], *, is_last: bool) -> None:
        """The first pause goes out before the work begins, so that the listener has it in hand."""
        self._note_fallbacks()
        self._rest(batch[0].pause, batch[0])
        # Each utterance has its own generator, so batching cannot change the draws.
        seeds = self._seeds.spawn(len(batch))
        drafts = [await self._draft(each, seed) for each, seed in zip(batch, seeds, strict=True)]
        if is_last:
            self._finish_drafting()
        for utterance, draft in zip(batch, drafts, strict=True):
            if utterance is not batch[0]:
                self._rest(utterance.pause, utterance)
            await self._replies.drained()
            async with aclosing(self._render(utterance, draft)) as pieces:
                await self._send(utterance, draft, pieces)

    async def _speak_abreast(self, hold: Hold, utterances: AsyncIterator[Utterance]) -> None:
        """The request's first utterance goes alone. The work in hand then grows with what has been sent and
        with how fast it was made, so that a slow GPU leaves no gap after it."""
        if not self._sent and (first := await anext(utterances, None)):
            await self._speak([first], is_last=False)

        def head_start() -> int:
            speed = self._track.seconds / (time.monotonic() - self._began)
            return int(self._sent * max(1, speed / _AMPLE_SPEED))

        def at_once() -> int:
            return min(_BATCHES_AT_ONCE, 1 + 2 * head_start() // MOST_SEQUENCES)

        waiting = _growing(utterances, head_start(), min(MOST_SEQUENCES, hold.places()))
        async with aclosing(in_order(waiting, self._make_batch, at_once)) as made:
            async for batch in made:
                self._note_fallbacks()
                for utterance, draft, pieces in batch:
                    self._rest(utterance.pause, utterance)
                    await self._replies.drained()
                    await self._send(utterance, draft, each(pieces))

    async def _make_batch(self, batch: list[Utterance]) -> list[tuple[Utterance, Any, list[Speech]]]:
        async def make(
            utterance: Utterance, seed: np.random.SeedSequence
        ) -> tuple[Utterance, Any, list[Speech]]:
            draft = await self._draft(utterance, seed)
            return utterance, draft, [speech async for speech in self._render(utterance, draft)]

        return await together(map(make, batch, self._seeds.spawn(len(batch))))

    async def _draft(self, utterance: Utterance, seed: np.random.SeedSequence) -> Any:
        model, rng = utterance.role.model, np.random.default_rng(seed)
        return await model.draft(self._hold(model), utterance.run.symbols, utterance.style, rng)

    def _render(self, utterance: Utterance, draft: Any) -> AsyncGenerator[Speech]:
        model = utterance.role.model
        return model.render(self._hold(model), draft, hurry=not self._done.input_tokens)

    async def _send(self, utterance: Utterance, draft: Any, pieces: AsyncIterator[Speech]) -> None:
        model, track = utterance.role.model, self._track
        track.prepare(model.sample_rate, utterance.tempo, utterance.volume)
        start = track.position
        if utterance.opens_sentence:
            self._sentence_start = start
        if utterance.words and isinstance(model, Phonetic):
            times = utterance.word_times(start + model.symbol_times(draft).astype(float) / utterance.tempo)
            track.note(self._spoken(word, word, *span) for word, *span in times)
        async for speech in pieces:
            self._done.output_tokens += speech.frames
            self._done.cut_segments += speech.cut
            track.add(speech.samples)
        self._done.input_tokens += len(utterance.run.symbols)
        self._sent += 1
        track.progress = utterance.progress
        if (words := utterance.words) and not isinstance(model, Phonetic):
            track.note([self._spoken(words[0], words[-1], self._sentence_start, track.position)])
        track.end_sentence()

    def _rest(self, pause: Pause | None, following: Utterance) -> None:
        """A pause that the text asks for lasts as long at any speed."""
        if pause is None:
            return
        self._track.prepare(following.role.model.sample_rate, following.tempo, following.volume)
        usual = PAUSE_SECONDS[pause.kind] / following.style.speed
        self._track.add_silence(usual if pause.seconds is None else pause.seconds * following.tempo)

    def _spoken(self, first: Word, last: Word, start: float, end: float) -> pb.SpokenWord:
        written = self._director.text[first.offset : last.offset + last.length]
        return pb.SpokenWord(
            word=written, start=round(start, 3), end=round(end, 3), offset=first.offset, length=len(written)
        )

    def _note_fallbacks(self) -> None:
        for fallback in self._director.fallbacks:
            if fallback not in self._fallbacks:
                self._fallbacks.add(fallback)
                self._track.note(fallback=fallback)

    def _hold(self, model: Synthesizer[Any]) -> Hold:
        """Another Piper voice is another model, which joins the request when it is first needed."""
        if model not in self._holds:
            first = self._holds[self._first_model]
            assert isinstance(first.engine, Engine)
            hold = self._admissions.enter_context(first.engine.admit(model.groups, on_start=first.on_start))
            hold.timeline = first.timeline
            self._holds[model] = hold
        return self._holds[model]

    def _finish_drafting(self) -> None:
        for model, hold in self._holds.items():
            if not isinstance(model, Autoregressive):
                hold.finish(model.groups[0])
            elif not hold.fits(model.groups):
                for group in model.generator_groups:
                    hold.finish(group)


def _goes_abreast(hold: Hold, model: Synthesizer[Any]) -> bool:
    on_gpu = not any(group.placement.device.is_cpu for group in model.groups)
    return on_gpu and isinstance(model, Abreast) and hold.fits(model.groups) and hold.places() > 1


async def _growing(
    utterances: AsyncIterator[Utterance], earlier: int, most: int
) -> AsyncIterator[list[Utterance]]:
    """Batches that each have twice as many as all before them, up to `most`."""
    batch = []
    async for utterance in utterances:
        batch.append(utterance)
        if len(batch) >= min(2 * earlier, most):
            yield batch
            batch, earlier = [], earlier + len(batch)
        await asyncio.sleep(0)  # finding the phonemes of a whole batch would hold up others' graphs
    if batch:
        yield batch


async def _marking_last(utterances: AsyncIterator[Utterance]) -> AsyncIterator[tuple[Utterance, bool]]:
    utterance = await anext(utterances, None)
    while utterance:
        following = await anext(utterances, None)
        yield utterance, following is None
        utterance = following
