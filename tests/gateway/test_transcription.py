import base64
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from openai.types import audio as sdk

from tests.gateway.harness import events, refusal
from tests.gateway.media import CLIP, tone, wav

TEXT = "Hello there. 語"
SILENCE = wav(np.zeros(32000))


@pytest.fixture(scope="module")
def api(gateway):
    return openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="unused", max_retries=0).audio


def strictly(kind, reply):
    return kind.model_validate_json(reply.text, strict=True)


def test_json_with_logprobs_of_a_character_split_over_two_tokens(gateway):
    result = strictly(sdk.Transcription, gateway.transcribe(CLIP, **{"include[]": "logprobs"}))
    assert (result.text, result.languages[0].code, result.usage.seconds) == (TEXT, "de", 1)
    assert bytes(int(byte) for token in result.logprobs for byte in token.bytes).decode() == " " + TEXT
    assert [token.logprob for token in result.logprobs] == [-0.1, -0.2, -0.5, -9999]


@pytest.mark.parametrize("name", ["timestamp_granularities[]", "timestamp_granularities"])
def test_verbose_json_has_every_field_that_the_backend_filled(gateway, name):
    reply = gateway.transcribe(CLIP, response_format="verbose_json", **{name: "word"})
    result = strictly(sdk.TranscriptionVerbose, reply)
    assert (result.task, result.language, result.duration, result.text) == ("transcribe", "german", 1, TEXT)
    assert result.segments[0].model_dump() == {
        "id": 0,
        "seek": 0,
        "start": 0.16,
        "end": 1.48,
        "text": " Hello there.",
        "tokens": [7, 8],
        "temperature": 0.2,
        "avg_logprob": -0.3,
        "compression_ratio": 1.1,
        "no_speech_prob": 0.01,
    }
    assert (result.segments[1].id, result.segments[1].seek) == (1, 366000)
    words = [(word.word, word.start, word.end) for word in result.words]
    assert words == [("Hello", 0.16, 0.7), ("there.", 0.8, 1.48), ("語", 3661.5, 3662)]


@pytest.mark.parametrize(
    ("name", "expected", "empty"),
    [
        ("text", TEXT + "\n", ""),
        (
            "srt",
            "1\n00:00:00,160 --> 00:00:01,480\nHello there.\n\n2\n01:01:01,500 --> 01:01:02,500\n語\n\n",
            "",
        ),
        (
            "vtt",
            "WEBVTT\n\n00:00:00.160 --> 00:00:01.480\nHello there.\n\n01:01:01.500 --> 01:01:02.500\n語\n\n",
            "WEBVTT\n\n",
        ),
    ],
)
def test_plain_formats(api, name, expected, empty):
    assert api.transcriptions.create(model="whisper-1", file=CLIP, response_format=name) == expected
    assert api.transcriptions.create(model="whisper-1", file=SILENCE, response_format=name) == empty


@pytest.mark.parametrize("audio", [SILENCE, wav(np.zeros(0))], ids=["silence", "no samples"])
def test_no_speech_is_an_empty_transcript(gateway, audio):
    plain = strictly(sdk.Transcription, gateway.transcribe(audio))
    assert (plain.text, plain.languages) == ("", [])
    assert (
        strictly(sdk.TranscriptionVerbose, gateway.transcribe(audio, response_format="verbose_json")).segments
        == []
    )


def test_translation(gateway):
    reply = gateway.transcribe(CLIP, "translations", response_format="verbose_json")
    assert strictly(sdk.TranslationVerbose, reply).language == "english"
    assert gateway.backend_call(reply)["request"] == {
        "model": "whisper-base",
        "translate": True,
        "segment_times": True,
    }
    assert strictly(sdk.Translation, gateway.transcribe(CLIP, "translations")).text == TEXT


def test_the_deltas_alone_give_the_text(gateway, api):
    *deltas, done = events(gateway.transcribe(CLIP, stream="true", include="logprobs").text)
    deltas = [sdk.TranscriptionTextDeltaEvent.model_validate(delta, strict=True) for delta in deltas]
    done = sdk.TranscriptionTextDoneEvent.model_validate(done, strict=True)
    assert "".join(delta.delta for delta in deltas) == done.text == TEXT
    assert (len(deltas[0].logprobs), len(done.logprobs), done.usage.total_tokens) == (2, 4, 54)
    kinds = [
        event.type for event in api.transcriptions.create(model="gpt-transcribe", file=CLIP, stream=True)
    ]
    assert kinds == ["transcript.text.delta", "transcript.text.delta", "transcript.text.done"]


def test_every_field_of_the_sdk_reaches_the_backend(gateway, api):
    vad = {"threshold": 0.25, "prefix_padding_ms": 0, "silence_duration_ms": 900}
    fields = {"languages": ["en", "de"], "keywords": ["Sayso", "ggml"], "prompt": "Grüße", "temperature": 0.5}
    reply = api.transcriptions.with_raw_response.create(
        model="gpt-transcribe", file=CLIP, chunking_strategy={"type": "server_vad", **vad}, **fields
    )
    assert gateway.backend_call(reply)["request"] == {
        "model": "whisper-base",
        "voice_activity": vad,
        **fields,
    }


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        (
            {
                "language": "",
                "prompt": "",
                "temperature": "",
                "response_format": "",
                "keywords[]": "",
                "x": "1",
            },
            {},
        ),
        ({"model": "gpt-transcribe", "language": "en"}, {"languages": ["en"]}),
        ({"keywords": '["a", "b"]'}, {"keywords": ["a", "b"]}),
        ({"chunking_strategy": "auto"}, {"voice_activity": {}}),
        ({"chunking_strategy": "none"}, {"voice_activity": {"disabled": True}}),
        (
            {"chunking_strategy": '{"type": "server_vad", "threshold": 0.5}'},
            {"voice_activity": {"threshold": 0.5}},
        ),
    ],
)
def test_forms_as_clients_write_them(gateway, fields, sent):
    assert gateway.backend_call(gateway.transcribe(CLIP, **fields))["request"] == {
        "model": "whisper-base",
        **sent,
    }


@pytest.mark.parametrize("style", ["plain", "escaped", "data url", "wrapped"])
def test_audio_inside_json_of_undeclared_length(gateway, style):
    samples = np.random.default_rng(0).uniform(-0.9, 0.9, 400_001)
    data = (base64.encodebytes if style == "wrapped" else base64.b64encode)(wav(samples)).decode()
    data = "data:audio/wav;base64," * (style == "data url") + data
    body = json.dumps(
        {"prompt": '"data":"', "input_audio": {"format": "wav", "data": data}, "language": "en"}
    )
    if style == "escaped":
        body = body.replace("/", "\\/").replace("+", "\\u002B")
    pieces = (body[at : at + 4099].encode() for at in range(0, len(body), 4099))
    reply = gateway.post(
        "/v1/audio/transcriptions", content=pieces, headers={"content-type": "application/json"}
    )
    np.testing.assert_allclose(gateway.backend_audio(reply), samples, atol=1e-4)
    assert gateway.backend_call(reply)["request"]["languages"] == ["en"]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"response_format": "diarized_json", "diarize": "false"}, "diarize"),
        ({"known_speaker_names[]": "A", "known_speaker_references[]": "A.wav"}, "known_speaker_references"),
        ({"channel": "1"}, "channel"),
        ({"channel": "0", "channels": "separate"}, "channel"),
        ({"audio_track": "1"}, "audio_track"),
        ({"known_speaker_names[]": "A"}, "known_speaker_names"),
        ({"language": "en", "languages[]": "de"}, "languages"),
        ({"timestamp_granularities[]": "word"}, "timestamp_granularities"),
        ({"include[]": "logprobs", "response_format": "text"}, "include"),
        ({"stream": "true", "response_format": "srt"}, "stream"),
        ({"temperature": "nan"}, "temperature"),
        ({"chunking_strategy[type]": "server_vad", "chunking_strategy[threshold]": "2"}, "chunking_strategy"),
    ],
)
def test_what_cannot_be_honoured_is_named(gateway, fields, param):
    refusal(gateway.transcribe(CLIP, **fields), 400, param)


def test_the_backends_reason_survives_a_failure_in_the_middle_of_an_upload(gateway):
    audio = wav(tone(20))
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: gateway.transcribe(audio, model="break-OUT_OF_RANGE"), range(80)))
    for reply in replies:
        assert refusal(reply, 400, "input")["message"] == "As scripted."


@pytest.mark.parametrize("model", ["break-UNAVAILABLE", "truncate"])
def test_a_late_failure_raises_in_the_sdk(api, model):
    with pytest.raises(openai.InternalServerError):
        api.transcriptions.create(model=model, file=CLIP)
    stream = api.transcriptions.create(model=model, file=CLIP, stream=True)
    with pytest.raises(openai.APIError, match=r"As scripted|before the end"):
        list(stream)


def test_leaving_a_buffered_transcription_stops_the_work(gateway):
    gateway.abandon("gone", "/v1/audio/transcriptions", files={"file": CLIP}, data={"model": "hush"})
    assert gateway.backend_call("gone")["cancelled"]
