"""Signs, ranges, arithmetic and other symbols."""

import re
import unicodedata

from sayso_backend.text.characters import SUPERSCRIPTS
from sayso_backend.text.locales.schema import Locale
from sayso_backend.text.rules import Match, Rule, any_of, follows
from sayso_backend.text.written.numbers import START

_TYPED = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠", "*": "×", "->": "→", "=>": "→", "+/-": "±"}
_OPERATOR = "[=+−×÷^<>≤≥]"
_AMOUNT = r"(?=[$€£¥₹]?\.?\d)"


def signs(locale: Locale) -> list[Rule]:
    words = locale.words
    return [
        (r"(?<=[\dA-Za-z)])( ?)[-–]\1(?=\d[\d.,]*[a-z]? ?(?:[-+*/×][\d .,]+)*=)", " − "),
        (rf"(?<![^\s(=\[:^])(?<!\d )[-−–]{_AMOUNT}|(?<=\d )-(?=\d+ ?°)", f"{words['minus']} "),
        (rf"~ ?{_AMOUNT}", f"{words['about']} "),
        (
            r"(?<=\d)[eE]([-+]?\d\d?)\b(?<![\da-f]{6})",
            lambda m: f" × 10^{m[1].lstrip('+')}" if follows(m, r"(?<!\w)\d(?:\.\d+)?") else m[0],
        ),
    ]


def ranges(locale: Locale) -> list[Rule]:
    words = locale.words

    def said(match: Match) -> str:
        first, last = match[1], match[2]
        falls = first.isdecimal() and last.isdecimal() and len(first) <= 3 and int(first) >= int(last[:4])
        word = "and" if follows(match, rf"(?i:\b{words['between']}) ") else "score" if falls else "to"
        return f"{first} {words[word]} "

    return [
        (
            rf"{START}(?<![\w/]-)(?<!/)(\d[\d.,]*+(?:%|°[CF]?|s|st|nd|rd|th)?)(?:[-–~]| [-–] )(?=(\d++)"
            r"(?!/))",
            said,
        ),
        (r"(?<=\d):(?=\d)|(?<=\d) : (?=\d)", f" {words['score']} "),
    ]


def arithmetic(locale: Locale) -> list[Rule]:
    words = locale.words

    def cross(match: Match) -> str:
        return f" {words['times' if '=' in match.string else 'by']} "

    def factor(match: Match) -> str:
        """The x of "2x faster" is "times", and that of "2x + 1" is a letter."""
        in_formula = follows(match, rf"{_OPERATOR} ?[\d.]+") or re.match(
            rf" ?{_OPERATOR}| - \d", match.string[match.end() :]
        )
        return " x" if in_formula else f" {words['factor']}"

    return [
        (r"[₀-₉]+", lambda m: f" {unicodedata.normalize('NFKC', m[0])} "),
        (r"(?<=[\w)])(?<![⁰-⁻¹²³])(?:²|\^2(?!\d|\.\d))(?![⁰-⁹¹²³])", f" {words['²']} "),
        (r"(?<=[\w)])(?<![⁰-⁻¹²³])(?:³|\^3(?!\d|\.\d))(?![⁰-⁹¹²³])", f" {words['³']} "),
        (rf"⁻?[{SUPERSCRIPTS}]+", lambda m: "^" + unicodedata.normalize("NFKC", m[0])),
        (r"\^[-−]", f"^{words['minus']} "),
        (r"(?<=\d)(?<!\b0(?=x))( ?)[x×]\1(?=\d)|(?<=[a-z]{3}) x (?=\d)", cross),
        (r"(?<=\d)x\b", factor),
    ]


def symbols(locale: Locale) -> list[Rule]:
    words = locale.words
    names = dict(locale.symbols) | {typed: locale.symbols[sign] for typed, sign in _TYPED.items()}
    names |= {"**": words["^"], "∕": words["over"]}
    return [
        (r"(?<=[\w)]) ?\^ ?(?=[\w(])", f" {words['^']} "),
        (r"[=<>*+-]{4,}|<{2,}|>{2,}|={3}", " "),
        (r"</?([^\W\d][\w-]*)/?>", 1),  # angle brackets around a word are not a comparison
        (any_of(names), lambda m: f" {names[m[0]]} "),
        (r" ?\|+ ?", ", "),
        (r"_+", " "),
    ]
