"""`sayso transcribe` on many recordings at once. One that fails stops nothing."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from pathlib import Path

from rich.markup import escape
from rich.progress import Progress as Bars

from sayso.client import AsyncClient
from sayso.commands.common import output_file
from sayso.commands.transcript_files import Job, Layout, render, warnings
from sayso.types import Progress, SaysoError, Transcript, TranscriptionOptions

_WAITS_SECONDS = (1, 2, 4, 8, 15, 30, 60)  # between tries, while the server is busy


class Batch:
    def __init__(
        self, client: AsyncClient, options: TranscriptionOptions, layout: Layout, bars: Bars
    ) -> None:
        self._client, self._options, self._layout, self._bars = client, options, layout, bars
        self.failures: dict[Path, str] = {}
        self.warnings: list[str] = []

    async def run(self, jobs: Sequence[Job], at_once: int) -> None:
        self._total = self._bars.add_task("Files", total=len(jobs))
        waiting = iter(jobs)
        async with self._client:
            await asyncio.gather(*(self._work(waiting) for _ in range(at_once)))

    async def _work(self, jobs: Iterator[Job]) -> None:
        for job in jobs:
            try:
                transcript = await self._patiently(job.source)
                for kind, target in job.targets.items():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with output_file(target, []) as sink:
                        sink.write(render(transcript, kind, self._layout, job.source))
                self.warnings += [f"{job.source}: {warning}" for warning in warnings(transcript)]
            except SaysoError as error:
                self.failures[job.source] = str(error)
            except OSError as error:
                is_own = error.filename in (None, str(job.source))
                self.failures[job.source] = f"{'' if is_own else f'{error.filename}: '}{error.strerror}"
            self._bars.advance(self._total)

    async def _patiently(self, source: Path) -> Transcript:
        for seconds in _WAITS_SECONDS:
            try:
                return await self._transcribe(source)
            except SaysoError as error:
                if error.code != "overloaded":
                    raise
            await asyncio.sleep(seconds)
        return await self._transcribe(source)

    async def _transcribe(self, source: Path) -> Transcript:
        bar = self._bars.add_task(escape(source.name), total=None)
        try:
            async with aclosing(self._client.stream_transcript(source, **self._options)) as events:
                async for event in events:
                    if isinstance(event, Progress):
                        self._bars.update(bar, completed=event.seconds, total=event.duration)
                    elif isinstance(event, Transcript):
                        transcript = event
            return transcript
        finally:
            self._bars.remove_task(bar)
