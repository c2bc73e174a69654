"""`sayso serve` with the real backend, which loads no model here."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import psutil
import pytest

from tests.support.processes import SAYSO, environment, eventually, free_port, running
from tests.support.servers import started


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def serve(home, *flags):
    port = free_port()
    command = [*SAYSO, "serve", "--port", str(port), "--grpc-port", "0", "--home", home, *flags]
    with (
        running(command, env=environment()) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
    ):
        assert eventually(lambda: [http.get("/health/ready")])[0].is_success  # The very first answer.
        yield process, http


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left_behind(tmp_path, number):
    with serve(tmp_path) as (process, _):
        family = psutil.Process(process.pid).children(recursive=True)
        assert family
        process.send_signal(number)
        assert process.wait(20) == (0 if number == signal.SIGINT else -number)
        eventually(lambda: not any(map(alive, family)), 0 if number == signal.SIGINT else 15)


def test_flags_are_handed_on_and_a_dead_backend_is_replaced(tmp_path):
    with serve(tmp_path, "--max-requests", "3", "--no-vram-swap") as (process, http):
        [first] = psutil.Process(process.pid).children()
        assert "--no-vram-swap" in first.cmdline()
        family = [first, *first.children(recursive=True)]
        first.kill()
        eventually(lambda: not any(map(alive, family)))
        eventually(lambda: http.get("/v1/status").json()["backends"][0].get("max_requests") == 3)
        family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        assert process.wait(20) == 0
        assert not any(map(alive, family))


def test_a_backend_that_cannot_start_ends_the_command_with_its_error():
    command = [*SAYSO, "serve", "--port", "0", "--grpc-port", "0", "--threads", "many"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), timeout=60)
    assert done.returncode != 0
    assert "threads" in done.stderr
    assert "Traceback" not in done.stderr


def test_servers_that_want_one_port_each_use_their_own_backend(tmp_path):
    """Both find the port free, as when they start together."""
    program = (
        f"from sayso.commands import serve; serve._grpc_port = lambda asked: {free_port()}\n"
        "from sayso.__main__ import main; main()"
    )
    with (
        started("serve", tmp_path, "--max-requests", 1, program=[sys.executable, "-c", program]) as first,
        started("serve", tmp_path, "--max-requests", 2, program=[sys.executable, "-c", program]) as second,
    ):
        assert first.address != second.address
        for number, server in enumerate((first, second), 1):
            [backend] = httpx.get(f"{server.url}/v1/status", trust_env=False).json()["backends"]
            assert (backend["max_requests"], backend["replica"]) == (number, server.address)


def test_the_backend_is_not_blamed_when_the_gateway_has_no_descriptors(tmp_path):
    with started("serve", tmp_path, "--hang-seconds", 2) as server:
        gateway, backend = server.processes()[:2]
        time.sleep(0.5)  # for the supervisor to have heard from it once
        limits = gateway.rlimit(psutil.RLIMIT_NOFILE)
        gateway.rlimit(psutil.RLIMIT_NOFILE, (3, limits[1]))
        time.sleep(3)
        gateway.rlimit(psutil.RLIMIT_NOFILE, limits)
        assert alive(backend)


@pytest.mark.parametrize("arguments", [["models"], ["serve", "--help"], ["--version"]], ids=" ".join)
def test_a_closed_pipe_is_no_fault(tmp_path, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        options = {"stdout": closed, "stderr": subprocess.PIPE, "env": environment(SAYSO_HOME=str(tmp_path))}
        assert subprocess.run([*SAYSO, *arguments], **options).stderr == b""
