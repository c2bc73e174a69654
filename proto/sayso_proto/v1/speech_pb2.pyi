from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Capability(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CAPABILITY_UNSPECIFIED: _ClassVar[Capability]
    CAPABILITY_SYNTHESIS: _ClassVar[Capability]
    CAPABILITY_TRANSCRIPTION: _ClassVar[Capability]
    CAPABILITY_TRANSLATION: _ClassVar[Capability]
    CAPABILITY_WORD_TIMES: _ClassVar[Capability]
    CAPABILITY_CLONING: _ClassVar[Capability]
    CAPABILITY_DIARIZATION: _ClassVar[Capability]
CAPABILITY_UNSPECIFIED: Capability
CAPABILITY_SYNTHESIS: Capability
CAPABILITY_TRANSCRIPTION: Capability
CAPABILITY_TRANSLATION: Capability
CAPABILITY_WORD_TIMES: Capability
CAPABILITY_CLONING: Capability
CAPABILITY_DIARIZATION: Capability

class Audio(_message.Message):
    __slots__ = ("pcm", "sample_rate")
    PCM_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_RATE_FIELD_NUMBER: _ClassVar[int]
    pcm: bytes
    sample_rate: int
    def __init__(self, pcm: _Optional[bytes] = ..., sample_rate: _Optional[int] = ...) -> None: ...

class SynthesizeRequest(_message.Message):
    __slots__ = ("model", "text", "voice", "speed", "seed", "language", "instructions", "pronunciations", "sample_rate", "phoneme_ids", "voice_encoding", "word_times", "literal", "loudness", "true_peak")
    class PronunciationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    MODEL_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    VOICE_FIELD_NUMBER: _ClassVar[int]
    SPEED_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    LANGUAGE_FIELD_NUMBER: _ClassVar[int]
    INSTRUCTIONS_FIELD_NUMBER: _ClassVar[int]
    PRONUNCIATIONS_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_RATE_FIELD_NUMBER: _ClassVar[int]
    PHONEME_IDS_FIELD_NUMBER: _ClassVar[int]
    VOICE_ENCODING_FIELD_NUMBER: _ClassVar[int]
    WORD_TIMES_FIELD_NUMBER: _ClassVar[int]
    LITERAL_FIELD_NUMBER: _ClassVar[int]
    LOUDNESS_FIELD_NUMBER: _ClassVar[int]
    TRUE_PEAK_FIELD_NUMBER: _ClassVar[int]
    model: str
    text: str
    voice: str
    speed: float
    seed: int
    language: str
    instructions: str
    pronunciations: _containers.ScalarMap[str, str]
    sample_rate: int
    phoneme_ids: _containers.RepeatedScalarFieldContainer[int]
    voice_encoding: bytes
    word_times: bool
    literal: bool
    loudness: float
    true_peak: float
    def __init__(self, model: _Optional[str] = ..., text: _Optional[str] = ..., voice: _Optional[str] = ..., speed: _Optional[float] = ..., seed: _Optional[int] = ..., language: _Optional[str] = ..., instructions: _Optional[str] = ..., pronunciations: _Optional[_Mapping[str, str]] = ..., sample_rate: _Optional[int] = ..., phoneme_ids: _Optional[_Iterable[int]] = ..., voice_encoding: _Optional[bytes] = ..., word_times: _Optional[bool] = ..., literal: _Optional[bool] = ..., loudness: _Optional[float] = ..., true_peak: _Optional[float] = ...) -> None: ...

class SynthesizeStreamRequest(_message.Message):
    __slots__ = ("settings", "text", "flush")
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FLUSH_FIELD_NUMBER: _ClassVar[int]
    settings: SynthesizeRequest
    text: str
    flush: Flush
    def __init__(self, settings: _Optional[_Union[SynthesizeRequest, _Mapping]] = ..., text: _Optional[str] = ..., flush: _Optional[_Union[Flush, _Mapping]] = ...) -> None: ...

class Flush(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Flushed(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class SynthesizeResponse(_message.Message):
    __slots__ = ("audio", "done", "admitted", "flushed", "progress", "words", "fallback")
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    ADMITTED_FIELD_NUMBER: _ClassVar[int]
    FLUSHED_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    FALLBACK_FIELD_NUMBER: _ClassVar[int]
    audio: Audio
    done: SynthesisDone
    admitted: Admitted
    flushed: Flushed
    progress: float
    words: _containers.RepeatedCompositeFieldContainer[SpokenWord]
    fallback: str
    def __init__(self, audio: _Optional[_Union[Audio, _Mapping]] = ..., done: _Optional[_Union[SynthesisDone, _Mapping]] = ..., admitted: _Optional[_Union[Admitted, _Mapping]] = ..., flushed: _Optional[_Union[Flushed, _Mapping]] = ..., progress: _Optional[float] = ..., words: _Optional[_Iterable[_Union[SpokenWord, _Mapping]]] = ..., fallback: _Optional[str] = ...) -> None: ...

class SpokenWord(_message.Message):
    __slots__ = ("word", "start", "end", "offset", "length")
    WORD_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    word: str
    start: float
    end: float
    offset: int
    length: int
    def __init__(self, word: _Optional[str] = ..., start: _Optional[float] = ..., end: _Optional[float] = ..., offset: _Optional[int] = ..., length: _Optional[int] = ...) -> None: ...

class Reading(_message.Message):
    __slots__ = ("sentences", "fallback")
    SENTENCES_FIELD_NUMBER: _ClassVar[int]
    FALLBACK_FIELD_NUMBER: _ClassVar[int]
    sentences: _containers.RepeatedCompositeFieldContainer[ReadSentence]
    fallback: str
    def __init__(self, sentences: _Optional[_Iterable[_Union[ReadSentence, _Mapping]]] = ..., fallback: _Optional[str] = ...) -> None: ...

class ReadSentence(_message.Message):
    __slots__ = ("text", "phonemes", "language", "voice")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    PHONEMES_FIELD_NUMBER: _ClassVar[int]
    LANGUAGE_FIELD_NUMBER: _ClassVar[int]
    VOICE_FIELD_NUMBER: _ClassVar[int]
    text: str
    phonemes: str
    language: str
    voice: str
    def __init__(self, text: _Optional[str] = ..., phonemes: _Optional[str] = ..., language: _Optional[str] = ..., voice: _Optional[str] = ...) -> None: ...

class SynthesisDone(_message.Message):
    __slots__ = ("input_tokens", "output_tokens", "seconds", "cut_segments")
    INPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    CUT_SEGMENTS_FIELD_NUMBER: _ClassVar[int]
    input_tokens: int
    output_tokens: int
    seconds: float
    cut_segments: int
    def __init__(self, input_tokens: _Optional[int] = ..., output_tokens: _Optional[int] = ..., seconds: _Optional[float] = ..., cut_segments: _Optional[int] = ...) -> None: ...

class TranscribeRequest(_message.Message):
    __slots__ = ("settings", "audio")
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    settings: TranscribeSettings
    audio: Audio
    def __init__(self, settings: _Optional[_Union[TranscribeSettings, _Mapping]] = ..., audio: _Optional[_Union[Audio, _Mapping]] = ...) -> None: ...

class TranscribeSettings(_message.Message):
    __slots__ = ("model", "languages", "prompt", "keywords", "temperature", "translate", "word_times", "voice_activity", "max_window_seconds", "segment_times", "live", "beam_size", "sequential", "diarization", "channels", "finest_times")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    LANGUAGES_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    KEYWORDS_FIELD_NUMBER: _ClassVar[int]
    TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
    TRANSLATE_FIELD_NUMBER: _ClassVar[int]
    WORD_TIMES_FIELD_NUMBER: _ClassVar[int]
    VOICE_ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    MAX_WINDOW_SECONDS_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_TIMES_FIELD_NUMBER: _ClassVar[int]
    LIVE_FIELD_NUMBER: _ClassVar[int]
    BEAM_SIZE_FIELD_NUMBER: _ClassVar[int]
    SEQUENTIAL_FIELD_NUMBER: _ClassVar[int]
    DIARIZATION_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    FINEST_TIMES_FIELD_NUMBER: _ClassVar[int]
    model: str
    languages: _containers.RepeatedScalarFieldContainer[str]
    prompt: str
    keywords: _containers.RepeatedScalarFieldContainer[str]
    temperature: float
    translate: bool
    word_times: bool
    voice_activity: VoiceActivity
    max_window_seconds: float
    segment_times: bool
    live: Live
    beam_size: int
    sequential: bool
    diarization: Diarization
    channels: int
    finest_times: bool
    def __init__(self, model: _Optional[str] = ..., languages: _Optional[_Iterable[str]] = ..., prompt: _Optional[str] = ..., keywords: _Optional[_Iterable[str]] = ..., temperature: _Optional[float] = ..., translate: _Optional[bool] = ..., word_times: _Optional[bool] = ..., voice_activity: _Optional[_Union[VoiceActivity, _Mapping]] = ..., max_window_seconds: _Optional[float] = ..., segment_times: _Optional[bool] = ..., live: _Optional[_Union[Live, _Mapping]] = ..., beam_size: _Optional[int] = ..., sequential: _Optional[bool] = ..., diarization: _Optional[_Union[Diarization, _Mapping]] = ..., channels: _Optional[int] = ..., finest_times: _Optional[bool] = ...) -> None: ...

class Diarization(_message.Message):
    __slots__ = ("model", "speakers", "min_speakers", "max_speakers", "known_speakers", "turns_only")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SPEAKERS_FIELD_NUMBER: _ClassVar[int]
    MIN_SPEAKERS_FIELD_NUMBER: _ClassVar[int]
    MAX_SPEAKERS_FIELD_NUMBER: _ClassVar[int]
    KNOWN_SPEAKERS_FIELD_NUMBER: _ClassVar[int]
    TURNS_ONLY_FIELD_NUMBER: _ClassVar[int]
    model: str
    speakers: int
    min_speakers: int
    max_speakers: int
    known_speakers: _containers.RepeatedCompositeFieldContainer[KnownSpeaker]
    turns_only: bool
    def __init__(self, model: _Optional[str] = ..., speakers: _Optional[int] = ..., min_speakers: _Optional[int] = ..., max_speakers: _Optional[int] = ..., known_speakers: _Optional[_Iterable[_Union[KnownSpeaker, _Mapping]]] = ..., turns_only: _Optional[bool] = ...) -> None: ...

class KnownSpeaker(_message.Message):
    __slots__ = ("name", "sample")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    name: str
    sample: Audio
    def __init__(self, name: _Optional[str] = ..., sample: _Optional[_Union[Audio, _Mapping]] = ...) -> None: ...

class Live(_message.Message):
    __slots__ = ("interval_ms", "lead_in")
    INTERVAL_MS_FIELD_NUMBER: _ClassVar[int]
    LEAD_IN_FIELD_NUMBER: _ClassVar[int]
    interval_ms: int
    lead_in: LeadIn
    def __init__(self, interval_ms: _Optional[int] = ..., lead_in: _Optional[_Union[LeadIn, _Mapping]] = ...) -> None: ...

class LeadIn(_message.Message):
    __slots__ = ("audio", "text")
    AUDIO_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    audio: Audio
    text: str
    def __init__(self, audio: _Optional[_Union[Audio, _Mapping]] = ..., text: _Optional[str] = ...) -> None: ...

class VoiceActivity(_message.Message):
    __slots__ = ("disabled", "threshold", "prefix_padding_ms", "silence_duration_ms")
    DISABLED_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    PREFIX_PADDING_MS_FIELD_NUMBER: _ClassVar[int]
    SILENCE_DURATION_MS_FIELD_NUMBER: _ClassVar[int]
    disabled: bool
    threshold: float
    prefix_padding_ms: int
    silence_duration_ms: int
    def __init__(self, disabled: _Optional[bool] = ..., threshold: _Optional[float] = ..., prefix_padding_ms: _Optional[int] = ..., silence_duration_ms: _Optional[int] = ...) -> None: ...

class TranscribeResponse(_message.Message):
    __slots__ = ("admitted", "segment", "progress", "done", "delta", "turn")
    ADMITTED_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    DELTA_FIELD_NUMBER: _ClassVar[int]
    TURN_FIELD_NUMBER: _ClassVar[int]
    admitted: Admitted
    segment: Segment
    progress: TranscriptionProgress
    done: TranscriptionDone
    delta: Delta
    turn: Turn
    def __init__(self, admitted: _Optional[_Union[Admitted, _Mapping]] = ..., segment: _Optional[_Union[Segment, _Mapping]] = ..., progress: _Optional[_Union[TranscriptionProgress, _Mapping]] = ..., done: _Optional[_Union[TranscriptionDone, _Mapping]] = ..., delta: _Optional[_Union[Delta, _Mapping]] = ..., turn: _Optional[_Union[Turn, _Mapping]] = ...) -> None: ...

class Turn(_message.Message):
    __slots__ = ("start", "end", "speaker", "channel")
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    SPEAKER_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    start: float
    end: float
    speaker: str
    channel: int
    def __init__(self, start: _Optional[float] = ..., end: _Optional[float] = ..., speaker: _Optional[str] = ..., channel: _Optional[int] = ...) -> None: ...

class Delta(_message.Message):
    __slots__ = ("text", "tokens", "guess", "seconds")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    GUESS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    text: str
    tokens: _containers.RepeatedCompositeFieldContainer[Token]
    guess: str
    seconds: float
    def __init__(self, text: _Optional[str] = ..., tokens: _Optional[_Iterable[_Union[Token, _Mapping]]] = ..., guess: _Optional[str] = ..., seconds: _Optional[float] = ...) -> None: ...

class Admitted(_message.Message):
    __slots__ = ("sample_rate",)
    SAMPLE_RATE_FIELD_NUMBER: _ClassVar[int]
    sample_rate: int
    def __init__(self, sample_rate: _Optional[int] = ...) -> None: ...

class Segment(_message.Message):
    __slots__ = ("start", "end", "text", "tokens", "words", "window_start", "temperature", "avg_logprob", "compression_ratio", "no_speech_prob", "speaker", "channel", "language")
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    WORDS_FIELD_NUMBER: _ClassVar[int]
    WINDOW_START_FIELD_NUMBER: _ClassVar[int]
    TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
    AVG_LOGPROB_FIELD_NUMBER: _ClassVar[int]
    COMPRESSION_RATIO_FIELD_NUMBER: _ClassVar[int]
    NO_SPEECH_PROB_FIELD_NUMBER: _ClassVar[int]
    SPEAKER_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    LANGUAGE_FIELD_NUMBER: _ClassVar[int]
    start: float
    end: float
    text: str
    tokens: _containers.RepeatedCompositeFieldContainer[Token]
    words: _containers.RepeatedCompositeFieldContainer[Word]
    window_start: float
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    speaker: str
    channel: int
    language: str
    def __init__(self, start: _Optional[float] = ..., end: _Optional[float] = ..., text: _Optional[str] = ..., tokens: _Optional[_Iterable[_Union[Token, _Mapping]]] = ..., words: _Optional[_Iterable[_Union[Word, _Mapping]]] = ..., window_start: _Optional[float] = ..., temperature: _Optional[float] = ..., avg_logprob: _Optional[float] = ..., compression_ratio: _Optional[float] = ..., no_speech_prob: _Optional[float] = ..., speaker: _Optional[str] = ..., channel: _Optional[int] = ..., language: _Optional[str] = ...) -> None: ...

class Token(_message.Message):
    __slots__ = ("id", "piece", "logprob")
    ID_FIELD_NUMBER: _ClassVar[int]
    PIECE_FIELD_NUMBER: _ClassVar[int]
    LOGPROB_FIELD_NUMBER: _ClassVar[int]
    id: int
    piece: bytes
    logprob: float
    def __init__(self, id: _Optional[int] = ..., piece: _Optional[bytes] = ..., logprob: _Optional[float] = ...) -> None: ...

class Word(_message.Message):
    __slots__ = ("text", "start", "end", "speaker")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    SPEAKER_FIELD_NUMBER: _ClassVar[int]
    text: str
    start: float
    end: float
    speaker: str
    def __init__(self, text: _Optional[str] = ..., start: _Optional[float] = ..., end: _Optional[float] = ..., speaker: _Optional[str] = ...) -> None: ...

class TranscriptionProgress(_message.Message):
    __slots__ = ("seconds",)
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    seconds: float
    def __init__(self, seconds: _Optional[float] = ...) -> None: ...

class TranscriptionDone(_message.Message):
    __slots__ = ("seconds", "language", "language_name", "input_tokens", "output_tokens", "cut_windows", "drafted_tokens", "accepted_tokens", "replayed_tokens", "languages", "untranscribed")
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    LANGUAGE_FIELD_NUMBER: _ClassVar[int]
    LANGUAGE_NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    CUT_WINDOWS_FIELD_NUMBER: _ClassVar[int]
    DRAFTED_TOKENS_FIELD_NUMBER: _ClassVar[int]
    ACCEPTED_TOKENS_FIELD_NUMBER: _ClassVar[int]
    REPLAYED_TOKENS_FIELD_NUMBER: _ClassVar[int]
    LANGUAGES_FIELD_NUMBER: _ClassVar[int]
    UNTRANSCRIBED_FIELD_NUMBER: _ClassVar[int]
    seconds: float
    language: str
    language_name: str
    input_tokens: int
    output_tokens: int
    cut_windows: int
    drafted_tokens: int
    accepted_tokens: int
    replayed_tokens: int
    languages: _containers.RepeatedCompositeFieldContainer[SpokenLanguage]
    untranscribed: _containers.RepeatedCompositeFieldContainer[Stretch]
    def __init__(self, seconds: _Optional[float] = ..., language: _Optional[str] = ..., language_name: _Optional[str] = ..., input_tokens: _Optional[int] = ..., output_tokens: _Optional[int] = ..., cut_windows: _Optional[int] = ..., drafted_tokens: _Optional[int] = ..., accepted_tokens: _Optional[int] = ..., replayed_tokens: _Optional[int] = ..., languages: _Optional[_Iterable[_Union[SpokenLanguage, _Mapping]]] = ..., untranscribed: _Optional[_Iterable[_Union[Stretch, _Mapping]]] = ...) -> None: ...

class SpokenLanguage(_message.Message):
    __slots__ = ("code", "name", "probability")
    CODE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    code: str
    name: str
    probability: float
    def __init__(self, code: _Optional[str] = ..., name: _Optional[str] = ..., probability: _Optional[float] = ...) -> None: ...

class Stretch(_message.Message):
    __slots__ = ("start", "end", "channel")
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    start: float
    end: float
    channel: int
    def __init__(self, start: _Optional[float] = ..., end: _Optional[float] = ..., channel: _Optional[int] = ...) -> None: ...

class EncodeVoiceRequest(_message.Message):
    __slots__ = ("model", "sample", "transcript", "voice_file")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    TRANSCRIPT_FIELD_NUMBER: _ClassVar[int]
    VOICE_FILE_FIELD_NUMBER: _ClassVar[int]
    model: str
    sample: Audio
    transcript: str
    voice_file: bytes
    def __init__(self, model: _Optional[str] = ..., sample: _Optional[_Union[Audio, _Mapping]] = ..., transcript: _Optional[str] = ..., voice_file: _Optional[bytes] = ...) -> None: ...

class EncodeVoiceResponse(_message.Message):
    __slots__ = ("encoding", "transcript")
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    TRANSCRIPT_FIELD_NUMBER: _ClassVar[int]
    encoding: bytes
    transcript: str
    def __init__(self, encoding: _Optional[bytes] = ..., transcript: _Optional[str] = ...) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("models",)
    MODELS_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[Model]
    def __init__(self, models: _Optional[_Iterable[_Union[Model, _Mapping]]] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("name", "family", "capabilities", "level", "license", "downloaded", "voices", "languages")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FAMILY_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    LICENSE_FIELD_NUMBER: _ClassVar[int]
    DOWNLOADED_FIELD_NUMBER: _ClassVar[int]
    VOICES_FIELD_NUMBER: _ClassVar[int]
    LANGUAGES_FIELD_NUMBER: _ClassVar[int]
    name: str
    family: str
    capabilities: _containers.RepeatedScalarFieldContainer[Capability]
    level: str
    license: str
    downloaded: bool
    voices: _containers.RepeatedCompositeFieldContainer[Voice]
    languages: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., family: _Optional[str] = ..., capabilities: _Optional[_Iterable[_Union[Capability, str]]] = ..., level: _Optional[str] = ..., license: _Optional[str] = ..., downloaded: _Optional[bool] = ..., voices: _Optional[_Iterable[_Union[Voice, _Mapping]]] = ..., languages: _Optional[_Iterable[str]] = ...) -> None: ...

class Voice(_message.Message):
    __slots__ = ("name", "language", "downloaded")
    NAME_FIELD_NUMBER: _ClassVar[int]
    LANGUAGE_FIELD_NUMBER: _ClassVar[int]
    DOWNLOADED_FIELD_NUMBER: _ClassVar[int]
    name: str
    language: str
    downloaded: bool
    def __init__(self, name: _Optional[str] = ..., language: _Optional[str] = ..., downloaded: _Optional[bool] = ...) -> None: ...

class GetStatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetStatusResponse(_message.Message):
    __slots__ = ("device", "budget_bytes", "used_bytes", "requests", "max_requests", "worker_pid", "models")
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    BUDGET_BYTES_FIELD_NUMBER: _ClassVar[int]
    USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    MAX_REQUESTS_FIELD_NUMBER: _ClassVar[int]
    WORKER_PID_FIELD_NUMBER: _ClassVar[int]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    device: str
    budget_bytes: int
    used_bytes: int
    requests: int
    max_requests: int
    worker_pid: int
    models: _containers.RepeatedCompositeFieldContainer[ModelStatus]
    def __init__(self, device: _Optional[str] = ..., budget_bytes: _Optional[int] = ..., used_bytes: _Optional[int] = ..., requests: _Optional[int] = ..., max_requests: _Optional[int] = ..., worker_pid: _Optional[int] = ..., models: _Optional[_Iterable[_Union[ModelStatus, _Mapping]]] = ...) -> None: ...

class ModelStatus(_message.Message):
    __slots__ = ("name", "groups")
    NAME_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    name: str
    groups: _containers.RepeatedCompositeFieldContainer[GroupStatus]
    def __init__(self, name: _Optional[str] = ..., groups: _Optional[_Iterable[_Union[GroupStatus, _Mapping]]] = ...) -> None: ...

class GroupStatus(_message.Message):
    __slots__ = ("name", "device", "state", "weight_bytes", "resident_bytes", "working_bytes", "loads", "evictions", "note")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_BYTES_FIELD_NUMBER: _ClassVar[int]
    RESIDENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    WORKING_BYTES_FIELD_NUMBER: _ClassVar[int]
    LOADS_FIELD_NUMBER: _ClassVar[int]
    EVICTIONS_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    name: str
    device: str
    state: str
    weight_bytes: int
    resident_bytes: int
    working_bytes: int
    loads: int
    evictions: int
    note: str
    def __init__(self, name: _Optional[str] = ..., device: _Optional[str] = ..., state: _Optional[str] = ..., weight_bytes: _Optional[int] = ..., resident_bytes: _Optional[int] = ..., working_bytes: _Optional[int] = ..., loads: _Optional[int] = ..., evictions: _Optional[int] = ..., note: _Optional[str] = ...) -> None: ...
