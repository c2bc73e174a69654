"""Trained Whisper with drafts, against itself without."""

import asyncio
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from sayso_backend.capabilities import DraftCounts, Task
from sayso_backend.decoding.speculation import Speculation
from sayso_backend.errors import ModelFileError
from sayso_backend.models.whisper.decoding import Decoding
from sayso_backend.models.whisper.drafts import Partial
from sayso_backend.store.pull import convert
from tests.batching.support import assert_same_logits, together
from tests.speculation.drafters import WrongOnce
from tests.support.conversions import exact_whisper
from tests.support.engines import open_model, run
from tests.support.speech import checkpoint

DRAFT = 6
ENGLISH = Task(languages=("en",))


@pytest.fixture(scope="module")
def exact():
    return exact_whisper()


@pytest.fixture(scope="module")
def model(exact):
    return open_model(exact, draft_tokens=DRAFT)


@pytest.fixture(scope="module")
def heard(model, speech):
    return run(model, lambda hold: model.listen(hold, speech))


@pytest.fixture(scope="module")
def plain(model, heard):
    return write(model, heard)


def write(model, heard, device="cpu", budget=None, **task):
    return run(
        model, lambda hold: model.write(hold, heard, replace(ENGLISH, **task), None), device, budget=budget
    )


def assert_same(ours, plain):
    assert len(set(plain.written)) > 20
    assert ours.written == plain.written
    assert ours.avg_logprob == pytest.approx(plain.avg_logprob, abs=1e-3)


def test_every_rejection_gives_the_greedy_logits_and_tokens(model, heard):
    decoder, opening = model.decoder, model.vocabulary.opening("en", False)

    async def logits_of(sequence, tokens, drafter):
        async def feed(fed, position):
            sequence.trim(len(opening) + position)
            return await decoder.predict(sequence, fed)

        speculation = Speculation(feed, drafter, DRAFT, len(tokens))
        return [await speculation.after(token) for token in tokens]

    async def work(hold):
        async with decoder.sequence(hold, 100, len(heard.audio)) as sequence:
            await sequence.hear(decoder.project, heard.audio)
            truth = (
                await Decoding(decoder, model.vocabulary, sequence).attempt(opening, 400, 0, 2 * DRAFT + 2)
            ).tokens
            logits = await logits_of(sequence, truth, None)
            for at in range(DRAFT + 1):
                each = Decoding(decoder, model.vocabulary, sequence, lambda *_, at=at: WrongOnce(truth, at))
                assert (await each.attempt(opening, 400, 0, 2 * DRAFT + 2)).tokens == truth
                assert each.counts.accepted >= DRAFT
                assert each.counts.drafted - each.counts.accepted == DRAFT - at
                assert_same_logits(await logits_of(sequence, truth, WrongOnce(truth, at)), logits)

    run(model, work)


@pytest.mark.parametrize(("positions", "start"), [(640, 3), (384, 254)])
def test_the_default_weights_round_a_draft_as_they_do_single_steps(home, positions, start):
    """Q8_0 magnifies the last bit into tenths of a logit, so here nothing less than equality will do."""
    model, tokens = open_model(home / "models/whisper-tiny.auto.gguf"), range(300, 307)
    audio = np.random.default_rng(0).normal(size=(positions, 384)).astype(np.float32)

    async def work(hold):
        async with (decoder := model.decoder).sequence(hold, 300, positions) as sequence:
            await sequence.hear(decoder.project, audio)
            await decoder.read(sequence, [model.vocabulary.start] * start)
            singly = [await decoder.predict(sequence, [token]) for token in tokens]
            sequence.trim(start)
            return np.concatenate(singly), await decoder.predict(sequence, tokens)

    np.testing.assert_array_equal(*run(model, work))


def test_an_earlier_partial_drafts_most_of_the_next(exact, model, speech, heard, plain):
    start = run(model, lambda hold: model.listen(hold, speech[:-16000]))
    earlier = write(model, start, tentative=True).written
    assert earlier != plain.written
    drafted = write(model, heard, draft=earlier)
    assert_same(drafted, plain)
    assert drafted.drafts.accepted > len(plain.written) / 2
    turned_off = write(open_model(exact, partial_drafts=False), heard, draft=earlier)
    assert turned_off.drafts == plain.drafts == DraftCounts()


@pytest.mark.parametrize(
    ("earlier", "written", "draft"),
    [
        ("0 a b 40 40 c d 90", "0 a b 42", "42 c d 90"),
        ("0 a b 40 40 c d 90", "2 a b 42 44", "c d 90"),
        ("0 a b 40 60 c d 90", "0 a b 42", "60 c d 90"),
        ("0 a b 40 40 c d 90", "0 a b c", "d 90"),
        ("0 a b c d 90", "0 a b 40", "40 c d 90"),
        ("0 a b 40 40 c 90", "2", "a b 40 40 c 90"),
        ("0 a b 40 40 c 90", "0 a x", "40 40 c 90"),
        ("0 a b 40", "0 a b c", ""),
    ],
)
def test_a_draft_follows_timestamps_that_have_moved(model, earlier, written, draft):
    def ids(text):
        return [model.vocabulary.first_timestamp + int(n) if n.isdigit() else ord(n) for n in text.split()]

    assert list(asyncio.run(Partial(ids(earlier), model.vocabulary).propose(ids(written), 9))) == ids(draft)


def test_drafts_are_checked_in_steps_that_other_requests_share(model, heard, plain, batches):
    wrong = list(plain.written)
    wrong[3] ^= 1
    tasks = [replace(ENGLISH, draft=tuple(draft)) for draft in ((), plain.written[:9], wrong[:12])]
    results = together(
        model, [lambda hold, task=task: model.write(hold, heard, task, None) for task in tasks]
    )
    for result in results:
        assert_same(result, plain)
    assert [result.drafts.accepted > 5 for result in results] == [False, True, True]
    assert 3 in batches


@pytest.mark.parametrize(
    ("fault", "has_text"), [({"avg_logprob": -0.9}, True), ({"compression_ratio": 9}, False)]
)
def test_a_tentative_decode_is_one_attempt(model, heard, plain, monkeypatch, fault, has_text):
    attempt, tried = Decoding.attempt, []

    async def doubtful(self, *arguments, **options):
        tried.append(self.sequence.heard)
        return replace(await attempt(self, *arguments, **options), **fault)

    monkeypatch.setattr(Decoding, "attempt", doubtful)
    transcript = write(model, heard, tentative=True, draft=plain.written)
    assert tried == [len(heard.audio)] != [1500]
    assert (bool(transcript.segments), transcript.written) == (has_text, plain.written)


def test_a_tentative_decode_that_loops_is_given_up_early(model, heard, monkeypatch):
    async def stuck(sequence, tokens, written, rules):
        return [(257 + len(written) % 5, 0.0)]

    monkeypatch.setattr(model.decoder, "choose", stuck)
    transcript = write(model, heard, tentative=True)
    assert not transcript.segments
    assert 10 < len(transcript.written) < transcript.positions // 6


@pytest.mark.parametrize("closed", [False, True])
def test_a_decode_is_cut_if_it_reaches_its_cap_with_no_segment_closed(
    model, heard, plain, monkeypatch, closed
):
    attempt, zero = Decoding.attempt, model.vocabulary.first_timestamp
    first_end = next(index for index, token in enumerate(plain.written) if index and token >= zero)
    monkeypatch.setattr(Decoding, "attempt", lambda *given: attempt(*given[:-1], first_end + closed))
    monkeypatch.setattr(
        model, "config", replace(model.config, encoder=replace(model.config.encoder, positions=1))
    )
    transcript = write(model, heard, draft=plain.written)
    assert transcript.segments
    assert (transcript.cut, plain.cut) == (not closed, False)


def test_a_smaller_model_drafts_only_if_the_budget_has_room(home, exact, model, heard, plain):
    both = open_model(exact, companions=(home / "models/whisper-tiny.auto.gguf",))
    drafted = write(both, heard, "cpu-copy")
    assert_same(drafted, plain)
    assert drafted.drafts.accepted > len(plain.written) / 2
    assert write(both, heard, tentative=True).drafts == DraftCounts()

    both = open_model(exact, companions=(home / "models/whisper-tiny.auto.gguf",))
    write(model, heard, "cpu-copy", draft=plain.written)
    squeezed = write(
        both, heard, "cpu-copy", sum(block.size for g in model.groups for block in g.blocks) + 2**23
    )
    assert_same(squeezed, plain)
    assert squeezed.drafts == DraftCounts()


def edited(tmp_path, edit, precision):
    """Tiny, after `edit(files)` has changed its JSON files and its tensors."""
    source = checkpoint("openai/whisper-tiny")
    files = {path.name: json.loads(path.read_text()) for path in source.glob("*.json")}
    edit(files, tensors := load_file(source / "model.safetensors"))
    (folder := tmp_path / "checkpoint").mkdir()
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    save_file(tensors, folder / "model.safetensors")
    convert(folder, tmp_path / "edited.gguf", precision)
    shutil.rmtree(folder)
    return tmp_path / "edited.gguf"


def test_drafts_are_renumbered_for_a_target_with_one_more_language(tmp_path, home, heard, plain):
    def as_large_v3(files, tensors):
        added, name = files["tokenizer.json"]["added_tokens"], "model.decoder.embed_tokens.weight"
        for token in added:
            token["id"] += token["id"] >= 50358
        added.append({"id": 50358, "content": "<|yue|>", "special": True})
        files["generation_config.json"]["lang_to_id"]["<|yue|>"] = 50358
        files["config.json"]["vocab_size"] += 1
        tensors[name] = np.insert(tensors[name], 50358, 0, axis=0)

    target = edited(tmp_path, as_large_v3, "f32")
    drafted = write(open_model(target, companions=(home / "models/whisper-tiny.auto.gguf",)), heard)
    assert drafted.written == tuple(token + (token >= 50358) for token in plain.written)
    assert drafted.drafts.drafted == drafted.drafts.accepted > len(plain.written) / 2


def test_a_draft_model_that_does_not_fit_is_refused(tmp_path, home, exact, caplog):
    def other_words(files, tensors):
        ids = files["tokenizer.json"]["model"]["vocab"]
        ids["a"], ids["b"] = ids["b"], ids["a"]

    for draft, cause in (
        (
            edited(tmp_path, other_words, "f16"),
            "edited.gguf.* cannot draft for tiny.gguf.* vocabularies differ",
        ),
        (next(home.glob("models/en_US-*.gguf")), "not a Whisper"),
    ):
        with pytest.raises(ModelFileError, match=cause):
            open_model(exact, companions=(draft,))
    assert len(open_model(exact, companions=(exact,)).groups) == 2
    assert "no smaller" in caplog.text
