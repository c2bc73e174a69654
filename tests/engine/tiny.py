"""A model of two matrices, small enough to load thousands of times."""

import asyncio

import numpy as np

from sayso_backend.engine.devices.device import find_device
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.group import StatePool, WeightGroup
from sayso_backend.engine.memory import Stored
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.runtime import Engine, EngineOptions
from sayso_backend.engine.writer import Writer

WIDTH, LAYERS = 64, 3
MATRICES = np.random.default_rng(0).normal(0, WIDTH**-0.5, (2, LAYERS, WIDTH, WIDTH)).astype(np.float32)
INPUT = np.random.default_rng(1).normal(size=(2, WIDTH)).astype(np.float32)


def write(path):
    writer = Writer(path, "tiny")
    writer.set("tiny.names", ["first", "zweite 語"])
    writer.set("tiny.sizes", [1, 2, 3])
    for name, matrices in zip(("first", "second"), MATRICES, strict=True):
        for layer, matrix in enumerate(matrices):
            writer.add(f"{name}.{layer}.weight", matrix)
    writer.close()
    return path


class Phase:
    def __init__(self, file, name):
        self.group = WeightGroup(file, name)
        self.matrices = [
            (self.group.weights / name).stacked(n).take("weight", WIDTH, WIDTH) for n in range(LAYERS)
        ]
        self.states = StatePool(self.group, lambda block: Stored(block, DType.F32, (WIDTH, 2), None))
        self.group.expect_pairs(self.forward, INPUT)
        self.expected = INPUT @ np.linalg.multi_dot([matrix.T for matrix in MATRICES[int(name == "second")]])

    def forward(self, graph, x):
        for matrix in self.matrices:
            graph.pause()
            x = x.project(matrix)
        return x

    async def check(self, hold):
        async with hold.lease(self.states, "decode") as lease:
            (result,) = await lease.run(self.forward, INPUT)
        np.testing.assert_allclose(result, self.expected, atol=1e-4)


class Rig:
    def __init__(self, path, device="cpu-copy", **options):
        self.file = ModelFile(path)
        self.first, self.second = Phase(self.file, "first"), Phase(self.file, "second")
        self.groups = [self.first.group, self.second.group]
        self.device = find_device(device, threads=1) if isinstance(device, str) else device
        self.engine = Engine(self.device, EngineOptions(**options))
        self.engine.add(self.groups)
        self.phase_bytes = sum(block.size for block in self.first.group.blocks)

    async def request(self, segments=1):
        with self.engine.admit(self.groups) as hold:
            for _ in range(segments):
                await self.first.check(hold)
                await self.second.check(hold)

    async def settled(self):
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
        self.engine.settle()

    def assert_empty(self):
        policy = self.engine.policy
        assert (policy.present, policy.waiting, policy.granted, policy.holders) == ([], [], [], [])
        for block in [*self.groups, *(slot for group in self.groups for slot in group.slots)]:
            assert block.buffers == []
            assert not any(tensor.handle.contents.data for tensor in block.tensors)
        assert all(group.arena is group.twin is None for group in self.groups)
