"""From what several sequences feed, the arguments of the one graph that steps them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from sayso_backend.engine.cache.pool import AUDIO_PAGE, Batch, KVPool
from sayso_backend.engine.dtypes import Array
from sayso_backend.engine.kernels.cuda.nodes import reads_visible_rows
from sayso_backend.engine.kv_cache import bucket, mask_of
from sayso_backend.engine.powers import power_of_two_from

WIDEST = 64  # tokens, in a step of several sequences
_GPU_WIDTHS = (1, 4, 16, 32, 48)  # padding costs a GPU less than another graph does
_CPU_TILE = 64  # from this many queries, a CPU's attention is four times as fast
_LEAST_GATHERED = 1024  # rows
_CPU_PREFILL, _GPU_PREFILL = 64, 512  # tokens, of several prompts


@dataclass(frozen=True, eq=False)
class Step:
    """`function(graph, batch, *inputs)` gives outputs `[n, tokens]`, and sees no more of a `Batch` than that.

    Inputs have a row for each token. They are joined and padded along numpy's first axis, and then
    `prepare(positions, *inputs)` may make others of them, such as embeddings of ids.
    """

    function: Callable[..., Any]
    prepare: Callable[..., Sequence[Array]] = lambda positions, *inputs: inputs
    is_prefill: bool = False
    is_staged: bool = False  # `function` is a program for `run_stages`

    def most(self, on_cpu: bool) -> int:
        """Tokens in a batch of several sequences."""
        return WIDEST if not self.is_prefill else _CPU_PREFILL if on_cpu else _GPU_PREFILL


class Feed(NamedTuple):
    """One sequence's part of a step."""

    position: int  # of its first token
    rows: Array  # of all that it may attend to, ending with these tokens'
    audio_pages: Array
    heard: int
    state: Array  # its row, if the pool has state
    inputs: Sequence[Array]


def assemble(pool: KVPool, step: Step, feeds: Sequence[Feed], last_row: int = 0) -> tuple[Any, ...]:
    """Padding repeats the last token, and writes to the row that is nobody's. The mask reaches `last_row`."""
    counts = [len(feed.inputs[0]) for feed in feeds]
    total, each = sum(counts), counts[0] if pool.states.tensors else 1
    size = padded(pool, step, total // each) * each
    states = np.concatenate([feed.state for feed in feeds])
    last_row = max(last_row, int(np.concatenate([feed.rows for feed in feeds]).max()))
    window, state_window = pool.windows(last_row + 1, int(states.max(initial=0)) + 1)
    seen, columns = _gathered(pool, step, feeds, window)
    positions, rows = np.zeros(size, np.int32), np.zeros(size, np.int32)
    mask = pool.placement.device.host_array((size, window if seen is None else len(seen)), np.float16)
    mask.fill(-np.inf)
    end = 0
    for feed, count, own in zip(feeds, counts, columns, strict=True):
        start, end = end, end + count
        if count == 1:
            positions[start], rows[start], mask[start][own] = feed.position, feed.rows[-1], 0
        else:
            positions[start:end], rows[start:end] = (
                range(feed.position, feed.position + count),
                feed.rows[-count:],
            )
            mask[start:end, own] = _causal(count, len(feed.rows), pool.reach)
    positions[total:], mask[total:] = positions[total - 1], mask[total - 1]
    batch = Batch(pool, positions, rows, mask)
    if seen is not None:
        batch = batch._replace(seen=seen, capacity=pool.text.capacity)

    if pool.audio.tensors:
        batch = batch._replace(
            heard=np.repeat(_heard(pool, feeds, size), [*counts[:-1], counts[-1] + size - total], 0)
        )
    if pool.states.tensors:
        states = np.pad(states, (0, size // each - len(feeds)))
        batch = batch._replace(states=states, state_window=state_window)
    inputs = (
        _joined(pool, parts, size, total) if size > counts[0] else parts[0]
        for parts in zip(*(feed.inputs for feed in feeds), strict=True)
    )
    return batch, *step.prepare(positions, *inputs)


def example(pool: KVPool, step: Step, inputs: Sequence[Array]) -> tuple[Any, ...]:
    """As `assemble`, for the longest sequence, and before the pool has memory."""
    positions = np.zeros(count := len(inputs[0]), np.int32)
    batch = Batch(pool, positions, positions, np.empty((count, pool.text.least), np.float16))
    if pool.audio.tensors:
        batch = batch._replace(heard=np.zeros((count, pool.audio.least // AUDIO_PAGE), np.int32))
    if pool.states.tensors:
        batch = batch._replace(states=positions[:1], state_window=pool.states.least)
    return batch, *step.prepare(positions, *inputs)


def gpu_width(count: int) -> int:
    """The size to which a GPU's batch is padded."""
    return next((width for width in _GPU_WIDTHS if width >= count), bucket(count, WIDEST))


def padded(pool: KVPool, step: Step, count: int) -> int:
    if not pool.group.placement.device.is_cpu:
        if pool.states.tensors and count <= WIDEST // 2:  # a codec's time goes with its batch's size
            return power_of_two_from(count)
        return bucket(count, WIDEST if count <= 256 else 128) if step.is_prefill else gpu_width(count)
    if pool.audio.tensors and _CPU_TILE // 2 < count < _CPU_TILE:
        return _CPU_TILE
    return count if count <= 4 or pool.states.tensors else bucket(count, 4 if count <= 16 else 8)


def _joined(pool: KVPool, parts: Sequence[Array], size: int, total: int) -> Array:
    rows = pool.placement.device.host_array((size, *parts[0].shape[1:]), parts[0].dtype)
    np.concatenate(parts, out=rows[:total])
    rows[total:] = rows[total - 1]
    return rows


def _gathered(pool: KVPool, step: Step, feeds: Sequence[Feed], window: int) -> tuple[Array | None, list[Any]]:
    """The rows that attention is to copy out, if any; and each feed's columns of the mask.

    A few prompts among many sequences have many tokens, and see only a small part of the window.
    """
    if step.is_prefill and not pool.placement.device.is_cpu:
        ends = list(accumulate(len(feed.rows) for feed in feeds))
        if 2 * (size := max(_LEAST_GATHERED, power_of_two_from(ends[-1]))) <= window:
            seen = np.pad(np.concatenate([feed.rows for feed in feeds]), (0, size - ends[-1]))
            return seen, [slice(*span) for span in pairwise([0, *ends])]
    return None, [feed.rows for feed in feeds]


def _causal(count: int, length: int, reach: int | None) -> Array:
    """`(count, length)`, for the last of so many positions."""
    age = np.arange(length - count, length)[:, None] - np.arange(length)
    return mask_of((age >= 0) & (age < (reach or length)))


def _heard(pool: KVPool, feeds: Sequence[Feed], tokens: int) -> Array:
    """`(feeds, pages)`: the rows of each page that a feed sees."""
    window = pool.audio.window((max(int(feed.audio_pages[-1]) for feed in feeds) + 1) * AUDIO_PAGE)
    head_width = pool.audio.tensors[0].shape[0] // pool.audio.shape.heads
    if pool.group.has_cuda_kernels and reads_visible_rows(head_width, window, tokens):
        window = pool.audio.capacity  # which then costs little, and needs fewer graphs
    counts = np.zeros((len(feeds), window // AUDIO_PAGE), np.int32)
    for row, feed in zip(counts, feeds, strict=True):
        whole, rest = divmod(feed.heard, AUDIO_PAGE)
        row[feed.audio_pages[:whole]], row[feed.audio_pages[whole : whole + 1]] = AUDIO_PAGE, rest
    return counts
