"""A list of rewriting rules, applied in order."""

import functools
import re
from collections.abc import Callable, Iterable

from sayso_backend.text.traced import Match, Replacement, Traced

__all__ = ["Match", "Rewriter", "Rule", "after", "any_of", "follows", "rules"]

_CONTEXT = 60  # characters on each side of a match that a rule may look at

Rule = tuple[str, Replacement]
Rewriter = Callable[[Traced], Traced]


def rules(*table: Rule) -> Rewriter:
    """One function from text to text for (pattern, replacement) rows, which are compiled on first use."""

    @functools.cache
    def compiled() -> list[tuple[re.Pattern[str], Replacement]]:
        return [(re.compile(pattern), replacement) for pattern, replacement in table]

    def rewrite(text: Traced) -> Traced:
        for pattern, replacement in compiled():
            text = text.sub(pattern, replacement)
        return text

    return rewrite


def any_of(words: Iterable[str]) -> str:
    """A pattern for any of `words`, trying the longest first. With no words, it never matches."""
    return "(?:" + ("|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)") + ")"


def after(match: Match) -> str:
    """The few words that follow a match."""
    return match.string[match.end() : match.end() + _CONTEXT]


def follows(match: Match, pattern: str) -> bool:
    """Whether a match comes straight after `pattern`. Unlike a lookbehind, it may be of any width."""
    return bool(re.search(rf"(?:{pattern})$", match.string[max(0, match.start() - _CONTEXT) : match.start()]))
