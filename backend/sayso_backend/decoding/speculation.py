"""Speculative decoding: a draft of the next tokens is run in one step with the last certain token.

Only the model ever chooses a token. A draft decides which outputs are ready before they are asked
for, so it changes the time taken and never the result.

A `TextDecoder` has this built in. Another decoder joins in by giving a `Feed`. One that writes its
likeliest token until an end token calls

    written = await greedy(feed, logits_after_prompt, {end}, limit, drafts_for(task, options), options)

and one with rules of its own, such as a transducer, keeps its loop and replaces its step:

    speculation = Speculation(feed, drafts_for(task, options), options.draft_tokens, limit)
    ...
    output = await speculation.after(token)

State that cannot be trimmed gets its `Feed` from `engine/cache/rollback.py`.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Container, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from sayso_backend.capabilities import DraftCounts, ModelOptions, Task
from sayso_backend.decoding.loop import generate
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.ops.sampling import log_softmax

# `feed(tokens, position)` runs tokens after the first `position` that were fed before, forgetting any
# later ones, and returns a row of output for each. Positions do not count the prompt. It is given
# from 1 to `draft_tokens + 1` tokens, and may pad them to a few lengths.
Feed: TypeAlias = Callable[[Sequence[int], int], Awaitable[Iterable[Any]]]
Choice: TypeAlias = tuple[int, float]  # a token and its log-probability


class Drafter(Protocol):
    async def propose(self, written: Sequence[int], most: int) -> Sequence[int]:
        """Up to `most` tokens that may follow. From call to call, `written` only grows."""


class Speculation:
    """One sequence's steps. At most `limit` tokens are fed, drafts included."""

    def __init__(self, feed: Feed, drafter: Drafter | None, draft_tokens: int, limit: int) -> None:
        self._feed = feed
        self._drafter = drafter
        self._draft_tokens = draft_tokens
        self._limit = limit
        self._written: list[int] = []
        self._ahead: deque[tuple[int, Any]] = deque()  # drafted tokens, each with the output after it
        self._drafted = self._accepted = 0

    @property
    def counts(self) -> DraftCounts:
        return DraftCounts(self._drafted, self._accepted)

    async def after(self, token: int) -> Any:
        """The model's output once it has written this token too."""
        written = self._written
        written.append(token)
        if self._ahead and self._ahead[0][0] == token:
            self._accepted += 1
            return self._ahead.popleft()[1]
        most = min(self._draft_tokens, self._limit - len(written))
        draft = await self._drafter.propose(written, most) if self._drafter and most > 0 else ()
        outputs = list(await self._feed([token, *draft], len(written) - 1))
        self._ahead = deque(zip(draft, outputs[1:], strict=True))
        self._drafted += len(draft)
        return outputs[0]


@dataclass(frozen=True)
class Written:
    tokens: list[int]  # without the end token
    logprobs: list[float]
    ended: bool  # by itself, and not at the limit
    drafts: DraftCounts
    end_logprob: float = 0.0


async def greedy(
    feed: Feed,
    logits: Floats,
    ends: Container[int],
    limit: int,
    drafter: Drafter | None,
    options: ModelOptions,
    temperature: float = 0.0,
) -> Written:
    """Write up to `limit` tokens, starting from the logits that follow the prompt.

    With a temperature, the noise depends only on the position, so drafts change nothing there either.
    """
    speculation = Speculation(feed, drafter, options.draft_tokens, limit - 1)
    rng = np.random.default_rng(round(temperature * 1000))

    async def after(token: int) -> Choice:
        return choose(await speculation.after(token))

    def choose(logits: Floats) -> Choice:
        token = int((logits + rng.gumbel(size=len(logits)) * temperature if temperature else logits).argmax())
        return token, float(log_softmax(logits)[token])

    return await write_text(choose(logits), after, speculation, ends, limit)


async def write_text(
    first: Choice,
    after: Callable[[int], Awaitable[Choice]],
    speculation: Speculation,
    ends: Container[int],
    limit: int,
    gives_up: Callable[[Sequence[int]], bool] = lambda tokens: False,
) -> Written:
    """The token loop, for text: up to `limit` tokens, or until `gives_up` says so of those written."""
    tokens: list[int] = []
    logprobs: list[float] = []

    def accept(choice: Choice) -> int | None:
        logprobs.append(choice[1])
        return None if choice[0] in ends else choice[0]

    async with aclosing(generate(first, after, accept, limit)) as written:
        async for token in written:
            tokens.append(token)
            if gives_up(tokens):
                break
    ended = len(logprobs) > len(tokens)
    return Written(tokens, logprobs[: len(tokens)], ended, speculation.counts, logprobs[-1] if ended else 0.0)


class Earlier:
    """Drafts from an earlier transcript of much the same audio.

    It goes on from the end of whichever part of that is fewest edits away from what has been written,
    and so finds its place again after a token that was changed, added or dropped.
    """

    _EDIT = 2  # leaving out the earlier transcript's start, however long, costs half of this

    def __init__(self, tokens: Sequence[int]) -> None:
        self._tokens = np.array(tokens, np.int64)
        self._skips = np.arange(len(tokens) + 1) * self._EDIT
        self._costs = np.minimum(self._skips, 1)  # of what has been read, against each prefix
        self._read = 0
        self._misses = 0  # in a row

    async def propose(self, written: Sequence[int], most: int) -> Sequence[int]:
        place = self.place(written)
        draft: list[int] = self._tokens[place : place + most].tolist()
        return draft

    def place(self, written: Sequence[int]) -> int:
        """Where the earlier transcript goes on; its end once the two have parted, to waste no more drafts."""
        for token in written[self._read :]:
            self._align(token)
        self._read = len(written)
        return len(self._tokens) - (0 if self._misses > 1 else int(self._costs[::-1].argmin()))

    def _align(self, token: int) -> None:
        costs = self._costs + self._EDIT
        costs[1:] = np.minimum(costs[1:], self._costs[:-1] + self._EDIT * (self._tokens != token))
        costs = np.minimum.accumulate(costs - self._skips) + self._skips
        self._misses = self._misses + 1 if costs.min() - self._costs.min() >= self._EDIT else 0
        self._costs = costs


def drafts_for(task: Task, options: ModelOptions, *, by_default: bool = True) -> Drafter | None:
    """From the task's previous partial transcript. A family that gains nothing by it is not `by_default`."""
    wanted = by_default if options.partial_drafts is None else options.partial_drafts
    return Earlier(task.draft) if wanted and task.draft else None


def UntilShared(drafter: Drafter, seat: object) -> Drafter:
    """For families written for 0.1, in which drafts had to stop in a batch."""
    return drafter
