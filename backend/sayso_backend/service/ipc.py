"""What front and worker say to each other, as frames on the worker's standard input and output."""

import struct
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Literal

HEADER = struct.Struct("<QBI")  # job, kind, length of the payload

# Messages that either side may have sent and not seen acknowledged. It bounds both sides' memory.
WINDOW = 8
PIPE_BYTES = 1 << 20  # the worker waits for its interpreter lock after each read, so reads should be large

Action = Literal["synthesize", "speak_stream", "read", "transcribe", "clone", "pin"]


class Kind(IntEnum):
    # To the worker.
    START = auto()  # a Job as JSON, a newline, and the request or the settings
    AUDIO = auto()  # the next piece of a streamed input, which may be text
    AUDIO_END = auto()
    CANCEL = auto()
    ANSWER = auto()  # to an ASK
    # Both ways: one AUDIO or REPLY was consumed.
    ACK = auto()
    # To the front.
    STARTED = auto()  # the job has left the queue
    REPLY = auto()
    ASK = auto()  # for a voice that the job needs
    END = auto()  # with the error, if there was one
    STATUS = auto()  # of the worker as a whole, under job 0
    REPORT = auto()  # a Report as JSON, just before END
    # Under job 0: the front asks, and the worker's event loop answers in kind.
    PING = auto()


def frame(job: int, kind: Kind, payload: bytes = b"") -> bytes:
    return HEADER.pack(job, kind, len(payload)) + payload


@dataclass(frozen=True)
class Job:
    action: Action
    label: str
    files: list[str]  # the model's, then its companions
    speaker: str
    blend: list[tuple[str, float]]
    request_id: str
    traced: bool = False  # its report is to have spans
    voice: str = ""  # its own name
    language: str = ""  # that the voice is to speak; empty for its own
    locale: str = ""  # the tag, with its region, by which its text is written out
    fallback: str = ""  # why another voice speaks than the one that fits
    detects: bool = False  # the text's language may choose another voice
    diarizer: tuple[str, list[str]] | None = None  # its label and files


@dataclass(frozen=True)
class Report:
    """Where a job's time went. The front makes telemetry of it, so that the worker imports none."""

    finished: bool
    audio_seconds: float
    caches: dict[str, bool]  # whether each one that it used had what it needed
    totals: dict[str, float]  # seconds, by activity
    spans: list[tuple[str, str, float, float]]  # activity, group, and start and end by time.monotonic()
    drafts: dict[str, int]  # tokens drafted, accepted and replayed


@dataclass(frozen=True)
class WorkerOptions:
    """The worker's share of the settings, which spares it from loading pydantic."""

    device: str
    threads: int
    kernels: str
    vram_budget: int | None
    keep_warm: float
    close_after: float
    no_vram_swap: bool
    gpu_layers: int | None
    cpu_groups: list[str]
    parallel: int | None
    batch_windows: int | None
    full_window: bool
    no_kv_reuse: bool
    kv_cache_size: int
    kv_cache_vram: bool
    snapshot_cache_size: int
    snapshot_folder: str
    kv_type: Literal["f16", "q8_0"]
    no_flash_attention: bool
    spec_draft_n_max: int
    rollback_depth: int | None
    partial_drafts: Literal["auto", "on", "off"]
    log_level: str
