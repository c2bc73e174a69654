"""Requests, apart from how they travel: what the two clients share."""

import base64
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from urllib.parse import quote

import httpx

from sayso.types import (
    Recording,
    SaysoError,
    Segment,
    SpeechOptions,
    SubtitleOptions,
    TranscriptionOptions,
)

Json = dict[str, Any]

DEFAULT_URL = "http://127.0.0.1:8000"


def connection(url: str | None, api_key: str | None, timeout: float | None) -> Json:
    """Arguments for an httpx client."""
    url = (url or os.environ.get("SAYSO_URL") or DEFAULT_URL).strip().rstrip("/").removesuffix("/v1")
    # A gateway reads the same variable, where it may list several keys.
    key = (api_key or os.environ.get("SAYSO_API_KEY", "").partition(",")[0]).strip()
    try:
        base_url = httpx.URL(f"{url}/v1/" if "://" in url else f"http://{url}/v1/")
    except httpx.InvalidURL as error:
        raise SaysoError(f"{url!r} is not a URL: {error}") from None
    return {
        "base_url": base_url,
        "headers": {"authorization": f"Bearer {key}".encode()} if key else {},
        "timeout": httpx.Timeout(timeout, connect=10),
        # A proxy from the environment would not reach this machine's loopback.
        "trust_env": base_url.host not in ("127.0.0.1", "::1", "localhost"),
    }


def speech_request(text: str, options: SpeechOptions) -> Json:
    return _json_request("audio/speech", {**options, "input": text, "stream_format": "sse"})


def reading_request(text: str, options: SpeechOptions) -> Json:
    return _json_request("audio/reading", {**options, "input": text})


def subtitles_request(segments: Iterable[Segment], options: SubtitleOptions) -> Json:
    return _json_request("audio/subtitles", {**options, "segments": [asdict(each) for each in segments]})


def _json_request(url: str, fields: Json) -> Json:
    body = json.dumps(fields, default=dict)
    return {"url": url, "content": body, "headers": {"content-type": "application/json"}}


@contextmanager
def transcription_request(recording: Recording, options: TranscriptionOptions) -> Iterator[Json]:
    given: Json = {name: value for name, value in options.items() if value is not None}
    route = "audio/translations" if given.pop("translate", False) else "audio/transcriptions"
    fields: Json = {"stream": "true", **_take_detail(given)}
    with ExitStack() as files:
        if known := given.pop("known_speakers", None):
            given["known_speaker_names"] = known.keys()
            given["known_speaker_references"] = [_data_url(sample, files) for sample in known.values()]
        for name, value in given.items():
            if isinstance(value, str | int | float):
                fields[name] = value
            elif name == "chunking_strategy":
                fields[name] = json.dumps(dict(value))
            else:
                fields[f"{name}[]"] = list(value)
        file = _upload_name(recording), _uploadable(recording, files)
        yield {"url": route, "data": fields, "files": {"file": file}}


def _take_detail(given: Json) -> Json:
    """Removes the switches that choose how much the reply tells, and returns the fields that they mean."""
    turns_only, segment_times = given.pop("turns_only", False), given.pop("segment_times", True)
    word_times, finest_times = given.pop("word_times", False), given.pop("finest_times", False)
    if turns_only:
        return {"response_format": "rttm"}
    if word_times or finest_times:
        granularity = "word" if word_times else "finest"
        return {"response_format": "verbose_json", "timestamp_granularities[]": granularity}
    is_labelled = given.get("diarize") or given.get("channels") == "separate"
    return {"response_format": "verbose_json" if segment_times or is_labelled else "json"}


def _upload_name(recording: Recording) -> str:
    """Only the suffix is sent, by which a file with no header is known."""
    name = recording if isinstance(recording, str | os.PathLike) else getattr(recording, "name", "")
    suffix = Path(name).suffix if isinstance(name, str | os.PathLike) else ""
    return "upload" + suffix * suffix.isascii()


def _data_url(recording: Recording, files: ExitStack) -> str:
    source = _uploadable(recording, files)
    if not isinstance(source, bytes):
        source.seek(0)
        source = source.read()
    return "data:application/octet-stream;base64," + base64.b64encode(source).decode()


@contextmanager
def voice_request(
    name: str, sample: Recording, transcript: str | None, consent: str | None, model: str | None
) -> Iterator[Json]:
    fields = {"name": name, "transcript": transcript or "", "consent": consent or ""}
    fields |= {"model": model} if model else {}
    with ExitStack() as files:
        parts = {"audio_sample": ("upload", _uploadable(sample, files))}
        yield {"url": "audio/voices", "data": fields, "files": parts}


def voice_url(voice_id: str) -> str:
    return "audio/voices/" + quote(voice_id, safe="").replace(".", "%2E")


def _uploadable(recording: Recording, files: ExitStack) -> bytes | IO[bytes]:
    if isinstance(recording, bytes):
        return recording
    if isinstance(recording, str | os.PathLike):
        recording = files.enter_context(Path(recording).open("rb"))  # noqa: SIM115
    if recording.seekable():
        return recording
    copy = files.enter_context(TemporaryFile())  # noqa: SIM115 - httpx would give a pipe's length as 0.
    shutil.copyfileobj(recording, copy)
    copy.flush()
    return copy
