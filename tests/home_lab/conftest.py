import re

import pytest

from tests.support.processes import eventually
from tests.support.servers import started


@pytest.fixture(scope="session")
def lab(home):
    """A real server with a key, both of the optional doors open, and the smallest recogniser."""
    flags = ["--wyoming-port", 0, "--bazarr", "--api-key", "key", "--alias", "whisper-1=whisper-tiny"]
    with started("serve", home, *flags, "--max-text-chars", 200) as server:
        server.wyoming_port = int(eventually(lambda: re.search(r"Wyoming on \S+:(\d+)", server.log()))[1])
        yield server


@pytest.fixture(scope="session")
def command(lab):
    """A spoken command, as 16-bit samples at 16 kHz."""
    samples, _ = lab.speak("Turn on the kitchen light.", seed=1, sample_rate=16000)
    return (samples * 32767).astype("<i2")
