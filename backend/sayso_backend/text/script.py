"""What the text front end hands to a voice: sentences, the words in them, and the pauses between them."""

from dataclasses import dataclass, field
from typing import Literal

Ending = Literal["clause", "sentence", "paragraph"]
ENDINGS: tuple[Ending, ...] = ("clause", "sentence", "paragraph")  # weakest first


@dataclass(frozen=True)
class Word:
    """One written word and all that is said for it: "$3.50" is one. Punctuation lies between words."""

    start: int  # what is said, in `Sentence.text`
    end: int
    offset: int  # what was written, in code points of the caller's input
    length: int
    phonemes: str = ""  # IPA to use instead of the usual pronunciation


@dataclass(frozen=True)
class Manner:
    """How SSML asks for a sentence to be spoken. The defaults leave the request's own choices."""

    language: str = ""
    voice: str = ""
    rate: float = 1.0  # a factor on the request's speed
    volume: float = 1.0  # a factor on the samples
    outer_language: str = ""  # that around its <voice>, for a voice with no language of its own


@dataclass(frozen=True)
class Sentence:
    text: str  # ready to phonemise or tokenise; always has something to pronounce
    ends: Ending  # "clause" is part of a sentence, cut for its length, a pause or a change of manner
    progress: float  # share of the input consumed; 0 from a `Reader`, which cannot know it
    words: tuple[Word, ...] = field(
        default=(), compare=False
    )  # equal sentences sound alike, wherever they stood
    manner: Manner = Manner()


@dataclass(frozen=True)
class Pause:
    kind: Ending
    seconds: float | None = None  # the length that the text asks for, in place of the kind's usual one
