"""The systemd unit's command and settings, run as a plain process."""

import sys
from pathlib import Path

import httpx

from sayso_gateway.settings import GatewaySettings
from tests.support.servers import started

UNIT = Path(__file__).parents[2] / "deploy/sayso.service"


def test_the_unit_serves_with_its_settings_file_and_stops_cleanly(tmp_path):
    text = UNIT.read_text().replace("/var/lib/sayso", str(tmp_path))
    lines = [line.split("=", 1) for line in text.splitlines() if "=" in line and not line.startswith("#")]
    unit = dict(lines)
    variables = dict(
        item.split("=") for key, value in lines if key == "Environment" for item in value.split()
    )
    assert int(unit["TimeoutStopSec"]) > GatewaySettings.model_fields["drain_seconds"].default + 5

    program, command = unit["ExecStart"].split()
    program = [sys.executable, "-m", Path(program).name]
    (tmp_path / "settings.toml").write_text('api_key = ["from the file"]')
    with started(command, variables["SAYSO_HOME"], program=program, cwd=tmp_path, **variables) as server:
        for key, status in (("from the file", 200), ("another", 401)):
            reply = httpx.get(f"{server.url}/v1/models", headers={"authorization": f"Bearer {key}"})
            assert reply.status_code == status
        server.process.terminate()
        assert server.process.wait(30) == 0
