"""From a generator's frames of codes to speech, through a codec that keeps state.

A segment is one turn on both. If they do not fit the device together, `draft` makes all of its
codes and `render` decodes them later, in the same chunks, so the audio is the same.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from sayso_backend.capabilities import Speech
from sayso_backend.decoding.generation import Generator, Script
from sayso_backend.decoding.playback import Playback
from sayso_backend.engine.cache.pool import Batch, KVPool
from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.leases import Hold, Lease
from sayso_backend.engine.powers import power_of_two_within
from sayso_backend.engine.scheduler.priority_lock import PriorityLock
from sayso_backend.engine.scheduler.sequences import BatchSequence, Scheduler
from sayso_backend.engine.scheduler.steps import Step
from sayso_backend.engine.scheduler.tasks import stop
from sayso_backend.engine.tensor import Tensor

T = TypeVar("T")

MOST_FRAMES = 8  # in one chunk; chunks are powers of two, so that a few graphs serve them all
_SHARED_FRAMES = 4  # in a chunk of a stream that has company on a GPU
QUIET_LEVEL = 0.003  # root mean square of a frame: -50 dB
QUIET_SECONDS = 3.0  # a voice that is quiet for this long has run away


class Decoder(Protocol):
    pool: KVPool  # with a reach, and with state for its convolutions
    sample_rate: int
    frame_samples: int
    codebook_count: int
    reach: int  # frames that reach later audio other than through attention

    def embed(self, positions: Array, codes: Array) -> Sequence[Array]:
        """For the graphs below, from `(frames, codebooks)`."""

    def decode(self, graph: Graph, batch: Batch, *inputs: Tensor) -> Tensor:
        """`[frame_samples, frames]`"""

    def skim(self, graph: Graph, batch: Batch, *inputs: Tensor) -> Tensor:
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
        self.scheduler, self._hearing = Scheduler(decoder.pool), PriorityLock()
        self.decoding, self.skimming = Step(decoder.decode, decoder.embed), Step(decoder.skim, decoder.embed)
        self.scheduler.expect(self.decoding, np.zeros((MOST_FRAMES, decoder.codebook_count), np.int32))

    async def warm_up(self, hold: Hold) -> None:
        """Build the graphs of one stream and of batches."""
        async with hold.lease_together(*self.generator.targets) as (lease, *_):
            await self.generator.warm_up(lease)
        codes = np.zeros((MOST_FRAMES, self.decoder.codebook_count), np.int32)
        rows = self.decoder.pool.text.least  # more than a lone stream's pool has free
        async with hold.lease(self.decoder.pool, "decode") as lease:
            for count in (1, 2, _SHARED_FRAMES):
                await self.scheduler.warm_up(lease, self.decoding, [codes[:count]], rows)
            async with self.stream(lease) as stream:
                await stream.sequence.feed(self.skimming, codes)
                for shift in range(MOST_FRAMES.bit_length()):
                    await stream.decode(list(codes[: 1 << shift]))

    async def draft(self, hold: Hold, take: Take) -> Take:
        if take.codes is None and not hold.fits(self.groups):
            async with hold.lease_together(*self.generator.targets) as (lease, *_):
                take.codes = [codes async for codes in self.generator.frames(lease, take.script)]
        return take

    @asynccontextmanager
    async def stream(self, lease: Lease[Any]) -> AsyncIterator["Stream"]:
        """The lease is on the decoder's pool."""
        async with self.scheduler.open(lease, self.decoder.pool.text.shape.longest) as sequence:
            yield Stream(self, sequence)

    async def render(self, hold: Hold, take: Take, *, hurry: bool) -> AsyncGenerator[Speech]:
        await self.draft(hold, take)  # the budget may have shrunk since
        async with aclosing(self._render(hold, take, hurry)) as pieces:
            async for speech in pieces:
                yield speech
        await self.generator.prefills.written()

    async def _render(self, hold: Hold, take: Take, hurry: bool) -> AsyncGenerator[Speech]:
        targets = self.generator.targets if take.codes is None else []
        async with (
            hold.lease_together(*targets, self.decoder.pool) as leases,
            self.stream(leases[-1]) as stream,
        ):
            frames = self.generator.frames(leases[0], take.script) if take.codes is None else each(take.codes)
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
        prefills, keys = self.generator.prefills, (b"lead-in" + codes.tobytes(),)
        if not len(codes):
            return
        # Of a crowd with a new voice, one hears it and the others take its snapshot.
        async with (
            nullcontext()
            if keys in prefills.cache.entries or not prefills.cache.budget
            else self._hearing.at(0)
        ):
            if not await prefills.restore(stream.sequence, keys, 1, whole=True):
                await stream.hear(codes)
                prefills.keep(stream.sequence, keys, 1, whole=True)


class Stream:
    """One pass of a decoder over a sequence of frames."""

    def __init__(self, streamer: Streamer, sequence: BatchSequence) -> None:
        self.sequence = sequence
        self._streamer = streamer
        self._lease = sequence.lease

    async def hear(self, codes: Array) -> None:
        """Take in frames whose audio is not wanted."""
        began, streamer = time.monotonic(), self._streamer
        far = max(0, len(codes) - streamer.decoder.reach)
        far -= far % MOST_FRAMES
        while (at := self.sequence.length) < len(codes):
            step = streamer.skimming if at < far else streamer.decoding
            await self.sequence.feed(step, codes[at : at + _chunk_size(len(codes) - at)])
        self._lease.hold.timeline.add("prefill", self._lease.group, began)

    async def decode(self, frames: Sequence[Array]) -> Floats:
        """`(frames, samples)`. A count that is not a power of two ends the stream."""
        began, count = time.monotonic(), len(frames)
        codes = np.array([*frames, *[frames[-1]] * (_chunk_size(2 * count - 1) - count)])
        (samples,) = await self.sequence.feed(self._streamer.decoding, codes)
        self._lease.hold.timeline.add("decode", self._lease.group, began)
        return samples[:count]

    async def follow(self, frames: AsyncIterator[Array], *, hurry: bool) -> AsyncGenerator[Floats]:
        """The audio of frames as they come. With `hurry`, a piece is at most half of what went before it,
        so playback can start at once.

        In company a stream decodes single frames, so that one graph takes all the streams. On a GPU it goes
        over to a few at a time once its listener has enough in hand, which saves the host most of its work.
        """
        decoder, waiting = self._streamer.decoder, []
        playback = Playback(decoder.frame_samples / decoder.sample_rate, is_playing=not hurry)
        async with aclosing(self._made_ahead(frames)) as made:
            async for codes in made:
                waiting.append(codes)
                if len(waiting) >= (size := self._due(playback)):
                    piece, waiting = await self.decode(waiting[:size]), waiting[size:]
                    if (due := playback.add(piece, may_hold=self._shares_gpu)) is not None:
                        yield due.clip(-1, 1)
        for piece in playback.held + ([await self.decode(waiting)] if waiting else []):
            yield piece.clip(-1, 1)

    @property
    def _has_company(self) -> bool:
        return self._streamer.decoder.pool.reservations > 1

    @property
    def _shares_gpu(self) -> bool:
        return self._has_company and not self._lease.group.placement.device.is_cpu

    def _due(self, playback: Playback) -> int:
        if not self._has_company:
            return _chunk_size(playback.sent // 2)
        return _SHARED_FRAMES if self._shares_gpu and playback.can_wait_for(_SHARED_FRAMES) else 1

    async def _made_ahead(self, frames: AsyncIterator[Array]) -> AsyncGenerator[Array]:
        """In company, or with the codec on another device, the next frames are made meanwhile."""
        queue: asyncio.Queue[Array | None] = asyncio.Queue(
            1 if self._lease.hold.engine.device.is_cpu else MOST_FRAMES
        )

        async def make() -> None:
            try:
                async for codes in frames:
                    await queue.put(codes)
                    if not (self._has_company or self._lease.is_beside_device):
                        await queue.join()
            except Exception:
                await queue.put(None)
                raise
            await queue.put(None)

        making = asyncio.create_task(make())
        try:
            while (codes := await queue.get()) is not None:
                yield codes
                queue.task_done()
            await making
        finally:
            await stop([making])


def _chunk_size(at_most: int) -> int:
    return min(MOST_FRAMES, power_of_two_within(at_most))


async def each(items: Iterable[T]) -> AsyncGenerator[T]:
    for item in items:
        yield item
