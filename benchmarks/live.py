"""The realtime socket: its accuracy beside the file route's, its latency, and its memory."""

import argparse
import itertools
import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path

import numpy as np

from sayso_backend.engine.devices.cores import usable_cores
from tests.support.realtime import COMPLETED, DELTA, RATE, connect, pcm, silence, through_livekit
from tests.support.servers import memory, started
from tests.support.speech import decode, read_clips, word_error_rate

MOST_EXTRA_WER = 2  # points
MOST_MEDIAN_MS = 600
WARM_UP_SHARE = 1 / 3  # of the memory run, while caches of graphs fill
ALLOWED_GROWTH = 0.05  # of each process's anonymous memory
COMMITTED = "input_audio_buffer.committed"
# Events are read only between clips, and a pong would wait behind them.
PATIENT = {"ping_interval": None}


class Run:
    def __init__(self, options, server):
        self.options, self.server = options, server
        self.clips = read_clips(options.speech)[:: options.every]
        self.recordings = [pcm(decode(clip.path.read_bytes(), RATE).clip(-1, 1)) for clip in self.clips]
        self.transcription = {"model": options.model, "language": "en"}

    def wer(self, texts):
        return 100 * word_error_rate([clip.text for clip in self.clips], texts)

    @cached_property
    def file_wer(self):
        create = self.server.openai.audio.transcriptions.create
        return self.wer([create(file=clip.path, **self.transcription).text for clip in self.clips])

    def accuracy(self, who, texts):
        wer, words = self.wer(texts), sum(len(clip.text.split()) for clip in self.clips)
        line = f"{who}: WER {wer:.1f}%, and {self.file_wer:.1f}% by the file route, over {words} words"
        return line, wer <= self.file_wer + MOST_EXTRA_WER


def sdk(run):
    """The client commits at the very end of each clip."""
    texts, waits, early = [], [], 0
    _ = run.file_wer  # first, which also loads the model
    with connect(run.server.url, options=PATIENT, intent="transcription") as socket:
        socket.configure(transcription=run.transcription, turn_detection=None)
        for audio in run.recordings:
            socket.speak_into(audio)
            committed = time.monotonic()
            socket.commit()
            item = socket.until(COMMITTED).item_id
            early += len("".join(socket.deltas(item)).split())
            texts.append(socket.until(COMPLETED).transcript)
            waits.append(1000 * (time.monotonic() - committed))
            assert texts[-1] == "".join(socket.deltas(item))
    yield run.accuracy("OpenAI's SDK", texts)
    median, late, worst = np.percentile(waits, [50, 90, 100])
    line = f"Commit to final text: median {median:.0f} ms, 90% {late:.0f} ms, worst {worst:.0f} ms"
    yield line, median <= MOST_MEDIAN_MS
    yield f"Words sent before the commit: {early / len(' '.join(texts).split()):.0%}", early > 0


def livekit(run):
    """The server finds the turns."""
    _ = run.file_wer
    plugin = {"model": run.options.model}
    if run.options.silence_ms:
        plugin["turn_detection"] = {"prefix_padding_ms": 600, "silence_duration_ms": run.options.silence_ms}
    heard = through_livekit(run.server.url, run.recordings, run.options.streams, **plugin)
    who = f"LiveKit, {run.options.streams} at once, {sum(len(each['finals']) for each in heard)} turns"
    yield run.accuracy(who, [" ".join(each["finals"]) for each in heard])


def growth(run):
    """One socket hears the clips over and over, and the server finds the turns."""
    options, seconds, samples, deltas = run.options, 0, [], 0
    with connect(run.server.url, options=PATIENT, intent="transcription") as socket:
        socket.configure(transcription=run.transcription)
        for audio in itertools.cycle(run.recordings):
            socket.speak_into(audio + silence(1), pace=options.pace)
            socket.configure()  # its answer follows every commit so far
            while len(socket.all(COMPLETED)) < len(socket.all(COMMITTED)):
                socket.until(COMPLETED)
            deltas += len(socket.all(DELTA))
            socket.events.clear()
            samples.append([memory(process) / 1e6 for process in run.server.processes()])
            if (seconds := seconds + len(audio) / 2 / RATE + 1) >= options.minutes * 60:
                break
    earlier, later = np.array_split(np.array(samples[round(WARM_UP_SHARE * len(samples)) :]), 2)
    yield (
        f"{seconds / 60:.0f} minutes on one socket, at {options.pace:g}x real time: {deltas} deltas",
        deltas > 0,
    )
    for name, before, after in zip(
        ("gateway", "front", "worker"), earlier.mean(0), later.mean(0), strict=True
    ):
        line = (
            f"Anonymous memory of the {name}: {before:.1f} MB in the second third, {after:.1f} MB in the last"
        )
        yield line, after <= before * (1 + ALLOWED_GROWTH)


PARTS = {"sdk": sdk, "livekit": livekit, "memory": growth}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.live", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--speech", type=Path, default=Path("../shared/speech"), help="clips and transcripts")
    parser.add_argument("--every", type=int, default=1, help="use only every Nth clip")
    parser.add_argument("--home", type=Path, help="a SAYSO_HOME to reuse")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--streams", type=int, default=1, help="LiveKit streams at once")
    parser.add_argument("--silence-ms", type=int, help="that ends a LiveKit turn, up to 1400; its own is 350")
    parser.add_argument("--minutes", type=float, default=30, help="of audio in the memory run")
    parser.add_argument("--pace", type=float, default=1, help="of the memory run, over real time")
    options = parser.parse_args()
    if not (options.speech / "transcripts.tsv").exists():
        sys.exit(f"SKIPPED: there are no recordings in {options.speech}; give a folder with --speech")
    missed = False
    flags = "--threads", options.threads, "--keep-warm", 600
    with (
        tempfile.TemporaryDirectory() as scratch,
        started("serve", options.home or scratch, *flags) as server,
    ):
        run = Run(options, server)
        for name in options.only:
            for line, met in PARTS[name](run):
                print(line + ("" if met else "  MISSED"), flush=True)
                missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
