"""Text that is spoken as it arrives."""

import random
from itertools import pairwise

import grpc
import pytest

from sayso_proto.v1 import speech_pb2 as pb
from tests.speech.support import Stream, audio, whole, words
from tests.support.processes import eventually

TEXT = "Dr. Lee paid 3.5 euros. **Why?** [pause:0.3s] Ask!\n\n- One\n- Two"


@pytest.mark.parametrize(("cuts", "speed"), [(3, 1), (15, 2), (len(TEXT) - 1, 1)])
def test_any_pieces_give_the_audio_and_times_of_the_whole(server, cuts, speed):
    places = [0, *sorted(random.Random(cuts).sample(range(1, len(TEXT)), cuts)), len(TEXT)]
    first, *rest = (TEXT[start:end] for start, end in pairwise(places))
    fields = {"word_times": True, "speed": speed, "sample_rate": 24000}
    streamed, plain = Stream(server, text=first, **fields).finish(rest), whole(server, TEXT, **fields)
    assert audio(streamed) == audio(plain)
    assert words(streamed) == words(plain)
    assert streamed[-1].done == plain[-1].done


def test_a_settled_sentence_is_spoken_and_a_flush_gives_the_rest(offline):
    """This server keeps no idle weights, so only the call's own hold keeps them between pieces."""

    def loads():
        return [group.loads for name, group in offline.groups().items() if "ljspeech" in name]

    stream = Stream(offline, word_times=True, sample_rate=24000)
    stream.send(text="Tea is ready. Come")
    assert [word.word for word in words(stream.until("audio"))] == ["Tea", "is", "ready"]
    stream.send(flush=pb.Flush())
    said, before = audio(stream.until("flushed")), loads()
    assert said == audio(whole(offline, "Tea is ready. Come", sample_rate=24000))
    assert [word.offset for word in words(stream.finish([" in."]))] == [0, 4, 7, 14, 19]
    assert loads() == before


def test_cancelling_ends_the_work(server):
    stream = Stream(server)
    stream.send(text="Go on. " * 20_000)
    stream.until("audio")
    stream.call.cancel()
    eventually(lambda: server.status().requests == 0)


def test_no_text_is_still_audio(server):
    assert audio(Stream(server).finish())


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([{"text": "Hi."}], "first message must be the settings"),
        ([{"settings": {"model": "piper"}}] * 2, "must be text or a flush"),
        ([{"settings": {"model": "piper", "phoneme_ids": [1]}}], "only Synthesize takes phoneme_ids"),
        ([{"settings": {"model": "piper"}}, {"text": " " * 1_000_001}], "longer than the limit"),
        ([{"settings": {"model": "piper"}}, {"text": "<speak><s>Hi."}], "SSML"),
    ],
    ids=range(5),
)
def test_a_faulty_call_names_its_cause(server, messages, cause):
    with pytest.raises(grpc.RpcError, match=cause):
        list(server.stub.SynthesizeStream(pb.SynthesizeStreamRequest(**message) for message in messages))
