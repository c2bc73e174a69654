"""Running codecs off the event loop."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from sayso_common.tasks import outlast

Result = TypeVar("Result")


async def off_loop(work: Callable[[], Result]) -> Result:
    """Runs `work` on a thread. If cancelled it waits for the thread, whose codec may then be closed."""
    future = asyncio.get_running_loop().run_in_executor(None, work)
    await outlast(future)
    return future.result()
