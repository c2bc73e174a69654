"""Voice detection for a whole recording, fast enough to stay ahead of a GPU.

Silero's LSTM has to go frame by frame, and one core cannot keep up with a GPU. Beside one, stretches of
audio therefore go side by side, and each warms the LSTM up on the block before it.
"""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.kernels.silero import Detector, boosted, boosted_scores
from sayso_backend.engine.leases import Hold
from sayso_backend.pipelines.fan_out import in_order
from sayso_backend.pipelines.windows import BLOCK, loudness
from sayso_common.audio import silero

_GPU_BLOCKS, _GPU_AHEAD = 8, 8  # blocks in a stretch, and stretches at once


async def scored(
    hold: Hold, pieces: AsyncIterator[Floats], *, detect: bool
) -> AsyncGenerator[tuple[Floats, Floats]]:
    """Stretches of the audio, each with its frames' scores, for `Windower.add`."""
    on_cpu = hold.engine.device.is_cpu
    stretches = _stretches(pieces, BLOCK * (1 if on_cpu else _GPU_BLOCKS), BLOCK * (detect and not on_cpu))

    async def alone(stretch: tuple[Floats, int]) -> tuple[Floats, Floats]:
        samples, start = stretch
        scores = await hold.on_host(boosted_scores, samples, BLOCK)
        return samples[start:], scores[start // silero.FRAME :]

    if not detect:
        async for samples, _ in stretches:
            yield samples, loudness(samples)
    elif on_cpu:
        detector = Detector()
        async for samples, _ in stretches:
            yield samples, detector(boosted(samples, BLOCK))
    else:
        async with aclosing(in_order(stretches, alone, lambda: _GPU_AHEAD)) as results:
            async for result in results:
                yield result


async def _stretches(
    pieces: AsyncIterator[Floats], size: int, overlap: int
) -> AsyncIterator[tuple[Floats, int]]:
    """Each after the end of the one before, and with its own start. Where pieces end makes no difference."""
    waiting, count, start = list[Floats](), 0, 0
    async for piece in pieces:
        waiting.append(piece)
        if (count := count + len(piece)) >= start + size:
            rest = np.concatenate(waiting)
            while len(rest) >= (end := start + size):
                yield rest[:end], start
                rest, start = rest[end - overlap :], overlap
            waiting, count = [rest], len(rest)
    if count > start:
        yield np.concatenate(waiting), start
