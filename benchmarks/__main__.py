"""Runs us and each peer in turn, on the same threads, and prints the ratios."""

import argparse
import os
import tempfile
from functools import cached_property
from pathlib import Path

from benchmarks import footprint, peers, quality, speed
from sayso_backend.engine.devices.cores import usable_cores
from tests.support.servers import started
from tests.support.speech import read_clips

BENCHMARKS = {
    "clips": speed.clips,
    "joined-base": speed.joined_base,
    "joined-small": speed.joined_small,
    "parakeet": speed.parakeet,
    "piper": speed.piper,
    "kokoro": speed.kokoro_82m,
    "busy-core": speed.busy_core,
    "gateway": speed.gateway,
    "piper-quality": quality.piper,
    "kokoro-quality": quality.kokoro_82m,
    "spectra": quality.spectra,
    "word-times": quality.word_times,
    "idle": footprint.idle,
    "long-audio": footprint.long_audio,
    "long-text": footprint.long_text,
}


class NoRecordings(Exception):
    pass


class Run:
    def __init__(self, options, scratch, server, flags):
        self.home, self.threads, self.brief, self.earlier = (
            options.home,
            options.threads,
            options.brief,
            options.earlier,
        )
        self._speech, self._most_clips = options.speech, options.clips
        self.scratch, self.server, self.flags = scratch, server, flags

    @cached_property
    def clips(self):
        if not (self._speech / "transcripts.tsv").exists():
            raise NoRecordings(f"there are no recordings in {self._speech}; give a folder with --speech")
        return read_clips(self._speech)[: self._most_clips]


def plot(ratios, path):
    import matplotlib.pyplot as plt

    hardest = {}
    for each in ratios:
        hardest[each.work] = min(each, hardest.get(each.work, each), key=lambda ratio: ratio.ratio)
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(8, 1 + 0.5 * len(hardest)), layout="constrained")
    bars = axes.barh(
        [f"{each.work}\nagainst {each.peer}" for each in hardest.values()],
        [each.ratio for each in hardest.values()],
    )
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel("Sayso's speed over the peer's")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument(
        "--speech", type=Path, default=Path("../shared/speech"), help="FLAC clips and transcripts.tsv"
    )
    parser.add_argument(
        "--home", type=Path, help="a SAYSO_HOME to reuse; by default models are converted afresh"
    )
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument(
        "--kernels", default="auto", help="as for the server; avx2 also holds CTranslate2 to it"
    )
    parser.add_argument("--clips", type=int, help="use only so many of the clips")
    parser.add_argument("--brief", action="store_true", help="leave out variants and repeated rounds")
    parser.add_argument(
        "--earlier", type=Path, help="another checkout, whose Whisper is timed beside Parakeet"
    )
    parser.add_argument("--plot", type=Path, help="draw the speed ratios into this file")
    options = parser.parse_args()
    if options.kernels == "avx2":
        os.environ.update(peers.AVX2_ALONE)
    ratios, flags = [], ("--threads", options.threads, "--kernels", options.kernels, "--keep-warm", 600)
    with tempfile.TemporaryDirectory() as scratch:
        options.home = options.home or Path(scratch)
        with started("serve", options.home, *flags) as server:
            run = Run(options, Path(scratch), server, flags)
            for name in options.only:
                try:
                    for result in BENCHMARKS[name](run):
                        if isinstance(result, speed.Ratio):
                            ratios += [result] if name != "gateway" else []
                            result = f"{result.work}: {result.ratio:.2f} of {result.peer} ({result.detail})"
                        print(result, flush=True)
                except NoRecordings as reason:
                    print(f"{name}: SKIPPED, {reason}")
    if options.plot:
        plot(ratios, options.plot)


if __name__ == "__main__":
    main()
