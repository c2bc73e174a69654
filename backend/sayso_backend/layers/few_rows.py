"""Products of a few rows with weights that are not in a CPU's cache: a draft's, or a small batch's.

Where the engine has no kernel for them, ggml reads a matrix in order for one row, but interleaved for more,
which defeats the prefetcher: two rows then take about three times as long as one. So a product of one row
goes first, only to fetch the weights.
"""

from sayso_backend.engine.kernels.products import Filter, product
from sayso_backend.engine.kernels.steps import AS_IT_IS, NO_MORE, After, Before
from sayso_backend.engine.memory import Stored
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import Linear

_MOST_ROWS = 16  # with more, the arithmetic hides the wait
_PIECE_BYTES = 2 << 20


def _are_few(x: Tensor) -> bool:
    return x.graph.on_cpu and 1 < x.length <= _MOST_ROWS


class FewRowsLinear(Linear):
    def __call__(self, x: Tensor, *, before: Before = AS_IT_IS, after: After = NO_MORE) -> Tensor:
        if fused := product(x, self.weight, Filter(tolerant=self.tolerant), before, self.bias, after):
            return fused
        x = before.plain(x)
        if _are_few(x):
            x.narrow(1, 0, 1).project(self.weight)
        return super().__call__(x, after=after)


def project_in_pieces(x: Tensor, matrix: Stored) -> list[Tensor]:
    """For a vocabulary, which is larger than the cache. The pieces are to be joined along their width."""
    if fused := product(x, matrix, Filter(tolerant=True), AS_IT_IS, None, NO_MORE):
        return [fused]
    if not _are_few(x):
        return [x.project(matrix)]
    whole, first, pieces = x.graph.read(matrix), x.narrow(1, 0, 1), []
    step = max(1, _PIECE_BYTES // matrix.dtype.nbytes([whole.width]) // 16) * 16
    for start in range(0, whole.length, step):
        piece = whole.narrow(1, start, min(step, whole.length - start))
        first.project(piece)
        pieces.append(x.project(piece))
    return pieces
