"""Our side of the comparisons with the maker's code."""

from dataclasses import replace

import numpy as np

from sayso_backend.capabilities import Style
from sayso_backend.engine.ops.sampling import Sampler
from sayso_backend.engine.writer import Precision
from sayso_backend.models.qwen3_tts.convert import convert
from sayso_backend.models.qwen3_tts.encoder import whole_sequence
from sayso_backend.models.qwen3_tts.encoding import Clone
from tests.qwen3_tts.cases import FRAMES, TRANSCRIPT, sample
from tests.qwen3_tts.checkpoint import TINY, write_checkpoint
from tests.support.engines import distance, open_model, run

TOLERANCE = 2e-4  # of relative error, in F32


def make_model(folder, sizes=TINY, kind="base", weight_type="f32", **options):
    convert(
        write_checkpoint(folder, sizes, kind, **options), folder / "model.gguf", Precision.named(weight_type)
    )
    return folder / "model.gguf"


def open_greedy(path, **options):
    model = open_model(path, **options)
    model.config.first_sampler = model.talker.predictor.sampler = Sampler(1.0, 1)
    model.config.most_frames = FRAMES
    return model


async def speak(model, hold, text, style, seed=0, hurry=True):
    """One segment: its pieces of speech, and each step's codes and first-code logits."""
    (symbols,) = model.tokenize(text, style)
    steps = []
    original = model.streamer.draft

    async def watched(hold, take):
        accept = type(take.script).accept
        take.script.accept = lambda outputs: steps.append(outputs) or accept(take.script, outputs)
        return await original(hold, take)

    model.streamer.draft = watched
    try:
        take = await model.draft(hold, symbols, style, np.random.default_rng(seed))
    finally:
        del model.streamer.draft
    pieces = [piece async for piece in model.render(hold, take, hurry=hurry)]
    codes, _, logits = map(np.concatenate, zip(*steps, strict=True))
    audio = np.concatenate([piece.samples for piece in pieces])
    return {
        "take": take,
        "pieces": pieces,
        "codes": codes[: len(audio) // 1920],
        "logits": logits,
        "audio": audio,
    }


def our_stages(model, case, samples=None, transcript=TRANSCRIPT, **engine):
    """Under the names that `record` gives them."""
    samples = sample() if samples is None else samples

    async def work(hold):
        stages, talker = {}, model.talker
        style = Style(case.speaker, case.language, case.instructions, 1.0)
        if case.clone:
            encoding = await model.encode_voice(hold, samples, transcript if case.clone == "context" else "")
            style = replace(style, encoding=encoding)
        if case.clone == "context":
            clone = Clone.from_bytes(encoding, model.fingerprint, model.config)
            async with hold.lease(model.encoder.pool, "prefill") as lease:
                features = await model.encoder.features(lease, samples)
                latents, *_ = await lease.run(
                    model.encoder.quantize, features, *whole_sequence(len(features))
                )
            stages = {"features": features, "latents": latents, "sample_codes": clone.codes}
            stages["embedding"] = clone.embedding
        spoken = await speak(model, hold, case.text, style)
        script = spoken["take"].script
        async with hold.lease(talker.group, "prefill") as lease:
            (stages["prompt"],) = await lease.run(talker.embed, *script.prompt(0, len(script.keys)))
        stages |= {"codes": spoken["codes"], "logits": spoken["logits"][:FRAMES, ::48]}
        return stages | {"audio": spoken["audio"][::31]}

    return run(model, work, **engine)


def disagreements(ours, recorded, prefix, tolerance=TOLERANCE):
    """The stages that differ, each with its error. Codes must be the same."""
    errors = {}
    for stage, values in ours.items():
        theirs = recorded[f"{prefix}.{stage}"]
        if values.shape != theirs.shape:
            errors[stage] = np.inf
        elif (error := distance(values, theirs)) > (0 if stage.endswith("codes") else tolerance):
            errors[stage] = error
    return errors
