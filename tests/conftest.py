import gc
import os
import shutil
from pathlib import Path

import pytest

from tests.support import kokoro
from tests.support.conversions import converted
from tests.support.servers import sayso, started
from tests.support.speech import librivox_clips, read_clips

ROOT = Path(__file__).parent.parent

# As in a worker: idle threads must not spin on cores that the servers under test need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("GOMP_SPINCOUNT", "10000")


def pytest_configure(config):
    """Each of xdist's workers keeps to cores of its own, and so do the servers that it starts."""
    if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
        cores, count = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
        os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) % count :: count] or cores)


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """An engine collects garbage when it comes to rest, which is slow with transformers imported."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """A SAYSO_HOME with trained models, converted by the code under test."""
    made = converted(
        "home", lambda home: sayso("pull", "--home", home, "whisper-tiny", "whisper-base", "piper")
    )
    return shutil.copytree(made, tmp_path_factory.mktemp("home"), dirs_exist_ok=True)


@pytest.fixture(scope="session")
def kokoro_home(home):
    return shutil.copytree(converted("kokoro", kokoro.install), home, dirs_exist_ok=True)


@pytest.fixture(scope="session")
def server(home):
    """`sayso serve` with the default settings, but for a seed: not every client can give one."""
    with started("serve", home, "--seed", 1) as running:
        yield running


@pytest.fixture(scope="session")
def clips():
    """Real speech with transcripts, which is not part of the repository."""
    folder = Path(os.environ.get("SAYSO_TEST_SPEECH", ROOT.parent / "shared" / "speech"))
    if not (folder / "transcripts.tsv").exists():
        return librivox_clips()
    return read_clips(folder)
