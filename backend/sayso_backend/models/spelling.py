"""From a sentence's phonemes to the runs of symbols that a phonetic model takes."""

from collections.abc import Callable, Container, Iterable, Sequence

from sayso_backend.capabilities.synthesis import Run
from sayso_backend.errors import InvalidRequest
from sayso_backend.text.alignment import Piece
from sayso_backend.text.runs import runs

# A run's symbols, and the index among them of each of its phonemes and of its end.
Encode = Callable[[str], tuple[list[int], Sequence[int]]]


def spelt(pieces: Iterable[Piece], alphabet: Container[str], limit: int, encode: Encode) -> list[Run]:
    """Runs of at most `limit` phonemes. Those outside the alphabet are dropped, or refused if given."""
    known, words = "", []
    for piece in pieces:
        if piece.given and (strangers := [each for each in piece.phonemes if each not in alphabet]):
            message = f"this voice has no phoneme {strangers[0]!r}, which the IPA {piece.phonemes!r:.60} uses"
            raise InvalidRequest(message, param="input")
        start = len(known)
        known += "".join(phoneme for phoneme in piece.phonemes if phoneme in alphabet)
        if piece.word and len(known) > start:
            words.append((slice(*piece.word), start, len(known)))
    found, end = [], 0
    for run in runs(known, limit):
        start = known.index(run, end)
        end = start + len(run)
        symbols, places = encode(run)
        inside = [
            (chars, slice(places[max(first, start) - start], places[min(last, end) - start]))
            for chars, first, last in words
            if first < end and last > start
        ]
        found.append(Run(run, symbols, inside))
    return found
