"""The loop, the caches and the stateful codec. Routes that must agree are compared greedily, in F32."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from sayso_backend.engine.cache.prefill_cache import PrefillCache
from sayso_backend.engine.cache.rows import Region
from sayso_backend.engine.cache.snapshot import Snapshot, SnapshotMismatch
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.scheduler.policy import Presence
from sayso_backend.errors import InvalidRequest, ModelFileError
from sayso_backend.models.qwen3_tts.encoding import Clone
from tests.qwen3_tts.checkpoint import eager_to_end
from tests.qwen3_tts.support import TOLERANCE, make_model, open_greedy, speak
from tests.support.engines import PLAIN_STYLE, distance, open_model, run

CODES = np.random.default_rng(0).integers(2048, size=(20, 16))
CACHED = {"prefill_cache_bytes": 1 << 22}


def cloned(model, codes=CODES, embedding=1.0):
    clone = Clone(np.linspace(-1, embedding, 64, dtype=np.float32), codes, "some words")
    return replace(PLAIN_STYLE, encoding=clone.to_bytes(model.fingerprint))


def short(path, frames=6, **options):
    model = open_greedy(path, **options)
    model.config.most_frames = frames
    return model


def say_each(model, requests, **engine):
    """With the positions of its prompt that were reused, and those that were not."""

    async def work(hold):
        results = []
        for text, style in requests:
            hold.timeline = type(hold.timeline)()
            results.append(await speak(model, hold, text, style) | {"timeline": hold.timeline})
        return results

    return run(model, work, **engine)


def assert_same(one, other):
    assert (one["codes"] == other["codes"]).all()
    assert distance(one["logits"], other["logits"]) < TOLERANCE
    assert distance(one["audio"], other["audio"]) < TOLERANCE


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("kv_type", ["f16", "q8_0"])
def test_cached_equals_uncached(tiny, on_device, kv_type):
    model = short(tiny(), **CACHED, prefill_cache_on_device=on_device, kv_type=kv_type)
    voice, other_ending = cloned(model), cloned(model, np.vstack([CODES[:-1], CODES[:1]]))
    requests = [("Hello.", voice), ("Hello.", voice), ("Bye.", voice), ("Hello.", other_ending)]
    requests += [("Hello.", cloned(model, embedding=2.0)), ("Hello.", voice)]
    cached = say_each(model, requests, device="cpu-copy", keep_warm=30)
    plain = say_each(short(tiny(), kv_type=kv_type), requests)
    for one, other in zip(cached, plain, strict=True):
        assert_same(one, other)
        assert (other["timeline"].prefill, other["timeline"].positions_reused) == ("computed", 0)

    positions, before_text = len(cached[0]["take"].script.keys), 8 + len(model.voice(voice).transcript)
    reused = [0, positions - 1, before_text, positions - 1, 6, positions - 1]
    assert [each["timeline"].positions_reused for each in cached] == reused
    assert [each["timeline"].prefill == "cached" for each in cached] == [
        False,
        True,
        False,
        False,
        False,
        True,
    ]
    assert distance(cached[3]["logits"][0], cached[0]["logits"][0]) > 0.1
    entries = model.streamer.generator.prefills.cache.entries
    kept = [entries[cached[index]["take"].script.keys] for index in (0, 3)]
    assert kept[0] is not kept[1]
    assert (kept[0].length, kept[0].location) == (positions - 1, "device" if on_device else "ram")


def test_prefills_on_the_device_move_to_ram_with_its_eviction(tiny):
    model = short(tiny(), **CACHED, prefill_cache_on_device=True)
    (first,) = say_each(model, [("Hello.", PLAIN_STYLE)], device="cpu-copy")
    assert model.streamer.generator.pool.evictions == 1
    assert [each.location for each in model.streamer.generator.prefills.cache.entries.values()] == ["ram"]
    (second,) = say_each(model, [("Hello.", PLAIN_STYLE)], device="cpu-copy")
    assert second["timeline"].prefill == "cached"
    assert_same(first, second)


def needs(model):
    return sum(block.size for group in model.groups for block in group.blocks)


def test_swapped_equals_resident(tiny):
    resident = short(tiny(), 12)
    requests = [(text, cloned(resident)) for text in ("One.", "Two.")]
    expected = say_each(resident, requests, device="cpu-copy")
    model = short(tiny(), 12, **CACHED, prefill_cache_on_device=True)
    budget = needs(resident) - model_decoder_bytes(resident)
    for one, other in zip(say_each(model, requests, device="cpu-copy", budget=budget), expected, strict=True):
        assert one["take"].codes is not None
        assert other["take"].codes is None
        assert_same(one, other)
    assert not any(group.note for group in model.groups)
    assert {each.location for each in model.streamer.generator.prefills.cache.entries.values()} == {"ram"}


def model_decoder_bytes(model):
    return sum(block.size for block in model.decoder.pool.group.blocks)


def test_graphs_are_dropped_with_a_partners_weights(tiny):
    model = short(tiny())

    async def work(hold):
        first = await speak(model, hold, "Hello.", PLAIN_STYLE)
        hold.finish(model.talker.codebooks)
        hold.finish(model.talker.predictor.group)
        assert (model.talker.group.presence, model.talker.codebooks.presence) == (
            Presence.RESIDENT,
            Presence.ABSENT,
        )
        assert all(
            graph.blocks.isdisjoint(model.talker.group.partners)
            for graph in model.talker.group.arena._graphs.values()
        )
        return first, await speak(model, hold, "Hello.", PLAIN_STYLE)

    assert_same(*run(model, work, device="cpu-copy"))


def test_state_is_sized_by_need_and_reused(tiny):
    model, rows = short(tiny(), 2), []
    long = cloned(model, np.tile(CODES, (15, 1)))

    async def work(hold):
        spoken = []
        for text, style in [
            ("One.", PLAIN_STYLE),
            ("Two.", PLAIN_STYLE),
            ("Three.", long),
            ("One.", PLAIN_STYLE),
        ]:
            spoken.append(await speak(model, hold, text, style))
            rows.append(model.streamer.generator.pool.tensors[0].shape[1])
        return spoken

    first, *_, last = run(model, work, device="cpu-copy")
    assert_same(first, last)
    assert rows == [256, 256, 512, 512]


def test_the_window_grows_without_changing_the_result(tiny, monkeypatch):
    def crossing():
        model = short(tiny(), 12)
        return say_each(model, [("Hello.", cloned(model, np.tile(CODES, (12, 1))))])[0]

    grown = crossing()
    assert len(grown["take"].script.keys) < 256 < len(grown["take"].script.keys) + 12
    monkeypatch.setattr(Region, "window", lambda region, end: region.capacity)
    assert_same(grown, crossing())


def test_seeded_requests_do_not_depend_on_their_neighbours(tiny):
    model = open_model(tiny())
    model.config.most_frames = 8

    async def codes(hold, seed, style):
        take = await model.draft(hold, [5, 6, 7], style, np.random.default_rng(seed))
        return np.concatenate([piece.samples async for piece in model.render(hold, take, hurry=True)])

    async def work(hold):
        requests = [(1, PLAIN_STYLE), (2, PLAIN_STYLE), (1, cloned(model))]
        alone = [await codes(hold, *each) for each in requests]
        return alone, await asyncio.gather(*(codes(hold, *each) for each in requests))

    alone, together = run(model, work)
    assert all(distance(one, other) < 1e-5 for one, other in zip(alone, together, strict=True))
    assert distance(alone[0], alone[1]) > 0.1


def test_chunks_equal_one_whole_decode(tiny, monkeypatch):
    monkeypatch.setattr("sayso_backend.models.qwen3_tts.decoder.MOST_FRAMES", 64)
    whole_model = open_model(tiny())
    monkeypatch.undo()
    model, codes = open_model(tiny()), np.tile(CODES, (3, 1))[:45]

    async def whole(hold):
        async with (
            hold.lease(whole_model.decoder.pool, "decode") as lease,
            whole_model.streamer.stream(lease) as stream,
        ):
            return await stream.sequence.feed(whole_model.streamer.decoding, codes)

    async def chunked(hold):
        async with hold.lease(model.decoder.pool, "decode") as lease, model.streamer.stream(lease) as stream:
            return [
                await stream.decode(part) for part in np.split(codes, np.cumsum([1, 8, 2, 1, 8, 4, 8, 8]))
            ]

    assert distance(np.concatenate(run(model, chunked)).ravel(), run(whole_model, whole)[0].ravel()) < 1e-5


def test_audio_leaves_after_the_first_frame_and_nothing_is_decoded_twice(tiny):
    (spoken,) = say_each(short(tiny(), 27), [("Hello.", PLAIN_STYLE)])
    assert [piece.frames for piece in spoken["pieces"]] == [1, 1, 1, 1, 2, 2, 4, 4, 8, 3]
    activities = [
        span.activity for span in spoken["timeline"].spans if span.activity in ("generate", "decode")
    ]
    assert activities[:3] == ["generate", "decode", "generate"]
    assert activities.count("decode") == 10


def test_a_codec_on_the_cpu_decodes_while_frames_are_made(tiny):
    engine = {"device": "cpu-copy", "cpu_groups": frozenset({"codec_decoder"})}
    (spoken,) = say_each(short(tiny(), 30), [("Hello.", PLAIN_STYLE)], **engine)
    spans = spoken["timeline"].spans
    decodes, frames = ([span for span in spans if span.activity == name] for name in ("decode", "generate"))
    assert any(decode.start < frame.start < decode.end for decode in decodes for frame in frames)


def test_cancelling_waits_for_the_codecs_thread(tiny):
    model = short(tiny(), 50)

    async def work(hold):
        task = asyncio.create_task(speak(model, hold, "Hello.", PLAIN_STYLE))
        line = hold.engine.locks[model.decoder.pool.group]
        while not line._holders:  # noqa: ASYNC110
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        return task.cancelled(), hold.engine.policy.granted, line._holders

    assert run(model, work, device="cpu-copy", cpu_groups=frozenset({"codec_decoder"})) == (True, [], 0)


def test_the_end_code_ends_the_speech_but_not_before_two_frames(tmp_path):
    (spoken,) = say_each(open_model(make_model(tmp_path, change=eager_to_end)), [("Hello.", PLAIN_STYLE)])
    assert [(piece.frames, piece.cut) for piece in spoken["pieces"]] == [(1, False), (1, False)]


def test_runaways_are_cut(tiny, tmp_path):
    (endless,) = say_each(short(tiny(), 2048), [("a", PLAIN_STYLE)])
    assert len(endless["codes"]) == 50
    assert [piece.cut for piece in endless["pieces"]].index(True) == len(endless["pieces"]) - 1

    faint = make_model(
        tmp_path, change=lambda name, values: values / (1000 if "decoder.decoder.6" in name else 1)
    )
    (quiet,) = say_each(short(faint, 2048), [("A longer text, which could go on.", PLAIN_STYLE)])
    assert len(quiet["audio"]) == 38 * 1920
    assert len(quiet["logits"]) <= 40 < quiet["take"].script.limit
    assert quiet["pieces"][-1].cut


def test_weights_that_give_no_numbers_are_named(tmp_path):
    path = make_model(tmp_path, change=lambda name, values: values * (np.nan if "decoder.6" in name else 1))
    with pytest.raises(ModelFileError, match="not numbers"):
        say_each(open_model(path), [("Hello.", PLAIN_STYLE)])


def test_a_snapshot_that_does_not_fit_is_refused(tiny):
    model = short(tiny(), **CACHED)
    cache = model.streamer.generator.prefills.cache

    async def work(hold):
        expected = await speak(model, hold, "Hello.", PLAIN_STYLE)
        ((keys, snapshot),) = cache.entries.items()
        async with hold.lease(model.decoder.pool, "prefill") as lease, model.streamer.stream(lease) as stream:
            with pytest.raises(SnapshotMismatch, match="other types or widths"):
                stream.sequence.restore(snapshot)
            await stream.decode(CODES[:4])
            cache.add(keys, foreign := stream.sequence.snapshot())
            with pytest.raises(SnapshotMismatch, match="too few rows"):
                stream.sequence.restore(foreign, 5)
        return expected, await speak(model, hold, "Hello.", PLAIN_STYLE), hold.timeline.positions_reused

    expected, again, reused = run(model, work)
    assert_same(expected, again)
    assert reused == 0


def test_the_cache_keeps_to_its_budget_and_finds_the_longest_prefix():
    def snapshot(rows):
        return Snapshot(((DType.F32, 25),), rows, 100 * rows, [np.zeros((rows, 100), np.uint8)])

    def keys(text):
        return tuple(bytes([byte]) for byte in text.encode())

    cache, oldest = PrefillCache(1000), snapshot(3)
    for text, kept in (("abc", snapshot(3)), ("axy", oldest), ("abd", snapshot(3))):
        cache.add(keys(text), kept)
    match = cache.find(keys("abce"))
    assert (match.shared, match.whole, cache.find(keys("b"))) == (3, False, None)
    cache.add(keys("qrs"), snapshot(3))
    cache.add(keys("too large"), snapshot(11))
    assert list(cache.entries) == [keys("abd"), keys("abc"), keys("qrs")]
    assert (cache.nbytes, oldest.location) == (909, "nowhere")


def test_unusable_encodings_are_refused(tiny, tmp_path):
    model, other = open_model(tiny()), open_model(make_model(tmp_path, seed=1))
    good = cloned(model).encoding
    faults = {
        b"x": "not one of Qwen3-TTS",
        good[:4] + b"\x02" + good[5:]: "version 2",
        cloned(other).encoding: "another model",
        good[:-1]: "damaged",
        cloned(model, CODES + 2048).encoding: "damaged",
        cloned(model, embedding=np.nan).encoding: "damaged",
    }
    for encoding, message in faults.items():
        with pytest.raises(InvalidRequest, match=message) as refusal:
            model.check_style(replace(PLAIN_STYLE, encoding=encoding))
        assert refusal.value.param == "voice_encoding"
    quantised = open_model(make_model(tmp_path / "q8", weight_type="q8_0"))
    assert quantised.check_style(replace(cloned(model), language="en-GB")) == "en"
