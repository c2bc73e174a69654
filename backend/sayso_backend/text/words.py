"""Finding the written words behind a sentence as it is said."""

import itertools
import re
from collections.abc import Iterator, Mapping

from sayso_backend.text.characters import MARKS
from sayso_backend.text.script import Word
from sayso_backend.text.traced import Span, Traced

_LETTER = rf"(?:[^\W_]|[{MARKS}])"
_WORD = re.compile(rf"{_LETTER}(?:[^\s()\[\]。、，！？；：「」『』（）]*{_LETTER})?")


def words(said: Traced, phonemes: Mapping[Span, str]) -> tuple[Word, ...]:
    """`phonemes` holds the IPA of the stretches of input that have any."""
    found: list[Word] = []
    for start, end in _tokens(said, phonemes):
        ipa = phonemes.get(said.spans[start], "")
        first, last = said[start:end].span
        while found and first < found[-1].offset + found[-1].length:  # both are said for one written word
            earlier = found.pop()
            start, first, last = (
                earlier.start,
                min(first, earlier.offset),
                max(last, earlier.offset + earlier.length),
            )
        found.append(Word(start, end, first, last - first, ipa))
    return tuple(found)


def _tokens(said: Traced, phonemes: Mapping[Span, str]) -> Iterator[Span]:
    """A stretch with its own IPA is one token, even inside a longer word."""
    start = 0
    for own, run in itertools.groupby(said.spans, lambda span: span if span in phonemes else None):
        end = start + len(list(run))
        tokens = [word.span() for word in _WORD.finditer(said.text, start, end)]
        yield from [(tokens[0][0], tokens[-1][1])] if own and tokens else tokens
        start = end
