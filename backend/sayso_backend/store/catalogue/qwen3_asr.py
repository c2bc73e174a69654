"""Qwen3-ASR, as the GGUF files published for transcribe.cpp. A name with no suffix is Q8_0."""

from sayso_backend.store.catalogue import Entry, Source

_LANGUAGES = "ar cs da de el en es fa fi fr hi hu id it ja ko mk ms nl pl pt ro ru sv th tl tr vi yue zh"


def _entry(model: str, kind: str) -> Entry:
    name, file = model if kind == "Q8_0" else f"{model}-{kind}", f"{model}-{kind}.gguf"
    source = Source(file, f"handy-computer/{model}-gguf", file, as_is=True)
    return Entry(name.lower(), "qwen3_asr", "Apache-2.0", source, languages=tuple(_LANGUAGES.split()))


ENTRIES = [
    _entry(f"Qwen3-ASR-{size}", kind)
    for size in ("0.6B", "1.7B")
    for kind in ("Q8_0", "BF16", "F16", "Q6_K", "Q5_K_M", "Q4_K_M")
]
