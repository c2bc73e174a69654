"""Homographs, from the choice of a reading to the phonemes that each model gets."""

from pathlib import Path

import pytest

from benchmarks.homographs import results
from sayso_backend.models.kokoro.phonemes import pronounce
from sayso_backend.text.homographs.grammar import table
from sayso_backend.text.phonemes import phonemize, phonemize_names

DATA = Path(__file__).with_name("data")


@pytest.mark.parametrize(("name", "share"), [("homographs.txt", 0.97), ("homographs_unseen.txt", 0.9)])
def test_most_are_read_rightly(name, share):
    right = dict(results(DATA / name))
    assert sum(right.values()) >= share * len(right), [line for line in right if not right[line]]


@pytest.mark.parametrize(
    ("text", "american", "british", "kokoro"),
    [
        ("Please close the door", "klˈoʊz ", "klˈəʊz ", "klˈOz "),
        ("A close-knit family", "klˈoʊs nˈɪt", "klˈəʊs nˈɪt", "klˌOsnˈɪt"),
        ("Yesterday she read it", " ɹˈɛd ", " ɹˈɛd ", " ɹˈɛd "),
        ("She records the object.", "kˈɔːɹdz ðɪ ˈɑːbdʒɛkt.", "kˈɔːdz ðɪ ˈɒbdʒɛkt.", "kˈɔɹdz ði ˈɑbʤəkt."),
        ("The lake has bass, too", " bˈæs, ", " bˈas, ", " bˈæs, "),
        ("The pipes are made of lead!", " lˈɛd!", " lˈɛd!", " lˈɛd!"),
        ("He excused the rebel's delay", "kjˈuːzd ðə ɹˈɛbəlz", "kjˈuːzd ðə ɹˈɛbəlz", "kjˈuzd ðə ɹˈɛbᵊlz"),
    ],
)
def test_each_accent_says_the_reading_its_own_way(text, american, british, kokoro):
    assert american in phonemize(text, "en-us")
    assert british in phonemize(text, "en")
    assert kokoro in pronounce(text, "en-us")


def test_the_readings_of_every_word_differ():
    for entry in table("readings.txt"):
        head, *cues = entry.splitlines()
        sounds = {*head.split()[1:3], *(cue.split()[0] for cue in cues)}
        assert len({phonemize_names(sound, "en-us") for sound in sounds} - {""}) == len(sounds), head


def test_text_cannot_give_phoneme_names_itself():
    assert phonemize("[[h@l'oU]]", "en-us") == phonemize("[h@l'oU]", "en-us") != "həlˈoʊ"


def test_other_languages_keep_their_own_words():
    assert phonemize("minute", "fr-fr") == "minˈyt"
