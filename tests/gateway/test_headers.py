"""Files whose headers are missing, stale or greedy, and choices among tracks and channels."""

import io
import random
import struct
import zlib

import av
import numpy as np
import pytest

from tests.gateway.harness import gateway_process, refusal
from tests.gateway.media import CLIP, encoded, pitch, tone, wav
from tests.gateway.test_uploads import FILES
from tests.support.servers import memory


def patched(data, mark, offset, value):
    at = data.index(mark) + offset
    return data[:at] + value + data[at + len(value) :]


def film(container, codec, tracks, late=0):
    """A picture from 0 s, and a second of each track's pitch from `late`."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container) as file:
        video = file.add_stream("mpeg4", rate=5, width=32, height=32)
        streams = [file.add_stream(codec, rate=16000, layout="mono") for _ in tracks]
        for _ in range(5 * (late + 1)):
            file.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")))
        for stream, hertz in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(tone(1, hertz=hertz).astype(np.float32)[None], "flt", "mono")
            frame.sample_rate, frame.pts = 16000, 16000 * late
            file.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


@pytest.mark.parametrize(("container", "codec"), [("matroska", "flac"), ("mp4", "aac"), ("mpegts", "mp2")])
def test_audio_that_starts_after_the_picture_keeps_the_players_times(gateway, container, codec):
    audio = gateway.backend_audio(gateway.transcribe(film(container, codec, [440], late=4)))
    assert np.argmax(np.abs(audio) > 0.1) / 16000 == pytest.approx(4, abs=0.1)


def test_a_gap_of_more_than_an_hour(gateway):
    reply = gateway.transcribe(encoded("matroska", "flac", 16000, pause=3700), response_format="verbose_json")
    assert reply.json()["duration"] == pytest.approx(3702, abs=0.1)
    (gateway.folder / f"{reply.headers['x-request-id']}.pcm").unlink()


def test_a_choice_of_track(gateway):
    data = film("matroska", "flac", [440, 880])
    heard = [gateway.backend_audio(gateway.transcribe(data, audio_track=track)) for track in ("", 0, 1)]
    assert [pitch(audio, 0.5) for audio in heard] == [440, 440, 880]
    assert "track 2" in refusal(gateway.transcribe(data, audio_track=2), 400, "audio_track")["message"]


def test_a_choice_of_channels(gateway):
    data = wav(tone(1, 44100), tone(1, 44100, 880), rate=44100)
    assert pitch(gateway.backend_audio(gateway.transcribe(data, channel=1)), 0.5) == 880
    reply = gateway.transcribe(data, channels="separate")
    assert gateway.backend_call(reply)["request"]["channels"] == 2
    assert [pitch(side, 0.5) for side in gateway.backend_audio(reply).reshape(-1, 2).T] == [440, 880]
    refusal(gateway.transcribe(wav(*[tone(1)] * 9), channels="separate"), 400, "channels")


@pytest.mark.parametrize(
    ("container", "codec", "mark", "offset", "size"),
    [
        ("wav", "pcm_s16le", b"data", 4, struct.pack("<I", 32000)),
        ("wav", "pcm_mulaw", b"data", 4, struct.pack("<I", 16001)),
        ("aiff", "pcm_s16be", b"SSND", 4, struct.pack(">I", 32008)),
        ("caf", "pcm_s16le", b"data", 4, struct.pack(">Q", 32004)),
        ("w64", "pcm_s16le", b"data", 16, struct.pack("<Q", 32024)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_header_that_counts_only_the_first_second(gateway, container, codec, mark, offset, size):
    whole = encoded(container, codec, 16000, seconds=5)
    heard = gateway.backend_audio(gateway.transcribe(patched(whole, mark, offset, size)))
    assert len(heard) == 80000
    assert np.array_equal(heard, gateway.backend_audio(gateway.transcribe(whole)))


def test_chunks_after_the_audio_are_not_audio(gateway):
    tagged = CLIP + b"LIST" + struct.pack("<I", 9000) + bytes(9000)
    assert len(gateway.backend_audio(gateway.transcribe(tagged))) == 16000


@pytest.mark.parametrize(("scale", "kind"), [(1, "<f4"), (2**15, "<f4"), (2**23, "<f8"), (2**31, "<f4")])
def test_floats_at_an_integers_scale(gateway, scale, kind):
    samples = np.concatenate([tone(3) / 20_000, tone(1)])  # It starts too quietly to tell.
    body, size = (samples * scale).astype(kind).tobytes(), np.dtype(kind).itemsize
    header = struct.pack(
        "<4sI8sIHHIIHH", b"RIFF", 0, b"WAVEfmt ", 16, 3, 1, 16000, 16000 * size, size, 8 * size
    )
    reply = gateway.transcribe(header + b"data" + struct.pack("<I", len(body)) + body)
    np.testing.assert_allclose(gateway.backend_audio(reply), samples, atol=1e-4)


@pytest.mark.parametrize(
    ("container", "codec", "name", "kind"),
    [
        ("mulaw", "pcm_mulaw", "call.ULAW", None),
        ("alaw", "pcm_alaw", "call.alaw", None),
        ("mulaw", "pcm_mulaw", "call", "audio/basic"),
        ("wav", "pcm_s16le", "call.ulaw", None),
    ],
)
def test_telephone_audio_with_no_header(gateway, container, codec, name, kind):
    files = {"file": (name, encoded(container, codec, 8000), kind)}
    audio = gateway.backend_audio(gateway.post("/v1/audio/transcriptions", files=files))
    assert (len(audio), pitch(audio, 0.5), pitch(audio, 1.5)) == (32000, 440, 880)


def with_huge_covers(mp3, side=12_000):
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 16, 6, 0, 0, 0))
    rows = zlib.compressobj(1)
    pixels = b"".join(rows.compress(bytes(1 + 8 * side)) for _ in range(side // 4)) + rows.flush()
    body = b"\0image/png\0\3\0\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    frames = (b"APIC" + struct.pack(">IH", len(body), 0) + body) * 3
    return b"ID3\3\0\0" + bytes(len(frames) >> shift & 127 for shift in (21, 14, 7, 0)) + frames + mp3


def with_greedy_tracks(samples, tracks):
    """An MP4 in which each track's index declares that many samples, all of one size and in one chunk."""
    data, count = encoded("mp4", "aac"), struct.pack(">I", samples)
    data = patched(patched(data, b"stsz", 8, struct.pack(">I", 1) + count), b"stsc", 16, count)
    moov, trak = data.index(b"moov") - 4, data.index(b"trak") - 4
    box = data[trak : trak + int.from_bytes(data[trak : trak + 4])]
    body = data[moov + 4 : trak] + box * tracks
    return data[:moov] + struct.pack(">I", len(body) + 4) + body


def with_wild_numbers(data, draw):
    """Large values, in either byte order, near the ends, where headers and indexes lie."""
    data = bytearray(data)
    for _ in range(draw.choice([1, 2, 6])):
        at = draw.randrange(min(len(data), draw.choice([48, 200, 1500])))
        at = draw.choice([at, at, len(data) - 1 - at])
        size = draw.choice([2, 4, 4])
        value = draw.choice([2 ** (8 * size - 1) - 1, draw.randrange(2 ** (8 * size - draw.randrange(12)))])
        data[at : at + size] = value.to_bytes(size, draw.choice(["big", "little"]))
    return bytes(data)


def test_no_header_decides_what_is_allocated(script):
    with gateway_process(script[0], [script[1]], "--max-audio-seconds", "60") as gateway:
        fast = patched(wav(tone(3)), b"fmt ", 12, struct.pack("<I", 100_000_007))
        assert "100000007 Hz" in refusal(gateway.transcribe(fast), 400, "file")["message"]
        assert gateway.transcribe(with_huge_covers(encoded("mp3", "libmp3lame"))).is_success
        for samples, tracks in [(80_000_000, 1), (1_000_000, 40)]:
            refusal(gateway.transcribe(with_greedy_tracks(samples, tracks)), 400, "file")
        draw = random.Random(4)
        for make in FILES.values():
            data = make()[:200_000]
            for _ in range(5):
                assert gateway.transcribe(with_wild_numbers(data, draw)).status_code in (200, 400)
        assert memory(gateway.process, "VmHWM") < 300e6
