import shutil

import pytest

from tests.qwen3_tts.checkpoint import TINY
from tests.qwen3_tts.conftest import one_thread  # noqa: F401
from tests.qwen3_tts.support import make_model
from tests.s2_pro.weights import write_model


@pytest.fixture(scope="session")
def voice_models(tmp_path_factory):
    """The files of tiny random models that clone voices."""
    return {
        "qwen": make_model(tmp_path_factory.mktemp("qwen"), TINY, max_new_tokens=4),
        "s2": write_model(tmp_path_factory.mktemp("s2")),
    }


@pytest.fixture
def own_file(voice_models, tmp_path):
    """A model's file that the test may replace."""
    return shutil.copy(voice_models["qwen"], tmp_path / "model.gguf")
