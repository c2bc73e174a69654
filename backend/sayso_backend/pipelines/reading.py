"""Text to sentences, with how each would be read."""

from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.leases import Hold
from sayso_backend.errors import LimitExceeded
from sayso_backend.pipelines import Replies
from sayso_backend.pipelines.directing import Casting, Director, Line
from sayso_proto.v1 import speech_pb2 as pb

_MOST_BYTES = 4_000_000  # a gRPC client takes no larger message by default
_FRAMING_BYTES = 4  # around each sentence


class Reading:
    """One request. It loads no weights."""

    groups: tuple[WeightGroup, ...] = ()
    audio_seconds = 0.0

    def __init__(self, casting: Casting, request: pb.SynthesizeRequest, replies: Replies) -> None:
        self._director = Director(request, casting)
        self._replies = replies

    async def run(self, hold: Hold) -> None:
        reading, size = pb.Reading(), 0
        async for line in self._director.whole():
            if isinstance(line, Line):
                sentence = reading.sentences.add(
                    text=line.sentence.text,
                    phonemes=" ".join(run.phonemes for run in line.runs()).strip(),
                    language=line.part.locale,
                    voice=line.part.role.name,
                )
                if (size := size + sentence.ByteSize() + _FRAMING_BYTES) > _MOST_BYTES:
                    raise LimitExceeded("the reading is over 4 MB; send the text in parts", param="text")
                await hold.pause()
        reading.fallback = " ".join(self._director.fallbacks)
        self._replies.send(reading)
