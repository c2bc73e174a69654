"""Speed and peak memory of a recogniser's GGUF file, beside transcribe-cpp. Needs Linux's /proc.

Each family's benchmark writes a file of random weights at real size, and calls `main`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from sayso_backend.engine.devices.cores import usable_cores
from sayso_proto.v1 import speech_pb2 as pb
from tests.support import transcribe_cpp
from tests.support.servers import memory, started

RATE = 16000


def recording(seconds):
    """Noise, which random weights hear as well as speech. Without pauses, every window is nearly full."""
    return np.random.default_rng(0).standard_normal(round(seconds * RATE), np.float32) * 0.05


def ours(path, samples, threads, *flags, **fields):
    """On a new backend, over gRPC. `peak` adds up its processes' resident peaks, mapped weights included."""
    fields["voice_activity"] = pb.VoiceActivity(disabled=True)
    with (
        tempfile.TemporaryDirectory() as home,
        started("backend", home, "--models", f"model={path}", "--threads", threads, *flags) as server,
    ):

        def worked():
            return sum(sum(process.cpu_times()[:2]) for process in server.processes())

        server.transcribe(
            samples[: 2 * RATE], RATE, "model", **fields
        )  # the peer's loading is not timed either
        start, before = time.perf_counter(), worked()
        _, done = server.transcribe(samples, RATE, "model", **fields)
        return {
            "seconds": time.perf_counter() - start,
            "cpu_seconds": worked() - before,
            "peak": sum(memory(process, "VmHWM") for process in server.processes()),
            "tokens": done.output_tokens,
            "faults": ["cut"] * done.cut_windows,
        }


def _describe(name, seconds, weights, figures):
    faults = "".join(f", {figures['faults'].count(fault)} x {fault}" for fault in set(figures["faults"]))
    print(
        f"{name}, {seconds:g} s of audio: {figures['seconds']:.2f} s, {figures['cpu_seconds']:.2f} CPU s, "
        f"{figures['tokens']} tokens, peak {(figures['peak'] - weights) / 1e6:+.0f} MB "
        f"beside {weights / 1e6:.0f} MB of weights{faults}",
        flush=True,
    )


def main(models, description, count_tokens=lambda result: len(result["ids"])):
    """`models` maps a name to a function that writes its GGUF file at the path given."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=models, default=list(models))
    parser.add_argument("--seconds", nargs="*", type=float, default=[300, 3000], help="lengths for us alone")
    parser.add_argument("--peer-seconds", nargs="*", type=float, default=[30, 300], help="lengths for both")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the model files between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            if not (path := (options.keep or Path(scratch)) / f"{name}.gguf").exists():
                models[name](path)
            weights = path.stat().st_size
            for seconds in sorted({*options.seconds, *options.peer_seconds}):
                samples = recording(seconds)
                _describe(f"{name}, ours", seconds, weights, here := ours(path, samples, options.threads))
                if seconds in options.peer_seconds:
                    peer = transcribe_cpp.transcribe(path, samples, options.threads)
                    _describe(
                        f"{name}, transcribe-cpp", seconds, weights, peer | {"tokens": count_tokens(peer)}
                    )
                    print(f"{name}: {peer['seconds'] / here['seconds']:.2f} times its speed", flush=True)
