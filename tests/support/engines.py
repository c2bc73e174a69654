"""Models on an engine in this process, for comparing their stages with a reference."""

import asyncio
from dataclasses import replace
from unittest import mock

import numpy as np

from sayso_backend.capabilities import ModelOptions, Style, every_group
from sayso_backend.engine.devices.device import Device, cpu, find_device
from sayso_backend.engine.devices.traits import TRAITS
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.runtime import Engine, EngineOptions
from sayso_backend.models import family_of
from tests.support.gpu_limits import VULKAN_ALIGNMENT, metal_lacks, vulkan_lacks

PLAIN_STYLE = Style(speaker="", language="", instructions="", speed=1.0)


def open_model(path, **options):
    file = ModelFile(path)
    return family_of(file).module("model").load(file, ModelOptions(**options))


class PretendGpu(Device):
    """The CPU with a GPU's traits, so that it gets a GPU's graphs, batches and threads.

    It has CUDA's streams, and lacks whatever Metal or Vulkan lacks.
    """

    def __init__(self, threads=1, limits=(metal_lacks, vulkan_lacks)):
        super().__init__("cpu-copy", cpu(threads).handle, threads)
        assert self.backend
        self.is_cpu, self.has_streams = False, True
        self.limits, self.refused = limits, set()
        self.traits = TRAITS["vulkan" if vulkan_lacks in limits else "metal" if limits else "cuda"]
        self.view_alignment = VULKAN_ALIGNMENT if vulkan_lacks in limits else 1

    def supports(self, node):
        faults = {lacks(node) for lacks in self.limits} - {None}
        self.refused |= faults
        return not faults


def pretend_gpu(threads=1):
    return PretendGpu(threads)


def in_step():
    """A context in which work for the host gets no thread, so that chance does not decide who is batched."""

    async def at_once(hold, function, *arguments, for_batch=False):
        return function(*arguments)

    return mock.patch.object(Hold, "on_host", at_once)


def run(model, work, device="cpu", threads=0, **options):
    """The result of `await work(hold)`, as one request on a new engine."""

    async def request():
        if isinstance(found := device, str):
            found = pretend_gpu() if device == "pretend-gpu" else find_device(device, threads)
        engine = Engine(found, replace(EngineOptions(keep_warm=0), **options))
        engine.add(every_group(model))
        lacking = [group.note for group in every_group(model) if "cannot run" in group.note]
        assert not lacking, (lacking, getattr(found, "refused", None))
        try:
            with engine.admit(every_group(model)) as hold:
                return await work(hold)
        finally:
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})  # loads begun ahead

    return asyncio.run(request())


def distance(ours, reference):
    """Relative error. The shapes must agree, and a constant reference would prove nothing."""
    reference = np.asarray(reference, np.float64)
    assert ours.shape == reference.shape
    assert reference.std() > 0
    return float(np.linalg.norm(ours - reference) / np.linalg.norm(reference))
