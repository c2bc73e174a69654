import pytest

from sayso_backend.engine.scheduler.batcher import Batcher
from tests.qwen3_tts.conftest import one_thread, tiny  # noqa: F401


@pytest.fixture
def batches(monkeypatch):
    """The number of requests in each shared step."""
    sizes, run = [], Batcher._run

    async def counted(batcher, steps):
        await run(batcher, steps)
        sizes.append(sum(step.outputs is not None for step in steps))

    monkeypatch.setattr(Batcher, "_run", counted)
    monkeypatch.setattr("sayso_backend.engine.leases._SLICE_SECONDS", 0)  # so that no clock orders the steps
    monkeypatch.setattr("sayso_backend.engine.scheduler.batcher._GATHER_SECONDS", 20)
    return sizes
