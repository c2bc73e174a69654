"""The calls that speak or read a text, as work for the worker."""

import json
from collections.abc import AsyncIterator
from dataclasses import asdict, replace

from sayso_backend.errors import InvalidRequest, LimitExceeded, SaysoError
from sayso_backend.service.front.admission import Call
from sayso_backend.service.front.voices import VoiceChooser
from sayso_backend.service.front.worker_call import WorkerCall
from sayso_backend.service.front.worker_supervisor import WorkerSupervisor
from sayso_backend.service.ipc import Action
from sayso_proto.v1 import speech_pb2 as pb


async def speech_work(
    call: Call,
    action: Action,
    request: pb.SynthesizeRequest,
    voices: VoiceChooser,
    supervisor: WorkerSupervisor,
    pieces: AsyncIterator[bytes] | None = None,
) -> WorkerCall:
    async def answer(question: bytes) -> bytes:
        try:
            job = await voices.job(action, call.model, *json.loads(question))
        except SaysoError as fault:
            return fault.to_bytes()
        async with supervisor.worker(job.files):  # which notes the files as in use
            return json.dumps(asdict(job)).encode()

    job = await voices.job(action, call.model, request.voice, request.language, voices.usual_language)
    job = replace(job, request_id=call.id, traced=call.span.recording)
    return WorkerCall(supervisor, job, request.SerializeToString(), pieces, answer)


async def checked_pieces(
    requests: AsyncIterator[pb.SynthesizeStreamRequest], length: int, limit: int
) -> AsyncIterator[bytes]:
    """The rest of a text of which `length` characters have come, serialised."""
    async for request in requests:
        if request.WhichOneof("event") not in ("text", "flush"):
            raise InvalidRequest("after the settings, every message must be text or a flush", param="text")
        if (length := length + len(request.text)) > limit:
            raise LimitExceeded(f"the text is longer than the limit of {limit} characters", param="text")
        yield request.SerializeToString()
