"""OpenAI's Whisper checkpoints."""

from sayso_backend.store.catalogue import CHECKPOINT_FILES, Entry, Source

_SIZES = "tiny tiny.en base base.en small small.en medium medium.en large large-v2 large-v3 large-v3-turbo"
_VERIFIED = ("whisper-tiny", "whisper-base", "whisper-small")
_LANGUAGES = """af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha
    haw he hi hr ht hu hy id is it ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr
    ms mt my ne nl nn no oc pa pl ps pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg
    th tk tl tr tt uk ur uz vi yi yo zh"""


def _languages(name: str) -> tuple[str, ...]:
    if name.endswith(".en"):
        return ("en",)
    return (*_LANGUAGES.split(), *(["yue"] if "-v3" in name else []))


ENTRIES = [
    Entry(
        name,
        "whisper",
        "MIT" if name.endswith("turbo") else "Apache-2.0",
        Source(name, f"openai/{name}", files=CHECKPOINT_FILES),
        lacks=("translation",) if name.endswith((".en", "turbo")) else (),  # they were not trained for it
        untried=name not in _VERIFIED,
        languages=_languages(name),
    )
    for name in (f"whisper-{size}" for size in _SIZES.split())
]
