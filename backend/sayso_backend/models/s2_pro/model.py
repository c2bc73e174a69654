"""S2 Pro as a synthesiser and a cloner."""

from collections.abc import AsyncGenerator, Sequence
from pathlib import Path

import numpy as np

from sayso_backend.capabilities import ModelOptions, Speech, Style
from sayso_backend.decoding.generation import Generator
from sayso_backend.decoding.streaming import Streamer, Take
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.ops.sampling import Draws
from sayso_backend.errors import InvalidRequest, LimitExceeded
from sayso_backend.models.s2_pro.config import Config
from sayso_backend.models.s2_pro.decoder import Decoder
from sayso_backend.models.s2_pro.encoder import Encoder
from sayso_backend.models.s2_pro.network import DualAR
from sayso_backend.models.s2_pro.prompt import CONTROLS, Script, lay_out
from sayso_backend.models.s2_pro.voices import MOST_FRAMES, MOST_TRANSCRIPT_BYTES, Clone, Formats, unusable
from sayso_backend.text.byte_pairs import TokenizerFile
from sayso_backend.text.languages import language_code
from sayso_backend.text.runs import runs

CAPACITY = 2559  # positions: the longest prompt leaves room for over 45 s of speech
MOST_TRANSCRIPT_TOKENS = 512
# A segment has run away after this many frames. Speech at 150 words a minute takes about seven for a token.
SPARE_FRAMES, FRAMES_PER_TOKEN = 64, 16


class S2Pro:
    speeds = (1.0, 1.0)
    max_symbols = 80

    def __init__(self, file: ModelFile, tokenizer: TokenizerFile, options: ModelOptions) -> None:
        fused = options.fused_attention
        self.config = config = Config(file, fused=fused)
        self.tokenizer, self.symbol_count = tokenizer, tokenizer.text_count
        if max(self.symbol_count - 1, *tokenizer.controls) >= min(config.first_semantic, config.vocabulary):
            raise file.error("its tokenizer does not agree with its embedding table")
        self.network = DualAR(file, config, end_token=tokenizer.controls[1])
        self.decoder = decoder = Decoder(file, config.codebooks, fused=fused)
        if not decoder.quantizer.sizes.max() == decoder.quantizer.sizes[0] == config.codebook_size:
            raise file.error("its codebooks and its codec's do not agree")
        self.encoder = Encoder(file, decoder.stack.width, decoder.frame_samples, fused=fused)
        self.formats = Formats(decoder)
        self.sample_rate = decoder.sample_rate

        example = Script(self.network, lay_out(config, tokenizer, None, [0]), 1, Draws(0))
        self.streamer = Streamer(Generator(self.network, CAPACITY, example, options), decoder)
        self.groups = self.streamer.groups
        self.generator_groups = self.streamer.generator.groups
        self.voice_groups = (self.encoder.group,)

    async def warm_up(self, hold: Hold) -> None:
        await self.streamer.warm_up(hold)

    def check_style(self, style: Style) -> str:
        """The model is told no language: it goes by the text."""
        if style.speaker:
            message = f"this model has no voice {style.speaker!r:.40}; it speaks in stored voices"
            raise InvalidRequest(message, param="voice")
        self._clone(style)
        return "" if (code := language_code(style.language)) == "auto" else code

    def invents_voice(self, style: Style) -> bool:
        return not style.encoding

    def tokenize(self, sentence: str, style: Style) -> list[list[int]]:
        tokens = self.tokenizer.encode(sentence)
        if len(tokens) <= self.max_symbols or len(sentence) == 1:
            return [tokens[: self.max_symbols]] if tokens else []
        limit = max(1, len(sentence) * self.max_symbols // len(tokens) * 3 // 4)
        return [part for run in runs(sentence, limit) for part in self.tokenize(run, style)]

    async def draft(self, hold: Hold, symbols: Sequence[int], style: Style, rng: np.random.Generator) -> Take:
        return await self.streamer.draft(hold, self.take(symbols, style, rng))

    def take(self, symbols: Sequence[int], style: Style, rng: np.random.Generator) -> Take:
        rows = lay_out(self.config, self.tokenizer, self._clone(style), symbols)
        limit = min(SPARE_FRAMES + FRAMES_PER_TOKEN * len(symbols), CAPACITY - len(rows))
        script = Script(self.network, rows, limit, Draws(int(rng.integers(1 << 63))))
        return Take(script, lead_in=rows[:0, 1:])  # the codec starts afresh

    def render(self, hold: Hold, draft: Take, *, hurry: bool) -> AsyncGenerator[Speech]:
        return self.streamer.render(hold, draft, hurry=hurry)

    async def encode_voice(self, hold: Hold, samples: Floats, transcript: str) -> bytes:
        transcript = self._checked(transcript, "transcript")
        latents = await self.encoder.latents(hold, samples[: MOST_FRAMES * self.decoder.frame_samples])
        return self.formats.write(Clone(self.decoder.quantizer.encode(latents), transcript))

    def import_voice(self, content: bytes) -> tuple[bytes, str]:
        clone = self.formats.read_s2voice(content)
        transcript = self._checked(clone.transcript, "voice_file")
        return self.formats.write(Clone(clone.codes, transcript)), transcript

    def _checked(self, transcript: str, param: str) -> str:
        if not (transcript := " ".join(transcript.split())):
            raise InvalidRequest("this model clones a voice only with the sample's transcript", param=param)
        if self._is_too_long(transcript):
            limits = f"{MOST_TRANSCRIPT_TOKENS} tokens and {MOST_TRANSCRIPT_BYTES} bytes"
            raise LimitExceeded(f"the transcript is over the limit of {limits}", param=param)
        return transcript

    def _is_too_long(self, transcript: str) -> bool:
        if len(transcript.encode()) > MOST_TRANSCRIPT_BYTES:
            return True
        return len(self.tokenizer.encode(transcript)) > MOST_TRANSCRIPT_TOKENS

    def _clone(self, style: Style) -> Clone | None:
        clone = self.formats.read(style.encoding) if style.encoding else None
        if clone and self._is_too_long(clone.transcript):
            raise unusable("is damaged")
        return clone


def load(file: ModelFile, options: ModelOptions) -> S2Pro:
    return S2Pro(file, TokenizerFile(_tokenizer_path(file, options), CONTROLS), options)


def _tokenizer_path(file: ModelFile, options: ModelOptions) -> Path:
    if options.companions:
        return options.companions[0]
    if not (beside := file.path.with_name("tokenizer.json")).exists():
        raise file.error(
            "it needs its tokenizer: put tokenizer.json beside it, or name MODEL.gguf+TOKENIZER.json"
        )
    return beside
