"""What `sayso doctor` finds."""

import platform
import shlex
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from sayso_backend.engine.devices.device import cpu_features, devices
from sayso_backend.engine.kernels import routes
from sayso_backend.engine.writer import Precision

# Instructions that matter for speed, under ggml's names and Linux's.
_LINUX_FLAGS = {"avx2": "avx2", "avx512": "avx512f", "avx512_bf16": "avx512_bf16", "dotprod": "asimddp"}


def report(kernels: str = "auto") -> Iterator[str]:
    """`kernels` is the setting of that name."""
    routes.choose(kernels)
    features, precision = cpu_features(), Precision.named("auto")
    yield f"Sayso {version('sayso')} on ggml-python {version('ggml-python')}"
    yield "Devices (`auto` takes the first):"
    for device in (found := devices()):
        room = f"{device.threads} threads" if device.is_cpu else f"{device.free_bytes() / 1e9:.1f} GB free"
        yield f"  {device.name}: {device.description}, {room}"
    yield f"CPU kernels: {_kernels()}"
    yield f"tinyBLAS: {'on' if features['llamafile'] else 'off'}"
    yield f"CPU instructions: {' '.join(n for n, on in features.items() if on and n != 'llamafile')}"
    yield f"Weight types: {precision.compute_bound.name}, and {precision.memory_bound.name} for decoders"
    cpuinfo = Path("/proc/cpuinfo")
    yield from advice(
        features, set(cpuinfo.read_text().split()) if cpuinfo.exists() else set(), [d.name for d in found]
    )
    if (sys.platform, platform.machine()) == ("darwin", "arm64") and len(found) == 1:
        yield "This Mac's GPU is not in use. To build ggml for it, run:"
        yield _rebuild(["-DGGML_LLAMAFILE=ON", "-DGGML_METAL=ON"])


def _kernels() -> str:
    if not (available := routes.available()):
        return "none, since they were not built or this CPU has no route; ggml's slower operations stand in"
    return f"{routes.chosen() or 'off'} (this CPU can take {', '.join(available)})"


def _rebuild(flags: list[str]) -> str:
    install = "pip install --force-reinstall --no-deps --no-cache-dir ggml-python==0.0.45"
    return f"  CMAKE_ARGS={shlex.quote(' '.join(flags))} {shlex.quote(sys.executable)} -m {install}"


def advice(features: dict[str, bool], cpu_flags: set[str], device_names: list[str]) -> Iterator[str]:
    faults = [] if features["llamafile"] else ["lacks tinyBLAS, so matrix products take about twice as long"]
    if unused := [name for name, flag in _LINUX_FLAGS.items() if flag in cpu_flags and not features[name]]:
        faults.append(f"does not use this CPU's {', '.join(unused)}")
    if not faults:
        yield "The build is tuned for this machine."
        return
    gpus = dict.fromkeys(name.partition(":")[0].upper() for name in device_names if ":" in name)
    flags = ["-DGGML_LLAMAFILE=ON", *(f"-DGGML_{gpu}=ON" for gpu in gpus)]
    flags += ["-DGGML_CUDA_GRAPHS=ON"] if "CUDA" in gpus else []
    yield f"This build of ggml is slow: it {' and '.join(faults)}. To mend it, run:"
    yield _rebuild(flags)
