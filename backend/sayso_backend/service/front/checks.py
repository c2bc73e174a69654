"""Checks on requests that need no model. gRPC is a public API, so the gateway's cannot be relied on."""

from collections.abc import AsyncIterator

from sayso_backend.errors import InvalidRequest, LimitExceeded
from sayso_backend.service.front.speaker_checks import check_speakers
from sayso_proto.v1 import speech_pb2 as pb

MAX_ADVICE_CHARS = 20_000  # of a prompt, of keywords, of instructions
MAX_SAMPLE_SECONDS = 40
MAX_LEAD_IN_SECONDS = 10
_PIECE_BYTES = 1 << 18  # handed to the worker at once


def _within(value: float, low: float, high: float, param: str) -> None:
    if not low <= value <= high:
        raise InvalidRequest(f"{param} must be from {low:g} to {high:g}, not {value:g}", param=param)


def _at_most(characters: int, limit: int, param: str) -> None:
    if characters > limit:
        raise LimitExceeded(f"{param} has {characters} characters, and the limit is {limit}", param=param)


def check_synthesis(request: pb.SynthesizeRequest, max_text_chars: int, *, is_whole: bool = True) -> None:
    if is_whole and bool(request.text) == bool(request.phoneme_ids):
        raise InvalidRequest("give either text or phoneme_ids", param="text")
    if request.voice and request.voice_encoding:
        raise InvalidRequest("give either voice or voice_encoding", param="voice")
    _at_most(len(request.text), max_text_chars, "text")
    _at_most(len(request.instructions), MAX_ADVICE_CHARS, "instructions")
    if request.HasField("speed"):
        _within(request.speed, 0.25, 4, "speed")
    if request.HasField("loudness"):
        _within(request.loudness, -40, -10, "loudness")
    if request.HasField("true_peak"):
        if not request.HasField("loudness"):
            raise InvalidRequest("true_peak is a ceiling for loudness, so give both", param="true_peak")
        _within(request.true_peak, -9, 0, "true_peak")
        if round(request.true_peak - request.loudness, 3) < 9:
            raise InvalidRequest("speech needs its peaks at least 9 dB above its loudness", param="true_peak")
    if request.sample_rate:
        _within(request.sample_rate, 8000, 192000, "sample_rate")


def check_transcription(settings: pb.TranscribeSettings) -> None:
    _at_most(len(settings.prompt), MAX_ADVICE_CHARS, "prompt")
    _at_most(len(" ".join(settings.keywords)), MAX_ADVICE_CHARS, "keywords")
    _at_most(len(" ".join(settings.languages)), MAX_ADVICE_CHARS, "languages")
    _within(settings.temperature, 0, 1, "temperature")
    _within(settings.voice_activity.threshold, 0, 1, "voice_activity.threshold")
    if settings.beam_size:
        _within(settings.beam_size, 1, 8, "beam_size")
    if settings.HasField("channels"):
        _within(settings.channels, 1, 8, "channels")
    for known in settings.diarization.known_speakers:
        _check_audio(known.sample, "diarization.known_speakers.sample")
    check_speakers(settings)
    if settings.max_window_seconds:
        _within(settings.max_window_seconds, 2, 86_400, "max_window_seconds")
    if settings.live.interval_ms:
        _within(settings.live.interval_ms, 100, 30_000, "live.interval_ms")
    if settings.live.HasField("lead_in"):
        audio = settings.live.lead_in.audio
        _at_most(len(settings.live.lead_in.text), MAX_ADVICE_CHARS, "live.lead_in.text")
        _check_audio(audio, "live.lead_in.audio")
        if (seconds := len(audio.pcm) / 2 / audio.sample_rate) > MAX_LEAD_IN_SECONDS:
            message = f"a lead-in may last {MAX_LEAD_IN_SECONDS} s, not {seconds:.1f} s"
            raise LimitExceeded(message, param="live.lead_in.audio")


def check_sample(request: pb.EncodeVoiceRequest) -> None:
    if request.voice_file:
        if request.HasField("sample") or request.transcript:
            raise InvalidRequest("give either voice_file, or sample and transcript", param="voice_file")
        return
    _at_most(len(request.transcript), MAX_ADVICE_CHARS, "transcript")
    _check_audio(request.sample, "sample")
    if not 1 <= (seconds := len(request.sample.pcm) / 2 / request.sample.sample_rate) <= MAX_SAMPLE_SECONDS:
        message = f"a voice sample must last from 1 to {MAX_SAMPLE_SECONDS} s, not {seconds:.1f} s"
        raise LimitExceeded(message, param="sample")


def _check_audio(audio: pb.Audio, param: str) -> None:
    _within(audio.sample_rate, 8000, 192000, f"{param}.sample_rate")
    if len(audio.pcm) % 2:
        raise InvalidRequest("each piece of audio must hold whole 16-bit samples", param=f"{param}.pcm")


async def checked_audio(
    requests: AsyncIterator[pb.TranscribeRequest], max_seconds: float, channels: int = 1
) -> AsyncIterator[bytes]:
    """A call's audio as serialised pieces of bounded size."""
    rate, frames = 0, 0
    frame_bytes = 2 * channels
    piece_bytes = _PIECE_BYTES // frame_bytes * frame_bytes
    async for request in requests:
        if not request.HasField("audio"):
            raise InvalidRequest("after the settings, every message must be audio", param="audio")
        pcm, rate = request.audio.pcm, rate or request.audio.sample_rate
        _check_audio(request.audio, "audio")
        if request.audio.sample_rate != rate:
            raise InvalidRequest("the sample rate changed within the recording", param="audio.sample_rate")
        if len(pcm) % frame_bytes:
            message = f"each piece of audio must hold whole frames of {channels} channels"
            raise InvalidRequest(message, param="audio.pcm")
        if (frames := frames + len(pcm) // frame_bytes) > max_seconds * rate:
            raise LimitExceeded(f"the recording is longer than the limit of {max_seconds:g} s", param="audio")
        for start in range(0, len(pcm), piece_bytes):
            yield pb.Audio(pcm=pcm[start : start + piece_bytes], sample_rate=rate).SerializeToString()
