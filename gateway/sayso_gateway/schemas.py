"""The fields of each request. They validate it, and they are what the OpenAPI page shows."""

import json
import re
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sayso_gateway.errors import invalid

# A length bound also makes pydantic refuse half a surrogate pair, which gRPC cannot carry.
Name = Annotated[str, StringConstraints(strip_whitespace=True, max_length=256)]
Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Advice = Annotated[str, StringConstraints(max_length=65_536)]
SpeakerCount = Annotated[int, Field(ge=1, le=100)]

LONGEST_TRANSCRIPT = 4000  # characters; far more than anyone says in a voice's sample


def whole_characters(text: Any) -> Any:
    """JavaScript clients that split long text can cut an emoji in half."""
    return text.encode(errors="ignore").decode() if isinstance(text, str) else text


def voice_name(voice: Any) -> str:
    name = voice.get("id") if isinstance(voice, dict) else voice
    if not isinstance(name, str):
        raise ValueError('give a name, or an object such as {"id": "alloy"}')
    return name


class Fields(BaseModel):
    """Unknown fields are ignored, and one that is null or empty counts as absent."""

    model_config = ConfigDict(allow_inf_nan=False)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(
                {name: value for name, value in given.items() if value not in (None, "")}
            )
        except ValidationError as error:
            fault = error.errors()[0]
            param = str(fault["loc"][0]) if fault["loc"] else None
            if fault["type"] == "missing" and len(fault["loc"]) == 1:
                raise invalid(param, f"`{param}` is required, and cannot be empty.") from None
            place = ".".join(str(part)[:40] for part in fault["loc"])
            raise invalid(param, f"`{place}`: {fault['msg'].removeprefix('Value error, ')}.") from None

    @classmethod
    def openapi(cls) -> dict[str, Any]:
        """The JSON schema, with its definitions written in place."""
        schema = cls.model_json_schema()
        definitions = schema.pop("$defs", {})

        def inline(node: dict[str, Any]) -> Any:
            return definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else node

        return dict(json.loads(json.dumps(schema), object_hook=inline))


class VoiceReference(BaseModel):
    id: Name


class SpeechFields(Fields):
    model: Name = Field("tts-1", description="A model or an alias from `/v1/models`.")
    input: str = Field(description="The text to speak.", examples=["Hello from Sayso."])
    voice: Name | VoiceReference = Field(
        "",
        description="One of OpenAI's 13 names, one of the model's own, or a stored voice.",
        examples=["alloy"],
    )
    instructions: Advice = Field("", description="Advice on style; a model that takes none ignores it.")
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm", "mulaw", "alaw"] = "mp3"
    speed: float = Field(1.0, ge=0.25, le=4, description="Pace, at unchanged pitch.")
    stream_format: Literal["audio", "sse"] = Field("audio", description="Audio bytes, or events with base64.")
    seed: int | None = Field(None, ge=-(2**63), lt=2**64, description="Makes the audio repeatable.")
    language: Name = Field("", description="Such as `pt-BR`; by default detected, or a named voice's own.")
    sample_rate: int = Field(
        24_000, ge=8000, le=192_000, description="Samples a second; by default 8000 for mulaw and alaw."
    )
    bitrate: int | None = Field(
        None, gt=0, description="Bits a second for mp3, opus and aac: `64000` or `64k`.", examples=[64_000]
    )
    pronunciations: dict[Phrase, Phrase] = Field(
        {}, description="Words, each with the spelling to read in its place.", examples=[{"SQL": "sequel"}]
    )
    allow_cut: bool = Field(False, description="End normally even if a runaway generation was cut off.")
    word_times: bool = Field(False, description="Add each word's times and offsets to the events.")
    literal: bool = Field(False, description="Obey no SSML or `[pause:1s]`: for text from strangers.")
    loudness: float | None = Field(None, ge=-40, le=-10, description="The level to reach, in LUFS.")
    true_peak: float | None = Field(None, ge=-9, le=0, description="With `loudness`: the ceiling, in dBTP.")

    _whole_characters = field_validator("input", mode="before")(whole_characters)
    _voice_name = field_validator("voice", mode="before")(voice_name)

    @field_validator("bitrate", mode="before")
    @classmethod
    def _kilobits(cls, rate: Any) -> Any:
        match = re.fullmatch(r"(\d{1,4})[kK]", rate) if isinstance(rate, str) else None
        return int(match[1]) * 1000 if match else rate

    @field_validator("true_peak")
    @classmethod
    def _with_loudness(cls, ceiling: float | None, info: ValidationInfo) -> float | None:
        if ceiling is None:
            return None
        if (loudness := info.data.get("loudness")) is None:
            raise ValueError("it is a ceiling for `loudness`, so give both")
        if round(ceiling - loudness, 3) < 9:
            raise ValueError("speech needs its peaks at least 9 dB above its loudness")
        return ceiling

    @model_validator(mode="after")
    def _telephone_rate(self) -> Self:
        if self.response_format in ("mulaw", "alaw") and "sample_rate" not in self.model_fields_set:
            self.sample_rate = 8000
        return self


class VoiceFields(Fields):
    name: Annotated[Name, StringConstraints(min_length=1)] = Field(description="What to call the voice.")
    transcript: Annotated[str, StringConstraints(strip_whitespace=True, max_length=LONGEST_TRANSCRIPT)] = (
        Field("", description="What is said in the sample; by default it is transcribed.")
    )
    consent: Name = Field("", description="Your record of the speaker's consent. It is kept, not checked.")
    model: Name = Field("s2-pro", description="For an `.s2voice` file: the one model that will speak in it.")
    type: Literal["audio_sample"] = "audio_sample"

    @field_validator("name")
    @classmethod
    def _one_line(cls, name: str) -> str:
        if any(unicodedata.category(character) in ("Cc", "Zl", "Zp") for character in name):
            raise ValueError("a name cannot hold line breaks or control characters")
        return name


class Chunking(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    type: Literal["auto", "server_vad", "none"]
    threshold: float | None = Field(None, ge=0, le=1)
    prefix_padding_ms: int | None = Field(None, ge=0, le=60_000)
    silence_duration_ms: int | None = Field(None, ge=0, le=60_000)


class CueFields(Fields):
    cues: Literal["broadcast", "segments"] = Field(
        "broadcast", description="`segments` makes one cue of each raw segment."
    )
    max_line_chars: int | None = Field(
        None, ge=8, le=500, description="By default 42; 16 in Chinese and Korean, and 13 in Japanese."
    )
    max_lines: int = Field(2, ge=1, le=10, description="The most lines in a cue.")


class TranscriptionFields(CueFields):
    model: Name = Field("whisper-1", description="A model or an alias from `/v1/models`.")
    language: Name = Field("", description="ISO 639 code of the speech; by default it is detected.")
    languages: list[Name] = Field([], max_length=200, description="The languages to choose among.")
    prompt: Advice = Field("", description="Text that came before, or an example of the style.")
    keywords: list[Name] = Field([], max_length=1000, description="Terms whose spelling to favour.")
    response_format: Literal["json", "text", "srt", "verbose_json", "vtt", "diarized_json", "rttm"] = "json"
    temperature: float = Field(0, ge=0, le=1, description="0 is greedy, raised where a decode looks wrong.")
    timestamp_granularities: list[Literal["word", "segment", "finest"]] = Field(
        [], description="`word` adds word times to `verbose_json`; `finest` does if the model has them."
    )
    include: list[Literal["logprobs"]] = Field([], description="`logprobs` adds each token's to `json`.")
    stream: bool = Field(False, description="Send the text as events while it is made.")
    chunking_strategy: Chunking | None = Field(
        None, description="`auto`, `none`, or a `server_vad` object.", examples=["auto"]
    )
    max_window_seconds: float | None = Field(
        None, ge=2, le=86_400, description="The most audio that the model is given at once."
    )
    beam_size: int = Field(0, ge=0, le=8, description="Hypotheses that Whisper keeps; 0 and 1 are greedy.")
    sequential: bool = Field(
        False, description="Decode windows in order, each prompted with the text of the last."
    )
    diarize: bool = Field(False, description="Say who speaks in each segment, word and cue.")
    diarization_model: Name = Field("", description="By default `pyannote-campplus`.")
    speakers: SpeakerCount | None = Field(None, description="How many people speak, if that is known.")
    min_speakers: SpeakerCount | None = Field(None, description="The fewest who may speak.")
    max_speakers: SpeakerCount | None = Field(None, description="The most who may speak.")
    known_speaker_names: list[Name] = Field([], max_length=10, description="People to recognise by voice.")
    known_speaker_references: list[str] = Field(
        [], max_length=10, description="For each name, 2 to 10 s of speech as a data URL."
    )
    channels: Literal["mixed", "separate"] = Field("mixed", description="`separate` transcribes each alone.")
    channel: int | None = Field(None, ge=0, description="Transcribe only this channel, counted from 0.")
    audio_track: int | None = Field(None, ge=0, description="Which of the file's audio tracks, from 0.")

    @field_validator(
        "languages",
        "keywords",
        "timestamp_granularities",
        "include",
        "known_speaker_names",
        "known_speaker_references",
        mode="before",
    )
    @classmethod
    def _listed(cls, value: Any) -> Any:
        """Some clients put a whole JSON list in one part."""
        items: list[Any] = []
        for item in value if isinstance(value, list) else [value]:
            items += _loads(item) if isinstance(item, str) and re.match(r'\[\s*["\]]', item) else [item]
        return items

    @field_validator("chunking_strategy", mode="before")
    @classmethod
    def _chunking(cls, value: Any) -> Any:
        if isinstance(value, str) and value.lstrip().startswith(("{", '"')):
            value = _loads(value)
        return {"type": value} if isinstance(value, str) else value


def _loads(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("it is not valid JSON") from None


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorEnvelope(BaseModel):
    error: ErrorDetail
