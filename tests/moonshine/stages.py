"""Each stage's output for some samples, from the maker's code and from ours."""

from functools import partial

import numpy as np
import torch

from sayso_backend.capabilities import Task
from tests.support import engines
from tests.support.engines import distance

TOLERANCE = 2e-4  # in F32
run = partial(engines.run, threads=1)


def sound(samples, seed=0):
    """Tones and noise that change ten times a second, so that positions differ."""
    rng = np.random.default_rng(seed)
    pitch, level, noise = np.repeat(rng.uniform(0.1, 1, (3, samples // 1600 + 1)), 1600, axis=1)[:, :samples]
    return (0.1 * level * (np.sin(np.cumsum(pitch)) + noise * rng.normal(size=samples))).astype(np.float32)


@torch.no_grad()
def makers(model, samples, limit):
    """The stages, and up to `limit` greedy tokens without the end token."""
    encoder, decoder, config = model.model.encoder, model.model.decoder, model.config
    # As its processor does. Without a mask, the streaming encoder would drop its windows.
    missing = -len(samples) % 80 if config.model_type == "moonshine_streaming" else 0
    values, mask = (torch.tensor(np.pad(each, (0, missing)))[None] for each in (samples, [1] * len(samples)))
    written = model.generate(values, attention_mask=mask, max_new_tokens=limit, do_sample=False)[0].tolist()
    tokens = [token for token in written[1:] if token != config.eos_token_id]

    stages = {}

    def record(module, name, pick):
        return module.register_forward_hook(
            lambda *call: stages.update({name: pick(*call[1:])[0].numpy().copy()})
        )

    hooks = [
        record(encoder.layers[0].input_layernorm, "stem", lambda inputs, _: inputs[0]),
        record(decoder.layers[0].encoder_attn.k_proj, "encoder", lambda inputs, _: inputs[0]),
        record(model.proj_out, "logits", lambda _, output: output),
        record(encoder.embedder.comp, "features", lambda _, output: output[:, : len(samples) // 80])
        if hasattr(encoder, "embedder")
        else record(encoder.groupnorm, "features", lambda _, output: output.mT),
    ]
    model(values, attention_mask=mask, decoder_input_ids=torch.tensor([written[:-1]]))
    for hook in hooks:
        hook.remove()
    return stages, tokens


def ours(model, samples, forced):
    """The stages, with the decoder fed `forced` one by one; and the transcript."""
    encoder, decoder = model.encoder, model.decoder

    async def work(hold):
        heard = await model.listen(hold, samples)
        positions = len(heard.audio)
        async with hold.lease(encoder.group, "prefill") as lease:
            (stem,) = await lease.run(lambda _, features: encoder.stem(features), encoder.inputs(samples)[0])
        async with decoder.sequence(hold, 1 + len(forced), positions) as sequence:
            await decoder.hear(sequence, heard.audio)
            logits = [await decoder.predict(sequence, [token]) for token in (model.config.start, *forced)]
        stages = {
            "features": encoder.features(samples),
            "stem": stem[:positions],
            "encoder": heard.audio,
            "logits": np.concatenate(logits),
        }
        return stages, await model.write(hold, heard, Task(), None)

    return run(model, work)


def compare(model, reference, samples):
    """Each stage's relative error, our transcript, and the maker's tokens."""
    theirs, tokens = makers(reference, samples, model.config.token_limit(len(samples) / 16000))
    stages, transcript = ours(model, samples, tokens[: len(theirs["logits"]) - 1])
    return {name: distance(stages[name], theirs[name]) for name in stages}, transcript, tokens


def transcribe(model, samples, task=None):
    return run(model, lambda hold: listen_and_write(model, hold, samples, task or Task()))


async def listen_and_write(model, hold, samples, task):
    return await model.write(hold, await model.listen(hold, samples), task, None)
