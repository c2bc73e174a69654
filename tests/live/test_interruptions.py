"""A response whose text is still arriving, and one that its listener cuts short."""

import json
from base64 import b64decode

import pytest

from sayso_proto.v1 import speech_pb2 as pb
from tests.support.realtime import RATE, connect

AUDIO, SAID = "response.output_audio.delta", "response.output_audio_transcript.delta"


@pytest.fixture
def socket(server):
    with connect(server.url) as opened:
        yield opened


def send(socket, kind, **fields):
    """Sayso's own fields and events, which the SDK does not know."""
    socket.connection.send_raw(json.dumps({"type": kind, **fields}))


def pcm(socket):
    return b"".join(b64decode(event.delta) for event in socket.all(AUDIO))


def transcript(socket, item_id):
    socket.send("conversation.item.retrieve", item_id=item_id)
    return socket.until("conversation.item.retrieved").item.content[0].transcript


def spoken(server, text):
    request = pb.SynthesizeRequest(model="piper", text=text, seed=1, sample_rate=RATE, word_times=True)
    return list(server.stub.Synthesize(request))


def test_text_is_spoken_as_it_arrives(server, socket):
    send(socket, "response.create", response={"input_stream": True, "seed": 1})
    for piece in ("Ask Dr", ". Lee", ". He has 3", "."):
        send(socket, "input_text.append", text=piece)
    socket.until(AUDIO)
    send(socket, "input_text.append", text="5 of them")
    send(socket, "input_text.commit")
    done, text = socket.until("response.done").response, "Ask Dr. Lee. He has 3.5 of them"
    assert done.output[0].content[0].transcript == "".join(e.delta for e in socket.all(SAID)) == text
    assert pcm(socket) == b"".join(reply.audio.pcm for reply in spoken(server, text))
    send(socket, "input_text.append", text="More.")
    assert socket.until("error").error.code == "response_not_open"


def test_a_cancelled_response_reports_what_was_sent_and_drops_late_text(socket):
    send(socket, "response.create", response={"input_stream": True})
    send(socket, "input_text.append", text="Tea is ready")
    send(socket, "input_text.flush")
    send(socket, "input_text.append", text=" and it is")
    while not socket.until(SAID).delta.endswith("ready"):
        pass
    socket.send("response.cancel")
    send(socket, "input_text.append", text=" hot. Come in.")
    done = socket.until("response.done").response
    assert (done.status, done.output[0].content[0].transcript) == ("cancelled", "Tea is ready")
    assert transcript(socket, done.output[0].id) == "Tea is ready"


@pytest.mark.parametrize("repeats", [1, 5000], ids=["finished", "in progress"])
def test_truncating_keeps_the_words_that_were_heard(server, socket, repeats):
    heard = "Tea costs $3.50,"
    last = [word for reply in spoken(server, f"{heard} they say.") for word in reply.words][2]
    end_ms = round(1000 * last.end) + 1
    message = {"role": "user", "content": [{"type": "input_text", "text": f"{heard} they say. " * repeats}]}
    send(socket, "response.create", response={"input": [message], "seed": 1})
    item = socket.until(AUDIO).item_id
    while len(pcm(socket)) < 2 * RATE * end_ms / 1000:
        socket.until(AUDIO)
    if repeats == 1:
        socket.until("response.done")
    socket.send("conversation.item.truncate", item_id=item, content_index=0, audio_end_ms=end_ms)
    assert socket.until("conversation.item.truncated").audio_end_ms == end_ms
    assert socket.all("response.done")[0].response.status == ("completed" if repeats == 1 else "cancelled")
    assert transcript(socket, item) == heard

    for fields, param in [({"item_id": "item_1"}, "item_id"), ({"audio_end_ms": 10**9}, "audio_end_ms")]:
        socket.send("conversation.item.truncate", **{"item_id": item, "audio_end_ms": 0} | fields)
        assert socket.until("error").error.param == param
    assert transcript(socket, item) == heard


def test_word_times_ride_on_the_audio(socket):
    message = {"role": "user", "content": [{"type": "input_text", "text": "It is $5."}]}
    send(socket, "response.create", response={"input": [message], "word_times": True})
    while (event := json.loads(socket.connection.recv_bytes()))["type"] != AUDIO:
        pass
    assert [(word["word"], word["offset"]) for word in event["words"]] == [("It", 0), ("is", 3), ("$5", 6)]
