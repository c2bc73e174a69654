"""Whether an English word is used as a verb, from the kinds of word around it.

Each clue in the neighbourhood adds its weight to the word's own log-odds of being a verb. This is the only
question that pronunciation has for a tagger, and a general one would cost tens of megabytes.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files

TOKEN = re.compile(r"[^\W_]+(?:['’][^\W_]+)*|(?<=s)['’](?= \w)|(?<=\w)-(?=\w)|[.,;:!?()—–]|(?<= )-")
REACH = 12  # tokens on either side; it keeps the time linear

_MARKS = {",": "comma", "-": "hyphen", "'": "possessive", "(": "bracket", ")": "noun"}
_ENDINGS = {
    "possessive": r".+'s",
    "adverb": r"...+ly",
    "ed": r"..+ed",
    "ing": r"..+ing",
    "adjective": r"...+(?:al|ous|ive|ful|less|ic|[ai]ble|ish|ian|ese)",
    "plural": r"..+[^sui]s",
}
_FINITE = {"modal", "do", "is", "are", "have", "has", "verb", "verbs", "past"}
_CLAUSE_EDGES = {"stop", "but", "who", "what", "that"}
_NOUNS = {"noun", "plural", "name", "people"}
_MODIFIERS = {"adjective", "noun", "name", "ed", "ing", "participle", "hyphen", "number", "degree"}
# The corpus seldom has a rare verb such as "to subject", so the fit makes too little of these.
_DECISIVE = ("we *", "he _s", "modal _", "who *", "* object", "verbless ... plural _ ... verbless")
OPEN_KINDS = _NOUNS | {"adjective", "verb", "verbs", "before_to"}
# What these mean for the next word depends on the word before them.
_TWO_FACED = _NOUNS | _MODIFIERS | {"to", "and", "comma", "that", "her", "it", "you", "not", "all", "object"}


def table(name: str) -> list[str]:
    """The entries of one of this folder's tables. An indented line continues an entry."""
    text = re.sub(r"(?m)^#.*\n", "", (files(__package__) / name).read_text("utf-8"))
    return re.split(r"\n+(?=\S)", text.strip())


def kinds_of(tokens: Sequence[str]) -> list[str]:
    kinds: list[str] = []
    for token in tokens:
        kind = _kind(token.lower().replace("’", "'"))
        is_name = token[0].isupper() and kinds[-1:] not in ([], ["stop"]) and kind in _NOUNS | _MODIFIERS
        kinds.append("name" if is_name else kind)
    return kinds


def neighbours(kinds: Sequence[str], index: int) -> tuple[list[str], list[str]]:
    """The kinds before and after a word, nearest first, and padded. Adverbs before it are passed over."""
    before = [kind for kind in reversed(kinds[max(index - REACH, 0) : index]) if kind != "adverb"]
    return [*before, *["stop"] * 3], [*kinds[index + 1 : index + 1 + REACH], *["stop"] * 2]


def verb_odds(token: str, kinds: Sequence[str], index: int) -> float:
    """What the neighbourhood adds to a word's log-odds of being a verb."""
    weights = _weights()
    return sum(weights.get(clue, 0.0) for clue in clues(token, kinds, index))


def clues(token: str, kinds: Sequence[str], index: int) -> Iterator[str]:
    """Patterns in which `_` is the word, `_s` its form in -s, and `*` either."""
    before, after = neighbours(kinds, index)
    word = "_s" if token.endswith("s") and not token.endswith("ss") else "_"
    left, right = before[0], after[0]
    yield from (word, f"{left} *", f"{left} {word}", f"* {right}", f"{word} {right}")
    if kinds[index] == "name":
        yield "capital"
    if index and kinds[index - 1] == "adverb":
        yield "adverb *"
    if left in _TWO_FACED:
        yield f"{before[1]} {left} {word}"
    if right in _TWO_FACED:
        yield f"* {right} {after[1]}"
    if left in ("stop", "to", "and", "comma", "plural", "noun"):
        yield f"{left} {word} {right}"
    if left in _NOUNS | {"stop", "and", "comma"}:
        place = "subject" if left in _NOUNS else left
        yield f"{place} {word} ... {_verb_in(after)}"
        yield f"{_verb_in(before)} ... {place} {word}"
        yield f"{_verb_in(before)} ... {left} {word} ... {_verb_in(after)}"
        opener = next(kind for kind in before[1:] if kind not in _MODIFIERS)
        yield f"{opener} ... {place} {word}"


def _verb_in(kinds: Sequence[str]) -> str:
    """Whether the clause has another verb on this side."""
    found = next(kind for kind in kinds if kind in _FINITE | _CLAUSE_EDGES | {"ed"})
    return "verbless" if found in _CLAUSE_EDGES else found if found in ("ed", "modal") else "finite"


@functools.lru_cache(maxsize=1024)
def _kind(word: str) -> str:
    if word[0].isdigit():
        return "number"
    if not word[0].isalpha():
        return _MARKS.get(word, "stop")
    endings = (kind for kind, ending in _ENDINGS.items() if re.fullmatch(ending, word))
    return _listed().get(word) or next(endings, "noun")


@functools.cache
def _listed() -> dict[str, str]:
    entries = (entry.split(":") for entry in reversed(table("kinds.txt")))
    return {word: kind for kind, words in entries for word in words.split()}


@functools.cache
def _weights() -> dict[str, float]:
    weights = {clue: float(weight) for weight, clue in (line.split(None, 1) for line in table("clues.txt"))}
    return weights | {clue: weights.get(clue, 0) + 2 for clue in _DECISIVE}
