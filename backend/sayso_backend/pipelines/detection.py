"""Voice detection for a whole recording, fast enough to stay ahead of a GPU.

Silero's LSTM has to go frame by frame, and one core cannot keep up with a GPU. Beside one, stretches of
audio therefore go side by side, and each warms the LSTM up on the block before it.
"""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.kernels.silero import Detector, boosted, boosted_scores
from sayso_backend.engine.leases import Hold
from sayso_backend.pipelines.backlog import Backlog
from sayso_backend.pipelines.fan_out import in_order
from sayso_backend.pipelines.windows import BLOCK, loudness
from sayso_common.audio import silero
from sayso_common.audio.pcm import join_as_floats

_GPU_BLOCKS, _GPU_AHEAD = 8, 8  # blocks in a stretch, and stretches at once


async def scored(
    hold: Hold, pieces: AsyncIterator[Array], *, detect: bool
) -> AsyncGenerator[tuple[Floats, Floats]]:
    """Stretches of the audio, each with its frames' scores, for `Windower.add`. Pieces may be 16-bit PCM."""
    on_cpu = hold.engine.device.is_cpu
    stretches = _stretches(pieces, BLOCK * (1 if on_cpu else _GPU_BLOCKS), BLOCK * (detect and not on_cpu))

    def alone(parts: list[Array], start: int) -> tuple[Floats, Floats]:
        samples = join_as_floats(parts)
        scores = boosted_scores(samples, BLOCK) if detect else loudness(samples)
        return samples[start:], scores[start // silero.FRAME :]

    if on_cpu:
        detector = Detector()
        async for parts, _ in stretches:
            samples = join_as_floats(parts)
            yield samples, detector(boosted(samples, BLOCK)) if detect else loudness(samples)
    else:
        detecting = in_order(stretches, lambda stretch: hold.on_host(alone, *stretch), lambda: _GPU_AHEAD)
        async with aclosing(detecting) as results:
            async for result in results:
                yield result


async def _stretches(
    pieces: AsyncIterator[Array], size: int, overlap: int
) -> AsyncIterator[tuple[list[Array], int]]:
    """Each after the end of the one before, and with its own start. Where pieces end makes no difference."""
    waiting, start = Backlog(), 0
    async for piece in pieces:
        waiting.append(piece)
        while len(waiting) >= (end := start + size):
            yield waiting.between(0, end), start
            waiting.drop(end - overlap)
            start = overlap
    if len(waiting) > start:
        yield waiting.between(0, len(waiting)), start
