"""Getting a pinned model ready, so that its first request is no slower than later ones."""

import asyncio
import gc
from contextlib import aclosing, suppress
from typing import Any

import numpy as np

from sayso_backend.capabilities import Model, Recognizer, Style, Synthesizer, Task
from sayso_backend.capabilities.model import WarmsUp
from sayso_backend.capabilities.synthesis import Abreast
from sayso_backend.engine.leases import Hold
from sayso_backend.errors import SaysoError

_SAMPLE_TEXT = "The ferry leaves at 9:30, and costs $5."
_CLIP_SECONDS, _GPU_LENGTHS = 2, 15
# Windows at once, which are padded to each width of an encoder's batch and of a decoder's.
_GPU_BATCHES, _MOST_HEARD = (1, 2, 3, 7, 15, 31, 63), 15


async def warm_up(hold: Hold, model: Model, style: Style) -> None:
    """Load its weights, and build its graphs and the device's kernels. `style` is for a synthesiser."""
    await hold.load(model.groups)
    if isinstance(model, Synthesizer):
        _read_aloud(model, style)
    if isinstance(model, WarmsUp):
        await model.warm_up(hold)
    elif isinstance(model, Recognizer):
        await _recognise_silence(hold, model)
    elif isinstance(model, Synthesizer):
        symbols = [index % model.symbol_count for index in range(min(16, model.max_symbols))]
        draft = await model.draft(hold, symbols, style, np.random.default_rng(0))
        async with aclosing(model.render(hold, draft, hurry=True)) as pieces:
            async for _ in pieces:
                pass
        for part in model.batching if isinstance(model, Abreast) else ():
            if not part.group.placement.device.is_cpu:
                async with hold.lease(part.group, "prefill") as lease:
                    await part.warm_up(lease)
    hold.engine.shrink_idle()
    gc.freeze()  # as `tidy` does, which a first request may forestall


def _read_aloud(model: Synthesizer[Any], style: Style) -> None:
    """The rules of written English and a voice's lexicon are loaded by their first use."""
    from sayso_backend.pipelines import reading, synthesis  # noqa: F401
    from sayso_backend.text.sentences import read

    list(read(_SAMPLE_TEXT, language="en", pronunciations={}))
    with suppress(SaysoError):  # a request can be told what this voice lacks
        model.tokenize(_SAMPLE_TEXT, style)


async def _recognise_silence(hold: Hold, model: Recognizer[Any]) -> None:
    """On a GPU, at each length and in batches of each width. A CPU's graphs are quick to build."""
    on_cpu = hold.engine.device.is_cpu
    samples = np.zeros(
        int((_CLIP_SECONDS if on_cpu else model.window_seconds) * model.sample_rate), np.float32
    )
    for share in range(1, 1 if on_cpu else _GPU_LENGTHS):
        await model.listen(hold, samples[: len(samples) * share // _GPU_LENGTHS])
    task = Task(tuple(model.languages)[:1], tentative=True)
    for count in [1] if on_cpu or not hold.fits(model.groups) else _GPU_BATCHES:
        if count <= hold.places():
            heard, *_ = await asyncio.gather(
                *(model.listen(hold, samples) for _ in range(min(count, _MOST_HEARD)))
            )
            await asyncio.gather(*(model.write(hold, heard, task, None) for _ in range(count)))
