"""Text to sentences to audio."""

import itertools
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sayso_backend.capabilities import Autoregressive, Cloner, Style, Synthesizer
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.leases import Hold
from sayso_backend.errors import InvalidRequest
from sayso_backend.pipelines import Replies
from sayso_backend.pipelines.batches import batches
from sayso_backend.text.sentences import Sentence, sentences
from sayso_common.audio.pcm import Converter, to_pcm
from sayso_proto.v1 import speech_pb2 as pb

log = logging.getLogger("sayso.request")

# Silence after each kind of ending, at speed 1.
PAUSE_SECONDS = {"clause": 0.05, "sentence": 0.2, "paragraph": 0.7}
MESSAGE_SAMPLES = 1 << 16


@dataclass(frozen=True)
class Utterance:
    symbols: list[int]
    pause: float  # seconds of silence after it
    progress: float


class Synthesis:
    """One request. Making it checks the request; `run` does the work."""

    def __init__(
        self,
        model: Synthesizer[Any],
        request: pb.SynthesizeRequest,
        speaker: str,
        blend: tuple[tuple[Path, float], ...],
        replies: Replies,
    ) -> None:
        self._model = model
        self._request = request
        self._replies = replies
        self.groups = model.groups
        if request.voice_encoding and not isinstance(model, Cloner):
            raise InvalidRequest("this model cannot speak in a cloned voice", param="voice")
        speed = request.speed if request.HasField("speed") else 1.0
        own_speed = float(np.clip(speed, *model.speeds))
        self._style = Style(
            speaker, request.language, request.instructions, own_speed, blend, request.voice_encoding
        )
        self._language = model.check_style(self._style)
        ids = request.phoneme_ids
        if len(ids) > model.max_symbols or any(symbol >= model.symbol_count for symbol in ids):
            message = (
                f"this model takes at most {model.max_symbols} phoneme ids, each below {model.symbol_count}"
            )
            raise InvalidRequest(message, param="phoneme_ids")
        self._rate = request.sample_rate or model.sample_rate
        self._tempo = speed / self._style.speed
        self._done = pb.SynthesisDone()
        self._progress = 0.0

    @property
    def audio_seconds(self) -> float:
        return self._done.seconds

    async def run(self, hold: Hold) -> None:
        model = self._model
        converter = Converter(model.sample_rate, self._rate, self._tempo)
        seeds = np.random.SeedSequence(self._request.seed if self._request.HasField("seed") else None)
        async for batch, is_last in batches(hold, model, self._marking_last()):
            # Each sentence has its own generator, so batching cannot change the draws.
            rngs = map(np.random.default_rng, seeds.spawn(len(batch)))
            drafts = [await model.draft(hold, each.symbols, self._style, next(rngs)) for each in batch]
            if is_last:
                self._finish_drafting(hold)
            for utterance, draft in zip(batch, drafts, strict=True):
                await self._replies.drained()
                async with aclosing(model.render(hold, draft, hurry=not self._done.input_tokens)) as pieces:
                    async for speech in pieces:
                        self._done.output_tokens += speech.frames
                        self._done.cut_segments += speech.cut
                        self._send(converter.convert(speech.samples))
                self._done.input_tokens += len(utterance.symbols)
                self._progress = utterance.progress
                if not (is_last and utterance is batch[-1]):
                    self._send(converter.convert(self._silence(utterance.pause)))
        if not self._done.input_tokens:  # nothing to pronounce is still valid audio
            self._send(converter.convert(self._silence(PAUSE_SECONDS["sentence"])))
        self._send(converter.flush())
        if cut := self._done.cut_segments:
            log.warning("generation by %s ran away, and was cut, in %d segment(s)", self._request.model, cut)
        self._replies.send(pb.SynthesizeResponse(done=self._done, progress=1))

    def _finish_drafting(self, hold: Hold) -> None:
        model = self._model
        if not isinstance(model, Autoregressive):
            hold.finish(model.groups[0])
        elif not hold.fits(model.groups):
            for group in model.generator_groups:
                hold.finish(group)

    def _passages(self, parts: Iterator[Sentence]) -> Iterator[Sentence]:
        """Sentences joined for as long as the model takes them at once."""
        passage = next(parts, None)
        while passage and (sentence := next(parts, None)):
            joined = replace(sentence, text=f"{passage.text} {sentence.text}")
            if len(self._model.tokenize(joined.text, self._style)) == 1:
                passage = joined
            else:
                yield passage
                passage = sentence
        if passage:
            yield passage

    def _utterances(self) -> Iterator[Utterance]:
        request = self._request
        if request.phoneme_ids:
            yield Utterance(list(request.phoneme_ids), 0, 1)
            return
        spoken = sentences(request.text, language=self._language, pronunciations=request.pronunciations)
        if isinstance(self._model, Autoregressive) and self._model.invents_voice(self._style):
            spoken = self._passages(spoken)
        for sentence in spoken:
            parts = self._model.tokenize(sentence.text, self._style)
            for symbols in parts:
                yield Utterance(
                    symbols,
                    PAUSE_SECONDS[sentence.ends if symbols is parts[-1] else "clause"],
                    sentence.progress,
                )

    async def _marking_last(self) -> AsyncIterator[tuple[Utterance, bool]]:
        for utterance, following in itertools.pairwise(itertools.chain(self._utterances(), [None])):
            assert utterance is not None
            yield utterance, following is None

    def _silence(self, seconds: float) -> Floats:
        return np.zeros(round(seconds / self._style.speed * self._model.sample_rate), np.float32)

    def _send(self, samples: Floats) -> None:
        self._done.seconds += len(samples) / self._rate
        for start in range(0, len(samples), MESSAGE_SAMPLES):
            audio = pb.Audio(pcm=to_pcm(samples[start : start + MESSAGE_SAMPLES]), sample_rate=self._rate)
            self._replies.send(pb.SynthesizeResponse(audio=audio, progress=self._progress))
