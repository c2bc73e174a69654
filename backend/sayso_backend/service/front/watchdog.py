"""Ends a front whose event loop is stuck: gRPC's own threads would go on answering pings for it."""

import asyncio
import faulthandler
import logging
import os
import signal
import threading

log = logging.getLogger("sayso.backend")

# Silence is counted in beats that were missed, not by the clock, so that being paused is not hanging.
BEATS = 10


async def exit_if_stuck(seconds: float) -> None:
    """Runs until cancelled."""
    beat, finished = threading.Event(), threading.Event()
    threading.Thread(target=_watch, args=(seconds, beat, finished), daemon=True).start()
    try:
        while True:
            beat.set()
            _die_after_computing_for(seconds * 2)
            await asyncio.sleep(seconds / BEATS)
    finally:
        finished.set()
        _die_after_computing_for(0)


def _watch(seconds: float, beat: threading.Event, finished: threading.Event) -> None:
    missed = 0
    while not finished.wait(seconds / BEATS):
        missed = 0 if beat.is_set() else missed + 1
        beat.clear()
        if missed == BEATS:
            log.critical("the backend has been stuck for %g s; exiting", seconds)
            faulthandler.dump_traceback()
            os._exit(1)


def _die_after_computing_for(seconds: float) -> None:
    """Native code that spins with the interpreter's lock would stop the thread too. Zero calls this off."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
