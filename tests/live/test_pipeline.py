"""Live calls to a backend."""

import asyncio
import queue
from types import SimpleNamespace

import grpc
import pytest

from sayso_backend.capabilities import DraftCounts, Transcript
from sayso_backend.pipelines.live import LiveTranscription
from sayso_proto.v1 import speech_pb2 as pb
from tests.support.realtime import RATE
from tests.support.speech import word_error_rate


def test_text_comes_before_the_end_and_survives_a_cut_window(server, spoken):
    (short, first), (long, second) = spoken
    audio, requests = second + first, queue.Queue()
    settings = pb.TranscribeSettings(model="whisper-tiny", languages=["en"], max_window_seconds=6)
    settings.live.interval_ms = 100
    requests.put(pb.TranscribeRequest(settings=settings))
    call, replies = server.stub.Transcribe(iter(requests.get, None), timeout=120), []
    for start in range(0, len(audio), 2 * RATE):
        requests.put(
            pb.TranscribeRequest(audio=pb.Audio(pcm=audio[start : start + 2 * RATE], sample_rate=RATE))
        )
        while start + 2 * RATE <= len(audio) and not any(r.delta.seconds > start / 2 / RATE for r in replies):
            replies.append(next(call))
    early = "".join(reply.delta.text for reply in replies)
    requests.put(None)
    replies += call

    assert early.lower().startswith(" after the storm had passed")
    assert any(reply.delta.guess for reply in replies)
    assert len({reply.segment.window_start for reply in replies if reply.HasField("segment")}) > 1
    assert word_error_rate(f"{long} {short}", "".join(reply.delta.text for reply in replies)) < 0.15
    assert replies[-1].done.seconds == pytest.approx(len(audio) / 2 / RATE)


def test_an_interval_out_of_range_is_refused(server):
    settings = pb.TranscribeSettings(model="whisper-tiny", live=pb.Live(interval_ms=1))
    with pytest.raises(grpc.RpcError, match=r"live\.interval_ms must be from 100"):
        list(server.stub.Transcribe(iter([pb.TranscribeRequest(settings=settings)])))


class Stuck:
    """A recogniser whose second partial reading never ends."""

    groups, languages, window_seconds = (), {"en": "english"}, 30

    def __init__(self):
        self.tasks, self.asked = [], asyncio.Queue()

    def check_task(self, task):
        pass

    async def listen(self, hold, samples):
        return len(samples) / 16000

    async def write(self, hold, seconds, task, previous):
        self.tasks.append(task)
        self.asked.put_nowait(None)
        if len(self.tasks) == 2:
            await asyncio.Event().wait()
        return Transcript([], "en", 1, seconds, written=(7, 8), drafts=DraftCounts(3, 2, 1))


def test_a_commit_drops_the_partial_reading_and_drafts_from_the_one_before():
    model, sent = Stuck(), []

    async def audio():
        for _ in range(2):
            yield pb.Audio(pcm=bytes(32000), sample_rate=16000)
            await model.asked.get()

    async def nothing():
        pass

    settings = pb.TranscribeSettings(live=pb.Live(), voice_activity=pb.VoiceActivity(disabled=True))
    pipeline = LiveTranscription(model, settings, audio(), SimpleNamespace(send=sent.append, drained=nothing))
    asyncio.run(asyncio.wait_for(pipeline.run(SimpleNamespace(pause=nothing)), 60))
    assert [(task.tentative, task.draft) for task in model.tasks] == [
        (True, ()),
        (True, (7, 8)),
        (False, (7, 8)),
    ]
    done = sent[-1].done
    assert (done.drafted_tokens, done.accepted_tokens, done.replayed_tokens) == (6, 4, 2)
