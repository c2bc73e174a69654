"""The languages of a recording: how much of it each one has, and how sure their detection is."""

from collections import Counter

from sayso_proto.v1 import speech_pb2 as pb


class SpokenLanguages:
    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._weights: Counter[str] = Counter()
        self._detected: dict[str, list[tuple[float, int]]] = {}  # probabilities, with their weights

    def add(self, code: str, name: str, weight: int, probability: float | None = None) -> None:
        """`weight` is the tokens that were written in it."""
        self._names[code] = name
        self._weights[code] += weight
        if probability is not None:
            self._detected.setdefault(code, []).append((probability, max(1, weight)))

    def add_part(self, done: pb.TranscriptionDone) -> None:
        """A part of the recording, whose tokens are put down to its main language."""
        for rank, each in enumerate(done.languages):
            probability = each.probability if each.HasField("probability") else None
            self.add(each.code, each.name, 0 if rank else done.output_tokens, probability)

    def describe(self, done: pb.TranscriptionDone) -> None:
        for code, _ in self._weights.most_common():
            language = done.languages.add(code=code, name=self._names[code])
            if found := self._detected.get(code):
                language.probability = sum(sure * weight for sure, weight in found) / sum(w for _, w in found)
        if done.languages:
            done.language, done.language_name = done.languages[0].code, done.languages[0].name
