"""The RNN-T and TDT heads. A predictor reads the tokens so far, and a joint network sets its output
against one position of the audio to choose a token or the blank. TDT also chooses how far to move on.

Windows that are ready together go through both networks as one batch, each at its own position.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from sayso_backend.capabilities import ModelOptions, Task
from sayso_backend.decoding.speculation import Drafter, Speculation, drafts_for
from sayso_backend.engine.cache.rollback import Histories, StateHistory
from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.graph import Function, Graph
from sayso_backend.engine.group import WeightGroup, Weights
from sayso_backend.engine.kernels.steps import plus
from sayso_backend.engine.leases import Hold, Lease
from sayso_backend.engine.scheduler.batcher import Batcher
from sayso_backend.engine.scheduler.steps import WIDEST, gpu_width
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import Linear, linear
from sayso_backend.models.parakeet.config import TransducerConfig
from sayso_backend.models.parakeet.emissions import Decoded, Emission, likeliest

# Given some windows and a token for each, the predictor's outputs once it has read those.
Advance: TypeAlias = Callable[[Array, Array], Awaitable[Floats]]


class LstmCell:
    """With the gates in PyTorch's order."""

    def __init__(self, weights: Weights, width: int) -> None:
        self.input, self.recurrent = (weights.take(name, width, 4 * width) for name in ("Wx", "Wh"))
        self.bias = weights.take("bias", 4 * width)

    def __call__(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        sums = linear(x, self.input, self.bias, tolerant=True)
        admit, keep, news, show = linear(hidden, self.recurrent, after=plus(sums), tolerant=True).split(4)
        cell = keep.sigmoid() * cell + admit.sigmoid() * news.tanh()
        return show.sigmoid() * cell.tanh(), cell


class Transducer:
    def __init__(
        self, group: WeightGroup, width: int, blank: int, config: TransducerConfig, options: ModelOptions
    ) -> None:
        self.group, self.blank, self.config, self.options = group, blank, config, options
        weights, hidden = group.weights, config.hidden
        self.embedding = weights.find("pred.embed.weight", hidden, blank + 1)
        self.cells = [LstmCell(weights / "pred.lstm" / index, hidden) for index in range(config.layers)]
        self.from_audio = Linear(weights / "joint.enc", width, config.joint)
        self.from_text = Linear(weights / "joint.pred", hidden, config.joint, tolerant=True)
        self.out = Linear(
            weights / "joint.out", config.joint, blank + 1 + len(config.durations), tolerant=True
        )
        self.histories = Histories(group, [hidden] * 2 * config.layers, options.rollback_depth)
        tokens = np.empty((options.draft_tokens + 1, hidden), np.float32)
        group.expect(self.predict, self.histories.states.example, tokens)
        group.expect(self.choose, np.empty((1, width), np.float32), np.empty((1, config.joint), np.float32))
        self._batcher = Batcher(self._decode_each)

    def step(self, graph: Graph, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """The predictor's output and its next state, after an embedded token of each window."""
        output, parts = self._through(tokens, state.split(2 * len(self.cells)))
        return output, reduce(lambda joined, part: joined.concat(part, 0), parts)

    def predict(self, graph: Graph, history: StateHistory, tokens: Tensor) -> list[Tensor]:
        """The output after each of a window's tokens. They share no product, so drafts round alike."""
        states, outputs = [history.current(graph)], []
        for step in range(tokens.length):
            output, state = self._through(tokens.narrow(1, step, 1), states[-1])
            states.append(state)
            outputs.append(output)
        history.record(states[1:])
        return outputs

    def logits(self, graph: Graph, audio: Tensor, text: Tensor) -> Tensor:
        """For the tokens, the blank and then the durations."""
        return self.out((self.from_audio(audio) + text).relu())

    def choose(self, graph: Graph, audio: Tensor, text: Tensor) -> list[Tensor]:
        """For each window: a token, its chance, and for TDT the index of a duration."""
        logits, count = self.logits(graph, audio, text), len(self.config.durations)
        durations = [logits.narrow(0, self.blank + 1, count).argmax().reshape(1, -1)] if count else []
        return [*likeliest(logits.narrow(0, 0, self.blank + 1)), *durations]

    async def decode(self, hold: Hold, heard: Floats, task: Task) -> Decoded:
        # An LSTM takes a draft's steps one by one, so a rejection costs more than a match saves.
        if drafter := drafts_for(task, self.options, by_default=False):
            return await self._decode_with_drafts(hold, heard, drafter)
        async with hold.lease(self.group, "generate") as lease:
            return await self._batcher.submit(lease, heard, share=1 / WIDEST)

    def _through(self, x: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        following = []
        for index, lstm in enumerate(self.cells):
            x, cell = lstm(x, *state[2 * index : 2 * index + 2])
            following += [x, cell]
        return self.from_text(x), following

    async def _decode_each(self, lease: Lease[Any], windows: list[Floats]) -> list[Decoded]:
        states = np.zeros((len(windows), 2 * len(self.cells) * self.config.hidden), np.float32)

        async def advance(which: Array, tokens: Array) -> Floats:
            embedded = self.group.file.rows(self.embedding, tokens)
            outputs, states[which] = await _run_rows(lease, self.step, embedded, states[which])
            return outputs

        everyone = np.arange(len(windows))
        return await self._greedy(
            lease, windows, await advance(everyone, np.full_like(everyone, self.blank)), advance
        )

    async def _decode_with_drafts(self, hold: Hold, heard: Floats, drafter: Drafter) -> Decoded:
        async with hold.lease(self.histories.states, "generate") as lease:

            async def read(tokens: Sequence[int]) -> Floats:
                embedded = self.group.file.rows(self.embedding, list(tokens))
                return np.concatenate(await lease.run(self.predict, lease.state, embedded))

            async def advance(which: Array, tokens: Array) -> Floats:
                return np.asarray(await speculation.after(int(tokens[0])))

            lease.clear()
            texts = await read([self.blank])
            with self.histories.rollback(lease, read) as rollback:
                limit = len(heard) * self.config.max_symbols
                speculation = Speculation(rollback.feed, drafter, self.options.draft_tokens, limit)
                (decoded,) = await self._greedy(lease, [heard], texts, advance)
        return replace(decoded, drafts=replace(speculation.counts, replayed=rollback.replayed))

    async def _greedy(
        self, lease: Lease[Any], windows: list[Floats], texts: Floats, advance: Advance
    ) -> list[Decoded]:
        """`texts` holds the predictor's latest output for each window."""
        decoded, durations = [Decoded() for _ in windows], self.config.durations
        positions, written_here = [0] * len(windows), [0] * len(windows)
        while active := [index for index, heard in enumerate(windows) if positions[index] < len(heard)]:
            audio = np.array([windows[index][positions[index]] for index in active])
            tokens, chances, *lengths = await _run_rows(lease, self.choose, audio, texts[active])
            self.group.check_numbers(chances)
            steps = (
                [durations[each] for each in lengths[0].ravel().tolist()] if lengths else [0] * len(active)
            )
            for index, token, logprob, step in zip(
                active, tokens.ravel().tolist(), np.log(chances).ravel().tolist(), steps, strict=True
            ):
                at = positions[index]
                if token != self.blank:
                    decoded[index].emissions.append(
                        Emission(token, logprob, at, at + (step if durations else 1))
                    )
                    written_here[index] += 1
                is_stuck = not step and written_here[index] == self.config.max_symbols
                decoded[index].cut |= is_stuck
                if step or is_stuck or token == self.blank:
                    positions[index], written_here[index] = at + max(1, step), 0
            if (wrote := tokens.ravel() != self.blank).any():
                which = np.array(active)[wrote]
                texts[which] = await advance(which, tokens.ravel()[wrote])
        return decoded


async def _run_rows(lease: Lease[Any], function: Function, *inputs: Array) -> list[Array]:
    """With a row of each input and output for each window. A GPU's are padded to a few sizes."""
    count = len(inputs[0])
    if not lease.group.placement.device.is_cpu:
        inputs = tuple(each.take(range(gpu_width(count)), 0, mode="clip") for each in inputs)
    return [output[:count] for output in await lease.run(function, *inputs, optional=count > 1)]
