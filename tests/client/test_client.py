import asyncio
import inspect
import io

import pytest

import sayso
from tests.gateway.media import CLIP
from tests.gateway.scripted_backend import FALLBACK, VOICES, sentence
from tests.support.processes import free_port


@pytest.fixture(params=[sayso.Client, sayso.AsyncClient])
def call(request, gateway):
    """Calls one method of either client, and gathers a stream into a list."""

    async def run(method, *arguments, url=gateway.url, api_key=None, **options):
        client = request.param(url, api_key=api_key)
        try:
            result = getattr(client, method)(*arguments, **options)
            if inspect.isasyncgen(result):
                return [item async for item in result]
            if inspect.isgenerator(result):
                return list(result)
            return await result if inspect.isawaitable(result) else result
        finally:
            if closing := client.close():
                await closing

    return lambda *arguments, **options: asyncio.run(run(*arguments, **options))


def test_speech(call):
    pieces = [sentence(16000, 0), sentence(16000, 1)]
    assert call("speak", "One. Two.", response_format="pcm", sample_rate=16000) == b"".join(pieces)
    chunks = call("stream_speech", "One. Two.", response_format="pcm", sample_rate=16000)
    assert chunks == [sayso.SpeechChunk(pieces[0], 0.5), sayso.SpeechChunk(pieces[1], 1)]


def test_transcription(call, tmp_path):
    (tmp_path / "clip").write_bytes(CLIP)
    for recording in (CLIP, io.BytesIO(CLIP), tmp_path / "clip", str(tmp_path / "clip")):
        result = call("transcribe", recording, word_times=True, chunking_strategy={"type": "server_vad"})
        assert (result.text, result.language, result.duration) == ("Hello there. 語", "de", 1)
        assert result.segments[0].words[1] == sayso.Word("there.", 0.8, 1.48)
    assert sayso.Progress(1, 1) in call("stream_transcript", CLIP)


def test_lists(call, guarded):
    assert [voice["id"] for voice in call("voices", "tts-1")] == VOICES
    assert call("models", url=f"{guarded.url}/v1/", api_key="first")[0]["id"] == "piper"
    assert call("status")["backends"][0]["device"] == "cuda:0"


def test_errors(call, guarded):
    with pytest.raises(sayso.SaysoError) as caught:
        call("speak", "a", speed=9)
    assert (caught.value.status, caught.value.param) == (400, "speed")
    assert caught.value.request_id
    with pytest.raises(sayso.SaysoError, match="API key"):
        call("status", url=guarded.url)
    with pytest.raises(sayso.SaysoError, match="Cannot reach"):
        call("models", url=f"127.0.0.1:{free_port()}")


@pytest.mark.parametrize("model", ["break-UNAVAILABLE", "truncate"])
def test_a_late_failure_raises(call, model):
    for method, given in (("speak", "One. Two."), ("transcribe", CLIP)):
        with pytest.raises(sayso.SaysoError, match=r"As scripted|before the end"):
            call(method, given, model=model)


def test_stored_voices(call, cloning):
    where = {"url": cloning.url, "api_key": "key"}
    voice = call("add_voice", "Client", CLIP, transcript="As typed.", **where)
    assert (voice["name"], voice["transcript"]) == ("Client", "As typed.")
    assert voice["id"] in [each["id"] for each in call("voices", "mimic", **where)]
    assert call("speak", "One.", model="mimic", voice="Client", **where)
    call("delete_voice", voice["id"], **where)
    for gone in (voice["id"], ".."):
        with pytest.raises(sayso.SaysoError) as caught:
            call("delete_voice", gone, **where)
        assert caught.value.code == "voice_not_found"


def test_word_times_readings_and_a_stand_in_voice(call):
    chunks = call("stream_speech", "One. Two.", model="fallback", word_times=True, response_format="pcm")
    assert chunks[1].words == (sayso.SpokenWord("Two.", 0.5, 1, 5, 4),)
    assert chunks[0].voice_fallback == FALLBACK
    sentence = sayso.ReadSentence("Hi.", "hˈaɪ", "en-us", VOICES[-1])
    assert call("reading", "Hi.", model="fallback") == sayso.Reading((sentence,), FALLBACK)


def test_subtitles_of_edited_segments(call):
    words = sayso.Word("Hello", 0, 0.5), sayso.Word("everybody.", 0.5, 1.5)
    segments = [sayso.Segment("Hello everybody.", 0, 1.5, words, speaker="Al")]
    assert call("subtitles", segments, max_line_chars=12).strip().endswith("\nAl: Hello\neverybody.")
    with pytest.raises(sayso.SaysoError, match="max_lines"):
        call("subtitles", segments, max_lines=0)
