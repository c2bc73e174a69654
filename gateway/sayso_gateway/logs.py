"""The gateway's log."""

import asyncio
import logging

log = logging.getLogger("sayso.gateway")

_MOST_LINES, _PERIOD_SECONDS = 300, 10


def log_to_stderr(level: str) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("sayso").setLevel(level.upper())
    # They warn of each malformed request, which the caller is told about already.
    for name in ("python_multipart", "uvicorn.error"):
        logging.getLogger(name).setLevel(logging.ERROR)


class RequestLog:
    """A line for each request. Refused and abandoned ones are limited, so that a flood fills no disk."""

    def __init__(self) -> None:
        self._refused = 0

    def write(self, level: int, line: str, *, always: bool) -> None:
        if not always:
            if not self._refused:
                asyncio.get_running_loop().call_later(_PERIOD_SECONDS, self._end_period)
            self._refused += 1
        if always or self._refused <= _MOST_LINES:
            log.log(level, "%s", line)

    def _end_period(self) -> None:
        if (more := self._refused - _MOST_LINES) > 0:
            log.warning("%d more requests were refused or abandoned in %d s", more, _PERIOD_SECONDS)
        self._refused = 0
