"""From phonemes to what the vocoder reads: their content, durations, pitch and energy."""

import math

import numpy as np

from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import Weights
from sayso_backend.engine.kernels.steps import Activation, After, Before, plus
from sayso_backend.engine.leases import Lease
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.attention import attention
from sayso_backend.layers.basic import LayerNorm, Linear
from sayso_backend.layers.conv import Conv
from sayso_backend.layers.lstm import BiLstm
from sayso_backend.layers.ragged import Packer, Ragged, blank
from sayso_backend.models.kokoro.blocks import SLOPE, Modulation, StyledBlock, Styles
from sayso_backend.models.kokoro.config import MAX_SYMBOLS, MOST_FRAMES, STYLE_WIDTH, WIDTH

ALBERT_EMBEDDING = 128
_ALBERT_WIDTH, _HEAD_WIDTH, _ALBERT_DEPTH, _ALBERT_EPSILON = 768, 64, 12, 1e-12


def _through_gelu(linear: Linear, x: Tensor) -> Tensor:
    """The tanh form, which is the usual one unless the weights are F32."""
    if not x.graph.exact:
        return linear(x, after=After(Activation.GELU))
    x = linear(x)
    return x * (x * x.square().affine(0.044715, 1) * math.sqrt(8 / math.pi)).sigmoid()


class Albert:
    """PL-BERT: one transformer layer, applied twelve times."""

    def __init__(self, weights: Weights) -> None:
        width = _ALBERT_WIDTH
        self.embedding_norm = LayerNorm(weights / "embeddings.LayerNorm", ALBERT_EMBEDDING, _ALBERT_EPSILON)
        self.widen = Linear(weights / "embedding_hidden_mapping_in", ALBERT_EMBEDDING, width)
        self.query, self.key, self.value, self.dense = (
            Linear(weights / "attention" / name, width, width) for name in ("query", "key", "value", "dense")
        )
        self.attention_norm = LayerNorm(weights / "attention.LayerNorm", width, _ALBERT_EPSILON)
        self.ffn = Linear(weights / "ffn", width, None)
        self.ffn_output = Linear(weights / "ffn_output", self.ffn.outputs, width)
        self.ffn_norm = LayerNorm(weights / "full_layer_layer_norm", width, _ALBERT_EPSILON)
        self.narrow = Linear(weights / "output", width, WIDTH)
        self.packer = Packer(weights.group, self.encode, blank(MAX_SYMBOLS, ALBERT_EMBEDDING))

    def encode(self, graph: Graph, embedded: Tensor, ragged: Ragged | None = None) -> Tensor:
        x, mask = self.widen(self.embedding_norm(embedded)), ragged.mask() if ragged else None
        for _ in range(_ALBERT_DEPTH):
            attended = attention(self.query(x), self.key(x), self.value(x), _HEAD_WIDTH, mask)
            x = self.attention_norm(self.dense(attended, after=plus(x)))
            x = self.ffn_norm(self.ffn_output(_through_gelu(self.ffn, x), after=plus(x)))
            graph.pause()
        return self.narrow(x)


class ContentEncoder:
    """What is said, whoever says it."""

    def __init__(self, weights: Weights) -> None:
        self.cnn = [
            (Conv(weights / "cnn" / n / 0, WIDTH, WIDTH), LayerNorm(weights / "cnn" / n / 1, WIDTH))
            for n in range(3)
        ]
        self.lstm = BiLstm(weights / "lstm", WIDTH, WIDTH // 2)
        reach = max(conv.reach for conv, _ in self.cnn)
        self.packer = Packer(weights.group, self.convolve, blank(MAX_SYMBOLS, WIDTH), gap=reach)

    def convolve(self, graph: Graph, x: Tensor, ragged: Ragged | None = None) -> Tensor:
        blanking = Before(present=ragged.present if ragged else None)
        for conv, norm in self.cnn:
            x = norm.then(Activation.LEAKY_RELU, SLOPE)(conv(x, before=blanking))
        return x

    async def __call__(self, lease: Lease[None], embedded: Floats) -> Floats:
        (x,) = await self.packer.run(lease, embedded)
        return await self.lstm(lease, x)


class Contour:
    """Pitch or energy, at two values a frame."""

    def __init__(self, weights: Weights, name: str) -> None:
        self.blocks = [
            StyledBlock(weights / name / 0, WIDTH, WIDTH),
            StyledBlock(weights / name / 1, WIDTH, WIDTH // 2, doubles=True),
            StyledBlock(weights / name / 2, WIDTH // 2, WIDTH // 2),
        ]
        self.project = Linear(weights / f"{name}_proj", WIDTH // 2, 1)

    def __call__(self, x: Tensor, style: Styles) -> Tensor:
        for block in self.blocks:
            x = block(x, style)
        return self.project(x)


class StyledLstm:
    def __init__(self, lstm: Weights, norm: Weights) -> None:
        self.lstm = BiLstm(lstm, WIDTH + STYLE_WIDTH, WIDTH // 2)
        self.modulation = Modulation(norm, WIDTH)
        self.packer = Packer(norm.group, self.normalize, blank(MAX_SYMBOLS, WIDTH), blank(STYLE_WIDTH))

    def normalize(self, graph: Graph, x: Tensor, style: Tensor, ragged: Ragged | None = None) -> Tensor:
        return self.modulation(x, Styles(style, ragged))

    async def __call__(self, lease: Lease[None], x: Floats, style: Floats) -> Floats:
        (x,) = await self.packer.run(lease, await self.lstm(lease, _beside(x, style)), style)
        return x


class ProsodyPredictor:
    """How it is said. Arrays are `(symbols or frames, WIDTH)`."""

    def __init__(self, weights: Weights) -> None:
        stack = weights / "text_encoder.lstms"
        self.layers = [StyledLstm(stack / index, stack / (index + 1)) for index in (0, 2, 4)]
        self.lstm = BiLstm(weights / "lstm", WIDTH + STYLE_WIDTH, WIDTH // 2)
        self.duration = Linear(weights / "duration_proj.linear_layer", WIDTH, None)
        self.shared = BiLstm(weights / "shared", WIDTH + STYLE_WIDTH, WIDTH // 2, MOST_FRAMES)
        self.pitch, self.energy = Contour(weights, "F0"), Contour(weights, "N")
        self._lasting = Packer(weights.group, self.lasting, blank(MAX_SYMBOLS, WIDTH))
        self._shaping = Packer(
            weights.group, self.shape, blank(MOST_FRAMES, WIDTH), blank(STYLE_WIDTH), gap=1
        )
        self.batching: list[Packer | BiLstm] = [self.lstm, self._lasting, self.shared, self._shaping]
        for layer in self.layers:
            self.batching += layer.lstm, layer.packer

    async def encode(self, lease: Lease[None], x: Floats, style: Floats) -> Floats:
        for layer in self.layers:
            x = await layer(lease, x, style)
        return x

    async def durations(self, lease: Lease[None], x: Floats, style: Floats) -> Floats:
        """In frames, not yet rounded."""
        (chances,) = await self._lasting.run(lease, await self.lstm(lease, _beside(x, style)))
        return np.asarray(chances.sum(axis=1))

    async def contours(self, lease: Lease[None], frames: Floats, style: Floats) -> tuple[Floats, Floats]:
        """Pitch in hertz, and energy."""
        pitch, energy = await self._shaping.run(
            lease, await self.shared(lease, _beside(frames, style)), style
        )
        return pitch.ravel(), energy.ravel()

    def lasting(self, graph: Graph, x: Tensor, ragged: Ragged | None = None) -> Tensor:
        """The chance that a symbol lasts at least 1, 2, ... frames."""
        return self.duration(x).sigmoid()

    def shape(
        self, graph: Graph, x: Tensor, style: Tensor, ragged: Ragged | None = None
    ) -> tuple[Tensor, Tensor]:
        return self.pitch(x, styles := Styles(style, ragged)), self.energy(x, styles)


def _beside(x: Floats, style: Floats) -> Floats:
    return np.concatenate([x, np.broadcast_to(style, (len(x), len(style)))], axis=1)
