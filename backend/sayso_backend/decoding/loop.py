"""The token loop of every autoregressive model. A token may be an id, or a frame of codes."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TypeVar

Token = TypeVar("Token")
Output = TypeVar("Output")


async def generate(
    first: Output,
    after: Callable[[Token], Awaitable[Output]],
    accept: Callable[[Output], Token | None],
    limit: int,
) -> AsyncGenerator[Token]:
    """Up to `limit` tokens. `accept` finds the token in a step's output, or None at the end.

    `first` is the output that follows the prompt, and `after` takes a step.
    """
    output = first
    for count in range(1, limit + 1):
        if (token := accept(output)) is None:
            return
        yield token
        if count < limit:
            output = await after(token)
