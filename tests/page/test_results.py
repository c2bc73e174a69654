"""The menus, and what can be done with speech and transcripts once they are there."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.ecosystem.commands import says
from tests.page.support import (
    AWKWARD,
    SPOKEN,
    add_voice,
    button,
    choose,
    menu,
    saved,
    section,
    start_long_speech,
    timed_words,
)
from tests.support.programs import program
from tests.support.speech import decode


def test_menus_show_aliases_and_put_what_is_installed_first(page):
    speak = section(page, "Speak")
    models, voices = menu(speak, "Model"), menu(speak, "Voice")
    assert list(models) == ["Installed", "Other names", "To download"]
    assert "tts-1 → piper" in models["Other names"]
    assert "en_US-ljspeech-medium" in voices["Installed: English (United States)"]
    assert "de_DE-thorsten-medium" in voices["To download: German (Germany)"]
    assert list(voices)[:2] == ["Installed: English (United States)", "OpenAI’s names"]


def test_a_first_download_gives_a_model_that_speaks_in_a_stored_voice(page, site, recording):
    speak = section(page, "Speak")
    stored = add_voice(site, "Narrator", recording)
    assert "fresh" in menu(speak, "Model")["To download"]
    speak.get_by_role("combobox", name="Model").select_option("fresh")
    speak.get_by_label("Text").fill("Hello there.")
    button(speak, "Speak").click()
    expect(speak.get_by_role("status")).to_have_text("Downloading the model…")
    expect(speak.locator("[label=Installed] [value=fresh]")).to_be_attached()

    speak.get_by_role("combobox", name="Voice").select_option(stored["id"])
    with page.expect_request("**/speech") as call:
        button(speak, "Speak").click()
    assert (call.value.post_data_json["model"], call.value.post_data_json["voice"]) == ("fresh", stored["id"])
    expect(speak.get_by_role("status")).to_contain_text("first audio")
    assert decode(saved(speak, "wav")[1]).any()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_first_playback_pauses_and_seeks(page):
    speak = start_long_speech(page)
    button(speak, "Pause").click()
    position = speak.get_by_role("slider", name="Position")
    expect(position).to_have_attribute("max", re.compile(r"^\d\d"))
    position.fill("8")
    expect(speak.locator("time")).to_contain_text("0:08 /")
    button(speak, "Play").click()
    expect(speak.locator("time")).not_to_contain_text("0:08 /")
    assert float(position.input_value()) > 8
    button(speak, "Stop").click()
    expect(button(speak, "Play")).to_be_visible()


def test_the_word_being_spoken_is_highlighted_in_the_users_own_text(page):
    speak, text = section(page, "Speak"), "😀 It **costs** $3.50 <b>today</b>."
    speak.get_by_label("Text").fill(text)
    button(speak, "Speak").click()
    expect(speak.get_by_role("status")).to_contain_text("first audio")
    expect(speak.locator(".spoken")).to_have_text(text)
    speak.get_by_label("Text").press("Escape")
    start = float(speak.get_by_role("button", name="$3.50").get_attribute("data-start"))
    speak.get_by_role("slider", name="Position").evaluate(
        "(slider, to) => { slider.value = to; slider.dispatchEvent(new Event('input')) }", start + 0.05
    )
    expect(speak.locator("[aria-current]")).to_have_text("$3.50")


def test_the_reading_is_shown_until_the_text_changes(page):
    speak = section(page, "Speak")
    speak.get_by_label("Text").fill("Dr. Lee paid $3. Close the door.")
    button(speak, "Show the reading").click()
    sentences = speak.get_by_label("The reading").get_by_role("listitem")
    expect(sentences).to_have_count(2)
    expect(sentences.first).to_contain_text(
        re.compile("Doctor Lee paid three dollars.*lˈiː.*en_US-ljspeech", re.I)
    )
    speak.get_by_label("Text").fill("Other words.")
    expect(sentences).to_have_count(0)


@pytest.mark.parametrize(
    ("name", "options"),
    [("talk.aiff", []), ("talk.mkv", ["-f", "lavfi", "-i", "color=s=16x16", "-shortest", "-c:a", "ac3"])],
)
def test_a_file_that_the_browser_cannot_play_says_so(page, recording, tmp_path, name, options):
    subprocess.run([program("ffmpeg"), "-v", "error", "-i", recording, *options, tmp_path / name], check=True)
    transcribe = section(page, "Transcribe")
    choose(transcribe, tmp_path / name)
    assert timed_words(page)
    expect(transcribe.get_by_role("note")).to_contain_text(f"cannot play the sound of {name}")
    choose(transcribe, recording)
    expect(transcribe.get_by_role("note")).to_have_count(0)
    expect(page.get_by_label("The recording", exact=True)).to_be_visible()


def test_speakers_are_renamed_and_saved_in_each_format(page, recording):
    transcribe = section(page, "Transcribe")
    transcribe.get_by_label("Tell speakers apart").check()
    transcribe.get_by_label("How many").fill("1")
    choose(transcribe, recording)
    timed_words(page)
    transcript = page.get_by_role("group", name="Transcript")
    expect(transcript).to_contain_text("A: Most")
    transcribe.get_by_label("Name of speaker A").fill(AWKWARD)
    expect(transcript).to_contain_text(f"{AWKWARD}: Most")

    transcribe.get_by_label("Name of speaker A").fill("Zoë")
    transcribe.get_by_text("This call as code").click()
    files = {}
    for kind in ("text", "srt", "vtt", "verbose_json"):
        name, data = saved(transcribe, kind)
        files[name] = data.decode()
        expect(transcribe.locator("pre")).to_contain_text(
            re.compile(f"response_format={kind} .*diarize=true", re.S)
        )
    assert says(files["roof.txt"].removeprefix("Zoë: "), SPOKEN)
    assert re.match(r"1\n00:00:0\d,\d+ --> .*\nZoë: Most", files["roof.srt"])
    assert re.match(r"WEBVTT\n.*Zoë", files["roof.vtt"], re.S)
    assert json.loads(files["roof.json"])["segments"][0]["speaker"] == "Zoë"
