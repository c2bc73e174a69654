"""The shared loop, and drafts from an earlier transcript, on a decoder that recites a text."""

import asyncio

import numpy as np
import pytest

from sayso_backend.capabilities import ModelOptions, Task
from sayso_backend.decoding.speculation import Earlier, drafts_for, greedy

TEXT = "0 the cat sat on the mat and the dog lay by the door of the house 9"
END = 0


def ids(text):
    return [sum(word.encode()) for word in text.split()]


def recite(text, earlier, limit=100, temperature=0.0):
    """What was written, and the steps that it took."""
    logits = 20 * np.eye(1000, dtype=np.float32)[[*ids(text), *[END] * 40]]
    steps = []

    async def feed(tokens, position):
        assert position + len(tokens) < limit
        steps.append(len(tokens))
        return logits[position + 1 : position + 1 + len(tokens)]

    options, drafter = ModelOptions(draft_tokens=31), Earlier(ids(earlier))
    return asyncio.run(greedy(feed, logits[0], {END}, limit, drafter, options, temperature)), steps


@pytest.mark.parametrize(
    ("earlier", "steps"),
    [
        (TEXT, 1),
        (TEXT.replace("0", "1"), 1),
        (TEXT.replace("cat", "cap"), 2),
        (TEXT.replace("mat", "mat ,"), 2),
        (TEXT.replace(" and", ""), 3),
        (TEXT.replace("sat on the mat", "sang in a flat"), 6),
        (TEXT.replace("0", "0 long before that it was said that"), 3),
        (TEXT.replace("of the house 9", "8"), 5),
    ],
    ids=["same", "first", "changed", "dropped", "added", "phrase", "start dropped", "longer"],
)
def test_a_draft_is_picked_up_again_after_a_difference(earlier, steps):
    written, taken = recite(TEXT, earlier)
    assert (written.tokens, written.ended) == (ids(TEXT), True)
    assert len(taken) <= steps
    assert written.drafts.accepted == len(written.tokens) - len(taken)
    assert written.drafts.drafted == sum(taken) - len(taken)


def test_an_unrelated_draft_is_soon_left_alone():
    written, taken = recite(TEXT, "ein ganz anderer Satz ohne jedes gleiche Wort darin " * 3)
    assert written.tokens == ids(TEXT)
    assert set(taken[1:]) == {1}


@pytest.mark.parametrize("limit", [1, 2, 5])
def test_no_draft_reaches_past_the_limit(limit):
    written, _ = recite(TEXT, TEXT, limit)
    assert (written.tokens, written.ended) == (ids(TEXT)[:limit], False)


def test_drafts_do_not_change_what_is_sampled():
    (drafted, _), (plain, _) = (recite(TEXT, earlier, 18, temperature=2.7) for earlier in (TEXT, ""))
    assert drafted.drafts.accepted
    assert drafted.tokens == plain.tokens != ids(TEXT)


@pytest.mark.parametrize("by_default", [False, True])
@pytest.mark.parametrize("setting", [None, False, True])
def test_the_setting_overrides_a_familys_default(setting, by_default):
    drafter = drafts_for(Task(draft=(1, 2)), ModelOptions(partial_drafts=setting), by_default=by_default)
    assert (drafter is not None) == (by_default if setting is None else setting)
