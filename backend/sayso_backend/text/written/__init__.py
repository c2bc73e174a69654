"""Text as it is written to text as it is said: one set of rules, with each language's data from `locales`.

A language's rules are loaded and compiled when it is first spoken.
"""

from sayso_backend.text.locales import locale, subtags
from sayso_backend.text.ssml import SayAs
from sayso_backend.text.traced import Traced


def spell_out(text: Traced, language: str) -> Traced:
    """Write out one sentence."""
    if data := locale(language):
        from sayso_backend.text.written.speller import speller

        return speller(data).spell_out(text)
    if not any(map(str.isdecimal, text.text)):
        return text
    from sayso_backend.text.written.cardinals import cardinals

    return cardinals(subtags(language)[0])(text)


def say_as(cue: SayAs, language: str) -> str:
    """Write out the content of SSML's <say-as>. What does not fit its kind is read as ordinary text."""
    if data := locale(language):
        from sayso_backend.text.written.kinds import interpreted
        from sayso_backend.text.written.speller import speller

        text = interpreted(cue, speller(data).numbers)
    elif cue.kind in ("characters", "spell-out", "verbatim", "letters", "digits", "telephone"):
        text = " ".join(filter(str.isalnum, cue.text))
    else:
        text = cue.text
    return spell_out(Traced.written(text), language).text
