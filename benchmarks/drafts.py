"""What each source of drafts gains, with trained Whisper on real speech.

python -m benchmarks.drafts --speech FOLDER [--home FOLDER] [--model whisper-small] [--only partials]

Each window is written with drafts and without, in turn, from one pass of the target's encoder.
"""

import argparse
import asyncio
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from sayso_backend.capabilities import DraftCounts, ModelOptions, Task
from sayso_backend.engine.devices.device import find_device
from sayso_backend.engine.runtime import Engine, EngineOptions
from sayso_backend.store.registry import ModelRegistry
from tests.support.engines import open_model
from tests.support.servers import sayso
from tests.support.speech import read_clips

RATE = 16000


@dataclass
class Tally:
    windows: int = 0
    tokens: int = 0
    differing: int = 0
    listening: float = 0.0
    plain: float = 0.0
    drafted: float = 0.0
    counts: DraftCounts = field(default_factory=DraftCounts)

    def __str__(self):
        plain, drafted, listening = (
            1000 * seconds / self.windows for seconds in (self.plain, self.drafted, self.listening)
        )
        return (
            f"{self.windows} windows, {self.tokens} tokens, {self.counts.accepted} accepted of "
            f"{self.counts.drafted} drafted; "
            f"decoding {plain:.1f} ms to {drafted:.1f} ms ({plain / drafted:.2f}x), "
            f"with the encoder's {listening:.0f} ms {(listening + plain) / (listening + drafted):.2f}x; "
            f"{self.differing} differ"
        )


async def timed(work):
    began = time.perf_counter()
    return await work, time.perf_counter() - began


async def compare(hold, tally, samples, plain, drafting, draft=(), tentative=False):
    """Returns the tokens. The two take turns to go first."""
    heard, seconds = await timed(plain.listen(hold, samples))
    runs = {"plain": (plain, ()), "drafted": (drafting, draft)}
    results = {}
    for name in sorted(runs, reverse=bool(tally.windows % 2)):
        model, tokens = runs[name]
        task = Task(("en",), draft=tokens, tentative=tentative)
        results[name], taken = await timed(model.write(hold, heard, task, None))
        setattr(tally, name, getattr(tally, name) + taken)
    tally.windows += 1
    tally.listening += seconds
    tally.tokens += len(results["plain"].written)
    tally.differing += results["plain"].written != results["drafted"].written
    tally.counts += results["drafted"].drafts
    return results["drafted"].written


async def partials(hold, clips, plain, drafting, options):
    """A clip grows as in live speech. Each partial result drafts the next, and the last drafts the final."""
    tallies, step = defaultdict(Tally), round(options.interval * RATE)
    for samples in clips:
        draft = ()
        for end in range(step, len(samples), step):
            draft = await compare(hold, tallies["partial"], samples[:end], plain, drafting, draft, True)
        await compare(hold, tallies["final"], samples, plain, drafting, draft)
    return tallies


async def smaller(hold, clips, plain, drafting, options):
    tally = Tally()
    for samples in clips:
        await compare(hold, tally, samples, plain, drafting)
    return {options.draft_model: tally}


async def measure(source, path, companions, clips, options):
    engine = Engine(find_device(options.device, options.threads), EngineOptions())
    plain = open_model(path)
    drafting = open_model(
        path, companions=companions, draft_tokens=options.spec_draft_n_max, partial_drafts=True
    )
    engine.add(groups := [*plain.groups, *drafting.groups])
    with engine.admit(groups) as hold:
        await smaller(hold, clips[:1], plain, drafting, options)  # loads the weights
        for name, tally in (await source(hold, clips, plain, drafting, options)).items():
            print(f"{options.model}, {name}: {tally}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--speech", type=Path, default=Path("../shared/speech"))
    parser.add_argument("--home", type=Path, help="a SAYSO_HOME to reuse")
    parser.add_argument("--model", default="whisper-base")
    parser.add_argument("--draft-model", default="whisper-tiny")
    parser.add_argument("--only", choices=["partials", "smaller"])
    parser.add_argument("--every", type=int, default=1, help="take every nth clip")
    parser.add_argument("--interval", type=float, default=0.6, help="seconds between partial results")
    parser.add_argument("--spec-draft-n-max", type=int, default=ModelOptions.draft_tokens)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--threads", type=int, default=0)
    options = parser.parse_args()
    if not (options.speech / "transcripts.tsv").exists():
        print(f"SKIPPED, there are no recordings in {options.speech}; give a folder with --speech")
        return
    clips = [clip.samples[: 30 * RATE] for clip in read_clips(options.speech)[:: options.every]]
    with tempfile.TemporaryDirectory() as scratch:
        registry = ModelRegistry(home := options.home or Path(scratch), "auto", {})
        sayso("pull", "--home", home, *(names := (options.model, options.draft_model)))
        target, draft = (registry.path(registry.entry(name).source) for name in names)
        for source, companions in ((partials, ()), (smaller, (draft,))):
            if options.only in (None, source.__name__):
                asyncio.run(measure(source, target, companions, clips, options))


if __name__ == "__main__":
    main()
