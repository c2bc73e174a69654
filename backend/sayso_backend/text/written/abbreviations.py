"""Abbreviations and initials. A dot survives only where it also ends the sentence."""

import re

from sayso_backend.text.locales.schema import Locale, Table
from sayso_backend.text.rules import Match, Rule, after, any_of

_SENTENCE_END = re.compile(r"""["')\] »]*$""")


def full_stop(match: Match) -> str:
    """The dot at the end of `match`, if it is the sentence's too."""
    return "." if match[0].endswith(".") and _SENTENCE_END.match(match.string, match.end()) else ""


def letters(text: str, joiner: str = ".") -> str:
    """Letters said by name, as in "U.S.A". With spaces between them, "A" would be read as the article."""
    return joiner.join(letter.upper() for letter in text if letter.isalpha())


def _not_article(letter: str) -> str:
    """espeak-ng says the name of the letter A, rather than the article, when a hyphen follows."""
    return "-" if letter == "A" else ""


def _lookup(short_forms: Table, lead: str, tail: str) -> Rule:
    """A rule for a table's keys, which may open with a capital and have a space after an inner dot."""
    cased = {
        key[0].upper() + key[1:]: said[0].upper() + said[1:]
        for key, said in short_forms.items()
        if len(key) > 1
    }
    cased |= short_forms
    pattern = any_of(cased).replace(r"\.", r"\. ?")

    def said(match: Match) -> str:
        touches = after(match)[:1].isalnum()
        return cased[match[1].replace(". ", ".")] + full_stop(match) + " " * touches

    return rf"(?<![\w'/])(?<!\w\.){lead}({pattern}){tail}", said


def number_labels(locale: Locale) -> list[Rule]:
    """Short forms such as "No." and "p.", which are words or letters unless a number follows."""
    number = locale.words["number"]
    return [
        _lookup(
            locale.before_numbers, rf"(?!(?<=\d ){any_of(locale.units)}\.)", r"\.(?=:? ?(?:[\d+(]|[IVX]+\b))"
        ),
        (r"\b[nN]\.? ?[º°]\.?(?= ?\d)|№", f"{number} "),
        (rf"(?i:\b({number}) )?(?<![&A-G])#(?=\d)", lambda m: f"{' ' * bool(m.start())}{m[1] or number} "),
        (r" {2,}", " "),
    ]


def abbreviations(locale: Locale) -> list[Rule]:
    long_titles = {key: said for key, said in locale.titles.items() if len(key) > 1}
    # "Rep." and "Gen." are also short for other words, and "M." is also an initial.
    certain = {
        key: said for key, said in long_titles.items() if key.lower().startswith(("m", "dr", "prof", "sr"))
    }
    return [
        _lookup(locale.linking, "", r"\b\.?(?!\w)"),
        _lookup(locale.abbreviations, "", r"(?:\.|(?<=\.\w)\b)"),
        _lookup(
            locale.titles,
            r"(?<![A-Z]\. )(?!(?<=[a-z] )M\.(?<=[A-Z][a-z]{3} M\.))",
            r"\.(?=[ -]?[A-ZÀ-Ý\ue004]| l[ea] )",
        ),
        _lookup(
            {
                key: said
                for key, said in long_titles.items()
                if key[0].isupper() and (key in certain or len(key) == 2)
            },
            "",
            r"(?=[ -][A-ZÀ-Ý\ue004])",
        ),
        _lookup(certain, "", r"\."),
        _lookup(locale.undotted, "", r"(?![\w/'])(?:\.(?! *$))?"),
        (r"(?<![\w.])(?:[^\W\d_]\.){2,}+(?:[A-Z]\b)?", lambda m: letters(m[0]) + full_stop(m)),
        (r"(?<![^\s(\"])[A-Z]\.(?: [A-Z]\.)+", lambda m: letters(m[0]) + full_stop(m)),
        (
            r"\b([A-Z]{1,2})&([A-Z])\b",
            lambda m: f"{letters(m[1])} {locale.symbols['&']} {m[2]}{_not_article(m[2])}",
        ),
        (r"(?<![^\s(\"])([A-Z])\.(?= \w)", lambda m: m[1] + _not_article(m[1])),
    ]
