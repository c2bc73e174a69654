"""Speakers, lost speech and the decoding of uploads: accuracy, speed and memory."""

import argparse
import io
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import av
import numpy as np
import psutil

from sayso_backend.engine.devices.cores import usable_cores
from sayso_common.audio.pcm import to_pcm
from sayso_proto.v1 import speech_pb2 as pb
from tests.gateway.harness import gateway_process, scripted_backend
from tests.support import speakers
from tests.support.joins import random_join, shares_kept
from tests.support.processes import free_port
from tests.support.servers import code_of, memory, started, transcribe_requests
from tests.support.speakers import RATE, Turn, compare, conversation, error_rate, reader
from tests.support.speech import checkpoint, decode, read_clips, word_error_rate

TURNS_ONLY = pb.Diarization(turns_only=True)


def _turns(server, requests):
    found = (reply.turn for reply in server.stub.Transcribe(requests) if reply.HasField("turn"))
    return [Turn(turn.start, turn.end, turn.speaker) for turn in found]


def _diarize(server, samples):
    return _turns(server, transcribe_requests(samples, RATE, "", diarization=TURNS_ONLY))


def _timed(work, server=None):
    """Seconds by the clock, and of processor time in the server or else in this process."""

    def now():
        spent = (
            sum(sum(each.cpu_times()[:2]) for each in server.processes()) if server else time.process_time()
        )
        return np.array([time.perf_counter(), spent])

    start = now()
    work()
    return now() - start


def _seconds(times):
    return f"{times[0]:.1f} s ({times[1]:.1f} s of processor time)"


@contextmanager
def _earlier(options):
    with started("serve", options.home, "--threads", options.threads, **code_of(options.earlier)) as server:
        yield server


def labelled(options, server):
    total = 0
    for name, truth in speakers.read_rttm((options.speakers / "turns.rttm").read_text()).items():
        seconds, _ = compare(
            truth, _diarize(server, decode((options.speakers / f"{name}.flac").read_bytes()))
        )
        total += seconds
        yield f"{name}: DER {error_rate(seconds):.1%}"
    missed, false, confused = total[1:] / total[0]
    yield f"all: DER {error_rate(total):.1%}: {missed:.1%} missed, {false:.1%} false, {confused:.1%} confused"


def conversations(options, server):
    """Each reader is known by a clip that is not in the conversation."""
    known = {reader(clip): clip for clip in options.clips if len(clip.samples) > 4 * RATE}
    for count in range(2, 6):
        samples, truth = conversation(
            [c for c in options.clips if c not in known.values()], count, 300, count
        )
        asked = pb.Diarization()
        for name, clip in known.items():
            asked.known_speakers.add(
                name=name, sample=pb.Audio(pcm=to_pcm(clip.samples[: 10 * RATE]), sample_rate=RATE)
            )
        segments, _ = server.transcribe(samples, RATE, options.model, diarization=asked, word_times=True)
        words = [Turn(word.start, word.end, word.speaker) for segment in segments for word in segment.words]
        names = compare(truth, words)[1]
        yield (
            f"{count} readers: {len({word.speaker for word in words})} found, "
            f"{sum(found == true for found, true in names.items())} named rightly, "
            f"{speakers.share_with_right_speaker(truth, words):.1%} of words with the right speaker"
        )


def _sherpa(folder, threads):
    """With the same two networks, and as far between its windows as it goes by default."""
    import onnx
    import sherpa_onnx

    from tests.speakers.reference import export_campplus

    segmentation = (
        checkpoint("onnx-community/pyannote-segmentation-3.0", "onnx/model.onnx") / "onnx/model.onnx"
    )
    sizes = {
        "window_size": 160000,
        "receptive_field_size": 991,
        "receptive_field_shift": 270,
        "num_classes": 7,
    }
    kind = {"framework": "3d-speaker", "output_dim": 192, "normalize_samples": 1, "language": "en"}
    for name, source, metadata in [
        ("segmentation", segmentation, sizes | {"num_speakers": 3, "powerset_max_classes": 2}),
        (
            "embedding",
            export_campplus(folder / "export.onnx"),
            kind | {"feature_normalize_type": "global-mean"},
        ),
    ]:
        model = onnx.load(source)
        onnx.helper.set_model_props(
            model, {key: str(v) for key, v in (metadata | {"sample_rate": RATE}).items()}
        )
        onnx.save(model, folder / f"{name}.onnx")
    pyannote = sherpa_onnx.OfflineSpeakerSegmentationPyannoteModelConfig(str(folder / "segmentation.onnx"))
    config = sherpa_onnx.OfflineSpeakerDiarizationConfig(
        sherpa_onnx.OfflineSpeakerSegmentationModelConfig(pyannote, num_threads=threads),
        sherpa_onnx.SpeakerEmbeddingExtractorConfig(str(folder / "embedding.onnx"), num_threads=threads),
        sherpa_onnx.FastClusteringConfig(threshold=0.5),
    )
    return sherpa_onnx.OfflineSpeakerDiarization(config)


def speed(options, server):
    samples, _ = conversation(options.clips, 4, options.seconds, 0)
    _diarize(server, samples[: 10 * RATE])
    times = _timed(lambda: _diarize(server, samples), server)
    yield f"{len(samples) / RATE:.0f} s of audio, diarized: {_seconds(times)}"
    if options.earlier:
        with _earlier(options) as earlier:
            earlier.hear(samples[: 10 * RATE], RATE, "whisper-base")
            times = _timed(lambda: earlier.hear(samples, RATE, "whisper-base"), earlier)
        yield f"transcribed by the earlier Whisper base: {_seconds(times)}"
    with tempfile.TemporaryDirectory() as folder:
        peer = _sherpa(Path(folder), options.threads)
        yield f"diarized by sherpa-onnx: {_seconds(_timed(lambda: peer.process(samples)))}"


def long_audio(options, server):
    """One conversation of five minutes, again and again."""
    samples = conversation(options.clips, 5, 300, 5)[0][: 300 * RATE]
    settings, *pieces = transcribe_requests(samples, RATE, "", diarization=TURNS_ONLY)
    _diarize(server, samples[: 10 * RATE])
    for rounds in (1, 10, 36):
        found, requests = [], chain([settings], *[pieces] * rounds)
        times = _timed(lambda found=found, requests=requests: found.extend(_turns(server, requests)), server)
        peak = sum(memory(process, "VmHWM") for process in server.processes()) / 1e6
        people = len({turn.speaker for turn in found})
        yield f"{5 * rounds} minutes: {_seconds(times)}, a peak of {peak:.0f} MB, {people} speakers"


def joins(options, server):
    def hear(samples, prompt=""):
        return server.hear(samples, RATE, options.model, prompt=prompt)

    losses = 0
    for seed in range(options.joins):
        join = random_join(options.clips, seed)
        shares = shares_kept([clip.text for clip in join.clips], hear(join.samples, join.prompt))
        for clip, share in zip(join.clips, shares, strict=True):
            if share < 0.5 and shares_kept([clip.text], hear(clip.samples))[0] >= 0.5:
                losses += 1
                yield f"join {seed}: {clip.path.stem} kept {share:.0%} of its words"
        if (seed + 1) % 20 == 0 or seed + 1 == options.joins:
            yield f"{seed + 1} joins: {losses} clips lost more than half of their words, and do not alone"


def plain(options, server):
    """The cost of looking for lost speech. The two servers take each clip in turn."""
    with _earlier(options) as earlier:
        results = {"now": (server, [], []), "earlier": (earlier, [], [])}
        for clip in [options.clips[0], *options.clips]:
            for each, texts, times in results.values():
                work = partial(each.hear, clip.samples, RATE, options.model)
                times.append(_timed(lambda texts=texts, work=work: texts.append(work()), each))
    for name, (_, texts, times) in results.items():
        errors = word_error_rate([clip.text for clip in options.clips], texts[1:])
        yield f"{name}: WER {errors:.1%} in {_seconds(sum(times[1:]))}"


def upload(options, server):
    """An hour of 44.1 kHz stereo at 128 kbit/s, beside the decoder with nothing around it."""
    minute = np.concatenate([decode(clip.path.read_bytes(), 44100) for clip in options.clips[:12]])[
        : 60 * 44100
    ]
    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp3", {"write_xing": "0", "id3v2_version": "0"}) as file:
        stream = file.add_stream("libmp3lame", rate=44100, layout="stereo", bit_rate=128_000)
        frame = av.AudioFrame.from_ndarray(np.stack([minute, 0.8 * np.roll(minute, 30)]), "fltp", "stereo")
        frame.sample_rate = 44100
        file.mux([*stream.encode(frame), *stream.encode(None)])
    hour, port = buffer.getvalue() * 60, free_port()

    def decode_alone():
        with av.open(io.BytesIO(hour)) as file:
            for _ in file.decode(audio=0):
                pass

    yield f"FFmpeg's decoder alone: {3600 / _timed(decode_alone)[1]:.0f} times real time"
    before = os.times()
    command = "ffmpeg", "-v", "error", "-i", "-", "-ac", "1", "-ar", "16000", "-f", "s16le", "-y", os.devnull
    subprocess.run(command, input=hour, check=True)
    spent = sum(os.times()[2:4]) - sum(before[2:4])
    yield f"the ffmpeg program, which also mixes and resamples: {3600 / spent:.0f} times real time"
    with (
        tempfile.TemporaryDirectory() as folder,
        scripted_backend(port, folder),
        gateway_process(Path(folder), [port]) as gateway,
    ):
        gateway.timeout, process = None, psutil.Process(gateway.process.pid)
        before = sum(process.cpu_times()[:2])
        gateway.transcribe(hour).raise_for_status()
        spent = sum(process.cpu_times()[:2]) - before
    yield f"the gateway, receiving, decoding and sending: {3600 / spent:.0f} times real time"


BENCHMARKS = {
    each.__name__.replace("_", "-"): each
    for each in (labelled, conversations, speed, long_audio, joins, plain, upload)
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.transcripts", description=__doc__)
    parser.add_argument("names", nargs="+", choices=BENCHMARKS)
    parser.add_argument("--home", type=Path, required=True, help="a SAYSO_HOME")
    parser.add_argument(
        "--speech", type=Path, default=Path("../shared/speech"), help="clips and transcripts.tsv"
    )
    parser.add_argument(
        "--speakers", type=Path, default=Path("../shared/speakers"), help="clips and turns.rttm"
    )
    parser.add_argument("--earlier", type=Path, help="another checkout, for `speed` and `plain`")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--seconds", type=int, default=300, help="of audio, for `speed`")
    parser.add_argument("--joins", type=int, default=200)
    options = parser.parse_args()
    if "plain" in options.names and not options.earlier:
        parser.error("`plain` needs --earlier")
    options.clips = read_clips(options.speech)
    speakers.install(options.home)
    with started("serve", options.home, "--threads", options.threads, "--keep-warm", 600) as server:
        for name in options.names:
            for line in BENCHMARKS[name](options, server):
                print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
