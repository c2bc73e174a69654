"""A recording's windows at once: in order, bounded, and with the results that they have alone."""

import asyncio
import random
from contextlib import aclosing
from types import SimpleNamespace

import numpy as np
import pytest

from sayso_backend.decoding.streaming import each
from sayso_backend.pipelines.detection import scored
from sayso_backend.pipelines.fan_out import in_order
from sayso_backend.pipelines.windows import BLOCK, Activity, Windower
from sayso_common.audio.silero import Booster, Detector
from tests.support.servers import started
from tests.support.speech import SENTENCES, word_error_rate

RATE = 16000


@pytest.mark.parametrize("seed", range(5))
def test_results_come_in_order_and_little_is_taken_ahead(seed):
    rng, running, begun = random.Random(seed), set(), []

    async def work(item):
        running.add(item)
        begun.append(len(running))
        for _ in range(rng.randrange(30)):
            await asyncio.sleep(0)
        running.remove(item)
        return item

    async def read():
        return [(item, len(begun)) async for item in in_order(each(range(50)), work, lambda: 4)]

    results = asyncio.run(read())
    assert [item for item, _ in results] == list(range(50))
    assert max(begun) == 4
    assert all(count <= item + 9 for item, count in results)


@pytest.mark.parametrize("where", ["items", "work", "reader"])
def test_a_fault_anywhere_leaves_nothing_running(where):
    async def items():
        for item in range(9):
            if (where, item) == ("items", 3):
                raise KeyError
            yield item

    async def work(item):
        if (where, item) == ("work", 1):
            raise KeyError
        await asyncio.sleep(100 * (item > 1))

    async def read():
        async with aclosing(in_order(items(), work, lambda: 4)) as results:
            async for _ in results:
                if where == "reader":
                    raise KeyError

    async def left_running():
        with pytest.raises(KeyError):
            await read()
        return asyncio.all_tasks() - {asyncio.current_task()}

    assert not asyncio.run(left_running())


@pytest.fixture(scope="module")
def recording(server):
    """Six sentences, with pauses that make a window of each. One is faint."""
    spoken = [server.speak(text, voice="ash", seed=0, sample_rate=RATE)[0] for text in SENTENCES[1:7]]
    spoken[2] = spoken[2] / 30
    return np.concatenate([np.pad(each, (0, 3 * RATE)) for each in spoken])


def detected(recording, *, on_cpu, pieces=7):
    """Each frame's score, and the windows' bounds."""
    device = SimpleNamespace(is_cpu=on_cpu)
    hold = SimpleNamespace(engine=SimpleNamespace(device=device), on_host=asyncio.to_thread)

    async def read():
        return [part async for part in scored(hold, each(np.array_split(recording, pieces)), detect=True)]

    stretches, windower = asyncio.run(read()), Windower(30, Activity())
    windows = [*(window for stretch in stretches for window in windower.add(*stretch)), *windower.finish()]
    return np.concatenate([scores for _, scores in stretches]), [(w.start, w.end) for w in windows]


def test_a_whole_recording_gets_the_scores_and_windows_that_a_stream_does(recording):
    scores, windows = detected(recording, on_cpu=True)
    booster, detector, fed = Booster(live=False), Detector(), Windower(30, Activity())
    blocks = np.split(np.pad(recording, (0, -len(recording) % 512)), range(BLOCK, len(recording), BLOCK))
    np.testing.assert_allclose(scores, np.concatenate([detector(booster(b)) for b in blocks]), atol=1e-4)
    assert windows == [(w.start, w.end) for w in (*fed.feed(recording), *fed.finish())]
    assert len(windows) == 6


def test_stretches_side_by_side_find_the_same_speech(recording):
    expected, expected_windows = detected(recording, on_cpu=True)
    scores, windows = detected(recording, on_cpu=False)
    assert np.mean((scores > 0.5) != (expected > 0.5)) < 0.01
    np.testing.assert_allclose(windows, expected_windows, atol=0.1)
    np.testing.assert_array_equal(detected(recording, on_cpu=False, pieces=50)[0], scores)


def test_windows_in_a_batch_give_what_they_do_alone(home, server, recording):
    def words(segments):
        return [(word.text, word.start, word.end) for segment in segments for word in segment.words]

    together, _ = server.transcribe(recording, RATE, word_times=True)
    with started("backend", home, "--batch-windows", 1) as backend:
        alone, _ = backend.transcribe(recording, RATE, word_times=True)
    assert words(together) == words(alone)
    assert word_error_rate(" ".join(SENTENCES[1:7]), "".join(segment.text for segment in together)) < 0.15


def test_only_the_sequential_mode_prompts_a_window_with_the_one_before(server, recording):
    def logprobs(**fields):
        return list(
            dict.fromkeys(s.avg_logprob for s in server.transcribe(recording[: 14 * RATE], RATE, **fields)[0])
        )

    batched, sequential = logprobs(), logprobs(sequential=True)
    assert batched[0] == sequential[0]
    assert abs(batched[1] - sequential[1]) > 1e-3
