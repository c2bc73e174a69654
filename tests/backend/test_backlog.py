import numpy as np
import pytest

from sayso_backend.pipelines.backlog import Backlog


@pytest.mark.parametrize("seed", range(10))
def test_pieces_read_as_the_array_that_they_would_join_into(seed):
    rng, backlog, whole = np.random.default_rng(seed), Backlog(), np.empty(0)
    for _ in range(100):
        backlog.append(piece := rng.random(rng.integers(8)))
        backlog.drop(count := int(rng.choice([0, 0, 1, 3, 12])))
        whole = np.concatenate([whole, piece])[count:]
        start, end = sorted(rng.integers(len(whole) + 3, size=2))
        assert len(backlog) == len(whole)
        np.testing.assert_array_equal(np.concatenate([[], *backlog.between(start, end)]), whole[start:end])
