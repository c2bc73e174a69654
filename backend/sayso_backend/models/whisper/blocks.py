"""The parts that Whisper's encoder and decoder share."""

from sayso_backend.engine.group import Weights
from sayso_backend.engine.kernels.steps import Activation, After, plus
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.attention import attention
from sayso_backend.layers.basic import LayerNorm
from sayso_backend.layers.few_rows import FewRowsLinear
from sayso_backend.models.whisper.config import Stack


def _linear(weights: Weights, inputs: int, outputs: int, *, bias: bool = True) -> FewRowsLinear:
    return FewRowsLinear(weights, inputs, outputs, bias=bias, tolerant=True)


class Attention:
    def __init__(self, weights: Weights, stack: Stack) -> None:
        self.q, self.v, self.out = (
            _linear(weights / name, stack.width, stack.width) for name in ("q", "v", "out")
        )
        self.k = _linear(weights / "k", stack.width, stack.width, bias=False)
        self.head_width = stack.head_width

    def __call__(self, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.out(attention(self.q(x), keys, values, self.head_width, mask))


class FeedForward:
    def __init__(self, weights: Weights, stack: Stack) -> None:
        self.norm = LayerNorm(weights / "norm_ffn", stack.width)
        self.fc1 = _linear(weights / "ffn.fc1", stack.width, stack.hidden)
        self.fc2 = _linear(weights / "ffn.fc2", stack.hidden, stack.width)

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        hidden = self.fc1(x, before=self.norm.then(), after=After(Activation.GELU))
        return self.fc2(hidden, after=plus(residual))
