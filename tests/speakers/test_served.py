"""Speakers and channels through a real server, on conversations between Piper's voices."""

import base64
import re
from itertools import pairwise

import grpc
import httpx
import numpy as np
import pytest
from openai.types import audio as sdk

from sayso_proto.v1 import speech_pb2 as pb
from tests.gateway.harness import events, refusal
from tests.gateway.media import wav
from tests.support.servers import transcribe_requests
from tests.support.speakers import RATE, Turn, compare, error_rate, read_rttm, share_with_right_speaker
from tests.support.speech import SENTENCES, word_error_rate

SCRIPT = [("alloy", 1), ("ash", 4), ("alloy", 6), ("ash", 7)]


@pytest.fixture(scope="module")
def say(speakers_home, server):
    return lambda voice, line: server.speak(SENTENCES[line], voice=voice, seed=1, sample_rate=RATE)[0]


@pytest.fixture(scope="module")
def talk(say):
    """Samples, and the true turns."""
    parts = [np.pad(say(*line), (0, RATE // 4)) for line in SCRIPT]
    times = np.cumsum([0, *map(len, parts)]) / RATE
    turns = [Turn(times[at], times[at + 1], who, SENTENCES[line]) for at, (who, line) in enumerate(SCRIPT)]
    return np.concatenate(parts), turns


@pytest.fixture(scope="module")
def post(speakers_home, server):
    def post(audio, **fields):
        fields = {"model": "whisper-tiny", "language": "en", **fields}
        files = {"file": ("my call.wav", audio)}
        return httpx.post(f"{server.url}/v1/audio/transcriptions", files=files, data=fields, timeout=None)

    return post


def data_url(samples):
    return "data:audio/wav;base64," + base64.b64encode(wav(samples)).decode()


def test_openais_contract_with_a_known_speaker(server, say, talk):
    reply = server.openai.audio.transcriptions.with_raw_response.create(
        model="gpt-4o-transcribe-diarize",
        file=("talk.wav", wav(talk[0])),
        response_format="diarized_json",
        chunking_strategy="auto",
        known_speaker_names=["A"],
        known_speaker_references=[data_url(say("ash", 10))],
    )
    result = sdk.TranscriptionDiarized.model_validate_json(reply.text, strict=True)
    assert " ".join(segment.text for segment in result.segments) == result.text
    for name, voice in [("A", "ash"), ("B", "alloy")]:  # The letter that a known speaker has is passed over.
        said = " ".join(segment.text for segment in result.segments if segment.speaker == name)
        assert word_error_rate(" ".join(turn.text for turn in talk[1] if turn.speaker == voice), said) < 0.15


def test_openais_stream(post, talk):
    *rest, done = events(post(wav(talk[0][: 9 * RATE]), response_format="diarized_json", stream="true").text)
    deltas = [sdk.TranscriptionTextDeltaEvent.model_validate(each, strict=True) for each in rest[::2]]
    segments = [sdk.TranscriptionTextSegmentEvent.model_validate(each, strict=True) for each in rest[1::2]]
    assert [delta.segment_id for delta in deltas] == [segment.id for segment in segments]
    assert "".join(delta.delta for delta in deltas) == done["text"]
    assert (segments[0].speaker, segments[-1].speaker) == ("A", "B")


def test_words_have_their_speakers(post, talk):
    fields = {"response_format": "verbose_json", "timestamp_granularities[]": "word"}
    result = post(wav(talk[0]), diarize="true", **fields).json()
    words = [Turn(word["start"], word["end"], word["speaker"]) for word in result["words"]]
    assert share_with_right_speaker(talk[1], words) >= 0.95
    assert {segment["speaker"] for segment in result["segments"]} == {"A", "B"}


@pytest.mark.parametrize(("fields", "count"), [({}, 2), ({"max_speakers": 1}, 1), ({"speakers": 3}, 3)])
def test_turns_alone_need_no_recogniser(post, talk, fields, count):
    turns = read_rttm(post(wav(talk[0]), response_format="rttm", model="none", **fields).text)["my_call"]
    assert len({turn.speaker for turn in turns}) == count
    assert fields or error_rate(compare(talk[1], turns)[0]) < 0.2


def test_the_sides_of_a_call_that_speak_at_once(post, say):
    left, right = say("alloy", 4), np.pad(say("ash", 5), (RATE, 0))
    call = wav(left, np.pad(right, (0, len(left) - len(right))))
    segments = post(call, channels="separate", diarize="true", response_format="verbose_json").json()[
        "segments"
    ]
    assert [each["start"] for each in segments] == sorted(each["start"] for each in segments)
    for channel, (speaker, line) in enumerate([("A", 4), ("B", 5)]):
        own = [each for each in segments if each["channel"] == channel]
        assert {each["speaker"] for each in own} == {speaker}
        assert word_error_rate(SENTENCES[line], "".join(each["text"] for each in own)) < 0.2
    assert re.fullmatch(
        "(Channel [01]: .+\n){2,}", post(call, channels="separate", response_format="text").text
    )


def test_silence_has_no_speakers(post):
    assert post(wav(np.zeros(RATE)), response_format="diarized_json", speakers=2).json()["segments"] == []
    assert post(wav(np.zeros(0)), response_format="rttm").text == ""


def known(*pairs):
    names, samples = zip(*pairs, strict=True)
    return {"known_speaker_names[]": list(names), "known_speaker_references[]": [*map(data_url, samples)]}


@pytest.mark.parametrize(
    ("fields", "param", "cause"),
    [
        ({"speakers": 0}, "speakers", "speakers"),
        ({"min_speakers": 3, "max_speakers": 2}, "min_speakers", "more than max_speakers"),
        ({"speakers": 3, "max_speakers": 2}, "speakers", "more than max_speakers"),
        ({"speakers": 9}, "speakers", "too little speech"),
        (known(("Al", np.zeros(3 * RATE))), "known_speaker_references", "'Al' has no speech"),
        (known(("Al", np.zeros(RATE))), "known_speaker_references", "2 to 10 s"),
        (known(("Al", np.zeros(11 * RATE))), "known_speaker_references", "2 to 10 s"),
        (known(*[("Al", np.zeros(3 * RATE))] * 2), "known_speaker_names", "of their own"),
        ({"diarization_model": "whisper-tiny"}, "diarization_model", "diarization"),
    ],
)
def test_what_is_impossible_is_named(post, talk, fields, param, cause):
    assert cause in refusal(post(wav(talk[0][: 3 * RATE]), **fields), 400, param)["message"]


def test_over_grpc_at_another_rate(server, talk):
    samples = talk[0][: 9 * RATE].repeat(2)
    requests = transcribe_requests(samples, 2 * RATE, "whisper-tiny", diarization=pb.Diarization())
    replies = list(server.stub.Transcribe(requests))
    kinds = "".join(reply.WhichOneof("event")[0] for reply in replies).replace("p", "")
    assert re.fullmatch("at+s+d", kinds)
    progress = [reply.progress.seconds for reply in replies if reply.HasField("progress")]
    assert progress == sorted(progress)
    segments = [reply.segment for reply in replies if reply.HasField("segment")]
    assert [(each.speaker, len(each.words)) for each in (segments[0], segments[-1])] == [("A", 0), ("B", 0)]
    with pytest.raises(grpc.RpcError, match="cannot be live"):
        server.transcribe(samples, RATE, diarization=pb.Diarization(), live=pb.Live())


def test_the_error_rate_on_a_real_call(post, labelled):
    (turns,) = read_rttm(post((labelled / "sample.flac").read_bytes(), response_format="rttm").text).values()
    assert error_rate(compare(read_rttm((labelled / "turns.rttm").read_text())["sample"], turns)[0]) <= 0.1
    assert any(after.start < before.end for before, after in pairwise(turns))
