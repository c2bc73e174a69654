"""The model registry, as ListModels reports it."""

from sayso_backend.store.catalogue import OPENAI_VOICES, Entry
from sayso_backend.store.registry import ModelRegistry
from sayso_proto.v1 import speech_pb2 as pb


def list_models(registry: ModelRegistry) -> list[pb.Model]:
    return [_model(registry, entry) for entry in registry.entries.values()]


def _model(registry: ModelRegistry, entry: Entry) -> pb.Model:
    model = pb.Model(
        name=entry.name, license=entry.license, downloaded=registry.has(*registry.choose(entry.name).sources)
    )
    model.languages.extend(registry.languages(entry))
    if family := registry.family(entry):
        model.family, model.level = family.architecture, registry.level(entry)
    model.capabilities.extend(
        getattr(pb, f"CAPABILITY_{ability.upper()}") for ability in registry.abilities(entry)
    )
    if pb.CAPABILITY_SYNTHESIS in model.capabilities:
        for name in (*OPENAI_VOICES, *entry.voices):
            voice = entry.voices.get(entry.stock_voices.get(name, name))
            downloaded = (
                registry.has(*registry.choose(entry.name, name).sources) if voice else model.downloaded
            )
            model.voices.add(name=name, language=voice.language if voice else "", downloaded=downloaded)
    return model
