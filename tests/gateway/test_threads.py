"""Work on a thread is outlasted by whoever started it."""

import asyncio
import threading

import pytest

from sayso_gateway.threads import off_loop


def test_a_caller_outlasts_its_thread_however_often_it_is_cancelled():
    async def cancel_thrice():
        release = threading.Event()
        task = asyncio.create_task(off_loop(release.wait))
        try:
            for _ in range(3):
                await asyncio.sleep(0.01)
                task.cancel()
            await asyncio.sleep(0.01)
            assert not task.done()
        finally:
            release.set()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel_thrice())
