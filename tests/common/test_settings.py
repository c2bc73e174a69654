"""Flags, variables and the settings file."""

import os

import pytest

from sayso.__main__ import hand_over
from sayso_backend.settings import BackendSettings
from sayso_common.flags import StartupError, load_settings, parse_flags
from sayso_gateway.settings import GatewaySettings

FILE = """\
# One file for both servers.
port = 9000
log-level = "DEBUG"
api_key = ["first", "second"]
cors_origin = []
max_upload_bytes = "500MB"
hot_swap = true
pin = "piper,whisper-base"

[alias]
"gpt-realtime-1.5" = "kokoro"

[pool]
kokoro = ["gpu:1", "gpu:2"]
"""


@pytest.fixture(autouse=True)
def own_home(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("SAYSO_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SAYSO_HOME", str(tmp_path))


def settings(kind, *argv):
    return load_settings(kind, parse_flags("sayso", "", kind.model_fields, list(argv)))


def test_flags_are_repeated_negated_and_never_abbreviated(monkeypatch):
    monkeypatch.setenv("SAYSO_HOT_SWAP", "1")
    flags = "--no-vram-swap", "--no-hot-swap", "--pin", "a,b", '--pin=["c"]', "--models", "x=a/b"
    backend = settings(BackendSettings, *flags, "--models", '{"y": "c,d"}', "--vram-budget", "2GB")
    assert (backend.no_vram_swap, backend.hot_swap, backend.vram_budget) == (True, False, 2 * 10**9)
    assert (backend.pin, backend.models) == (["a", "b", "c"], {"x": "a/b", "y": "c,d"})
    for wrong in ("--hot", "--no-no-vram-swap", "--hot_swap"):
        with pytest.raises(StartupError, match="unrecognized"):
            settings(BackendSettings, wrong)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_the_home_folders_file_sets_both_servers(tmp_path, encoding, newline):
    (tmp_path / "settings.toml").write_text(FILE, encoding, newline=newline)
    gateway, backend = settings(GatewaySettings), settings(BackendSettings)
    assert (gateway.port, gateway.log_level, gateway.max_upload_bytes) == (9000, "debug", 500_000_000)
    assert [key.get_secret_value() for key in gateway.api_key] == ["first", "second"]
    assert (gateway.alias, gateway.pool) == ({"gpt-realtime-1.5": "kokoro"}, {"kokoro": ["gpu:1", "gpu:2"]})
    assert (gateway.cors_origin, backend.hot_swap, backend.pin) == ([], True, ["piper", "whisper-base"])


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    (tmp_path / "settings.toml").write_text("max_sockets = 9")
    (tmp_path / "other.toml").write_text("port = 1\nmax_text_chars = 1\nmax_http_requests = 1")
    monkeypatch.setenv("SAYSO_PORT", "2")
    monkeypatch.setenv("SAYSO_MAX_TEXT_CHARS", "2")
    got = settings(GatewaySettings, "--config", str(tmp_path / "other.toml"), "--port", "3")
    assert (got.port, got.max_text_chars, got.max_http_requests, got.max_sockets) == (3, 2, 1, 256)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "No such file"),
        (b"port = 70000", "port: Input should be less"),
        (b"log_level = [1]", "log_level: Input should be"),
        (b"\nhost = localhost", "line 2"),
        (b"port = 1\nPORT = 2", "port is set twice"),
        ("port = 1".encode("utf-16"), "saved as UTF-8"),
        (b"api_keys = 'secret'", "api_keys is not a setting; did you mean api_key?"),
        (b"[gateway]\nport = 1", "under no heading"),
    ],
)
def test_a_fault_in_the_file_stops_the_command_and_is_located(tmp_path, capsys, monkeypatch, data, cause):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    if data:
        (tmp_path / "my.toml").write_bytes(data)
    assert hand_over("gateway", ["--config", str(tmp_path / "my.toml")]) == 2
    message = capsys.readouterr().err
    assert "my.toml" in message
    assert cause in message
    assert "secret" not in message
