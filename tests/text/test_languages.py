"""Telling a text's language, and what a voice does with other scripts."""

import subprocess
import sys
from pathlib import Path

import pytest

from sayso_backend.text.detection import detect_language
from sayso_backend.text.phonemes import phonemize
from sayso_backend.text.scripts import can_read


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "Guten Morgen, ich möchte einen Kaffee."),
        ("de", "Vielen Dank für Ihre Hilfe."),
        ("de", "DER ZUG KOMMT UM ACHT UHR."),
        ("es", "¿Dónde está la estación?"),
        ("fr", "Comment allez-vous ?"),
        ("it", "Il treno parte alle otto."),
        ("pt", "Minha irmã mora em Lisboa."),
        (None, "We met Jean-Claude at the Café de la Paix."),
        ("en", "He said 你好 and left the room."),
        ("ja", "今日は東京に行きます。"),
        ("zh", "我用 iPhone 打电话"),
        ("ko", "안녕"),
        ("ru", "Привет"),
        ("uk", "Доброго ранку, як справи?"),
        (None, ""),
        (None, "\ud800 12 😀\n"),
    ],
)
def test_detection(language, text):
    assert detect_language(text) == language


def test_short_english_stays_english():
    lines = (Path(__file__).with_name("data") / "short_english.txt").read_text("utf-8").splitlines()
    inputs = {each.strip() for line in lines for each in line.split("|")}
    assert len(inputs) == 300
    assert [each for each in inputs if detect_language(each) not in (None, "en")] == []


def test_plain_english_does_not_load_the_model():
    program = (
        "import sys; from sayso_backend.text.detection import detect_language\n"
        "print(detect_language('Thank you for calling the office.'), 'fasttext' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "en False\n"


@pytest.mark.parametrize(
    ("text", "language", "readable"),
    [
        ("今天我去北京。", "en-US", False),
        ("今天我去北京。", "cmn", True),
        ("今日は東京に行きます。", "zh", False),
        ("今日は東京に行きます。", "ja", True),
        ("Как дела?", "de", False),
        ("Как дела?", "ru-RU", True),
        ("Plain English, déjà vu", "ru", True),
        ("The sign said 東京駅.", "en", True),
        ("α + β = π", "en", True),
    ],
)
def test_whether_a_voice_can_read(text, language, readable):
    assert can_read(text, language) is readable


@pytest.mark.parametrize(
    ("word", "as_if"),
    [
        ("Москва", "moskva"),
        ("встреча", "vestrecha"),
        ("你好", "nihao"),
        ("ありがとう", "arigatou"),
        ("مرحبا", "marahab"),
        ("Wałęsa", "Walesa"),
    ],
)
def test_a_foreign_word_is_said_as_a_word(word, as_if):
    ipa = phonemize(f"Say {word}, please", "en-us")
    assert ipa == phonemize(f"Say {as_if}, please", "en-us")
    assert len(ipa.split()) == 3
    assert ipa.count("ˈ") == 3  # each letter's name would have a stress of its own


def test_a_language_keeps_its_own_letters():
    assert phonemize("łąka", "pl") != phonemize("laka", "pl")
    assert phonemize("Москва", "ru") != phonemize("moskva", "ru")
