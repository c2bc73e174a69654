"""The backend's settings: each is a flag, and a `SAYSO_*` variable of the same name."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ByteSize, Field, ValidationInfo, field_validator
from pydantic_settings import CliToggleFlag

from sayso_common.settings import Items, Pairs, ServerSettings

WeightType = Annotated[
    Literal["auto", "f32", "f16", "bf16", "q8_0", "q5_0", "q4_0"], BeforeValidator(str.lower)
]


class BackendSettings(ServerSettings):
    port: int = Field(50051, ge=0, le=65535, description="gRPC port; 0 picks a free one.")
    any_port: bool = Field(False, description="Take a free port if --port is in use.")
    private_address: str | None = Field(
        None, description="Also listen at this Unix socket, without TLS: unix:PATH."
    )
    tls_cert: Path | None = Field(None, description="Serve gRPC over TLS, with this PEM certificate chain.")
    tls_key: Path | None = Field(None, description="The certificate's private key, in PEM.")
    plain_port: int | None = Field(
        None, gt=0, le=65535, description="Also listen on this port of 127.0.0.1, without TLS."
    )
    metrics_port: int | None = Field(
        None, ge=0, le=65535, description="Serve the backend's own /metrics on this port, with no token."
    )
    connection_seconds: float = Field(
        30,
        ge=1,
        le=86_400,
        description="Age at which clients are asked to reconnect, and so to find new replicas.",
    )
    hang_seconds: float = Field(
        30, ge=1, le=86_400, description="Silence after which a process counts as hung, and is ended."
    )

    serve: Items = Field([], description="Serve only these models, as MODEL[,MODEL]. Default: all.")
    models: Pairs = Field(
        {},
        description="More models, as NAME=WHERE[,...]: a GGUF file, a checkpoint or a hub id.",
    )
    weight_type: WeightType = Field(
        "auto", description="Type that models are converted to: auto, f32, f16, bf16, q8_0, q5_0 or q4_0."
    )
    seed: int | None = Field(
        None,
        ge=0,
        lt=2**64,
        description="Seed for speech requests that give none. Default: a new one each time.",
    )
    speech_language: str = Field(
        "", description="Language of text sent to one of OpenAI's voices without one. Default: detected."
    )
    language_voices: Pairs = Field(
        {}, description="The voice that OpenAI's names use in a language, as MODEL/LANGUAGE=VOICE[,...]."
    )

    device: str = Field("auto", description="auto, cpu, cuda:0, vulkan:0, metal:0, ...; see `sayso doctor`.")
    threads: int = Field(
        0, ge=0, le=512, description="CPU threads. Default: one for each usable core, up to 16."
    )
    kernels: Literal["auto", "off", "avx512", "avx2", "neon"] = Field(
        "auto", description="Sayso's own CPU kernels: auto, off, or a route: avx512, avx2 or neon."
    )
    vram_budget: ByteSize | None = Field(
        None, description="Device memory to use at most, such as 3.5GB. Default: what is free, less 512 MiB."
    )
    keep_warm: float = Field(30, ge=0, description="Seconds that unused weights stay on the device.")
    close_after: float = Field(600, gt=0, description="Seconds after which an unused model is closed.")
    no_vram_swap: CliToggleFlag[bool] = Field(
        False, description="Keep every model on the device once it has been used."
    )
    pin: Items = Field([], description="Models to load at start and keep, as MODEL or MODEL/VOICE.")
    hot_swap: bool = Field(
        False, description="When idle, also end the worker and drop the models' page cache."
    )
    gpu_layers: int | None = Field(None, ge=0, description="Layers of each stack on the GPU. Default: all.")
    cpu_groups: Items = Field([], description="Weight groups to keep on the CPU, such as encoder,vocoder.")

    no_kv_reuse: CliToggleFlag[bool] = Field(False, description="Keep no prefills of prompts and voices.")
    kv_cache_size: ByteSize = Field(
        ByteSize(256_000_000), description="Memory for each model's kept prefills."
    )
    kv_cache_vram: bool = Field(False, description="Keep prefills on the device, if the budget has room.")
    snapshot_cache_size: ByteSize = Field(
        ByteSize(1_000_000_000), description="Disk for the prefills of stored voices; 0 keeps none."
    )
    kv_type: Literal["f16", "q8_0"] = Field(
        "f16", description="Type of a voice model's KV cache: f16 or q8_0."
    )
    no_flash_attention: CliToggleFlag[bool] = Field(
        False, description="Use plain F32 attention in voice models, for older GPUs."
    )

    draft_model: Items = Field(
        [], description="A smaller Whisper to draft tokens: DRAFT for every Whisper, or MODEL=DRAFT[,...]."
    )
    partial_drafts: Literal["auto", "on", "off"] = Field(
        "auto", description="Draft live speech from its last partial: on, off, or auto for where it pays."
    )
    spec_draft_n_max: int = Field(15, ge=1, le=63, description="Drafted tokens that one step checks at most.")
    rollback_depth: int | None = Field(
        None,
        ge=1,
        description="Snapshots kept of state that cannot be trimmed, up to --spec-draft-n-max. Default: 4.",
    )

    parallel: int | None = Field(
        None,
        gt=0,
        description="Sentences and windows at once. Default: 4 on a CPU; on a GPU 16 to 64, by its memory.",
    )
    max_requests: int = Field(128, gt=0, description="Requests admitted at once, running or queued.")
    max_window: float | None = Field(
        None, ge=2, description="Seconds of audio that a recogniser is given at once. Default: its longest."
    )
    batch_windows: int | None = Field(
        None, gt=0, le=1024, description="Windows of one recording decoded at once. Default: by the device."
    )
    sequential: bool = Field(
        False, description="Always decode windows in order, each prompted with the text of the last."
    )
    full_window: bool = Field(
        False, description="Always give Whisper's encoder 30 s, however short the audio."
    )
    exit_with_stdin: bool = Field(
        False, description="Drain and stop when standard input closes, as under a supervisor."
    )

    @property
    def snapshot_folder(self) -> str:
        return str(self.home / "snapshots")

    @field_validator("rollback_depth")
    @classmethod
    def _within_a_draft(cls, depth: int | None, info: ValidationInfo) -> int | None:
        if depth and depth > (longest := info.data.get("spec_draft_n_max", depth)):
            raise ValueError(
                f"it cannot exceed the draft's length, which --spec-draft-n-max sets to {longest}"
            )
        return depth
