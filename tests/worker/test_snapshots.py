"""The prefills of stored voices on disk. Each `speak` is by a new worker, whose memory has none."""

import asyncio
import os
import re
import shutil
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest

from sayso_backend.engine.cache import snapshot_folder
from tests.qwen3_tts.cases import TRANSCRIPT, sample
from tests.support.engines import PLAIN_STYLE, distance, open_model, run
from tests.support.processes import eventually
from tests.support.servers import started
from tests.worker.support import Worker, replace_file

FAMILIES = pytest.mark.parametrize("family", ["qwen", "s2"])


@dataclass
class Spoken:
    audio: np.ndarray
    reused: int  # positions of the prompt


@pytest.fixture(scope="module")
def voice(voice_models):
    @cache
    def encoding(family="qwen", seed=1):
        model = open_model(voice_models[family])
        return run(model, lambda hold: model.encode_voice(hold, sample(1.2, seed), TRANSCRIPT))

    return encoding


def speak(home, path, encoding, text="Hello there.", **flags):
    async def main():
        worker, style = Worker(home, **flags), replace(PLAIN_STYLE, encoding=encoding)
        async with worker.use(path) as model:
            with worker.engine.admit(model.groups) as hold:
                (symbols,) = model.tokenize(text, style)
                take = await model.draft(hold, symbols, style, np.random.default_rng(0))
                take.script.limit = 4
                pieces = [piece.samples async for piece in model.render(hold, take, hurry=False)]
        return Spoken(np.concatenate(pieces), hold.timeline.positions_reused)

    return asyncio.run(main())


def snapshots(home):
    return sorted((home / "snapshots").glob("*"))


def size(paths):
    return sum(path.stat().st_size for path in paths)


def assert_same_audio(ours, theirs):
    assert distance(ours, theirs) < 1e-3  # a prompt that is read in two parts is rounded otherwise


def test_a_voice_is_reused_after_a_hot_swap_and_after_a_restart(voice_models, voice, tmp_path):
    models = ",".join(f"{family}={path}" for family, path in voice_models.items())
    flags = "--models", models, "--threads", 1

    def say_each(server):
        """Each family's audio, and how many positions its line in the log says were reused."""
        start = len(server.log())
        audio = [server.speak("a", each, voice_encoding=voice(each), seed=3)[0] for each in voice_models]
        pattern = r"synthesize \w+ done .*prompt=\w+(?: reused=(\d+))?"
        lines = eventually(lambda: len(found := re.findall(pattern, server.log()[start:])) == 2 and found)
        return np.concatenate(audio), [int(count or 0) for count in lines]

    with started("backend", tmp_path, *flags, "--hot-swap", "--keep-warm", 0.5) as server:
        first, reused_at_first = say_each(server)
        eventually(lambda: not server.status().worker_pid)
        swapped, reused_after_swap = say_each(server)
    with started("backend", tmp_path, *flags) as server:
        restarted, reused_after_restart = say_each(server)
    assert reused_at_first == [0, 0]
    assert min(reused_after_swap) > 10
    assert reused_after_restart == reused_after_swap
    assert_same_audio(swapped, first)
    assert_same_audio(restarted, first)


@FAMILIES
def test_the_disk_holds_nothing_of_the_text(voice_models, voice, tmp_path, family):
    """Texts that part at their first letter leave the same files, and either serves the other."""
    path, homes = voice_models[family], [tmp_path / "one", tmp_path / "other"]
    speak(homes[0], path, voice(family), "Secret words.")
    fresh = speak(homes[1], path, voice(family), "Quite another, and longer, text.")
    assert snapshots(homes[0])
    for one, other in zip(*map(snapshots, homes), strict=True):
        with np.load(one) as ours, np.load(other) as theirs:
            assert ours["label"].tobytes() == theirs["label"].tobytes()
            assert {name: ours[name].shape for name in ours} == {name: theirs[name].shape for name in theirs}
    again = speak(homes[0], path, voice(family), "Quite another, and longer, text.")
    assert again.reused > fresh.reused == 0
    assert_same_audio(again.audio, fresh.audio)


def test_speech_without_a_stored_voice_leaves_nothing(voice_models, tmp_path):
    speak(tmp_path, voice_models["s2"], b"")
    assert snapshots(tmp_path) == []


def flipped(content):
    changed = bytearray(content)
    changed[len(changed) // 4 :: 997] = bytes(byte ^ 1 for byte in changed[len(changed) // 4 :: 997])
    return changed


@pytest.mark.parametrize(
    "damage",
    [flipped, lambda content: content[: len(content) // 2], lambda _: b"", lambda _: b"Something else."],
    ids=["flipped", "truncated", "empty", "other"],
)
def test_a_damaged_snapshot_is_a_miss_and_is_written_anew(voice_models, voice, tmp_path, damage, caplog):
    request = tmp_path, voice_models["qwen"], voice()
    first = speak(*request)
    for path in snapshots(tmp_path):
        path.write_bytes(damage(path.read_bytes()))
    missed = speak(*request)
    assert missed.reused == 0
    assert np.array_equal(missed.audio, first.audio)
    assert speak(*request).reused > 0
    assert caplog.text.count("was not used") == 2


def test_another_voices_snapshot_under_this_ones_name_is_a_miss(voice_models, voice, tmp_path):
    path, ours, theirs = voice_models["qwen"], tmp_path / "ours", tmp_path / "theirs"
    first = speak(ours, path, voice())
    speak(theirs, path, voice(seed=2))
    by_size = [sorted(snapshots(home), key=os.path.getsize) for home in (theirs, ours)]
    for foreign, own in zip(*by_size, strict=True):
        shutil.copy(foreign, own)
    missed = speak(ours, path, voice())
    assert missed.reused == 0
    assert np.array_equal(missed.audio, first.audio)


@pytest.mark.parametrize("change", ["version", "file", "kv_type", "no_flash_attention"])
def test_a_snapshot_of_another_version_file_or_setting_is_a_miss(
    own_file, voice, tmp_path, monkeypatch, change
):
    speak(tmp_path, own_file, voice())
    if change == "version":
        monkeypatch.setattr(snapshot_folder, "FORMAT_VERSION", snapshot_folder.FORMAT_VERSION + 1)
    elif change == "file":
        replace_file(own_file)
    flags = {"kv_type": {"kv_type": "q8_0"}, "no_flash_attention": {change: True}}.get(change, {})
    assert speak(tmp_path, own_file, voice(), **flags).reused == 0
    assert speak(tmp_path, own_file, voice(), **flags).reused > 0


def test_the_folder_keeps_to_its_size_and_the_least_recently_used_leave(voice_models, voice, tmp_path):
    def reused(seed):
        for path in snapshots(tmp_path):  # however coarse the file system's clock
            os.utime(path, (path.stat().st_mtime - 10,) * 2)
        return speak(tmp_path, voice_models["qwen"], voice(seed=seed), snapshot_cache_size=budget).reused

    speak(tmp_path, voice_models["qwen"], voice(seed=1))
    budget = 2 * size(snapshots(tmp_path)) + 1000
    assert [bool(reused(seed)) for seed in (2, 1, 3, 1, 2)] == [False, True, False, True, False]
    assert len(snapshots(tmp_path)) == 4
    assert size(snapshots(tmp_path)) <= budget


@pytest.mark.parametrize(
    "flags", [{"snapshot_cache_size": 0}, {"snapshot_cache_size": 100}, {"no_kv_reuse": True}], ids=str
)
def test_nothing_is_kept_without_room_or_reuse(voice_models, voice, tmp_path, flags):
    speak(tmp_path, voice_models["qwen"], voice(), **flags)
    assert snapshots(tmp_path) == []


def test_an_unwritable_folder_is_no_error(voice_models, voice, tmp_path, caplog):
    (tmp_path / "snapshots").touch()  # unlike a folder's mode, this also stops root
    blocked = speak(tmp_path, voice_models["qwen"], voice())
    assert "was not written" in caplog.text
    assert np.array_equal(blocked.audio, speak(tmp_path / "free", voice_models["qwen"], voice()).audio)
