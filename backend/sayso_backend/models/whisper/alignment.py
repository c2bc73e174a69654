"""Word times, from where the decoder's alignment heads look while it reads the transcript."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sayso_backend.capabilities import Segment, Word
from sayso_backend.decoding.recognition import spell
from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.models.whisper.config import SECONDS_PER_POSITION

_MEDIAN_WIDTH = 7
# Attention gives a pause to the word after it. A first word longer than this is cut back.
_LONGEST_FIRST_WORD_SECONDS = 1.0


def token_times(scores: Floats, skip: int) -> Array:
    """When each token starts, in seconds.

    `scores` is `(heads, tokens read, positions)`. Reading one token, the heads look at the sound of
    the next: so row `skip` belongs to the first text token, and the last row to none.
    """
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    weights /= weights.sum(axis=2, keepdims=True)
    weights = (weights - weights.mean(axis=1, keepdims=True)) / (weights.std(axis=1, keepdims=True) + 1e-12)
    margin = _MEDIAN_WIDTH // 2
    affinity = np.zeros(weights[0, skip:-1].shape)
    for head in weights[:, skip:-1]:
        around = sliding_window_view(
            np.pad(head, ((0, 0), (margin, margin)), "reflect"), _MEDIAN_WIDTH, axis=1
        )
        affinity += np.sort(around)[..., margin]
    return best_path(affinity) * SECONDS_PER_POSITION


def best_path(gain: Array) -> Array:
    """The column at which the most gainful path enters each row, moving right, down or diagonally."""
    rows, columns = gain.shape
    every = np.arange(columns)
    entered = np.zeros((rows, columns), int)  # where the best path to a cell entered its row
    diagonal = np.zeros((rows, columns), bool)  # whether entering at a cell is best done diagonally
    total = gain[0].cumsum()
    for row in range(1, rows):
        from_left = np.concatenate(([-np.inf], total[:-1]))
        diagonal[row] = from_left > total
        along = gain[row].cumsum()
        entry = np.maximum(from_left, total) - (along - gain[row])
        best = np.maximum.accumulate(entry)
        entered[row] = np.maximum.accumulate(np.where(entry == best, every, 0))
        total = along + best

    starts, column = np.zeros(rows, int), columns - 1
    for row in range(rows - 1, 0, -1):
        starts[row] = entered[row, column]
        column = starts[row] - diagonal[row, starts[row]]
    return starts


def add_words(segments: Sequence[Segment], times: Array, language: str) -> None:
    """Give segments their words. `times` has the start of each of their tokens, then the end of the last."""
    for segment in segments:
        spans = spell(segment.tokens, language)
        words = [Word(span.text.strip(), float(times[span.first]), float(times[span.end])) for span in spans]
        times = times[len(segment.tokens) :]
        if words := [word for word in words if word.text]:
            first = words[0]
            words[0] = Word(first.text, max(first.start, first.end - _LONGEST_FIRST_WORD_SECONDS), first.end)
            segment.start, segment.end, segment.words = words[0].start, words[-1].end, words
