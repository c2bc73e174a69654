"""Parakeet, as the GGUF files published for transcribe.cpp. A name with no suffix is Q8_0.

The two that were verified are instead made from NVIDIA's own checkpoints, as they were then.
"""

from sayso_backend.store.catalogue import CHECKPOINT_FILES, Entry, Source

_CONVERTED = ("tdt-0.6b-v3", "ctc-0.6b")
_PUBLISHED = (
    "tdt-0.6b-v2 tdt-1.1b tdt_ctc-110m tdt_ctc-1.1b rnnt-0.6b rnnt-1.1b ctc-1.1b primeline unified-en-0.6b"
)
_EUROPEAN = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"


def _entries(model: str) -> list[Entry]:
    name = f"parakeet-{model}"

    def published(kind: str) -> Source:
        file = f"{name}-{kind}.gguf"
        return Source(file, f"handy-computer/{name}-gguf", file, as_is=True)

    sources = {name: published("Q8_0")}
    if model in _CONVERTED:
        sources = {
            name: Source(name, f"nvidia/{name}", files=CHECKPOINT_FILES),
            f"{name}-q8_0": sources[name],
        }
    sources[f"{name}-q4_k_m"] = published("Q4_K_M")
    terms = "NVIDIA Open Model License" if model.startswith("unified") else "CC-BY-4.0"
    languages = tuple(_EUROPEAN.split()) if model in ("tdt-0.6b-v3", "primeline") else ("en",)
    return [
        Entry(each, "parakeet", terms, source, untried=source.as_is, languages=languages)
        for each, source in sources.items()
    ]


ENTRIES = [entry for model in (*_CONVERTED, *_PUBLISHED.split()) for entry in _entries(model)]
