"""The worker's account of where each weight group is."""

import math
from collections.abc import Mapping

from sayso_backend.capabilities import Model, every_group
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.runtime import Engine
from sayso_backend.engine.scheduler.policy import Presence
from sayso_proto.v1 import speech_pb2 as pb


def describe(engine: Engine, models: Mapping[str, Model]) -> pb.GetStatusResponse:
    budget = engine.policy.budget
    return pb.GetStatusResponse(
        device=engine.device.name,
        budget_bytes=int(budget) if budget < math.inf else 0,
        used_bytes=engine.policy.used,
        models=[
            pb.ModelStatus(name=name, groups=[_group(engine, group) for group in every_group(model)])
            for name, model in models.items()
        ],
    )


def _group(engine: Engine, group: WeightGroup) -> pb.GroupStatus:
    device = group.placement.device
    status = pb.GroupStatus(
        name=group.name,
        device=f"{device.name}+cpu" if group.is_split else device.name,
        state=group.presence.name.lower(),
        weight_bytes=group.weight_bytes,
        working_bytes=sum(
            slot.size + slot.borrowed for slot in group.slots if slot.presence is Presence.RESIDENT
        ),
        loads=group.loads,
        evictions=group.evictions,
        note=group.note,
    )
    if group.presence is Presence.RESIDENT:
        status.state = (
            "leased" if engine.policy.is_leased(group) else "held" if engine.policy.is_held(group) else "idle"
        )
        status.resident_bytes = group.device_bytes
        status.working_bytes += group.scratch_bytes + group.borrowed
    return status
