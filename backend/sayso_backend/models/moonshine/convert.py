"""A transformers checkpoint of Moonshine to GGUF."""

import re
from pathlib import Path

from sayso_backend.convert.checkpoint import model_type
from sayso_backend.engine.writer import Precision
from sayso_backend.models.moonshine.conversion import Conversion
from sayso_backend.models.moonshine.encoder import GROUP_NORM_EPSILON, STRIDES, TAPS

# Only its name tells a checkpoint's language. The hub's cache puts two more folders below that.
_LANGUAGE = re.compile(r"moonshine-(?:tiny|base)-([a-z]{2})(?:/snapshots/[^/]+)?$")


def recognises(source: Path) -> bool:
    return model_type(source) == "moonshine"


def convert(source: Path, target: Path, precision: Precision) -> None:
    named = _LANGUAGE.search(source.absolute().as_posix())
    conversion = Conversion(source, target, named[1] if named else "en", tied=True)
    config, width = conversion.config, conversion.config["hidden_size"]
    for stack in ("encoder", "decoder"):
        own = {
            name.removeprefix(f"{stack}_"): value for name, value in config.items() if name.startswith(stack)
        }
        conversion.describe_stack(stack, config | own)
    conversion.describe(
        {
            "conv_stem.channels": (width, 2 * width, width),
            "conv_stem.kernel_sizes": TAPS,
            "conv_stem.strides": STRIDES,
            "conv_stem.groupnorm_num_groups": 1,
            "conv_stem.groupnorm_eps": GROUP_NORM_EPSILON,
        }
    )
    conversion.finish(precision)
