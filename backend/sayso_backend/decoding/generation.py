"""An autoregressive voice: read a prompt, then make one frame of codes a step.

A family gives a `Network`, which holds weights and graphs, and for each segment a `Script`, which
holds that sequence's state on the host.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, Protocol

import numpy as np

from sayso_backend.capabilities import ModelOptions
from sayso_backend.decoding.loop import generate
from sayso_backend.decoding.prefills import Prefills
from sayso_backend.engine.cache.pool import Batch, KVPool
from sayso_backend.engine.cache.prefill_cache import Keys
from sayso_backend.engine.dtypes import Array, DType
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import Slot, WeightGroup
from sayso_backend.engine.kv_cache import KVStack, bucket, causal_mask
from sayso_backend.engine.leases import Lease, Target
from sayso_backend.engine.scheduler.sequences import BatchSequence, Scheduler
from sayso_backend.engine.scheduler.stages import Stages
from sayso_backend.engine.scheduler.steps import WIDEST, Step
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.transformer import Cached, Transformer

_CPU_PREFILL, _GPU_PREFILL = 64, 256  # positions of one prompt in one graph
# Prompts that a step may have to wait for. More would leave the streams that are playing with a gap.
_MOST_READING = 2
_ABREAST_STEP = 16
_USUAL_ROWS = 512  # that a segment reserves, at most


class Script(Protocol):
    keys: Keys  # of the prompt
    lasting: int  # of them at its start that come from a stored voice, and not from the text
    limit: int  # frames, after which it has run away

    def prompt(self, start: int, end: int) -> Sequence[Array]:
        """`Network.prefill`'s inputs for these positions, one row each."""

    def inputs(self) -> Sequence[Array]:
        """A row of each of `Network.prepare`'s inputs. The first step reads the prompt's last position."""

    def accept(self, outputs: Sequence[Array]) -> Array | None:
        """Take in a step's outputs, and return the frame's codes, or None if the speech is over."""


class Network(Protocol):
    group: WeightGroup  # holds `stack`; its partners are leased with it
    stack: Transformer

    def prefill(self, graph: Graph, batch: Batch, *inputs: Tensor) -> None: ...

    def prepare(self, positions: Array, *inputs: Array) -> Sequence[Array]:
        """`frame`'s inputs, from those of a batch's scripts."""

    def frame(self, batch: Batch, *inputs: Any) -> Stages: ...


class FrameCache:
    """Keys and values that last for one frame, in which a batch goes through `length` positions abreast."""

    def __init__(self, group: WeightGroup, stack: Transformer, length: int) -> None:
        self._length = length
        self._slot: Slot[KVStack] = Slot(
            group, lambda block: stack.new_cache(block, bucket(length * WIDEST, _ABREAST_STEP))
        )
        group.shared.append(self._slot)

    def past(self, graph: Graph, sequences: int, first: int, count: int) -> Cached:
        """For `count` positions from `first`, with tokens ordered by position and then by sequence."""
        rows = np.arange(self._length * sequences, dtype=np.int32)
        mask = causal_mask(rows, bucket(len(rows), _ABREAST_STEP))  # which hides the last frame's rows
        mask[(rows[:, None] - np.arange(mask.shape[1])) % sequences != 0] = -np.inf
        span = first * sequences, count * sequences
        positions, written = (graph.constant(each).narrow(0, *span) for each in (rows // sequences, rows))
        return Cached(self._slot.state, positions, graph.constant(mask).narrow(1, *span), written)


class Generator:
    def __init__(self, network: Network, capacity: int, example: Script, options: ModelOptions) -> None:
        """`capacity` bounds a prompt and its frames together. `example` shows the inputs' shapes."""
        self.prefills, self._example = Prefills(options), example
        self.groups = (network.group, *network.group.partners)
        self.pool = KVPool(network.group, network.stack.rows(capacity, DType[options.kv_type.upper()]))
        self.scheduler = Scheduler(self.pool)
        # What to lease for `frames`, which takes the first lease.
        self.targets: list[Target] = [*(slot for group in self.groups for slot in group.shared), *self.groups]
        self._reading = Step(network.prefill, is_prefill=True)
        self._reading_places = asyncio.Semaphore(_MOST_READING)
        self._framing = Step(network.frame, network.prepare, is_staged=True)
        self.scheduler.expect(
            self._reading, *(np.repeat(row, _GPU_PREFILL, 0) for row in example.prompt(0, 1))
        )
        self.scheduler.expect(self._framing, *example.inputs())

    async def warm_up(self, lease: Lease[Any]) -> None:
        await self.scheduler.warm_up(lease, self._framing, self._example.inputs(), _USUAL_ROWS)
        prompt = [np.repeat(row, WIDEST, 0) for row in self._example.prompt(0, 1)]
        await self.scheduler.warm_up(lease, self._reading, prompt, _USUAL_ROWS)

    async def frames(self, lease: Lease[Any], script: Script) -> AsyncGenerator[Array]:
        """Each frame's codes. If there are `script.limit` of them, the speech was cut off."""
        async with self.scheduler.open(lease, len(script.keys) - 1 + script.limit) as sequence:

            async def step(_: object = None) -> Sequence[Array]:
                start = time.monotonic()
                outputs = await sequence.feed(self._framing, *script.inputs())
                lease.hold.timeline.add("generate", lease.group, start)
                return outputs

            async with self._reading_places:
                known = await self._read_prompt(sequence, script)
            async with aclosing(generate(await step(), step, script.accept, script.limit)) as frames:
                async for codes in frames:
                    yield codes
                    # Only now, so that the first audio does not wait for the copy.
                    if known < len(script.keys):
                        self.prefills.keep(sequence, script.keys, script.lasting * (known < script.lasting))
                        known = len(script.keys)

    async def _read_prompt(self, sequence: BatchSequence, script: Script) -> int:
        """Feed all but the last position. Returns how many were known."""
        began, end, lease = time.monotonic(), len(script.keys) - 1, sequence.lease
        known = await self.prefills.restore(sequence, script.keys, script.lasting)
        reused, most = sequence.length, _CPU_PREFILL if lease.group.placement.device.is_cpu else _GPU_PREFILL
        for start in range(reused, end, most):
            await sequence.feed(self._reading, *script.prompt(start, min(start + most, end)))
        lease.hold.timeline.add("prefill", lease.group, began)
        lease.hold.timeline.add_prompt(reused, len(script.keys) - known)
        return known
