"""Slips of the hand, refusals and other people's changes, none of which may cost the user anything."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.ecosystem.commands import write_wav
from tests.page.support import (
    DROP,
    add_voice,
    answer,
    api,
    button,
    choose,
    record,
    saved,
    section,
    stored_voices,
)
from tests.support.speech import decode


def test_a_double_click_on_finish_is_one_finish(page):
    transcribe = section(page, "Transcribe")
    record(transcribe, 2)
    button(transcribe, "Finish").dblclick(delay=60)
    expect(transcribe.get_by_role("status")).to_have_text(re.compile(r"recording.wav, \d+:\d\d\.\d, en"))
    expect(button(transcribe, "Record")).to_be_visible()


def test_a_dictation_survives_a_drop_and_escape(page, recording):
    transcribe = section(page, "Transcribe")
    choose(transcribe, recording)
    expect(button(transcribe, "Save")).to_be_visible()
    record(transcribe)
    expect(button(transcribe, "Again")).to_be_hidden()
    button(transcribe, "Copy the text").click()
    assert "most" in page.evaluate("navigator.clipboard.readText()").lower()

    def drop():
        page.locator("h1").evaluate(DROP, ["other.wav", [0]])

    assert "still recording" in answer(page, drop, accept=False)
    button(transcribe, "Finish").press("Escape")
    expect(transcribe.get_by_role("status")).to_have_text("Stopped.")
    button(transcribe, "Again").click()
    expect(transcribe.get_by_role("status")).to_have_text(re.compile(r"recording.wav, \d+:\d\d\.\d, en"))

    record(transcribe)
    answer(page, drop, accept=True)
    expect(transcribe.get_by_role("alert")).to_contain_text("audio")


def test_the_list_follows_other_hands_and_a_deletion_stops_no_recording(page, site, recording):
    voices = section(page, "Voices")
    first, _ = add_voice(site, "First", recording), add_voice(site, "Second", recording)
    expect(voices.get_by_role("listitem")).to_have_count(2)
    with api(site) as http:
        http.delete(f"/v1/audio/voices/{first['id']}")
    record(voices)
    answer(page, button(voices, "Delete Second").click, accept=True)
    expect(voices.get_by_role("listitem")).to_have_count(0)
    button(voices, "Finish").click()
    expect(voices.get_by_role("status")).to_contain_text("recording.wav")
    assert "not been added" in answer(page, button(voices, "Record").click, accept=False)


def test_silence_is_no_voice_and_a_double_click_adds_one(page, site, recording, tmp_path):
    voices = section(page, "Voices")
    voices.get_by_label("Name").fill("Once")
    voices.get_by_label("What is said").fill("Most of the heat.")
    choose(voices, write_wav(tmp_path / "hush.wav", bytes(160_000), 16000))
    button(voices, "Add the voice").click()
    expect(voices.get_by_role("alert")).to_contain_text("no speech")

    choose(voices, recording)
    expect(voices.get_by_role("status")).to_contain_text("roof.wav")
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    button(voices, "Add the voice").dblclick()
    expect(voices.get_by_role("status")).to_have_text("Added Once.")
    assert (len(posts), [voice["name"] for voice in stored_voices(site)]) == (1, ["Once"])


def test_a_refusal_is_in_plain_words_and_leaves_the_earlier_speech(page):
    speak = section(page, "Speak")
    speak.get_by_label("Text").fill("Turn left.")
    button(speak, "Speak").click()
    expect(speak.get_by_role("status")).to_contain_text("first audio")
    _, before = saved(speak, "wav")
    speak.get_by_label("Text").fill("  ")
    button(speak, "Speak").click()
    expect(speak.get_by_role("alert")).to_have_text("The text has nothing to speak.")
    assert saved(speak, "wav") == ("speech.wav", before)

    name, flac = saved(speak, "flac")
    assert (name, flac[:4]) == ("speech.flac", b"fLaC")
    np.testing.assert_allclose(decode(flac, 24000), decode(before, 24000), rtol=0, atol=1e-3)


def test_a_complaint_that_the_server_is_away_goes_when_it_is_back(page):
    speak = section(page, "Speak")
    page.route("**/v1/**", lambda call: call.abort())
    # A request made just after `route` returns can still get through, so first see one fail.
    expect(page.locator("#connection")).to_have_text("Not connected")
    button(speak, "Speak").click()
    expect(speak.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute("**/v1/**")
    expect(page.get_by_role("alert")).to_have_count(0)
