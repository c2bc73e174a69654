"""Qwen3-TTS in a batch, against each request alone."""

import asyncio

import numpy as np
import pytest

from sayso_backend.decoding import generation, playback
from sayso_backend.decoding.generation import Generator
from sayso_backend.engine.cache.prefill_cache import PrefillCache
from sayso_backend.engine.cache.snapshot import Snapshot
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.scheduler.sequences import Scheduler
from sayso_backend.engine.scheduler.stages import as_one_graph
from sayso_backend.errors import ModelFileError
from sayso_backend.pipelines.warm_up import warm_up
from tests.batching.support import assert_same_logits, serve, together, until
from tests.qwen3_tts.test_generation import CODES, cloned, needs
from tests.support.engines import PLAIN_STYLE, distance, open_model


class Speaker:
    """A sampled request. Given one that has run, it is forced through that one's frames."""

    def __init__(self, model, style, seed, frames, alone=None):
        self.model, self.style, self.seed, self.frames, self.alone = model, style, seed, frames, alone
        self.steps, self.is_ready, self.may_begin = [], False, lambda: True
        self.symbols = [5, 6, 7]

    def again(self, model):
        return Speaker(model, self.style, self.seed, self.frames, self)

    def accept(self, script, outputs):
        self.steps.append(outputs)
        forced = self.alone.steps[len(self.steps) - 1] if self.alone else outputs
        return type(script).accept(script, [*forced[:2], outputs[2]])

    async def __call__(self, hold):
        self.timeline = hold.timeline
        take = await self.model.draft(hold, self.symbols, self.style, np.random.default_rng(self.seed))
        take.script.limit, take.script.speaker = self.frames, self
        take.script.accept = lambda outputs: self.accept(take.script, outputs)
        pieces = [piece.samples async for piece in self.model.render(hold, take, hurry=False)]
        self.audio = np.concatenate(pieces)

    def check(self):
        ours, alone = ([*map(np.concatenate, zip(*each.steps, strict=True))] for each in (self, self.alone))
        count = len(self.steps)
        assert_same_logits(ours[2], alone[2][:count])
        assert (ours[0] == alone[0][:count]).all()  # the draws, and the predictor's codes


@pytest.fixture
def model(tiny, monkeypatch):
    """Its speakers read their prompts and then wait for their cue."""
    read = Generator._read_prompt

    async def cued(generator, sequence, script):
        is_known = await read(generator, sequence, script)
        script.speaker.is_ready = True
        await until(script.speaker.may_begin)
        return is_known

    monkeypatch.setattr(Generator, "_read_prompt", cued)
    monkeypatch.setattr(generation, "_MOST_READING", 64)  # since they wait in their places
    return open_model(tiny())


def abreast(*speakers):
    for speaker in speakers:
        speaker.may_begin = lambda: all(each.is_ready for each in speakers)
    return speakers


@pytest.fixture(scope="module")
def alone(tiny):
    model = open_model(tiny())
    voices = [cloned(model), cloned(model, CODES[::-1], embedding=3.0), PLAIN_STYLE, PLAIN_STYLE]
    voices.append(cloned(model, np.tile(CODES, (13, 1))))  # it has a larger cache than the others
    speakers = [
        Speaker(model, voice, seed, frames)
        for voice, seed, frames in zip(voices, (1, 1, 2, 3, 4), (24, 24, 8, 20, 8), strict=True)
    ]

    async def work(start, engine):
        for speaker in speakers:
            await start(speaker)

    serve(model, work)
    assert [(len(each.steps), each.timeline.steps_shared) for each in speakers] == [
        (each.frames, 0) for each in speakers
    ]
    return speakers


@pytest.mark.parametrize("device", ["cpu-copy", "pretend-gpu"])
def test_batched_equals_alone_as_requests_join_finish_and_are_cancelled(model, alone, batches, device):
    first, second, brief, doomed, late = speakers = [each.again(model) for each in alone]

    async def work(start, engine):
        *tasks, victim = map(start, (first, second, brief, late, doomed))
        abreast(*speakers)
        second.may_begin = brief.may_begin = doomed.may_begin = lambda: len(first.steps) >= 3
        late.may_begin = victim.done
        await until(lambda: len(doomed.steps) >= 4)
        victim.cancel()
        await asyncio.gather(*tasks)
        return victim.cancelled(), engine.policy.granted

    assert serve(model, work, device=device, parallel=8) == (True, [])
    for speaker in speakers:
        speaker.check()
        assert speaker.timeline.steps_shared
    assert 4 <= len(doomed.steps) < doomed.frames
    assert {2, 3, 4} <= set(batches)
    for speaker in (first, second, brief, late):
        assert distance(speaker.audio, speaker.alone.audio) < 1e-5
    assert [pool.buffers for pool in (model.streamer.generator.pool, model.decoder.pool)] == [[], []]


def test_two_cloned_voices_at_once_never_mix(model, alone, batches):
    """They have the same text and seed, and nothing is forced."""
    speakers = [Speaker(model, each.style, each.seed, each.frames) for each in alone[:2]]
    assert together(model, abreast(*speakers)) == [None, None]
    assert batches.count(2) >= 20
    for speaker, own, other in zip(speakers, alone[:2], alone[1::-1], strict=True):
        assert distance(speaker.audio, own.audio) < 1e-5
        assert distance(speaker.audio, other.audio) > 0.1


def test_a_crowd_on_a_gpu_keeps_a_new_voice_once_and_then_reads_it_together(model, alone):
    cache = model.streamer.generator.prefills.cache
    cache.budget = 1 << 28

    async def work(start, engine):
        kept = []
        for _ in range(2):
            speakers = abreast(*(Speaker(model, alone[0].style, seed, 4) for seed in range(7)))
            for seed, speaker in enumerate(speakers):
                speaker.symbols = [5, 6, 7 + seed + 7 * len(kept)]
            await asyncio.gather(*map(start, speakers))
            kept.append([len(keys) > 1 for keys in cache.entries].count(True))
        return kept[0], [each.timeline.positions_reused for each in speakers]

    prompts, reused = serve(model, work, device="pretend-gpu", parallel=8)
    assert prompts == 1
    assert min(reused) == 0


def test_streams_in_company_begin_with_single_frames_and_go_on_to_several(model, monkeypatch):
    monkeypatch.setattr(playback, "monotonic", lambda: 0)

    async def speak(hold):
        take = await model.draft(hold, [5, 6, 7], PLAIN_STYLE, np.random.default_rng(0))
        take.script.limit, take.script.speaker = 12, speakers.pop()
        return [piece.frames async for piece in model.render(hold, take, hurry=True)]

    speakers = [*abreast(*(Speaker(model, PLAIN_STYLE, 0, 0) for _ in range(3)))]
    for pieces in together(model, [speak] * 3, device="pretend-gpu"):
        assert (pieces[0], pieces[-1], sum(pieces)) == (1, 4, 12)


def test_graphs_do_not_depend_on_who_is_in_the_batch(model, alone, batches, monkeypatch):
    widths, trace = [], WeightGroup.trace

    def noted(group, function, arguments):
        if function is as_one_graph:
            widths.append(arguments[1].mask.shape)
        return trace(group, function, arguments)

    async def work(start, engine):
        speakers = [Speaker(model, PLAIN_STYLE, n, 4 + n % 3) for n in range(8)]
        abreast(*speakers[:4])
        await asyncio.gather(*map(start, speakers))

    monkeypatch.setattr(WeightGroup, "trace", noted)
    serve(model, work)
    assert max(batches) == 4
    assert len(widths) == len(set(widths))


@pytest.mark.parametrize("device", ["cpu", "pretend-gpu"])
def test_a_request_that_gives_no_numbers_fails_by_itself(model, alone, batches, device):
    class Poisoned(Speaker):
        def accept(self, script, outputs):
            codes = super().accept(script, outputs)
            script._sound = script._sound * (np.nan if len(self.steps) == 4 else 1)
            return codes

    first, second, later, last = (each.again(model) for each in alone[:2] * 2)

    async def work(start, engine):
        requests = abreast(first, Poisoned(model, PLAIN_STYLE, 0, 20), second)
        results = await asyncio.gather(*map(start, requests), return_exceptions=True)
        await asyncio.gather(*map(start, abreast(later, last)))
        return results

    assert [type(each) for each in serve(model, work, device=device, keep_warm=30)] == [
        type(None),
        ModelFileError,
        type(None),
    ]
    for speaker in (first, second, later, last):
        speaker.check()
        assert len(speaker.steps) == speaker.frames
    assert min(first.timeline.steps_shared, later.timeline.steps_shared) > 10


def test_the_codec_takes_every_stream_in_one_call(model, alone, monkeypatch):
    streams, run = [], (batcher := model.streamer.scheduler._batcher)._run
    monkeypatch.setattr(batcher, "_run", lambda lease, items: streams.append(len(items)) or run(lease, items))
    speakers = [Speaker(model, PLAIN_STYLE, seed, 12) for seed in range(3)]
    assert together(model, abreast(*speakers)) == [None] * 3
    assert streams.count(3) >= 10


def test_a_warmed_up_model_traces_no_step_for_a_crowd_and_keeps_nothing_borrowed(model, monkeypatch):
    traced, trace = [], WeightGroup.trace

    async def work(start, engine):
        await start(lambda hold: warm_up(hold, model, PLAIN_STYLE))
        assert not any(block.borrowed for block in engine.policy.present)
        monkeypatch.setattr(WeightGroup, "trace", lambda *call: traced.append(call[1]) or trace(*call))
        await asyncio.gather(*map(start, abreast(*(Speaker(model, PLAIN_STYLE, n, 4) for n in range(3)))))

    serve(model, work, device="pretend-gpu", parallel=4, keep_warm=30)
    assert not {as_one_graph, model.talker.prefill, model.decoder.decode} & set(traced)


def test_a_step_of_the_playing_streams_waits_for_only_a_few_prompts_of_a_crowd(tiny, monkeypatch):
    read, waited_for, run = [], [], Scheduler._run

    async def noted(scheduler, lease, items):
        before, step = sum(read), items[0][0]
        results = await run(scheduler, lease, items)
        if step.is_prefill:
            read.append(len(items))
        elif step.is_staged:
            waited_for.append(sum(read) - before)
        return results

    monkeypatch.setattr(Scheduler, "_run", noted)
    model = open_model(tiny())
    speakers = [Speaker(model, PLAIN_STYLE, seed, 8) for seed in range(12)]
    assert together(model, speakers, device="pretend-gpu", parallel=12) == [None] * 12
    assert (sum(read), max(read)) == (12, 2)
    assert max(waited_for) <= 2


def test_a_burst_of_new_prompts_leaves_one_in_repeated_use():
    def add(key):
        cache.add((key,), Snapshot(((DType.F32, 25),), 2, 200, [np.zeros((2, 100), np.uint8)]))

    cache = PrefillCache(1000)
    add(b"voice")
    assert cache.find((b"voice",)).whole
    for key in range(10):
        add(bytes([key]))
    assert list(cache.entries) == [(b"voice",), (b"\7",), (b"\10",), (b"\11",)]
    for key in list(cache.entries):  # now they are more than half, and the oldest leaves
        cache.find(key)
    add(b"new")
    assert (b"voice",) not in cache.entries


def test_without_room_in_the_budget_requests_take_turns(model, alone, batches):
    speakers = [each.again(model) for each in alone[2:4]]
    together(model, [], device="cpu-copy")  # which measures it
    assert together(model, speakers, device="cpu-copy", budget=needs(model)) == [None, None]
    for speaker in speakers:
        speaker.check()
    assert set(batches) == {1}
