"""Working on several items of a stream at once, in flat memory."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import TypeVar

from sayso_backend.engine.scheduler.tasks import stop

Item = TypeVar("Item")
Result = TypeVar("Result")


async def in_order(
    items: AsyncIterator[Item], work: Callable[[Item], Awaitable[Result]], most: Callable[[], int]
) -> AsyncGenerator[Result]:
    """Each item's result. `most()` are worked on at once, and as many again may wait to be taken."""
    tasks: deque[asyncio.Future[Result]] = deque()
    has_room, has_news = asyncio.Event(), asyncio.Event()

    def wake(_: object) -> None:
        has_room.set()
        has_news.set()

    async def start_each() -> None:
        async for item in items:
            while len(tasks) >= 2 * (limit := most()) or sum(not task.done() for task in tasks) >= limit:
                has_room.clear()
                await has_room.wait()
            tasks.append(task := asyncio.ensure_future(work(item)))
            task.add_done_callback(wake)

    (starter := asyncio.create_task(start_each())).add_done_callback(wake)
    try:
        while True:
            if tasks and tasks[0].done():
                yield tasks.popleft().result()
                has_room.set()
            elif starter.done() and (not tasks or starter.exception()):
                starter.result()
                return
            else:
                has_news.clear()
                await has_news.wait()
    finally:
        await stop([starter, *tasks])
