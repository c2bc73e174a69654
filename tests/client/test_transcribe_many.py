import json

from tests.client.test_commands import sayso
from tests.gateway.media import CLIP

__all__ = ["sayso"]


def written(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*.*") if path.suffix in (".srt", ".txt")}


def test_a_folder_gets_its_formats_and_a_bad_file_stops_nothing(sayso, tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    for name in ("a.wav", "a.MP3", "deep/[b].2.wav", ".hidden.wav", "notes.pdf"):
        (tmp_path / "in" / name).write_bytes(CLIP)
    (tmp_path / "in/bad.wav").write_bytes(b"Not audio.")
    lines = sayso("transcribe", "in", "gone.wav", "--format", "srt,text", code=1).stderr.decode().splitlines()
    assert lines[0] == "3 transcribed, 0 already done, 2 failed."
    assert [line.split(": ")[0] for line in lines[1:]] == ["gone.wav", "in/bad.wav"]
    stems = ("in/a.wav", "in/a.MP3", "in/deep/[b].2")
    assert written(tmp_path) == {stem + suffix for stem in stems for suffix in (".srt", ".txt")}

    (tmp_path / "in/bad.wav").unlink()
    (tmp_path / "in/a.wav.srt").write_text("Corrected.")
    (tmp_path / "in/a.wav.txt").unlink()
    done = sayso("transcribe", "in", "--format", "srt", "--format", "text")
    assert done.stderr == b"1 transcribed, 2 already done, 0 failed.\n"
    assert (tmp_path / "in/a.wav.srt").read_text() == "Corrected."
    assert (tmp_path / "in/a.wav.txt").read_text() == "Hello there. 語\n"


def test_files_of_one_name_keep_their_folders_in_the_output(sayso, tmp_path):
    for folder in "xy":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.wav").write_bytes(CLIP)
    sayso("transcribe", "x/a.wav", "y/a.wav", "-o", "out", "--format", "srt,json", "--max-line-chars", "8")
    assert written(tmp_path) == {"out/x/a.srt", "out/y/a.srt"}
    assert "\nHello\nthere.\n" in (tmp_path / "out/y/a.srt").read_text()
    assert json.loads((tmp_path / "out/y/a.json").read_text())["segments"][0]["words"] == []
    assert b"folder" in sayso("transcribe", "x", "-o", "all.srt", code=2).stderr
