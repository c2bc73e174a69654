"""Real `sayso` processes with real models, for tests and benchmarks."""

import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import grpc
import numpy as np
import psutil

from sayso_proto.v1 import speech_pb2 as pb
from sayso_proto.v1.speech_pb2_grpc import SpeechStub
from tests.support.processes import SAYSO, environment, eventually, free_port


def sayso(*arguments, check=True, **variables):
    """Run a command to its end."""
    done = subprocess.run(
        [*SAYSO, *map(str, arguments)], capture_output=True, text=True, env=environment(**variables)
    )
    assert not check or done.returncode == 0, done.stderr
    return done


class Server:
    """`sayso backend`, or `sayso serve`, which also has a `url`."""

    def __init__(self, process, log_path, url):
        self.process, self._log_path, self.url = process, log_path, url
        ready = "listening on" if url else "serving gRPC"
        eventually(lambda: process.poll() is not None or ready in self.log(), 120)
        assert process.poll() is None, self.log()
        self.address = re.search(r"serving gRPC on (\S+)", self.log())[1]
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.http2.bdp_probe", 0),
            ("grpc.max_reconnect_backoff_ms", 200),
        ]
        self.channel = grpc.insecure_channel(self.address, options)
        self.stub = SpeechStub(self.channel)

    @cached_property
    def openai(self):
        from openai import OpenAI

        return OpenAI(base_url=f"{self.url}/v1", api_key="unused", max_retries=0)

    def log(self):
        return self._log_path.read_text()

    def processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def status(self):
        return self.stub.GetStatus(pb.GetStatusRequest())

    def groups(self):
        """The status of each group, by `model:group`."""
        return {
            f"{model.name}:{group.name}": group for model in self.status().models for group in model.groups
        }

    def speak(self, text="", model="piper", **fields):
        """Float samples and their rate, over gRPC."""
        replies = list(self.stub.Synthesize(pb.SynthesizeRequest(model=model, text=text, **fields)))
        assert replies[-1].HasField("done")
        pcm = b"".join(reply.audio.pcm for reply in replies)
        return np.frombuffer(pcm, "<i2").astype(np.float32) / 32768, replies[0].audio.sample_rate

    def transcribe(self, samples, rate, model="whisper-tiny", **fields):
        """The segments and the totals, over gRPC."""
        replies = list(self.stub.Transcribe(transcribe_requests(samples, rate, model, **fields)))
        assert replies[0].HasField("admitted")
        assert replies[-1].HasField("done")
        return [reply.segment for reply in replies if reply.HasField("segment")], replies[-1].done

    def hear(self, samples, rate, model="whisper-tiny", **fields):
        return "".join(segment.text for segment in self.transcribe(samples, rate, model, **fields)[0])


def transcribe_requests(samples, rate, model, **fields):
    yield pb.TranscribeRequest(settings=pb.TranscribeSettings(model=model, **fields))
    for start in range(0, len(samples), rate):
        pcm = (samples[start : start + rate] * 32767).astype("<i2").tobytes()
        yield pb.TranscribeRequest(audio=pb.Audio(pcm=pcm, sample_rate=rate))


def code_of(checkout):
    """The variables for `started` that make it run another checkout's code."""
    packages = ("backend", "common", "gateway", "proto", "clients/python")
    return {"PYTHONPATH": os.pathsep.join(str(checkout.resolve() / package) for package in packages)}


@contextmanager
def started(command, home, *flags, program=SAYSO, cwd=None, **variables):
    """`command` is "serve" or "backend"."""
    port = free_port()
    arguments = [
        command,
        "--port",
        port,
        "--home",
        home,
        *(["--grpc-port", 0] if command == "serve" else []),
        *flags,
    ]
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "log").open("w") as log:
        process = subprocess.Popen(
            [*program, *map(str, arguments)], stderr=log, cwd=cwd, env=environment(**variables)
        )
        try:
            server = Server(
                process, Path(log.name), f"http://127.0.0.1:{port}" if command == "serve" else None
            )
            with server.channel:
                yield server
            assert "Traceback" not in server.log(), server.log()[-4000:]
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def memory(process, field="RssAnon"):
    """A line of /proc/PID/status, in bytes."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024
