"""A group's own thread, which goes from one graph to the next without the event loop."""

import asyncio
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from sayso_backend.engine.compute.arena import PlainArena
from sayso_backend.engine.dtypes import DType
from tests.batching.support import serve, until
from tests.kernels.rig import group_of

ROW = np.ones((1, 4), np.float32)


def double(graph, x):
    return x * 2.0


@pytest.fixture
def in_company(tmp_path):
    """Runs `await work(lease)` while another turn is granted, so that the group gets its thread."""
    group = group_of(tmp_path / "weights.gguf", np.ones(4, np.float32), DType.F32)
    group.weights.take("weight", 4)

    def run(work):
        async def request(hold):
            async with hold.lease(group, "prefill") as lease, hold.lease(group, "prefill"):
                await lease.run(double, ROW)
                return await work(lease)

        return serve(SimpleNamespace(groups=[group]), lambda start, _: start(request), device="pretend-gpu")

    return run


@pytest.fixture
def gate(monkeypatch):
    """Graphs wait while it is not `open`, and each releases `passed` when it has been computed."""
    gate, compute = (
        SimpleNamespace(open=threading.Event(), passed=threading.Semaphore(0)),
        PlainArena._run_whole,
    )

    def gated(*call):
        assert gate.open.wait(30)
        compute(*call)
        gate.passed.release()

    monkeypatch.setattr(PlainArena, "_run_whole", gated)
    gate.open.set()
    return gate


@pytest.mark.parametrize(("rows", "queued"), [(1, 2), (2, 1)], ids=["laid out", "new"])
def test_only_the_next_graph_and_one_that_is_laid_out_queues_on_the_thread(in_company, gate, rows, queued):
    inputs = [ROW, ROW.repeat(rows, 0) * 3, ROW * 5]

    async def work(lease):
        gate.open.clear()
        runs = asyncio.gather(*(lease.run(double, each) for each in inputs))
        await asyncio.sleep(0)
        assert len(lease.group.arena._working) == queued
        gate.open.set()
        assert all(gate.passed.acquire(timeout=30) for _ in range(1 + queued))  # with the loop standing still
        return await runs

    for (result,), given in zip(in_company(work), inputs, strict=True):
        np.testing.assert_array_equal(result, 2 * given)


def test_cancelled_graphs_keep_the_buffer_until_the_thread_has_let_go_of_it(in_company, gate):
    async def work(lease):
        async def take_buffer():
            async with lease.exclusive(urgent=True):
                return len(lease.group.arena._working)

        gate.open.clear()
        first, second, third = map(
            asyncio.create_task, (lease.run(double, ROW), lease.run(double, ROW), take_buffer())
        )
        await asyncio.sleep(0)
        first.cancel()
        second.cancel()
        await asyncio.sleep(0.05)
        gate.open.set()
        return await third, first.cancelled(), second.cancelled()

    assert in_company(work) == (0, True, True)


def test_a_chain_stays_on_the_thread_and_lets_another_graph_in(in_company):
    threads, others = set(), []

    async def work(lease):
        def following(outputs):
            threads.add(threading.current_thread())
            return () if others else (outputs[0] / 2,)

        chain = asyncio.create_task(lease.run_chain(double, (ROW,), following))
        await until(lambda: threads)
        others.extend(await lease.run(double, ROW.repeat(2, 0)))
        await chain

    in_company(work)
    assert threading.main_thread() not in threads
    np.testing.assert_array_equal(others, [2 * ROW.repeat(2, 0)])
