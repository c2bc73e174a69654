"""Has the server speak the passages of a book that have no part yet, several at once."""

import asyncio
import heapq
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sayso.books.book import Book, Passage
from sayso.books.parts import Part, Parts
from sayso.client import AsyncClient
from sayso.types import ReadSentence, SaysoError, SpeechOptions

# Within ACX's rules, which ask for -23 to -18 dB RMS and peaks under -3 dB. A lossy codec adds to the peaks.
LOUDNESS, TRUE_PEAK = -19.0, -4.0

_BUSY_SECONDS = 1
_SEEDS = 3  # tried for a passage in which the model runs away
_SAMPLED_PASSAGES, _SAMPLED_CHARS = 9, 400


@dataclass(frozen=True)
class _Job:
    part: Part
    passage: Passage
    chapter: str


class Narration:
    """`options` are those of the command. What they leave open is fixed once for the whole book."""

    def __init__(self, book: Book, options: SpeechOptions, parts: Parts) -> None:
        self._book = book
        self._parts = parts
        self._options = options | {"response_format": "flac", "bitrate": None, "word_times": True}
        if options.get("loudness") is None:
            true_peak = options.get("true_peak")
            self._options |= {
                "loudness": LOUDNESS,
                "true_peak": TRUE_PEAK if true_peak is None else true_peak,
            }
        self._seed = self._options["seed"] = options.get("seed") or 0
        entries = (options.get("pronunciations") or {}).items()
        self._pronunciations = [(_letters(entry[0]), entry) for entry in entries]
        self._voice = ""
        self.voice_fallback: str | None = None

    def part(self, passage: Passage) -> Part:
        """Named by all that can change its sound, so a new pronunciation remakes only the parts with it."""
        letters = _letters(passage.text)
        used = sorted(entry for word, entry in self._pronunciations if word in letters)
        request = {**self._request(passage), "allow_cut": None, "pronunciations": used}
        given = {name: value for name, value in request.items() if value is not None}
        return self._parts.part({**given, "input": passage.text, "speaker": self._voice})

    async def reading(self, client: AsyncClient) -> list[ReadSentence]:
        await self._cast(client)
        passages = (job.passage for job in self._jobs())
        readings = [await client.reading(each.text, **self._request(each)) for each in passages]
        return [sentence for reading in readings for sentence in reading.sentences]

    async def speak(
        self, client: AsyncClient, jobs: int, report: Callable[[int, int], None]
    ) -> tuple[set[Part], int]:
        """Returns the book's parts, and how many had to be made. Reports characters done and in all."""
        await self._cast(client)
        wanted = {job.part: job for job in self._jobs()}
        missing = [job for job in wanted.values() if not job.part.is_whole()]
        total = sum(len(job.passage.text) for job in wanted.values())
        done = total - sum(len(job.passage.text) for job in missing)
        report(done, total)
        queue = iter(missing)

        async def work() -> None:
            nonlocal done
            for job in queue:
                await self._make(client, job)
                done += len(job.passage.text)
                report(done, total)

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(jobs):
                    workers.create_task(work())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return set(wanted), len(missing)

    def _jobs(self) -> Iterator[_Job]:
        for chapter in self._book.chapters:
            yield from (_Job(self.part(each), each, chapter.title) for each in chapter.passages if each.text)

    def _request(self, passage: Passage) -> SpeechOptions:
        return self._options | {"literal": passage.literal or bool(self._options.get("literal"))}

    async def _cast(self, client: AsyncClient) -> None:
        """Finds the book's language and voice: a line such as "Ja." is too short to tell them by itself."""
        passages = (each.text for chapter in self._book.chapters for each in chapter.passages)
        sample = "\n\n".join(
            text[:_SAMPLED_CHARS] for text in heapq.nlargest(_SAMPLED_PASSAGES, passages, len)
        )
        while True:
            try:
                reading = await client.reading(sample, **(self._options | {"literal": True}))
                break
            except SaysoError as error:
                await _wait_if_busy(error)
        self.voice_fallback = reading.voice_fallback
        for (language, voice), _ in Counter(
            (each.language, each.voice) for each in reading.sentences
        ).most_common(1):
            self._options["language"] = self._options.get("language") or language
            self._voice = voice

    async def _make(self, client: AsyncClient, job: _Job) -> None:
        seed = self._seed
        while True:
            try:
                stream = client.stream_speech(
                    job.passage.text, **(self._request(job.passage) | {"seed": seed})
                )
                chunks = [chunk async for chunk in stream]
                break
            except SaysoError as error:
                if error.code == "generation_cut" and seed + 1 < self._seed + _SEEDS:
                    seed += 1
                    continue
                error.args = (
                    f"{error} That was in {job.chapter!r}, at {job.passage.text[:40]!r}. "
                    "Finished parts are kept, and the same command goes on from them.",
                )
                await _wait_if_busy(error)
        words = [word for chunk in chunks for word in chunk.words]
        job.part.write(b"".join(chunk.audio for chunk in chunks), words)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


async def _wait_if_busy(error: SaysoError) -> None:
    if error.status != 429:
        raise error
    await asyncio.sleep(_BUSY_SECONDS)
