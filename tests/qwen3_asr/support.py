import numpy as np

from sayso_backend.capabilities import Task
from sayso_backend.store.pull import convert
from tests.support.engines import run

RATE = 2


def converted(folder, weight_type="f32"):
    convert(folder, path := folder / f"{weight_type}.gguf", weight_type)
    return path


def sound(seconds, seed=0):
    """Tones of random pitch and loudness in faint noise, so that no two frames are alike."""
    rng, count = np.random.default_rng(seed), round(seconds * 16000)
    pitch, loudness = np.repeat(rng.uniform(0.02, 1, (2, count // 800 + 1)), 800, axis=1)[:, :count]
    return (0.4 * loudness * np.sin(np.cumsum(2 * pitch)) + rng.normal(0, 0.01, count)).astype(np.float32)


def transcribe(model, samples, **task):
    async def work(hold):
        return await model.write(hold, await model.listen(hold, samples), Task(**task), None)

    return run(model, work)


def text_of(transcript):
    return "".join(segment.text for segment in transcript.segments)
