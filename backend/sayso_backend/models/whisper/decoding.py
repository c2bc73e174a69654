"""Decoding one window: the rules on logits, the loop over tokens, and judging the result."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sayso_backend.capabilities import DraftCounts
from sayso_backend.decoding.speculation import Drafter, Speculation, UntilShared
from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.kv_cache import bucket, causal_mask
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.scheduler.batcher import Seat
from sayso_backend.models.whisper.config import SECONDS_PER_POSITION
from sayso_backend.models.whisper.decoder import DRAFT_STEP, WINDOW_STEP, Decoder, DecoderState
from sayso_backend.models.whisper.vocabulary import Vocabulary

# The maker's thresholds.
MAX_COMPRESSION_RATIO = 2.4
MIN_AVG_LOGPROB = -1.0
MAX_NO_SPEECH_PROB = 0.6
LATEST_FIRST_TIMESTAMP = round(1.0 / SECONDS_PER_POSITION)

_PREFILL_STEP = 16
_TILE = 64  # from this many queries, a CPU's attention is four times as fast

Drafts: TypeAlias = Callable[
    [Sequence[int], int], Drafter | None
]  # of a prompt and the audio's last position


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


def log_softmax(logits: Floats) -> Floats:
    shifted: Floats = logits - logits.max()
    shifted -= np.log(np.exp(shifted).sum())
    return shifted


def constrain(
    logits: Floats, written: Sequence[int], vocabulary: Vocabulary, last_position: int, speech_until: int = 0
) -> Floats:
    """Log-probabilities of the next token under the grammar `(<start time> text <end time>)* <end>`.

    The model leaves a segment that might run past the window for the next one: it opens it, and ends.
    One that opens before the position `speech_until` must be written instead.
    """
    zero = vocabulary.first_timestamp
    logits[vocabulary.start : zero] = -np.inf
    logits[list(vocabulary.never)] = -np.inf
    logits[zero + last_position + 1 :] = -np.inf
    times = [token for token in written if token >= zero]
    if not written:
        logits[:zero] = -np.inf
        logits[zero + LATEST_FIRST_TIMESTAMP + 1 :] = -np.inf
    elif written[-1] < zero:  # within a segment, which cannot be empty of time
        logits[zero : min(times[-1] + 1, zero + last_position)] = -np.inf
    elif len(times) % 2:  # a segment has just opened
        logits[zero:] = -np.inf
        if len(times) > 1 and times[-1] < zero + speech_until:
            logits[vocabulary.end] = -np.inf
    else:  # one has just closed
        logits[: vocabulary.end] = -np.inf
        logits[zero : times[-1]] = -np.inf

    # Timestamps split their probability among neighbours, so they compete with text as one.
    logits -= logits.max()
    odds = np.exp(logits)
    if odds[zero:].sum() > odds[:zero].max():
        logits[:zero], odds = -np.inf, odds[zero:]
    logits -= np.log(odds.sum())
    return logits


class Decoding:
    """The decoder at work on one window of audio, under a lease. Unless `alone`, it may join a batch."""

    def __init__(
        self,
        decoder: Decoder,
        vocabulary: Vocabulary,
        lease: Lease[DecoderState],
        drafts: Drafts | None = None,
        *,
        alone: bool = False,
    ) -> None:
        self.decoder = decoder
        self.vocabulary = vocabulary
        self.lease = lease
        self.heard = 0
        self.speech_until = 0  # as `constrain` takes it
        self.counts = DraftCounts()
        self._drafts = drafts
        self._alone = alone
        self._seat = Seat(decoder.batcher, [lease], lease.state.caches)
        self._file = decoder.group.file
        self._token_table = decoder.group.sources[decoder.embedding]
        self._position_table = self._file.tensors["dec.pos_emb.weight"]

    async def hear(self, audio: Floats) -> None:
        self.heard = len(audio)
        await self._seat.move_out()
        await self.lease.run(self.decoder.remember, self.lease.state, audio)

    async def predict(self, tokens: Sequence[int], start: int, picks: Sequence[int] = (0,)) -> Floats:
        """Feed tokens from position `start`. Returns `(len(picks), vocabulary)` logits."""
        inputs = *self._inputs(tokens, start), np.array(picks, np.int32)
        outputs = None
        if start and len(tokens) == len(picks) == 1 and not self._alone:
            outputs = await self._seat.step((start, self.heard), inputs[:1])
        else:
            await self._seat.move_out(start)
        pieces = outputs or await self.lease.run(self.decoder.predict, self.lease.state, self.heard, *inputs)
        logits = np.concatenate(pieces, axis=1) if len(pieces) > 1 else pieces[0]
        if not np.isfinite(logits[:, 0]).all():
            raise self._file.error("its weights give results that are not numbers")
        return logits

    async def predict_all(self, tokens: Sequence[int], start: int) -> Floats:
        """The logits after each of these tokens."""
        return (await self.predict(tokens, start, range(_padded(len(tokens), start))))[: len(tokens)]

    async def detect(self, candidates: Sequence[str]) -> tuple[str, float]:
        """The likeliest of these languages, and its probability among them."""
        (logits,) = await self.predict([self.vocabulary.start], 0)
        odds = np.exp(log_softmax(logits[[self.vocabulary.languages[code] for code in candidates]]))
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
        vocabulary, prompt = self.vocabulary, [*prompt, *after]
        rng = np.random.default_rng(round(temperature * 1000))  # the same audio gives the same text
        at_start, logits = await self.predict(prompt, 0, [prompt.index(vocabulary.start), len(prompt) - 1])
        no_speech_prob = float(np.exp(log_softmax(at_start)[vocabulary.no_speech]))

        tokens: list[int] = []
        logprobs: list[float] = []
        limit = min(limit, self.decoder.config.decoder.positions - len(prompt))
        drafter = self._drafts(prompt, last_position) if self._drafts and not temperature else None
        speculation = Speculation(
            lambda fed, position: self.predict_all(fed, len(prompt) + position),
            drafter and UntilShared(drafter, self._seat),
            self.decoder.draft_tokens,
            limit - 1,
        )
        while True:
            choices = constrain(logits, [*after, *tokens], vocabulary, last_position, self.speech_until)
            noise = rng.gumbel(size=len(choices)) * temperature if temperature else 0
            token = int((choices + noise).argmax())
            logprobs.append(float(choices[token]))
            if token == vocabulary.end:
                break
            tokens.append(token)
            if len(tokens) >= limit or (stop_echoes and echoes(tokens, vocabulary.end, limit)):
                break
            logits = await speculation.after(token)
        self.counts += speculation.counts

        text = b"".join(vocabulary.piece(token) for token in tokens if token < vocabulary.end).strip()
        return Attempt(
            tokens=tokens,
            logprobs=logprobs[: len(tokens)],
            ended=token == vocabulary.end,
            temperature=temperature,
            avg_logprob=sum(logprobs) / (len(tokens) + 1),
            compression_ratio=len(text) / len(zlib.compress(text)),
            no_speech_prob=no_speech_prob,
        )

    async def attention(self, tokens: Sequence[int], positions: int) -> Floats:
        """`(heads, tokens, positions)` scores of the alignment heads while reading these tokens."""
        await self._seat.move_out()
        scores = await self.lease.run(
            self.decoder.align, self.lease.state, self.heard, *self._inputs(tokens, 0)
        )
        scale = np.float32(self.decoder.config.decoder.head_width**-0.5)
        scaled: Floats = np.stack([head[: len(tokens), :positions] for head in scores]) * scale
        return scaled

    def _inputs(self, tokens: Sequence[int], start: int) -> tuple[Floats, Array, Array]:
        """Embeddings, positions and mask. Padding lands after the real tokens, where none of them looks."""
        count = _padded(len(tokens), start)
        positions = np.arange(start, start + count, dtype=np.int32)
        x = np.zeros((count, self._token_table.shape[0]), np.float32)
        x[: len(tokens)] = self._file.rows(self._token_table, list(tokens))
        x[: len(tokens)] += self._file.rows(self._position_table, slice(start, start + len(tokens)))
        return x, positions, causal_mask(positions, bucket(start + count, WINDOW_STEP))


def _padded(count: int, start: int) -> int:
    if not start and _TILE // 2 < count < _TILE:
        return _TILE
    return count if count <= DRAFT_STEP else bucket(count, DRAFT_STEP if start else _PREFILL_STEP)
