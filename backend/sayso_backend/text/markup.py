"""Markdown, citations and TeX within a sentence. Emphasis needs no closing mark, so it can span several."""

import html
import re
import unicodedata
from html.entities import html5

from sayso_backend.text.characters import FACTOR, SUPERSCRIPTS, visible
from sayso_backend.text.rules import Match, follows, rules
from sayso_backend.text.traced import Traced

CITATION = (
    r"\[(?:\^\w{1,20}|\d{1,3}(?:(?:, ?|[-–])\d{1,3}){0,7}+|[a-z]|(?:note|nb) \d{1,3}|citation needed)\]"
    r"|【[^【】]{0,40}†[^【】]{0,40}】"
)

_GREEK = "alpha beta gamma delta epsilon zeta eta theta kappa lamda mu pi rho sigma tau phi chi psi omega"
_COMMANDS = {
    **{
        name.replace("lamda", "lambda"): unicodedata.lookup(f"greek small letter {name}")
        for name in _GREEK.split()
    },
    "times": "×",
    "cdot": "×",
    "div": "÷",
    "pm": "±",
    "le": "≤",
    "leq": "≤",
    "ge": "≥",
    "geq": "≥",
    "ne": "≠",
    "neq": "≠",
    "approx": "≈",
    "infty": "∞",
    "sqrt": "√",
    "to": "→",
    "rightarrow": "→",
    "sum": "∑",
    "int": "∫",
    "circ": "°",
    "ldots": "...",
    "dots": "...",
    "cdots": "...",
    **dict.fromkeys(
        str.split("left right text mathrm mathbf mathbb textbf boxed quad qquad displaystyle"), ""
    ),
}
_GROUP = r"\{((?:[^{}]|\{[^{}]*+\})*+)\}"
_FORMULA = (
    r"(?<![\w$\\])\$(?=[^\s$])((?:[^$]){1,200})(?<=[^\s(\\])\$(?![\w$])"
    r"|\$\$([^$]++)\$\$|\\\(((?:(?!\\[()]).)++)\\\)|\\\[((?:(?!\\[\[\]]).)++)\\\]"
)


def _fraction(match: Match) -> str:
    return f" {match[1]}/{match[2]} " if (match[1] + match[2]).isdecimal() else f" {match[1]} ∕ {match[2]} "


_tex = rules(
    *[(rf"\\[dt]?frac ?{_GROUP} ?{_GROUP}", _fraction)] * 2,
    (r"\^\{?\\circ\}?", "°"),
    (r"\\([A-Za-z]+)", lambda m: f" {_COMMANDS.get(m[1].lower(), m[1])} "),
    (r"\\(%)|\\.", r"\1 "),
    (r"[{}]", ""),
    (r"_", " "),
    (r"(?<![A-Za-z]{2})-|-(?![A-Za-z]{2})", "−"),
    (r"(?<=\d)(?=[A-Za-z])", FACTOR),
    (r"\*", "×"),
)


def _formula(match: Match) -> str:
    formula = next(filter(None, match.groups()))
    is_tex = re.search(r"[\\^_=]", formula)
    if match[1] and not is_tex and re.search(r"[^\W\d]{3,}| [^\W\d]{2} ", formula):
        return match[0]  # prices, with words between them
    if match[4] and not is_tex and not re.search(r"[+<>]", formula):
        return match[0]  # brackets that Markdown escaped
    return _tex(Traced.written(formula)).text.strip()


def _citation(match: Match) -> str:
    """Keep the index of "a[1]" and the list of "x = [1, 2]"."""
    if follows(match, r"[.,;:!?\"”')]|^ *") or re.search(r"[\^†]|[a-z]{2}", match[0]):
        return ""
    is_index = follows(match, r"(?<![^\W\d])[^\W\d]|_\w+|\b(?:arr|array|nums|list|items|data|args|argv)")
    is_value = follows(match, r"(?:[=:]|\b(?:is|list|array|vector|returns?|interval|range)) ")
    return match[0] if is_index or is_value or re.match(r"\[(?:0|[a-z]\])", match[0]) else ""


def _asterisks(match: Match) -> str:
    """Keep the operator of "2 * 3" and "2*3". Any other asterisk is emphasis."""
    before, after = match.string[: match.start()][-1:], match.string[match.end() : match.end() + 1]
    between_operands = before == after == " " or (before.isdigit() and after.isdigit())
    return match[0] if between_operands and len(match[0]) <= 2 else ""


def _entity(match: Match) -> str:
    said = html.unescape(match[0]) if match[0][1] == "#" else html5.get(match[0][1:], match[0])
    return visible(Traced.written(said)).text


_TARGET = r"""\((?:[^\s()]|\([^\s()]*+\))*+(?: "[^"]*+")?\)"""
_NOTE = rf"[{SUPERSCRIPTS}]++(?:[,˒⁻][{SUPERSCRIPTS}]++)*+"

strip_markup = rules(
    (r"<(https?://[^\s<>]++|[^\s<>@]++@[^\s<>]++)>", 1),
    (_FORMULA, _formula),
    (r"\$\$", " "),
    (r"\\([\\`*_{}\[\]()#+.!|$~-])", 1),
    (rf"\[\[\d{{1,3}}\]\]{_TARGET}|(?<=[.,;!?])\[\d{{1,3}}\]{_TARGET}", ""),
    (rf"!?\[([^\[\]]*+)\]{_TARGET}", 1),
    (rf"\]{_TARGET}|!?\[(?![^\]]*+\])", ""),  # the ends of a link whose words are several sentences
    (r"\[\^\w{1,20}\]:", ""),  # a footnote's label
    (rf"(?:{CITATION})++", _citation),
    (r"(?<!\w)\[([^\[\]]++)\]\[[\w -]*+\]", 1),
    # A raised number is a note after punctuation, a word or a year, and a power after anything shorter.
    (rf"(?:(?<=[.,;:!?\"”’])|(?<=[^\W\d]{{4}})|(?<=\b[12]\d{{3}})|^){_NOTE}|(?<=\S)[†‡]+", ""),
    (r"`+|~~", ""),
    (r"\*+", _asterisks),
    (r"(?<!\w)_+|(?<!_)_++(?!\w)", ""),
    (r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|\w{2,30});", _entity),
)
