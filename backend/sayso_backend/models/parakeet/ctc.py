"""The CTC head: each position names a token or the blank, and a run of one token counts once."""

import numpy as np

from sayso_backend.capabilities import Task
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.conformer import Projection
from sayso_backend.models.parakeet.emissions import Decoded, Emission, best_logprob

CHUNK = 64  # positions whose logits exist at once


class Ctc:
    def __init__(self, group: WeightGroup, width: int, blank: int) -> None:
        self.group = group
        self.blank = blank
        self.head = Projection(group.weights / "head.ctc", 1, width, blank + 1, bias=True)
        group.expect(self.logits, np.empty((CHUNK, width), np.float32))

    def logits(self, graph: Graph, x: Tensor) -> Tensor:
        return self.head(x)

    async def decode(self, hold: Hold, heard: Floats, task: Task) -> Decoded:
        emissions: list[Emission] = []
        before = self.blank
        async with hold.lease(self.group, "generate") as lease:
            for start in range(0, len(heard), CHUNK):
                (logits,) = await lease.run(self.logits, heard[start : start + CHUNK])
                for at, token in enumerate(logits.argmax(axis=1).tolist(), start):
                    if token == before != self.blank:
                        emissions[-1].end = at + 1
                    elif token != self.blank:
                        emissions.append(Emission(token, best_logprob(logits[at - start]), at, at + 1))
                    before = token
        return Decoded(emissions)
