"""MOSS as a recogniser: from the samples of one window to timed segments, each with its speaker's label."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sayso_backend.capabilities import ModelOptions, Segment, Task, Token, Transcript
from sayso_backend.decoding.prompted import PromptedDecoder, PromptedRecognizer
from sayso_backend.decoding.written import Heard
from sayso_backend.engine.dtypes import DType, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.kernels.steps import Activation, After
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.scheduler.stacking import Stacker
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import LayerNorm, Linear
from sayso_backend.layers.language_model import LanguageConfig
from sayso_backend.layers.log_mel import FFT_SIZE, HOP, SAMPLE_RATE, log_mel
from sayso_backend.layers.spectrogram import mel_filters
from sayso_backend.models.moss import AFTER_AUDIO, KEY, marks
from sayso_backend.models.whisper.config import Stack
from sayso_backend.models.whisper.encoder import BATCH_FRAMES, Encoder
from sayso_backend.text.chat import ChatVocabulary
from sayso_backend.text.languages import LANGUAGE_NAMES

MOST_POSITIONS = 3072  # 352 MB of keys and values
WINDOW_SECONDS = 90  # three pieces, whose audio leaves room for 19 tokens a second


class Moss(PromptedRecognizer):
    labels_speakers = True
    spare_tokens = 64  # the marks of one segment take about 17

    def __init__(self, file: ModelFile, options: ModelOptions) -> None:
        stack = Stack.read(file, KEY + "encoder.", "max_source_positions")
        text = LanguageConfig.read(file, KEY + "decoder.", qk_norm=True, fused=options.fused_attention)
        mels, width = file.size(KEY + "encoder.num_mel_bins"), text.blocks.width
        self._filters = mel_filters(SAMPLE_RATE, FFT_SIZE, mels)
        self._merged = file.size(KEY + "audio_merge_size")
        if stack.positions % self._merged:
            raise file.error(f"its {stack.positions} positions do not merge in groups of {self._merged}")
        self._piece_samples = 2 * HOP * stack.positions

        self.encoder = Encoder(file, stack, mels, "encoder")
        adaptor = self.encoder.group.weights / "adaptor"
        self.up = Linear(adaptor / "fc1", self._merged * stack.width, width, tolerant=True)
        self.down = Linear(adaptor / "fc2", width, width, tolerant=True)
        self.norm = LayerNorm(adaptor / "norm_out", width, text.blocks.epsilon)
        self.encoder.group.expect(self._embed, np.empty((2 * stack.positions, mels), np.float32))
        self._stacker = Stacker(self._embed, BATCH_FRAMES)

        decoder = PromptedDecoder(file, text, options, MOST_POSITIONS)
        super().__init__(self.encoder.group, decoder, ChatVocabulary(file, text.vocabulary), options)
        self.window_seconds = WINDOW_SECONDS * decoder.capacity / MOST_POSITIONS
        self.languages = {code: LANGUAGE_NAMES[code] for code in ("en", "zh")}
        self.ends = {self.vocabulary.control(name) for name in ("<|im_end|>", "<|endoftext|>")}
        self._before, self._after, self._digits = lists = [
            file.integers(f"{KEY}{name}_tokens") for name in ("prompt_prefix", "prompt_suffix", "digit")
        ]
        if len(self._digits) != 10 or not all(
            each and 0 <= min(each) <= max(each) < text.vocabulary for each in lists
        ):
            raise file.error("its prompt or its digits are not tokens of its vocabulary")
        self._rate = file.number(KEY + "audio_tokens_per_second")
        self._mark_every = file.size(KEY + "time_marker_every_seconds") * file.integer(
            KEY + "enable_time_marker"
        )

    async def encode(self, hold: Hold, samples: Floats) -> Floats:
        """The encoder hears 30 s at a time, padded with silence, whose positions are then left out."""
        pieces = []
        for start in range(0, max(1, len(samples)), self._piece_samples):
            piece = samples[start : start + self._piece_samples]
            mel = await hold.on_host(self.mel, piece)
            async with hold.lease(self.encoder.group, "prefill") as lease:
                embedded = await self._stacker.run(lease, mel)
            pieces.append(embedded[: -(-len(piece) // (2 * HOP * self._merged))])
        return np.vstack(pieces)

    def mel(self, piece: Floats) -> Floats:
        return log_mel(piece, self._filters, self._piece_samples)

    def _embed(self, graph: Graph, mel: Tensor) -> Tensor:
        x = self.encoder.encode(graph, mel).cast(DType.F32)
        x = self.up(x.reshape(self._merged * x.width, -1), after=After(Activation.SILU))
        return self.norm(self.down(x))

    def around_audio(self, task: Task) -> tuple[Sequence[int], Sequence[int]]:
        if not task.keywords:
            return self._before, self._after
        return self._before, self.vocabulary.encode(AFTER_AUDIO, hint="热词提示：" + ", ".join(task.keywords))

    def prompt(self, audio: Floats, task: Task) -> Floats:
        """Every few seconds, the time so far is written among the audio's positions."""
        every = self._mark_every
        times = range(every, int(len(audio) / self._rate) + 1, every) if every else ()
        places = [time // every * int(self._rate * every) for time in times for _ in str(time)]
        digits = [self._digits[int(digit)] for time in times for digit in str(time)]
        marked = np.insert(audio, places, self.decoder.embed(np.array(digits)), axis=0) if digits else audio
        return super().prompt(marked, task)

    def segments(self, tokens: list[Token], heard: Heard, task: Task, language: str) -> list[Segment]:
        return marks.segments(tokens, heard.seconds)

    async def write(self, hold: Hold, heard: Heard, task: Task, previous: Transcript | None) -> Transcript:
        transcript = await super().write(hold, heard, task, previous)
        language = marks.language_of("".join(segment.text for segment in transcript.segments))
        return transcript if len(task.languages) == 1 else replace(transcript, language=language)


load = Moss
