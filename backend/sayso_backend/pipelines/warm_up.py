"""Getting a pinned model ready, so that its first request is no slower than later ones."""

from contextlib import aclosing

import numpy as np

from sayso_backend.capabilities import Model, Recognizer, Style, Synthesizer, Task
from sayso_backend.capabilities.model import WarmsUp
from sayso_backend.engine.leases import Hold

_CLIP_SECONDS = 2


async def warm_up(hold: Hold, model: Model, style: Style) -> None:
    """Load its weights, and build its graphs and the device's kernels. `style` is for a synthesiser."""
    await hold.load(model.groups)
    if isinstance(model, WarmsUp):
        await model.warm_up(hold)
    elif isinstance(model, Recognizer):
        seconds = _CLIP_SECONDS if hold.engine.device.is_cpu else model.window_seconds
        heard = await model.listen(hold, np.zeros(int(seconds * model.sample_rate), np.float32))
        await model.write(hold, heard, Task(tuple(model.languages)[:1], tentative=True), None)
    elif isinstance(model, Synthesizer):
        symbols = [index % model.symbol_count for index in range(min(16, model.max_symbols))]
        draft = await model.draft(hold, symbols, style, np.random.default_rng(0))
        async with aclosing(model.render(hold, draft, hurry=True)) as pieces:
            async for _ in pieces:
                pass
    hold.engine.shrink_idle()
