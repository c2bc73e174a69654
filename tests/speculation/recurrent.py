"""A recurrent decoder of random weights. Its state cannot be trimmed, and every token leaves a mark on it."""

from dataclasses import replace

import numpy as np

from sayso_backend.capabilities import ModelOptions
from sayso_backend.decoding.speculation import greedy
from sayso_backend.engine.cache.rollback import Histories
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.writer import Writer

WIDTH, VOCABULARY, DRAFT, LENGTH = 32, 50, 6, 16
_rng = np.random.default_rng(0)
EMBEDDING = _rng.normal(size=(VOCABULARY, WIDTH)).astype(np.float32)
MIXING = _rng.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype(np.float32)
HEAD = _rng.normal(size=(VOCABULARY, WIDTH)).astype(np.float32)


def write(path):
    writer = Writer(path, "recurrent")
    writer.add("mixing", MIXING)
    writer.add("head", HEAD)
    writer.close()
    return path


def plain_greedy():
    """The tokens and their log-probabilities, by numpy."""
    hidden = memory = np.zeros(WIDTH)
    tokens, logprobs, logits = [], [], HEAD[:, 0]
    for _ in range(LENGTH):
        tokens.append(int(logits.argmax()))
        logprobs.append(logits.max() - np.log(np.exp(logits).sum()))
        memory = 0.8 * memory + EMBEDDING[tokens[-1]]
        hidden = np.tanh(MIXING @ hidden + memory)
        logits = HEAD @ hidden
    return tokens, logprobs


class Recurrent:
    def __init__(self, path, depth):
        self.groups = [group := WeightGroup(ModelFile(path), "predictor")]
        self.mixing = group.weights.take("mixing", WIDTH, WIDTH)
        self.head = group.weights.take("head", WIDTH, VOCABULARY)
        self.histories = Histories(group, [WIDTH, WIDTH], depth)
        self.checkpoints = 0
        group.expect(self.steps, self.histories.states.example, EMBEDDING[: DRAFT + 1])

    def steps(self, graph, history, x):
        (hidden, memory), states, outputs = history.current(graph), [], None
        for step in range(x.length):
            memory = memory * 0.8 + x.narrow(1, step, 1)
            hidden = (hidden.project(self.mixing) + memory).tanh()
            states.append((hidden, memory))
            outputs = outputs.concat(hidden, 1) if outputs else hidden
        history.record(states)
        return outputs.project(self.head)

    async def write(self, hold, drafter):
        async with hold.lease(self.histories.states, "generate") as lease:
            lease.clear()

            async def advance(tokens):
                self.checkpoints += bool(rollback.checkpoint)
                return (await lease.run(self.steps, lease.state, EMBEDDING[list(tokens)]))[0]

            with self.histories.rollback(lease, advance) as rollback:
                options = ModelOptions(draft_tokens=DRAFT)
                written = await greedy(rollback.feed, HEAD[:, 0], (), LENGTH, drafter, options)
        return replace(written, drafts=replace(written.drafts, replayed=rollback.replayed))
