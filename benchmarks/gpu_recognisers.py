"""Recognisers on a GPU, over gRPC, beside batched transformers on the same paced random weights.

python -m benchmarks.gpu_recognisers whisper|parakeet [--seconds 1800] [flags of `sayso backend`]

The peer is handed finished windows of 30 s, 32 a batch, and its time includes its features. Ours includes
sending the audio, voice detection and cutting the windows. The audio is noise, in which the detector finds
no speech, so its threshold is set to 0: it does all of its work, and everything is transcribed.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import paced
from benchmarks.qwen3_tts import BACKEND
from benchmarks.recognisers import RATE, recording
from sayso_backend.store.pull import convert
from sayso_proto.v1 import speech_pb2 as pb
from tests.support.servers import started

WINDOW, PEER_BATCH, CLIP_SECONDS, CLIENTS = 30 * RATE, 32, 10, 64
MESSAGE_BYTES, ROUNDS = 1 << 18, 4


def transcribe(server, pcm):
    def requests():
        activity = pb.VoiceActivity(threshold=0)
        settings = pb.TranscribeSettings(model="model", languages=["en"], voice_activity=activity)
        yield pb.TranscribeRequest(settings=settings)
        for start in range(0, len(pcm), MESSAGE_BYTES):
            yield pb.TranscribeRequest(
                audio=pb.Audio(pcm=pcm[start : start + MESSAGE_BYTES], sample_rate=RATE)
            )

    return list(server.stub.Transcribe(requests()))[-1].done.output_tokens


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def report(name, seconds, work, runs=3):
    """The median speed, after a first run that is shown apart."""
    results = [timed(work) for _ in range(runs + 1)]
    first, *later = (seconds / taken for _, taken in results)
    print(f"{name}: {np.median(later):.0f} times real time ({first:.0f} at first), {results[-1][0]} tokens")
    return np.median(later)


def measure(server, pcm, peer_speed):
    seconds, clip = len(pcm) / 2 / RATE, pcm[: 2 * CLIP_SECONDS * RATE]
    ours = report("Sayso, one recording", seconds, lambda: transcribe(server, pcm))
    with ThreadPoolExecutor(CLIENTS) as pool:
        clips = report(
            f"Sayso, {CLIENTS} clips at once",
            CLIENTS * CLIP_SECONDS,
            lambda: sum(pool.map(lambda _: transcribe(server, clip), range(CLIENTS))),
            runs=7,
        )
        steady = report(
            f"Sayso, {CLIENTS} clients that each send {ROUNDS} clips in turn",
            ROUNDS * CLIENTS * CLIP_SECONDS,
            lambda: sum(pool.map(lambda _: transcribe(server, clip), range(ROUNDS * CLIENTS))),
        )
        print(f"one recording: {ours / peer_speed:.2f} times the peer")
        for name, speed in (("at once", clips), ("in turn", steady)):
            print(f"clips {name}: {speed / ours:.0%} of one recording, {speed / peer_speed:.0%} of the peer")

        def short():
            return timed(lambda: transcribe(server, clip[: len(clip) // 2]))[1] * 1000

        alone = np.median([short() for _ in range(5)])
        long, during = pool.submit(transcribe, server, pcm * round(3600 / seconds)), []
        while not (time.sleep(0.1) or long.done()):
            during.append(short())
    print(
        f"5 s: {alone:.0f} ms alone; during an hour, median {np.median(during):.0f}, worst {max(during):.0f}"
    )


def write_model(options, folder):
    """Sayso's file, and the peer."""
    (checkpoint := folder / "checkpoint").mkdir(parents=True, exist_ok=True)
    if options.family == "whisper":
        peer = paced.whisper(checkpoint, options.whisper_text, tiny=options.tiny)
    else:
        peer = paced.parakeet(checkpoint, tiny=options.tiny)
    convert(checkpoint, path := folder / "model.gguf", "f16")
    return path, peer


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("family", choices=["whisper", "parakeet"])
    parser.add_argument("--seconds", type=int, default=1800)
    parser.add_argument("--tiny", action="store_true", help="small models, to try the benchmark itself")
    parser.add_argument("--whisper-text", type=Path, help="a folder with openai/whisper-tiny's JSON files")
    parser.add_argument("--folder", type=Path, help="where to leave the model")
    options, flags = parser.parse_known_args()
    samples = recording(options.seconds)
    windows = list(samples[: len(samples) // WINDOW * WINDOW].reshape(-1, WINDOW))
    with tempfile.TemporaryDirectory() as home:
        path, peer = write_model(options, options.folder or Path(home))
        batches = [windows[start : start + PEER_BATCH] for start in range(0, len(windows), PEER_BATCH)]
        peer_speed = report("transformers", options.seconds, lambda: sum(map(peer, batches)))
        models = "--models", f"model={path}", "--pin", "model"
        with started("backend", home, *models, *flags, program=BACKEND) as server:
            measure(server, (samples * 32767).astype("<i2").tobytes(), peer_speed)


if __name__ == "__main__":
    main()
