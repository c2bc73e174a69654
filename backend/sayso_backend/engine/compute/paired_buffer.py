"""Two graphs at once on a CPU, each on half of the threads.

ggml shares every operation among its threads, so a sequence's steps move from one core's cache to
another's all the time. For a network of many light operations, separate graphs are faster.
"""

from concurrent.futures import ThreadPoolExecutor, wait

from sayso_backend.engine.compute.arena import PlainArena
from sayso_backend.engine.devices.device import Device
from sayso_backend.engine.graph import Graph


def can_halve(device: Device) -> bool:
    return device.is_cpu and device.threads % 2 == 0


class PairedBuffer(PlainArena):
    """A group's second compute buffer."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._halves = [Device(device.name, device.handle, device.threads // 2) for _ in range(2)]
        self._thread = ThreadPoolExecutor(1)

    def compute_beside(self, graph: Graph, other: Graph) -> None:
        """Run a graph of this buffer, and one of another."""
        theirs = self._thread.submit(self._run, self._halves[0].backend, graph.handle)
        try:
            self._run(self._halves[1].backend, other.handle)
        finally:
            wait([theirs])
        theirs.result()

    def close(self) -> None:
        self._thread.shutdown()
        for half in self._halves:
            half.rest()
        super().close()
