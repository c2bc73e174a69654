"""Taking segments through a model's two phases."""

from collections.abc import AsyncIterator
from typing import TypeVar

from sayso_backend.capabilities import Model
from sayso_backend.engine.leases import Hold

T = TypeVar("T")

# Segments a phase, when the phases must take turns on the device. It bounds what waits on the host.
SEGMENTS_PER_SWAP = 32


async def batches(
    hold: Hold, model: Model, segments: AsyncIterator[tuple[T, bool]]
) -> AsyncIterator[tuple[list[T], bool]]:
    """Groups of segments, each with whether it is known to be the last, as the segments are.

    If both phases fit the device, each segment goes through both at once. Otherwise the first goes
    alone, so that an answer starts soon, and the rest go many to a swap.
    """
    batch: list[T] = []
    size = 1
    async for segment, is_last in segments:
        batch.append(segment)
        if len(batch) >= size or is_last:
            yield batch, is_last
            batch, size = [], 1 if hold.fits(model.groups) else SEGMENTS_PER_SWAP
    if batch:
        yield batch, True
