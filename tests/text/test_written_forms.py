"""The tables in forms/ are model-written. A row is a language, a text, and its sentences between bars."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso_backend.text.locales import LANGUAGES
from sayso_backend.text.sentences import sentences

TABLES = sorted(Path(__file__).with_name("forms").glob("*.tsv"))


def said(text, language="en"):
    return "|".join(each.text for each in sentences(text, language=language, pronunciations={}))


def test_every_language_has_a_table():
    assert {table.stem for table in TABLES} == {*LANGUAGES, "others"}


@pytest.mark.parametrize("table", TABLES, ids=lambda table: table.stem)
def test_written_forms(table):
    rows = [line.split("\t") for line in table.read_text(encoding="utf-8").splitlines()]
    found = {(language, text): said(text, language) for language, text, _ in rows}
    assert found == {(language, text): reading for language, text, reading in rows}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Studies[1][2] agree [3, 4].[citation needed] So do we【5†source】.", "Studies agree.|So do we."),
        ("It ended.[[1]](https://x.org) Einstein² knew.", "It ended.|Einstein knew."),
        ("Take a[1] from x = [1, 2]", "Take a[one] from x equals [one, two]"),
        (r"So \(3m - 1\) is $$\frac{1}{2}\pi r^2$$", "So three m minus one is one half pi r squared"),
        ("From $5 to $10, or 5$ and 6$", "From five dollars to ten dollars, or five dollars and six dollars"),
        ("See [One. Two](https://x.org) now", "See One.|Two now"),
        ("\ufeff---\r\ntitle: A\r\ntags:\r\n- b: c\r\n---\r\nText", "Text"),
        ("---\nNot front matter.\n---\nText", "Not front matter.|Text"),
        ("## IV. The End\n# I", "four, The End|one"),
    ],
)
def test_citations_formulas_and_front_matter(text, expected):
    assert said(text) == expected


scraps = st.sampled_from(
    [
        *"$€%°½#()/:.,-+'x^²ºª=hm  ",
        *[
            "0",
            "00",
            "1",
            "12",
            "31",
            "60",
            "800",
            "1999",
            "0000",
            "9" * 17,
            "٣",
            "May ",
            "Jan.",
            "pm",
            "Uhr",
        ],
        *["km", "I", "XIV", "e", "th", "Mio.", "million", "USD", "Henry ", "Call ", "No.", "a.com", "İ", "ſ"],
    ]
)


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.lists(scraps, max_size=8).map("".join), st.sampled_from(LANGUAGES))
def test_no_digit_is_left_to_the_voice(text, language):
    assert not re.search(r"[\d\ue000-\uf8ff]", said(text, language))


def test_no_number_is_one_word_too_long_for_espeak():
    for language in LANGUAGES:
        assert max(map(len, said("777.777 e 444.444", language).split())) < 40
