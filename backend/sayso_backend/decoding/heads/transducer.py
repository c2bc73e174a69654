"""The RNN-T and TDT heads.

Windows go through the networks as one batch, each at its own position, and join or leave it as it runs.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from sayso_backend.capabilities import ModelOptions, Task
from sayso_backend.decoding.heads.boosting import Hypothesis, Search
from sayso_backend.decoding.heads.emissions import Decoded, Emission
from sayso_backend.decoding.heads.keywords import Keywords
from sayso_backend.decoding.heads.networks import LstmCell, Networks
from sayso_backend.decoding.heads.reading import Reading, TransducerConfig
from sayso_backend.decoding.heads.unrolled import Unrolled
from sayso_backend.decoding.speculation import Drafter, Speculation, drafts_for
from sayso_backend.engine.cache.rollback import Histories, StateHistory
from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.graph import Function, Graph
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.leases import Hold, Lease
from sayso_backend.engine.ops.sampling import log_softmax
from sayso_backend.engine.scheduler.batcher import Batcher
from sayso_backend.engine.scheduler.steps import WIDEST, gpu_width
from sayso_backend.engine.tensor import Tensor

__all__ = ["LstmCell", "Transducer", "TransducerConfig"]

_STEPS_TOGETHER = 4  # on a CPU, before a batch is formed anew
_DURATION_MARGIN = 3.0  # within a keyword, a duration is tried if its logit is so near to the best

# The predictor's outputs and states, once it has read each window's last token.
Predict: TypeAlias = Callable[[list[Reading]], Awaitable[Sequence[Floats]]]


class Transducer(Networks):
    def __init__(
        self, group: WeightGroup, width: int, blank: int, config: TransducerConfig, options: ModelOptions
    ) -> None:
        super().__init__(group, width, blank, config)
        self.options = options
        self.histories = Histories(group, [config.hidden] * 2 * config.layers, options.rollback_depth)
        tokens = np.empty((options.draft_tokens + 1, config.hidden), np.float32)
        group.expect(self.predict, self.histories.states.example, tokens)
        group.expect(self.choose, np.empty((1, width), np.float32), np.empty((1, config.joint), np.float32))
        self._unrolled = Unrolled(self)
        self._readers = 0
        self._batcher = Batcher(self._step_together, lambda: self._readers)
        self._searchers = 0
        self._weigher = Batcher(self._weigh_together, lambda: self._searchers)

    def predict(self, graph: Graph, history: StateHistory, tokens: Tensor) -> list[Tensor]:
        """The output after each of a window's tokens. They share no product, so drafts round alike."""
        states, outputs = [history.current(graph)], []
        for step in range(tokens.length):
            output, state = self.through(tokens.narrow(1, step, 1), states[-1])
            states.append(state)
            outputs.append(output)
        history.record(states[1:])
        return outputs

    async def decode(self, hold: Hold, heard: Floats, task: Task, after: Decoded | None = None) -> Decoded:
        # An LSTM takes a draft's steps one by one, so a rejection costs more than a match saves.
        drafter = None if after else drafts_for(task, self.options, by_default=False)
        if drafter or not self.group.is_wholly_on_gpu:
            self.group.check_numbers(heard)  # the joint network's ReLU would hide what is not a number
        if drafter:
            return await self._decode_with_drafts(hold, heard, drafter)
        reading = Reading(heard, self.blank, self.start)
        if after:
            so_far = replace(after, emissions=list(after.emissions), state=None)
            reading = replace(after.state, heard=heard, first=after.positions, decoded=so_far)
        async with hold.lease(self.group, "generate") as lease:
            self._readers += 1
            try:
                while not reading.is_done:
                    await self._batcher.submit(lease, reading, share=1 / WIDEST)
            finally:
                self._readers -= 1
        return replace(reading.decoded, positions=reading.first + len(heard), state=reading)

    async def boost(self, hold: Hold, heard: Floats, keywords: Keywords, after: Decoded | None) -> Decoded:
        self.group.check_numbers(heard)
        search, first = (
            Search(keywords, Hypothesis(self.blank, self.start), after),
            after.positions if after else 0,
        )
        async with hold.lease(self.group, "generate") as lease:
            self._searchers += 1
            try:
                while search.position < first + len(heard):
                    audio = heard[search.position - first]
                    if not (here := search.take()):
                        continue
                    distinct = {(each.last, id(each.state)): each for each in here}
                    rows = [(each.last, each.state, audio) for each in distinct.values()]
                    weighed = await self._weigher.submit(lease, rows, share=len(rows) / WIDEST)
                    found = dict(zip(distinct, weighed, strict=True))
                    for each in here:
                        self._branch(search, each, *found[each.last, id(each.state)])
            finally:
                self._searchers -= 1
        return search.result(first + len(heard))

    def _branch(self, search: Search, hypothesis: Hypothesis, logits: Floats, following: Floats) -> None:
        """A duration costs only what it falls short of the likeliest, or short moves would cost most."""
        at, durations = hypothesis.position, logits[self.blank + 1 :].tolist() or [0.0]
        ranked = sorted((max(durations) - logit, index) for index, logit in enumerate(durations))
        near = [each for each in ranked if each[0] < _DURATION_MARGIN]
        for choice in search.choices(hypothesis, log_softmax(logits[: self.blank + 1]), [self.blank]):
            is_token = choice.token != self.blank
            for cost, duration in near if choice.has_strayed else near[:1]:
                move = self.config.move(hypothesis.written_here, is_token, duration)
                taken = choice._replace(score=choice.score - cost).taken(
                    hypothesis,
                    Emission(choice.token, choice.logprob, at, at + move.lasts) if is_token else None,
                    state=following if is_token else hypothesis.state,
                    position=at + move.advance,
                    written_here=move.written_here,
                    cut=hypothesis.cut or move.is_forced,
                )
                search.add(taken)

    async def _weigh_together(
        self, lease: Lease[Any], calls: list[list[tuple[int, Floats, Floats]]]
    ) -> list[list[tuple[Floats, Floats]]]:
        tokens, states, audio = zip(*(row for rows in calls for row in rows), strict=True)
        inputs = self.embedded(tokens), np.array(states), np.array(audio)
        logits, following = await _run_rows(lease, self.weigh, *inputs, optional=len(calls) > 1)
        self.group.check_numbers(logits)
        results = zip(logits, following, strict=True)
        return [[next(results) for _ in rows] for rows in calls]

    async def _step_together(self, lease: Lease[Any], readings: list[Reading]) -> list[None]:
        async def predict(behind: list[Reading]) -> Sequence[Floats]:
            embedded = self.embedded([each.last for each in behind])
            return await _run_rows(lease, self.step, embedded, np.array([each.state for each in behind]))

        if self.group.is_wholly_on_gpu:
            await self._unrolled.advance(lease, readings)
        else:
            await self._greedy(lease, readings, predict, _STEPS_TOGETHER)
        return [None] * len(readings)

    async def _decode_with_drafts(self, hold: Hold, heard: Floats, drafter: Drafter) -> Decoded:
        async with hold.lease(self.histories.states, "generate") as lease:

            async def read(tokens: Sequence[int]) -> Floats:
                return np.concatenate(await lease.run(self.predict, lease.state, self.embedded(tokens)))

            async def predict(behind: list[Reading]) -> Sequence[Floats]:
                """The state stays in the history."""
                return np.atleast_2d(await speculation.after(reading.last), self.start)

            lease.clear()
            reading = Reading(heard, self.blank, self.start, ((await read([self.blank]))[0], self.start))
            with self.histories.rollback(lease, read) as rollback:
                limit = len(heard) * self.config.max_symbols
                speculation = Speculation(rollback.feed, drafter, self.options.draft_tokens, limit)
                await self._greedy(lease, [reading], predict, limit + len(heard) + 1)
        drafts = replace(speculation.counts, replayed=rollback.replayed)
        return replace(reading.decoded, drafts=drafts, positions=len(heard))

    async def _greedy(self, lease: Lease[Any], readings: list[Reading], predict: Predict, steps: int) -> None:
        """One step a graph. The predictor runs only after a token."""
        for _ in range(steps):
            if behind := [each for each in readings if each.ahead is None]:
                for reading, text, state in zip(behind, *await predict(behind), strict=True):
                    reading.ahead = text, state
            if not (active := [(each, *each.ahead) for each in readings if each.ahead and not each.is_done]):
                return
            audio = np.array([reading.unheard[0] for reading, *_ in active])
            texts = np.array([text for _, text, _ in active])
            tokens, chances, *durations = await _run_rows(lease, self.choose, audio, texts)
            self.group.check_numbers(chances)
            columns = (each.ravel().tolist() for each in (tokens, np.log(chances), *durations))
            for (reading, _, state), token, logprob, *duration in zip(active, *columns, strict=True):
                move = self.config.move(reading.written_here, token != self.blank, *duration)
                if token != self.blank:
                    reading.write(token, logprob, reading.position, move)
                    reading.state = state
                reading.position, reading.written_here = reading.position + move.advance, move.written_here


async def _run_rows(
    lease: Lease[Any], function: Function, *inputs: Array, optional: bool = True
) -> list[Array]:
    """With a row of each input and output for each window. A GPU's are padded to a few sizes."""
    count = len(inputs[0])
    if not lease.group.placement.device.is_cpu:
        inputs = tuple(each.take(range(gpu_width(count)), 0, mode="clip") for each in inputs)
    return [output[:count] for output in await lease.run(function, *inputs, optional=optional and count > 1)]
