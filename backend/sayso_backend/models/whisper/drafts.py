"""Whisper's two sources of drafts: its own earlier transcript, and a smaller Whisper."""

from collections.abc import Sequence
from math import log

from sayso_backend.decoding.speculation import Choice, Earlier
from sayso_backend.decoding.text import Rules
from sayso_backend.engine.dtypes import Floats
from sayso_backend.models.whisper.decoding import Decoding
from sayso_backend.models.whisper.vocabulary import Vocabulary

_LEAST_LOGPROB = log(0.4)  # a smaller model's draft ends before a token that it is less sure of
_AFTER_REJECTION = 3  # tokens in the next draft: differences come together, and a CPU pays for each token


class Partial:
    """From an earlier transcript. Timestamps move, come and go as audio is added, so only text is aligned."""

    def __init__(self, tokens: Sequence[int], vocabulary: Vocabulary) -> None:
        self._tokens = tokens
        self._zero = vocabulary.first_timestamp
        self._text_at = [index for index, token in enumerate(tokens) if token < self._zero]
        self._earlier = Earlier([tokens[index] for index in self._text_at])
        self._drafted_to = 0

    async def propose(self, written: Sequence[int], most: int) -> Sequence[int]:
        if len(written) <= self._drafted_to:
            most = min(most, _AFTER_REJECTION)
        draft = self._following(written)[:most]
        self._drafted_to = len(written) + len(draft)
        return draft

    def _following(self, written: Sequence[int]) -> list[int]:
        zero, last = self._zero, written[-1]
        place = self._earlier.place([token for token in written if token < zero])
        if place == len(self._text_at):
            return []
        start = self._text_at[place]
        times = self._tokens[self._text_at[place - 1] + 1 : start] if place else ()  # before that text
        if last >= zero and len(written) > 1 and written[-2] < zero:
            # A segment has closed. The next opens at the same time, unless there was a pause.
            times = [max(last, times[-1]) if len(set(times)) > 1 else last]
        elif last >= zero:
            times = ()
        return [*times, *self._tokens[start:]]


class Smaller:
    """From a smaller model's greedy decode of the same audio, which is made to follow the target's."""

    def __init__(
        self, decoding: Decoding, audio: Floats, target: Vocabulary, prompt: Sequence[int], last_position: int
    ) -> None:
        own = decoding.vocabulary
        self._decoding = decoding
        self._audio = audio
        grammar = decoding.decoder.grammar
        self._rules = Rules((), 0, state=lambda written: grammar.state(written, last_position))
        # Large-v3 has one more language, which moves every later token.
        self._shift = own.first_timestamp - target.first_timestamp
        self._moved = min(own.translate, target.translate)
        self._prompt = self._renumbered(prompt, self._shift)
        self._fed: list[int] = []

    async def propose(self, written: Sequence[int], most: int) -> Sequence[int]:
        decoding, vocabulary = self._decoding, self._decoding.vocabulary
        if not decoding.sequence.heard:
            await decoding.sequence.hear(decoding.decoder.project, self._audio)
        tokens = self._renumbered(written, self._shift)
        while len(tokens) < len(written) + most:
            token, logprob = await self._after(tokens)
            if token == vocabulary.end or logprob < _LEAST_LOGPROB:
                break
            tokens.append(token)
        return self._renumbered(tokens[len(written) :], -self._shift)

    async def _after(self, written: Sequence[int]) -> Choice:
        """Its next token. Only what differs from the last call is fed."""
        tokens, fed = [*self._prompt, *written], self._fed
        most = min(len(fed), len(tokens) - 1)
        kept = next((index for index in range(most) if fed[index] != tokens[index]), most)
        self._fed = tokens
        decoder, sequence = self._decoding.decoder, self._decoding.sequence
        sequence.trim(kept)
        await decoder.read(sequence, tokens[kept:-1])
        return (await decoder.choose(sequence, tokens[-1:], written, self._rules))[0]

    def _renumbered(self, tokens: Sequence[int], shift: int) -> list[int]:
        return [token + shift if token >= self._moved else token for token in tokens]
