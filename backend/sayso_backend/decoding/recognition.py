"""What recognisers share: refusing a task, and making words, segments and a transcript of tokens."""

import codecs
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from sayso_backend.capabilities import Segment, Task, Token, Transcript, Word
from sayso_backend.errors import InvalidRequest

UNSPACED_LANGUAGES = {"zh", "ja", "th", "lo", "my", "yue"}

# A segment should fit a subtitle.
_SENTENCE_ENDS = tuple(".?!。？！")
_PAUSE_SECONDS = 1.0
_LONGEST_SEGMENT_SECONDS = 10.0


def check_abilities(task: Task, *, has_word_times: bool = False, has_beam_search: bool = False) -> None:
    """Refuse a task that asks for what the model lacks. No model that calls this can translate."""
    if task.word_times and not has_word_times:
        raise InvalidRequest("this model has no word times", param="word_times")
    if task.beam_size > 1 and not has_beam_search:
        raise InvalidRequest("this model has no beam search", param="beam_size")
    if task.translate:
        raise InvalidRequest("this model cannot translate", param="model")


def refuse(task: Task, *, word_times: bool = True, translation: bool = True) -> None:
    """`check_abilities` the other way round: pass False for what the model can do."""
    check_abilities(replace(task, translate=task.translate and translation), has_word_times=not word_times)


@dataclass
class Spelling:
    """A word, and the tokens of it that are spoken."""

    text: str
    first: int
    end: int


def _is_punctuation(text: str) -> bool:
    return not text[-1:].isalnum() and all(unicodedata.category(character)[0] in "PZ" for character in text)


def spell(tokens: Sequence[Token], language: str) -> list[Spelling]:
    """Tokens as words, each with its punctuation and any space before it."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    words: list[Spelling] = []
    text, first = "", 0
    for end, token in enumerate(tokens, 1):
        text += decoder.decode(token.piece, final=end == len(tokens))
        if decoder.getstate()[0]:  # the character goes on in the next token
            continue
        last = words[-1] if words else None
        if last and not text.startswith(" ") and _is_punctuation(text):
            last.text += text
        elif last and _is_punctuation(last.text):
            words[-1] = Spelling(last.text + text, first, end)
        elif last and language not in UNSPACED_LANGUAGES and not text.startswith(" "):
            words[-1] = Spelling(last.text + text, last.first, end)
        else:
            words.append(Spelling(text, first, end))
        text, first = "", end
    return words


def segments(
    tokens: Sequence[Token],
    seconds: float,
    task: Task,
    language: str,
    times: Sequence[tuple[float, float]] | None = None,
) -> list[Segment]:
    """With each token's start and end, a segment for each sentence. Without, one for the whole window."""
    words = spell(tokens, language)
    if not (text := "".join(word.text for word in words)).strip():
        return []
    if times is None:
        found = [Segment(0.0, seconds, text, list(tokens))]
    else:
        timed = [Word(word.text, times[word.first][0], times[word.end - 1][1]) for word in words]
        found = []
        for first, end in _sentences(timed):
            taken = sum(len(segment.tokens) for segment in found)
            own = list(tokens[taken : words[end].first if end < len(words) else None])
            text = "".join(word.text for word in timed[first:end])
            found.append(segment := Segment(timed[first].start, timed[end - 1].end, text, own))
            if task.word_times:
                segment.words = [Word(w.text.strip(), w.start, w.end) for w in timed[first:end]]
    if language not in UNSPACED_LANGUAGES:  # windows are joined as they are
        found[0].text = " " + found[0].text.lstrip()
    return found


def _sentences(words: Sequence[Word]) -> Iterator[tuple[int, int]]:
    first = 0
    for index, (before, word) in enumerate(pairwise(words), 1):
        if (
            before.text.rstrip("\"'”’) ").endswith(_SENTENCE_ENDS)
            or word.start - before.end >= _PAUSE_SECONDS
            or word.end - words[first].start > _LONGEST_SEGMENT_SECONDS
        ):
            yield first, index
            first = index
    yield first, len(words)


def transcript(
    found: list[Segment], language: str, positions: int, seconds: float, temperature: float = 0.0
) -> Transcript:
    """A transcript that covers its whole window, with the figures that clients judge it by."""
    logprobs = [token.logprob for segment in found for token in segment.tokens]
    text = "".join(segment.text for segment in found).strip().encode()
    mean = sum(logprobs) / max(1, len(logprobs))
    ratio = len(text) / len(zlib.compress(text))
    return Transcript(found, language, positions, seconds, temperature, mean, ratio)
