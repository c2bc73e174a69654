"""Each installed voice's loudness, and a long book that is killed half way. Needs ffmpeg and /proc."""

import argparse
import random
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from sayso import Client
from tests.support.books import chapters, epub
from tests.support.loudness import levels
from tests.support.processes import SAYSO, environment, running
from tests.support.servers import memory, started
from tests.support.speech import SENTENCES

PARAGRAPHS_A_CHAPTER = 14  # about five minutes


def loudness(server, scratch):
    with Client(server.url) as client:
        for model in client.models():
            if model["alias_of"] or not model["downloaded"] or "synthesis" not in model["capabilities"]:
                continue
            # OpenAI's names, which have no underscore, stand for some of the same voices.
            voices = [each for each in client.voices(model["id"]) if each["downloaded"] and "_" in each["id"]]
            found = {}
            for index, voice in enumerate(voices):
                target = (-16, -19, -23)[index % 3]
                text = "Hello, my friend. Is Maria at the hotel in Roma?"
                options = {"model": model["id"], "voice": voice["id"], "seed": 1, "response_format": "wav"}
                measured = levels(client.speak(text, loudness=target, **options))
                found[voice["id"]] = abs(measured.loudness - target), measured.true_peak
            misses, peaks = zip(*found.values(), strict=True)
            yield f"{model['id']}, {len(found)} voices: within {max(misses):.1f} LU and {max(peaks)} dBTP"


def _book(path, count):
    rng = random.Random(0)
    bodies = {
        f"{number}.xhtml": f"<h1>Chapter {number}</h1>"
        + "".join(f"<p>{' '.join(rng.sample(SENTENCES, 5))}</p>" for _ in range(PARAGRAPHS_A_CHAPTER))
        for number in range(1, count + 1)
    }
    path.write_bytes(epub(bodies))


def _say(server, source, output, kill_at=None):
    """The command's last words, and the peak anonymous memory in MB of it and of the server."""
    command = [*SAYSO, "say", "--url", server.url, "--file", source, "-o", output]
    peaks, servers = [0, 0], server.processes()
    with running(command, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with suppress(OSError, TypeError, psutil.Error):  # It has just ended.
                now = memory(process), sum(map(memory, servers))
                peaks = [max(peak, round(size / 1e6)) for peak, size in zip(peaks, now, strict=True)]
            if kill_at and len(_parts(output)) >= kill_at:
                process.kill()
            time.sleep(0.5)
        return process.stderr.read().strip().rpartition(": ")[2], peaks


def _parts(output):
    return list(output.parent.glob(f"{output.name}.parts/*.zip"))


def book(server, scratch):
    server.speak("The worker must have started, to be watched.")
    source, calm, killed = scratch / "book.epub", scratch / "calm.m4b", scratch / "killed.m4b"
    for count, output in ((1, scratch / "short.m4b"), (13, calm)):
        _book(source, count)
        summary, (own, servers) = _say(server, source, output)
        yield f"{summary}; peak memory {own} MB in the command, {servers} MB in the server; {levels(output)}"

    requests = len(re.findall("POST '/v1/audio/speech'", server.log()))
    _say(server, source, killed, kill_at=len(_parts(calm)) // 2)
    kept = len(_parts(killed))
    summary, _ = _say(server, source, killed)
    requests = len(re.findall("POST '/v1/audio/speech'", server.log())) - requests
    yield f"Killed at {kept} parts, then {summary}; {requests - len(_parts(calm))} requests repeated"
    yield f"Same chapters: {chapters(killed) == chapters(calm)}"
    yield f"Same bytes: {killed.read_bytes() == calm.read_bytes()}"


def main():
    benchmarks = {"loudness": loudness, "book": book}
    parser = argparse.ArgumentParser("python -m benchmarks.books", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    parser.add_argument("--home", type=Path, required=True, help="a SAYSO_HOME with the voices to measure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, started("serve", options.home) as server:
        for name in options.only:
            for line in benchmarks[name](server, Path(scratch)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
