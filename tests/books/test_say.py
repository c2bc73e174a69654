import json
import subprocess

import pytest

from sayso.captions import Spoken, captions
from sayso.types import SpokenWord
from tests.support.processes import SAYSO, environment, eventually, running


def test_subtitles_and_word_times(say, tmp_path):
    text = "# Prices\n\nTea is **$3.50**, says [the menu](http://a.example/b). [pause:2s] Is it?"
    say(text, "-o", "a.mp3", "--subtitles", "b.srt", "--word-times")
    shown = [block.split("\n", 2)[2] for block in (tmp_path / "b.srt").read_text().strip().split("\n\n")]
    assert shown == ["Prices", "Tea is $3.50, says the menu.", "Is it?"]
    words = json.loads((tmp_path / "a.json").read_text())["words"]
    assert [word["word"] for word in words] == [text[word["offset"] :][: word["length"]] for word in words]
    assert words[-2]["start"] - words[-3]["end"] > 1.9


def test_literal_text_stays_text_in_a_subtitle():
    words = [SpokenWord("a", 0, 1, 0, 1), SpokenWord("b", 1, 2, 3, 1)]
    assert captions([Spoken("a <b>*", words, literal=True)], "vtt", 2).endswith("\na &lt;b&gt;*\n\n")


@pytest.mark.parametrize(("flags", "is_read"), [([], False), (["--literal"], True)])
def test_a_reading_makes_no_audio(say, tmp_path, flags, is_read):
    sentences = json.loads(say("--reading", "Pay $3 [pause:1s] now.", *flags).stdout)["sentences"]
    text = " ".join(each["text"] for each in sentences)
    assert ("dollars" in text, "pause" in text) == (True, is_read)
    assert set(sentences[0]) == {"text", "phonemes", "language", "voice"}
    assert not list(tmp_path.iterdir())


def test_a_pipe_is_spoken_before_it_ends(server, tmp_path):
    command = [*SAYSO, "say", "--stream", "--seed", "1", "--format", "pcm", "-o", "-", "--url", server.url]
    text, path = "The café is open. Come in now.", tmp_path / "out"
    with (
        path.open("wb") as out,
        running(command, stdin=subprocess.PIPE, stdout=out, env=environment()) as process,
    ):
        process.stdin.write(text.encode()[:-5])
        process.stdin.flush()
        eventually(lambda: path.stat().st_size, 60)
        process.stdin.write(text.encode()[-5:])
        process.stdin.close()
        assert process.wait(60) == 0
    whole = server.openai.audio.speech.create(
        model="tts-1", voice="", input=text, response_format="pcm", extra_body={"seed": 1}
    )
    assert path.read_bytes() == whole.content
