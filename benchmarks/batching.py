"""Many Qwen3-TTS streams at once over gRPC, under the conditions of `benchmarks.qwen3_tts`.

python -m benchmarks.batching --size 1.7b --streams 1 16 [flags of `sayso backend`]
"""

import argparse
import itertools
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.qwen3_tts import BACKEND, TEXT, TRANSCRIPT, timed
from benchmarks.qwen3_tts_weights import write_model
from sayso_backend.engine.dtypes import DType
from sayso_proto.v1 import speech_pb2 as pb
from tests.qwen3_tts.cases import sample
from tests.qwen3_tts.checkpoint import REAL, TINY
from tests.support.servers import started

FRAME_SECONDS = 0.08
UNSEEN = ("".join(letters).title() for letters in itertools.product("bdfgklmnprst", "aeiou", repeat=2))


def crowd(say, streams, requests, frame_seconds=FRAME_SECONDS, text=TEXT):
    """Clients start together, and each sends its next request when its last has ended."""
    texts = [[text.format(next(UNSEEN)) for _ in range(requests)] for _ in range(streams)]
    began = time.perf_counter()
    with ThreadPoolExecutor(streams) as pool:
        clients = pool.map(lambda own: list(map(say, own)), texts)
        first, factor, gap, frames = np.concatenate(list(clients)).T
    rate = frames.sum() * frame_seconds / (time.perf_counter() - began)
    return (
        f"{rate:5.1f} s of audio a second, time/audio {np.median(factor):.3f}, "
        f"first audio {np.median(first) * 1000:.0f} ms (worst {first.max() * 1000:.0f}), "
        f"gaps in {(gap > 0).sum()} of {len(gap)} (longest {gap.max() * 1000:.0f} ms)"
    )


def measure(path, home, flags, options):
    with started(
        "backend", home, "--models", f"qwen={path}", "--pin", "qwen", *flags, program=BACKEND
    ) as server:
        audio = pb.Audio(pcm=(sample(10)[:240_000] * 32767).astype("<i2").tobytes(), sample_rate=24000)
        voice = server.stub.EncodeVoice(
            pb.EncodeVoiceRequest(model="qwen", sample=audio, transcript=TRANSCRIPT)
        )
        say = partial(timed, server, encoding=voice.encoding)
        for streams, run in itertools.product(options.streams, range(1, options.runs + 1)):
            print(f"{streams:2} streams, run {run}: {crowd(say, streams, options.requests)}")
        used = sum(group.resident_bytes + group.working_bytes for group in server.groups().values())
        print(f"{used / 1e6:.0f} MB of the budget in use")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--size", choices=[*REAL, "tiny"], default="0.6b")
    parser.add_argument("--type", choices=["bf16", "q8_0", "q4_k"], default="q8_0")
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--requests", type=int, default=3, help="of each stream, in each run")
    parser.add_argument("--runs", type=int, default=3, help="the first builds the graphs")
    parser.add_argument("--folder", type=Path, help="where to keep the model between runs")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as home:
        folder = (options.folder or Path(home)) / f"{options.size}-{options.type}-{options.frames}"
        if not (folder / "model.gguf").exists():
            write_model(folder, REAL.get(options.size, TINY), DType[options.type.upper()], options.frames)
        print(f"Qwen3-TTS {options.size} {options.type}, random weights", *flags)
        measure(folder / "model.gguf", home, flags, options)


if __name__ == "__main__":
    main()
