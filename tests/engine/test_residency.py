"""The real load, copy and free paths, on ggml's CPU buffers."""

import asyncio
import functools
import mmap
import os

import numpy as np
import pytest

from sayso_backend.engine.compute.arena import PlainArena
from sayso_backend.engine.devices.device import find_device
from sayso_backend.engine.scheduler import policy
from sayso_backend.engine.scheduler.policy import Presence
from sayso_backend.engine.tensor import ShapeError
from sayso_backend.errors import DeviceError, ModelFileError
from tests.engine.tiny import INPUT, LAYERS, WIDTH, Rig, write

MATRIX_BYTES = WIDTH * WIDTH * 4


def on_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "modèle 語.gguf")


@pytest.fixture
def one_phase(path):
    """A budget with room for either phase, but not for both."""
    return Rig(path).phase_bytes + 1000


@on_a_loop
async def test_nothing_is_loaded_before_a_request_or_kept_after_it(path):
    rig = Rig(path, keep_warm=0)
    rig.assert_empty()
    await rig.request(segments=5)
    assert [(group.loads, group.evictions) for group in rig.groups] == [(1, 1), (1, 1)]
    rig.assert_empty()


@pytest.mark.parametrize(("device", "in_place"), [("cpu", True), ("cpu-copy", False)])
@on_a_loop
async def test_the_cpu_computes_from_the_mapping_itself(path, device, in_place):
    rig = Rig(path, device)
    await rig.request()
    tensor = rig.first.matrices[0]
    mapped = rig.file.bytes.ctypes.data + rig.first.group.sources[tensor].start
    assert (tensor.handle.contents.data == mapped) is in_place


@on_a_loop
async def test_a_graph_is_traced_once_and_the_cache_is_bounded(path):
    rig, traces = Rig(path), []

    def double(graph, x):
        traces.append(x.length)
        return x * 2

    with rig.engine.admit(rig.groups) as hold:
        async with hold.lease(rig.first.group, "decode") as lease:
            for value in (1, 2, 3):
                assert await lease.run(double, np.full((1, 1), value, np.float32)) == [2 * value]
            assert traces == [1]
            for length in range(2, PlainArena.capacity + 2):
                await lease.run(double, np.ones((length, 1), np.float32))
            await lease.run(double, np.ones((1, 1), np.float32))
            assert traces.count(1) == 2
            # One that outgrows the buffer must not leave the others pointing into the old one.
            await lease.run(double, np.ones((1 << 20, 1), np.float32))
            assert await lease.run(double, np.full((1, 1), 4, np.float32)) == [8]


@on_a_loop
async def test_a_pair_of_graphs_runs_at_once_in_memory_that_was_counted(path):
    sizes = {}
    for threads in (1, 2, 3):
        rig = Rig(path, find_device("cpu-copy", threads), keep_warm=0)
        phase = rig.first
        with rig.engine.admit(rig.groups) as hold:
            async with hold.lease(phase.group, "decode") as lease:
                results = await lease.run_each(phase.forward, [INPUT], [-INPUT])
                assert (phase.group.twin is not None) is (threads == 2)
        np.testing.assert_allclose(results, [[phase.expected], [-phase.expected]], atol=1e-4)
        sizes[threads] = phase.group.scratch_bytes
        await rig.settled()
        rig.assert_empty()
    assert sizes[2] == 2 * sizes[1] == 2 * sizes[3] > 0


@on_a_loop
async def test_a_budget_is_not_spent_on_a_second_compute_buffer(path, one_phase):
    rig = Rig(path, find_device("cpu-copy", 2), budget=one_phase)
    phase = rig.first
    with rig.engine.admit(rig.groups) as hold:
        async with hold.lease(phase.group, "decode") as lease:
            results = await lease.run_each(phase.forward, [INPUT], [-INPUT])
            assert (phase.group.placement.device, phase.group.twin) == (rig.device, None)
    np.testing.assert_allclose(results, [[phase.expected], [-phase.expected]], atol=1e-4)


@on_a_loop
async def test_phases_take_turns_under_a_budget_for_one(path, one_phase):
    rig, peaks = Rig(path, budget=one_phase, keep_warm=0), []
    allocate = rig.device.allocate

    def watched(size):
        peaks.append(sum(bool(group.arena) for group in rig.groups))
        return allocate(size)

    rig.device.allocate = watched
    await asyncio.gather(*(rig.request(segments=3) for _ in range(4)))
    assert max(peaks) == 1
    assert rig.first.group.loads >= 3
    rig.assert_empty()


@on_a_loop
async def test_queued_requests_reuse_what_is_loaded(path):
    rig = Rig(path, keep_warm=0, parallel=1)
    await asyncio.gather(*(rig.request() for _ in range(6)))
    assert [group.loads for group in rig.groups] == [1, 1]


@on_a_loop
async def test_a_finished_phase_is_freed_at_once_or_after_keep_warm(path):
    for keep_warm, after_finish in ((0, Presence.ABSENT), (0.2, Presence.RESIDENT)):
        rig = Rig(path, keep_warm=keep_warm)
        with rig.engine.admit(rig.groups) as hold:
            await rig.first.check(hold)
            hold.finish(rig.first.group)
            assert rig.first.group.presence is after_finish
            await rig.second.check(hold)
        await asyncio.sleep(keep_warm + 0.05)
        rig.assert_empty()


@on_a_loop
async def test_a_stalled_request_does_not_keep_others_out(path, one_phase, monkeypatch):
    monkeypatch.setattr(policy, "PATIENCE_SECONDS", 1000)
    rig = Rig(path, budget=one_phase)
    with rig.engine.admit([rig.first.group]) as stalled:
        await rig.first.check(stalled)
        with rig.engine.admit([rig.second.group]) as other:
            await asyncio.wait_for(rig.second.check(other), 30)
        await rig.first.check(stalled)
    assert rig.first.group.loads == 2


@on_a_loop
async def test_without_swapping_groups_stay_and_the_rest_runs_on_the_cpu(path, one_phase):
    rig = Rig(path, budget=one_phase, swap=False, keep_warm=0)
    await rig.request(segments=2)
    await rig.request()
    assert [(group.loads, group.evictions) for group in rig.groups] == [(1, 0), (1, 0)]
    assert [group.placement.device.name for group in rig.groups] == ["cpu-copy", "cpu"]
    assert "the budget has room for" in rig.second.group.note


@on_a_loop
async def test_a_group_returns_to_the_device_when_there_is_room(path):
    rig = Rig(path, budget=100, keep_warm=0)
    await rig.request()
    assert rig.first.group.placement.device.name == "cpu"
    rig.engine.policy.budget = 1 << 30
    await rig.request()
    assert (rig.first.group.placement.device.name, rig.first.group.note) == ("cpu-copy", "")


@on_a_loop
async def test_layers_and_groups_can_stay_on_the_cpu(path):
    rig = Rig(path, gpu_layers=1, cpu_groups=frozenset({"second"}))
    await rig.request(segments=2)
    assert (rig.first.group.is_split, rig.first.group.device_bytes) == (True, MATRIX_BYTES)
    assert (rig.second.group.placement.device.name, rig.second.group.size) == ("cpu", 0)


@pytest.mark.parametrize(
    ("limit", "device", "buffers"), [(MATRIX_BYTES, "cpu-copy", LAYERS), (MATRIX_BYTES - 1, "cpu", 1)]
)
@on_a_loop
async def test_a_limit_on_buffers_splits_a_group_or_moves_it(path, limit, device, buffers):
    limited = find_device("cpu-copy")
    limited.max_buffer_bytes = limit
    rig = Rig(path, limited)
    await rig.request()
    assert (rig.first.group.placement.device.name, len(rig.first.group.buffers)) == (device, buffers)


@pytest.mark.parametrize("failing_call", range(2 * LAYERS + 2))
@on_a_loop
async def test_a_failed_allocation_fails_one_request_and_leaks_nothing(path, failing_call):
    device = find_device("cpu-copy")
    device.max_buffer_bytes = MATRIX_BYTES
    rig, allocate, calls = Rig(path, device, keep_warm=0), device.allocate, iter(range(1000))
    device.allocate = lambda size: allocate(1 << 60 if next(calls) >= failing_call else size)
    with pytest.raises(DeviceError, match="out of memory"):
        await rig.request()
    await rig.settled()
    rig.assert_empty()
    device.allocate = allocate
    await rig.request()


@on_a_loop
async def test_a_failed_upload_is_not_ignored(path, monkeypatch):
    rig = Rig(path, keep_warm=0)
    with monkeypatch.context() as patch:
        patch.setattr(os, "preadv", lambda *_: os.read(-1, 1))
        with pytest.raises(ModelFileError, match="reading it failed: Bad file descriptor"):
            await rig.request()
        await rig.settled()
    rig.assert_empty()
    await rig.request()


@pytest.mark.parametrize("device", ["cpu", "cpu-copy"])
@on_a_loop
async def test_a_file_that_shrinks_after_opening_is_an_error(path, device):
    rig = Rig(path, device)
    os.truncate(path, 1000)
    with pytest.raises(ModelFileError, match="truncated after it was opened"):
        await rig.request()


@pytest.mark.parametrize("device", ["cpu", "cpu-copy"])
@on_a_loop
async def test_a_system_without_hints_or_preadv_works(path, device, monkeypatch):
    for name in [name for name in vars(mmap) if name.startswith("MADV_")]:
        monkeypatch.delattr(mmap, name)
    monkeypatch.delattr(os, "preadv")
    rig = Rig(path, device, keep_warm=0)
    await rig.request()
    rig.assert_empty()


@on_a_loop
async def test_cancelling_at_any_moment_leaves_nothing(path, one_phase):
    rig, cancelled = Rig(path, budget=one_phase, keep_warm=0), 0
    for steps in range(20):
        requests = [asyncio.create_task(rig.request(segments=2)) for _ in range(2)]
        for _ in range(steps):
            await asyncio.sleep(0 if steps % 2 else 0.001)
        cancelled += requests[0].cancel()
        await requests[1]
        await rig.settled()
        await rig.settled()
        rig.assert_empty()
    assert cancelled >= 10


@on_a_loop
async def test_requests_have_their_own_state(path):
    rig = Rig(path)

    async def request(value):
        with rig.engine.admit(rig.groups) as hold:
            async with hold.lease(rig.first.states, "decode") as lease:
                await lease.run(
                    lambda graph, state, x: graph.read(state).assign(x), lease.state, INPUT * value
                )
                await both_written.wait()
                (stored,) = await lease.run(lambda graph, state: graph.read(state) * 1, lease.state)
        np.testing.assert_array_equal(stored, INPUT * value)

    both_written = asyncio.Barrier(2)
    await asyncio.gather(request(1), request(2))


@on_a_loop
async def test_state_follows_the_turns_that_run_and_not_the_queue(path):
    rig = Rig(path, parallel=4)

    async def request():
        with rig.engine.admit(rig.groups) as hold:
            async with hold.lease(rig.first.states, "decode"):
                await asyncio.sleep(0)

    await asyncio.gather(*(request() for _ in range(64)))
    assert sum(slot.loads for slot in rig.first.states.slots) == 4


@on_a_loop
async def test_nothing_computes_outside_a_lease(path):
    rig = Rig(path)
    await rig.request()
    with rig.engine.admit(rig.groups) as hold:
        async with hold.lease(rig.first.group, "decode") as lease:
            with pytest.raises(RuntimeError, match="outside the lease"):
                await lease.run(rig.second.forward, INPUT)
        with pytest.raises(RuntimeError, match="has ended"):
            await lease.run(rig.first.forward, INPUT)


@pytest.mark.parametrize(
    "function",
    [
        lambda graph, x, rows: x.take(rows),
        lambda graph, x, rows: x.narrow(1, 1, 2),
        lambda graph, x, rows: x.reshape(3, -1),
        lambda graph, x, rows: x + x.narrow(0, 0, 5),
        lambda graph, x, rows: x.project(x.narrow(0, 0, 5)),
        lambda graph, x, rows: x.strided((WIDTH, 3), (WIDTH,)),
        lambda graph, x, rows: x.strided((WIDTH, 8), (1,)).permute(1, 0),
        lambda graph, x, rows: (view := x.strided((WIDTH, 8), (1,))).assign(view * 2),
    ],
)
@on_a_loop
async def test_what_would_abort_ggml_is_an_exception(path, function):
    rig = Rig(path)
    with rig.engine.admit(rig.groups) as hold:
        async with hold.lease(rig.first.group, "decode") as lease:
            with pytest.raises(ShapeError):
                await lease.run(function, INPUT, np.array([0, -1], np.int32))
