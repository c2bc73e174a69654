"""What the codec's encoder and decoder share. Widths come from the tensors, and strides from the metadata."""

from functools import cached_property

import numpy as np

from sayso_backend.engine.dtypes import Array, Floats
from sayso_backend.engine.group import Weights
from sayso_backend.engine.kv_cache import KVStack, bucket, sliding_mask
from sayso_backend.engine.memory import Block
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.tensor import Tensor
from sayso_backend.layers.basic import RMSNorm
from sayso_backend.layers.codec import CausalConv, Pointwise, Snake, Tails
from sayso_backend.layers.transformer import Past, Transformer, TransformerConfig
from sayso_backend.models.s2_pro.config import BLOCK_NAMES, CODEC

DILATIONS = (1, 3, 9)
_WIDEST_WINDOW, _LONGEST_STRIDE = 4096, 64


def strides(file: ModelFile, name: str) -> tuple[int, ...]:
    values = file.integers(f"{CODEC}.{name}")
    if not (values and all(0 < value <= _LONGEST_STRIDE for value in values)):
        raise file.error(f"metadata '{CODEC}.{name}' does not hold usable strides")
    return values


class ResidualUnit:
    def __init__(self, weights: Weights, width: int, dilation: int) -> None:
        self.act1, self.act2 = Snake(weights / "block.0", width), Snake(weights / "block.2", width)
        self.conv1 = CausalConv(weights / "block.1.conv", width, width, dilation=dilation)
        self.conv2 = Pointwise(weights / "block.3.conv", width, width)

    def __call__(self, x: Tensor, tails: Tails) -> Tensor:
        x = self.conv2(self.act2(self.conv1(self.act1(x), tails))) + x
        x.graph.pause()
        return x


class WindowedStack:
    """A transformer whose steps each see the last `window`, fed at most `most_steps` at a time."""

    def __init__(self, weights: Weights, kind: str, window: int, most_steps: int, *, fused: bool) -> None:
        file, prefix = weights.group.file, f"{CODEC}.{kind}"
        if window > _WIDEST_WINDOW:
            raise file.error("its attention window is not that of S2 Pro's codec")
        self.width, inner = (*weights.find("layers.0.feed_forward.w1.weight", None, None).shape, 1)[:2]
        head = file.size(f"{prefix}.head_dim")
        config = TransformerConfig(
            layers=weights.count("layers.{}.ffn_norm.weight"),
            width=self.width,
            feed_forward=inner,
            heads=self.width // head,
            kv_heads=self.width // head,
            head_width=head,
            rope_base=file.number(f"{prefix}.rope_freq_base"),
            epsilon=file.number(f"{prefix}.layer_norm_rms_eps"),
            layer_scale=True,
            fused=fused,
            adjacent_pairs=True,
            names=BLOCK_NAMES,
        )
        self.stack = Transformer(weights / "layers", config)
        self.norm = RMSNorm(weights / "norm", self.width, config.epsilon)
        self.window, self.ring = window, bucket(window + most_steps, 32)

    @classmethod
    def over_frames(cls, weights: Weights, most_frames: int, *, fused: bool) -> "WindowedStack":
        """One of the two on either side of the quantiser."""
        window = weights.group.file.size(f"{CODEC}.rvq_transformer.window_size")
        return cls(weights, "rvq_transformer", window, most_frames, fused=fused)

    def new_cache(self, block: Block) -> KVStack:
        return self.stack.new_cache(block, self.ring)

    def place(self, start: int, count: int) -> tuple[Array, Array, Array]:
        """The positions, the mask and the ring's rows of consecutive steps."""
        positions = np.arange(start, start + count, dtype=np.int32)
        return positions, sliding_mask(positions, self.ring, self.window), positions % self.ring

    def __call__(self, x: Tensor, past: Past) -> Tensor:
        return self.norm(self.stack(x, past, pausing=True))


class Quantizer:
    """Between latents `(frames, width)` and codes `(frames, codebooks)`.

    Each codebook works in eight dimensions. That is so little work that it is done on the host, in F32.
    """

    def __init__(self, file: ModelFile, codebooks: int, width: int) -> None:
        self._file = file
        names = [
            "semantic_quantizer.quantizers.0",
            *(f"quantizer.quantizers.{i}" for i in range(codebooks - 1)),
        ]
        self._prefixes = [f"c.quantizer.{name}." for name in names]
        inner = file.size(f"{CODEC}.quantizer_codebook_dim")
        self._books = [file.tensor(f"{prefix}codebook.weight", inner, None) for prefix in self._prefixes]
        self.sizes = np.array([(*book.shape, 1)[1] for book in self._books])
        self._shapes = {"in_proj": (width, inner), "out_proj": (inner, width)}
        for prefix in self._prefixes:
            for name, (inputs, outputs) in self._shapes.items():
                file.tensor(f"{prefix}{name}.weight", 1, inputs, outputs)
                file.tensor(f"{prefix}{name}.bias", outputs)

    def mark(self) -> bytes:
        """Bytes that tell this codec from another, and that are the same at every precision."""
        return b"".join(self._file.rows(book, [0]).astype("<f2").tobytes() for book in self._books)

    def encode(self, latents: Floats) -> Array:
        left, columns = latents, []
        for book, (down, shift), (up, bias) in zip(
            self._books, self._maps("in_proj"), self._ups, strict=True
        ):
            rows = self._file.rows(book)
            directions = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
            columns.append(((left @ down + shift) @ directions.T).argmax(axis=1))  # the nearest by angle
            left = left - (rows[columns[-1]] @ up + bias)
        return np.stack(columns, axis=1).astype(np.int32)

    def decode(self, codes: Array) -> Floats:
        """The Fast-AR can give codes beyond the smaller codebooks. They count as the last."""
        rows = map(self._file.rows, self._books, np.minimum(codes, self.sizes - 1).T)
        terms = [row @ up + bias for row, (up, bias) in zip(rows, self._ups, strict=True)]
        return np.asarray(np.sum(terms, axis=0), np.float32)

    @cached_property
    def _ups(self) -> list[tuple[Floats, Floats]]:
        return self._maps("out_proj")

    def _maps(self, name: str) -> list[tuple[Floats, Floats]]:
        """Each codebook's matrix `(inputs, outputs)` and bias."""

        def read(tensor: str) -> Floats:
            return self._file.rows(self._file.tensors[tensor])

        shape = self._shapes[name][::-1]
        return [(read(f"{p}{name}.weight").reshape(shape).T, read(f"{p}{name}.bias")) for p in self._prefixes]
