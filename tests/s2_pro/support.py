"""Our side of the comparisons with the maker's code."""

from dataclasses import replace

import numpy as np

from sayso_backend.models.s2_pro.voices import Clone
from tests.s2_pro.cases import FRAMES, TEXT, long_codes, noise, sample
from tests.support.engines import PLAIN_STYLE, run

# Every so many values are recorded. The logit of the end is among them.
THINNING = {"first_logits": 8, "last_logits": 8, "latents": 4, "audio": 37}


def cloned(model, codes, transcript="What the sample says."):
    return replace(PLAIN_STYLE, encoding=model.formats.write(Clone(codes, transcript)))


async def speak(model, hold, text=TEXT, style=PLAIN_STYLE, *, frames=FRAMES, seed=0, given_noise=None):
    """One segment of at most so many frames: its prompt, codes, logits and audio."""
    (symbols,) = model.tokenize(text, style)
    take, steps = model.take(symbols, style, np.random.default_rng(seed)), []
    script, accept = take.script, take.script.accept
    script.limit, script.accept = frames, lambda outputs: steps.append(outputs) or accept(outputs)
    if given_noise is not None:
        script._noise = iter(given_noise)
    audio = np.concatenate([piece.samples async for piece in model.render(hold, take, hurry=True)])
    codes, first, last = map(np.concatenate, zip(*steps, strict=True))
    codes = codes[: len(audio) // 2048]
    return {
        "prompt_codes": script.rows,
        "codes": codes,
        "first_logits": first,
        "last_logits": last,
        "audio": audio,
    }


def spoken_stages(model, case, sample_codes, **engine):
    if case.greedy:
        model.config.sampling = replace(model.config.sampling, top_k=1)
    style = cloned(model, sample_codes, case.transcript) if case.transcript else PLAIN_STYLE
    stages = run(model, lambda hold: speak(model, hold, style=style, given_noise=noise()), **engine)
    return stages | {name: stages[name][..., ::step] for name, step in THINNING.items() if name in stages}


def codec_stages(model, **engine):
    async def work(hold):
        latents = await model.encoder.latents(hold, sample())
        async with hold.lease(model.decoder.pool, "decode") as lease, model.streamer.stream(lease) as stream:
            codes = long_codes()
            edges = [1, 2, 4, *range(8, len(codes), 8)]
            audio = np.concatenate([await stream.decode(chunk) for chunk in np.split(codes, edges)])
        stages = {
            "latents": latents,
            "codes": model.decoder.quantizer.encode(latents),
            "audio": audio.ravel(),
        }
        return {name: values[..., :: THINNING.get(name, 1)] for name, values in stages.items()}

    return run(model, work, **engine)
