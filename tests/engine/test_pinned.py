"""The pool of host buffers for a GPU's copies. Without a GPU they are ordinary memory."""

import weakref

import numpy as np
import pytest

from sayso_backend.engine.devices import pinned
from sayso_backend.engine.devices.device import cpu
from sayso_backend.engine.devices.pinned import PinnedPool, is_pinned

SHAPE = 512, 500  # of floats: nearly 1 MiB


@pytest.fixture
def pool():
    return PinnedPool(cpu().handle)


@pytest.mark.parametrize(
    "view",
    [lambda a: a, lambda a: a[3:].T[1], lambda a: np.split(a, 2)[1].ravel(), lambda a: a.view(np.int32)],
)
def test_a_buffer_is_used_again_only_when_every_view_of_its_array_has_gone(pool, view):
    whole = pool.empty(SHAPE, np.float32)
    address, kept = whole.ctypes.data, view(whole)
    assert is_pinned(kept)
    assert not is_pinned(kept.copy())
    del whole
    assert (other := pool.empty(SHAPE, np.float32)).ctypes.data != address
    del kept
    assert pool.empty(SHAPE, np.float32).ctypes.data == address != other.ctypes.data


def test_small_arrays_and_those_beyond_the_limit_are_not_pinned(pool, monkeypatch):
    monkeypatch.setattr(pinned, "_MOST_BYTES", 2 << 20)
    arrays = [pool.empty(shape, np.float32) for shape in ((10, 10), SHAPE, SHAPE, SHAPE)]
    assert [is_pinned(each) for each in arrays] == [False, True, True, False]


def test_resting_frees_every_buffer_but_not_under_an_array(pool):
    kept, dropped = (pool.empty(SHAPE, np.float32) for _ in range(2))
    buffers = weakref.WeakSet(pool._buffers)
    del dropped
    pool.rest()
    assert [each.address for each in buffers] == [kept.ctypes.data]
    del kept
    assert not buffers
