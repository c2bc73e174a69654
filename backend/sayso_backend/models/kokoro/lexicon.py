"""The English dictionaries that Kokoro was trained with, from its maker's package, misaki.

They are sorted JSON with one entry a line, so they are searched where they lie. Parsed, they would take
tens of megabytes.
"""

import bisect
import functools
import importlib.util
import json
from pathlib import Path

# A word's phonemes by its part of speech, with "DEFAULT" for any other and "None" for before a pause.
# A value of None says to spell the word out.
Entry = dict[str, str | None]

_ENTRY = b'\n  "'
_BLOCK_BYTES = 8192


@functools.cache
def folder() -> Path | None:
    """None where misaki cannot be installed, which is on Python 3.13 and later."""
    package = importlib.util.find_spec("misaki")
    return Path(package.origin).with_name("data") if package and package.origin else None


@functools.lru_cache(maxsize=2048)
def look_up(word: str, accent: str) -> Entry | None:
    """`accent` is "us" or "gb". A capital at the start makes no difference, unless both forms are listed."""
    data, forms = folder(), [word]
    assert data
    if len(word) > 1 and (word.islower() or word == word.capitalize()):
        forms.append(word.capitalize() if word.islower() else word.lower())
    for grade in ("gold", "silver"):
        for form in forms:
            if entry := _find(data / f"{accent}_{grade}.json", form.encode()):
                return entry
    return None


def _find(path: Path, word: bytes) -> Entry | None:
    block = max(bisect.bisect_right(_first_words(path), word) - 1, 0)
    with path.open("rb", buffering=0) as file:
        file.seek(block * _BLOCK_BYTES)
        _, found, rest = file.read(2 * _BLOCK_BYTES).partition(_ENTRY + word + b'": ')
    if not found:
        return None
    value, _ = json.JSONDecoder().raw_decode(rest.decode(errors="ignore"))
    return value if isinstance(value, dict) else {"DEFAULT": value}


@functools.cache
def _first_words(path: Path) -> list[bytes]:
    """Of each block of the file."""
    with path.open("rb") as file:
        blocks = iter(functools.partial(file.read, _BLOCK_BYTES), b"")
        return [block.partition(_ENTRY)[2].partition(b'"')[0] for block in blocks if _ENTRY in block]
