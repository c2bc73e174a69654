"""Japanese and Chinese, by the maker's own code. Their dictionaries are large, so each is an extra."""

import functools
import importlib.util
import logging
import re
import warnings
from collections.abc import Callable

from sayso_backend.errors import InvalidRequest
from sayso_backend.text.languages import language_name
from sayso_backend.text.phonemes import NOT_TEXT
from sayso_backend.text.scripts import romanized

# What each extra installs.
PACKAGES = {
    "ja": ("misaki", "fugashi", "unidic_lite", "jaconv", "mojimoji"),
    "zh": ("misaki", "cn2an", "jieba", "ordered_set", "pypinyin"),
}
_LATIN = re.compile(r"([A-Za-zÀ-ÖØ-öø-ɏ]+(?:[ '.-][A-Za-zÀ-ÖØ-öø-ɏ]+)*)")
_LONG_NUMBER = re.compile(r"\d{10,}")  # beyond what the maker's code can name


def require(language: str, param: str) -> None:
    if not all(map(importlib.util.find_spec, PACKAGES[language])):
        raise InvalidRequest(
            f"kokoro needs a dictionary for {language_name(language)}: install Sayso's `{language}` extra "
            f"(pip install '.[{language}]')",
            param=param,
        )


def read(text: str, language: str, english: Callable[[str], str]) -> str:
    """The maker's code would pass Latin letters on as if they were phonemes, so `english` reads those."""
    text = re.sub(r"\d", lambda digit: str(int(digit[0])), NOT_TEXT.sub(" ", romanized(text, language)))
    text = _LONG_NUMBER.sub(lambda match: " ".join(match[0]), text)
    sounds = [
        english(part) if number % 2 else _reader(language)(part)[0]
        for number, part in enumerate(_LATIN.split(text))
        if part.strip()
    ]
    return re.sub(r" (?=[,.!?;:])", "", " ".join(" ".join(sounds).split()))


@functools.cache
def _reader(language: str) -> Callable[[str], tuple[str, None]]:
    reader: Callable[[str], tuple[str, None]]
    if language == "ja":
        from misaki.cutlet import Cutlet

        reader = Cutlet()
    else:
        with warnings.catch_warnings(action="ignore"):  # jieba's, about its own imports
            from misaki.zh import ZHG2P
        logging.getLogger("jieba").setLevel(logging.WARNING)
        reader = ZHG2P()
    return reader
