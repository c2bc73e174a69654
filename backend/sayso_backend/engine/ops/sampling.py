"""Choosing tokens inside a graph, so that a frame's codes need no trips to the host.

Logits are `[vocabulary, sequences]`. Chance comes in as an input: the largest of the logits plus
Gumbel noise is a draw from their softmax.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.tensor import Tensor

BANNED = -1e9  # added to a logit; finite, so that arithmetic on it gives no NaN
_STEPS_AT_ONCE = 16


@dataclass(frozen=True)
class Draws:
    """Counter-based noise: the draws depend on the key and the counter, and on nothing else."""

    key: int

    def gumbel(self, counter: int, *shape: int) -> Floats:
        uniform = np.random.Generator(np.random.Philox(key=self.key, counter=counter << 128)).random(shape)
        return np.asarray(-np.log(-np.log(np.maximum(uniform, 1e-300))), np.float32)

    def steps(self, *shape: int) -> Iterator[Floats]:
        """Noise for one step after another. It is drawn for several at once, which is quicker."""
        for block in itertools.count():
            yield from self.gumbel(block, _STEPS_AT_ONCE, *shape)


@dataclass(frozen=True)
class Sampler:
    """Temperature, then top-k, then top-p. A `top_k` of 1 is greedy."""

    temperature: float
    top_k: int
    top_p: float = 1.0

    def __call__(self, logits: Tensor, noise: Tensor) -> Tensor:
        """Tokens `[sequences]`, from Gumbel noise `[top_k or more, sequences]`."""
        if self.top_k == 1:
            return logits.argmax()
        ranking = logits.ranking()
        scores = logits.pick(ranking.narrow(0, 0, self.top_k)) * (1 / self.temperature)
        if self.top_p < 1:
            chances = scores.softmax()
            better = chances.cumulative_sum() - chances
            scores = scores + better.affine(1, -self.top_p).is_positive() * BANNED
        rank = (scores + noise.narrow(0, 0, self.top_k)).argmax()
        return ranking.pick(rank.reshape(1, -1)).reshape(-1)


class Shortlist:
    """The best `top_k` tokens, for rules that apply top-p to the model's own chances, before temperature.

    Several rules can score one shortlist, so the logits are sorted once.
    """

    def __init__(self, logits: Tensor, top_k: int) -> None:
        self._ranking = logits.ranking()
        best = self._ranking.narrow(0, 0, top_k)
        self._logits = logits.pick(best)
        self._mass = logits.softmax().pick(best).cumulative_sum()
        self._ban = logits.graph.constant(np.where(np.arange(top_k), BANNED, 0).astype(np.float32))

    def scores(self, temperature: float, top_p: float, noise: Tensor) -> Tensor:
        """The token that takes the total past `top_p` is out, unless it is the best. Noise is Gumbel."""
        beyond = self._mass.affine(1, -top_p).is_positive()
        return self._logits * (1 / temperature) + beyond * self._ban + noise.narrow(0, 0, beyond.width)

    def winner(self, scores: Tensor) -> Tensor:
        """Tokens `[1, sequences]`."""
        return self._ranking.pick(scores.argmax().reshape(1, -1))


def log_softmax(logits: Floats) -> Floats:
    """On the host."""
    shifted: Floats = logits - logits.max()
    shifted -= np.log(np.exp(shifted).sum())
    return shifted


def penalize(logits: Tensor, seen: Tensor, penalty: float) -> Tensor:
    """Where `seen` is 1, divide a positive logit by the penalty and multiply a negative one."""
    penalized = logits.leaky_relu(penalty * penalty) * (1 / penalty)
    return logits + (penalized - logits) * seen
