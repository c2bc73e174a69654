"""From a generator's frames of codes to speech, through a codec that keeps state.

A segment is one turn on both. If they do not fit the device together, `draft` makes all of its
codes and `render` decodes them later, in the same chunks, so the audio is the same.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sayso_backend.capabilities import Speech
from sayso_backend.decoding.generation import Generator, Script
from sayso_backend.engine.cache.snapshots import Snapshot
from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import StatePool
from sayso_backend.engine.leases import Hold, Lease
from sayso_backend.engine.tensor import Tensor

MOST_FRAMES = 8  # in one chunk; chunks are powers of two, so that a few graphs serve them all
QUIET_LEVEL = 0.003  # root mean square of a frame: -50 dB
QUIET_SECONDS = 3.0  # a voice that is quiet for this long has run away


class Decoder(Protocol):
    pool: StatePool[Any]  # its state starts as zeros, and lists its `tensors`
    sample_rate: int
    frame_samples: int
    reach: int  # frames that reach later audio other than through attention

    def inputs(self, codes: Array, position: int) -> Sequence[Array]:
        """For the graphs below, from `(frames, codebooks)` that start at a position of the stream."""

    def decode(self, graph: Graph, state: Any, *inputs: Tensor) -> Tensor: ...

    def skim(self, graph: Graph, state: Any, *inputs: Tensor) -> Tensor:
        """As much of `decode` as frames further back than `reach` need."""


@dataclass
class Take:
    """One segment."""

    script: Script
    lead_in: Array  # codes that the codec hears first, such as a cloned voice's sample
    codes: list[Array] | None = None  # if generated ahead


class Streamer:
    def __init__(self, generator: Generator, decoder: Decoder) -> None:
        self.generator = generator
        self.decoder = decoder
        self.groups = (*generator.groups, decoder.pool.group)

    async def draft(self, hold: Hold, take: Take) -> Take:
        if take.codes is None and not hold.fits(self.groups):
            targets = self.generator.targets(hold, take.script, self.generator.groups)
            async with hold.lease_together(*targets) as leases:
                take.codes = [codes async for codes in self.generator.frames(leases, take.script)]
        return take

    async def render(self, hold: Hold, take: Take, *, hurry: bool) -> AsyncGenerator[Speech]:
        await self.draft(hold, take)  # the budget may have shrunk since
        targets = self.generator.targets(hold, take.script, self.groups) if take.codes is None else []
        async with hold.lease_together(*targets, self.decoder.pool) as (*leases, lease):
            frames = self.generator.frames(leases, take.script) if take.codes is None else _each(take.codes)
            stream = Stream(self.decoder, lease)
            await self._lead_in(stream, take.lead_in)
            count = quiet = 0
            most_quiet = round(QUIET_SECONDS * self.decoder.sample_rate / self.decoder.frame_samples)
            async with aclosing(frames), aclosing(stream.follow(frames, hurry=hurry)) as chunks:
                async for chunk in chunks:
                    for index, level in enumerate(np.sqrt(np.square(chunk).mean(axis=1)), 1):
                        if (quiet := quiet + 1 if level < QUIET_LEVEL else 0) >= most_quiet:
                            yield Speech(chunk[:index].ravel(), index, cut=True)
                            return
                    count += len(chunk)
                    yield Speech(chunk.ravel(), len(chunk), cut=count >= take.script.limit)

    async def _lead_in(self, stream: "Stream", codes: Array) -> None:
        lease, cache, key = stream.lease, self.generator.cache, (b"lead-in" + codes.tobytes(),)
        if match := cache.find(key):
            await match.snapshot.restore(lease, lease.state.tensors)
            stream.position = len(codes)
            return
        lease.clear()
        await stream.hear(codes)
        if len(codes) and cache.budget:
            cache.add(key, Snapshot.take(lease.state.tensors))


class Stream:
    """One pass of a decoder over a sequence of frames."""

    def __init__(self, decoder: Decoder, lease: Lease[Any]) -> None:
        self.decoder = decoder
        self.lease = lease
        self.position = 0
        engine = lease.hold.engine
        self._is_aside = lease.group.placement.device is engine.host and not engine.device.in_place
        self._run = lease.run_aside if self._is_aside else lease.run

    async def hear(self, codes: Array) -> None:
        """Take in frames whose audio is not wanted."""
        began, decoder = time.monotonic(), self.decoder
        far = max(0, len(codes) - decoder.reach)
        far -= far % MOST_FRAMES
        while self.position < len(codes):
            size = _chunk_size(len(codes) - self.position)
            inputs = decoder.inputs(codes[self.position : self.position + size], self.position)
            await self._run(
                decoder.skim if self.position < far else decoder.decode, self.lease.state, *inputs
            )
            self.position += size
        self.lease.hold.timeline.add("prefill", self.lease.group, began)

    async def decode(self, frames: Sequence[Array]) -> Floats:
        """`(frames, samples)`. A count that is not a power of two ends the stream."""
        began, count = time.monotonic(), len(frames)
        codes = np.pad(np.array(frames), ((0, _chunk_size(2 * count - 1) - count), (0, 0)))
        inputs = self.decoder.inputs(codes, self.position)
        (samples,) = await self._run(self.decoder.decode, self.lease.state, *inputs)
        self.position += count
        self.lease.hold.timeline.add("decode", self.lease.group, began)
        if not np.isfinite(samples).all():
            raise self.lease.group.file.error("its weights give results that are not numbers")
        return np.asarray(samples.reshape(len(codes), -1)[:count].clip(-1, 1), np.float32)

    async def follow(self, frames: AsyncIterator[Array], *, hurry: bool) -> AsyncGenerator[Floats]:
        """Decode frames as they come. On the CPU beside a GPU, the next are made meanwhile.

        With `hurry`, a chunk is at most half of what went before it, so playback can start at once.
        """
        waiting: list[Array] = []
        begun = 0 if hurry else 2 * MOST_FRAMES
        running: asyncio.Task[Floats] | None = None
        more = True
        try:
            while more or waiting or running:
                size = _chunk_size(begun // 2)
                if running and (running.done() or not more):
                    yield await running
                    running = None
                elif not running and (len(waiting) >= size or not more):
                    chunk, waiting, begun = waiting[:size], waiting[size:], begun + size
                    if self._is_aside:
                        running = asyncio.create_task(self.decode(chunk))
                        await asyncio.sleep(0)
                    else:
                        yield await self.decode(chunk)
                elif (codes := await anext(frames, None)) is None:
                    more = False
                else:
                    waiting.append(codes)
        finally:
            if running:
                running.cancel()
                await asyncio.gather(running, return_exceptions=True)


def _chunk_size(at_most: int) -> int:
    return min(MOST_FRAMES, 1 << (max(1, at_most).bit_length() - 1))


async def _each(frames: list[Array]) -> AsyncGenerator[Array]:
    for codes in frames:
        yield codes
