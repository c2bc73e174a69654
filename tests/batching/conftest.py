import pytest

from sayso_backend.engine.scheduler.batcher import Batcher
from tests.qwen3_tts.conftest import one_thread, tiny  # noqa: F401


@pytest.fixture
def batches(monkeypatch):
    """The number of calls in each batch."""
    sizes, complete = [], Batcher._complete

    async def counted(batcher, batch):
        if is_done := await complete(batcher, batch):
            sizes.append(len(batch))
        return is_done

    monkeypatch.setattr(Batcher, "_complete", counted)
    return sizes
