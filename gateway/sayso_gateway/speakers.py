"""What a request asks to know of speakers and channels, in the backend's terms."""

import base64
import io
from contextlib import closing

from sayso_gateway.audio.decode import Recording
from sayso_gateway.errors import ApiError, invalid
from sayso_gateway.schemas import TranscriptionFields
from sayso_proto.v1 import speech_pb2 as pb

_REFERENCES = "known_speaker_references"
_REFERENCE_RATE = 16_000
_LONGEST_REFERENCE_SECONDS = 10.25  # with what a codec may add
_MOST_CHANNELS = 8
_IMPLYING = (
    "speakers",
    "min_speakers",
    "max_speakers",
    "known_speaker_names",
    _REFERENCES,
    "diarization_model",
)


async def diarization(fields: TranscriptionFields) -> pb.Diarization | None:
    """A format or a field that is about speakers turns diarization on."""
    reasons = [name for name in _IMPLYING if getattr(fields, name)]
    reasons += ["response_format"] * (fields.response_format in ("diarized_json", "rttm"))
    if not fields.diarize:
        if not reasons:
            return None
        if "diarize" in fields.model_fields_set:
            raise invalid("diarize", f"`diarize` is false, and `{reasons[0]}` needs it.")
    names, references = fields.known_speaker_names, fields.known_speaker_references
    if len(names) != len(references):
        param = "known_speaker_names" if len(names) > len(references) else _REFERENCES
        message = f"`known_speaker_names` has {len(names)} and `{_REFERENCES}` has {len(references)}."
        raise invalid(param, f"{message} Give one reference for each name.")
    return pb.Diarization(
        model=fields.diarization_model,
        speakers=fields.speakers,
        min_speakers=fields.min_speakers,
        max_speakers=fields.max_speakers,
        known_speakers=[await _known(*pair) for pair in zip(names, references, strict=True)],
        turns_only=fields.response_format == "rttm",
    )


async def _known(name: str, url: str) -> pb.KnownSpeaker:
    subject = f"The reference of {name!r:.80}"
    header, _, digits = url.partition(",")
    try:
        content = base64.b64decode(digits)
    except ValueError:
        content = b""
    if not (content and header.startswith("data:") and header.endswith(";base64")):
        raise invalid(_REFERENCES, f"{subject} must be a data URL, such as `data:audio/wav;base64,...`.")
    kind = header.removeprefix("data:")
    try:
        with closing(Recording(io.BytesIO(content), _LONGEST_REFERENCE_SECONDS, content_type=kind)) as sample:
            await sample.open()
            pcm = b"".join([piece async for piece in sample.pcm(_REFERENCE_RATE)])
    except ApiError as error:
        problem = (
            "must last from 2 to 10 s." if error.code == "limit_exceeded" else f"cannot be used. {error}"
        )
        raise invalid(_REFERENCES, f"{subject} {problem}") from None
    return pb.KnownSpeaker(name=name, sample=pb.Audio(pcm=pcm, sample_rate=_REFERENCE_RATE))


def channels(fields: TranscriptionFields, present: int) -> range:
    """Those of the recording to send apart. None of them means that all are mixed."""
    if fields.channel is not None:
        if fields.channels == "separate":
            raise invalid("channel", "Give `channel` or `channels=separate`, not both.")
        if fields.channel >= present:
            message = f"There is no channel {fields.channel}: the audio has {present}, counted from 0."
            raise invalid("channel", message)
        return range(fields.channel, fields.channel + 1)
    if fields.channels == "mixed":
        return range(0)
    if not 0 < present <= _MOST_CHANNELS:
        message = f"The audio has {present} channels, and from 1 to {_MOST_CHANNELS} can be kept separate."
        raise invalid("channels", message)
    return range(present)
