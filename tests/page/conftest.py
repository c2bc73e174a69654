import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.ecosystem.commands import write_wav
from tests.page.support import KEY, SPOKEN, api, enter, stored_voices
from tests.qwen3_tts.checkpoint import eager_to_end
from tests.qwen3_tts.support import make_model
from tests.support import speakers
from tests.support.conversions import converted
from tests.support.hub import stand_in_hub
from tests.support.programs import program
from tests.support.servers import started

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def site(home, tmp_path_factory):
    """A server with a key. Its models are trained ones, but for `cloner`, which is tiny and random.

    `fresh` is another such, which it has yet to download.
    """
    folder = tmp_path_factory.mktemp("site")
    (folder / "models").mkdir()
    for source in (home, converted("speakers", speakers.install)):
        for model in (source / "models").glob("*.gguf"):
            if not (link := folder / "models" / model.name).exists():
                link.symlink_to(model)
    cloner = make_model(folder / "cloner", change=eager_to_end)
    flags = ["--api-key", KEY, "--models", f"cloner={cloner}", "--alias", "whisper-1=whisper-tiny"]
    flags += ["--models", "fresh=someone/cloner/model.gguf", "--threads", 1, "--keep-warm", 3]
    with (
        stand_in_hub({"model.gguf": cloner.read_bytes()}, folder / "hub") as hub,
        started("serve", folder, *flags, **hub.variables) as server,
    ):
        yield server


@pytest.fixture(scope="session")
def recording(site, tmp_path_factory):
    """A WAV file of SPOKEN, which starts half a second in."""
    samples, rate = site.speak(SPOKEN, seed=1)
    pcm = (np.pad(samples, rate // 2) * 32767).astype("<i2").tobytes()
    return write_wav(tmp_path_factory.mktemp("recording") / "roof.wav", pcm, rate)


# No wider: while Playwright runs, this thread has an event loop, and other tests start their own.
@pytest.fixture(scope="module")
def only_tab(recording):
    """One for a whole module, since each new one takes a second."""
    flags = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={recording}%noloop",
        "--host-resolver-rules=MAP sayso.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
    ]
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=program("chromium"), args=flags).new_page()
        tab.faults = faults = []
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield tab


@pytest.fixture
def tab(only_tab):
    """A tab with no key, in which no script may fail and nothing may break the page's policy."""
    only_tab.faults.clear()
    only_tab.set_viewport_size({"width": 1100, "height": 1100})
    only_tab.context.grant_permissions(["microphone", "clipboard-read", "clipboard-write"])
    yield only_tab
    only_tab.evaluate("sessionStorage.clear()")
    assert only_tab.faults == []


@pytest.fixture
def page(tab, site):
    """The page, with the key given. The voices that a test stores are deleted after it."""
    enter(tab, site.url)
    yield tab
    with api(site) as http:
        for voice in stored_voices(site):
            http.delete(f"/v1/audio/voices/{voice['id']}")
