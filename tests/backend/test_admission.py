import asyncio
from types import SimpleNamespace

import grpc
import pytest

from sayso_backend.errors import InvalidRequest
from sayso_backend.service.front.admission import Admission
from sayso_backend.settings import BackendSettings
from sayso_common.telemetry import Telemetry


@pytest.mark.parametrize("refuses", [False, True], ids=["a reply", "a status"])
def test_a_send_that_loses_the_race_with_a_deadline_is_a_cancellation(refuses):
    async def fail(*_):
        raise grpc.aio.InternalError

    async def handle():
        context = SimpleNamespace(invocation_metadata=tuple, write=fail, abort=fail)
        async with admission.call("Synthesize", context) as call:
            if refuses:
                raise InvalidRequest("no")
            await call.write(b"")

    admission = Admission(BackendSettings(), Telemetry("test", scraped=False))
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(handle())
    assert admission.requests == 0
