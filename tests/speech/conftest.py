import pytest

from tests.support.servers import started

# English voices stand in under other names, since what matters here is which file is chosen.
STAND_INS = {
    "en_US-ljspeech-medium": "en_US-ljspeech-medium",
    "en_US-john-medium": "en_US-john-medium",
    "de_DE-thorsten-medium": "en_US-john-medium",
    "ru_RU-irina-medium": "en_US-kristin-medium",
    "it_IT-serena-medium": "en_US-kristin-medium",
    "pt_BR-jeff-medium": "en_US-norman-medium",
}


@pytest.fixture(scope="session")
def offline(home, tmp_path_factory):
    """A server that has a few Piper voices, can download no more, and keeps no idle weights."""
    folder = tmp_path_factory.mktemp("offline")
    (folder / "models").mkdir()
    for name, file in STAND_INS.items():
        (folder / "models" / f"{name}.auto.gguf").symlink_to(home / "models" / f"{file}.auto.gguf")
    flags = "--language-voices", "piper/pt=pt_BR-jeff-medium", "--keep-warm", 0
    with started("serve", folder, *flags, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(folder / "hub")) as server:
        yield server
