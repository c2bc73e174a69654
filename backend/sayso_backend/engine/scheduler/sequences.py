"""Sequences, and the scheduler that steps any number of them in one graph.

    async with hold.lease(scheduler.pool, "generate") as lease, scheduler.open(lease, 200) as sequence:
        await sequence.feed(reading, prompt)
        (logits,) = await sequence.feed(predicting, token)

A lone sequence is a batch of one.
"""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from sayso_backend.engine.cache.pool import AUDIO_PAGE, Batch, KVPool
from sayso_backend.engine.cache.rows import NO_PAGES, RowTable
from sayso_backend.engine.cache.snapshot import Snapshot, SnapshotMismatch, layout_of
from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.scheduler.batcher import Batcher
from sayso_backend.engine.scheduler.stages import as_one_graph, run_stages
from sayso_backend.engine.scheduler.steps import Feed, Step, assemble, example, padded
from sayso_backend.engine.tensor import Tensor
from sayso_backend.errors import DeviceError, ModelFileError

# From the encoder's output, each layer's keys and values for cross-attention.
Project: TypeAlias = Callable[[Tensor], Iterable[tuple[Tensor, Tensor]]]

_MOST_HEARD = 8  # windows between two steps


class Scheduler:
    def __init__(self, pool: KVPool) -> None:
        self.pool = pool
        # A step that changes a sequence's state cannot be taken again.
        batcher = partial(Batcher, self._run, lambda: pool.reservations, repeatable=not pool.states.tensors)
        self._batcher, self._reader = batcher(), batcher()
        self._hearer = Batcher(self._hear_each)

    def expect(self, step: Step, *inputs: Array) -> None:
        """Name a step of one sequence at its largest."""
        arguments = example(self.pool, step, inputs)
        self.pool.group.expect(*((as_one_graph,) if step.is_staged else ()), step.function, *arguments)

    def expect_audio(self, project: Project, audio: Array) -> None:
        rows = np.zeros(len(audio), np.int32)
        self.pool.group.expect(self._remember, project, self.pool.audio.least, rows, audio)

    @asynccontextmanager
    async def open(self, lease: Lease[Any], positions: int, heard: int = 0) -> AsyncIterator["BatchSequence"]:
        """An empty sequence. It and its forks may have so many positions together, and so many of audio."""
        async with self.pool.reserve(lease, positions, heard) as tables:
            sequence = BatchSequence(self, lease, tables, set())
            sequence.state.extend(len(sequence.state.reserved))
            try:
                yield sequence
            finally:
                for each in list(sequence.family):
                    each.close()

    async def warm_up(self, lease: Lease[Any], step: Step, inputs: Sequence[Array], rows_each: int) -> None:
        """Build a step's graphs, for batches of sequences that take about so many rows. A CPU's are quick to
        build and slow to run, so it gets only a lone sequence's."""
        placement, count = self.pool.placement, len(inputs[0])
        most_calls = min(placement.parallel, step.most(False) // count)
        is_fixed = self.pool.has_two_sizes
        widths = {1, *(padded(self.pool, step, n * count) // count for n in range(1, most_calls + 1))}
        with suppress(DeviceError):  # the budget has no room for more
            for width in [1] if placement.device.is_cpu else sorted(widths):
                most = max(1 if is_fixed else width, placement.parallel * step.is_prefill) * rows_each
                async with self.pool.reserve(lease, most, 0) as (text, _, state):
                    least = 0 if step.is_prefill else most // 16
                    ends = {self.pool.text.window(end) for end in range(least + count + 1, most, 128)}
                    for end in [most + 1] if is_fixed else sorted(ends):
                        rows = text.reserved[: end - 1][-count:]
                        feed = Feed(0, rows, NO_PAGES, 0, state.reserved, inputs)
                        await self._run(lease, [(step, feed)] * width)

    async def submit(self, lease: Lease[Any], step: Step, feed: Feed) -> list[Array]:
        group, count = self.pool.group, len(feed.inputs[0])
        is_whole = not any(each.is_split for each in (group, *group.partners))
        most = step.most(group.placement.device.is_cpu) if is_whole else count
        kind = step, count if self.pool.states.tensors else 0
        # On a stream of its own, prompts are read while the loop is busy with a step's results.
        batcher = self._reader if step.is_prefill and group.has_stream else self._batcher
        return await batcher.submit(lease, (step, feed), kind, count / most)

    async def _run(self, lease: Lease[Any], items: list[tuple[Step, Feed]]) -> list[list[Array]]:
        step, feeds = items[0][0], [feed for _, feed in items]
        outputs = await self.compute(lease, step, feeds, assemble(self.pool, step, feeds))
        results, end = [], 0
        for feed in feeds:
            start, end = end, end + len(feed.inputs[0])
            results.append([output[start:end] for output in outputs])
        return results

    async def compute(
        self, lease: Lease[Any], step: Step, feeds: Sequence[Feed], arguments: Sequence[Any]
    ) -> list[Array]:
        options = {"urgent": len(feeds) > 1, "optional": len(feeds) > 1}
        run = lease.run_aside if lease.is_beside_device else lease.run
        outputs = await (partial(run_stages, lease) if step.is_staged else run)(
            step.function, *arguments, **options
        )
        with self._wiping_faults(feeds, arguments[0]):
            lease.group.check_numbers(*outputs)
        return outputs

    async def compute_chain(
        self,
        lease: Lease[Any],
        step: Step,
        feeds: Sequence[Feed],
        arguments: Sequence[Any],
        following: Callable[[list[Array]], Sequence[Any]],
    ) -> None:
        """By `Lease.run_chain`. `following` moves the first argument's tokens on in place."""

        def checked(outputs: list[Array]) -> Sequence[Any]:
            lease.group.check_numbers(*outputs)
            return following(outputs)

        with self._wiping_faults(feeds, arguments[0]):
            is_shared = len(feeds) > 1
            await lease.run_chain(step.function, arguments, checked, urgent=is_shared, optional=is_shared)

    @contextmanager
    def _wiping_faults(self, feeds: Sequence[Feed], batch: Batch) -> Iterator[None]:
        """On a GPU no mask hides what is not a number, so it must not stay where other sequences look."""
        try:
            yield
        except ModelFileError:
            self.pool.text.write(np.union1d(feeds[0].rows if len(feeds) == 1 else 0, [0, *batch.rows]))
            raise

    async def hear(self, lease: Lease[Any], project: Project, rows: Array, audio: Array) -> None:
        """On a GPU, windows that are ready together all go between two steps, and not one after each."""
        if self.pool.placement.device.is_cpu:
            await self._hear_each(lease, [(project, rows, audio)])
        else:
            await self._hearer.submit(lease, (project, rows, audio), audio.shape, 1 / _MOST_HEARD)

    async def _hear_each(self, lease: Lease[Any], calls: list[tuple[Project, Array, Array]]) -> list[Any]:
        window = self.pool.audio.capacity  # only its own rows are touched
        return await lease.run_each(self._remember, *((project, window, *rest) for project, *rest in calls))

    def _remember(self, graph: Graph, project: Project, window: int, rows: Tensor, audio: Tensor) -> None:
        for layer, both in enumerate(project(audio.cast(DType.F32))):
            for index, values in enumerate(both, 2 * layer):
                self.pool.audio.put(index, window, rows, values)
            graph.pause()


class BatchSequence:
    """The positions that a decoder has read, and any audio that it has heard. It lasts for one turn."""

    def __init__(
        self,
        scheduler: Scheduler,
        lease: Lease[Any],
        tables: Sequence[RowTable],
        family: set["BatchSequence"],
    ) -> None:
        self.scheduler = scheduler
        self.lease = lease
        self.text, self.audio, self.state = self._tables = tables
        self.length = 0
        self.heard = 0  # positions of audio
        self.family = family  # it, its forks and what it was forked from
        family.add(self)

    @property
    def audio_rows(self) -> Array:
        """All the rows of its pages of audio, in order."""
        return np.ravel(self.audio.pages[:, None] * AUDIO_PAGE + np.arange(AUDIO_PAGE, dtype=np.int32))

    async def hear(self, project: Project, audio: Array, heard: int | None = None) -> None:
        """Fill its rows for cross-attention. Beyond `heard` positions, `audio` is padding."""
        self.lease.group.check_numbers(audio[:, 0])
        self.audio.extend(self.audio.region.shape.pages_for(len(audio)))
        self.heard, rows = heard or len(audio), self.audio_rows[: len(audio)]
        await self.scheduler.hear(self.lease, project, rows, audio)

    async def feed(self, step: Step, *inputs: Array) -> list[Array]:
        """Take a step over further positions. Inputs and outputs have a row for each."""
        return await self.scheduler.submit(self.lease, step, self.extended(len(inputs[0]), inputs))

    def extended(self, count: int, inputs: Sequence[Array]) -> Feed:
        """Take rows for so many further positions, which a step must now fill."""
        reach = self.scheduler.pool.reach
        if not self.length:
            self.state.region.write(self.state.pages)
        if reach:
            self.text.keep(max(0, len(self.text.pages) + 1 - reach))
        self._extend(self.length, count)
        self.length += count
        return Feed(
            self.length - count, self.text.pages, self.audio.pages, self.heard, self.state.pages, inputs
        )

    def trim(self, length: int) -> None:
        """Forget all but the first positions."""
        if length < self.length:
            assert not len(self.state.pages), "state cannot be trimmed"
            self.text.keep(0, length)
            self.length = length

    def fork(self) -> "BatchSequence":
        """Another sequence with the same past. They share its rows."""
        assert not len(self.state.pages), "state cannot be shared"
        tables = [RowTable(table.region, table.reserved) for table in self._tables]
        for table, own in zip(tables, self._tables, strict=True):
            table.share(own.pages)
        fork = BatchSequence(self.scheduler, self.lease, tables, self.family)
        fork.length, fork.heard = self.length, self.heard
        return fork

    def snapshot(self, length: int | None = None, *, in_pool: bool = False) -> Snapshot:
        """Of its first positions, or all. One `in_pool` shares their rows, and is moved to RAM as needed."""
        pool, rows = self.scheduler.pool, self.text.pages[:length]
        size = sum(tensor.dtype.nbytes([tensor.shape[0], len(rows)]) for tensor in pool.text.tensors)
        size += sum(tensor.dtype.nbytes(tensor.shape[:1]) for tensor in pool.states.tensors)
        snapshot = Snapshot(layout_of(pool), length or self.length, size)
        if in_pool:
            snapshot.shared = pool, RowTable(pool.text)
            snapshot.shared[1].share(rows)
            pool.spills.add(snapshot.spill)
        else:
            snapshot.data = pool.text.read(rows) + pool.states.read(self.state.pages)
        return snapshot

    def restore(self, snapshot: Snapshot, length: int | None = None) -> None:
        """Begin with a snapshot's first positions, or all."""
        pool = self.scheduler.pool
        if snapshot.layout != layout_of(pool):
            raise SnapshotMismatch("it was taken from state of other types or widths")
        if (length or 0) > snapshot.length:
            raise SnapshotMismatch("it holds too few rows")
        if snapshot.shared:
            self.text.share(snapshot.shared[1].pages[:length])
        elif data := snapshot.data:
            count = len(pool.text.tensors)
            rows = length or len(data[0])
            pool.text.write(self._extend((length or snapshot.length) - rows, rows), data[:count])
            pool.states.write(self.state.pages, data[count:])
        else:
            raise SnapshotMismatch("it has been dropped")
        self.length = length or snapshot.length

    def close(self) -> None:
        for table in self._tables:
            table.keep(0, 0)
        self.family.discard(self)

    def _extend(self, position: int, count: int) -> Array:
        """Rows for these positions. With a reach they go round a ring, so that attention adds them up in
        the same order however the sequence got there, and a seed gives the same audio bit for bit."""
        if not self.scheduler.pool.reach:
            return self.text.extend(count)
        self.text.share(rows := self.text.reserved.take(range(position, position + count), mode="wrap"))
        return np.asarray(rows)
