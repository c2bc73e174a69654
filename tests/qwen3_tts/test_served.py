"""Tiny random models behind a real server. What they say is noise; how it is served is real."""

import io
import re
import wave

import grpc
import numpy as np
import openai
import pytest

from sayso_backend.store.registry import ModelRegistry
from sayso_proto.v1 import speech_pb2 as pb
from tests.qwen3_tts.cases import TRANSCRIPT, sample
from tests.qwen3_tts.checkpoint import eager_to_end, write_checkpoint
from tests.support.processes import eventually
from tests.support.servers import started


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """From the maker's folders, which the server converts."""
    home = tmp_path_factory.mktemp("qwen")
    write_checkpoint(home / "base", change=eager_to_end)
    for kind in ("custom_voice", "voice_design"):
        write_checkpoint(home / kind, kind=kind, max_new_tokens=6)
    models = ",".join(f"{kind}={home / kind}" for kind in ("base", "custom_voice", "voice_design"))
    with started("serve", home, "--models", models, "--threads", 1, "--keep-warm", 0) as server:
        yield server


def wav(samples):
    with wave.open(data := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 24000, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    return "sample.wav", data.getvalue(), "audio/wav"


def prompts(server, model, count):
    lines = rf"synthesize {model} done .*prompt=(\w+)"
    return eventually(lambda: len(found := re.findall(lines, server.log())) >= count and found)


def test_a_cloned_voice_through_the_openai_sdk(served):
    def create(name, seed):
        form = {"name": name, "transcript": TRANSCRIPT}
        options = {"headers": {"Content-Type": "multipart/form-data"}}
        files = [("audio_sample", wav(sample(seed=seed)))]
        return served.openai.post("/audio/voices", cast_to=object, body=form, files=files, options=options)[
            "id"
        ]

    def say(voice):
        return served.openai.audio.speech.create(
            model="base",
            voice={"id": voice},
            input="Hello there.",
            response_format="pcm",
            extra_body={"seed": 3},
        ).content

    one, other = create("one", 1), create("other", 2)
    first, again, different = say(one), say(one), say(other)
    assert len(first) == 2 * 1920 * 2
    assert first == again != different
    assert prompts(served, "base", 3) == ["computed", "cached", "computed"]
    with pytest.raises(openai.BadRequestError, match="clon"):
        served.openai.audio.speech.create(model="custom_voice", voice={"id": one}, input="Hello.")


def test_speakers_instructions_and_the_report_of_a_cut(served):
    def say(**fields):
        return served.speak("Hello.", "custom_voice", seed=1, **fields)[0]

    assert np.array_equal(say(), say(voice="Serena"))
    assert not np.array_equal(say(), say(voice="eric"))
    assert not np.array_equal(say(), say(instructions="Shout."))
    before = served.groups()["custom_voice:talker"].loads
    *_, last = served.stub.Synthesize(
        pb.SynthesizeRequest(model="custom_voice", text="One. Two. Three.", seed=1)
    )
    assert (last.done.output_tokens, last.done.cut_segments) == (18, 3)
    assert served.groups()["custom_voice:talker"].loads == before + 1  # held from one sentence to the next
    assert "ran away, and was cut, in 3 segment(s)" in served.log()


def test_a_designed_voice_keeps_its_sentences_together(served):
    request = pb.SynthesizeRequest(
        model="voice_design", text="One. Two. Three.", instructions="A child.", seed=1
    )
    *_, last = served.stub.Synthesize(request)
    assert last.done.output_tokens == 6


@pytest.mark.parametrize(
    ("fields", "param", "message"),
    [
        ({"voice": "nobody"}, "voice", "serena, eric"),
        ({"language": "sw"}, "language", "en, zh"),
        ({"instructions": "你" * 200}, "instructions", "limit is 512"),
    ],
)
def test_refusals(served, fields, param, message):
    with pytest.raises(grpc.RpcError, match=message) as refusal:
        served.speak("Hello.", "custom_voice", **fields)
    assert dict(refusal.value.trailing_metadata())["sayso-param"] == param


def test_the_catalogue_names_the_published_files(tmp_path):
    registry = ModelRegistry(tmp_path, "auto", {})
    choice = registry.choose("qwen3-tts-1.7b-customvoice-q4_k_m", "onyx")
    files = ["qwen-talker-1.7b-customvoice-Q4_K_M.gguf", "qwen-tokenizer-12hz-Q4_K_M.gguf"]
    assert ([registry.path(source).name for source in choice.files], choice.speaker) == (files, "uncle_fu")
    assert len(registry.named("qwen3-tts-0.6b-customvoice")) == 6
    assert registry.abilities(choice.entry) == ["synthesis"]
    assert registry.abilities(registry.entry("qwen3-tts-0.6b-base")) == ["synthesis", "cloning"]
