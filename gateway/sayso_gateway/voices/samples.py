"""A voice's sample, as the audio that a backend takes."""

import io
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

import numpy as np

from sayso_common.audio import silero
from sayso_gateway.audio.decode import Recording
from sayso_gateway.errors import ApiError, invalid, over_limit
from sayso_gateway.threads import off_loop
from sayso_proto.v1 import speech_pb2 as pb

SHORTEST_SECONDS = 1
LONGEST_SECONDS = 40
LARGEST_BYTES = 32 << 20
_HIGHEST_RATE = 48_000  # 40 s of it is 3.8 MB, within gRPC's 4 MiB
_PADDING_SECONDS = 0.25  # what a codec may add to a sample that was cut to the limit
_LEAST_SPEECH_SECONDS = 0.25
_LOUD = 0.1  # -20 dB: louder than any room's own noise


@asynccontextmanager
async def open_sample(content: bytes) -> AsyncIterator[Recording]:
    with closing(Recording(io.BytesIO(content), LONGEST_SECONDS + _PADDING_SECONDS)) as recording:
        await recording.open()
        yield recording


async def decode_sample(content: bytes, param: str) -> pb.Audio:
    """At the sample's own rate where that fits, so that it is resampled only once."""
    wrong_length = over_limit(
        param, f"A voice's sample must last from {SHORTEST_SECONDS} to {LONGEST_SECONDS} s."
    )
    try:
        async with open_sample(content) as recording:
            rate = min(max(recording.sample_rate, 8000), _HIGHEST_RATE)
            pcm = b"".join([piece async for piece in recording.pcm(rate)])
    except ApiError as error:
        error.param = param
        raise wrong_length if error.code == wrong_length.code else error from None
    if len(pcm) < 2 * rate * SHORTEST_SECONDS:
        raise wrong_length
    return pb.Audio(pcm=pcm[: 2 * rate * LONGEST_SECONDS], sample_rate=rate)


def no_speech() -> ApiError:
    return invalid("audio_sample", "The sample holds no speech. Check the microphone, and record it again.")


async def require_speech(content: bytes) -> None:
    """A loud sample passes even if the detector hears no speech in it, since the detector misses singing."""
    async with open_sample(content) as recording:
        pcm = b"".join([piece async for piece in recording.pcm(silero.SAMPLE_RATE)])
    samples = np.frombuffer(pcm, "<i2") / np.float32(32768)
    samples = silero.Booster(live=False)(samples[: len(samples) // silero.FRAME * silero.FRAME])
    if samples.std() < _LOUD:
        chances = await off_loop(lambda: silero.Detector()(samples))
        frames = np.count_nonzero(chances > silero.LENIENT_THRESHOLD)
        if frames * silero.FRAME_SECONDS < _LEAST_SPEECH_SECONDS:
            raise no_speech()
