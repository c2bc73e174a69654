"""An English sentence for Kokoro, as its maker reads one: the lexicon first, and espeak-ng for the rest."""

import functools
import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from sayso_backend.models.kokoro.alphabet import TIE, by_espeak, respell
from sayso_backend.models.kokoro.lexicon import look_up
from sayso_backend.models.kokoro.words import VOWELS, compound, letters, word_sound
from sayso_backend.text.alignment import Piece
from sayso_backend.text.homographs import homographs
from sayso_backend.text.homographs.grammar import TOKEN, kinds_of, neighbours, verb_odds
from sayso_backend.text.ipa import Overrides
from sayso_backend.text.phonemes import phonemize_names

_MARKS = dict(zip(";:,.!?…—–-()[]“”«»", ";:,.!?…———()()“”“”", strict=True))
# A word with all that clings to it, a gap, or a mark. Symbols such as % are words, for espeak-ng.
_IN_WORD = r"""[^\s;:,.!?—–…()\[\]"“”«»'‘’-]"""
_CHUNK = re.compile(rf"(?P<word>{_IN_WORD}+(?:(?:[-.'’]|(?<=\d)[,:](?=\d)){_IN_WORD}+)*)|\s+|.")
_LETTERS = re.compile(r"[A-Za-z](?:[-.][A-Za-z])+")
_PLAIN = re.compile(r"[A-Za-z]+(?:['.-][A-Za-z]+)*")
_PART = re.compile(r"[^-]+?(?=-|$|(?<=[a-z])[A-Z])")  # of "well-fed" or "PeopleSoft"
_LONGEST_WORD = 60
_RARELY_A_VERB = 1  # log-odds against it, for the homographs that only the lexicon lists
# Kinds of word around "that".
_OPENS_A_CLAUSE = {
    "the", "a", "possessive", "her", "this", "these", "we", "he", "you", "it", "name", "plural", "people",
    "many", "quantifier", "all", "adverb", "but",
}  # fmt: skip
_BEFORE_A_NOUN = {"stop", "preposition", "of", "to", "by", "as", "time", "do", "modal", "but", "all", "what"}


def english_pieces(sentence: str, language: str, ipa: Overrides = ()) -> list[Piece]:
    """Read from the end, because a small word's sound depends on the sound that follows it."""
    reader = _Reader(sentence, language)
    pieces: list[Piece] = []
    following = ""  # the next sound; none before a pause
    for start, end, kind, given in reversed(list(_chunks(sentence, ipa))):
        if given is not None:
            piece = Piece(given, (start, end), given=True)
        elif kind:
            sound = reader.word(start, end, following).replace("ɾ", "T").replace("ʔ", "t")
            piece = Piece(sound, (start, end))
        else:
            piece = Piece(_mark(sentence, start, end))
        if piece.word:
            following = piece.phonemes.lstrip("ˈˌɐ")[:1] or following  # the maker passes over "a"
        elif piece.phonemes.strip("()“” "):
            following = ""
        if piece.word and pieces and pieces[-1].word:
            pieces.append(Piece(" "))
        if piece.phonemes:
            pieces.append(piece)
    return pieces[::-1]


def _chunks(sentence: str, ipa: Overrides) -> Iterator[tuple[int, int, str | None, str | None]]:
    start = 0
    for end, following, given in [*ipa, (len(sentence), 0, None)]:
        yield from ((*match.span(), match.lastgroup, None) for match in _CHUNK.finditer(sentence, start, end))
        if given is not None:
            yield end, following, None, given
        start = following


def _mark(sentence: str, start: int, end: int) -> str:
    mark, before = sentence[start:end], sentence[start - 1 : start]
    if mark == '"':
        return "”" if before.strip(" ([—") else "“"
    if mark == "-" and (before + sentence[end : end + 1]).strip():  # a hyphen, not a dash
        return ""
    return " " if mark.isspace() else _MARKS.get(mark, "")


class _Reader:
    """The words of one sentence."""

    def __init__(self, sentence: str, language: str) -> None:
        self._sentence = sentence.replace("’", "'")
        self._language, self._accent = language, language[-2:]
        self._homographs = {each.start: each for each in homographs(sentence)}
        tokens = list(TOKEN.finditer(sentence))
        self._kinds = kinds_of([token[0] for token in tokens])
        self._index = {token.start(): index for index, token in enumerate(tokens)}

    def word(self, start: int, end: int, following: str) -> str:
        word = self._sentence[start:end]
        if len(word) > _LONGEST_WORD or not _PLAIN.fullmatch(word):
            return _unlisted(word, self._language)
        if _LETTERS.fullmatch(word) or self._sentence[start : end + 1] == "A-":
            return letters(word, self._accent)
        if sound := self._whole(word, start, following):
            return sound
        parts = [self._whole(part[0], start + part.start(), "t") for part in _PART.finditer(word)]
        known = [part for part in parts if part]
        if len(known) < len(parts):
            return _unlisted(word, self._language)
        return "".join(compound(known, initial=bool(re.match(".[-A-Z]", word))))

    def _whole(self, word: str, start: int, following: str) -> str | None:
        index = self._index.get(start)
        if index is None:
            return word_sound(word, (), self._accent)
        homograph = self._homographs.get(start)
        if homograph and homograph.end == start + len(word):
            return _nearest(word.lower(), homograph.sound, homograph.rivals, self._language)
        if sound := self._small_word(word, start, following):
            return sound
        entry = look_up(word, self._accent) or {}
        roles = [] if following else ["None"]
        if len(entry) > 1:
            is_verb = verb_odds(word, self._kinds, index) > _RARELY_A_VERB
            roles += ["VERB"] if is_verb else ["NOUN", "ADJ"]
        return word_sound(word, roles, self._accent)

    def _small_word(self, word: str, start: int, following: str) -> str | None:
        """Weak forms, and the words that stand out in one use only."""
        if word.isupper() and len(word) > 1:
            return None
        (before, *_), (after, *_) = neighbours(self._kinds, self._index[start])
        at_vowel = bool(following) and following in VOWELS
        match word.lower():
            case "a":
                opens = before in ("stop", "comma", "bracket") or self._sentence[start - 1] in "\"'“‘"
                return "ɐ" if following and (word == "a" or opens) else "ˈA"
            case "an":
                return "ɐn"
            case "i" if word == "I":
                return "ˌI"
            case "the":
                return "ði" if at_vowel else "ðə"
            case "to" if following:
                return "tʊ" if at_vowel else "tə"
            case "am" if following and word.islower():
                return "ɐm"
            case "in":
                return "ɪn" if following and after not in ("preposition", "and", "to") else "ˈɪn"
            case "used" if after == "to" and before not in ("is", "are", "be", "noun", "plural", "comma"):
                return word_sound(word, ("VBD",), self._accent)
            case "that" | "that's" if word.endswith("s") or _points(before, after):
                return word_sound(word, ("DT",), self._accent)
        return None


def _points(before: str, after: str) -> bool:
    """Whether "that" points at something, as against opening a clause."""
    if before in _BEFORE_A_NOUN or after in ("stop", "comma", "one"):
        return True
    if before in ("noun", "plural", "name", "people", "object"):
        return False
    return after not in _OPENS_A_CLAUSE


@functools.lru_cache(maxsize=512)
def _nearest(word: str, wanted: str, rivals: frozenset[str], language: str) -> str:
    """The lexicon's own spelling of a reading, if it has that reading. It has only one of "bass"."""

    def spelt(names: str) -> str:
        return respell(phonemize_names(names, language, tie=TIE), language)

    def likeness(first: str, second: str) -> float:
        return SequenceMatcher(None, _outline(first), _outline(second)).ratio()

    ours, others = spelt(wanted), [spelt(rival) for rival in rivals]
    roles = ("DEFAULT", "NOUN", "VERB", "ADJ", "VBD")
    listed = filter(None, (word_sound(word, (role,), language[-2:]) for role in roles))
    fitting = [
        each for each in listed if all(likeness(each, ours) > likeness(each, other) for other in others)
    ]
    return max(fitting, key=lambda each: likeness(each, ours), default=ours)


def _outline(sound: str) -> str:
    """What tells readings apart: the main stress counts double, and weak vowels are all one."""
    return re.sub("əw|[ᵊᵻɐɪiʊ]", "ə", sound.replace("ˌ", "").replace("ɾ", "T")).replace("ˈ", "ˈˈ")


@functools.lru_cache(maxsize=512)
def _unlisted(word: str, language: str) -> str:
    return by_espeak(word, language)
