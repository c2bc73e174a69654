"""When a worker opens and closes its models."""

import asyncio
import gc
import threading
import weakref

import pytest

from sayso_backend.engine.model_file import ModelFile
from sayso_backend.errors import ModelFileError
from sayso_backend.service.worker import open_models
from tests.worker.support import Worker, replace_file

SOON = 0.01  # timers fire in order, so one that is set for later shows that these have had their turn


async def opened(worker, path, **job):
    async with worker.use(path, **job) as model:
        return model


def test_an_unused_model_is_closed_and_opens_again(own_file, tmp_path):
    async def main():
        worker = Worker(tmp_path, close_after=SOON)
        async with worker.use(own_file) as model:
            await asyncio.sleep(3 * SOON)
            assert worker.models.by_label() == {"model": model}
        gone, model = weakref.ref(model), None
        await worker.closed.wait()
        assert worker.models.by_label() == {}
        gc.collect()
        assert gone() is None
        assert await opened(worker, own_file) is worker.models.by_label()["model"]

    asyncio.run(main())


def test_a_pinned_model_stays_open(own_file, tmp_path):
    async def main():
        worker = Worker(tmp_path, close_after=SOON)
        pinned = await opened(worker, own_file, label="pinned", action="pin")
        await opened(worker, own_file, label="other")
        await worker.closed.wait()
        assert worker.models.by_label() == {"pinned": pinned}

    asyncio.run(main())


def test_a_replaced_file_is_opened_anew_and_the_old_one_outlasts_its_users(own_file, tmp_path):
    async def main():
        worker = Worker(tmp_path)
        async with worker.use(own_file) as old:
            assert await opened(worker, own_file) is old
            replace_file(own_file)
            assert (new := await opened(worker, own_file)) is not old
            assert not worker.closed.is_set()
        assert worker.closed.is_set()
        assert worker.models.by_label() == {"model": new}

    asyncio.run(main())


def test_a_slow_opening_is_shared_and_blocks_nobody_else(voice_models, tmp_path, monkeypatch):
    slow, reached, release, openings = voice_models["s2"], threading.Event(), threading.Event(), []

    def slow_disk(path):
        openings.append(path)
        if path == slow:
            reached.set()
            assert release.wait(60)
        return ModelFile(path)

    async def main():
        worker = Worker(tmp_path)
        leaving, staying = (asyncio.create_task(opened(worker, slow, label="slow")) for _ in range(2))
        await asyncio.to_thread(reached.wait)
        other = await opened(worker, voice_models["qwen"])
        assert worker.models.by_label() == {"model": other}
        leaving.cancel()
        await asyncio.wait([leaving])
        release.set()
        assert await staying is worker.models.by_label()["slow"]

    monkeypatch.setattr(open_models, "ModelFile", slow_disk)
    asyncio.run(main())
    assert openings.count(slow) == 1


def test_a_failed_opening_is_tried_again(voice_models, tmp_path):
    async def main():
        worker = Worker(tmp_path)
        path.write_bytes(b"not a model")
        with pytest.raises(ModelFileError, match=path.name):
            await opened(worker, path)
        assert worker.models.by_label() == {}
        path.write_bytes(voice_models["qwen"].read_bytes())
        assert await opened(worker, path) is worker.models.by_label()["model"]

    path = tmp_path / "late.gguf"
    asyncio.run(main())
