"""Signs, ranges, arithmetic and other symbols."""

import re
import unicodedata

from sayso_backend.text.characters import SUPERSCRIPTS
from sayso_backend.text.locales.schema import Locale
from sayso_backend.text.rules import Match, Rule, after, any_of, follows
from sayso_backend.text.written.numbers import START, Numbers

_TYPED = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠", "*": "×", "->": "→", "=>": "→", "+/-": "±"}
_OPERATOR = "[=+−×÷^<>≤≥]"
_AMOUNT = r"(?=[$€£¥₹]?\.?\d)"


def signs(numbers: Numbers) -> list[Rule]:
    words = numbers.locale.words

    def exponent(match: Match) -> str:
        return f" × 10^{match[1].lstrip('+')}" if follows(match, r"(?<!\w)\d(?:\.\d+)?") else match[0]

    def cross(match: Match) -> str:
        if not follows(match, r"\d ?[a-z]{0,6}"):
            return match[0]
        is_product = "=" in match.string or re.match(rf"10[\^⁻{SUPERSCRIPTS}]", after(match))
        return f" {words['times' if is_product else 'by']} "

    def dash(match: Match) -> str:
        """Between two terms of a formula it is a minus, and no range."""
        is_algebra = follows(match, r"\d[xyzn]|\b[xyz]|\^\d+|[²³]") or re.match(r"\d*[xyz]\b", after(match))
        return " − " if is_algebra or (match[0] != "-" and "=" in match.string) else match[0]

    def resolution(match: Match) -> str:
        return f"{numbers.pairs(match[1])} {words['by']} {numbers.pairs(match[2])}"

    return [
        (r"(?<=[\dA-Za-z)])( ?)[-–]\1(?=\d[\d.,]*+[a-z]? ?(?:[-+*/×][\d .,]++)*+=)", " − "),
        (rf"(?<![^\s(=\[:^])(?<!\d )[-−–]{_AMOUNT}|(?<=\d )-(?=\d+ ?°)", f"{words['minus']} "),
        (r"(?<=[\w)])(?<![^\W\d]{2})(?: [-–] (?=[\d(]|[a-z]\b)|-(?=\d*[xyz]?\b)(?=\w))", dash),
        (rf"~ ?{_AMOUNT}", f"{words['about']} "),
        (r"(?<=\d)[eE]([-+]?\d\d?)\b", exponent),
        (rf"{START}([1-9]\d{{3}}) ?[x×] ?([1-9]\d{{2,3}})\b(?!.*=)", resolution),
        (r"(?<=\d)(?<!\b0(?=x))( ?)[x×]\1(?=\d)|(?<=[a-z]) [x×] (?=\d)", cross),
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

    def factor(match: Match) -> str:
        """The x of "2x faster" is "times", and that of "2x + 1" is a letter."""
        in_formula = follows(match, rf"{_OPERATOR} ?[\d.]+") or re.match(
            rf" ?{_OPERATOR}| - \d", after(match)
        )
        return " x" if in_formula else f" {words['factor']}"

    return [
        (r"[₀-₉]+", lambda m: f" {unicodedata.normalize('NFKC', m[0])} "),
        (r"(?<=[\w)])(?<![⁰-⁻¹²³])(?:²|\^2(?!\d|\.\d))(?![⁰-⁹¹²³])", f" {words['²']} "),
        (r"(?<=[\w)])(?<![⁰-⁻¹²³])(?:³|\^3(?!\d|\.\d))(?![⁰-⁹¹²³])", f" {words['³']} "),
        (rf"⁻?[{SUPERSCRIPTS}]+", lambda m: "^" + unicodedata.normalize("NFKC", m[0])),
        (r"\^[-−]", f"^{words['minus']} "),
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
