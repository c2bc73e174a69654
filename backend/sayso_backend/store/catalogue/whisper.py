"""OpenAI's Whisper checkpoints."""

from sayso_backend.store.catalogue import CHECKPOINT_FILES, Entry, Source

_SIZES = "tiny tiny.en base base.en small small.en medium medium.en large large-v2 large-v3 large-v3-turbo"
_VERIFIED = ("whisper-tiny", "whisper-base", "whisper-small")

ENTRIES = [
    Entry(
        name,
        "whisper",
        "MIT" if name.endswith("turbo") else "Apache-2.0",
        Source(name, f"openai/{name}", files=CHECKPOINT_FILES),
        lacks=("translation",) if name.endswith((".en", "turbo")) else (),  # they were not trained for it
        untried=name not in _VERIFIED,
    )
    for name in (f"whisper-{size}" for size in _SIZES.split())
]
