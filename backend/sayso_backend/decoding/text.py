"""A decoder that writes text. Each token is chosen in the graph, so only its id and its chance come back."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Callable, Container, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import numpy as np

from sayso_backend.decoding.speculation import Choice, Drafter, Speculation, Written, write_text
from sayso_backend.engine.cache.pool import Batch, KVPool
from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.kv_cache import bucket
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.ops.sampling import Draws
from sayso_backend.engine.scheduler.sequences import BatchSequence, Scheduler
from sayso_backend.engine.scheduler.steps import Step
from sayso_backend.engine.scheduler.strides import Follow, Strides
from sayso_backend.engine.tensor import Tensor

MOST_CANDIDATES = 9  # for a beam search: one more than the widest beam


@dataclass(frozen=True)
class Rules:
    """What one decode may write."""

    ends: Container[int]
    limit: int  # tokens
    temperature: float = 0.0
    # From the tokens so far, the numbers that `TextDecoder.bans` turns into bans on the next.
    state: Callable[[Sequence[int]], Sequence[int]] = lambda written: ()
    gives_up: Callable[[Sequence[int]], bool] = lambda written: False


class TextDecoder(ABC):
    """A family gives `embed`, `hidden` and `logits`; and `bans` and `constrain` if it has a grammar."""

    def __init__(
        self, pool: KVPool, vocabulary: int, most_read: int, draft_tokens: int, rule_size: int = 0
    ) -> None:
        """`most_read` positions go into one graph. `rule_size` is the length of a `Rules.state`."""
        self.pool, self.group, self.scheduler = pool, pool.group, Scheduler(pool)
        self._vocabulary, self._most_read, self._draft_tokens = vocabulary, most_read, draft_tokens
        self._reading = Step(self._read, is_prefill=True)
        self._predicting = Step(self._predict, lambda positions, tokens: [self.embed(tokens, positions)])
        self._choosing = Step(self._choose, self._inputs)
        self._drawing = Step(self._draw, self._inputs)
        self._listing = Step(self._list, self._inputs)
        self._strides = Strides(self.scheduler, self._choosing, _follow)

        ids = np.zeros(most_read, np.int32)
        self.scheduler.expect(self._reading, self.embed(ids, ids))
        count = bucket(draft_tokens + 1, 8)
        self.scheduler.expect(
            self._choosing, np.zeros(count, np.int32), np.zeros((count, rule_size), np.int32)
        )

    @abstractmethod
    def embed(self, tokens: Array, positions: Array) -> Floats:
        """On the host: `(tokens, width)`."""

    @abstractmethod
    def hidden(self, batch: Batch, x: Tensor) -> Tensor:
        """Through the blocks."""

    @abstractmethod
    def logits(self, hidden: Tensor) -> Tensor: ...

    def bans(self, states: Array) -> Sequence[Array]:
        """On the host: the inputs of `constrain`, from a row of `Rules.state` for each token."""
        return ()

    def constrain(self, logits: Tensor, *bans: Tensor) -> Tensor:
        return logits

    @asynccontextmanager
    async def sequence(self, hold: Hold, positions: int, heard: int = 0) -> AsyncIterator[BatchSequence]:
        """A turn, with one sequence."""
        async with (
            hold.lease(self.pool, "generate") as lease,
            self.scheduler.open(lease, positions, heard) as new,
        ):
            yield new

    async def read(self, sequence: BatchSequence, prompt: Sequence[int] | Floats) -> None:
        """Feed tokens, or embedded positions, after which nothing is to be chosen."""
        if len(prompt) and not isinstance(prompt, np.ndarray):
            prompt = self.embed(np.array(prompt), np.arange(len(prompt)) + sequence.length)
        for start in range(0, len(prompt), self._most_read):
            self.group.check_numbers(part := np.asarray(prompt[start : start + self._most_read]))
            await sequence.feed(self._reading, part)

    async def predict(self, sequence: BatchSequence, tokens: Sequence[int]) -> Floats:
        """Feed tokens, and bring back all the logits after each: `(tokens, vocabulary)`."""
        return (await sequence.feed(self._predicting, np.array(tokens, np.int32)))[0]

    async def choose(
        self, sequence: BatchSequence, tokens: Sequence[int], written: Sequence[int], rules: Rules
    ) -> list[Choice]:
        """Feed tokens, and choose what follows each. `written` is the text once they are all fed."""
        counts = range(len(written) - len(tokens) + 1, len(written) + 1)
        inputs = [
            np.array(tokens, np.int32),
            np.array([rules.state(written[: max(0, n)]) for n in counts], np.int32),
        ]
        if rules.temperature:  # the same audio gives the same text, with drafts or without
            draws = Draws(round(rules.temperature * 1000))
            inputs.append(
                np.array([draws.gumbel(max(0, n), self._vocabulary) * rules.temperature for n in counts])
            )
        return _choices(*await sequence.feed(self._drawing if rules.temperature else self._choosing, *inputs))

    async def candidates(
        self, sequence: BatchSequence, token: int, written: Sequence[int], rules: Rules
    ) -> list[Choice]:
        """As `choose` for one token, but the likeliest few that the rules allow."""
        inputs = np.array([token], np.int32), np.array([rules.state(written)], np.int32)
        (ids,), (chances,) = await sequence.feed(self._listing, *inputs)
        return [(int(each), math.log(chance)) for each, chance in zip(ids, chances, strict=True) if chance]

    async def write(
        self, sequence: BatchSequence, last: Sequence[int], rules: Rules, drafter: Drafter | None = None
    ) -> Written:
        """Feed the prompt's `last` few tokens, and go on from there."""
        start, written = sequence.length + len(last), list[int]()

        async def feed(tokens: Sequence[int], position: int) -> list[Choice]:
            sequence.trim(start + position)
            written[position:] = tokens
            return await self.choose(sequence, tokens, written, rules)

        async def stride_after(token: int) -> Choice:
            written.append(token)
            if not ahead:
                inputs = np.array([token], np.int32), np.array([rules.state(written)], np.int32)
                most = rules.limit - len(written)
                ahead.extend(_choices(*await self._strides.take(sequence, (rules, written), most, *inputs)))
            return ahead.popleft()

        *_, first = await self.choose(sequence, last, (), rules)
        speculation, ahead = Speculation(feed, drafter, self._draft_tokens, rules.limit - 1), deque[Choice]()
        strides = self._strides.pay and not (drafter or rules.temperature)
        after = stride_after if strides else speculation.after
        text = await write_text(first, after, speculation, rules.ends, rules.limit, rules.gives_up)
        await sequence.lease.hold.file_in()
        return text

    def _inputs(self, positions: Array, tokens: Array, states: Array, *noise: Array) -> Sequence[Array]:
        return self.embed(tokens, positions), *noise, *self.bans(states)

    # Graphs.

    def _read(self, graph: Graph, batch: Batch, x: Tensor) -> None:
        self.hidden(batch, x)

    def _predict(self, graph: Graph, batch: Batch, x: Tensor, *bans: Tensor) -> Tensor:
        logits = self.logits(self.hidden(batch, x))
        return self.constrain(logits, *bans) if bans else logits

    def _choose(self, graph: Graph, batch: Batch, x: Tensor, *bans: Tensor) -> list[Tensor]:
        scores = self._predict(graph, batch, x, *bans)
        return _with_chances(scores.argmax().reshape(1, -1), scores)

    def _draw(self, graph: Graph, batch: Batch, x: Tensor, noise: Tensor, *bans: Tensor) -> list[Tensor]:
        scores = self._predict(graph, batch, x, *bans)
        return _with_chances((noise + scores).argmax().reshape(1, -1), scores)

    def _list(self, graph: Graph, batch: Batch, x: Tensor, *bans: Tensor) -> list[Tensor]:
        scores = self._predict(graph, batch, x, *bans)
        return _with_chances(scores.top(MOST_CANDIDATES), scores)


def _choices(ids: Array, chances: Array) -> list[Choice]:
    pairs = zip(ids.tolist(), chances.tolist(), strict=True)
    return [(token, math.log(chance + 1e-45)) for (token,), (chance,) in pairs]


def _follow(writers: list[tuple[Rules, list[int]]]) -> Follow:
    """Each is fed the token that it chose. One that has ended goes along, and what it writes is dropped."""
    texts, going = [(rules, list(written)) for rules, written in writers], set(range(len(writers)))

    def follow(outputs: Sequence[Array]) -> Sequence[Array] | None:
        tokens = outputs[0][:, 0]
        for index, ((rules, written), token) in enumerate(zip(texts, tokens.tolist(), strict=True)):
            written.append(token)
            if token in rules.ends:
                going.discard(index)
        states = [rules.state(written) for rules, written in texts]
        return (tokens, np.array(states, np.int32)) if going else None

    return follow


def _with_chances(tokens: Tensor, scores: Tensor) -> list[Tensor]:
    return [tokens, scores.softmax().pick(tokens)]
