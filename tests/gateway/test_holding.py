"""Whatever a client can hold has a bound and a deadline."""

import select
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

import httpx
import psutil
import pytest

from tests.gateway import harness
from tests.gateway.harness import events, gateway_process, refusal
from tests.gateway.media import CLIP, tone, wav
from tests.support.processes import eventually
from tests.support.servers import memory

UPLOAD = (
    b"POST /v1/audio/transcriptions HTTP/1.1\r\nhost: sayso\r\ncontent-length: 999999\r\n"
    b"content-type: multipart/form-data; boundary=x\r\n\r\n"
    b'--x\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\n'
)
HEALTH = b"GET /health HTTP/1.1\r\nhost: sayso\r\n\r\n"
SOCKET = (
    b"GET /v1/realtime HTTP/1.1\r\nhost: sayso\r\nconnection: upgrade\r\nupgrade: websocket\r\n"
    b"sec-websocket-version: 13\r\nsec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
STARTS = {"nothing": b"", "half a head": UPLOAD[:50], "a head": UPLOAD, "a second head": HEALTH + b"GET /"}


@contextmanager
def gateway_after(script, preamble, *flags):
    program = [sys.executable, "-c", f"{preamble}\nfrom sayso.__main__ import main\nmain()"]
    with (
        mock.patch.object(harness, "SAYSO", program),
        gateway_process(script[0], [script[1]], *flags) as made,
    ):
        yield made


@pytest.fixture(scope="module")
def cramped(script):
    """With 256 descriptors, 2 MB for a file, and two places."""
    limits = (
        "from resource import *; setrlimit(RLIMIT_NOFILE, (256, 256)); setrlimit(RLIMIT_FSIZE, (2**21,) * 2)"
    )
    with gateway_after(script, limits, "--max-http-requests", "2") as gateway:
        yield gateway


def connect(gateway, first):
    connection = socket.create_connection(("127.0.0.1", gateway.port), timeout=30)
    connection.sendall(first)
    return connection


@pytest.mark.parametrize("start", STARTS)
def test_more_idle_connections_than_descriptors_keep_nobody_out(cramped, start):
    logged = len(cramped.log())
    with ExitStack() as held:
        speech = {"model": "endless", "input": "a.", "response_format": "pcm"}
        playing = held.enter_context(cramped.stream("POST", "/v1/audio/speech", json=speech)).iter_bytes()
        for _ in range(400):
            held.enter_context(connect(cramped, STARTS[start]))
        reply = httpx.post(f"{cramped.url}/v1/audio/transcriptions", files={"file": CLIP}, timeout=30)
        assert reply.status_code == 200
        assert all(next(playing) for _ in range(200))  # Work in progress is not what gives way.
    assert len(cramped.log()) - logged < 100_000


def test_an_upload_that_lags_gives_its_place_to_another(cramped):
    with (
        connect(cramped, UPLOAD + bytes(200_000)) as first,
        connect(cramped, UPLOAD + bytes(200_000)) as second,
    ):

        def ended():
            cramped.delete("/v1/audio/voices/none")  # It asks for room, and never takes an upload's.
            return select.select([first, second], [], [], 0)[0]

        assert eventually(ended)[0].recv(12).endswith(b"408")
        assert cramped.speak().is_success


def test_a_full_temporary_folder_is_named(cramped):
    assert "disk space" in refusal(cramped.transcribe(wav(tone(160))), 507)["message"]
    inline = {"input_audio": {"data": "A" * 5_000_000}}
    assert "disk space" in refusal(cramped.post("/v1/audio/transcriptions", json=inline), 507)["message"]
    assert cramped.transcribe(CLIP).is_success


def test_dripping_bytes_puts_off_no_deadline(script):
    hurry = (
        "from sayso_gateway import connections as c, intake\n"
        "c.FIRST_REQUEST_SECONDS = c.NEXT_REQUEST_SECONDS = intake.FIRST_LAG_SECONDS = 1"
    )

    def drip(first):
        """What the server says before it hangs up."""
        said = b""
        with connect(gateway, first) as connection, suppress(ConnectionError):
            for _ in range(300):
                if not select.select([connection], [], [], 0.1)[0]:
                    connection.sendall(b"a" if first else b"")
                elif not (more := connection.recv(9999)):
                    return said
                else:
                    said += more
            pytest.fail("it is still open")
        return said

    with gateway_after(script, hurry) as gateway, ThreadPoolExecutor() as threads:
        assert [said[9:12] for said in threads.map(drip, STARTS.values())] == [b"", b"", b"408", b"200"]


@pytest.mark.parametrize(
    ("first", "frames"),
    [
        (b"", (b"\x89\xfd\0\0\0\0" + bytes(125)) * 150_000),
        (b"\x01\x80\0\0\0\0", b"\0\x82\0\0\0\0ab" * 200_000),
    ],
    ids=["pings", "fragments"],
)
def test_a_sockets_small_frames_do_not_pile_up(cramped, first, frames):
    with connect(cramped, SOCKET) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        assert connection.recv(12).endswith(b"101")
        before = memory(cramped.process)
        connection.sendall(first + frames)
        process = psutil.Process(cramped.process.pid)
        eventually(lambda: process.cpu_percent(0.3) < 5 and process.status() == psutil.STATUS_SLEEPING)
        assert memory(cramped.process) - before < 6_000_000


def test_requests_that_outlast_the_drain_are_told_so(script):
    speech = {"model": "hush", "input": "a.", "stream_format": "sse"}
    with (
        gateway_process(script[0], [script[1]], "--drain-seconds", "0.2") as gateway,
        ThreadPoolExecutor() as threads,
        gateway.stream("POST", "/v1/audio/speech", json=speech) as stream,
    ):
        hung = {"json": {"model": "hang", "input": "a."}, "headers": {"x-request-id": "outlasts"}}
        waiting = threads.submit(gateway.post, "/v1/audio/speech", **hung)
        eventually((script[0] / "outlasts.started").exists)
        gateway.process.send_signal(signal.SIGTERM)

        assert refusal(waiting.result(), 503)["code"] == "draining"
        assert waiting.result().headers["retry-after"]
        text = []
        with pytest.raises(httpx.RemoteProtocolError):
            text.extend(stream.iter_text())
        assert events("".join(text))[-1]["error"]["code"] == "draining"
        assert gateway.process.wait(30) == 0
