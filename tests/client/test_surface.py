"""A field of the HTTP API is also one of the client and of the command, and it reaches the backend."""

import inspect
import json

import pytest

import sayso
from sayso.commands.say import say
from sayso.commands.transcribe import transcribe
from sayso.types import SpeechOptions, SubtitleOptions, TranscriptionOptions
from sayso_gateway.schemas import SpeechFields, TranscriptionFields
from tests.gateway.media import CLIP

# HTTP's fields, under the names that differ. None marks one that is set for the caller, or not offered.
IN_CLIENT = {
    **dict.fromkeys(["input", "stream", "stream_format", "include"]),
    "timestamp_granularities": "word_times",
    "known_speaker_names": "known_speakers",
    "known_speaker_references": "known_speakers",
}
IN_COMMAND = {
    "response_format": "output",
    "languages": "language",
    "keywords": "keyword",
    "known_speakers": "known_speaker",
}


@pytest.mark.parametrize(
    ("fields", "options", "command"),
    [
        (SpeechFields, SpeechOptions.__annotations__, say),
        (
            TranscriptionFields,
            TranscriptionOptions.__annotations__ | SubtitleOptions.__annotations__,
            transcribe,
        ),
    ],
)
def test_the_client_and_the_command_have_every_field(fields, options, command):
    names = {IN_CLIENT.get(name, name) for name in fields.model_fields} - {None}
    assert names - options.keys() == set()
    assert {IN_COMMAND.get(name, name) for name in names} - inspect.signature(
        command
    ).parameters.keys() == set()


def received(gateway, model):
    """What the scripted backend was sent for a model that only one test names."""
    calls = (json.loads(path.read_text()) for path in gateway.folder.glob("*.json"))
    [request] = [call["request"] for call in calls if call["request"].get("model") == model]
    return request


def test_speech_fields_reach_the_backend(gateway):
    fields = {"model": "all-speech", "voice": "ash", "speed": 2, "language": "de", "instructions": "Calm."}
    fields |= {"word_times": True, "literal": True, "loudness": -20, "true_peak": -3}
    with sayso.Client(gateway.url) as client:
        client.speak("Eins.", response_format="alaw", seed=7, **fields)
    assert received(gateway, "all-speech") == {**fields, "text": "Eins.", "seed": "7", "sample_rate": 8000}


def test_transcription_fields_reach_the_backend(gateway):
    same = {"model": "all-transcription", "beam_size": 4, "sequential": True, "finest_times": True}
    counts = {"min_speakers": 2, "max_speakers": 3}
    with sayso.Client(gateway.url) as client:
        client.transcribe(CLIP, diarization_model="other", channels="separate", **counts, **same)
    rest = {"segment_times": True, "channels": 1, "diarization": {"model": "other", **counts}}
    assert received(gateway, "all-transcription") == same | rest
