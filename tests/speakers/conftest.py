import os
import shutil
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.support import speakers
from tests.support.conversions import converted


@pytest.fixture(scope="session")
def speakers_home(home):
    return shutil.copytree(converted("speakers", speakers.install), home, dirs_exist_ok=True)


@pytest.fixture(scope="session")
def labelled():
    """A folder of recordings with a `turns.rttm`, which is not part of the repository."""
    folder = Path(os.environ.get("SAYSO_TEST_SPEAKERS", ROOT.parent / "shared" / "speakers"))
    if not (folder / "turns.rttm").exists():
        pytest.skip(f"no labelled recordings in {folder}; set SAYSO_TEST_SPEAKERS to a folder of them")
    return folder
