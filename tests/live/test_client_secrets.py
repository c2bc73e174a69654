"""Short-lived keys to the socket."""

import time

import openai
import pytest
from openai.types.realtime import ClientSecretCreateResponse
from websockets.exceptions import InvalidStatus

from sayso_gateway.client_secrets import issue
from tests.support.realtime import connect

SESSION = {"type": "realtime", "model": "gpt-4o-realtime-preview", "audio": {"output": {"voice": "ash"}}}


def create(server, key="key", **fields):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0) as client:
        reply = client.realtime.client_secrets.with_raw_response.create(**fields)
    return ClientSecretCreateResponse.model_validate_json(reply.content, strict=True)


def test_a_secret_opens_sockets_with_its_settings(scripted):
    secret = create(scripted, session=SESSION, expires_after={"anchor": "created_at", "seconds": 100})
    assert 50 < secret.expires_at - time.time() <= 100
    for _ in range(2):
        with connect(scripted.url, secret.value) as socket:
            session = socket.next().session
            assert (session.model, session.audio.output.voice) == (SESSION["model"], "ash")


def test_it_works_without_keys_and_for_transcription(server):
    heard = {"input": {"transcription": {"model": "gpt-live-transcribe"}}}
    with connect(
        server.url, create(server, session={"type": "transcription", "audio": heard}).value
    ) as socket:
        session = socket.next().session
    assert (session.type, session.audio.input.turn_detection) == ("transcription", None)


def test_a_secret_opens_nothing_else(scripted):
    with pytest.raises(openai.AuthenticationError):
        create(scripted, create(scripted).value)


@pytest.mark.parametrize(
    "secret", [issue({}, 1, b"key"), issue({}, 2**40, b"another"), issue({}, 2**40, b""), "ek_"], ids=range(4)
)
def test_an_expired_or_foreign_secret_is_refused(scripted, secret):
    with pytest.raises(InvalidStatus, match="401"), connect(scripted.url, secret):
        pass


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"expires_after": {"seconds": 7201}}, "expires_after.seconds"),
        ({"session": SESSION | {"model": "nonesuch"}}, "session.model"),
        ({"session": SESSION | {"instructions": " ".join(map(str, range(9000)))}}, "session"),
    ],
    ids=range(3),
)
def test_a_faulty_order_names_its_field(scripted, fields, param):
    with pytest.raises(openai.APIStatusError) as refusal:
        create(scripted, **fields)
    assert refusal.value.param == param
