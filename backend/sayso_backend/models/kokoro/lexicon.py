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
_WINDOW_BYTES = 1024  # holds any two entries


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
    with path.open("rb", buffering=0) as file:

        def entry_after(place: int) -> list[bytes]:
            """The next key, and what follows it."""
            file.seek(place)
            return (file.read(_WINDOW_BYTES).partition(_ENTRY)[2] or b"\xff").split(b'": ', 1)

        place = bisect.bisect_left(range(path.stat().st_size), word, key=lambda at: entry_after(at)[0])
        key, *rest = entry_after(place)
    if key != word:
        return None
    value, _ = json.JSONDecoder().raw_decode(rest[0].decode(errors="ignore"))
    return value if isinstance(value, dict) else {"DEFAULT": value}
