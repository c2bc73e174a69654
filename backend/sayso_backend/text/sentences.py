"""Pasted text, whole or in pieces, to sentences that are ready to speak.

`tags` takes out SSML and HTML, `layout` joins lines, and `splitting` cuts the result into blocks, most of
which are one sentence. Each block then loses its Markdown, takes the user's pronunciations, and is written
out as it is said. Whole text takes the same path as a stream, so the two cannot differ.
"""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from sayso_backend.text import characters, written
from sayso_backend.text.characters import INSERT, MANNER, PAUSE, speakable
from sayso_backend.text.layout import Layout
from sayso_backend.text.locales import stops
from sayso_backend.text.markup import strip_markup
from sayso_backend.text.pronunciations import Pronunciations
from sayso_backend.text.script import ENDINGS, Ending, Manner, Pause, Sentence
from sayso_backend.text.splitting import Block, Splitter, clause_end
from sayso_backend.text.ssml import Phonetic, SayAs
from sayso_backend.text.tags import Tags
from sayso_backend.text.traced import EMPTY, Match, Span, Traced
from sayso_backend.text.words import words

__all__ = ["Reader", "Sentence", "manners", "prose", "read", "sentences"]

_STEP = 250  # characters taken in at a time, so that the first sentence does not wait for the rest
_CUE = re.compile(f"[{PAUSE}{MANNER}]")
_SIGNS = re.compile(f"[{characters.SENTENCE_BREAK}{characters.PARAGRAPH_BREAK}{PAUSE}{MANNER}]")
_INSERT = re.compile(rf"{INSERT}('s\b)?")
_CONTROL = re.compile(r"<|\[(?i:pause)")


class Reader:
    """Takes text in any pieces, and gives each sentence as soon as no later text can change it.

    Each method's result is lazy, and must be used up before the next call. One `Pause` stands between two
    sentences; one comes first or last only where the text asks for it. `language` may be changed between
    sentences. `voice_languages` gives the languages of the voices that SSML names.
    """

    def __init__(
        self,
        *,
        language: str,
        pronunciations: Mapping[str, str],
        literal: bool = False,
        max_chars: int = 300,
        voice_languages: Mapping[str, str] | None = None,
    ) -> None:
        if max_chars < 1:
            raise ValueError("max_chars must be at least 1")
        self.language = language
        self._literal = literal
        self._max_chars = max_chars
        self._voice_languages = {} if voice_languages is None else voice_languages
        self._pronunciations = Pronunciations(pronunciations)
        self._tags = Tags(literal=literal)
        self._layout = Layout(literal=literal)
        self._splitter = Splitter(self._pronunciations.stops)
        self._manner = Manner()
        self._phonemes: dict[Span, str] = {}
        self._unfinished = EMPTY  # what is said so far of a sentence longer than a block
        self._gap: Ending | None = None  # the strongest break since the last sentence, if there was one
        self._seconds: float | None = None  # the pauses asked for since then

    def feed(self, piece: str) -> Iterator[Sentence | Pause]:
        for start in range(0, len(piece), _STEP):
            yield from self._advance(self._tags.feed(piece[start : start + _STEP]), flush=False)

    def flush(self) -> Iterator[Sentence | Pause]:
        """Say what is held as if it ended a sentence. More text may follow."""
        yield from self._advance(self._tags.feed("", flush=True), flush=True)

    def close(self) -> Iterator[Sentence | Pause]:
        """As `flush`, at the end of the input. SSML that is unfinished is refused."""
        yield from self._advance(self._tags.feed("", flush=True, last=True), flush=True)

    @property
    def _language(self) -> str:
        manner = self._manner
        return (
            manner.language
            or self._voice_languages.get(manner.voice)
            or manner.outer_language
            or self.language
        )

    def _advance(self, text: Traced, *, flush: bool) -> Iterator[Sentence | Pause]:
        self._splitter.feed(self._layout.feed(text, flush=flush))
        while block := self._splitter.block(stops(self._language), flush=flush):
            yield from self._sentences(block)
            for sign in _CUE.finditer(block.text.text):
                cue = self._tags.cues.pop(block.text.spans[sign.start()][0])
                if isinstance(cue, Manner):
                    self._manner = cue
                elif isinstance(cue, Pause):
                    self._seconds = (self._seconds or 0) + (cue.seconds or 0)
        if flush:
            yield from self._sentences(Block(EMPTY, "sentence"))
            if self._seconds is not None:
                yield Pause(self._gap or "clause", self._seconds)
                self._gap = self._seconds = None

    def _sentences(self, block: Block) -> Iterator[Sentence | Pause]:
        said = self._unfinished + self._said(block.text.sub(_SIGNS, ""))
        if block.text.text[-1:].isdigit():  # a cut inside a number must not join the words on its two sides
            said += Traced.standing_for(" ", block.text.spans[-1])
        start = 0
        while start < len(said):
            if said.text[start] == " ":
                start += 1
                continue
            fits = len(said.text.rstrip()) - start <= self._max_chars
            if fits and not block.ends:
                break
            end = len(said) if fits else clause_end(said.text, start, start + self._max_chars)
            part = characters.trimmed(said[start:end])
            start = end
            if speakable(part.text):
                if self._gap or self._seconds is not None:
                    yield Pause(self._gap or "clause", self._seconds)
                self._gap, self._seconds = "clause", None
                ends: Ending = "sentence" if fits and block.ends != "clause" else "clause"
                yield Sentence(part.text, ends, 0.0, words(part, self._phonemes), self._manner)
        self._unfinished = said[start:]
        if self._gap and block.ends:
            self._gap = max(self._gap, block.ends, key=ENDINGS.index)

    def _said(self, text: Traced) -> Traced:
        if not text.text.strip():
            return text[:1]
        if not self._literal:
            text = strip_markup(text)
        text = characters.without_pictures(
            self._pronunciations.apply(characters.plain(text), self._tags.cues)
        )
        text = written.spell_out(text, self._language)

        def insert(sign: Match) -> str:
            span = text.spans[sign.start()]
            cue = self._tags.cues.pop(span[0], None)
            if isinstance(cue, Phonetic):
                self._phonemes[span[0], text.spans[sign.end() - 1][1]] = cue.phonemes + _possessive(cue, sign)
                return cue.text + (sign[1] or "")
            return written.say_as(cue, self._language) + (sign[1] or "") if isinstance(cue, SayAs) else ""

        return characters.tidy(text.sub(_INSERT, insert))


def _possessive(cue: Phonetic, sign: Match) -> str:
    """The sound of an "'s" after a word that is given in IPA."""
    last = cue.phonemes[-1:]
    return "" if not sign[1] else "ɪz" if last in "szʃʒʧʤ" else "s" if last in "ptkfθ" else "z"


def read(
    text: str,
    *,
    language: str,
    pronunciations: Mapping[str, str],
    literal: bool = False,
    max_chars: int = 300,
    voice_languages: Mapping[str, str] | None = None,
) -> Iterator[Sentence | Pause]:
    """Lazily read a whole text, in sentences of at most `max_chars` characters.

    Faulty SSML and a faulty list of pronunciations are refused by this call. A list that blows the text up is
    refused by the iterator, on reaching that place.
    """
    reader = Reader(
        language=language,
        pronunciations=pronunciations,
        literal=literal,
        max_chars=max_chars,
        voice_languages=voice_languages,
    )
    manners(text, literal=literal)
    return _with_progress(text, itertools.chain(reader.feed(text), reader.close()))


def _with_progress(text: str, items: Iterator[Sentence | Pause]) -> Iterator[Sentence | Pause]:
    total = len(text) - text.count("\r\n")  # line endings make no difference
    done = returns = 0
    for item in items:
        if isinstance(item, Sentence):
            end = max(done, item.words[-1].offset + item.words[-1].length)
            done, returns = end, returns + text.count("\r\n", done, end)
            item = replace(item, progress=min((done - returns) / total, 1.0))
        yield item


def sentences(
    text: str, *, language: str, pronunciations: Mapping[str, str], max_chars: int = 300
) -> Iterator[Sentence]:
    """As `read`, with each pause folded into the `ends` of the sentence before it.

    The last one always ends a "sentence", at a progress of 1.0.
    """
    return _folded(read(text, language=language, pronunciations=pronunciations, max_chars=max_chars))


def _folded(items: Iterator[Sentence | Pause]) -> Iterator[Sentence]:
    held = None
    for item in items:
        if isinstance(item, Sentence):
            if held:
                yield held
            held = item
        elif held:
            held = replace(held, ends=item.kind)
    if held:
        yield replace(held, ends="sentence", progress=1.0)


def manners(text: str, *, literal: bool = False) -> set[Manner]:
    """The voices, languages, rates and volumes that a text asks for. Faulty SSML is refused."""
    if literal or not _CONTROL.search(text):
        return set()
    tags = Tags(literal=False)
    for start in range(0, len(text), _STEP):
        tags.feed(text[start : start + _STEP])
    tags.feed("", flush=True, last=True)
    return {cue for cue in tags.cues.values() if isinstance(cue, Manner)} - {Manner()}


def prose(text: str, *, literal: bool = False, limit: int = 2000) -> str:
    """The words of a text's first `limit` characters, to tell its language by.

    Markup and addresses are left out, and so is whatever SSML gives a language or a voice of its own.
    """
    tags = Tags(literal=literal)
    opening = Layout(literal=literal).feed(tags.feed(text[:limit], flush=True), flush=True)
    kept = []
    manner = Manner()
    for part in re.finditer(f"{MANNER}|[^{MANNER}]+", opening.text):
        if part[0] == MANNER and isinstance(cue := tags.cues[opening.spans[part.start()][0]], Manner):
            manner = cue
        elif not (manner.language or manner.voice):
            kept.append(opening[slice(*part.span())])
    opening = Traced.joined(kept) if literal else strip_markup(Traced.joined(kept))
    found = re.findall(r"[^\s\ue000-\uf8ff]+", opening.text)
    return " ".join(word for word in found if not re.search("://|.@", word))
