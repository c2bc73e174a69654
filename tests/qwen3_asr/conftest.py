import pytest

from tests.qwen3_asr.checkpoint import TINY, paced, write_checkpoint
from tests.qwen3_asr.support import RATE, converted
from tests.qwen3_tts.conftest import one_thread  # noqa: F401


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The F32 file of a tiny random model, with its checkpoint beside it."""
    return converted(write_checkpoint(tmp_path_factory.mktemp("tiny")))


@pytest.fixture(scope="session")
def steady(tmp_path_factory):
    """One that writes RATE words for each second, and then ends."""
    return converted(write_checkpoint(tmp_path_factory.mktemp("steady"), change=paced(TINY, RATE)))
