"""Whisper as a recogniser: from the samples of one window to timed segments."""

import codecs
import logging
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from sayso_backend.capabilities import (
    DraftCounts,
    LeadIn,
    ModelOptions,
    Segment,
    Task,
    Token,
    Transcript,
)
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.kv_cache import bucket
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.scheduler.sequences import BatchSequence
from sayso_backend.errors import InvalidRequest
from sayso_backend.layers.log_mel import FFT_SIZE, FILTERS, SAMPLE_RATE, log_mel
from sayso_backend.models.whisper.alignment import add_words, token_times
from sayso_backend.models.whisper.config import (
    SAMPLES_PER_POSITION,
    SECONDS_PER_POSITION,
    Config,
)
from sayso_backend.models.whisper.decoder import Decoder
from sayso_backend.models.whisper.decoding import Attempt, Decoding, Drafts, echoes
from sayso_backend.models.whisper.drafts import Partial, Smaller
from sayso_backend.models.whisper.encoder import Encoder
from sayso_backend.models.whisper.vocabulary import Vocabulary
from sayso_backend.text.languages import LANGUAGE_NAMES

log = logging.getLogger("sayso.backend")

FALLBACK_TEMPERATURES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
CARRIED_TOKENS = 32  # of one window's text, as context for the next
EARLY_END_POSITIONS = 150
MOST_LEAD_IN_TOKENS = 96

# A fitted window, in positions: the audio and some silence, in steps, but never very short.
FIT_SPARE, FIT_STEP, FIT_SHORTEST = 100, 64, 384
GPU_FIT_STEP = 320  # only windows of one length share a batch
# Below these, a decode of a fitted window is not trusted, and the full window is used.
FIT_MIN_LANGUAGE_PROB = 0.8
FIT_MIN_AVG_LOGPROB = -0.8


@dataclass(frozen=True)
class Heard:
    samples: Floats
    audio: Floats  # the encoder's output, (positions, width)
    lead_in: tuple[int, ...] = ()  # a timed segment for the first samples, which are only context


class Whisper:
    sample_rate = SAMPLE_RATE

    def __init__(self, file: ModelFile, options: ModelOptions, prefix: str = "") -> None:
        """A companion file is a smaller Whisper, to draft for this one. `prefix` is for its groups' names."""
        self.config = config = Config.read(file)
        self.vocabulary = Vocabulary(file, config)
        self.encoder = Encoder(file, config.encoder, config.mels, prefix + "encoder")
        self.decoder = Decoder(file, config, self.vocabulary, prefix + "decoder", options.draft_tokens)
        self.groups = [self.encoder.group, self.decoder.group]
        self.window_seconds = config.encoder.positions * SECONDS_PER_POSITION
        self.languages = {
            code: LANGUAGE_NAMES.get(code, code) for code in self.vocabulary.languages or ["en"]
        }
        self._file = file
        self._filters = np.array(file.rows(file.tensor(FILTERS, FFT_SIZE // 2 + 1, config.mels)))
        self._fit_window = options.fit_window
        self._partial_drafts = options.partial_drafts is not False
        self._smaller = self._open_smaller(options) if options.companions else None
        self.groups += self._smaller.groups if self._smaller else []

    def check_task(self, task: Task) -> None:
        if task.translate and not self.vocabulary.languages:
            raise InvalidRequest("this model knows only English, and cannot translate", param="model")
        if task.word_times and not self.config.alignment_heads:
            raise InvalidRequest(
                "this model's file lists no alignment heads, so it has no word times", param="word_times"
            )
        self._context(task, None)

    def mel(self, samples: Floats, positions: int) -> Floats:
        """`(2 * positions, mels)` log-mel frames of the samples followed by silence."""
        return log_mel(samples, self._filters, positions * SAMPLES_PER_POSITION)

    async def listen(self, hold: Hold, samples: Floats) -> Heard:
        full = self.config.encoder.positions
        step = FIT_STEP if hold.engine.device.is_cpu else GPU_FIT_STEP
        fitted = max(FIT_SHORTEST, bucket(len(samples) // SAMPLES_PER_POSITION + FIT_SPARE, step))
        return await self._encode(hold, samples, min(fitted, full) if self._fit_window else full)

    async def listen_after(self, hold: Hold, lead_in: LeadIn, samples: Floats) -> Heard:
        text, zero = self._text_tokens(lead_in.text), self.vocabulary.first_timestamp
        positions, odd = divmod(len(lead_in.samples), SAMPLES_PER_POSITION)
        if not (positions and 0 < len(text) <= MOST_LEAD_IN_TOKENS):
            return await self.listen(hold, samples)
        heard = await self.listen(hold, np.concatenate([lead_in.samples[odd:], samples]))
        return replace(heard, lead_in=(zero, *text, zero + positions))

    async def write(self, hold: Hold, heard: Heard, task: Task, previous: Transcript | None) -> Transcript:
        context = self._context(task, previous)
        counts, drafts = DraftCounts(), self._earlier_drafts(task)
        # Drafts are never worth a swap, nor a second encoder pass for a partial result.
        wants_more = not (drafts or task.tentative or task.temperature or heard.lead_in or task.beam_size > 1)
        smaller = self._smaller if wants_more and hold.fits(self.groups) else None
        sketch = await smaller.listen(hold, heard.samples) if smaller else heard
        pools = [model.decoder.pool for model in (self, smaller) if model]
        most = self.config.decoder.positions
        # The prompt, the text and any further beams. To align it, the text is read between two more tokens.
        positions = min(most, len(context) + len(heard.lead_in) + 5 + most // 2)
        beams = 0 if task.tentative else (task.beam_size - 1) * (most // 2)
        while True:
            async with hold.lease_together(*pools, activity="generate") as leases, AsyncExitStack() as stack:
                opened = self.decoder.scheduler.open(leases[0], positions + beams, len(heard.audio))
                sequence = await stack.enter_async_context(opened)
                if smaller:
                    opened = smaller.decoder.scheduler.open(leases[1], positions, len(sketch.audio))
                    drafts = smaller._drafts_for(
                        self.vocabulary, await stack.enter_async_context(opened), sketch
                    )
                decoding = Decoding(self.decoder, self.vocabulary, sequence, drafts)
                decoding.beam_size = task.beam_size if beams else 1
                transcript = await self._decode(decoding, heard, task, context)
            counts += decoding.counts
            if transcript:
                return replace(transcript, drafts=counts)
            if heard.lead_in:
                heard = await self.listen(hold, heard.samples[self._skipped(heard) * SAMPLES_PER_POSITION :])
            else:
                heard = await self._encode(hold, heard.samples, self.config.encoder.positions)

    async def detect_language(self, hold: Hold, heard: Heard, candidates: Sequence[str]) -> tuple[str, float]:
        async with (
            hold.lease(self.decoder.pool, "generate") as lease,
            self.decoder.scheduler.open(lease, 1, len(heard.audio)) as sequence,
        ):
            await sequence.hear(self.decoder.project, heard.audio)
            return await Decoding(self.decoder, self.vocabulary, sequence).detect(candidates)

    def _skipped(self, heard: Heard) -> int:
        """Positions of lead-in."""
        return heard.lead_in[-1] - self.vocabulary.first_timestamp if heard.lead_in else 0

    def _open_smaller(self, options: ModelOptions) -> "Whisper | None":
        file, name = ModelFile(options.companions[0]), self._file.path.name
        if file.architecture != self._file.architecture:
            raise file.error(f"it cannot draft for {name}, since it is not a Whisper")
        smaller = Whisper(file, replace(options, companions=(), draft_tokens=1), "draft_")
        ours, theirs = self.vocabulary, smaller.vocabulary
        if ours.names[: ours.start + 1] != theirs.names[: theirs.start + 1] or (
            bool(ours.languages) != bool(theirs.languages)
        ):
            raise file.error(
                f"it cannot draft for {name}, since their vocabularies differ; English-only models "
                "go together, as in --draft-model whisper-small.en=whisper-tiny.en"
            )
        if smaller.config.decoder.positions < self.config.decoder.positions:
            raise file.error(f"it cannot draft for {name}, since its context is shorter")
        if smaller.decoder.group.weight_bytes >= self.decoder.group.weight_bytes:
            log.warning("%s is not used to draft for %s: its decoder is no smaller", file.path.name, name)
            return None
        return smaller

    def _earlier_drafts(self, task: Task) -> Drafts | None:
        if not (task.draft and self._partial_drafts):
            return None
        return lambda prompt, last_position: Partial(task.draft, self.vocabulary)

    def _drafts_for(self, target: Vocabulary, sequence: BatchSequence, heard: Heard) -> Drafts:
        return partial(Smaller, Decoding(self.decoder, self.vocabulary, sequence), heard.audio, target)

    async def _encode(self, hold: Hold, samples: Floats, positions: int) -> Heard:
        mel = await hold.on_host(self.mel, samples, positions)
        return Heard(samples, await self.encoder.listen(hold, mel))

    async def _decode(
        self, decoding: Decoding, heard: Heard, task: Task, context: list[int]
    ) -> Transcript | None:
        """None if the window was fitted or has a lead-in, and its decode looks wrong."""
        skipped, zero = self._skipped(heard), self.vocabulary.first_timestamp
        on_trial = (skipped or len(heard.audio) < self.config.encoder.positions) and not task.tentative
        positions = -(-len(heard.samples) // SAMPLES_PER_POSITION)
        await decoding.sequence.hear(self.decoder.project, heard.audio)
        decoding.speech_until = skipped + round(task.speech_until / SECONDS_PER_POSITION)

        candidates = task.languages or tuple(self.languages)
        language, certainty = (
            (candidates[0], 1.0) if len(candidates) == 1 else await decoding.detect(candidates)
        )
        if on_trial and certainty < FIT_MIN_LANGUAGE_PROB:
            return None

        opening = self.vocabulary.opening(language, task.translate)
        prompt, limit = context + opening, self.config.decoder.positions // 2
        if on_trial or task.tentative:
            limit = min(limit, 24 + (positions - skipped) // 3)
            best = await decoding.attempt(
                prompt, positions, task.temperature, limit, stop_echoes=True, after=heard.lead_in
            )
            loops = not best.ended or best.is_repetitive or echoes(best.tokens, self.vocabulary.end)
            has_text = any(token < self.vocabulary.end for token in best.tokens)
            if on_trial and (loops or not has_text or best.avg_logprob < FIT_MIN_AVG_LOGPROB):
                return None
        else:
            best, loops = await _best_attempt(decoding, prompt, positions, task.temperature, limit), False
        written, positions = tuple(best.tokens), positions - skipped
        best = replace(best, tokens=[token - skipped if token >= zero else token for token in written])
        # A partial result that loops has no text, since its words might be shown and never taken back.
        segments, covered = ([], positions) if best.is_silence or loops else self._segments(best, positions)

        wanted = task.wants_word_times if self.config.alignment_heads else None
        if segments and (task.word_times or (wanted and wanted(segments))):
            text = [token.id for segment in segments for token in segment.tokens]
            read = [*opening, self.vocabulary.no_timestamps, *text, self.vocabulary.end]
            scores = await self.decoder.attention(decoding.sequence, read, covered)
            add_words(segments, token_times(scores, len(opening)), language)
        closed = any(a < zero <= b for a, b in pairwise(best.tokens))
        return Transcript(
            segments,
            language,
            positions,
            covered * SECONDS_PER_POSITION,
            best.temperature,
            best.avg_logprob,
            best.compression_ratio,
            best.no_speech_prob,
            cut=not (best.ended or closed or best.is_silence),
            written=written,
            language_probability=certainty if len(candidates) > 1 else None,
        )

    def _context(self, task: Task, previous: Transcript | None) -> list[int]:
        """What precedes the opening: keywords, the end of the prompt, and the end of the last window."""
        room = self.config.decoder.positions // 2 - 8
        keywords = self._text_tokens(", ".join(task.keywords))
        if len(keywords) > room:
            raise InvalidRequest(
                f"the keywords take {len(keywords)} tokens, and this model has room for {room}",
                param="keywords",
            )
        recent = self._text_tokens(task.prompt)
        if previous and previous.temperature <= 0.5:  # a doubtful window would pass its faults on
            recent += [token.id for segment in previous.segments for token in segment.tokens][
                -CARRIED_TOKENS:
            ]
        context = keywords + recent[max(0, len(keywords) + len(recent) - room) :]
        return [self.vocabulary.previous, *context] if context else []

    def _text_tokens(self, text: str) -> list[int]:
        return list(self.vocabulary.encode(" " + text.strip())) if text.strip() else []

    def _segments(self, attempt: Attempt, positions: int) -> tuple[list[Segment], int]:
        """The attempt's segments, and the position up to which they account for the audio."""
        zero = self.vocabulary.first_timestamp
        spans: list[tuple[int, int, list[Token]]] = []
        start, text = 0, list[Token]()
        for token, logprob in zip(attempt.tokens, attempt.logprobs, strict=True):
            if token < zero:
                text.append(Token(token, self.vocabulary.piece(token), logprob))
                continue
            if text:
                spans.append((start, token - zero, text))
            start, text = token - zero, []
        # Text without an end time runs to the end, unless the limit cut it off and it can be redone.
        if text and (attempt.ended or not spans):
            spans.append((start, positions, text))

        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        segments = [
            Segment(start * SECONDS_PER_POSITION, end * SECONDS_PER_POSITION, words, tokens)
            for start, end, tokens in spans
            if (words := decoder.decode(b"".join(token.piece for token in tokens))).strip()
        ]
        covered = spans[-1][1] if spans and spans[-1][1] else positions
        # Opening one more segment is how the model says that there is more. Without that, a short
        # remainder is an end time that came early, and decoding it again would repeat its words.
        says_more = not attempt.ended or sum(token >= zero for token in attempt.tokens) % 2 == 1
        return segments, covered if says_more or positions - covered > EARLY_END_POSITIONS else positions


async def _best_attempt(
    decoding: Decoding, prompt: Sequence[int], positions: int, temperature: float, limit: int
) -> Attempt:
    attempts = []
    for each in (temperature,) if temperature else FALLBACK_TEMPERATURES:
        attempts.append(attempt := await decoding.attempt(prompt, positions, each, limit))
        if attempt.is_sound or attempt.is_silence:
            return attempt
    return max(attempts, key=lambda attempt: (not attempt.is_repetitive, attempt.avg_logprob))


load = Whisper
