"""A recogniser that is an encoder and a head: from the samples of one window to timed segments."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType

from sayso_backend.capabilities import Task, Token, Transcript
from sayso_backend.decoding import recognition
from sayso_backend.decoding.heads.ctc import Ctc
from sayso_backend.decoding.heads.emissions import Decoded, Emission
from sayso_backend.decoding.heads.keywords import Speller
from sayso_backend.decoding.heads.transducer import Transducer
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.leases import Hold
from sayso_backend.text.pieces import Pieces


@dataclass(frozen=True)
class Heard:
    audio: Floats  # the encoder's output, (positions, width)
    seconds: float


class HeadRecognizer(ABC):
    """A family sets these attributes and `groups`, and writes `encode`."""

    sample_rate = 16000
    window_seconds: float
    seconds_per_position: float
    languages: Mapping[str, str]
    pieces: Pieces
    head: Ctc | Transducer
    # Tokens that are left out of the text, each with the code of the language that it reports, or "".
    tags: Mapping[int, str] = MappingProxyType({})
    lead_positions = 0  # at the start of the encoder's output, which stand for no audio and write no text

    @abstractmethod
    async def encode(self, hold: Hold, samples: Floats) -> Floats:
        """`(positions, width)`."""

    def check_task(self, task: Task) -> None:
        recognition.check_abilities(task, has_word_times=True)

    async def listen(self, hold: Hold, samples: Floats) -> Heard:
        return Heard(await self.encode(hold, samples), len(samples) / self.sample_rate)

    async def write(self, hold: Hold, heard: Heard, task: Task, previous: Transcript | None) -> Transcript:
        decoded = await self.decode(hold, heard.audio, task)
        await hold.file_in()
        return self.transcript(decoded, heard.seconds, task)

    async def decode(self, hold: Hold, audio: Floats, task: Task, after: Decoded | None = None) -> Decoded:
        """With `after`, the audio follows on from that result's, and this one covers both."""
        if task.keywords:
            return await self.head.boost(hold, audio, self._speller.keywords(task.keywords), after)
        return await self.head.decode(hold, audio, task, after)

    def transcript(self, decoded: Decoded, seconds: float, task: Task) -> Transcript:
        language = self.language(decoded, task)
        tokens, times = self.timed_tokens(decoded, seconds, task)
        found = recognition.segments(tokens, seconds, task, language, times)
        transcript = recognition.transcript(found, language, decoded.positions, seconds)
        written = tuple(e.token for e in decoded.emissions)
        return replace(transcript, cut=decoded.cut, written=written, drafts=decoded.drafts)

    def timed_tokens(
        self, decoded: Decoded, seconds: float, task: Task
    ) -> tuple[list[Token], list[tuple[float, float]]]:
        """Those that are spoken, and the start and end of each."""
        spoken = self._spoken(decoded.emissions)
        pieces: Sequence[bytes] = [self.pieces.piece(e.token) for e in spoken]
        if task.keywords:
            pieces = self._speller.keywords(task.keywords).restyled(pieces)
        tokens = [Token(e.token, piece, e.logprob) for e, piece in zip(spoken, pieces, strict=True)]
        return tokens, self._times(spoken, seconds)

    def settled(self, decoded: Decoded, task: Task) -> int:
        """How many of the transcript's tokens will stay as they are written, whatever audio follows."""
        pieces = [self.pieces.piece(e.token) for e in self._spoken(decoded.emissions[: decoded.settled])]
        return self._speller.keywords(task.keywords).firm(pieces) if task.keywords else len(pieces)

    def language(self, decoded: Decoded, task: Task) -> str:
        """The only candidate, or the first that a tag reports. Without tags, a model does not say."""
        candidates = task.languages or tuple(self.languages)
        reported = (self.tags.get(emission.token, "") for emission in decoded.emissions)
        return candidates[0] if len(candidates) == 1 else next((c for c in reported if c in candidates), "")

    @cached_property
    def _speller(self) -> Speller:
        silent = {self.head.blank, *self.tags}
        count = max(len(self.pieces.names), self.head.blank + 1)
        return Speller([b"" if token in silent else self.pieces.piece(token) for token in range(count)])

    def _spoken(self, emissions: Sequence[Emission]) -> list[Emission]:
        return [e for e in emissions if e.token not in self.tags and e.start >= self.lead_positions]

    def _times(self, emissions: Sequence[Emission], seconds: float) -> list[tuple[float, float]]:
        """No token runs into the next, or past the audio."""
        lead, step = self.lead_positions, self.seconds_per_position
        starts = [min((e.start - lead) * step, seconds) for e in emissions] + [seconds]
        return [(starts[at], min((e.end - lead) * step, starts[at + 1])) for at, e in enumerate(emissions)]
