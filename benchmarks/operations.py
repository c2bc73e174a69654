"""Where a model's time goes on the CPU: runs its graphs one node at a time, and totals by operation.

Each node counts with its best time of a few rounds. Kernels are also given as shares of the machine's peak.
"""

import argparse
import ctypes
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from sayso_backend.capabilities import Synthesizer, Task
from sayso_backend.engine.compute import arena
from sayso_backend.engine.devices.binding import ggml
from sayso_backend.engine.devices.cores import usable_cores
from sayso_backend.engine.kernels import routes
from sayso_backend.engine.ops.winograd import TILE
from tests.support.engines import PLAIN_STYLE, open_model, run
from tests.support.speech import SENTENCES, decode

VIEWS = {"NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"}
FEW_ROWS = 16  # up to this, a product waits for memory


def peaks(threads):
    """By unit: operations a second in each of the kernels' formats, and bytes a second from memory."""
    multiply = routes.library(routes.chosen()).sayso_peak
    multiply.restype = ctypes.c_double
    memory = np.ones((threads, 1 << 26), np.int32)

    def read(thread):
        memory[thread].max()
        return memory[thread].nbytes

    def best(work):
        rates = []
        with ThreadPoolExecutor(threads) as pool:
            for _ in range(15):
                start = time.perf_counter()
                rates.append(sum(pool.map(work, range(threads))) / (time.perf_counter() - start))
        return max(rates)

    formats = {"16-bit": best(lambda _: multiply(0, 10**7)), "8-bit": best(lambda _: multiply(1, 10**7))}
    return formats | {"memory": best(read)}


def describe(graph, node):
    """Its name, the unit that bounds it, and how much of that it uses."""
    if (call := graph.kept.get(ctypes.addressof(node.contents))) is None:
        return f"ggml's {ggml.ggml_op_desc(node).decode()}", None, 0
    name = node.contents.name.decode()
    if name in ("product", "winograd"):
        matrix = call.matrix
        weights = matrix.inputs * matrix.taps * matrix.outputs * matrix.points
        if call.steps <= FEW_ROWS:
            return "product of few rows", "memory", weights * (1 if matrix.coarse else 2)
        unit, steps = "8-bit" if matrix.coarse else "16-bit", call.steps / (TILE if name == "winograd" else 1)
        return f"{name}, {unit}" + ", under 64 inputs" * (matrix.inputs < 64), unit, 2 * weights * steps
    if name == "attention":
        products = 3 if call.offsets.data else 2
        return name, "16-bit", 2 * products * call.width * call.queries * call.length * call.heads
    return name, None, 0


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.operations", description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("--voice", type=Path, help="a voice file, for Kokoro")
    parser.add_argument("--audio", type=Path, help="for a recogniser; its first window is used")
    parser.add_argument("--sentences", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kernels", default="auto")
    options = parser.parse_args()
    routes.choose(options.kernels)
    model, voice, rounds = open_model(options.model), options.voice, []
    style = replace(PLAIN_STYLE, speaker=voice.stem, blend=((voice, 1.0),)) if voice else PLAIN_STYLE

    def compute_by_node(buffer, graph):
        for index, node in enumerate(graph.nodes()):
            if ggml.ggml_op_desc(node).decode() not in VIEWS:
                part, backend = ggml.ggml_graph_view(graph.handle, index, index + 1), buffer.device.backend
                start = time.perf_counter()
                ggml.ggml_backend_graph_compute(backend, ctypes.byref(part))
                rounds[-1].append((time.perf_counter() - start, *describe(graph, node)))
        yield

    async def speak(hold):
        for sentence in SENTENCES[: options.sentences]:
            symbols = model.tokenize(sentence, style)[0]
            draft = await model.draft(hold, symbols, style, np.random.default_rng(0))
            async for _ in model.render(hold, draft, hurry=True):
                pass

    async def transcribe(hold):
        samples = decode(options.audio.read_bytes())[: round(model.window_seconds * 16000)]
        await model.write(hold, await model.listen(hold, samples), Task(("en",)), None)

    async def work(hold):
        for _ in range(options.rounds + 1):  # the first one packs the weights
            rounds.append([])
            await (speak if isinstance(model, Synthesizer) else transcribe)(hold)

    arena.PlainArena.compute = compute_by_node
    for group in model.groups:
        group._paired = None  # so that every graph goes through it
    run(model, work, keep_warm=600)

    seconds, amounts = Counter(), Counter()
    for taken, name, unit, amount in map(min, zip(*rounds, strict=True)):
        seconds[name, unit] += taken
        amounts[name, unit] += amount
    most = peaks(usable_cores()) if routes.chosen() else {}
    print("Peaks, in G a second:", ", ".join(f"{unit} {rate / 1e9:.0f}" for unit, rate in most.items()))
    print(f"{seconds.total() * 1000:.0f} ms in all")
    for (name, unit), taken in seconds.most_common(10):
        share = f": {amounts[name, unit] / taken / most[unit]:.0%} of the {unit} peak" if unit else ""
        print(f"{taken / seconds.total():4.0%} {name}{share}")


if __name__ == "__main__":
    main()
