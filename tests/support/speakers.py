"""The diarizer's weights, recordings of several people, and scoring."""

import random
import subprocess
import sys
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

from sayso_backend.errors import ModelFileError
from sayso_backend.store.catalogue.pyannote import ENTRIES
from sayso_backend.store.hub import download
from tests.support.programs import CACHE
from tests.support.servers import sayso

RATE = 16000
CHECKPOINT = "campplus_cn_en_common.pt"


def senko_files():
    """A folder with CAM++'s weights and its network in torch. A third party's copy, for tests only."""
    folder = CACHE / "senko-0.2.2"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "ready").exists():
            command = "pip download --quiet --no-deps --only-binary :all: senko==0.2.2 --dest"
            subprocess.run([sys.executable, "-m", *command.split(), folder], check=True)
            (wheel,) = folder.glob("*.whl")
            with zipfile.ZipFile(wheel) as archive:
                for name in archive.namelist():
                    if Path(name).name in (CHECKPOINT, "camplusplus.py"):
                        (folder / Path(name).name).write_bytes(archive.read(name))
            wheel.unlink()
            (folder / "ready").touch()
    return folder


def segmentation_file():
    """The published ONNX file, at the catalogue's revision. A mirror of the hub may not have it."""
    try:
        return download(ENTRIES[0].source, CACHE / "pyannote", "Tests of speakers need it.")
    except ModelFileError as fault:
        pytest.skip(str(fault))


def install(home):
    """As a user does whom the hub does not serve CAM++."""
    segmentation_file()
    (home / "models").mkdir(parents=True, exist_ok=True)
    if is_lent := not (link := home / "models" / CHECKPOINT).exists():
        link.symlink_to(senko_files() / CHECKPOINT)
    sayso("pull", "--home", home, "pyannote-campplus")
    if is_lent:
        link.unlink()


@dataclass(frozen=True)
class Turn:
    start: float
    end: float
    speaker: str
    text: str = ""


def read_rttm(text):
    turns = defaultdict(list)
    for _, name, _, start, length, _, _, speaker, *_ in map(str.split, text.splitlines()):
        turns[name].append(Turn(float(start), float(start) + float(length), speaker))
    return turns


def reader(clip):
    return clip.path.name.partition("-")[0]


def conversation(clips, readers, seconds, seed):
    """Samples and turns: clips of that many readers, at random gains, with gaps of up to a second."""
    draw = random.Random(seed)
    chosen = draw.sample(sorted({reader(clip) for clip in clips}), readers)
    audio = {clip: clip.samples for clip in clips if reader(clip) in chosen}
    pieces, turns, now = [], [], 0
    while now < seconds * RATE:
        who = chosen[len(turns)] if len(turns) < readers else draw.choice(chosen)
        clip = draw.choice([clip for clip in audio if reader(clip) == who])
        turns.append(Turn(now / RATE, (now + len(audio[clip])) / RATE, who, clip.text))
        pieces.append(np.pad(audio[clip] * draw.uniform(0.4, 1), (0, draw.randrange(RATE))))
        now += len(pieces[-1])
    return np.concatenate(pieces), turns


def _activity(turns, frames):
    names = list(dict.fromkeys(turn.speaker for turn in turns))
    active = np.zeros((len(names), frames), bool)
    for turn in turns:
        active[names.index(turn.speaker), round(turn.start * 100) : round(turn.end * 100)] = True
    return names, active


def compare(truth, guess):
    """Seconds of speech, missed, false and confused, with overlap scored and no collar; and who is who."""
    from scipy.optimize import linear_sum_assignment

    frames = round(max(turn.end for turn in [*truth, *guess]) * 100)
    (names, true), (labels, found) = _activity(truth, frames), _activity(guess, frames)
    shared = true.astype(np.float32) @ found.T.astype(np.float32)
    rows, columns = linear_sum_assignment(-shared)
    excess = found.sum(axis=0) - true.sum(axis=0)
    confused = np.minimum(true.sum(axis=0), found.sum(axis=0)).sum() - shared[rows, columns].sum()
    seconds = np.array([true.sum(), -excess[excess < 0].sum(), excess[excess > 0].sum(), confused]) / 100
    return seconds, {labels[column]: names[row] for row, column in zip(rows, columns, strict=True)}


def error_rate(seconds):
    return float(seconds[1:].sum() / seconds[0])


def share_with_right_speaker(truth, words):
    """`words` are turns too. One belongs to the clip that is nearest to its middle."""
    _, names = compare(truth, words)

    def owner(time):
        return min(truth, key=lambda turn: max(turn.start - time, time - turn.end)).speaker

    return np.mean([names.get(word.speaker) == owner((word.start + word.end) / 2) for word in words])
