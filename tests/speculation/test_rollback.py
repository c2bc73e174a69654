"""Speculative decoding of state that cannot be trimmed, against a plain loop in numpy."""

import numpy as np
import pytest

from sayso_backend.engine.cache.rollback import Rollback
from tests.speculation import recurrent
from tests.speculation.drafters import WrongOnce
from tests.speculation.recurrent import DRAFT, LENGTH, Recurrent
from tests.support.engines import run

TOKENS, LOGPROBS = recurrent.plain_greedy()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return recurrent.write(tmp_path_factory.mktemp("recurrent") / "model.gguf")


def every_rejection(model, device, **options):
    """The last of the results had no rejection."""

    async def work(hold):
        return [await model.write(hold, WrongOnce(TOKENS, at)) for at in range(DRAFT + 1)]

    return run(model, work, device, **options)


@pytest.mark.parametrize("depth", range(1, DRAFT + 1))
@pytest.mark.parametrize("device", ["cpu", "cpu-copy"])
def test_every_rejection_at_every_depth_gives_the_greedy_result(path, depth, device):
    assert len(set(TOKENS)) > LENGTH / 3
    model = Recurrent(path, depth)
    for at, written in enumerate(every_rejection(model, device)):
        assert written.tokens == TOKENS
        np.testing.assert_allclose(written.logprobs, LOGPROBS, atol=1e-4)
        rejected = DRAFT - at
        assert written.drafts.drafted - written.drafts.accepted == rejected
        assert written.drafts.replayed == (at + 1 if rejected > depth else 0)
    assert bool(model.checkpoints) == (depth < DRAFT)
    assert {tensor.shape[1] for tensor in model.histories.states.example.tensors} == {depth + 1}


def test_a_rollback_that_does_nothing_is_noticed(path, monkeypatch):
    async def keep_all(self, steps):
        pass

    monkeypatch.setattr(Rollback, "_keep", keep_all)
    *rejected, whole = every_rejection(Recurrent(path, 2), "cpu")
    assert whole.tokens == TOKENS
    assert all(written.tokens != TOKENS for written in rejected)
