import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso_backend.errors import InvalidRequest, LimitExceeded
from sayso_backend.text.sentences import sentences

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def split(text, language="en", pronunciations=None, max_chars=300):
    return list(sentences(text, language=language, pronunciations=pronunciations or {}, max_chars=max_chars))


def shown(text, **options):
    """The sentences with their breaks drawn: / after a clause, | after a sentence, ¶ after a paragraph."""
    marks = {"clause": "/", "sentence": "|", "paragraph": "¶"}
    return "".join(s.text + marks[s.ends] for s in split(text, **options)).removesuffix("|")


LAYOUTS = {
    "One. Two!\n\n\nThree?\n\n": "One.|Two!¶Three?",
    "One.\r\rTwo.\r\n\r\nThree.": "One.¶Two.¶Three.",
    "A line is long enough to be wrapped near\nParis.": "A line is long enough to be wrapped near Paris.",
    "Shopping\nMilk\nEggs": "Shopping|Milk|Eggs",
    "a well-\nknown one": "a well-known one",
    "# Title #\nText\n- one\n* [x] two\n1. three": "Title¶Text|one|two|one, three",
    "- An item that is over forty characters long\nNext": "An item that is over forty characters long|Next",
    "Title\n=====\n> quoted\n> words": "Title¶quoted words",
    "**Bold**, _it_, ~~old~~ `code` snake_case": "Bold, it, old code snake case",
    "A [link](https://x.org/a_(b)) ![cat](c.png)[^1]": "A link cat",
    "| Name | Age |\n|:--|--:|\n| Ann | 5 |": "Name, Age|Ann, five",
    "Run:\n```sh\nmake\n# all\n```\nDone": "Run:¶make|# all¶Done",
    '<p>A <a href="x">b</a> &amp; c<br>d</p><!-- e --><p>caf&eacute;</p>': "A b and c|d¶café",
    "“Why?” she asked. “It’s so.” Fine.": '"Why?" she asked.|"It\'s so."|Fine.',
    "Well—no – yes… maybe... What?!": "Well, no, yes, maybe.|What?",
    "Hi 👨‍👩‍👧 all 🇫🇷❤️! :)": "Hi all!",
    "\ufeffZe\u200bro\x00one\x01two cafe\u0301 𝐁ﬁ": "Zero one two café Bfi",
}


@pytest.mark.parametrize(("text", "expected"), LAYOUTS.items())
def test_pasted_text(text, expected):
    assert shown(text) == expected


@pytest.mark.parametrize("text", ["", " ", "...", "😀", "\ufeff\n", "***", "<br>", "?!", "\ud800"])
def test_nothing_to_pronounce(text):
    assert split(text) == []


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        (
            "de",
            "Dr. Ott kam am 3. Mai, z.B. für 5 €. Gut.",
            "Doktor Ott kam am dritten Mai, zum Beispiel für fünf Euro.|Gut.",
        ),
        ("nl", "Dag **dhr. Smit**, z.g.a.n. voor 3,50. Ja.", "Dag dhr. Smit, z.g.a.n. voor 3,50.|Ja."),
        ("zh", "你好。「再见！」好", "你好。|「再见！」|好"),
        ("hi", "नमस्ते। ठीक है।", "नमस्ते।|ठीक है।"),
    ],
)
def test_other_languages_keep_their_words(language, text, expected):
    assert shown(text, language=language) == expected


def test_long_sentences_are_cut_at_marks_then_spaces_then_anywhere():
    assert shown("one two, three four five abcdefghijklmnopq", max_chars=15) == (
        "one two,/three four five/abcdefghijklmno/pq"
    )


@pytest.mark.parametrize(
    ("entries", "text", "expected"),
    [
        ({"sql": "sequel"}, "SQL, MySQL, Sql's", "sequel, MySQL, sequel's"),
        ({"US": "you ess", "us": "uss"}, "US us Us", "you ess uss uss"),
        ({"new": "x", "New York": "the city"}, "new\nyork is new", "the city is x"),
        ({"cat": "dog", "dog": "cat dog"}, "cat dog", "dog cat dog"),
        ({"C++": "see pluses", ".NET": "dot net"}, "C++ and ASP.NET", "see pluses and ASP dot net"),
        ({"x": r"\n \g"}, "x", r"\n \g"),
        ({"don": "Donald"}, "don't, Don", "don't, Donald"),
        ({"Dr.": "Drive", "❤️": "love"}, "I ❤️ Dr. Pepper", "I love Drive Pepper"),
        ({"cafe\u0301": "caff", "重庆": "崇庆"}, "Café 在重庆市", "caff 在崇庆市"),
        ({f"w{n}": "known" for n in range(5000)}, "w4999 w5000", "known w five thousand"),
    ],
)
def test_pronunciations(entries, text, expected):
    assert shown(text, pronunciations=entries) == expected


@pytest.mark.parametrize(
    ("entries", "error"),
    [
        ({" ": "x"}, InvalidRequest),
        ({"a" * 101: "x"}, LimitExceeded),
        ({"b": "x" * 1001}, LimitExceeded),
        ({str(n): "x" for n in range(10_001)}, LimitExceeded),
        ({"a": "word " * 100}, LimitExceeded),
    ],
)
def test_bad_pronunciations_are_refused_before_the_first_sentence(entries, error):
    with pytest.raises(error) as caught:
        next(sentences("a " * 100_000, language="en", pronunciations=entries))
    assert caught.value.param == "pronunciations"


def test_later_text_is_not_read_until_it_is_needed():
    text = "This sentence is harmless. " * 200 + "a " * 5000
    stream = sentences(text, language="en", pronunciations={"a": "word " * 100})
    assert next(stream).text == "This sentence is harmless."
    with pytest.raises(LimitExceeded):
        list(stream)


def test_a_long_paragraph_reads_like_its_sentences():
    text = "Dr. Lee paid $5 million on Jan. 5 for [the old house](https://x.org/a) nearby. "
    said = "Doctor Lee paid five million dollars on January fifth for the old house nearby."
    assert [s.text for s in split(text * 200)] == [said] * 200


@pytest.mark.timeout(60)  # a quadratic step would take minutes
@pytest.mark.parametrize(("unit", "kept"), [(".", 0), ("*", 0), ("[", 0), ("x", 40_000), ("ox ", 26_666)])
def test_endless_repetition(unit, kept):
    found = split(unit * (40_000 // len(unit)))
    assert sum(len(s.text.replace(" ", "")) for s in found) == kept


def test_endless_digits_are_read_one_by_one():
    assert " ".join(s.text for s in split("7" * 40_000)).split() == ["seven"] * 40_000


words = st.sampled_from(["river", "Stone", "élan", "мир", "你好", "z" * 70, "under the old bridge " * 20])
gaps = st.sampled_from(
    [" ", " ", ", ", ". ", "! ", "。", "\n", "\n\n", "\n- ", "\n# ", " **", "... ", "—", " 😀 "]
)
prose = st.lists(st.tuples(words, gaps).map("".join), max_size=40).map("".join)
scraps = st.sampled_from(
    [
        *"$€%°½#*_`|<>[]()&;:/.,-+'\" \n\n",
        "1",
        "12",
        "2024",
        "00",
        "٣",
        "Dr.",
        "St",
        "May ",
        "pm",
        "km",
        "I",
        "<p>",
    ]
)
anything = st.lists(scraps | st.text(max_size=4), max_size=60).map("".join) | prose
languages = st.sampled_from(["en", "de"])


@seeded
@given(prose, languages, st.integers(1, 400))
def test_no_letter_is_lost_or_moved(text, language, max_chars):
    said = "".join(s.text for s in split(text, language, max_chars=max_chars))
    assert re.findall(r"\w", said) == re.findall(r"\w", text)


@seeded
@given(anything, languages, st.integers(1, 400))
def test_sentences_are_bounded_speakable_and_in_order(text, language, max_chars):
    found = split(text, language, max_chars=max_chars)
    for sentence in found:
        assert len(sentence.text) <= max_chars
        assert any(map(str.isalnum, sentence.text))
        assert not any(unicodedata.category(char) in ("Cc", "Cs") for char in sentence.text)
    progress = [sentence.progress for sentence in found]
    assert progress == sorted(progress)
    assert not found or (progress[0] >= 0 and progress[-1] == 1.0)


@seeded
@given(anything, st.sampled_from(["\r\n", "\r"]))
def test_line_endings_make_no_difference(text, ending):
    text = text.replace("\r", "")
    assert split(text.replace("\n", ending)) == split(text)
