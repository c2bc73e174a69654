"""What the page puts on the clipboard, run by a shell, Python and Node."""

import json
import re
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

from tests.ecosystem.commands import run, says
from tests.ecosystem.installs import NODE_SDK, node_modules
from tests.page.support import AWKWARD, KEY, SPOKEN, api, choose, section
from tests.support.programs import program
from tests.support.speech import decode

UNSEEN = "\t\x1b\x7f\u2028\u202e"


@pytest.fixture(params=["curl", "python", "node"])
def client(request):
    return request.param


@pytest.fixture
def execute(client, tmp_path):
    """Runs code in `tmp_path`, and gives what it printed."""
    command = [sys.executable]
    if client == "curl":
        program("curl")
        command = ["sh"]
    elif client == "node":
        command = [program("node"), "--input-type=module"]
        node_modules(NODE_SDK)
        (tmp_path / "node_modules").symlink_to(NODE_SDK / "node_modules")
    return lambda code: run(*command, stdin=code, cwd=tmp_path, SAYSO_API_KEY=KEY).stdout


def copy(scope, client):
    if not scope.locator("pre").is_visible():
        scope.get_by_text("This call as code").click()
    scope.get_by_role("combobox", name="Client").select_option(client)
    expect(scope.locator("pre")).to_contain_text("SAYSO_API_KEY")
    scope.get_by_role("button", name=re.compile("Copy the call|Copied")).click()
    code = scope.page.evaluate("navigator.clipboard.readText()")
    assert code == scope.locator("pre").text_content()
    assert KEY not in code
    return code


def test_each_call_runs_with_any_text(page, site, recording, tmp_path, client, execute):
    speak, transcribe, voices = (section(page, name) for name in ("Speak", "Transcribe", "Voices"))
    speak.get_by_label("Text").fill(SPOKEN)
    speak.get_by_label("Style").fill(AWKWARD)
    speak.get_by_label("Language").fill("en")
    speak.get_by_label("Format").select_option("flac")
    execute(copy(speak, client))
    audio = (tmp_path / "speech.flac").read_bytes()
    assert audio.startswith(b"fLaC")
    assert 2 < len(decode(audio)) / 16000 < 6

    sample = shutil.copy(recording, tmp_path / f"{AWKWARD},b;type=c.wav")
    choose(transcribe, sample)
    assert says(execute(copy(transcribe, client)), SPOKEN)

    voices.get_by_label("Name").fill(AWKWARD + client)
    voices.get_by_label("What is said").fill(f"<{UNSEEN}{AWKWARD}")
    choose(voices, shutil.copy(recording, tmp_path / "-"))
    printed = execute(copy(voices, client))
    with api(site) as http:
        [stored] = [
            each
            for each in http.get("/v1/audio/voices").json()["voices"]
            if each["id"] in printed and "transcript" in each
        ]
        http.delete(f"/v1/audio/voices/{stored['id']}")
    assert (stored["name"], stored["transcript"]) == (AWKWARD + client, f"<{UNSEEN}{AWKWARD}")


@pytest.mark.parametrize("client", ["curl"])
def test_a_long_text_passes_through_the_shell_unchanged(page, site, client, execute):
    bodies = []

    class Recorder(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()

    speak = section(page, "Speak")
    text = f"{AWKWARD}\nJSON\n{UNSEEN}" + "More than one argument can hold. " * 4200
    speak.get_by_label("Text").fill(text)
    speak.get_by_label("Speed").fill("1.5")
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        execute(copy(speak, client).replace(site.url, f"http://127.0.0.1:{server.server_port}"))
    assert bodies == [{"model": "piper", "voice": "alloy", "input": text, "speed": 1.5}]
