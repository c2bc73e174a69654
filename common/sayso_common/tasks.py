"""Waiting for work that cannot be interrupted."""

import asyncio
from typing import Any


async def outlast(work: asyncio.Future[Any]) -> None:
    """Waits until `work` is done, however often the caller is cancelled meanwhile.

    This is for threads and tasks that use something which the caller frees next. A cancellation is raised
    afterwards, and takes the place of the work's own outcome. Otherwise, ask `work` for that.
    """
    cancelled = None
    while not work.done():
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError as signal:
            cancelled = signal
    if cancelled:
        if not work.cancelled():
            work.exception()  # or asyncio would log it as never retrieved
        raise cancelled
