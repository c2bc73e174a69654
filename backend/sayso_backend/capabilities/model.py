"""What every model has, and the settings that it is opened with."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, TypeVar, runtime_checkable

from sayso_backend.engine.cache.snapshot_folder import SnapshotFolder
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.leases import Hold

Prepared = TypeVar("Prepared")  # what a model's first phase hands to its second


@dataclass(frozen=True)
class ModelOptions:
    """Settings of the backend that concern models."""

    fit_window: bool = True  # a recogniser trained on a fixed window may shorten it to the audio
    companions: tuple[Path, ...] = ()  # the model's further files, such as a codec
    prefill_cache_bytes: int = 0  # for prompts already read; zero turns the cache off
    prefill_cache_on_device: bool = False
    kv_type: Literal["f16", "q8_0"] = "f16"
    fused_attention: bool = True
    draft_tokens: int = 15  # the most that one step of speculative decoding checks
    rollback_depth: int = 4  # steps that state which cannot be trimmed can go back without a replay
    partial_drafts: bool | None = None  # whether `Task.draft` is used; None leaves it to the family
    snapshots: SnapshotFolder | None = None  # where the prefills of stored voices outlive the worker


@runtime_checkable
class WarmsUp(Protocol):
    async def warm_up(self, hold: Hold) -> None:
        """Build the graphs that requests will need, for a model that one short request would not prepare."""


class Model(Protocol):
    sample_rate: int
    groups: Sequence[WeightGroup]  # in order of use; the first serves the first phase only
