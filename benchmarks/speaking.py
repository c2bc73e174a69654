"""The wait for speech, of whole and of arriving text, and idle memory, beside another checkout's."""

import argparse
import sys
import time
from pathlib import Path
from statistics import median

import httpx

from sayso_proto.v1 import speech_pb2 as pb
from tests.speech.support import Stream
from tests.support.servers import code_of, memory, started

TEXTS = {
    "plain": "Most of the heat that leaves a house goes out through the roof. What a wonderful surprise!",
    "short": "Good morning.",
    "written forms": "Dr. Lee paid $3.50 on 2024-03-05. She will read it later.",
}
MOST_LATER_MS, MOST_STREAM_MS = 5, 10
MOST_MEMORY_RATIO = 1.03
_TIDYING_SECONDS = 4


def over_http(client, server, text):
    body = {"model": "tts-1", "input": text, "voice": "alloy", "response_format": "pcm", "seed": 1}
    began = time.perf_counter()
    with client.stream("POST", f"{server.url}/v1/audio/speech", json=body) as reply:
        chunks = reply.raise_for_status().iter_raw()
        next(chunks)
        wait = time.perf_counter() - began
        list(chunks)
    return 1000 * wait


def as_a_whole(server, text):
    began = time.perf_counter()
    replies = server.stub.Synthesize(pb.SynthesizeRequest(model="piper", text=text, seed=1))
    next(replies)
    wait = time.perf_counter() - began
    list(replies)
    return 1000 * wait


def as_it_arrives(server, text):
    """Timed from the word that follows the first sentence, which settles it."""
    first, stop, rest = text.partition(". ")
    word, space, rest = rest.partition(" ")
    stream = Stream(server, text=first)
    began = time.perf_counter()
    stream.send(text=stop + word + space)
    stream.until("audio")
    wait = time.perf_counter() - began
    stream.finish([rest])
    return 1000 * wait


def idle(when, *servers):
    """Anonymous memory of the gateway, the front and the worker."""
    new, old = ([round(memory(each) / 1e6) for each in server.processes()] for server in servers)
    return f"Idle memory {when}: {new} MB against {old} MB", sum(new) <= sum(old) * MOST_MEMORY_RATIO


def compare(ours, theirs, rounds):
    yield idle("at the start", ours, theirs)
    with httpx.Client(timeout=120, trust_env=False) as client:
        for name, text in TEXTS.items():
            waits = [[over_http(client, each, text) for each in (ours, theirs)] for _ in range(rounds)]
            new, old = map(median, zip(*waits[2:], strict=True))
            yield f"First audio, {name}: {new:.1f} ms against {old:.1f} ms", new <= old + MOST_LATER_MS
    waits = [[way(ours, TEXTS["plain"]) for way in (as_it_arrives, as_a_whole)] for _ in range(rounds)]
    streamed, plain = map(median, zip(*waits, strict=True))
    line = f"First audio of arriving text: {streamed:.1f} ms, and {plain:.1f} ms of the whole text"
    yield line, streamed <= plain + MOST_STREAM_MS
    time.sleep(_TIDYING_SECONDS)
    yield idle("afterwards", ours, theirs)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.speaking", description=__doc__)
    parser.add_argument("against", type=Path, help="another checkout, such as the last release's")
    parser.add_argument("--home", type=Path, required=True, help="a SAYSO_HOME that has Piper")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    flags = "--threads", options.threads, "--keep-warm", 2
    missed = False
    with (
        started("serve", options.home, *flags) as ours,
        started("serve", options.home, *flags, cwd=options.against, **code_of(options.against)) as theirs,
    ):
        for line, met in compare(ours, theirs, options.rounds):
            print(line + ("" if met else "  MISSED"), flush=True)
            missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
