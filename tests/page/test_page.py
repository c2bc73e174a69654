"""The page in Chromium, against a real server."""

import json
import re
from itertools import pairwise

import httpx
import numpy as np
import psutil
import pytest
from playwright.sync_api import Error, expect

from tests.ecosystem.commands import says, write_wav
from tests.gateway.harness import gateway_process
from tests.page.support import (
    AWKWARD,
    DROP,
    KEY,
    SPOKEN,
    api,
    button,
    choose,
    enter,
    is_mostly_spoken,
    ready,
    saved,
    section,
    start_long_speech,
    timed_words,
)
from tests.support.processes import eventually
from tests.support.speech import decode

# Notes what the page gives to the loudspeaker, and lets it play.
OVERHEAR = """() => {
  window.played = [];
  const start = AudioBufferSourceNode.prototype.start;
  AudioBufferSourceNode.prototype.start = function (when) {
    this.addEventListener("ended", () => played.push([when, [...this.buffer.getChannelData(0)]]));
    start.call(this, when);
  };
}"""
WATCH = """box => {
  window.shown = [];
  new MutationObserver(() => shown.push(box.textContent)).observe(box, {childList: true});
}"""


def test_only_the_pages_own_files_need_no_key(site):
    with httpx.Client(base_url=site.url, trust_env=False) as http:
        assert http.head("/").headers["content-type"] == "text/html; charset=utf-8"
        assert http.get("/page/main.js").headers["content-type"] == "text/javascript; charset=utf-8"
        for path in ("/page/", "/page/none.js", "/page/..%2Fapp.py", "/page/..%2Fv1%2Fstatus"):
            assert http.get(path).json()["error"]["code"] == "unknown_route"
        assert http.post("/").status_code == 401


def test_the_key_is_asked_for_kept_and_forgotten(tab, site):
    tab.goto(site.url)
    tab.get_by_label("API key").fill("wrong’")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_have_text("The API key is not right.")
    tab.keyboard.type(f"{KEY}\n")
    ready(tab)
    tab.reload()
    ready(tab)
    assert KEY not in tab.url + tab.content()
    button(tab, "Forget the key").click()
    expect(tab.get_by_label("API key")).to_be_focused()


def test_typed_text_is_heard_and_the_timeline_follows_its_weights(page, site):
    page.evaluate(OVERHEAR)
    page.keyboard.press("Control+A")
    page.keyboard.type("Turn left. Stop.")
    page.evaluate("() => { Math.random = () => 2 ** -32 }")  # from which the page draws a seed of 1
    page.keyboard.press("Control+Enter")
    speak = section(page, "Speak")
    expect(button(speak, "Play")).to_be_visible()

    starts, pieces = zip(*sorted(page.evaluate("played")), strict=True)
    assert len(pieces) > 1
    assert np.all(np.diff(starts) * 24000 > np.array([len(piece) for piece in pieces[:-1]]) - 0.5)
    played = np.concatenate(pieces)
    spoken, _ = site.speak("Turn left. Stop.", voice="alloy", seed=1, sample_rate=24000)
    np.testing.assert_allclose(played, spoken, rtol=0, atol=1e-3)
    assert np.array_equal(decode(saved(speak, "wav")[1], 24000), played)

    vocoder = page.locator(".model", has_text="piper/").locator(".group", has_text="vocoder")
    expect(vocoder).to_contain_text("not loaded")
    assert site.groups()["piper/en_US-ljspeech-medium:vocoder"].state == "absent"
    assert vocoder.get_by_title(re.compile("(computing|held|idle|loading) on cpu")).count()


def test_speech_plays_while_it_is_made_and_escape_stops_the_work(page, site):
    page.evaluate(OVERHEAR)
    speak = start_long_speech(page)
    eventually(lambda: page.evaluate("played.length"))
    expect(section(page, "Weights")).to_contain_text(re.compile(r"vocoder(computing|held), \d+ MB on cpu"))
    assert site.status().requests == 1
    page.keyboard.press("Escape")
    expect(speak.get_by_role("status")).to_have_text("Stopped.")
    eventually(lambda: site.status().requests == 0)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_dropped_file_gives_words_that_play_from_their_times(page, site, recording):
    page.locator("h1").evaluate(DROP, [AWKWARD, list(recording.read_bytes())])
    words = timed_words(page)
    assert says(" ".join(word for word, _ in words), SPOKEN)
    with api(site) as http:
        fields = {"response_format": "verbose_json", "timestamp_granularities": "word"}
        reply = http.post("/v1/audio/transcriptions", data=fields, files={"file": recording.read_bytes()})
    assert words == [[word["word"], pytest.approx(word["start"], abs=0.01)] for word in reply.json()["words"]]
    expect(section(page, "Transcribe").get_by_role("status")).to_contain_text(AWKWARD)

    button(page, "Again").focus()
    page.evaluate("() => { for (const audio of document.querySelectorAll('audio')) audio.playbackRate = 0 }")
    for key in ("Tab", "ArrowRight", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("[aria-current]")).to_have_text(words[3][0])
    assert page.get_by_label("The recording").evaluate("audio => audio.currentTime") == pytest.approx(
        words[3][1], abs=0.01
    )
    running_text = " ".join(word for word, _ in words)
    button(page, "Copy the text").click()
    assert page.evaluate("navigator.clipboard.readText()") == running_text
    page.get_by_role("group", name="Transcript").select_text()
    assert page.evaluate("getSelection().toString()").strip() == running_text


def test_the_microphone_gives_live_text_and_then_word_times(page):
    events = []
    page.on(
        "websocket", lambda socket: socket.on("framereceived", lambda text: events.append(json.loads(text)))
    )
    transcript = page.get_by_role("group", name="Transcript")
    transcript.evaluate(WATCH)
    button(section(page, "Transcribe"), "Record").press("Enter")
    eventually(lambda: is_mostly_spoken(transcript.text_content()) and "completed" in str(events), 60)
    shown = page.evaluate("shown")
    assert shown[0] == next(event["delta"] for event in events if "delta" in event)
    assert all(later.startswith(earlier) for earlier, later in pairwise(shown))

    expect(button(page, "Finish")).to_be_focused()
    page.keyboard.press("Enter")
    words, starts = zip(*timed_words(page), strict=True)
    assert is_mostly_spoken(" ".join(words))
    assert list(starts) == sorted(starts)
    assert starts[-1] - starts[0] > 2
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_voice_is_recorded_used_and_deleted(page, site):
    voices, speak = section(page, "Voices"), section(page, "Speak")
    voices.get_by_label("Name").fill(AWKWARD)
    voices.get_by_label("What is said").fill("<i>Most")
    button(voices, "Add the voice").click()
    expect(voices.get_by_role("alert")).to_have_text("Record or choose a sample first.")
    button(voices, "Record").click()
    expect(voices.get_by_role("status")).to_have_text(re.compile(r"Listening… (?!0:00)"))
    button(voices, "Finish").click()
    expect(voices.get_by_role("status")).to_contain_text("recording.wav")
    button(voices, "Add the voice").click()
    expect(voices.get_by_role("listitem").filter(has_text=AWKWARD)).to_contain_text("<i>Most")

    button(voices, f"Use {AWKWARD}").click()
    expect(speak.get_by_role("combobox", name="Model")).to_have_value("cloner")
    chosen = speak.get_by_role("combobox", name="Voice").locator(":checked")
    expect(chosen).to_have_text(f"{AWKWARD} (stored)")
    speak.get_by_label("Text").fill("Hello there.")
    button(speak, "Speak").click()
    expect(speak.get_by_label("The speech")).to_be_visible()
    eventually(lambda: "synthesize cloner done" in site.log())

    page.once("dialog", lambda dialog: dialog.accept())
    button(voices, f"Delete {AWKWARD}").click()
    expect(voices.get_by_role("listitem").filter(has_text=AWKWARD)).to_have_count(0)
    expect(chosen).not_to_contain_text("stored")


def test_refusals_and_silence_are_explained(page, recording, tmp_path):
    transcribe = section(page, "Transcribe")
    choose(transcribe, {"name": "notes.wav", "mimeType": "audio/wav", "buffer": b"words" * 99})
    expect(transcribe.get_by_role("alert")).to_contain_text("audio")
    choose(transcribe, write_wav(tmp_path / "hush.wav", bytes(32000), 16000))
    expect(transcribe.get_by_role("status")).to_have_text("hush.wav, 0:01.0")
    expect(page.get_by_role("group", name="Transcript")).to_have_text(
        "No speech was found in this recording."
    )
    expect(button(transcribe, "Copy the text")).to_be_hidden()
    expect(button(transcribe, "Save")).to_be_hidden()
    expect(transcribe.get_by_role("alert")).to_have_count(0)
    transcribe.get_by_label("Language").fill("<b>xx")
    choose(transcribe, recording)
    expect(transcribe.get_by_role("alert")).to_contain_text("<b>xx")
    button(transcribe, "Record").click()
    expect(transcribe.get_by_role("alert")).to_have_text(re.compile("the recording goes on.*<b>xx"))
    button(transcribe, "Cancel").click()
    expect(transcribe.get_by_role("status")).to_have_text("Stopped.")
    expect(button(transcribe, "Record")).to_be_focused()
    page.context.clear_permissions()
    page.context.grant_permissions([])
    button(transcribe, "Record").click()
    expect(transcribe.get_by_role("alert")).to_contain_text("did not allow the microphone")


def test_a_stream_that_breaks_midway_says_so(tab, site, tmp_path):
    """Through a second gateway, which has no key. First the worker dies, and then that gateway."""
    with gateway_process(tmp_path, [site.address.rpartition(":")[2]]) as gateway:
        tab.goto(gateway.url)
        ready(tab)
        speak = start_long_speech(tab)
        psutil.Process(site.status().worker_pid).kill()
        expect(speak.get_by_role("alert")).to_have_text(
            re.compile("Stopped midway: The speech engine went away")
        )
        expect(speak.get_by_label("The speech")).to_be_visible()

        with pytest.raises(Error, match="Failed to fetch"):  # to the policy, another port is another host
            tab.evaluate("url => fetch(url, {mode: 'no-cors'}).then(() => {})", f"{site.url}/health")
        with pytest.raises(Error, match="TrustedHTML"):
            tab.evaluate("document.body.innerHTML = '<b>'")
        tab.faults.clear()

        start_long_speech(tab)
        gateway.process.kill()
        expect(speak.get_by_role("alert")).to_contain_text("The connection broke before the end")
        expect(tab.locator("#outage")).to_contain_text("cannot be reached")


def test_a_phone_on_plain_http(tab, site, recording):
    tab.set_viewport_size({"width": 320, "height": 640})
    enter(tab, site.url.replace("127.0.0.1", "sayso.test"))
    transcribe = section(tab, "Transcribe")
    button(transcribe, "Record").click()
    expect(transcribe.get_by_role("alert")).to_contain_text("only to HTTPS pages and to localhost")
    choose(transcribe, {"name": "n" * 200, "mimeType": "", "buffer": recording.read_bytes()})
    timed_words(tab)
    for summary in tab.get_by_text("This call as code").all():
        summary.click()
    assert tab.evaluate("document.documentElement.scrollWidth") == 320

    button(transcribe, "Copy the call").click()
    tab.get_by_role("textbox", name="Text").fill("")
    tab.keyboard.press("Control+V")
    expect(tab.get_by_role("textbox", name="Text")).to_have_value(transcribe.locator("pre").text_content())
