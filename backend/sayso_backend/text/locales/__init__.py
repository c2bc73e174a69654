"""Each language's data for the rules in `written`. A language's module is loaded when it is first spoken."""

import functools
import importlib
import re
from dataclasses import replace
from typing import Any

from sayso_backend.text.locales.schema import Locale, Stops, word_set

LANGUAGES = ("de", "en", "es", "fr", "it", "pt")

_DOTTED_ORDINALS = word_set("cs da et fi hr hu is lv nb no pl sk sl sr tr")
# The commonest abbreviations of the other European languages.
_ABBREVIATIONS = word_set(
    "av ca cf dhr dr dra fr hr ing mevr mr mrs np nr prof sr sra st str tel ul ул им см стр"
)


def subtags(language: str) -> tuple[str, str]:
    """The language and region of a tag such as "en", "pt_BR" or "en-gb-scotland"."""
    primary, region, *_ = [*re.split(r"[-_]", language.strip(), maxsplit=2), ""]
    return primary.lower(), region.upper()


def locale(language: str) -> Locale | None:
    primary, region = subtags(language)
    if primary not in LANGUAGES:
        return None
    general: Locale = importlib.import_module(f"{__name__}.{primary}").LOCALE
    regions = next((regions for regions in general.regions if region in regions.split()), None)
    return _regional(general, regions) if regions else general


@functools.cache
def _regional(general: Locale, regions: str) -> Locale:
    changes: Any = general.regions[regions]
    return replace(general, **changes)


@functools.lru_cache(maxsize=64)
def stops(language: str) -> Stops:
    data = locale(language)
    if not data:
        return Stops(
            never_last=_cased(_ABBREVIATIONS), dotted_ordinals=subtags(language)[0] in _DOTTED_ORDINALS
        )
    # Each dotted part of "p. ej." counts, and so does a short month: "Jan. 5".
    parts = {part for key in (*data.abbreviations, *data.linking) for part in (key, *re.split("[. ]", key))}
    short = (data.months.keys() | data.weekdays.keys() | data.scales.keys()) - {
        *data.months.values(),
        *data.weekdays.values(),
    }
    return replace(
        data.stops,
        never_last=_cased({*data.titles, *data.linking}),
        maybe_last=_cased(parts | {key for key in short if len(key) < 5}) | data.stops.maybe_last,
        before_numbers={key.lower() for key in data.before_numbers},
    )


def _cased(words: set[str] | frozenset[str]) -> set[str]:
    return {*words, *(word[:1].upper() + word[1:] for word in words)}
