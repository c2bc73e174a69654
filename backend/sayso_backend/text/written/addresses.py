"""URLs, e-mail addresses, paths, file names and handles, with their separators said aloud."""

import re

from sayso_backend.text.locales.schema import Locale
from sayso_backend.text.rules import Match, Rule

_ENDINGS = (
    "com|org|net|edu|gov|io|ai|dev|app|info|biz|tv|co|uk|us|ca|au|de|at|ch|fr|be|es|mx|ar|it|pt|br|nl|jp|cn|ru|eu"
    "|pdf|txt|md|py|js|ts|json|yaml|toml|xml|html|css|csv|png|jpg|jpeg|gif|mp3|mp4|wav|zip|exe|docx|xlsx"
)
_PATH = r"""[^\s<>"]*[\w/]"""
# Endings that a voice would take for words.
_SPELLED = re.compile(r"(?<=\.)(?:io|ai|uk|us|ca|au|de|at|ch|be|es|ar|it|ru|eu|py)(?![^\W_])")


def _apart(digits: Match) -> str:
    """Digits in an address are no amount, and "jo90s" has no decade."""
    is_number = re.fullmatch(r"\d\d?|(?:19|20)\d\d", digits[0])
    return f" {digits[0] if is_number else ' '.join(digits[0])} "


def addresses(locale: Locale) -> list[Rule]:
    def said(match: Match) -> str:
        address = re.sub(r"(?i)^https?://", "", match[0]).rstrip("/")
        address = _SPELLED.sub(lambda ending: "\0".join(ending[0].upper()), address)
        address = re.sub(r"[^\w\0]|_", lambda mark: f" {locale.separators.get(mark[0], '')} ", address)
        return " ".join(re.sub(r"\d+", _apart, address).split()).replace("\0", "-")

    return [
        (rf"\b(?i:https?://|ftp://|file://|www\.){_PATH}", said),
        (r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+", said),
        (
            rf"(?<![\w.-])(?![\d.]+[a-z]+\b(?!\.\w))(?:[\w-]++\.)+(?:{_ENDINGS})\b(?::\d{{2,5}})?(?:/"
            rf"(?:{_PATH})?)?",
            said,
        ),
        (r"(?<![^\s(\"])(?:~?(?:/[A-Za-z.][\w.-]*\w){2,}+|[A-Z]:(?:\\[\w.-]*\w)++)", said),
        (
            r"(?<![^\s(\"])#(?=[^\W\d_]\w)(?![\dA-Fa-f]{6}\b|include\b|define\b)",
            f"{locale.words['hashtag']} ",
        ),
    ]
