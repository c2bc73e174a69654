"""From the voices of all windows to the people who speak, by average linkage on cosine similarity.

The mean similarity of two clusters' members is the dot product of their means, so a cluster needs to keep
only its sum and its weight.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from sayso_backend.engine.dtypes import Array, Floats

SAME_VOICE = 0.42  # clusters that are more alike are one person's
# Segmentation is good at telling apart the voices of one window. Two clusters count as this much less
# alike if it did so wherever the smaller one speaks.
_TOLD_APART = 0.2
_POOL = 600  # the most clusters that are compared with one another
# A cluster with less speech, in seconds and as a share of all, is a fragment of somebody else's.
_LEAST_SECONDS, _LEAST_SHARE, _ALWAYS_ENOUGH_SECONDS = 1.0, 0.015, 10.0


@dataclass(frozen=True)
class Heard:
    """The voices of all windows, in order."""

    vectors: Floats
    seconds: Array  # of speech that each stands for
    windows: Array  # the number of each one's


@dataclass
class _Clusters:
    sums: Array  # (clusters, width)
    seconds: Array
    together: Array  # (clusters, clusters): a row's seconds in windows where the column speaks too

    def only(self, chosen: Array) -> "_Clusters":
        return _Clusters(self.sums[chosen], self.seconds[chosen], self.together[np.ix_(chosen, chosen)])

    def joins(self) -> Iterator[float]:
        """Yields the similarity of the closest two, and joins them when resumed. One is left empty."""
        alike = np.array([self._alike(row) for row in range(len(self.sums))])
        for _ in range(len(self.sums) - 1):
            kept, gone = np.unravel_index(alike.argmax(), alike.shape)
            yield float(alike[kept, gone])
            for values in (self.sums, self.seconds, self.together, self.together.T):
                values[kept] += values[gone]
                values[gone] = 0
            alike[kept] = alike[:, kept] = self._alike(int(kept))
            alike[gone] = alike[:, gone] = -np.inf

    def _alike(self, row: int) -> Array:
        seconds = np.maximum(self.seconds, 1e-9)
        apart = np.maximum(self.together[row] / seconds[row], self.together[:, row] / seconds)
        alike = self.sums @ self.sums[row] / (seconds * seconds[row]) - _TOLD_APART * np.minimum(apart, 1)
        alike[self.seconds == 0] = alike[row] = -np.inf
        return np.asarray(alike)


def unit(vectors: Array) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32)


def find_people(heard: Heard, least: int, most: int) -> Floats:
    """A unit vector for each person. There are fewer than `least` only if there are fewer voices."""
    enough = np.clip(_LEAST_SHARE * heard.seconds.sum(), _LEAST_SECONDS, _ALWAYS_ENOUGH_SECONDS)
    clusters, past = _pool(heard), 0.0  # how far the joins so far have gone past the threshold
    best: tuple[tuple[float, ...], Array] = (np.inf,), clusters.sums
    for next_join in chain(clusters.joins(), [-np.inf]):
        left, found = int((clusters.seconds > 0).sum()), int((clusters.seconds >= enough).sum())
        wanted = min(max(found, least), most)
        # The level whose count is nearest to the bounds wins, and then the one nearest to the threshold.
        rank = (left < least, abs(found - wanted), past or max(0.0, next_join - SAME_VOICE), left)
        if rank < best[0]:
            best = rank, clusters.sums[np.argsort(-clusters.seconds)[: min(wanted, left)]]
        past = max(past, SAME_VOICE - next_join)
    return unit(best[1])


def _pool(heard: Heard) -> _Clusters:
    """At most `_POOL` clusters, made a part at a time, so that the cost grows only as the audio does."""
    half = _POOL // 2
    pool = _Clusters(heard.vectors[:0], np.zeros(0, np.float32), np.zeros((0, 0), np.float32))
    for start in range(0, len(heard.vectors), half):
        if (before := len(pool.sums)) > half:
            for joined, similarity in enumerate(pool.joins()):
                if similarity < SAME_VOICE or before - joined == half:
                    break
            pool = pool.only(np.argsort(-pool.seconds)[:half])
        part = slice(start, start + half)
        seconds, windows = heard.seconds[part].astype(np.float32), heard.windows[part]
        together = np.pad(pool.together, (0, len(seconds)))
        together[-len(seconds) :, -len(seconds) :] = (windows[:, None] == windows) * seconds[:, None]
        sums = np.concatenate([pool.sums, heard.vectors[part] * seconds[:, None]])
        pool = _Clusters(sums, np.concatenate([pool.seconds, seconds]), together)
    return pool


def pair_off(alike: Array, least: Array | float) -> dict[int, int]:
    """Rows to columns, one to one and the most alike first, among pairs that are at least so alike."""
    pairs: dict[int, int] = {}
    rows, columns = np.nonzero(alike >= least)
    for place in np.argsort(-alike[rows, columns]):
        if rows[place] not in pairs and columns[place] not in pairs.values():
            pairs[int(rows[place])] = int(columns[place])
    return pairs
