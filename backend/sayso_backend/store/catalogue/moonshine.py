"""Moonshine and Moonshine Streaming, as the GGUF files published for transcribe.cpp. No suffix is Q8_0."""

from sayso_backend.store.catalogue import Entry, Source

_ENGLISH = ("tiny", "base", "streaming-tiny", "streaming-small", "streaming-medium")
_OTHERS = [f"{size}-{code}" for size in ("tiny", "base") for code in ("ar", "ja", "ko", "uk", "vi", "zh")]
# The maker's terms for models other than English, although the GGUF files' cards say MIT for these too.
_COMMUNITY = "Moonshine Community License (non-commercial)"


def _entry(variant: str, kind: str, license: str) -> Entry:
    model = f"moonshine-{variant}"
    file = f"{model}-{kind}.gguf"
    return Entry(
        model if kind == "Q8_0" else f"{model}-{kind.lower()}",
        "moonshine_streaming" if variant.startswith("streaming") else "moonshine",
        license,
        Source(file, f"handy-computer/{model}-gguf", file, as_is=True),
        languages=("en" if variant in _ENGLISH else variant.rpartition("-")[2],),
    )


ENTRIES = [
    *(_entry(variant, kind, "MIT") for variant in _ENGLISH for kind in ("Q8_0", "F16", "F32")),
    *(_entry(variant, "Q8_0", _COMMUNITY) for variant in _OTHERS),
]
