"""Makes `stored.tar.xz`: a SAYSO_HOME that the first release (41bbbdd) wrote, and what it got from it.

The home has three tiny models of random weights and two voices. Run this in a checkout of that commit,
with the checkout installed and this folder copied into its `tests`:

    python -m tests.released.record
"""

import json
import tarfile
import tempfile
import wave
from pathlib import Path

import ml_dtypes
import numpy as np

from tests.moonshine import checkpoint as moonshine
from tests.parakeet import reference as parakeet
from tests.qwen3_tts.cases import TRANSCRIPT, sample
from tests.qwen3_tts.checkpoint import write_checkpoint
from tests.released import uses
from tests.s2_pro.cases import long_codes, s2voice
from tests.s2_pro.weights import TINY, write_model
from tests.support.servers import sayso, started

_DISTINCT_ROWS = 61


def compressible(name, values):
    """Long tables repeat, heads never choose beyond their first rows, and each weight has eight bits."""
    if len(values) >= 1000:
        rows = np.arange(len(values))
        values = values[rows % _DISTINCT_ROWS]
        if "_head" in name:
            values = values * np.where(rows < _DISTINCT_ROWS, 8, 0)[:, None]
    return values.astype(ml_dtypes.float8_e5m2).astype(np.float32)


def store_models(home, scratch):
    for folder in (folders := [scratch / name for name in ("parakeet", "moonshine", "qwen")]):
        folder.mkdir()
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    parakeet.save(parakeet.random_model("tdt", **sizes), folders[0])
    moonshine.save(moonshine.random_model(moonshine.whole(32, 1, 2, 0.5, 128)), folders[1])
    write_checkpoint(folders[2], change=compressible, max_new_tokens=8)
    sayso("pull", "parakeet-tdt-0.6b-v3", "--from", folders[0], "--home", home, "--weight-type", "f32")
    for folder in folders[1:]:
        sayso("convert", folder, home / f"{folder.name}.gguf", "--weight-type", "f32")


def store_voices(server, scratch):
    with wave.open(str(scratch / "sample.wav"), "wb") as file:
        file.setparams((1, 2, 24000, 0, "NONE", ""))
        file.writeframes((sample(1.2) * 32767).astype("<i2").tobytes())
    (scratch / "n.s2voice").write_bytes(s2voice(long_codes()[:30] % TINY.residual_codes, b"What it says."))
    sayso("voices", "add", "Sampled", scratch / "sample.wav", "--transcript", TRANSCRIPT, "--url", server.url)
    sayso("voices", "add", "Imported", scratch / "n.s2voice", "--model", "s2", "--url", server.url)


def main(scratch):
    store_models(home := scratch / "home", scratch)
    with started("serve", home, *uses.serving_flags(home, write_model(scratch / "s2"))) as server:
        store_voices(server, scratch)
        speech = {voice: uses.spoken(server, voice) for voice in uses.VOICES}
    results = {
        "speech": speech,
        "heard": {family: uses.heard_by_stored(home, family) for family in uses.RECOGNISERS},
        "outside": uses.heard_by_outside(scratch),
        "flags": {command: uses.flags(command) for command in uses.COMMANDS},
        "names": {
            module: {name: uses.parameters(module, name) for name in uses.public_names(module)}
            for module in uses.MODULES
        },
    }
    (home / "results.json").write_text(json.dumps(results))
    with tarfile.open(Path(__file__).with_name("stored.tar.xz"), "w:xz") as archive:
        archive.add(home, ".")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
