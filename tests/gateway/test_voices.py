"""Stored voices, in front of the scripted backend."""

import base64
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest

from sayso_gateway.voices.store import VoiceStore, new_voice
from tests.gateway.harness import gateway_process, refusal
from tests.gateway.media import CLIP, encoded, tone, wav


@pytest.fixture
def gateway(cloning):
    """With no voice stored, and none encoded."""
    shutil.rmtree(cloning.folder / "voices", ignore_errors=True)
    (cloning.folder / "edition").write_text("1")
    (cloning.folder / "encoded").write_text("")
    return cloning


def post(gateway, sample=CLIP, **fields):
    data = {"name": "Ours", "transcript": "Said.", **fields}
    return gateway.post("/v1/audio/voices", files={"audio_sample": ("upload", sample)}, data=data)


def add(gateway, sample=CLIP, **fields):
    return post(gateway, sample, **fields).raise_for_status().json()["id"]


def spoken_with(gateway, voice, model="mimic"):
    """The encoding that reached the backend."""
    request = gateway.backend_call(gateway.speak(model=model, voice=voice).raise_for_status())["request"]
    assert "voice" not in request
    return base64.b64decode(request["voice_encoding"]).decode()


def encodings(gateway):
    return (gateway.folder / "encoded").read_text().splitlines()


def stored(gateway, query="", **options):
    voices = gateway.get(f"/v1/audio/voices{query}", **options).json()["voices"]
    return {voice["id"]: voice for voice in voices if voice["id"].startswith("voice_")}


def test_the_sdk_stores_uses_and_deletes_a_voice(gateway):
    client = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="key", max_retries=0)
    sample = encoded("mp3", "libmp3lame", 44100, "stereo")
    voice = client.audio.voices.create(name="Ours", audio_sample=sample, consent="cons_1")
    assert (voice.object, voice.name, voice.type) == ("audio.voice", "Ours", "audio_sample")
    assert voice.transcript == "Hello there. 語"
    folder = gateway.folder / "voices" / voice.id
    assert (folder / "sample").read_bytes() == sample
    assert (
        json.loads((folder / "voice.json").read_text()).items() >= {"version": 1, "consent": "cons_1"}.items()
    )

    assert client.audio.speech.create(model="mimic", voice={"id": voice.id}, input="One.").content
    assert encodings(gateway) == ["mimic 1 44100 88200 Hello there. 語"]

    assert client.audio.voices.delete(voice.id).deleted
    assert list(folder.parent.iterdir()) == []
    refusal(gateway.speak(model="mimic", voice=voice.id), 400, "voice")
    with pytest.raises(openai.NotFoundError):
        client.audio.voices.delete(voice.id)


def test_a_voice_is_encoded_once_for_each_model_and_again_when_refused(gateway):
    voice = add(gateway)
    with ThreadPoolExecutor(3) as threads:
        used = set(threads.map(lambda name: spoken_with(gateway, name), [voice, {"id": voice}, "Ours"]))
    assert used == {"mimic 1 16000 16000 Said."}
    assert spoken_with(gateway, voice, "parrot").startswith("parrot 1")
    assert len(encodings(gateway)) == 2

    (gateway.folder / "edition").write_text("2")
    assert spoken_with(gateway, voice) == spoken_with(gateway, voice) == "mimic 2 16000 16000 Said."
    assert len(encodings(gateway)) == 3

    refusal(gateway.speak(model="fussy", voice=voice), 400, "voice")
    assert len(encodings(gateway)) == 5
    assert "piper cannot" in refusal(gateway.speak(voice=voice), 400, "voice")["message"]


def test_names(gateway):
    add(gateway, name="alloy")
    assert gateway.backend_call(gateway.speak(model="mimic", voice="alloy"))["request"]["voice"] == "alloy"
    add(gateway, name="../Zoe\u0308", transcript="Decomposed.")
    assert spoken_with(gateway, "../Zo\xeb").endswith("Decomposed.")
    first, second = add(gateway), add(gateway)
    message = refusal(gateway.speak(model="mimic", voice="Ours"), 400, "voice")["message"]
    assert first in message
    assert second in message
    gateway.delete(f"/v1/audio/voices/{first}").raise_for_status()
    assert spoken_with(gateway, "Ours")


def test_the_list_shows_stored_voices_only_with_the_key(gateway):
    voice = add(gateway)
    assert stored(gateway)[voice]["models"] == ["mimic", "parrot", "fussy"]
    assert stored(gateway, "?model=parrot")[voice]["name"] == "Ours"
    assert not stored(gateway, "?model=tts-1")
    for key in ("", "Bearer wrong"):
        headers = {"authorization": key}
        assert not stored(gateway, headers=headers)
        assert not stored(gateway, "?model=mimic", headers=headers)
        refusal(gateway.post("/v1/audio/voices", headers=headers), 401)
        refusal(gateway.delete(f"/v1/audio/voices/{voice}", headers=headers), 401)


def test_the_longest_sample_at_a_high_rate_fits_a_message(gateway):
    voice = add(gateway, wav(tone(40, 96000), rate=96000))
    assert spoken_with(gateway, voice) == "mimic 1 48000 1920000 Said."


@pytest.mark.parametrize(
    ("sample", "fields", "param"),
    [
        (b"not audio", {}, "audio_sample"),
        (b"", {}, "audio_sample"),
        (wav(tone(0.9)), {}, "audio_sample"),
        (wav(tone(41)), {}, "audio_sample"),
        (CLIP, {"name": " "}, "name"),
        (CLIP, {"name": "a\x1b[2Jb"}, "name"),
        (CLIP, {"name": "voice_" + "0" * 24}, "name"),
        (CLIP, {"type": "prompt"}, "type"),
    ],
    ids=range(8),
)
def test_a_refused_voice_leaves_nothing(gateway, sample, fields, param):
    refusal(post(gateway, sample, **fields), 400, param)
    assert not (gateway.folder / "voices").exists()


def test_a_voice_without_a_sample_speaks_only_with_its_model(gateway):
    voice = new_voice("Imported", only_model="mimic")
    VoiceStore(gateway.folder / "voices").add(voice, b"mimic 1 imported")
    assert spoken_with(gateway, "Imported") == "mimic 1 imported"
    assert stored(gateway)[voice.id]["models"] == ["mimic"]
    refusal(gateway.speak(model="parrot", voice=voice.id), 400, "voice")
    (gateway.folder / "edition").write_text("2")
    refusal(gateway.speak(model="mimic", voice=voice.id), 400, "voice")
    assert not encodings(gateway)


def test_a_voice_of_a_later_version_is_refused_alone(gateway):
    later, good = add(gateway), add(gateway, name="Good")
    record = gateway.folder / "voices" / later / "voice.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": 2}))
    assert list(stored(gateway)) == [good]
    assert "later version" in refusal(gateway.speak(model="mimic", voice=later), 500, "voice")["message"]


def test_gateways_share_a_folder(gateway):
    with gateway_process(gateway.folder, [gateway.backend_port]) as other:
        assert not stored(other)
        voice = add(gateway)
        assert spoken_with(other, "Ours") == spoken_with(gateway, "Ours")
        assert len(encodings(gateway)) == 1
        other.delete(f"/v1/audio/voices/{voice}").raise_for_status()
        assert not stored(gateway)


KILLED_AT_A_FLUSH = """
import itertools, os, pathlib, signal, sys
from sayso_gateway.voices.store import VoiceStore, new_voice
flushes = itertools.count(1)
os.fsync = lambda _: next(flushes) == int(sys.argv[2]) and os.kill(os.getpid(), signal.SIGKILL)
store, voice = VoiceStore(pathlib.Path(sys.argv[1])), new_voice("Cut")
store.add(voice, b"sample")
store.keep_encoding(voice, "mimic", b"encoding")
"""


def test_a_kill_during_a_write_leaves_a_whole_voice_or_none(tmp_path):
    store, counts = VoiceStore(tmp_path), []
    for flush in range(1, 6):
        done = subprocess.run([sys.executable, "-c", KILLED_AT_A_FLUSH, tmp_path, str(flush)])
        assert done.returncode == -signal.SIGKILL
        counts.append(len(store.all()))
    assert counts == [0, 0, 0, 1, 2]
    assert {(store.sample(voice), store.encoding(voice, "mimic")) for voice in store.all()} == {
        (b"sample", b"")
    }

    young, *old = tmp_path.glob(".partial-*")
    for path in old:
        os.utime(path, (0, 0))
    store.add(new_voice("Next"), b"sample")
    assert old
    assert list(tmp_path.glob(".partial-*")) == [young]


@pytest.mark.parametrize("kind", ["silence", "hiss", "hum"])
def test_a_sample_with_no_speech_is_refused(gateway, kind):
    hiss = np.random.default_rng(0).normal(0, 0.01, 80_000)
    sample = wav({"silence": 0 * hiss, "hiss": hiss, "hum": tone(5, hertz=50) / 10}[kind])
    for transcript in ("", "Said."):
        assert (
            "no speech"
            in refusal(post(gateway, sample, transcript=transcript), 400, "audio_sample")["message"]
        )
    assert not list(gateway.folder.glob("voices/*"))


def test_faint_speech_is_stored(gateway, server):
    samples, rate = server.speak("Good morning to you.", seed=0)
    assert add(gateway, wav(samples / 100, rate=rate))
