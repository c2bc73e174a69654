"""A server among idle clients, and servers that start together. It fails if either goes wrong."""

import argparse
import resource
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx

from tests.support.processes import free_port
from tests.support.servers import memory, sayso, started

UPLOAD = (
    b"POST /v1/audio/transcriptions HTTP/1.1\r\nhost: localhost\r\ncontent-length: 999999\r\n"
    b"content-type: multipart/form-data; boundary=x\r\n\r\n"
    b'--x\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\n'
)
# What a connection sends first, and then each second.
CROWDS = {
    "silent": (b"", b""),
    "dripping a head": (UPLOAD[:50], b"a"),
    "dripping a body": (UPLOAD, b"a"),
    "dripping after 20 kB": (UPLOAD + bytes(20_000), b"a"),
    "dripping after 200 kB": (UPLOAD + bytes(200_000), b"a"),
}
MOST_SECONDS, MOST_LOG_BYTES = 30, 1_000_000


def after(preamble):
    return [sys.executable, "-c", f"{preamble}\nfrom sayso.__main__ import main\nmain()"]


def crowd(port, first, drip, count, gathered, finished):
    """Keeps `count` connections, and opens another for each that is closed."""
    connections = [None] * count
    while not finished.is_set():
        for index, connection in enumerate(connections):
            try:
                if connection is None:
                    connections[index] = connection = socket.create_connection(("127.0.0.1", port), 30)
                    connection.sendall(first)
                    connection.setblocking(False)
                connection.send(drip)
                if not connection.recv(9999):
                    raise ConnectionError
            except BlockingIOError:
                pass
            except OSError:
                connections[index] = connection and connection.close()
        gathered.set()
        finished.wait(1)
    for connection in filter(None, connections):
        connection.close()


def seconds_to_an_answer(url):
    """As an SDK would, it tries again when it is asked to."""
    start = time.monotonic()
    while time.monotonic() - start < MOST_SECONDS:
        reply = httpx.post(f"{url}/v1/audio/speech", json={"model": "tts-1", "input": "Hello."}, timeout=60)
        if reply.is_success:
            break
        time.sleep(int(reply.headers["retry-after"]))
    return time.monotonic() - start


def among_idle_clients(home, count, seconds):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))"
    passed = True
    with started("serve", home, program=after(limit)) as server, ThreadPoolExecutor() as threads:
        seconds_to_an_answer(server.url)
        for name, (first, drip) in CROWDS.items():
            logged, gathered, finished = len(server.log()), threading.Event(), threading.Event()
            held = threads.submit(crowd, httpx.URL(server.url).port, first, drip, count, gathered, finished)
            try:
                gathered.wait(60)
                end, waits = time.monotonic() + seconds, []
                while time.monotonic() < end:
                    waits.append(seconds_to_an_answer(server.url))
                    time.sleep(2)
            finally:
                finished.set()
            held.result()
            logged, megabytes = len(server.log()) - logged, memory(server.process) / 1e6
            print(f"{name}: slowest of {len(waits)} {max(waits):.1f} s, log {logged} B, {megabytes:.0f} MB")
            passed &= max(waits) < MOST_SECONDS and logged < MOST_LOG_BYTES
    return passed


def in_pairs(home, pairs):
    """Each pair has its own usual gRPC port, for which its two servers race."""
    right = 0
    for _ in range(pairs):
        program = after(
            "import sys; from sayso.commands import serve\n"
            f"serve.USUAL_GRPC_PORT = {free_port()}\n"
            "at = sys.argv.index('--grpc-port'); del sys.argv[at : at + 2]"
        )
        servers = [started("serve", home, "--max-requests", number, program=program) for number in (1, 2)]
        with ExitStack() as running, ThreadPoolExecutor() as threads:
            urls = [server.url for server in threads.map(running.enter_context, servers)]
            found = [httpx.get(f"{url}/v1/status").json()["backends"][0]["max_requests"] for url in urls]
            right += found == [1, 2]
    print(f"{right} of {pairs} pairs each used their own backend")
    return right == pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connections", type=int, default=2000)
    parser.add_argument("--seconds", type=float, default=30, help="That each crowd stays.")
    parser.add_argument("--pairs", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        sayso("pull", "--home", home, "piper/alloy")
        results = (
            among_idle_clients(home, options.connections, options.seconds),
            in_pairs(home, options.pairs),
        )
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
