"""What the server offers, as Wyoming describes it."""

from importlib.metadata import version
from typing import Any

from wyoming.info import AsrModel, AsrProgram, Attribution, Info, TtsProgram, TtsVoice

from sayso_gateway.context import Context
from sayso_gateway.threads import off_loop
from sayso_proto.v1 import speech_pb2 as pb

# The aliases whose models serve a client that names none.
SPEAKER, RECOGNISER = "tts-1", "whisper-1"


async def describe(context: Context) -> Info:
    """The default models first, then those that are downloaded. Home Assistant reads only one program."""
    defaults = [context.model(alias) for alias in (SPEAKER, RECOGNISER, "tts-1-hd")]
    served = sorted(await context.backends.pools.models(), key=lambda model: model.name not in defaults[:2])
    stored = await off_loop(context.voices.all)
    voices, recognisers = [], []
    for model in (each for each in served if each.downloaded or each.name in defaults):
        languages = list(model.languages) or ["en"]
        if pb.CAPABILITY_TRANSCRIPTION in model.capabilities:
            recognisers.append(AsrModel(**_artifact(model.name, model.name), languages=languages))
        offered = [
            (each.name, each.name, [each.language] if each.language else languages) for each in model.voices
        ]
        if pb.CAPABILITY_CLONING in model.capabilities:
            offered += [
                (each.id, each.name, languages) for each in stored if each.only_model in ("", model.name)
            ]
        prefix = "" if model.name == defaults[0] else f"{model.name}/"
        voices += [
            TtsVoice(**_artifact(prefix + name, f"{label} ({model.name})"), languages=spoken)
            for name, label, spoken in offered
        ]
    program = _artifact("Sayso", "A self-hosted speech server")
    return Info(
        asr=[AsrProgram(**program, models=recognisers, supports_transcript_streaming=True)]
        if recognisers
        else [],
        tts=[TtsProgram(**program, voices=voices, supports_synthesize_streaming=True)] if voices else [],
    )


def _artifact(name: str, description: str) -> dict[str, Any]:
    """Everything counts as installed, because it downloads on first use and clients hide the rest."""
    attribution = Attribution(name="Sayso", url="")
    return {
        "name": name,
        "description": description,
        "attribution": attribution,
        "installed": True,
        "version": version("sayso"),
    }
