"""Qwen3-TTS, as the GGUF files published for qwentts.cpp. A name with no suffix is Q8_0."""

from sayso_backend.store.catalogue import Entry, Source, Voice

_REPO = "Serveurperso/Qwen3-TTS-GGUF"
_MODELS = ("0.6b-base", "0.6b-customvoice", "1.7b-base", "1.7b-customvoice", "1.7b-voicedesign")
_TYPES = {"": "Q8_0", "-q4_k_m": "Q4_K_M", "-bf16": "BF16", "-f32": "F32"}

# Each speaker's own language, and the names of OpenAI's that it stands in for. All speak every language.
_SPEAKERS = {
    "serena": ("zh", "alloy marin sage"),
    "vivian": ("zh", "coral nova"),
    "uncle_fu": ("zh", "onyx"),
    "ryan": ("en", "ash ballad verse"),
    "aiden": ("en", "cedar echo fable"),
    "ono_anna": ("ja", ""),
    "sohee": ("ko", "shimmer"),
    "eric": ("zh", ""),
    "dylan": ("zh", ""),
}


def _file(name: str) -> Source:
    return Source(name, _REPO, name, as_is=True)


def _entry(model: str, suffix: str, kind: str) -> Entry:
    talker = _file(f"qwen-talker-{model}-{kind}.gguf")
    speakers = _SPEAKERS if model.endswith("customvoice") else {}
    return Entry(
        f"qwen3-tts-{model}{suffix}",
        "qwen3-tts",
        "Apache-2.0",
        talker,
        (_file(f"qwen-tokenizer-12hz-{kind}.gguf"),),
        voices={name: Voice(talker, language, name) for name, (language, _) in speakers.items()},
        stock_voices={stock: name for name, (_, stocks) in speakers.items() for stock in stocks.split()},
        lacks=() if model.endswith("base") else ("cloning",),
        languages=("de", "en", "es", "fr", "it", "ja", "ko", "pt", "ru", "zh"),
    )


ENTRIES = [_entry(model, suffix, kind) for model in _MODELS for suffix, kind in _TYPES.items()]
