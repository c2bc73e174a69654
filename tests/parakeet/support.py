import numpy as np

from sayso_backend.capabilities import Task
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.files.header import TextList
from sayso_backend.engine.model_file import FORMAT_KEY, ModelFile
from sayso_backend.engine.writer import Writer
from tests.support.engines import run

# Unlike the defaults in every way that the published models differ from one another.
VERSION_3 = {"num_mel_bins": 128, "attention_bias": False, "convolution_bias": False, "scale_input": False}


def sound(frames, extra=77):
    """Noise whose colour and loudness keep changing, so that positions differ."""
    rng, count = np.random.default_rng(frames), frames * 160 + extra
    pitch, loudness = (np.repeat(rng.random(count // 900 + 1), 900)[:count] for _ in range(2))
    tone = np.sin(np.cumsum(pitch**2 * 3))
    return ((tone + rng.standard_normal(count) * 0.3) * loudness**2 * 0.3).astype(np.float32)


def transcribe(model, samples, device="cpu", **task):
    async def work(hold):
        return await model.write(hold, await model.listen(hold, samples), Task(**task), None)

    return run(model, work, device, threads=1)


def rewritten(path, target, metadata=(), dtype=lambda name, width: DType.F32):
    """A copy of a file, with other metadata or weight types."""
    file, writer = ModelFile(path), Writer(target, "parakeet")
    for key, value in (file.header.metadata | dict(metadata)).items():
        if key not in (FORMAT_KEY, "general.architecture") and value is not None:
            value = value.read() if isinstance(value, TextList) else value
            writer.set(key, np.int32(value) if "_context_" in key and isinstance(value, int) else value)
    for name, tensor in file.tensors.items():
        writer.add(name, file.rows(tensor).reshape(tensor.shape[::-1]), dtype(name, tensor.shape[0]))
    writer.close()
    return target


def with_local_attention(path, target, reach):
    return rewritten(
        path, target, {f"stt.parakeet.encoder.att_context_{side}": reach for side in ("left", "right")}
    )
