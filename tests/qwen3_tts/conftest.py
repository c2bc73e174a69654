from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.qwen3_tts.cases import CASES
from tests.qwen3_tts.support import make_model


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Threads would spend a tiny model's time waiting for each other."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sayso_backend.engine.devices.device.usable_cores", lambda: 1)
        yield


@pytest.fixture(scope="session")
def recorded():
    return dict(np.load(Path(__file__).with_name("recorded.npz")))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The file of a tiny random model of one kind. Its checkpoint is in the same folder."""
    sizes = {case.kind: case.sizes for case in CASES.values()}
    return cache(lambda kind="base": make_model(tmp_path_factory.mktemp(kind), sizes[kind], kind))
