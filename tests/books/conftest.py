import subprocess

import pytest

from tests.gateway.conftest import script  # noqa: F401
from tests.support.processes import SAYSO, environment


@pytest.fixture
def say(server, tmp_path):
    """Runs `sayso say` in an empty folder, against real models."""

    def run(*arguments, stdin=b"", code=0):
        command = [*SAYSO, "say", "--url", server.url, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, cwd=tmp_path, env=environment())
        assert done.returncode == code, done.stderr.decode()
        assert b"Traceback" not in done.stderr
        return done

    return run
