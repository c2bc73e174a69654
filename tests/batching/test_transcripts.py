"""Trained Whisper's decoder in a batch, against each request alone."""

import asyncio
from functools import partial

import numpy as np
import pytest

from sayso_backend.decoding.text import Rules
from sayso_backend.engine.compute.arena import PlainArena
from sayso_backend.engine.scheduler.strides import Strides
from tests.batching.support import assert_same_logits, serve, together, until
from tests.support.conversions import exact_whisper
from tests.support.engines import open_model


class Reader:
    """Forced through some tokens, on audio of its own. It may then go back, and read again from there."""

    def __init__(self, model, seed, heard, tokens, back_to=None):
        rng = np.random.default_rng(seed)
        self.model, self.back_to, self.logits = model, back_to, []
        self.audio = rng.normal(size=(heard, model.config.decoder.width)).astype(np.float32)
        self.tokens = [model.vocabulary.start, *rng.integers(0, 50000, tokens).tolist()]

    async def __call__(self, hold):
        self.timeline, tokens = hold.timeline, self.tokens
        async with (decoder := self.model.decoder).sequence(hold, 200, len(self.audio)) as sequence:
            await sequence.hear(decoder.project, self.audio)
            await decoder.read(sequence, tokens[:3])
            for token in tokens[3:]:
                self.logits += [*await decoder.predict(sequence, [token])]
            if self.back_to:
                sequence.trim(self.back_to)
                for fed in ([11], [12, 13], [14]):
                    self.logits += [*await decoder.predict(sequence, fed)]


@pytest.fixture(scope="module")
def model():
    return open_model(exact_whisper())


@pytest.mark.parametrize("device", ["cpu", "cpu-copy"])
def test_batched_equals_alone_as_requests_join_finish_and_are_cancelled(model, batches, device):
    cases = [(0, 1500, 60), (1, 384, 30, 7), (2, 448, 20), (3, 640, 8)]
    alone, batched = ([Reader(model, *case) for case in cases] for _ in range(2))
    first, second, doomed, late = batched

    async def work(start, engine):
        for reader in alone:
            await start(reader)
        assert set(batches) == {1}
        tasks = [start(first)]
        await until(lambda: len(first.logits) >= 2)
        tasks.append(start(second))
        victim = start(doomed)
        await until(lambda: len(doomed.logits) >= 3)
        victim.cancel()
        await asyncio.gather(*tasks, start(late))
        return victim.cancelled()

    assert serve(model, work, device=device)
    for ours, own in zip(batched, alone, strict=True):
        assert_same_logits(ours.logits, own.logits[: len(ours.logits)] if ours is doomed else own.logits)
        assert ours.timeline.steps_shared
    assert len(doomed.logits) < 10
    assert {2, 3} <= set(batches)


def test_windows_that_a_gpu_hears_together_keep_their_own_audio(model, monkeypatch):
    cases = [(seed, 384, 6) for seed in range(3)]
    alone, batched = ([Reader(model, *case) for case in cases] for _ in range(2))
    together(model, alone, device="pretend-gpu", parallel=1)
    calls, compute = [], PlainArena.compute_aside
    monkeypatch.setattr(
        PlainArena, "compute_aside", lambda *given: calls.append(len(given) - 2) or compute(*given)
    )
    assert together(model, batched, device="pretend-gpu") == [None] * 3
    for ours, own in zip(batched, alone, strict=True):
        assert_same_logits(ours.logits, own.logits)
    assert max(calls) == 3


def test_the_pool_holds_the_rows_of_those_who_run_and_not_of_the_queue(model):
    pool, peaks = model.decoder.pool, []

    async def request(hold):
        async with model.decoder.sequence(hold, 448, 1500):
            await asyncio.sleep(0)
            peaks.append((pool.size + pool.borrowed) / pool.size)

    together(model, [request] * 64, device="cpu-copy", parallel=4)
    assert (len(peaks), max(peaks)) == (64, pytest.approx(4, abs=0.1))


def test_under_a_budget_sequences_wait_for_rows_and_the_budget_holds(model, batches):
    cases = [(seed, 1500, 8) for seed in range(4)]
    alone, squeezed = ([Reader(model, *case) for case in cases] for _ in range(2))
    together(model, alone, device="cpu-copy", parallel=1)
    budget = sum(block.size for block in model.decoder.group.blocks) + 5 * model.decoder.pool.size
    used = []

    async def work(start, engine):
        tasks = [start(reader) for reader in squeezed]
        await until(lambda: used.append(engine.policy.used) or all(task.done() for task in tasks))

    serve(model, work, device="cpu-copy", budget=budget + model.encoder.group.size)
    for ours, own in zip(squeezed, alone, strict=True):
        assert_same_logits(ours.logits, own.logits)
    assert 1 < max(batches) < 4
    assert max(used) <= budget + model.encoder.group.size


@pytest.mark.parametrize("is_long", [False, True])
def test_strides_on_a_gpu_write_what_single_steps_do(model, monkeypatch, is_long):
    """Each may end, or reach its limit, within a stride."""
    decoder, vocabulary = model.decoder, model.vocabulary
    audio = np.random.default_rng(0).normal(size=(4, 128, model.config.decoder.width)).astype(np.float32)

    def writer(index, limit, ends):
        async def request(hold):
            hold.holder.served = 100 * is_long
            rules = Rules(ends, limit, state=lambda written: decoder.grammar.state(written, 128))
            async with decoder.sequence(hold, 2 + limit, 128) as sequence:
                await sequence.hear(decoder.project, audio[index])
                return await decoder.write(sequence, vocabulary.opening("en", False), rules)

        return request

    cases = [(0, 30, ()), (1, 7, ()), (2, 16, ()), (3, 20, ())]
    expected = together(model, [writer(*case) for case in cases])
    cases.append((0, 30, {expected[0].tokens[2]}))
    expected += together(model, [writer(*cases[-1])])
    lengths, run = [], Strides._run

    async def counted(*arguments):
        lengths.append(len((results := await run(*arguments))[0][0]))
        return results

    monkeypatch.setattr(decoder._strides._batcher, "_run", partial(counted, decoder._strides))
    strode = together(model, [writer(*case) for case in cases], device="pretend-gpu")
    for ours, single in zip(strode, expected, strict=True):
        assert (ours.tokens, ours.ended) == (single.tokens, single.ended)
        np.testing.assert_allclose(ours.logprobs, single.logprobs, atol=0.01)
    assert expected[-1].ended
    assert len(set(expected[0].tokens)) > 2
    assert max(lengths) > 6 if is_long else max(lengths) == 6
