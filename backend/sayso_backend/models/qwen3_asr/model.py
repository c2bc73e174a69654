"""Qwen3-ASR as a recogniser: from the samples of one window to its language and text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sayso_backend.capabilities import ModelOptions, Task, Token, Transcript
from sayso_backend.decoding import recognition
from sayso_backend.decoding.speculation import drafts_for
from sayso_backend.decoding.text import Rules
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.scheduler.sequences import BatchSequence
from sayso_backend.errors import InvalidRequest
from sayso_backend.layers.log_mel import FFT_SIZE, FILTERS, HOP, SAMPLE_RATE, compressed
from sayso_backend.layers.spectrogram import hann_window, mel_power
from sayso_backend.models.qwen3_asr.config import Config
from sayso_backend.models.qwen3_asr.decoder import MOST_POSITIONS, Decoder
from sayso_backend.models.qwen3_asr.encoder import Encoder
from sayso_backend.models.qwen3_asr.vocabulary import NO_SPEECH, Vocabulary

WINDOW_SECONDS = 120  # its audio fills half of the longest cache
SHORTEST_SAMPLES = SAMPLE_RATE // 2
# Beyond this a decode has run away. Some scripts take a token for each letter.
SPARE_TOKENS, TOKENS_PER_SECOND = 32, 25


@dataclass(frozen=True)
class Heard:
    seconds: float
    audio: Floats  # embedded for the decoder, (positions, width)


class Qwen3ASR:
    sample_rate = SAMPLE_RATE

    def __init__(self, file: ModelFile, options: ModelOptions) -> None:
        config = Config(file, fused=options.fused_attention)
        self.vocabulary = Vocabulary(file, config.vocabulary)
        self.encoder = Encoder(file, config)
        self.decoder = Decoder(file, config, options)
        self.groups = (self.encoder.group, self.decoder.group)
        self.window_seconds = WINDOW_SECONDS * self.decoder.capacity / MOST_POSITIONS
        self.languages = self.vocabulary.languages
        self._filters = file.rows(file.tensor(FILTERS, FFT_SIZE // 2 + 1, config.mels))
        self._options = options

    def check_task(self, task: Task) -> None:
        recognition.check_abilities(task)
        room = self.decoder.capacity // 3
        if (taken := len(self._opening(task)) - len(self._opening(Task()))) > room:
            raise InvalidRequest(
                f"the prompt and the keywords take {taken} tokens, and this model has room for {room}",
                param="prompt" if len(task.prompt) > len(" ".join(task.keywords)) else "keywords",
            )

    def mel(self, samples: Floats) -> Floats:
        """`(frames, mels)`"""
        samples = np.pad(samples, (0, max(0, SHORTEST_SAMPLES - len(samples))))
        return compressed(mel_power(samples, hann_window(FFT_SIZE), HOP, self._filters)[:-1])

    async def listen(self, hold: Hold, samples: Floats) -> Heard:
        mel = await hold.on_host(self.mel, samples)
        async with hold.lease(self.encoder.group, "prefill") as lease:
            return Heard(len(samples) / SAMPLE_RATE, await self.encoder.encode(lease, mel))

    async def write(self, hold: Hold, heard: Heard, task: Task, previous: Transcript | None) -> Transcript:
        decoder, vocabulary, options = self.decoder, self.vocabulary, self._options
        candidates = task.languages or tuple(self.languages)
        prompt = self.prompt(heard.audio, task)
        limit = SPARE_TOKENS + round(TOKENS_PER_SECOND * heard.seconds)

        longest = len(prompt) + max(map(len, vocabulary.namings.values())) + limit
        async with decoder.sequence(hold, min(longest, decoder.capacity)) as sequence:
            await decoder.read(sequence, prompt[:-1])
            language, last = candidates[0], self._closing(task)[-1]
            if len(task.languages) != 1:
                language, last = await self._detect(sequence, last, candidates)
            rules = Rules(
                vocabulary.ends, min(limit, decoder.capacity - sequence.length - 1), task.temperature
            )
            written = await decoder.write(sequence, [last], rules, drafts_for(task, options))

        tokens = [
            Token(token, piece, logprob)
            for token, logprob in zip(written.tokens, written.logprobs, strict=True)
            if (piece := vocabulary.piece(token))
        ]
        found = recognition.segments(tokens, heard.seconds, task, language)
        transcript = recognition.transcript(
            found, language, len(heard.audio), heard.seconds, task.temperature
        )
        return replace(
            transcript, cut=not written.ended, written=tuple(written.tokens), drafts=written.drafts
        )

    def prompt(self, audio: Floats, task: Task) -> Floats:
        """Embedded. It names the language if the task has just one, and otherwise stops before the name."""
        before, after = (
            self.decoder.embed(np.array(each)) for each in (self._opening(task), self._closing(task))
        )
        return np.vstack([before, audio, after])

    def _closing(self, task: Task) -> list[int]:
        naming = self.vocabulary.namings[task.languages[0]] if len(task.languages) == 1 else []
        return self.vocabulary.after_audio + naming

    def _opening(self, task: Task) -> list[int]:
        context = "\n".join(filter(None, (" ".join(task.keywords).strip(), task.prompt.strip())))
        return self.vocabulary.before_audio(context)

    async def _detect(
        self, sequence: BatchSequence, token: int, candidates: Sequence[str]
    ) -> tuple[str, int]:
        """Let the model name one of these languages or none, after `token`. The naming's last is not fed.

        Should it name none and still write something, that counts as its next choice of language.
        """
        left = {code: self.vocabulary.namings[code] for code in (*candidates, NO_SPEECH)}  # tokens to come
        while True:
            (logits,) = await self.decoder.predict(sequence, [token])
            scores = {code: logits[tokens[0]] for code, tokens in left.items()}
            ranked = sorted(scores, key=scores.__getitem__, reverse=True)
            token, *rest = left[ranked[0]]
            left = {code: tokens[1:] for code, tokens in left.items() if tokens[0] == token}
            if all(tokens == rest for tokens in left.values()):
                await self.decoder.read(sequence, [token, *rest][:-1])
                return ranked[0] or ranked[1], [token, *rest][-1]


load = Qwen3ASR
