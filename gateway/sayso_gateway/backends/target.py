"""One entry of `--backend` or `--pool`: an address, or a name with any number of replicas."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass

import grpc

from sayso_gateway.backends.channels import QUERY_SECONDS, is_name, is_unix_socket, open_channel, serving
from sayso_gateway.backends.statuses import BackendError
from sayso_proto.v1 import speech_pb2 as pb
from sayso_proto.v1.speech_pb2_grpc import SpeechStub

log = logging.getLogger("sayso.gateway")

_LOOK_SECONDS = 0.2  # at the channel's state, which costs no call
_RELEARN_SECONDS = 30
_MOST_REPLICAS = 256


@dataclass(frozen=True)
class Replica:
    address: str
    name: str  # as the replica calls itself, where the address may stand for several
    status: pb.GetStatusResponse | BackendError


class Target:
    """Make it in the loop that will use it."""

    def __init__(self, address: str, credentials: grpc.ChannelCredentials | None, token: str) -> None:
        self.address = address
        self._shown = address  # For our own backend, this becomes the port that others can reach.
        self.is_name = is_name(address)
        self.metadata = [("authorization", f"Bearer {token}")] if token else []
        self.models: dict[str, pb.Model] | None = None  # as last heard; None until it has answered
        self.last_turn = 0
        self._channel = open_channel(address, credentials, for_work=True)
        self._survey = open_channel(address, credentials, for_work=False)
        self._surveying = asyncio.Lock()
        self._refuses_token = False
        self.speech = SpeechStub(self._channel)
        self._learning = asyncio.create_task(self._keep_learning())

    async def close(self) -> None:
        self._learning.cancel()
        await asyncio.wait([self._learning])
        await self._channel.close(None)
        await self._survey.close(None)

    @property
    def is_connected(self) -> bool:
        """To a replica that reports itself healthy."""
        return self._channel.get_state(try_to_connect=True) is grpc.ChannelConnectivity.READY

    async def is_ready(self) -> bool:
        if self.models is None or self._refuses_token:
            with suppress(BackendError):
                await self.list_models()
        return not self._refuses_token and await serving(self._channel)

    async def list_models(self) -> dict[str, pb.Model]:
        try:
            reply = await self.speech.ListModels(
                pb.ListModelsRequest(), metadata=self.metadata, timeout=QUERY_SECONDS
            )
        except grpc.aio.AioRpcError as error:
            if error.code() is grpc.StatusCode.UNAUTHENTICATED and not self._refuses_token:
                log.error("%s refuses this gateway's --grpc-token", self.address)
                self._refuses_token = True
            raise BackendError(error) from None
        self._refuses_token = False
        self.models = {model.name: model for model in reply.models}
        return self.models

    async def replicas(self) -> list[Replica]:
        """gRPC does not list a name's replicas, but it goes round them: so ask until they repeat."""
        if not self.is_name:
            return [await self._next_replica()]
        found: dict[str, Replica] = {}
        async with self._surveying:
            for asked in range(1, _MOST_REPLICAS):
                replica = await self._next_replica()
                found[replica.name] = replica
                # One repeat is not enough: the round starts anew whenever a connection does.
                if asked > len(found) + 1 or isinstance(replica.status, BackendError):
                    break
        return [found[name] for name in sorted(found)]

    async def _next_replica(self) -> Replica:
        call = SpeechStub(self._survey).GetStatus(
            pb.GetStatusRequest(), metadata=self.metadata, timeout=QUERY_SECONDS
        )
        try:
            status = await call
        except grpc.aio.AioRpcError as error:
            return Replica(self._shown, self._shown, BackendError(error))
        name = str((await call.trailing_metadata()).get("sayso-replica") or self.address)
        if is_unix_socket(self.address):
            self._shown = name
        return Replica(self._shown, name if self.is_name else self._shown, status)

    async def _keep_learning(self) -> None:
        """Asks what it serves whenever it comes back, since it may have been given other settings."""
        due = 0.0
        while True:
            self._survey.get_state(try_to_connect=True)
            if not self.is_connected:
                due = 0.0
            elif time.monotonic() >= due:
                try:
                    await self.list_models()
                    due = time.monotonic() + _RELEARN_SECONDS
                except BackendError:
                    due = time.monotonic() + 1
            await asyncio.sleep(_LOOK_SECONDS)
