"""One attempt at a window's text, and judging the result."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sayso_backend.capabilities import DraftCounts
from sayso_backend.decoding.beam import beam_search
from sayso_backend.decoding.speculation import Drafter
from sayso_backend.decoding.text import Rules
from sayso_backend.engine.ops.sampling import log_softmax
from sayso_backend.engine.scheduler.sequences import BatchSequence
from sayso_backend.models.whisper.decoder import Decoder, Opening
from sayso_backend.models.whisper.vocabulary import Vocabulary

# The maker's thresholds.
MAX_COMPRESSION_RATIO = 2.4
MIN_AVG_LOGPROB = -1.0
MAX_NO_SPEECH_PROB = 0.6

# Of a prompt and the audio's last position.
Drafts: TypeAlias = Callable[[Sequence[int], int], Drafter | None]


@dataclass(frozen=True)
class Attempt:
    """One decode of a window."""

    tokens: list[int]  # text and timestamps, without the end token
    logprobs: list[float]
    ended: bool  # by itself, and not at the limit
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float

    @property
    def is_silence(self) -> bool:
        return self.no_speech_prob > MAX_NO_SPEECH_PROB and self.avg_logprob < MIN_AVG_LOGPROB

    @property
    def is_repetitive(self) -> bool:
        return self.compression_ratio > MAX_COMPRESSION_RATIO

    @property
    def is_sound(self) -> bool:
        return not self.is_repetitive and self.avg_logprob >= MIN_AVG_LOGPROB


def echoes(tokens: Sequence[int], end: int, length: int = 0) -> bool:
    """Whether the text repeats itself, even if it grows to `length`: how a fitted window usually fails."""
    text = [token for token in tokens if token < end]
    triples = list(zip(text, text[1:], text[2:], strict=False))
    return len(triples) - len(set(triples)) >= max(3, max(len(text), length) // 6)


class Decoding:
    """The decoder at work on a sequence that has heard one window."""

    def __init__(
        self, decoder: Decoder, vocabulary: Vocabulary, sequence: BatchSequence, drafts: Drafts | None = None
    ) -> None:
        self.decoder = decoder
        self.vocabulary = vocabulary
        self.sequence = sequence
        self.speech_until = 0  # as `Grammar.state` takes it
        self.beam_size = 1
        self.counts = DraftCounts()
        self._drafts = drafts
        self._at_start: tuple[Sequence[int], Opening] | None = None

    async def detect(self, candidates: Sequence[str]) -> tuple[str, float]:
        """The likeliest of these languages, and its probability among them."""
        tokens = np.array([self.vocabulary.languages[code] for code in candidates])
        odds = np.exp(log_softmax((await self._start([])).logits[tokens - self.vocabulary.start]))
        return candidates[int(odds.argmax())], float(odds.max())

    async def attempt(
        self,
        prompt: Sequence[int],
        last_position: int,
        temperature: float,
        limit: int,
        *,
        stop_echoes: bool = False,
        after: Sequence[int] = (),
    ) -> Attempt:
        """Write up to `limit` tokens after a prompt; or, if asked, until the result is bound to echo.

        They continue the tokens `after`, which are taken as written and are not in the result.
        """
        decoder, sequence, vocabulary, prompt = (
            self.decoder,
            self.sequence,
            self.vocabulary,
            [*prompt, *after],
        )
        at_start = await self._start(prompt[: prompt.index(vocabulary.start)])
        sequence.trim(len(prompt) - 1)
        await decoder.read(sequence, prompt[sequence.length : -2])

        limit = min(limit, decoder.config.decoder.positions - len(prompt))
        rules = Rules(
            {vocabulary.end},
            limit,
            temperature,
            lambda written: decoder.grammar.state([*after, *written], last_position, self.speech_until),
            lambda written: stop_echoes and len(written) % 4 == 0 and echoes(written, vocabulary.end, limit),
        )
        if self.beam_size > 1 and not temperature:
            await decoder.read(sequence, prompt[sequence.length : -1])
            written = await beam_search(decoder, sequence, prompt[-1], rules, self.beam_size)
        else:
            drafter = self._drafts(prompt, last_position) if self._drafts and not temperature else None
            written = await decoder.write(sequence, prompt[sequence.length :], rules, drafter)
        self.counts += written.drafts

        text = b"".join(vocabulary.piece(token) for token in written.tokens if token < vocabulary.end).strip()
        return Attempt(
            tokens=written.tokens,
            logprobs=written.logprobs,
            ended=written.ended,
            temperature=temperature,
            avg_logprob=(sum(written.logprobs) + written.end_logprob) / (len(written.tokens) + 1),
            compression_ratio=len(text) / len(zlib.compress(text)),
            no_speech_prob=at_start.no_speech_prob,
        )

    async def _start(self, context: Sequence[int]) -> Opening:
        """Bring the sequence to just after the context and the start token."""
        if not (self._at_start and self._at_start[0] == context and self.sequence.length > len(context)):
            self.sequence.trim(0)
            await self.decoder.read(self.sequence, context)
            self._at_start = context, await self.decoder.open(self.sequence)
        self.sequence.trim(len(context) + 1)
        return self._at_start[1]
