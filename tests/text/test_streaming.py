"""Text in pieces, and the place of each word in the input."""

from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sayso_backend.errors import SaysoError
from sayso_backend.text.script import Pause, Sentence
from sayso_backend.text.sentences import Reader, read

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def compared(items):
    return [(replace(each, progress=0), each.words) if isinstance(each, Sentence) else each for each in items]


def in_pieces(text, sizes, **options):
    reader = Reader(**options)
    items, start = [], 0
    while start < len(text):
        for size in sizes:
            items += reader.feed(text[start : start + size])
            start += size
    return [*items, *reader.close()]


def outcome(make):
    try:
        return compared(make())
    except SaysoError as error:
        return str(error)


SCRAPS = [
    *"$%#*_`|<>[]()&;:/.,-+'\"!?。「」«»\n\n\r    ",
    *[
        "Dr.",
        "St.",
        "No.",
        "etc.",
        "p.m.",
        "z. B.",
        "3.5",
        "12",
        "1.",
        "May",
        "The",
        "he",
        "I",
        "A",
        "Elm",
        "你好",
    ],
    *[
        ". ",
        ". ",
        "... ",
        "\r\n",
        "\n\n",
        "\n- ",
        "\n# ",
        "\n> ",
        "```",
        "---\n",
        "a: b\n",
        "[x] ",
        "😀",
        "\u200b",
    ],
    *[
        "[1]",
        "[a](/b)",
        "[1]: /x",
        "[[1]](/x)",
        "<p>",
        "<br>",
        "<b>",
        "<!--",
        "-->",
        "\x1b[0m",
        "[pause:1s]",
        "[pause",
    ],
    *[
        '<break time="1s"/>',
        '<prosody rate="slow">',
        "</prosody>",
        '<say-as interpret-as="digits">',
        "</say-as>",
    ],
    *['<lang xml:lang="de">', "</lang>", "<speak>", "</speak>", "&amp;", "under the old bridge " * 25],
]
texts = st.lists(st.sampled_from(SCRAPS), max_size=30).map("".join)
sizes = st.lists(st.integers(1, 9), min_size=1, max_size=5)


@seeded
@example("<speak>\r\n<", [1], "en", False)
@given(texts, sizes, st.sampled_from(["en", "de", "fr", "zh"]), st.booleans())
def test_pieces_give_what_the_whole_gives(text, sizes, language, literal):
    options = {"language": language, "pronunciations": {"Elm": "/ɛlm/"}, "literal": literal}
    assert outcome(lambda: in_pieces(text, sizes, **options)) == outcome(lambda: read(text, **options))


@seeded
@given(texts, st.sampled_from(["en", "de"]))
def test_words_are_in_order_and_inside_the_input(text, language):
    found = outcome(lambda: read(text, language=language, pronunciations={}))
    for sentence, words in (each for each in found if isinstance(each, tuple)):
        said = [place for word in words for place in (word.start, word.end)]
        written = [place for word in words for place in (word.offset, word.offset + word.length)]
        assert said == sorted(said)
        assert written == sorted(written)
        assert 0 <= said[0] < said[-1] <= len(sentence.text)
        assert 0 <= written[0] < written[-1] <= len(text)


@pytest.mark.parametrize(
    ("language", "needed", "rest"),
    [
        ("en", "Hello there. ", "How"),
        ("en", "Really?\n", "Yes"),
        ("en", "**Dr. Lee paid 3.5 dollars.** ", "So"),
        ("en", "It was over.[1] ", "Then"),
        ("en", '"Why?" S', "he left."),
        ("en", "They joined Acme Inc. The ", "end"),
        ("en", "# A title\n", "Text"),
        ("en", "- one\n- tw", "o"),
        ("en", "Wait[pause:1s]", " more"),
        ("en", "<speak><s>One</s>", "two</speak>"),
        ("de", "Am 3. Mai kam z. B. niemand. ", "Gut"),
        ("zh", "你好。", "再见"),
    ],
)
def test_a_sentence_is_released_by_the_character_that_settles_it(language, needed, rest):
    reader = Reader(language=language, pronunciations={})
    assert list(reader.feed(needed[:-1])) == []
    assert list(reader.feed(needed[-1])) == compared_first(needed + rest, language)


def compared_first(text, language):
    return [replace(next(read(text, language=language, pronunciations={})), progress=0)]


def test_a_flush_says_what_is_held_and_offsets_keep_counting():
    reader = Reader(language="en", pronunciations={})
    assert [each.text for each in [*reader.feed("It costs $3"), *reader.flush()]] == [
        "It costs three dollars"
    ]
    assert list(reader.flush()) == []
    pause, sentence = [*reader.feed(" or so"), *reader.close()]
    assert (pause, sentence.text, sentence.words[0].offset) == (Pause("sentence"), "or so", 12)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Hi 👋🏽\r\n\r\nIt's **$3.50**, _ok_?", "Hi|It's|$3.50=three dollars and fifty cents|ok"),
        ("- [Dr. Lee](http://x.org) ran 5 km.", "Dr.=Doctor|Lee|ran|5=five|km=kilometers"),
        (
            "On 3 May 1999—cafe\u0301 &amp; tea[2]",
            "On|3=the third of|May|1999=nineteen ninety-nine|cafe\u0301=café|&amp;=and|tea",
        ),
        ("HE PAID 10 000 at 9:05", "HE=he|PAID=paid|10=ten|000=thousand|at|9:05=nine oh five"),
        ('<speak>é &lt; <sub alias="the web">WWW</sub></speak>', "é|&lt;=less than|WWW=the web"),
        ('Say <say-as interpret-as="digits">42</say-as>!', "Say|42=four two"),
    ],
)
def test_offsets_cut_the_written_words(text, expected):
    found = []
    for sentence in read(text, language="en", pronunciations={}):
        for word in getattr(sentence, "words", ()):
            written, said = (
                text[word.offset : word.offset + word.length],
                sentence.text[word.start : word.end],
            )
            found.append(written if written == said else f"{written}={said}")
    assert "|".join(found) == expected
