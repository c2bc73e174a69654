"""Where a model's time goes on the CPU: runs its graphs one node at a time, and totals by operation."""

import argparse
import ctypes
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from sayso_backend.capabilities import Synthesizer, Task
from sayso_backend.engine.compute.arena import PlainArena
from sayso_backend.engine.devices.binding import ggml
from tests.support.engines import PLAIN_STYLE, open_model, run
from tests.support.speech import SENTENCES, decode

VIEWS = {"NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"}
SHORT_ROW = 256

seconds, operations = Counter(), Counter()


def compute_by_node(arena, graph):
    for index, node in enumerate(graph.nodes()):
        if (name := ggml.ggml_op_desc(node).decode()) in VIEWS:
            continue
        part, start = ggml.ggml_graph_view(graph.handle, index, index + 1), time.perf_counter()
        ggml.ggml_backend_graph_compute(arena.device.backend, ctypes.byref(part))
        taken = time.perf_counter() - start
        if name == "MUL_MAT":
            row = node.contents.src[0].contents.ne[0]
            name += " of one vector" if node.contents.ne[1] == 1 else " of short rows" * (row <= SHORT_ROW)
            operations[name] += 2 * row * ggml.ggml_nelements(node)
        seconds[name] += taken
    yield


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.operations", description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("--voice", type=Path, help="a voice file, for Kokoro")
    parser.add_argument("--audio", type=Path, help="for a recogniser; its first window is used")
    parser.add_argument("--sentences", type=int, default=len(SENTENCES))
    options = parser.parse_args()
    model, voice = open_model(options.model), options.voice
    style = replace(PLAIN_STYLE, speaker=voice.stem, blend=((voice, 1.0),)) if voice else PLAIN_STYLE

    async def speak(hold):
        for sentence in SENTENCES[: options.sentences]:
            draft = await model.draft(
                hold, model.tokenize(sentence, style)[0], style, np.random.default_rng(0)
            )
            async for _ in model.render(hold, draft, hurry=True):
                pass

    async def transcribe(hold):
        samples = decode(options.audio.read_bytes())[: round(model.window_seconds * 16000)]
        await model.write(hold, await model.listen(hold, samples), Task(("en",)), None)

    PlainArena.compute = compute_by_node
    for group in model.groups:
        group._paired = None  # so that every graph goes through it
    run(model, speak if isinstance(model, Synthesizer) else transcribe, keep_warm=600)
    for name, taken in seconds.most_common(10):
        rate = f", {operations[name] / taken / 1e9:.0f} GFLOP/s" if name in operations else ""
        print(f"{taken / seconds.total():4.0%} {name}{rate}")


if __name__ == "__main__":
    main()
