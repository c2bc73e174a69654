"""Text that is never taken back, from readings that change their mind."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso_backend.capabilities import Token
from sayso_backend.pipelines.settling import Reading, Settler


def reading(text, language="en", doubtful=b""):
    pieces = re.findall(r" ?\w+| ?\S", text) if language == "en" else text
    data = [piece.encode() for piece in pieces]
    if language != "en":  # a character may be split between tokens
        data = [part for piece in data for part in (piece[:1], piece[1:])]
    return Reading([Token(0, piece, -2.0 * (piece == doubtful)) for piece in data], language)


def text_of(tokens):
    return b"".join(token.piece for token in tokens).decode()


def deltas(*texts, language="en", settler=None, shortened=False):
    """Of partial readings and then a last one."""
    settler = settler or Settler()
    found = [text_of(settler.revise(reading(text, language), at)[0]) for at, text in enumerate(texts[:-1])]
    return [*found, text_of(settler.finish(reading(texts[-1], language), shortened=shortened))]


def test_words_wait_for_agreement_and_for_what_follows_them():
    said = deltas(
        "We sell fish.",
        "We sail south and then.",
        "We sail south, and then go home.",
        "We sail south, and then go home.",
    )
    assert said == ["", " We", " sail south, and then", " go home."]


def test_an_echo_waits_until_something_new_follows_it():
    echo = "Row the boat. Row the boat. Row the boat."
    longer = f"{echo} Gently down"
    assert deltas(echo, echo, longer, longer) == [
        "",
        " Row the boat",
        ". Row the boat. Row the boat",
        ". Gently down",
    ]


def test_a_doubtful_word_waits_longer():
    settler, unsure = Settler(), reading("We met Ann at the gate", doubtful=b" Ann")
    said = [text_of(settler.revise(unsure, seconds)[0]) for seconds in (2, 2.6, 3.2, 3.8)]
    assert said == ["", " We met", "", " Ann at"]


def test_the_guess_is_the_rest_of_the_reading():
    settler = Settler()
    settler.revise(reading("One, two"), 1)
    settled, guess = settler.revise(reading("One, two, three, four."), 2)
    assert (text_of(settled), text_of(guess)) == (" One, two", ", three, four.")


@pytest.mark.parametrize(
    ("partial", "last", "rest"),
    [
        ("I saw every one x x", "I saw everyone leave.", " leave."),
        ("I saw everyone x x", "I saw every one leave.", " leave."),
        ("They met Ann x x", "They met Hannah there.", " there."),
        ("It costs twenty x x", "It costs 20 pounds.", " pounds."),
        ("It costs twenty five x x", "It costs 25 pounds.", " pounds."),
        ("It costs 25 x x", "It costs twenty five pounds.", " pounds."),
        ("Well um we left x x", "We left early.", " early."),
        ("We left x x", "And so then we left early.", " early."),
        ("No no no x x", "No, no, no, no.", ", no."),
        ("Thank you x x", "", ""),
    ],
)
def test_a_last_reading_that_differs_neither_repeats_nor_skips(partial, last, rest):
    assert deltas(partial, partial, last) == ["", " " + partial.removesuffix(" x x"), rest]


def test_words_settled_beyond_a_cut_are_not_said_again():
    settler, partial = Settler(), "The tide turned. Then we rowed back to"
    first = deltas(partial, partial, "The tide turned.", settler=settler, shortened=True)
    assert "".join([*first, *deltas("Then we rowed back to land.", settler=settler)]) == f" {partial} land."


def test_languages_without_spaces_settle_whole_characters():
    assert deltas("今天天", "今天天气很好", "今天天气很好。", language="zh") == ["", "今天天", "气很好。"]


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.sampled_from(["a", "an", "no,", "no", "Yes.", "it's", "-", '"so"']), min_size=1, max_size=20),
    st.data(),
)
def test_readings_that_only_grow_give_the_last_one(words, data):
    lengths = sorted(data.draw(st.lists(st.integers(0, len(words)), max_size=8)))
    assert "".join(deltas(*(" ".join(words[:length]) for length in [*lengths, None]))) == " " + " ".join(
        words
    )


@pytest.mark.parametrize(
    ("before", "whole", "rest"),
    [
        ("He asked him says.", "He asked himself, something warm and living.", " something warm and living."),
        ("Yes.", "Yes. Yes.", " Yes."),
        ("Yes.", "Yes.", ""),
        ("Tell me what happened.", "Who then was the reciter of those verses?", ""),
    ],
)
def test_the_words_of_a_lead_in_are_dropped_only_where_they_were_heard_again(before, whole, rest):
    assert text_of(reading(whole).after(before)) == rest
