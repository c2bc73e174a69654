"""A damaged model's file is named, and one that is replaced is never half used."""

import shutil

import grpc
import pytest

from sayso_backend.engine.files import checksum
from sayso_backend.store.integrity import Integrity
from sayso_proto.v1 import speech_pb2 as pb
from tests.support.servers import started

LJSPEECH, JOHN = (f"models/en_US-{name}-medium.auto.gguf" for name in ("ljspeech", "john"))


def without_checksum(data):
    """As files were converted before they carried one."""
    return data.replace(checksum.CHECKSUM_KEY.encode(), b"sayso.whatever", 1)


def zeroed(data, start, end):
    start, end = int(len(data) * start), int(len(data) * end)
    return data[:start] + bytes(end - start) + data[end:]


DAMAGE = {
    "the second half is zeros": lambda data: zeroed(data, 0.5, 1),
    "one bit is flipped": lambda data: data[:9_000_000] + bytes([data[9_000_000] ^ 1]) + data[9_000_001:],
    "a key is changed": lambda data: data.replace(b"sayso.format_version", b"sayso.format_versioN", 1),
    "no checksum, and the second half is zeros": lambda data: zeroed(without_checksum(data), 0.5, 1),
    "no checksum, and a hole": lambda data: zeroed(without_checksum(data), 0.3, 0.35),
}


@pytest.fixture(scope="module")
def backend(tmp_path_factory, home):
    """Its `piper` is a copy, at `backend.file`."""
    folder = tmp_path_factory.mktemp("damage")
    (folder / "models").mkdir()
    with started("backend", folder) as backend:
        backend.file = folder / LJSPEECH
        yield backend


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_named(backend, home, kind):
    backend.file.write_bytes(DAMAGE[kind]((home / LJSPEECH).read_bytes()))
    with pytest.raises(grpc.RpcError, match=f"{backend.file}: it is damaged") as caught:
        backend.speak("Hello.")
    assert ("sayso-code", "model_unusable") in caught.value.trailing_metadata()


def test_a_file_with_no_checksum_still_opens(backend, home):
    backend.file.write_bytes(without_checksum((home / LJSPEECH).read_bytes()))
    assert backend.speak("Hello.")[0].any()


def test_a_model_that_is_copied_over_one_in_use_is_reopened(backend, home, server):
    for voice, file in (("alloy", LJSPEECH), ("ash", JOHN), ("alloy", LJSPEECH)):
        shutil.copyfile(home / file, backend.file)
        expected = server.speak("Hello there.", voice=voice, seed=0)[0]
        assert backend.speak("Hello there.", seed=0)[0].tolist() == expected.tolist()


def test_a_call_fails_if_its_file_is_overwritten_meanwhile(backend, home):
    shutil.copyfile(home / LJSPEECH, backend.file)
    replies = backend.stub.Synthesize(pb.SynthesizeRequest(model="piper", text="On and on. " * 2000))
    next(replies)
    with backend.file.open("rb+") as file:
        file.write((home / JOHN).read_bytes())
    with pytest.raises(grpc.RpcError, match="overwritten during this call") as caught:
        list(replies)
    assert caught.value.code() == grpc.StatusCode.UNAVAILABLE


def test_a_file_that_has_passed_is_not_read_at_the_next_start(tmp_path, home, monkeypatch):
    file, reads, real = shutil.copyfile(home / JOHN, tmp_path / "voice.gguf"), [], checksum.checksum
    monkeypatch.setattr(checksum, "checksum", lambda *arguments: reads.append(1) or real(*arguments))
    for _ in range(3):
        Integrity(tmp_path).check(file)
    assert len(reads) == 1
