"""The native voice detector against the same network in numpy."""

import numpy as np
import pytest

from sayso_backend.engine.kernels import routes
from sayso_backend.engine.kernels.silero import Detector, boosted_scores
from sayso_common.audio import silero
from tests.kernels.rig import taking


def syllables():
    seconds = np.arange(150 * silero.FRAME) / silero.SAMPLE_RATE
    pitch = 2 * np.pi * (120 * seconds + 8 * np.sin(5 * seconds))
    vowel = sum(np.sin(n * pitch) / (1 + (n * 120 - 600) ** 2 / 300**2) for n in range(1, 25))
    return (0.1 * vowel * np.maximum(0, np.sin(9 * seconds))).astype(np.float32)


@pytest.mark.parametrize("route", routes.available())
def test_it_gives_numpy_s_scores_however_the_audio_is_cut(route):
    samples = syllables()
    expected, detector = silero.Detector()(samples), Detector()
    with taking(route):
        scores = [detector(part) for part in np.split(samples, np.array([1, 8, 57]) * silero.FRAME)]
    assert np.ptp(expected) > 0.1
    np.testing.assert_allclose(np.concatenate(scores), expected, atol=1e-4)


@pytest.mark.parametrize("route", routes.available())
def test_it_boosts_faint_blocks_as_numpy_does(route):
    block = 32 * silero.FRAME
    gains = np.repeat(np.float32([1, 0.02, 0, 1e-4, 0.1]), block)
    samples = syllables()[:-77] * gains[: 150 * silero.FRAME - 77]
    with taking("off"):
        expected = boosted_scores(samples, block)
    with taking(route):
        np.testing.assert_allclose(boosted_scores(samples, block), expected, atol=1e-4)
    assert np.abs(expected - silero.Detector()(np.pad(samples, (0, 77)))).max() > 0.05
