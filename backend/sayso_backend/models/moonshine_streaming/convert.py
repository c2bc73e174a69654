"""A transformers checkpoint of Moonshine Streaming to GGUF."""

from pathlib import Path

from sayso_backend.convert.checkpoint import model_type
from sayso_backend.engine.writer import Precision
from sayso_backend.models.moonshine.conversion import Conversion
from sayso_backend.models.moonshine_streaming.encoder import FRAME_EPSILON


def recognises(source: Path) -> bool:
    return model_type(source) == "moonshine_streaming"


def convert(source: Path, target: Path, precision: Precision) -> None:
    conversion = Conversion(source, target, "en", tied=False)
    encoder, decoder = conversion.config["encoder_config"], conversion.config
    for stack, sizes in (("encoder", encoder), ("decoder", decoder)):
        conversion.describe_stack(stack, sizes)
        head_width = sizes.get("head_dim") or sizes["hidden_size"] // sizes["num_attention_heads"]
        conversion.describe({f"{stack}.head_dim": head_width})
    conversion.writer.set("stt.capability.streaming", True)
    conversion.describe(
        {
            "encoder.frame_ms": float(encoder["frame_ms"]),
            "encoder.frame_len": round(encoder["sample_rate"] * encoder["frame_ms"] / 1000),
            "encoder.sliding_windows": [size for window in encoder["sliding_windows"] for size in window],
            "encoder_layernorm_unit_offset": True,
            "cmvn_eps": FRAME_EPSILON,
            "encoder_hidden_size": encoder["hidden_size"],
            "adapter_has_proj": encoder["hidden_size"] != decoder["hidden_size"],
        }
    )
    conversion.finish(precision)
