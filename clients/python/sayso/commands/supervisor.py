"""Keeps one backend process alive, and leaves none behind."""

import asyncio
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from sayso_gateway.backends import is_serving

log = logging.getLogger("sayso.serve")

POLL_SECONDS = 0.05
STOP_SECONDS = 5
FIRST_DELAY_SECONDS = 0.1
LONGEST_DELAY_SECONDS = 10
# A backend that lasted this long was sound, and its successor starts without the built-up delay.
STEADY_SECONDS = 30


def _has_descriptors() -> bool:
    """Without one this process cannot ask the backend anything, and the silence is not the backend's."""
    try:
        socket.socket().close()
    except OSError:
        return False
    return True


class Supervisor:
    def __init__(self, command: list[str], address: str, hang_seconds: float) -> None:
        self._command = command
        self._address = address
        self._hang_seconds = hang_seconds
        self._process: asyncio.subprocess.Process | None = None

    async def start(self, give_up: Callable[[], bool]) -> int | None:
        """Waits until the backend serves. If it ends first, it has said why: returns its exit code."""
        process = await self._spawn()
        while not give_up() and not await is_serving(self._address):
            if process.returncode is not None:
                if process.returncode < 0:
                    log.error("the backend was killed by signal %d while starting", -process.returncode)
                return max(process.returncode, 1)
            await asyncio.sleep(POLL_SECONDS)
        return None

    @asynccontextmanager
    async def restarting(self) -> AsyncIterator[None]:
        watcher = asyncio.create_task(self._restart_for_ever())
        try:
            yield
        finally:
            watcher.cancel()
            await asyncio.wait([watcher])

    async def stop(self, drain_seconds: float = 0) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        assert process.stdin
        process.stdin.close()  # It drains on this. On Windows, a signal would kill it at once.
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), drain_seconds + STOP_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                process.kill()
            else:  # The whole group: a backend that was killed could not stop its worker.
                os.killpg(process.pid, signal.SIGKILL)
        await process.wait()

    async def _spawn(self) -> asyncio.subprocess.Process:
        # Its own session keeps Ctrl-C from reaching it before the gateway has drained. The pipe
        # closes however this process ends, SIGKILL included, and the backend then drains and exits.
        self._process = await asyncio.create_subprocess_exec(
            *self._command,
            stdin=asyncio.subprocess.PIPE,
            env={**os.environ, "SAYSO_EXIT_WITH_STDIN": "1"},
            start_new_session=True,
        )
        return self._process

    async def _watch(self, process: asyncio.subprocess.Process) -> int:
        """Waits for its exit code, and kills it if it has served and then stays silent."""
        killer = asyncio.create_task(self._kill_when_silent(process))
        try:
            return await process.wait()
        finally:
            killer.cancel()

    async def _kill_when_silent(self, process: asyncio.subprocess.Process) -> None:
        while not await is_serving(self._address):  # noqa: ASYNC110 - it may be downloading a pinned model
            await asyncio.sleep(1)
        answered, misses = time.monotonic(), 0
        # One miss proves nothing: this process may be the one that was paused.
        while misses < 2 or time.monotonic() - answered < self._hang_seconds:
            await asyncio.sleep(self._hang_seconds / 6)
            if not _has_descriptors() or await is_serving(self._address) or not _has_descriptors():
                answered, misses = time.monotonic(), 0
            else:
                misses += 1
        log.error("the backend has not answered for %g s; killing it", self._hang_seconds)
        with suppress(ProcessLookupError):
            process.kill()

    async def _restart_for_ever(self) -> None:
        delay = FIRST_DELAY_SECONDS
        while True:
            started = time.monotonic()
            code = await self._watch(self._process) if self._process else None
            await self.stop()
            if time.monotonic() - started > STEADY_SECONDS:
                delay = FIRST_DELAY_SECONDS
            log.warning("the backend ended with code %s; starting another in %.1f s", code, delay)
            await asyncio.sleep(delay)
            delay = min(delay * 2, LONGEST_DELAY_SECONDS)
            try:
                await self._spawn()
            except OSError as error:
                log.error("cannot start the backend: %s", error)
