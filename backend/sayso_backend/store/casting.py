"""Which of the catalogue's voices suit a language."""

from collections.abc import Iterable

from sayso_backend.store.catalogue import OPENAI_VOICES, Entry, catalogue
from sayso_backend.text.languages import language_code

# The families whose voices each have one language, each with the voices to try first in theirs.
_FAVOURITES = {
    "kokoro": "af_heart am_michael bf_emma bm_george jf_alpha zf_xiaoxiao zm_yunxi",
    "piper": """de_DE-thorsten-medium en_GB-cori-high en_GB-alan-medium en_US-ljspeech-medium
        en_US-john-medium es_ES-davefx-medium es_MX-claude-high fr_FR-siwis-medium fr_FR-tom-medium
        it_IT-paola-medium nl_NL-pim-medium no_NO-talesyntese-medium pl_PL-gosia-medium pl_PL-darkman-medium
        pt_BR-faber-medium ru_RU-irina-medium ru_RU-dmitri-medium sv_SE-nst-medium""",
}
_MEN = ("ash", "ballad", "cedar", "echo", "fable", "onyx", "verse")  # of OpenAI's voices
# Piper publishes no speaker's sex. These are the favourites of languages that have one of each.
_PIPER_MEN = ("alan", "john", "tom", "darkman", "dmitri")


def is_stock(voice: str) -> bool:
    """Whether it is one of OpenAI's names, which an empty one stands for too."""
    return voice.strip().lower() in ("", *OPENAI_VOICES)


def casts_by_language(entry: Entry) -> bool:
    return entry.architecture in _FAVOURITES


def own_name(entry: Entry, voice: str) -> str:
    voice = voice.strip() or OPENAI_VOICES[0]
    return entry.stock_voices.get(voice.lower(), voice)


def region(language: str) -> str:
    return language.strip().lower().replace("_", "-").partition("-")[2]


def fitting_voices(entry: Entry, language: str, stock: str = "") -> list[str]:
    """Those of the language, best first: by region, then the favourites, then by the sex of `stock`.

    The voice that `stock` usually stands for comes first of its region.
    """
    code, favourites = language_code(language), _FAVOURITES[entry.architecture].split()
    usual, is_man = own_name(entry, stock), stock.strip().lower() in _MEN

    def rank(name: str) -> tuple[bool, ...]:
        in_region = bool(region(language)) and region(entry.voices[name].language) == region(language)
        same_sex, is_favourite = _is_man(name) == is_man, name in favourites
        merits = (same_sex, is_favourite) if entry.voices[name].data else (is_favourite, same_sex)
        return in_region, name == usual, *merits

    names = (name for name, voice in entry.voices.items() if language_code(voice.language) == code)
    return sorted(names, key=rank, reverse=True)


def advice(language: str, model: str, *, has_failed: bool = False) -> str:
    """A sentence that names a voice for the language: of `model`, if it has one and has not failed."""
    entries: Iterable[Entry] = filter(casts_by_language, catalogue())
    for entry in sorted(entries, key=lambda entry: entry.name != model):
        if not (has_failed and entry.name == model) and (names := fitting_voices(entry, language)):
            return f"Ask for the voice {names[0]} of the model {entry.name}."
    return ""


def _is_man(name: str) -> bool:
    """A Kokoro voice's name gives its sex in its second letter."""
    return name.split("-")[1] in _PIPER_MEN if "-" in name else name[1] == "m"
