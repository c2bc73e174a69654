"""Keys, CORS, limits, errors and the lists."""

import socket
from contextlib import ExitStack

import openai
import pytest

from tests.gateway.harness import refusal
from tests.gateway.media import CLIP
from tests.gateway.scripted_backend import VOICES
from tests.support.processes import eventually


def status_before_the_body(gateway, *headers):
    lines = ["POST /v1/audio/transcriptions HTTP/1.1", "host: sayso", "content-length: 999999999", *headers]
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as connection:
        connection.sendall(
            "\r\n".join([*lines, "content-type: multipart/form-data; boundary=x", "\r\n"]).encode()
        )
        return int(connection.recv(12)[9:])


@pytest.mark.parametrize(
    "header", ["", "Bearer", "Bearer wrong", "Basic first", "Bearer first,second", "Bearer é"]
)
def test_a_wrong_key_is_refused(guarded, header):
    for path in ("/v1/models", "/v1/status"):
        refusal(guarded.get(path, headers={"authorization": header.encode()}), 401)


def test_each_key_works_and_none_is_logged(guarded):
    for key in ("first", "second"):
        assert guarded.get("/v1/models", headers={"authorization": f"bearer {key}"}).is_success
    assert "first" not in guarded.log()


def test_the_key_and_the_size_are_checked_before_the_body_is_read(guarded):
    assert status_before_the_body(guarded) == 401
    assert status_before_the_body(guarded, "authorization: Bearer first") == 413


def test_a_body_of_undeclared_length_meets_the_same_limit(guarded):
    refusal(guarded.post("/v1/audio/speech", content=(b" " * 65536 for _ in range(20))), 413, "input")


def test_an_empty_bearer_is_fine_where_no_key_is_set(gateway):
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=30) as connection:
        connection.sendall(b"GET /v1/models HTTP/1.1\r\nhost: sayso\r\nauthorization: Bearer \r\n\r\n")
        assert connection.recv(12).endswith(b"200")


def test_open_webui_lists_without_a_key(guarded):
    voices = guarded.get("/v1/audio/voices", headers={"authorization": ""}).json()["voices"]
    assert [(voice["id"], voice["name"]) for voice in voices] == [(name, name) for name in VOICES]
    models = guarded.get("/v1/audio/models", headers={"authorization": ""}).json()["models"]
    names = [model["id"] for model in models if "realtime" not in model["id"]]
    assert names == ["piper", "gpt-4o-mini-tts", "gpt-4o-mini-tts-2025-12-15"]


def test_probes_of_wyoming_and_livekit(gateway):
    """wyoming must take us for OpenAI: for no other server does it use the stock voices."""
    refusal(gateway.get("/readyz"), 404)
    refusal(gateway.get("/test"), 404)
    assert gateway.get("/health").json() == {"status": "ok"}
    assert gateway.get("/v1/").status_code == 200


def test_models(gateway):
    listed = {entry["id"]: entry for entry in gateway.get("/v1/models").json()["data"]}
    for entry in listed.values():
        openai.types.Model.model_validate(entry, strict=True)
    assert listed["tts-1"]["alias_of"] == "piper"
    assert "tts-1-hd" not in listed  # This backend has no kokoro.
    client = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="unused")
    assert client.models.retrieve("someone/whisper").capabilities == ["transcription"]
    assert [voice["name"] for voice in client.models.retrieve("tts-1").voices] == VOICES
    refusal(gateway.get("/v1/models/nothing"), 404, "model")
    assert gateway.get("/v1/audio/voices?model=whisper-1").json() == {"voices": []}


def test_cors_is_off_unless_configured(gateway, guarded):
    preflight = {
        "origin": "https://app.example",
        "access-control-request-method": "POST",
        "authorization": "",
    }
    assert "access-control-allow-origin" not in gateway.options("/v1/audio/speech", headers=preflight).headers
    assert guarded.options("/v1/audio/speech", headers=preflight).status_code == 200
    denied = guarded.get("/v1/models", headers=preflight)
    assert (denied.status_code, denied.headers["access-control-allow-origin"]) == (401, "https://app.example")
    assert (
        "access-control-allow-origin"
        not in guarded.get("/health", headers={"origin": "https://b.example"}).headers
    )


def test_a_full_gateway_refuses_and_recovers(guarded):
    with ExitStack() as streams:
        for _ in range(2):
            streams.enter_context(
                guarded.stream("POST", "/v1/audio/speech", json={"model": "hush", "input": "a."})
            )
        reply = guarded.speak()
        refusal(reply, 429)
        assert reply.headers["retry-after"] == "1"
        assert guarded.get("/health/ready").is_success
    eventually(lambda: guarded.speak().is_success)


@pytest.mark.parametrize(
    ("code", "status", "retried"),
    [
        ("INVALID_ARGUMENT", 400, False),
        ("OUT_OF_RANGE", 400, False),
        ("NOT_FOUND", 404, False),
        ("FAILED_PRECONDITION", 500, False),
        ("RESOURCE_EXHAUSTED", 429, True),
        ("UNAVAILABLE", 503, True),
        ("INTERNAL", 500, True),
    ],
)
def test_a_backends_refusal_is_an_http_error(gateway, code, status, retried):
    model = f"refuse-{code}"
    client = openai.OpenAI(api_key="unused")
    for reply in (
        gateway.speak(model=model, response_format="wav"),
        gateway.speak(model=model, stream_format="sse"),
        gateway.transcribe(CLIP, model=model),
        gateway.transcribe(CLIP, model=model, stream="true"),
    ):
        error = refusal(reply, status, "input")
        assert (error["message"], error["code"]) == ("As scripted.", "scripted")
        assert client._should_retry(reply) == retried
        assert ("retry-after" in reply.headers) == retried


def test_wrong_routes_and_bodies(gateway):
    assert "/v1" in refusal(gateway.post("/audio/speech"), 404)["message"]
    refusal(gateway.get("/v1/audio/speech"), 405)
    refusal(gateway.post("/v1/audio/speech", content="{"), 400)
    refusal(gateway.post("/v1/audio/transcriptions", data={"file": "a.wav"}), 400, "file")


def test_a_callers_text_cannot_forge_a_log_line(gateway):
    reply = gateway.get("/x%0Aforged", headers={"x-request-id": "two words"})
    assert reply.headers["x-request-id"].startswith("req_")
    eventually(lambda: "/x\\nforged" in gateway.log())


def test_an_unknown_variable_is_named(guarded):
    assert (
        "SAYSO_MAX_TEXT_CHAR is not a setting, and is ignored; did you mean SAYSO_MAX_TEXT_CHARS?"
        in guarded.log()
    )
    assert guarded.log().count("is not a setting") == 1


def test_openapi_shows_the_real_fields(gateway):
    paths = gateway.get("/openapi.json").json()["paths"]
    speech = paths["/v1/audio/speech"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    form = paths["/v1/audio/transcriptions"]["post"]["requestBody"]["content"]["multipart/form-data"][
        "schema"
    ]
    assert {"input", "stream_format", "pronunciations"} <= set(speech["properties"])
    assert {"file", "timestamp_granularities[]", "keywords[]", "chunking_strategy"} <= set(form["properties"])
    assert "$ref" not in str([speech, form])
