"""Clips joined in the ways that make Whisper skip one, and how much of each comes out."""

import random
import re
from dataclasses import dataclass

import numpy as np

RATE = 16000


@dataclass(frozen=True)
class Join:
    clips: list
    samples: np.ndarray
    prompt: str


def random_join(clips, seed):
    """Two to four clips at random gains and gaps. Some repeat, and some prompts are a clip's text."""
    draw = random.Random(seed)
    chosen = [draw.choice(clips)]
    for _ in range(draw.randint(1, 3)):
        chosen.append(chosen[-1] if draw.random() < 0.25 else draw.choice(clips))
    gaps = [round(draw.choice([0, 0.1, 0.3, 0.4, 0.8, 1.5]) * RATE) for _ in chosen]
    parts = [
        np.pad(clip.samples * draw.uniform(0.2, 1), (0, gap)) for clip, gap in zip(chosen, gaps, strict=True)
    ]
    prompt = draw.choice(["", "", chosen[0].text, draw.choice(chosen).text, draw.choice(clips).text])
    return Join(chosen, np.concatenate(parts), prompt.capitalize())


def shares_kept(texts, transcript):
    """For each text, the share of its words that are in the longest common subsequence of all."""
    said = [(word, index) for index, text in enumerate(texts) for word in _words(text)]
    heard = _words(transcript)
    longest = np.zeros((len(said) + 1, len(heard) + 1), int)
    for row, (word, _) in enumerate(said):
        matches = longest[row, :-1] + np.array([word == other for other in heard], int)
        longest[row + 1, 1:] = np.maximum.accumulate(np.maximum(matches, longest[row, 1:]))
    kept, row, column = np.zeros(len(texts)), len(said), len(heard)
    while row and column:
        if longest[row, column] == longest[row, column - 1]:
            column -= 1
        elif longest[row, column] == longest[row - 1, column]:
            row -= 1
        else:
            row, column = row - 1, column - 1
            kept[said[row][1]] += 1
    return kept / [len(_words(text)) for text in texts]


def _words(text):
    return re.findall(r"[a-z0-9]+", text.lower().replace("'", ""))
