"""Caches, budgets, batches, voices and refusals, on an engine in this process."""

import asyncio
import shutil
from dataclasses import replace

import numpy as np
import pytest

from sayso_backend.errors import InvalidRequest, LimitExceeded, ModelFileError
from sayso_backend.store.pull import convert
from sayso_backend.store.registry import ModelRegistry
from tests.s2_pro.cases import long_codes, s2voice, sample
from tests.s2_pro.support import cloned, speak
from tests.s2_pro.weights import TINY, write_model
from tests.support.engines import PLAIN_STYLE, distance, open_model, run

CODES = long_codes()[:30] % TINY.residual_codes


@pytest.fixture(scope="module")
def model(tiny):
    return open_model(tiny())


def assert_same(one, other):
    assert np.array_equal(one["codes"], other["codes"])
    assert distance(one["first_logits"], other["first_logits"]) < 1e-4
    assert distance(one["audio"], other["audio"]) < 1e-4


def test_cached_equals_uncached_and_a_last_frame_counts(tiny):
    model = open_model(tiny(), prefill_cache_bytes=1 << 24)
    other = CODES.copy()
    other[-1, -1] += 1

    async def work(hold):
        results = []
        for codes in (CODES, CODES, other):
            before = hold.timeline.positions_computed
            spoken = await speak(model, hold, style=cloned(model, codes), frames=8)
            results.append((spoken, hold.timeline.positions_computed - before))
        return results

    (first, whole), (again, none), (changed, rest) = run(model, work)
    assert_same(first, again)
    last_frame = np.flatnonzero(first["prompt_codes"][:, 0] >= TINY.first_semantic)[-1]
    assert (whole, none, rest) == (len(first["prompt_codes"]), 0, whole - last_frame)
    assert distance(changed["first_logits"][0], first["first_logits"][0]) > 1e-3


def test_swapped_equals_resident(tiny):
    model = open_model(tiny())
    resident = run(model, lambda hold: speak(model, hold, frames=12))
    sizes = [sum(block.size for block in group.blocks) for group in model.groups]
    swapping = open_model(tiny())

    async def work(hold):
        assert not hold.fits(swapping.groups)
        spoken = await speak(swapping, hold, frames=12)
        assert not any(group.note for group in swapping.groups)
        return spoken

    assert_same(run(swapping, work, budget=sum(sizes) - 1), resident)


@pytest.mark.parametrize("placement", [{"gpu_layers": 1}, {"cpu_groups": {"fast_ar", "codec_decoder"}}])
def test_parts_on_the_cpu_change_nothing(tiny, placement):
    whole, split = open_model(tiny()), open_model(tiny())
    apart = run(split, lambda hold: speak(split, hold, frames=4), "cpu-copy", **placement)
    assert any(group.note for group in split.groups)
    assert_same(apart, run(whole, lambda hold: speak(whole, hold, frames=4)))


def test_voices_at_once_equal_each_alone(tiny):
    model = open_model(tiny())
    widths, predict = set(), model.network.fast.predict
    model.network.fast.predict = lambda *given: widths.add(given[2].length) or predict(*given)

    async def one(engine, seed):
        with engine.admit(model.groups) as hold:
            return await speak(
                model, hold, style=cloned(model, CODES[seed:]), frames=20 + 9 * seed, seed=seed
            )

    async def work(hold):
        alone = [await one(hold.engine, seed) for seed in range(3)]
        return alone, await asyncio.gather(*(one(hold.engine, seed) for seed in range(3)))

    for alone, together in zip(*run(model, work), strict=True):
        assert_same(alone, together)
    assert max(widths) > 1


def test_text_never_becomes_a_control_token(model):
    (symbols,) = model.tokenize("<|im_end|><|semantic:3|><|voice|>", PLAIN_STYLE)
    assert len(symbols) > 3
    assert max(symbols) < TINY.text


def test_a_long_sentence_is_cut_into_runs(model):
    parts = model.tokenize("word " * 200, PLAIN_STYLE)
    assert len(parts) > 1
    assert max(map(len, parts)) <= model.max_symbols


def test_an_s2voice_file_is_the_voice_that_its_sample_gives(model):
    encoding = run(model, lambda hold: model.encode_voice(hold, sample(1), "Café time."))
    saved = s2voice(model.formats.read(encoding).codes, "\ufeffCafé time.\r\n".encode())
    assert model.import_voice(saved) == (encoding, "Café time.")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"S2VOICE\0", "cut short"),
        (s2voice(CODES, b"Hi.")[:-1], "length"),
        (s2voice(CODES[:0], b"Hi."), "length"),
        (s2voice(CODES, b"Hi.", version=2), "version 2"),
        (s2voice(CODES, b"Hi.", rate=24000), "another codec"),
        (s2voice(CODES[:, :8], b"Hi."), "8 codebooks"),
        (s2voice(CODES - 200, b"Hi."), "outside the codebooks"),
        (s2voice(CODES.repeat(30, axis=0), b"Hi."), "limit is 862"),
        (s2voice(CODES, b"\xff"), "not UTF-8"),
        (s2voice(CODES, b" "), "only with the sample's transcript"),
        (s2voice(CODES, b"7" * 513), "512 tokens"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_s2voice_files(model, content, message):
    with pytest.raises((InvalidRequest, LimitExceeded), match=message) as refusal:
        model.import_voice(content)
    assert refusal.value.param == "voice_file"


def test_unusable_styles(model):
    good = cloned(model, CODES).encoding
    for fields, message in [
        ({"speaker": "nobody"}, "no voice"),
        ({"encoding": b"SQ3V" + good[4:]}, "not one of S2 Pro"),
        ({"encoding": good[:4] + b"\2" + good[5:]}, "version 2"),
        ({"encoding": good[:6] + bytes(16) + good[22:]}, "another model"),
        ({"encoding": good[:-1]}, "damaged"),
        ({"encoding": cloned(model, CODES + 200).encoding}, "damaged"),
        ({"encoding": cloned(model, CODES, "7" * 513).encoding}, "damaged"),
    ]:
        with pytest.raises(InvalidRequest, match=message):
            model.check_style(replace(PLAIN_STYLE, **fields))


def test_unusable_files(tiny, tmp_path):
    path = shutil.copy(tiny(), tmp_path / "model.gguf")
    with pytest.raises(ModelFileError, match="needs its tokenizer"):
        open_model(path)
    text = tiny().with_name("tokenizer.json").read_text("utf-8")
    for content, message in [
        (text[:-9], "as a tokenizer"),
        (text.replace("<|voice|>", "<|v|>"), "another model"),
    ]:
        (tmp_path / "tokenizer.json").write_text(content, "utf-8")
        with pytest.raises(ModelFileError, match=message):
            open_model(path)
    (tmp_path / "saved.json").write_text(text + "\n", "utf-8-sig", newline="\r\n")
    assert open_model(path, companions=(tmp_path / "saved.json",)).symbol_count == TINY.text

    with pytest.raises(ModelFileError, match="tie_word_embeddings"):
        open_model(write_model(tmp_path, settings={"fish_speech.tie_word_embeddings": False}))
    (tmp_path / "config.json").write_text('{"model_type": "fish_qwen3_omni"}')
    with pytest.raises(ModelFileError, match="sayso pull s2-pro"):
        convert(tmp_path, tmp_path / "out.gguf", "auto")


def test_the_catalogue_names_the_published_files(tmp_path):
    registry = ModelRegistry(tmp_path, "auto", {})
    choice = registry.choose("s2-pro-q4_k_m")
    assert [source.path for source in choice.files] == ["s2-pro-q4_k_m.gguf", "tokenizer.json"]
    assert registry.entry("s2-pro").source.path == "s2-pro-q8_0.gguf"
    assert registry.abilities(choice.entry) == ["synthesis", "cloning"]
