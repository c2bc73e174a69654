"""What a Qwen3-ASR file says of itself."""

from sayso_backend.engine.model_file import ModelFile
from sayso_backend.layers.log_mel import FFT_SIZE, HOP, SAMPLE_RATE
from sayso_backend.layers.transformer import TransformerConfig

KEY = "stt.qwen3_asr."
CHUNK_FRAMES = 100  # the convolutions see one second at a time
FEWEST_POSITIONS = 512
_MOST_SPAN_CHUNKS = 32

_FIXED_SIZES = {
    "stt.frontend.sample_rate": SAMPLE_RATE,
    "stt.frontend.n_fft": FFT_SIZE,
    "stt.frontend.hop_length": HOP,
    f"{KEY}encoder.n_window": CHUNK_FRAMES // 2,
}
_DECODER_NAMES = {
    "attn_norm": "norm_attn",
    "attn_output": "attn.o",
    "ffn_norm": "norm_ffn",
    **{f"attn_{part}": f"attn.{part}" for part in ("q", "k", "v", "q_norm", "k_norm")},
    **{f"ffn_{part}": f"ffn.{part}" for part in ("gate", "up", "down")},
}


def subsampled(length: int) -> int:
    """After three convolutions of stride 2."""
    return -(-length // 8)


def positions_of(frames: int) -> int:
    chunks, rest = divmod(frames, CHUNK_FRAMES)
    return chunks * subsampled(CHUNK_FRAMES) + subsampled(rest)


class Config:
    def __init__(self, file: ModelFile, *, fused: bool) -> None:
        for key, wanted in _FIXED_SIZES.items():
            if (found := file.size(key)) != wanted:
                raise file.error(f"metadata {key!r} is {found}, and Qwen3-ASR has {wanted}")
        activations = file.text(f"{KEY}encoder.activation"), file.text(f"{KEY}decoder.hidden_act")
        if activations != ("gelu", "silu") or not file.integer(f"{KEY}decoder.tie_word_embeddings", 1):
            raise file.error("its activations or its output head are not those of Qwen3-ASR")

        def encoder(name: str) -> int:
            return file.size(f"{KEY}encoder.{name}")

        def decoder(name: str) -> int:
            return file.size(f"{KEY}decoder.{name}")

        self.mels, self.channels = encoder("num_mel_bins"), encoder("downsample_hidden")
        self.layers, self.width, self.feed_forward = map(encoder, ("n_layers", "d_model", "ffn_dim"))
        self.head_width, uneven = divmod(self.width, encoder("n_heads"))
        if uneven or self.width % 4:
            raise file.error("its encoder's width does not divide into its heads")
        span_chunks = encoder("n_window_infer") // CHUNK_FRAMES
        if not 0 < span_chunks <= _MOST_SPAN_CHUNKS:
            raise file.error(f"its encoder attends over {span_chunks} s, not 1 to {_MOST_SPAN_CHUNKS}")
        self.span = positions_of(span_chunks * CHUNK_FRAMES)  # positions that attend to each other

        # The file's three rotary sections all count the same positions here, which is plain RoPE.
        self.decoder = TransformerConfig(
            layers=decoder("n_layers"),
            width=decoder("hidden_size"),
            feed_forward=decoder("intermediate_size"),
            heads=decoder("n_heads"),
            kv_heads=decoder("n_kv_heads"),
            head_width=decoder("head_dim"),
            rope_base=file.number(f"{KEY}decoder.rope_theta"),
            epsilon=file.number(f"{KEY}decoder.rms_norm_eps"),
            qk_norm=True,
            fused=fused,
            names=_DECODER_NAMES,
        )
        self.vocabulary = decoder("vocab_size")
        self.context = decoder("max_position_embeddings")
        if self.context < FEWEST_POSITIONS:
            raise file.error(f"its context of {self.context} positions is under {FEWEST_POSITIONS}")
