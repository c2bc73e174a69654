"""Lists of models and voices, in the shapes that clients read."""

from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, Request

from sayso_common.choices import choices
from sayso_gateway.context import Context
from sayso_gateway.errors import ApiError
from sayso_gateway.routes.voices import describe
from sayso_gateway.threads import off_loop
from sayso_proto.v1 import speech_pb2 as pb

router = APIRouter(tags=["Models and voices"])

Json = dict[str, Any]


async def _models(request: Request) -> dict[str, pb.Model]:
    """Every name that a request may use: the backend's own, then its aliases, with installed ones first."""
    context = Context.of(request)
    served = {model.name: model for model in await context.backends.pools.models()}
    names = [name for name in (*served, *context.settings.aliases) if context.model(name) in served]
    names.sort(key=lambda name: not _is_installed(served[context.model(name)]))
    return {name: served[context.model(name)] for name in names}


def _is_installed(model: pb.Model) -> bool:
    return model.downloaded or any(voice.downloaded for voice in model.voices)


async def _model(request: Request, name: str) -> pb.Model:
    models = await _models(request)
    if name not in models:
        message = f"There is no model {name[:100]!r}. Choose from: {choices(name, models)}."
        raise ApiError(404, message, code="model_not_found", param="model")
    return models[name]


def _describe(name: str, model: pb.Model) -> Json:
    known = {number: label.removeprefix("CAPABILITY_").lower() for label, number in pb.Capability.items()}
    return {
        "id": name,
        "object": "model",
        "created": 0,
        "owned_by": "sayso",
        "alias_of": None if name == model.name else model.name,
        "family": model.family,
        "capabilities": [known[number] for number in model.capabilities if number in known],
        "level": model.level,
        "license": model.license,
        "languages": list(model.languages),
        "downloaded": model.downloaded,
    }


def _voice(voice: pb.Voice) -> Json:
    return {"id": voice.name, "name": voice.name, "language": voice.language, "downloaded": voice.downloaded}


def _installed_first(voices: Iterable[Json]) -> list[Json]:
    return sorted(voices, key=lambda voice: not voice["downloaded"])


@router.get("/v1/models")
async def list_models(request: Request) -> Json:
    """Every model and alias."""
    return {"object": "list", "data": [_describe(*entry) for entry in (await _models(request)).items()]}


@router.get("/v1/models/{name:path}")
async def get_model(request: Request, name: str) -> Json:
    """One model, with its voices."""
    model = await _model(request, name)
    return {**_describe(name, model), "voices": _installed_first(map(_voice, model.voices))}


@router.get("/v1/audio/models")
async def list_speech_models(request: Request) -> Json:
    """The models that speak. Needs no key."""
    models = await _models(request)
    speaking = (name for name, model in models.items() if pb.CAPABILITY_SYNTHESIS in model.capabilities)
    return {"models": [{"id": name, "name": name} for name in speaking]}


@router.get("/v1/audio/voices")
async def list_voices(request: Request, model: str = "") -> Json:
    """The voices of one model, or of all. Needs no key, but shows stored voices only with one."""
    models = [await _model(request, model)] if model else (await _models(request)).values()
    voices: dict[str, Json] = {}
    for owner in {owner.name: owner for owner in models}.values():
        for voice in owner.voices:
            voices.setdefault(voice.name, {**_voice(voice), "models": []})["models"].append(owner.name)
    cloners = list(dict.fromkeys(each.name for each in models if pb.CAPABILITY_CLONING in each.capabilities))
    for stored in await off_loop(Context.of(request).voices.all) if request.state.authorized else ():
        able = [name for name in cloners if stored.only_model in ("", name)]
        if able or not model:
            voices[stored.id] = {**describe(stored), "language": "", "downloaded": True, "models": able}
    return {"voices": _installed_first(voices.values())}
