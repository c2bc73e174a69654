"""The backend's segments in OpenAI's shapes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sayso_gateway.cues import Passage, TimedWord
from sayso_gateway.documents import voice_label
from sayso_proto.v1 import speech_pb2 as pb

Json = dict[str, Any]

# `seek` counts Whisper's mel frames.
_SEEK_PER_SECOND = 100
# What OpenAI reports for a token that cannot happen; JSON has no infinity.
_IMPOSSIBLE = -9999.0


def _number(value: float) -> float:
    """Drops the noise of a 32-bit float."""
    return float(f"{value:.7g}") if math.isfinite(value) else _IMPOSSIBLE


def logprobs(tokens: Iterable[pb.Token]) -> list[Json]:
    return [
        {
            "token": token.piece.decode(errors="replace"),
            "bytes": list(token.piece),
            "logprob": _number(token.logprob),
        }
        for token in tokens
    ]


def _times(span: pb.Segment | pb.Word | pb.Turn | pb.Stretch) -> Json:
    return {"start": round(span.start, 3), "end": round(span.end, 3)}


def _channel(span: pb.Segment | pb.Turn | pb.Stretch) -> Json:
    return {"channel": span.channel} if span.HasField("channel") else {}


def _voice(span: pb.Segment | pb.Turn) -> Json:
    return ({"speaker": span.speaker} if span.speaker else {}) | _channel(span)


def _origin(segment: pb.Segment) -> Json:
    return _voice(segment) | ({"language": segment.language} if segment.language else {})


def _words(segment: pb.Segment) -> list[Json]:
    return [{"word": word.text, **_times(word), **_voice(segment)} for word in segment.words]


def _segment(index: int, segment: pb.Segment) -> Json:
    return {
        "id": index,
        "seek": round(segment.window_start * _SEEK_PER_SECOND),
        **_times(segment),
        "text": segment.text,
        "tokens": [token.id for token in segment.tokens],
        "temperature": _number(segment.temperature),
        "avg_logprob": _number(segment.avg_logprob),
        "compression_ratio": _number(segment.compression_ratio),
        "no_speech_prob": _number(segment.no_speech_prob),
        **_origin(segment),
    }


def _diarized(index: int, segment: pb.Segment) -> Json:
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{index}",
        **_times(segment),
        "text": segment.text.strip(),
        **_origin(segment),
    }


def _passage(segment: pb.Segment) -> Passage:
    words = [TimedWord(word.text, word.start, word.end) for word in segment.words]
    voice = voice_label(segment.speaker, _channel(segment).get("channel"))
    return Passage(segment.start, segment.end, segment.text, words, voice, segment.language)


@dataclass
class Transcript:
    """Grows by segments. `words`, `logprobs` and `diarized` say which details the request asked for."""

    translated: bool
    words: bool
    logprobs: bool
    diarized: bool = False
    segments: list[pb.Segment] = field(default_factory=list)
    turns: list[pb.Turn] = field(default_factory=list)
    _started: bool = False
    _trailing_space: str = ""

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()

    @property
    def passages(self) -> list[Passage]:
        return [_passage(segment) for segment in self.segments]

    def delta_event(self, segment: pb.Segment) -> Json:
        """Adds a segment. The deltas joined are exactly `text`, which has no space at either end."""
        self.segments.append(segment)
        pending = self._trailing_space + segment.text if self._started else segment.text.lstrip()
        delta = pending.rstrip()
        self._trailing_space = pending[len(delta) :]
        self._started |= bool(delta)
        event = {"type": "transcript.text.delta", "delta": delta, **_times(segment), **_origin(segment)}
        if self.words:
            event["words"] = _words(segment)
        if self.logprobs:
            event["logprobs"] = logprobs(segment.tokens)
        return event

    def diarized_events(self, segment: pb.Segment) -> list[Json]:
        """Adds a segment, as OpenAI's model for speakers sends one."""
        whole = _diarized(len(self.segments), segment)
        return [self.delta_event(segment) | {"segment_id": whole["id"]}, whole]

    def done_event(self, done: pb.TranscriptionDone) -> Json:
        return {
            "type": "transcript.text.done",
            **self._summary(done),
            **self._logprobs(),
            **self._turns(),
            "usage": token_usage(done),
            "duration": round(done.seconds, 3),
        }

    def json(self, done: pb.TranscriptionDone) -> Json:
        reply = self._summary(done) | self._logprobs()
        if any(map(_voice, self.segments)):  # or who said what would be lost
            reply["segments"] = [
                {**_times(each), "text": each.text, **_origin(each)} for each in self.segments
            ]
        return reply

    def verbose_json(self, done: pb.TranscriptionDone) -> Json:
        reply = {
            **self._heading(done),
            "language": "english" if self.translated else done.language_name,
            "segments": [_segment(index, segment) for index, segment in enumerate(self.segments)],
            **self._turns(),
        }
        if self.words:
            reply["words"] = [word for segment in self.segments for word in _words(segment)]
        return reply

    def diarized_json(self, done: pb.TranscriptionDone) -> Json:
        return {**self._heading(done), "segments": [_diarized(*each) for each in enumerate(self.segments)]}

    def _heading(self, done: pb.TranscriptionDone) -> Json:
        task = "translate" if self.translated else "transcribe"
        return {"task": task, "duration": round(done.seconds, 3), **self._summary(done)}

    def _summary(self, done: pb.TranscriptionDone) -> Json:
        summary: Json = {"text": self.text, "languages": _languages(done), "usage": _duration_usage(done)}
        if done.cut_windows:
            summary["cut_windows"] = done.cut_windows
        if done.untranscribed:
            summary["untranscribed"] = [_times(each) | _channel(each) for each in done.untranscribed]
        return summary

    def _logprobs(self) -> Json:
        tokens = (token for segment in self.segments for token in segment.tokens)
        return {"logprobs": logprobs(tokens)} if self.logprobs else {}

    def _turns(self) -> Json:
        return {"turns": [_times(turn) | _voice(turn) for turn in self.turns]} if self.diarized else {}


def _languages(done: pb.TranscriptionDone) -> list[Json]:
    if not done.languages:  # from a backend that is older than that field
        return [{"code": done.language}] if done.language else []
    return [
        {"code": each.code}
        | ({"probability": round(each.probability, 3)} if each.HasField("probability") else {})
        for each in done.languages
    ]


def token_usage(done: pb.TranscriptionDone) -> Json:
    read, written = done.input_tokens, done.output_tokens
    return {"type": "tokens", "input_tokens": read, "output_tokens": written, "total_tokens": read + written}


def _duration_usage(done: pb.TranscriptionDone) -> Json:
    return {"type": "duration", "seconds": math.ceil(round(done.seconds, 3))}
