import ctypes
import os

import numpy as np
import pytest

from sayso_backend.doctor import advice
from sayso_backend.engine.devices.binding import ABSENT_SYMBOLS, ggml, tolerating_absent_symbols
from sayso_backend.engine.devices.cores import usable_cores
from sayso_backend.engine.devices.device import cpu_features, find_device
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.writer import Writer
from sayso_backend.errors import DeviceError
from tests.support.servers import sayso


@pytest.mark.parametrize(
    "name", ["cpu_buffer_from_ptr", "cpu_buffer_type", "alloc_buffer", "sched_get_tensor_backend"]
)
def test_pointers_are_returned_whole(name):
    assert getattr(ggml, f"ggml_backend_{name}").restype is ctypes.c_void_p


def test_tensors_in_ram_and_in_our_files_start_on_cache_lines(tmp_path):
    assert ggml.ggml_backend_buft_get_alignment(find_device("cpu").buffer_type) == 64
    writer = Writer(tmp_path / "odd.gguf", "odd")
    for size in (1, 9, 3):
        writer.add(f"of {size}", np.ones(size, np.float32))
    writer.close()
    assert [tensor.start % 64 for tensor in ModelFile(tmp_path / "odd.gguf").tensors.values()] == [0, 0, 0]


def test_only_the_known_absent_symbols_are_tolerated_and_only_during_the_import():
    with tolerating_absent_symbols():
        library = ctypes.CDLL(None)
        for name in ABSENT_SYMBOLS:
            getattr(library, name).restype = None
        assert not hasattr(library, "ggml_no_such_function")
    assert not hasattr(ctypes.CDLL(None), ABSENT_SYMBOLS[0])


def test_make_builds_ggml_with_tinyblas():
    assert cpu_features()["llamafile"]
    report = sayso("doctor").stdout
    assert "tinyBLAS: on" in report
    assert "  cpu: " in report


def test_doctor_mends_a_slow_build_without_losing_its_gpu():
    features = dict.fromkeys(cpu_features(), False)
    fault, command = advice(features, {"avx2"}, ["cuda:0", "cpu"])
    assert "lacks tinyBLAS" in fault
    assert "does not use this CPU's avx2" in fault
    assert "CMAKE_ARGS='-DGGML_LLAMAFILE=ON -DGGML_CUDA=ON -DGGML_CUDA_GRAPHS=ON'" in command
    assert "--no-cache-dir ggml-python==0.0.45" in command


def test_an_unknown_device_is_named_with_the_known_ones():
    with pytest.raises(DeviceError, match=r"no device 'tpu:3'.*cpu"):
        find_device("tpu:3")


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"sys/fs/cgroup/cpu.max": "max 100000"}, 8),
        ({"sys/fs/cgroup/cpu.max": "250000 100000"}, 2),
        ({"sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        ({"proc/self/cgroup": "0::/pod/app", "sys/fs/cgroup/pod/cpu.max": "300000 100000"}, 3),
        (
            {"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "400000", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"},
            4,
        ),
        ({"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000"}, 8),
        (
            {
                f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": f"{n % 4},{n % 4 + 4}"
                for n in range(8)
            },
            4,
        ),
    ],
)
def test_threads_follow_physical_cores_and_a_containers_limit(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert usable_cores(tmp_path) == cores
