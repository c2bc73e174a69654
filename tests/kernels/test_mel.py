"""The native log-mel features against numpy's."""

import numpy as np
import pytest

from sayso_backend.engine.kernels import mel, routes
from sayso_backend.layers import fast_conformer, log_mel
from sayso_backend.layers.spectrogram import hann_window, mel_filters
from tests.kernels.rig import taking

pytestmark = pytest.mark.parametrize("route", routes.available())


def sound(count):
    """A loud chirp over noise that swells, so that frames and bands all differ."""
    seconds = np.arange(count) / 16000
    noise = np.random.default_rng(count).standard_normal(count) * np.linspace(0.01, 0.1, count)
    return (0.3 * np.sin(2000 * seconds + 900 * seconds**2) + noise).astype(np.float32)


def both(route, features):
    with taking("off"):
        expected = features()
    with taking(route):
        return features(), expected


@pytest.mark.parametrize(
    ("count", "length"), [(0, 3200), (5, 3200), (3000, 3200), (3200, 3200), (8123, 8123), (20_001, 96_000)]
)
@pytest.mark.parametrize("mels", [80, 128])
def test_whisper_s_features_are_numpy_s(route, count, length, mels):
    samples, filters = sound(count), mel_filters(16000, 400, mels)
    ours, expected = both(route, lambda: log_mel.log_mel(samples, filters, length))
    assert ours.shape == (length // 160, mels)
    np.testing.assert_allclose(ours, expected, atol=1e-4)
    with taking(route):
        assert np.array_equal(ours, mel.whisper_mel(samples, length, hann_window(400), 160, filters))


@pytest.mark.parametrize("count", [0, 100, 800, 2719, 2720, 50_001])
def test_nemo_s_features_are_numpy_s(route, count):
    ours, expected = both(route, lambda: fast_conformer.log_mel(sound(count), 128))
    assert ours.shape == (max(2, count // 160), 128)
    np.testing.assert_allclose(ours, expected, atol=2e-3)
    assert np.array_equal(ours, expected) == (count < 320), "numpy is left only what is under two frames"


def test_a_file_s_own_filters_may_have_any_shape(route):
    rng = np.random.default_rng(0)
    filters, window = rng.random((9, 257), np.float32), rng.random(400, np.float32)
    filters[2], filters[4, 100:200] = 0, 0
    ours, expected = both(route, lambda: fast_conformer.log_mel(sound(9000), 9, filters, window))
    np.testing.assert_allclose(ours, expected, atol=1e-3)
