"""The RNN-T and TDT heads. A predictor reads the tokens so far, and a joint network sets its output
against one position of the audio to choose a token or the blank. TDT also chooses how far to move on.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import numpy as np

from sayso_backend.capabilities import ModelOptions, Task
from sayso_backend.decoding.speculation import Speculation, drafts_for
from sayso_backend.engine.cache.rollback import Histories, StateHistory
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup, Weights
from sayso_backend.engine.leases import Hold, Lease
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import Linear
from sayso_backend.models.parakeet.config import TransducerConfig
from sayso_backend.models.parakeet.emissions import Decoded, Emission, best_logprob

CHUNK = 256  # positions that are projected for the joint network at once


class LstmCell:
    """With the gates in PyTorch's order."""

    def __init__(self, weights: Weights, width: int) -> None:
        self.input, self.recurrent = (weights.take(name, width, 4 * width) for name in ("Wx", "Wh"))
        self.bias = weights.take("bias", 4 * width)

    def __call__(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        admit, keep, news, show = (x.project(self.input) + hidden.project(self.recurrent) + self.bias).split(
            4
        )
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
        self.from_text = Linear(weights / "joint.pred", hidden, config.joint)
        self.out = Linear(weights / "joint.out", config.joint, blank + 1 + len(config.durations))
        self.histories = Histories(group, [hidden] * 2 * config.layers, options.rollback_depth)
        tokens = np.empty((options.draft_tokens + 1, hidden), np.float32)
        group.expect(self.predict, self.histories.states.example, tokens)
        group.expect(self.project, np.empty((CHUNK, width), np.float32))
        group.expect(self.logits, np.empty(config.joint, np.float32))

    def project(self, graph: Graph, heard: Tensor) -> Tensor:
        return self.from_audio(heard)

    def predict(self, graph: Graph, history: StateHistory, tokens: Tensor) -> list[Tensor]:
        """The output after each embedded token. No product is shared, so a draft cannot change a rounding."""
        states, outputs = [history.current(graph)], []
        for step in range(tokens.length):
            x, state = tokens.narrow(1, step, 1), []
            for index, lstm in enumerate(self.cells):
                x, cell = lstm(x, *states[-1][2 * index : 2 * index + 2])
                state += [x, cell]
            states.append(state)
            outputs.append(self.from_text(x))
        history.record(states[1:])
        return outputs

    def logits(self, graph: Graph, joined: Tensor) -> Tensor:
        """For the tokens, the blank and then the durations."""
        return self.out(joined.relu())

    async def decode(self, hold: Hold, heard: Floats, task: Task) -> Decoded:
        async with hold.lease(self.histories.states, "generate") as lease:

            async def advance(tokens: Sequence[int]) -> Floats:
                embedded = self.group.file.rows(self.embedding, list(tokens))
                return np.concatenate(await lease.run(self.predict, lease.state, embedded))

            lease.clear()
            (text,) = await advance([self.blank])
            with self.histories.rollback(lease, advance) as rollback:
                # An LSTM takes a draft's steps one by one, so a rejection costs more than a match saves.
                drafter = drafts_for(task, self.options, by_default=False)
                limit = len(heard) * self.config.max_symbols
                speculation = Speculation(rollback.feed, drafter, self.options.draft_tokens, limit)
                decoded = await self._greedy(lease, heard, text, speculation.after)
        return replace(decoded, drafts=replace(speculation.counts, replayed=rollback.replayed))

    async def _greedy(
        self,
        lease: Lease[StateHistory],
        heard: Floats,
        text: Floats,
        after: Callable[[int], Awaitable[Floats]],
    ) -> Decoded:
        parts = [await lease.run(self.project, heard[at : at + CHUNK]) for at in range(0, len(heard), CHUNK)]
        audio = np.concatenate([part for (part,) in parts])
        decoded, durations = Decoded(), self.config.durations
        at = written_here = 0
        while at < len(audio):
            ((logits,),) = await lease.run(self.logits, audio[at] + text)
            choices, lengths = logits[: self.blank + 1], logits[self.blank + 1 :]
            token, step = int(choices.argmax()), durations[lengths.argmax()] if durations else 0
            if token == self.blank:
                step = max(1, step)
            else:
                end = at + (step if durations else 1)
                decoded.emissions.append(Emission(token, best_logprob(choices), at, end))
                text = await after(token)
                written_here += 1
                if not step and written_here == self.config.max_symbols:
                    step, decoded.cut = 1, True
            if step:
                at, written_here = at + step, 0
        return decoded
