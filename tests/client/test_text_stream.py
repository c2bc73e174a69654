"""Text that is still being written, from both clients and over the bare socket."""

import asyncio
import json
import queue

import pytest
from websockets.sync.client import connect

import sayso
from tests.gateway.scripted_backend import sentence
from tests.support.processes import eventually, free_port

PCM = {"response_format": "pcm", "sample_rate": 16000}


@pytest.fixture(params=["sync", "async"])
def chunks(request):
    """Gives each chunk of either client's stream to `on_chunk`, and returns them all."""

    def blocking(url, pieces, on_chunk=id, api_key=None, **options):
        with sayso.Client(url, api_key=api_key) as client:
            return [(chunk, on_chunk(chunk))[0] for chunk in client.stream_speech(pieces, **options)]

    async def awaited(url, pieces, on_chunk=id, api_key=None, **options):
        async with sayso.AsyncClient(url, api_key=api_key) as client:
            return [(chunk, on_chunk(chunk))[0] async for chunk in client.stream_speech(pieces, **options)]

    return blocking if request.param == "sync" else lambda *some, **more: asyncio.run(awaited(*some, **more))


def test_audio_comes_before_the_text_has_ended(gateway, chunks):
    heard = queue.Queue()

    def pieces():
        yield from ("On", None, "", "e.", sayso.FLUSH)
        heard.get(timeout=30)
        yield " Two."

    made = chunks(gateway.url, pieces(), heard.put, **PCM)
    assert [chunk.audio for chunk in made] == [sentence(16000, 0), sentence(16000, 1)]


def test_the_pieces_give_the_file_that_the_whole_text_gives(gateway):
    async def pieces():
        yield "One."
        yield " Two."

    async def speak():
        async with sayso.AsyncClient(gateway.url) as client:
            return await client.speak(pieces()), await client.speak("One. Two.")

    streamed, whole = asyncio.run(speak())
    assert streamed == whole != b""


def test_faults_are_raised_and_never_pass_for_the_end(gateway, guarded, chunks):
    def failing():
        yield "One."
        raise KeyError("the LLM failed")

    with pytest.raises(KeyError, match="the LLM failed"):
        chunks(gateway.url, failing())
    for url, options, code in (
        (gateway.url, {"speed": 9}, "invalid_value"),
        (gateway.url, {"model": "break-INTERNAL"}, "scripted"),
        (guarded.url, {}, "invalid_api_key"),
        (guarded.url, {"api_key": "first"}, "limit_exceeded"),
        (f"http://127.0.0.1:{free_port()}", {}, "connection_failed"),
    ):
        with pytest.raises(sayso.SaysoError) as raised:
            chunks(url, ["One. "] * 20, **options)
        assert raised.value.code == code


def test_every_field_reaches_the_backend_and_leaving_cancels(gateway):
    fields = {"seed": 3, "speed": 1.5, "literal": True, "loudness": -16, "pronunciations": {"a": "b"}}
    url = gateway.url.replace("http", "ws") + "/v1/audio/speech"
    with connect(url, proxy=None, additional_headers={"x-request-id": "left-midway"}) as socket:
        socket.send(json.dumps({**fields, **PCM, "input": "One."}))
        socket.send(json.dumps({"type": "input_text.flush"}))
        kinds = [json.loads(socket.recv(30))["type"] for _ in range(2)]
    assert kinds == ["speech.audio.delta", "speech.audio.flushed"]
    eventually((record := gateway.folder / "left-midway.json").exists)
    call = json.loads(record.read_text())
    assert call["request"].items() >= {**fields, "seed": "3"}.items()
    assert call["pieces"] == ["", "One.", None]


@pytest.mark.parametrize("messages", [["[]"], [b"{}"], ["{}", '{"type": "other"}'], ['{"input": 5}']])
def test_a_wrong_message_gets_an_error(gateway, messages):
    with connect(gateway.url.replace("http", "ws") + "/v1/audio/speech", proxy=None) as socket:
        for message in messages:
            socket.send(message)
        assert json.loads(socket.recv(30))["error"]["code"] == "invalid_value"
