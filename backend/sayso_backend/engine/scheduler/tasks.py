"""Work of one request that runs side by side."""

import asyncio
from collections.abc import Awaitable, Collection, Iterable
from typing import Any, TypeVar

from sayso_common.tasks import outlast

T = TypeVar("T")


async def stop(tasks: Collection[asyncio.Future[Any]]) -> None:
    """Cancel them, and wait until none is using the request's turn or hold any more."""
    for task in tasks:
        task.cancel()
    await outlast(asyncio.gather(*tasks, return_exceptions=True))


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but after a fault or a cancellation nothing is left running."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        await stop(tasks)
        raise
