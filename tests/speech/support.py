import json
import queue

import httpx

from sayso_proto.v1 import speech_pb2 as pb

GERMAN = "Guten Morgen, ich möchte einen Kaffee und ein Stück Kuchen."
JAPANESE = "今日は東京に行きます。"


def post(server, route, text, **fields):
    body = {"model": "tts-1", "voice": "alloy", "input": text, "response_format": "pcm", "seed": 1}
    return httpx.post(f"{server.url}/v1/audio/{route}", json=body | fields, timeout=120, trust_env=False)


def reading(server, text, **fields):
    reply = post(server, "reading", text, **fields)
    assert reply.status_code == 200, reply.text
    return reply.json()["sentences"]


def events(server, text, **fields):
    reply = post(server, "speech", text, stream_format="sse", **fields)
    assert reply.status_code == 200, reply.text
    return [json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: ")]


def whole(server, text, **fields):
    request = pb.SynthesizeRequest(**{"model": "piper", "seed": 1, "text": text} | fields)
    return list(server.stub.Synthesize(request, timeout=120))


def audio(replies):
    return b"".join(reply.audio.pcm for reply in replies)


def words(replies):
    return [word for reply in replies for word in reply.words]


class Stream:
    """A SynthesizeStream call, driven step by step."""

    def __init__(self, server, **fields):
        self._requests = queue.Queue()
        self.send(settings=pb.SynthesizeRequest(**{"model": "piper", "seed": 1} | fields))
        self.call = server.stub.SynthesizeStream(iter(self._requests.get, None), timeout=120)
        self.call.add_done_callback(lambda _: self._requests.put(None))
        self.replies = []
        self.until("admitted")

    def send(self, **message):
        self._requests.put(pb.SynthesizeStreamRequest(**message))

    def until(self, kind):
        while not (reply := next(self.call)).HasField(kind):
            self.replies.append(reply)
        self.replies.append(reply)
        return self.replies

    def finish(self, pieces=()):
        for piece in pieces:
            self.send(text=piece)
        self._requests.put(None)
        return self.until("done")
