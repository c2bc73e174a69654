"""The English dictionaries that Kokoro was trained with, from its maker's package, misaki.

They are sorted JSON with one entry a line, so they are searched where they lie. Parsed, they would take
more memory than the model's text side.
"""

import bisect
import functools
import importlib.util
import json
import mmap
from pathlib import Path

# A word's phonemes by its part of speech, with "DEFAULT" for any other and "None" for before a pause.
# A value of None says to spell the word out.
Entry = dict[str, str | None]

_ENTRY = b'\n  "'
_LONGEST_ENTRY_BYTES = 1000


@functools.cache
def folder() -> Path | None:
    """None where misaki cannot be installed, which is on Python 3.13 and later."""
    package = importlib.util.find_spec("misaki")
    return Path(package.origin).with_name("data") if package and package.origin else None


@functools.lru_cache(maxsize=2048)
def look_up(word: str, accent: str) -> Entry | None:
    """`accent` is "us" or "gb". A capital at the start makes no difference, unless both forms are listed."""
    forms = [word]
    if len(word) > 1 and (word.islower() or word == word.capitalize()):
        forms.append(word.capitalize() if word.islower() else word.lower())
    for grade in ("gold", "silver"):
        for form in forms:
            if entry := _find(_mapped(f"{accent}_{grade}.json"), form.encode()):
                return entry
    return None


def _find(data: mmap.mmap, word: bytes) -> Entry | None:
    def key_before(place: int) -> bytes:
        start = data.rfind(_ENTRY, 0, place) + len(_ENTRY)
        return data[start : data.find(b'"', start)] if start >= len(_ENTRY) else b""

    place = bisect.bisect_left(range(len(data)), word, key=key_before)
    if key_before(place) != word:
        return None
    start = place + len(word) + len(b'": ')
    value, _ = json.JSONDecoder().raw_decode(
        data[start : start + _LONGEST_ENTRY_BYTES].decode(errors="ignore")
    )
    return value if isinstance(value, dict) else {"DEFAULT": value}


@functools.cache
def _mapped(name: str) -> mmap.mmap:
    data = folder()
    assert data
    with (data / name).open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
