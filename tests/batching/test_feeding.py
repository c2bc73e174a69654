"""Keeping a GPU fed while crowds come and go."""

import asyncio
import threading
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from sayso_backend.capabilities import Task
from sayso_backend.decoding import playback
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.scheduler import residency
from sayso_backend.engine.scheduler.batcher import Batcher
from sayso_backend.engine.scheduler.stacking import Stacker
from sayso_backend.pipelines.warm_up import warm_up
from sayso_backend.store.pull import convert
from tests.batching.support import serve, together, until
from tests.kernels.rig import group_of
from tests.parakeet import reference
from tests.support.engines import PLAIN_STYLE, in_step, open_model


@pytest.fixture
def model(tmp_path):
    group = group_of(tmp_path / "weights.gguf", np.ones(4, np.float32), DType.F32)
    group.weights.take("weight", 4)
    return SimpleNamespace(groups=[group])


@pytest.mark.parametrize(
    ("count", "widths"), [(3, [4]), (5, [4, 1]), (7, [8]), (11, [8, 4]), (18, [8, 8, 2])]
)
def test_windows_go_in_powers_of_two_with_little_padding(model, monkeypatch, count, widths):
    stacker, seen = Stacker(lambda graph, x: (x * 2.0).reshape(x.width, -1), 30), []
    windows = np.random.default_rng(0).random((count, 3, 4), np.float32)
    find = WeightGroup.graph
    monkeypatch.setattr(WeightGroup, "graph", lambda *call: seen.append(len(call[2][0])) or find(*call))

    async def work(hold):
        async with hold.lease(model.groups[0], "prefill") as lease:
            return await asyncio.gather(*(stacker.run(lease, each) for each in windows))

    (results,) = together(model, [work], device="pretend-gpu")
    np.testing.assert_array_equal(results, 2 * windows)
    assert seen == widths


@pytest.mark.parametrize(("device", "rounds"), [("cpu", 1), ("pretend-gpu", 8)])
def test_beside_a_gpu_a_crowd_goes_on_in_separate_rounds_of_the_loop(model, device, rounds):
    clock, noted = [], []

    async def request(hold):
        await hold.file_in()
        noted.append(len(clock))

    async def work(start, engine):
        tasks = [start(request) for _ in range(8)]
        await until(lambda: clock.append(None) or all(task.done() for task in tasks))

    serve(model, work, device=device)
    assert (len(noted), len(set(noted))) == (8, rounds)


def test_a_long_request_s_windows_let_a_short_request_go_first(model, monkeypatch):
    monkeypatch.setattr(residency, "_GAP_SECONDS", 0.2)
    order = []

    async def long(hold):
        hold.count_as_long()
        await until(lambda: order)
        await hold.file_in()
        order.append("long")

    async def short(hold):
        async with hold.lease(model.groups[0], "generate"):
            for _ in range(10):
                order.append("short")
                await hold.file_in()

    assert together(model, [long, short], device="pretend-gpu") == [None, None]
    assert order == ["short"] * 10 + ["long"]


@pytest.fixture
def recogniser(tmp_path):
    reference.save(reference.random_model("tdt"), tmp_path)
    convert(tmp_path, path := tmp_path / "model.gguf", "f32")
    return open_model(path)


def test_a_warmed_up_recogniser_traces_no_encoder_for_a_lone_clip(recogniser, monkeypatch):
    model, traced, trace = recogniser, [], WeightGroup.trace

    async def work(start, engine):
        await start(lambda hold: warm_up(hold, model, PLAIN_STYLE))
        monkeypatch.setattr(WeightGroup, "trace", lambda *call: traced.append(call[1]) or trace(*call))
        for seconds in (0.5, 3, 5, 8.2, 10, 14, 19, 23, 29):
            await start(partial(model.listen, samples=np.zeros(int(seconds * 16000), np.float32)))

    serve(model, work, device="pretend-gpu", parallel=2, keep_warm=30)
    assert not traced


@pytest.mark.parametrize(
    ("is_long", "beside_short", "most"), [(True, False, 2), (True, True, 1), (False, True, 2)]
)
def test_a_long_request_s_full_batches_do_not_overlap_beside_a_short_one(model, is_long, beside_short, most):
    running, peaks = [], []

    async def run(lease, items):
        running.append(items)
        peaks.append(len(running))
        try:
            for _ in range(5):
                await asyncio.sleep(0)
        finally:
            running.remove(items)
        return [-item for item in items]

    async def work(start, engine):
        engine.policy.holders[0].served = 100
        engine.policy.has_short_work = lambda now: beside_short

        async def request(hold):
            hold.holder.served, batcher = 100 * is_long, Batcher(run, overlaps=True)
            async with hold.lease(model.groups[0], "prefill") as lease:
                calls = [asyncio.create_task(batcher.submit(lease, n, share=0.5)) for n in range(9)]
                await until(lambda: len(running) == most)
                for doomed in calls[:2]:
                    doomed.cancel()
                return await asyncio.gather(*calls[2:])

        return await start(request)

    assert serve(model, work, device="pretend-gpu") == [-n for n in range(2, 9)]
    assert (max(peaks), len(peaks)) == (most, 5)


def played(monkeypatch, arrivals, *, may_hold=True):
    """The frames of each piece, if frames of 80 ms come at these times; and how many went before batches."""
    monkeypatch.setattr(playback, "monotonic", lambda: now)
    now, sizes, singles = 0, [], 0
    listener = playback.Playback(0.08, is_playing=False)
    for now in arrivals:  # noqa: B007
        singles += not listener.can_wait_for(4)
        if (piece := listener.add(np.zeros((1, 5), np.float32), may_hold=may_hold)) is not None:
            sizes.append(len(piece))
    return sizes, singles


@pytest.mark.parametrize(
    ("first", "may_hold", "held"), [(0.1, True, 1), (0.2, True, 2), (3, True, 4), (3, False, 1)]
)
def test_a_stream_that_began_slowly_in_company_holds_back_its_first_frames(
    monkeypatch, first, may_hold, held
):
    sizes, _ = played(monkeypatch, first + 0.03 * np.arange(8), may_hold=may_hold)
    assert sizes == [held] + [1] * (8 - held)


@pytest.mark.parametrize(("step", "singles"), [(0.01, 5), (0.05, 11), (0.09, 32)])
def test_a_stream_decodes_single_frames_until_its_listener_has_enough_in_hand(monkeypatch, step, singles):
    assert played(monkeypatch, 0.1 + step * np.arange(40))[1] == singles


def test_a_batch_s_work_on_the_host_passes_a_long_request_s_queue(model):
    release = threading.Event()

    async def request(hold):
        hold.count_as_long()
        queued = asyncio.gather(*(hold.on_host(release.wait, 10) for _ in range(16)))
        await asyncio.sleep(0)
        await hold.on_host(release.set, for_batch=True)
        return await queued

    assert together(model, [request], device="pretend-gpu") == [[True] * 16]


def test_a_warmed_up_recogniser_traces_no_encoder_for_full_windows_at_any_count(recogniser, monkeypatch):
    traced, trace, window = [], WeightGroup.trace, np.zeros(30 * 16000, np.float32)

    async def work(start, engine):
        await start(lambda hold: warm_up(hold, recogniser, PLAIN_STYLE))
        monkeypatch.setattr(WeightGroup, "trace", lambda *call: traced.append(call[1]) or trace(*call))
        for count in (2, 4, 8):
            await asyncio.gather(*(start(partial(recogniser.listen, samples=window)) for _ in range(count)))

    with in_step():
        serve(recogniser, work, device="pretend-gpu", parallel=16, keep_warm=30)
    assert not traced


@pytest.mark.parametrize("device", ["cpu", "pretend-gpu"])
def test_a_transducer_refuses_audio_that_is_not_a_number_and_serves_the_others(recogniser, device):
    clean = np.random.default_rng(0).standard_normal((40, recogniser.head.width), np.float32)
    damaged = clean.copy()
    damaged[20, 3] = np.nan
    requests = [partial(recogniser.decode, audio=each, task=Task()) for each in (damaged, clean)]
    fault, decoded = together(recogniser, requests, device=device)
    assert "not numbers" in str(fault)
    assert decoded.positions == len(clean)
