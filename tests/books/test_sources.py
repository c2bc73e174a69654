import io
import random
import struct
import zipfile

import pytest

from sayso.books.book import PASSAGE_CHARS, prepare
from sayso.books.epub import read_epub
from sayso.books.sources import read_source
from tests.support.books import epub, page, picture

ONE = {"one.xhtml": "<h1>One</h1><p>It rained.</p>"}


def outline(book, everything=False):
    """Each chapter's title and passages, with `#` before a heading and `*` for a scene break."""
    marks = {"heading": "# ", "scene": "*"}
    return [
        (chapter.title, [marks.get(each.kind, "") + each.text for each in chapter.passages])
        for chapter in prepare(book, everything=everything).chapters
    ]


def opened(data):
    return read_epub(io.BytesIO(data))


@pytest.fixture
def written(tmp_path):
    def read(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_source(tmp_path / name, None)

    return read


@pytest.mark.parametrize("version", [2, 3])
def test_an_epub_gives_its_chapters_and_nothing_that_a_narrator_skips(version):
    bodies = {
        "titlepage.xhtml": "<h1>Tide</h1><p>A novel</p>",
        "a.xhtml": '<section epub:type="copyright-page"><p>Printed somewhere.</p></section>',
        "b.xhtml": "<h1>Contents</h1><p>The Storm</p>",
        "c.xhtml": "<h1>Preface</h1><p>Read on.</p>",
        "part 1.xhtml": """<h2>I<br/>The Storm</h2><p><span class="drop">T</span>he wind&nbsp;rose
            <span epub:type="pagebreak" title="7">7</span>at noon.<a epub:type="noteref" href="#n">1</a></p>
            <aside epub:type="footnote" id="n"><p>A note.</p></aside><hr/><p>It fell, and</p><p>8</p>
            <p>rose again.</p>""",
        "split.xhtml": '<p>* * *</p><p>Night came.</p><h2 id="two">Cover</h2><p>They hid &lt;b&gt;.</p>',
        "plate.xhtml": '<img src="art/c.png"/>',
        "z.xhtml": "<p>Dawn.</p>",
        "y.xhtml": "<h1>Index</h1><p>wind, 7</p>",
    }
    contents = [("b.xhtml", "Contents"), ("c.xhtml", "Preface"), ("part%201.xhtml", "The Storm")]
    contents += [("split.xhtml#two", "Cover"), ("plate.xhtml", "Morning"), ("y.xhtml", "Index")]
    book = opened(epub(bodies, contents, version=version))
    assert (book.title, book.author, book.cover) == ("Tide & Lantern", "Anonymous", picture())
    storm = ["# I The Storm", "The wind rose at noon.", "*", "It fell, and rose again.", "*", "Night came."]
    assert outline(book) == [
        ("Preface", ["# Preface", "Read on."]),
        ("The Storm", storm),
        ("Cover", ["# Cover", "They hid <b>."]),
        ("Morning", ["Dawn."]),
    ]
    prepared = prepare(book, everything=False)
    assert prepared.skipped == ["Tide", "an untitled page", "Contents", "Index", "1 page number(s)"]
    assert all(each.literal for chapter in prepared.chapters for each in chapter.passages if each.text)
    assert "Printed somewhere." in str(outline(book, everything=True))


@pytest.mark.parametrize(
    ("version", "guide"),
    [
        (2, '<reference type="text" href="one.xhtml"/>'),
        (3, '<nav epub:type="landmarks" hidden=""><a epub:type="bodymatter" href="one.xhtml">Go</a></nav>'),
    ],
)
def test_reading_starts_where_the_book_says(version, guide):
    book = opened(epub({"a.xhtml": "<h1>Praise</h1><p>Superb.</p>", **ONE}, version=version, guide=guide))
    assert outline(book) == [("One", ["# One", "It rained."])]


def encryption(name):
    cipher = (
        f'<CipherData xmlns="http://www.w3.org/2001/04/xmlenc#"><CipherReference URI="{name}"/></CipherData>'
    )
    return {"META-INF/encryption.xml": f"<encryption>{cipher}</encryption>"}


def test_scrambled_fonts_and_old_entities_do_not_stop_a_book():
    old = '<!DOCTYPE html [<!ENTITY nbsp "&#160;">]><html><body><p>It&nbsp;rained.<p>Then it stopped.'
    book = opened(epub(ONE, members=encryption("OPS/font.otf") | {"OPS/one.xhtml": old}))
    assert outline(book) == [("Tide & Lantern", ["It rained.", "Then it stopped."])]


def with_entry_changed(data, offset, value):
    """Overwrites a field in the directory's entry for the chapter."""
    place = data.rindex(b"OPS/one.xhtml") - 46 + offset
    return data[:place] + value + data[place + len(value) :]


LAUGHS = '<!DOCTYPE a [<!ENTITY b "ha"><!ENTITY c "&b;&b;">]><a>&c;</a>'
BOMB = epub({"one.xhtml": "<p>" + "a" * 5_000_000})
FAULTY = {
    "not a ZIP archive, or it was cut short": epub(ONE)[:-200],
    "container.xml is missing": epub(ONE, members={"META-INF/container.xml": None}),
    "one.xhtml is missing": epub(ONE, members={"OPS/one.xhtml": None}),
    "book.opf is not XML": epub(ONE, members={"OPS/book.opf": "<package>"}),
    "one.xhtml cannot be unpacked": epub(ONE, compression=zipfile.ZIP_STORED).replace(b"rained", b"ruined"),
    "not a plain text file": epub(ONE, members={"OPS/one.xhtml": random.Random(0).randbytes(4000)}),
    "never closed": epub({"one.xhtml": "<p>Lost <!-- for good</p>"}),
    "nest more than": epub({"one.xhtml": "<div>" * 1000}),
    r"encrypted \(DRM\)": epub(ONE, members=encryption("OPS/one.xhtml")),
    "encrypted with a password": with_entry_changed(epub(ONE), 8, b"\x01"),
    "ZIP bomb": BOMB,
    "Bad CRC": with_entry_changed(BOMB, 24, struct.pack("<I", 100)),
    "over the limit": with_entry_changed(BOMB, 24, struct.pack("<I", 4_000_000_000)),
    "does not allow": epub(ONE, compression=zipfile.ZIP_BZIP2),
    "book.opf in the EPUB declares XML entities": epub(ONE, members={"OPS/book.opf": LAUGHS}),
    "one.xhtml in the EPUB declares XML entities": epub(ONE, members={"OPS/one.xhtml": LAUGHS}),
    "no text to read": epub(ONE, members={"OPS/one.xhtml": page("<img src='a.png'/>")}),
}


@pytest.mark.parametrize("cause", FAULTY)
def test_a_faulty_epub_is_refused_with_the_cause(cause):
    with pytest.raises(ValueError, match=cause):
        outline(opened(FAULTY[cause]))


def test_a_changed_byte_is_refused_or_changes_nothing():
    data, rng = epub(ONE, [("one.xhtml", "One")]), random.Random(1)
    refusals = []
    for place in rng.sample(range(len(data)), 300):
        try:
            book = opened(data[:place] + bytes([data[place] ^ rng.randrange(1, 256)]) + data[place + 1 :])
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert outline(book) == [("One", ["# One", "It rained."])]
    assert len(refusals) > 100
    assert all("EPUB" in message for message in refusals)


MARKDOWN = """---
title: "Tide: a tale"
author: [Anonymous, Another]
cover: c.png
---

# Tide

## Contents

- [The Café](#one)

## The *Café* {#one}

It **rained**. [pause:1s]

---

```
# not a heading
```

### Later

12

Two
---

The end.
"""


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_markdown(written, tmp_path, encoding, line_end):
    (tmp_path / "c.png").write_bytes(picture())
    book = written("b.md", MARKDOWN.replace("\n", line_end), encoding)
    assert (book.title, book.author, book.cover) == ("Tide: a tale", "Anonymous, Another", picture())
    first = [
        "# Tide",
        "# The *Café*",
        "It **rained**. [pause:1s]",
        "*",
        "```\n# not a heading\n```",
        "# Later",
    ]
    assert outline(book) == [("The Café", first), ("Two", ["# Two", "The end."])]


def test_a_manuscript_cannot_name_a_cover_elsewhere(written):
    with pytest.raises(ValueError, match="outside its folder"):
        written("b.md", "---\ncover: ../c.png\n---\nText.")


TEXT = """Title: Tide
Author: Anonymous

*** START OF THE PROJECT GUTENBERG EBOOK TIDE ***

CONTENTS

Chapter I. The Storm
Chapter II. The Calm

CHAPTER I.
The Storm

The wind rose, and the

- 12 -

Lantern swung.
Part of it broke.

   *   *   *

1984

Chapter two was his favourite.

Chapter Two: The Calm
It was still.

*** END OF THE PROJECT GUTENBERG EBOOK TIDE ***
The licence.
"""


def test_plain_text(written):
    book = written("b.txt", TEXT)
    assert (book.title, book.author) == ("Tide", "Anonymous")
    storm = [
        "The wind rose, and the Lantern swung.\nPart of it broke.",
        "*",
        "1984",
        "Chapter two was his favourite.",
    ]
    assert outline(book) == [
        ("CHAPTER I: The Storm", ["# CHAPTER I: The Storm", *storm]),
        ("Chapter Two: The Calm", ["# Chapter Two: The Calm", "It was still."]),
    ]


def test_a_folder_is_a_chapter_for_each_file_in_the_order_of_their_numbers(tmp_path):
    files = {
        "10 Last.txt": "Ten.",
        "2.md": "# Second\n\n## Within\n\nTwo.",
        "1_first_day.txt": "One.",
        ".x.md": "No.",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "Cover.png").write_bytes(picture())
    book = read_source(tmp_path, None)
    assert (book.title, book.cover) == (tmp_path.name, picture())
    assert [title for title, _ in outline(book)] == ["first day", "Second", "Last"]


@pytest.mark.parametrize("sentence", ["Dr. Watson paid 3.5 pounds yesterday. ", "雨が降った。", "a"])
def test_a_long_paragraph_is_cut_between_sentences_and_loses_nothing(written, sentence):
    [(_, passages)] = outline(written("b.txt", sentence * 5000))
    assert max(map(len, passages)) <= PASSAGE_CHARS
    assert all(each.endswith(sentence.strip()) for each in passages)
    assert "".join(passages).replace(" ", "") == sentence.replace(" ", "") * 5000
