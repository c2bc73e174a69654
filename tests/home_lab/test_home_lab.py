"""Wyoming through its own library, and Bazarr's requests through the library that Bazarr uses."""

import asyncio
import re
import socket
from contextlib import ExitStack

import numpy as np
import pytest
import requests
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.error import Error
from wyoming.event import Event, read_event
from wyoming.info import Describe, Info
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop, SynthesizeVoice

from sayso_gateway.wyoming.port import MAX_CONNECTIONS
from tests.support.servers import sayso


def converse(lab, *steps):
    """Sends each message. A string instead waits for an event of that type. Returns all that came."""

    async def run():
        events = []
        async with asyncio.timeout(120), AsyncTcpClient("127.0.0.1", lab.wyoming_port) as client:
            for step in steps:
                if not isinstance(step, str):
                    await client.write_event(step if isinstance(step, Event) else step.event())
                while isinstance(step, str) and not (events and events[-1].type == step):
                    events.append(await client.read_event())
                    assert events[-1], events[-2:]
        return events

    return asyncio.run(run())


def kinds(events):
    return list(dict.fromkeys(event.type for event in events))


def heard(lab, events):
    chunks = [AudioChunk.from_event(event) for event in events if AudioChunk.is_type(event.type)]
    samples = np.frombuffer(b"".join(chunk.audio for chunk in chunks), "<i2") / 32768
    return lab.hear(samples, chunks[0].rate, languages=["en"]).lower()


def test_wyoming_describes_voices_and_recognisers_with_their_languages(lab):
    info = Info.from_event(*converse(lab, Event("unheard-of"), Describe(), "info"))
    [speaker], [listener] = info.tts, info.asr
    voices = {voice.name: voice for voice in speaker.voices}
    assert voices["en_US-ljspeech-medium"].languages == ["en-US"]
    assert "kokoro/af_heart" in voices
    assert speaker.supports_synthesize_streaming
    assert listener.models[0].name == "whisper-tiny"
    assert {"en", "de", "ja"} <= set(listener.models[0].languages)


def test_wyoming_speaks_a_text(lab):
    voice = SynthesizeVoice("piper/en_US-ljspeech-medium")
    events = converse(lab, Synthesize("The window is open.", voice), "audio-stop")
    assert kinds(events) == ["audio-start", "audio-chunk", "audio-stop"]
    assert "open" in heard(lab, events)


def test_wyoming_speaks_chunks_as_they_come_and_only_once(lab):
    first, rest = "The window is open. The ga", "rden is wet."
    steps = [SynthesizeStart(), SynthesizeChunk(first), "audio-chunk", SynthesizeChunk(rest)]
    events = converse(lab, *steps, Synthesize(first + rest), SynthesizeStop(), "synthesize-stopped")
    assert kinds(events) == ["audio-start", "audio-chunk", "audio-stop", "synthesize-stopped"]
    assert re.findall("open|garden", heard(lab, events)) == ["open", "garden"]


@pytest.mark.parametrize(("rate", "width", "channels"), [(16000, 2, 1), (48000, 4, 2)])
def test_wyoming_transcribes(lab, command, rate, width, channels):
    samples = np.repeat(command, channels * rate // 16000).astype(f"<i{width}") << 8 * (width - 2)
    pcm = samples.tobytes()
    chunks = [AudioChunk(rate, width, channels, pcm[at : at + 2001]) for at in range(0, len(pcm), 2001)]
    opening = [Transcribe(language="en-GB"), AudioStart(rate, width, channels)]
    events = converse(lab, *opening, *chunks, AudioStop(), "transcript-stop")
    assert kinds(events) == ["transcript-start", "transcript-chunk", "transcript", "transcript-stop"]
    assert "kitchen light" in Transcript.from_event(events[-2]).text.lower()


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([Synthesize("Hello.", SynthesizeVoice("nobody"))], "nobody"),
        ([SynthesizeStart(), SynthesizeChunk("a" * 201)], "--max-text-chars"),
        ([Event("synthesize", {"text": 5})], "`text`"),
        (
            [
                Transcribe(name="nothing"),
                AudioStart(16000, 2, 1),
                *[AudioChunk(16000, 2, 1, bytes(9999))] * 99,
            ],
            "nothing",
        ),
        ([AudioStart(1, 2, 1)], "`rate`"),
        ([AudioStart(16000, 2, 1), AudioChunk(8000, 2, 1, b"ab")], "must not change"),
    ],
)
def test_wyoming_names_the_cause_of_a_failure(lab, steps, cause):
    assert cause in Error.from_event(converse(lab, *steps, "error")[-1]).text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"type": "audio-chunk", "payload_length": 9000000000}\n', "over the limit"),
        (b"POST / HTTP/1.1\r\n", "not a Wyoming event"),
        (b'{"type": []}\n', "not a Wyoming event"),
    ],
)
def test_wyoming_refuses_what_is_no_event(lab, line, cause):
    with (
        socket.create_connection(("127.0.0.1", lab.wyoming_port), 30) as client,
        client.makefile("rb") as replies,
    ):
        client.sendall(line)
        assert cause in read_event(replies).data["text"]
        assert replies.read() == b""


def test_idle_wyoming_connections_give_way(lab):
    with ExitStack() as stack:
        address = "127.0.0.1", lab.wyoming_port
        idle = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(MAX_CONNECTIONS)]
        assert kinds(converse(lab, Describe(), "info")) == ["info"]
        assert idle[0].recv(1) == b""


def test_a_key_does_not_excuse_wyoming_beyond_loopback(lab, tmp_path):
    flags = ["--host", "0.0.0.0", "--port", 0, "--api-key", "key", "--wyoming-port", 0, "--home", tmp_path]
    done = sayso("gateway", "--backend", lab.address, *flags, check=False)
    assert done.returncode == 2
    assert "--allow-unauthenticated" in done.stderr


def bazarr(server, route, pcm, key="key", **query):
    with requests.Session() as session:
        session.trust_env = False
        return session.post(
            server.url.replace("//", f"//sayso:{key}@") + route,
            params={**query, "encode": "false", "video_file": {None}},
            files={"audio_file": pcm},
            timeout=(5, 120),
        )


@pytest.mark.parametrize("task", ["transcribe", "translate"])
def test_bazarr_gets_subtitles(lab, command, task):
    pcm = bytes(2 * 16000 * 3) + command.tobytes()
    reply = bazarr(lab, "/asr", pcm, task=task, language="en", output="srt")
    cue = re.match(r"1\n00:00:(\d\d),(\d+) --> .*\n(.*)\n", reply.content.decode())
    assert float(f"{cue[1]}.{cue[2]}") == pytest.approx(3, abs=0.6)
    assert "kitchen" in cue[3].lower()


def test_bazarr_learns_the_language_of_speech_that_starts_late(lab, command):
    silence = bytes(2 * 16000 * 35)
    found = bazarr(lab, "/detect-language", silence + command.tobytes()).json()
    assert (found["detected_language"], found["language_code"]) == ("english", "en")
    assert bazarr(lab, "/detect-language", silence[:32000]).json() == {}


def test_bazarr_needs_the_flag_and_the_key(lab, server):
    assert bazarr(server, "/asr", b"00").status_code == 404
    assert bazarr(lab, "/asr", b"00", key="wrong").status_code == 401
    assert bazarr(lab, "/asr", b"00", output="tsv").json()["error"]["param"] == "output"
