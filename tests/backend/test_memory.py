"""The memory settings, on real backends with trained models. `cpu-copy` stands in for a GPU."""

import ctypes
import math
import mmap
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

from sayso_proto.v1 import speech_pb2 as pb
from tests.support.processes import eventually
from tests.support.servers import memory, sayso, started
from tests.support.speech import SENTENCES

VOICE = "piper/en_US-ljspeech-medium"
TWENTY = " ".join(["It is late.", "Go home now."] * 10)
ONE_PHASE = 68_000_000  # room for any one group of Piper or Whisper tiny, and for no two


def copying(home, *flags):
    return started("backend", home, "--device", "cpu-copy", *flags)


def loads(backend):
    return {name.partition(":")[2]: group.loads for name, group in backend.groups().items()}


def mapped_model_bytes(backend):
    maps = (each for process in backend.processes() for each in process.memory_maps())
    return sum(each.rss for each in maps if each.path.endswith(".gguf"))


def resident_bytes(backend):
    """Weights count whether they are mapped or packed for the CPU kernels."""
    return sum(memory(process, "VmRSS") for process in backend.processes())


@pytest.fixture(scope="module")
def spoken(server):
    """Three windows' worth of speech, and what the default server makes of it."""
    samples, rate = server.speak(SENTENCES[2], voice="ash", seed=0, sample_rate=16000)
    samples = np.tile(np.pad(samples, (0, 3 * rate)), 3)
    return samples, server.hear(samples, rate), server.speak(TWENTY, seed=0)[0]


def test_weights_are_untouched_at_start_and_given_back_after_use(home):
    with started("backend", home, "--keep-warm", 5) as backend:
        assert (backend.status().models, mapped_model_bytes(backend)) == ([], 0)
        backend.speak("Hello.")
        in_use = resident_bytes(backend)
        assert {(group.state, group.device) for group in backend.groups().values()} == {("idle", "cpu")}
        assert all(group.resident_bytes >= group.weight_bytes > 0 for group in backend.groups().values())
        eventually(lambda: all(group.state == "absent" for group in backend.groups().values()))
        eventually(lambda: resident_bytes(backend) < in_use - 25e6)
        assert mapped_model_bytes(backend) < 7e6
        assert [(group.resident_bytes, group.evictions) for group in backend.groups().values()] == [
            (0, 1)
        ] * 2
        assert re.search(
            r"synthesize piper\S+ done .* load=\d+ms prefill=\d+ms first_audio=\d+ms total=\d+ms",
            backend.log(),
        )


def test_a_request_of_many_segments_loads_each_group_once(home, spoken):
    samples, text, speech = spoken
    with copying(home, "--keep-warm", 0) as backend:
        np.testing.assert_array_equal(backend.speak(TWENTY, seed=0)[0], speech)
        assert backend.hear(samples, 16000) == text
        assert loads(backend) == {"text_encoder": 1, "vocoder": 1, "encoder": 1, "decoder": 1}
        assert backend.status().used_bytes == 0


def test_under_a_budget_for_one_phase_segments_share_swaps_and_results_are_the_same(home, spoken):
    samples, text, speech = spoken
    with copying(home, "--vram-budget", ONE_PHASE) as backend, ThreadPoolExecutor() as pool:
        np.testing.assert_array_equal(backend.speak(TWENTY, seed=0)[0], speech)
        assert backend.hear(samples, 16000, languages=["en"]) == text  # finding it would take one more swap
        assert loads(backend) == {"text_encoder": 2, "vocoder": 2, "encoder": 2, "decoder": 2}

        talking, listening = (
            pool.submit(backend.speak, TWENTY, seed=0),
            pool.submit(backend.hear, samples, 16000),
        )
        while not (talking.done() and listening.done()):
            groups = backend.groups().values()
            assert sum(group.resident_bytes + group.working_bytes for group in groups) <= ONE_PHASE
            assert {group.device for group in groups} == {"cpu-copy"}
            time.sleep(0.02)
        np.testing.assert_array_equal(talking.result()[0], speech)
        assert listening.result() == text


def test_a_listener_who_stalls_keeps_nobody_out_and_loses_nothing(home, spoken):
    samples, text, _ = spoken
    with copying(home, "--vram-budget", ONE_PHASE) as backend:
        request = pb.SynthesizeRequest(model="piper", text=TWENTY, sample_rate=192000)
        next(stalled := backend.stub.Synthesize(request))
        eventually(lambda: backend.groups()[f"{VOICE}:vocoder"].state == "held")
        assert backend.hear(samples, 16000) == text
        assert "synthesize" not in backend.log()
        assert list(stalled)[-1].done.seconds > 15


def test_placement_is_reported_with_its_reason(home, spoken):
    samples, text, _ = spoken
    with copying(home, "--gpu-layers", 2, "--cpu-groups", "text_encoder", "--vram-budget", "35MB") as backend:
        assert backend.hear(samples, 16000) == text
        backend.speak("Hello.")
        groups = backend.groups()
    encoder, text_encoder, vocoder = (
        groups["whisper-tiny:encoder"],
        groups[f"{VOICE}:text_encoder"],
        groups[f"{VOICE}:vocoder"],
    )
    assert (encoder.device, encoder.note) == ("cpu-copy+cpu", "--gpu-layers keeps layers 2 and up on the CPU")
    assert (text_encoder.device, text_encoder.note) == ("cpu", "the settings keep it on the CPU")
    assert vocoder.device == "cpu"
    assert "the budget has room for 35 MB" in vocoder.note


def test_a_pinned_model_is_loaded_at_start_kept_and_brought_back_after_a_crash(home):
    with copying(home, "--pin", "piper", "--keep-warm", 0, "--hot-swap") as backend:
        assert [group.state for group in backend.groups().values()] == ["idle", "idle"]
        backend.hear(*backend.speak("Hello there."))
        assert [group.state for group in backend.groups().values()] == ["idle", "idle", "absent", "absent"]
        assert loads(backend)["vocoder"] == 1
        psutil.Process(backend.status().worker_pid).kill()
        eventually(lambda: loads(backend)["vocoder"] == 2)


def test_without_swapping_a_model_stays(home):
    with copying(home, "--no-vram-swap", "--keep-warm", 0) as backend:
        assert not backend.groups()
        backend.speak("Hello."), backend.speak("Hello.")
        assert [(group.state, group.loads) for group in backend.groups().values()] == [("idle", 1)] * 2


def is_cached(path):
    """Whether most of a file is in the page cache. Asking with a read would bring it in."""
    mapped = np.memmap(path, mode="r")
    pages = np.zeros(math.ceil(mapped.size / mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mincore(mapped.ctypes, ctypes.c_size_t(mapped.size), pages.ctypes) == 0
    return (pages & 1).mean() > 0.5


def test_hot_swap_retires_the_worker_and_the_page_cache_and_fails_no_call(home, tmp_path):
    (model := tmp_path / "voice.gguf").write_bytes(
        (home / "models/en_US-ljspeech-medium.auto.gguf").read_bytes()
    )
    os.sync()
    with copying(tmp_path, "--models", f"own={model}", "--hot-swap", "--keep-warm", 0) as backend:
        for pause in (0, 0.001, 0.003, 0.01, 0.03):
            assert backend.speak("Hello.", "own")[0].any()
            time.sleep(pause)
        eventually(lambda: len(backend.processes()) == 1)
        assert (backend.status().worker_pid, loads(backend)["vocoder"]) == (0, 5)
    if _filesystem(model) == "tmpfs":
        pytest.skip("the temporary folder is in memory, so there is no page cache to drop")
    assert not is_cached(model)
    with copying(tmp_path, "--models", f"own={model}"):
        eventually(lambda: is_cached(model))


def _filesystem(path):
    mounts = (each for each in psutil.disk_partitions(all=True) if Path(path).is_relative_to(each.mountpoint))
    return max(mounts, key=lambda each: len(each.mountpoint)).fstype


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--device", "cuda:9"], "no device 'cuda:9'"),
        (["--pin", "nothing"], "no model 'nothing'"),
        (["--vram-budget", "lots"], "--vram-budget"),
        (["--models", "own=/no/such.gguf"], "no such file"),
    ],
)
def test_a_bad_setting_stops_the_start_with_one_line(home, flags, words):
    done = sayso("backend", "--home", home, "--port", 0, *flags, check=False)
    assert done.returncode
    assert words in done.stderr
    assert "Traceback" not in done.stderr


def test_a_misspelt_group_is_named(home):
    with copying(home, "--cpu-groups", "vocodor") as backend:
        backend.speak("Hello.")
        assert "'vocodor'" in backend.log()
