"""Qwen3-TTS as a synthesiser, and its base models as cloners."""

import hashlib
from collections.abc import AsyncGenerator, Sequence

import numpy as np

from sayso_backend.capabilities import ModelOptions, Speech, Style
from sayso_backend.decoding.generation import Generator
from sayso_backend.decoding.streaming import Streamer, Take
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.ops.sampling import Draws
from sayso_backend.errors import InvalidRequest, LimitExceeded
from sayso_backend.models.qwen3_tts.config import CODEC, TALKER, Config
from sayso_backend.models.qwen3_tts.decoder import Decoder
from sayso_backend.models.qwen3_tts.encoder import Encoder
from sayso_backend.models.qwen3_tts.encoding import MOST_FRAMES, MOST_SECONDS, MOST_TRANSCRIPT_BYTES, Clone
from sayso_backend.models.qwen3_tts.prompt import Script, Voice
from sayso_backend.models.qwen3_tts.speaker import SAMPLE_RATE, SpeakerEncoder
from sayso_backend.models.qwen3_tts.talker import Talker
from sayso_backend.text.byte_pairs import QWEN_WORDS, BytePairs
from sayso_backend.text.languages import LANGUAGE_NAMES, language_code
from sayso_backend.text.runs import runs

CAPACITY = 2047  # positions: the longest instructions or sample, the longest text, and its frames
MOST_INSTRUCTION_TOKENS = 512
# A segment has run away after this many frames. Ordinary speech takes about four for a token.
SPARE_FRAMES, FRAMES_PER_TOKEN = 40, 10


class Qwen3Tts:
    speeds = (1.0, 1.0)
    max_symbols = 120

    def __init__(self, file: ModelFile, codec: ModelFile, options: ModelOptions) -> None:
        self.config = config = Config(file, fused=options.fused_attention)
        self.talker = Talker(file, config)
        self.decoder = Decoder(codec, config.codebooks, config.codebook_size, fused=options.fused_attention)
        self.sample_rate = self.decoder.sample_rate

        kinds = file.integers("tokenizer.ggml.token_type")
        self.symbol_count = next((token for token, kind in enumerate(kinds) if kind != 1), len(kinds))
        if not 0 < self.symbol_count <= config.text_vocabulary:
            raise file.error("its tokenizer does not agree with its embedding table")
        self._pairs = BytePairs(file, self.symbol_count, QWEN_WORDS)

        example = Script(self.talker, self.voice(Style("", "", "", 1.0)), [0], 1, Draws(0))
        self.streamer = Streamer(Generator(self.talker, CAPACITY, example, options), self.decoder)
        self.groups = self.streamer.groups
        self.generator_groups = self.streamer.generator.groups

    async def warm_up(self, hold: Hold) -> None:
        await self.streamer.warm_up(hold)

    def check_style(self, style: Style) -> str:
        self.voice(style)
        return "" if (code := language_code(style.language)) == "auto" else code

    def invents_voice(self, style: Style) -> bool:
        return not (style.encoding or self.config.speakers)

    def tokenize(self, sentence: str, style: Style) -> list[list[int]]:
        tokens = list(self._pairs.encode(sentence))
        if len(tokens) <= self.max_symbols or len(sentence) == 1:
            return [tokens[: self.max_symbols]] if tokens else []
        limit = max(1, len(sentence) * self.max_symbols // len(tokens) * 3 // 4)
        return [part for run in runs(sentence, limit) for part in self.tokenize(run, style)]

    async def draft(self, hold: Hold, symbols: Sequence[int], style: Style, rng: np.random.Generator) -> Take:
        voice = self.voice(style)
        limit = min(SPARE_FRAMES + FRAMES_PER_TOKEN * len(symbols), self.config.most_frames)
        script = Script(self.talker, voice, symbols, limit, Draws(int(rng.integers(1 << 63))))
        return await self.streamer.draft(hold, Take(script, voice.codes))

    def render(self, hold: Hold, draft: Take, *, hurry: bool) -> AsyncGenerator[Speech]:
        return self.streamer.render(hold, draft, hurry=hurry)

    def voice(self, style: Style) -> Voice:
        config, encode = self.config, self._pairs.encode
        start, end = config.token["im_start"], config.token["im_end"]
        opening = [start, *encode("assistant\n")]
        if config.takes_instructions and (instructions := style.instructions.strip()):
            if len(said := encode(f"user\n{instructions}")) > MOST_INSTRUCTION_TOKENS:
                message = f"instructions has {len(said)} tokens, and the limit is {MOST_INSTRUCTION_TOKENS}"
                raise LimitExceeded(message, param="instructions")
            opening = [start, *said, end, *encode("\n"), *opening]

        name = style.speaker.lower() or next(iter(config.speakers), "")
        if name and name not in config.speakers:
            choices = ", ".join(config.speakers) or "none of its own"
            raise InvalidRequest(
                f"this model has no voice {style.speaker!r:.40}; it has {choices}", param="voice"
            )
        language = self._language(style.language, config.dialects.get(name, ""))
        if clone := self._clone(style):
            return Voice(opening, language, clone.embedding, encode(clone.transcript), clone.codes)
        return Voice(
            opening, language, config.speakers.get(name), (), np.empty((0, config.codebooks), np.int32)
        )

    def _clone(self, style: Style) -> Clone | None:
        return None

    def _language(self, language: str, dialect: str) -> int | None:
        """None leaves it to the model."""
        languages = self.config.languages
        name = LANGUAGE_NAMES.get(code := language_code(language) or "auto", code)
        if dialect in languages and name in ("auto", "chinese"):
            return languages[dialect]
        if name != "auto" and name not in languages:
            choices = ", ".join(language_code(each) for each in languages if "dialect" not in each)
            message = f"this model does not speak {language!r:.40}; it speaks {choices}"
            raise InvalidRequest(message, param="language")
        return languages.get(name)


class Qwen3TtsCloner(Qwen3Tts):
    def __init__(self, file: ModelFile, codec: ModelFile, options: ModelOptions) -> None:
        super().__init__(file, codec, options)
        config = self.config
        if self.sample_rate != SAMPLE_RATE:
            raise codec.error(f"its sample rate is not the speaker encoder's, {SAMPLE_RATE}")
        self.speaker_encoder = SpeakerEncoder(file, config.talker.width, MOST_SECONDS)
        self.encoder = Encoder(
            codec, config.codebooks, config.codebook_size, MOST_FRAMES, fused=options.fused_attention
        )
        self.voice_groups = self.speaker_encoder.group, self.encoder.group
        # From tensors that no quantisation touches, so a voice outlives a change of precision.
        marks = file.rows(file.tensor("spk_enc.fc.bias", None)), codec.rows(self.decoder.codebooks[0], [0])
        self.fingerprint = hashlib.sha256(b"".join(mark.tobytes() for mark in marks)).digest()[:16]

    async def encode_voice(self, hold: Hold, samples: Floats, transcript: str) -> bytes:
        """With a transcript, the model continues the sample. Without, it has only the embedding."""
        transcript = " ".join(transcript.split())
        if (size := len(transcript.encode())) > MOST_TRANSCRIPT_BYTES:
            message = f"transcript has {size} bytes, and the limit is {MOST_TRANSCRIPT_BYTES}"
            raise LimitExceeded(message, param="transcript")
        samples = samples[: MOST_SECONDS * SAMPLE_RATE]
        embedding = await self.speaker_encoder.encode(hold, samples)
        hold.finish(self.speaker_encoder.group)
        codes = await self.encoder.encode(hold, samples) if transcript else np.empty(0)
        if transcript and len(self._pairs.encode(transcript)) > len(codes):
            message = f"transcript is too long for a sample of {len(samples) / SAMPLE_RATE:.1f} s"
            raise InvalidRequest(message, param="transcript")
        return Clone(embedding, codes, transcript).to_bytes(self.fingerprint)

    def _clone(self, style: Style) -> Clone | None:
        return Clone.from_bytes(style.encoding, self.fingerprint, self.config) if style.encoding else None


def load(file: ModelFile, options: ModelOptions) -> Qwen3Tts:
    is_base = file.text(f"{TALKER}.model_type") == "base"
    return (Qwen3TtsCloner if is_base else Qwen3Tts)(file, _codec(file, options), options)


def _codec(file: ModelFile, options: ModelOptions) -> ModelFile:
    """The one named; else the file itself, as our converter writes it; else a published one beside it."""
    if not options.companions and file.has(f"{CODEC}.output_sample_rate"):
        return file
    paths = options.companions or sorted(file.path.parent.glob("qwen-tokenizer-12hz-*.gguf"))
    if not paths:
        raise file.error("it needs its codec: put qwen-tokenizer-12hz-*.gguf beside it, or name TALKER+CODEC")
    if (codec := ModelFile(paths[0])).architecture != CODEC:
        raise codec.error(f"its architecture is {codec.architecture!r:.80}, and a codec's is {CODEC!r}")
    return codec
