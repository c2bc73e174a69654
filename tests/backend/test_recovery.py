"""What has failed once is tried again, and a supervisor can drain the backend without a signal."""

import asyncio
import shutil
import sys

import psutil
import pytest

from sayso_backend.errors import Unavailable
from sayso_backend.service.front.downloads import Downloads
from sayso_backend.store.draft_models import DraftModels
from sayso_backend.store.registry import ModelRegistry
from sayso_proto.v1 import speech_pb2 as pb
from tests.support.processes import eventually
from tests.support.servers import started
from tests.support.speech import checkpoint


def test_a_download_that_could_not_be_started_is_tried_again(tmp_path, monkeypatch):
    registry = ModelRegistry(tmp_path, "f16", {"mine": str(checkpoint("openai/whisper-tiny"))})
    downloads, choice = Downloads(registry, DraftModels(registry, [])), registry.choose("mine")

    async def twice():
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", str(tmp_path / "no python"))
            with pytest.raises(Unavailable, match="could not be started"):
                await downloads.job("transcribe", choice)
        await downloads.job("transcribe", choice)

    asyncio.run(twice())
    assert registry.has(*choice.sources)


def test_a_failed_pin_is_tried_again_and_stopping_lets_a_call_finish(tmp_path, home):
    file, aside = tmp_path / "mine.gguf", tmp_path / "aside"
    shutil.copy(home / "models/whisper-tiny.auto.gguf", file)
    with started("serve", home, "--models", f"mine={file}", "--pin", "mine") as server:
        file.rename(aside)
        psutil.Process(server.status().worker_pid).kill()
        eventually(lambda: "trying again" in server.log())
        assert server.speak("The others are served meanwhile.")[0].any()
        aside.rename(file)
        eventually(
            lambda: any(group.resident_bytes for name, group in server.groups().items() if "mine" in name)
        )

        def requests():
            yield pb.TranscribeRequest(settings=pb.TranscribeSettings(model="mine"))
            eventually(lambda: "draining 1 requests" in server.log())
            yield pb.TranscribeRequest(audio=pb.Audio(pcm=bytes(32000), sample_rate=16000))

        replies = server.stub.Transcribe(requests())
        assert next(replies).HasField("admitted")
        server.process.terminate()  # which closes the backend's stdin
        assert list(replies)[-1].HasField("done")
        assert server.process.wait(30) == 0
