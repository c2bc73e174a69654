"""Text that remembers, through every rewriting, where in the caller's input each character came from."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

Match = re.Match[str]
Span = tuple[int, int]
# A template, a function of the match, or the number of the one group to keep.
Replacement = str | Callable[[Match], str] | int


@dataclass(frozen=True, slots=True)
class Traced:
    text: str
    spans: list[Span]  # one for each character

    @staticmethod
    def written(text: str, offset: int = 0) -> "Traced":
        """Text as it stands in the input, from `offset` on."""
        return Traced(text, [(place, place + 1) for place in range(offset, offset + len(text))])

    @staticmethod
    def standing_for(text: str, span: Span) -> "Traced":
        return Traced(text, [span] * len(text))

    @staticmethod
    def joined(parts: Iterable["Traced"]) -> "Traced":
        texts: list[str] = []
        spans: list[Span] = []
        for part in parts:
            texts.append(part.text)
            spans += part.spans
        return Traced("".join(texts), spans)

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, part: slice) -> "Traced":
        return Traced(self.text[part], self.spans[part])

    def __add__(self, other: "Traced") -> "Traced":
        return Traced(self.text + other.text, self.spans + other.spans)

    @property
    def span(self) -> Span:
        """All that this text, which must not be empty, came from."""
        return min(self.spans)[0], max(end for _, end in self.spans)

    def sub(self, pattern: re.Pattern[str], replacement: Replacement) -> "Traced":
        parts: list[Traced] = []
        done = 0
        for match in pattern.finditer(self.text):
            start, end = match.span()
            if isinstance(replacement, int):
                new = self[slice(*match.span(replacement))]
            else:
                said = replacement(match) if callable(replacement) else match.expand(replacement)
                if said == match[0]:
                    continue
                # What is inserted between two characters belongs to the first.
                new = (self[start:end] or self[max(start - 1, 0) : start or 1]).said_as(said)
            parts += self[done:start], new
            done = end
        return Traced.joined([*parts, self[done:]]) if parts else self

    def said_as(self, said: str) -> "Traced":
        """`said` in place of this text. Words that stay, or that pair off, keep their own places."""
        if not said or " " not in self.text.strip():
            return Traced.standing_for(said, self.span)
        old = [self[slice(*word.span())] for word in re.finditer(r"\S+", self.text)]
        new = said.split(" ")
        if len(old) != len(new):
            most = min(len(old), len(new)) - 1
            first = next((n for n in range(most) if old[n].text != new[n]), most)
            last = next((n for n in range(most - first) if old[~n].text != new[~n]), most - first)
            changed = slice(first, len(old) - last)
            old[changed] = [Traced.standing_for(" ", Traced.joined(old[changed]).span)] * (
                len(new) - first - last
            )
        space = Traced.standing_for(" ", self.span)
        words = (
            was if was.text == now else Traced.standing_for(now, was.span)
            for was, now in zip(old, new, strict=True)
        )
        return Traced.joined(word + space for word in words)[:-1]


EMPTY = Traced("", [])
