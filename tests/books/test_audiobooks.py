import re
import subprocess

import pytest

from tests.gateway.harness import gateway_process
from tests.support.books import chapters, epub, probe
from tests.support.loudness import levels
from tests.support.processes import SAYSO, environment, eventually, running

BODIES = {
    "copyright.xhtml": "<p>All rights reserved.</p>",
    "one.xhtml": "<h1>Storm</h1><p>The wind rose at noon.</p><hr/><p>It cost $3.50 to mend.</p>",
    "two.xhtml": "<h1>Calm</h1><p>The sea lay flat.</p>",
}
BOOK = epub(BODIES, [("one.xhtml", "Störm; a=b"), ("two.xhtml", "../Calm")])


def cues(path):
    blocks = re.findall(r"00:00:(\S+) --> 00:00:(\S+)\n(.+)", path.read_text())
    return [(float(start), float(end), text) for start, end, text in blocks]


def test_an_epub_becomes_an_m4b_and_an_edit_remakes_one_part(say, tmp_path):
    (tmp_path / "book.epub").write_bytes(BOOK)
    done = say("--file", "book.epub", "--subtitles", "vtt")
    assert b"Not read" in done.stderr
    found = probe(tmp_path / "book.m4b")
    tags = found["format"]["tags"]
    assert (tags["title"], tags["artist"], tags["major_brand"]) == ("Tide & Lantern", "Anonymous", "M4B ")
    assert [each["codec_name"] for each in found["streams"] if each["disposition"]["attached_pic"]] == ["png"]
    first, second = chapters(tmp_path / "book.m4b")
    assert (first[0], second[0], first[2]) == ("Störm; a=b", "../Calm", second[1])
    assert float(second[2]) == pytest.approx(float(found["format"]["duration"]), abs=0.1)

    shown = cues(tmp_path / "book.vtt")
    texts = ["Storm", "The wind rose at noon.", "It cost $3.50 to mend.", "Calm", "The sea lay flat."]
    assert [text for *_, text in shown] == texts
    assert shown[2][0] - shown[1][1] > 1.8  # the scene break
    assert shown[3][0] == pytest.approx(float(second[1]) + 1, abs=0.3)

    (tmp_path / "book.epub").write_bytes(epub(BODIES | {"two.xhtml": "<h1>Calm</h1><p>All was still.</p>"}))
    assert b"made 1 of 5" in say("--file", "book.epub").stderr
    assert len(list(tmp_path.glob("book.m4b.parts/*.zip"))) == 5
    (tmp_path / "words.txt").write_text("wind = wynd\n")
    assert b"made 1 of 5" in say("--file", "book.epub", "--pronunciations", "words.txt").stderr


def test_a_killed_run_goes_on_from_its_parts_to_the_same_book(say, server, tmp_path):
    text = "".join(f"# Day {day}\n\nWe sailed {day} miles.\n\n" for day in range(1, 5))
    (tmp_path / "log.md").write_text(text)
    say("-f", "log.md", "-o", "calm.m4b")

    def parts():
        return sorted(tmp_path.glob("log.m4b.parts/*.zip"))

    command = [*SAYSO, "say", "-f", "log.md", "-o", "log.m4b", "--jobs", "1", "--url", server.url]
    with running(command, cwd=tmp_path, env=environment(), stderr=subprocess.DEVNULL) as process:
        eventually(lambda: len(parts()) >= 3, 60)
        process.kill()
        process.wait()
    damaged, *kept = parts()
    damaged.write_bytes(damaged.read_bytes()[:-30])
    assert f"made {8 - len(kept)} of 8".encode() in say("-f", "log.md", "-o", "log.m4b").stderr
    assert chapters(tmp_path / "log.m4b") == chapters(tmp_path / "calm.m4b")


def test_a_folder_gets_a_file_a_chapter_that_meets_acx(say, tmp_path):
    prose = "The wind rose at noon, and by evening nobody in the village could stand upon the harbour wall. "
    (tmp_path / "b.md").write_text(f"# Storm\n\n{prose * 2}\n\n# ../Calm\n\nStill.\n")
    say("-f", "b.md", "-o", "out/", "--title", "Tide", "--subtitles", "srt")
    folder = tmp_path / "out"
    assert sorted(path.name for path in folder.iterdir()) == [
        "01 Storm.mp3",
        "01 Storm.srt",
        "02 Calm.mp3",
        "02 Calm.srt",
    ]
    found, measured = probe(folder / "01 Storm.mp3"), levels(folder / "01 Storm.mp3")
    assert (found["streams"][0]["sample_rate"], found["streams"][0]["bit_rate"]) == ("44100", "192000")
    assert found["format"]["tags"].items() >= {"title": "Storm", "album": "Tide", "track": "1/2"}.items()
    assert -23 <= measured.rms <= -18
    assert measured.true_peak <= -3

    (folder / "notes.txt").write_text("Mine.")
    unchanged = (folder / "01 Storm.mp3").stat().st_ino
    (tmp_path / "b.md").write_text(f"# Storm\n\n{prose * 2}\n\n# Peace\n\nStill.\n")
    say("-f", "b.md", "-o", "out", "--title", "Tide")
    assert sorted(path.name for path in folder.iterdir()) == ["01 Storm.mp3", "02 Peace.mp3", "notes.txt"]
    assert (folder / "01 Storm.mp3").stat().st_ino == unchanged


def test_a_full_queue_only_delays_a_book(say, script, tmp_path):
    with gateway_process(script[0], [script[1]], "--max-http-requests", "1") as narrow:
        say("-o", "a.m4b", "--url", narrow.url, stdin=b"One.\n\nTwo.\n\nThree.")
    assert len(list(tmp_path.glob("a.m4b.parts/*.zip"))) == 3


@pytest.mark.parametrize(
    ("arguments", "stdin", "code", "cause"),
    [
        (["book.epub"], b"", 2, b"give --file book.epub"),
        ([], BOOK, 1, b"it is an EPUB book"),
        (["-f", "cut.epub"], b"", 1, b"cut.epub: the EPUB is damaged"),
        (["-f", "book.epub", "--bitrate", "1k"], b"", 1, b"takes a `bitrate` from"),
    ],
    ids=["argument", "stdin", "damaged", "bitrate"],
)
def test_a_refusal_names_the_cause_and_writes_nothing(say, tmp_path, arguments, stdin, code, cause):
    (tmp_path / "book.epub").write_bytes(BOOK)
    (tmp_path / "cut.epub").write_bytes(BOOK[:900])
    assert cause in re.sub(rb"[^!-~]+", b" ", say(*arguments, stdin=stdin, code=code).stderr)
    assert len(list(tmp_path.iterdir())) == 2
