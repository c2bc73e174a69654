"""A recogniser from outside the project, written against the first release's `docs/families.md`.

It must stay as it is, with that release's import paths. Its weights are random.
"""

import numpy as np
from sayso_backend.engine.rollback import Trails
from sayso_backend.models.capabilities import Token

from sayso_backend.engine.group import StatePool, WeightGroup
from sayso_backend.engine.kv_cache import WINDOW_STEP, consecutive
from sayso_backend.engine.writer import Writer
from sayso_backend.layers.basic import Linear
from sayso_backend.layers.conformer import ConformerBlock, Convolution, FeedForward, Shape
from sayso_backend.layers.relative_attention import RelativeAttention, offset_table
from sayso_backend.layers.transformer import Cached, Transformer, TransformerConfig
from sayso_backend.models import Family, log_mel, recognition, speculation
from sayso_backend.text.pieces import Pieces

FAMILY = Family(__name__, "outside", ("transcription",), "matched")
MELS, WIDTH, VOCABULARY, FRAMES, LENGTH = 16, 32, 40, 24, 20
SHAPE = Shape(WIDTH, heads=2, hidden=48, taps=5, bias=False)
DECODER = TransformerConfig(1, WIDTH, 48, 2, 1, 16, 1e4, 1e-5)


def write_model(path):
    square, ups = (WIDTH, WIDTH), (48, WIDTH)
    weights = {"proj": (WIDTH, MELS), "head": (VOCABULARY, WIDTH), "embedding": (VOCABULARY, WIDTH)}
    weights |= {f"enc.attn.linear_{name}": square for name in ("q", "k", "v", "out", "pos")}
    weights |= {f"enc.{name}.linear1": ups for name in ("ff1", "ff2")}
    weights |= {f"enc.{name}.linear2": ups[::-1] for name in ("ff1", "ff2")}
    weights |= {"enc.conv.pointwise1": (2 * WIDTH, WIDTH, 1), "enc.conv.pointwise2": (*square, 1)}
    weights |= {"enc.conv.depthwise": (WIDTH, 1, SHAPE.taps), "dec.0.attn_q": square}
    weights |= {"dec.0.attn_k": (16, WIDTH), "dec.0.attn_v": (16, WIDTH), "dec.0.attn_output": square}
    weights |= {"dec.0.ffn_gate": ups, "dec.0.ffn_up": ups, "dec.0.ffn_down": ups[::-1]}
    shapes = {f"{name}.weight": shape for name, shape in weights.items()}
    shapes |= {f"enc.attn.pos_bias_{name}": (2, 16) for name in "uv"}
    norms = [*(f"enc.norm_{name}" for name in ("ff1", "attn", "conv", "ff2", "out")), "enc.conv.bn"]
    vectors = [f"{norm}.{part}" for norm in norms for part in ("weight", "bias")]
    vectors += ["enc.conv.bn.running_mean", "enc.conv.bn.running_var"]
    vectors += ["dec.0.attn_norm.weight", "dec.0.ffn_norm.weight"]

    writer, rng = Writer(path, FAMILY.architecture), np.random.RandomState(0)
    writer.set("tokenizer.ggml.tokens", [f"▁w{token}" for token in range(VOCABULARY)])
    log_mel.describe_front_end(writer, MELS, "whisper_logmel")
    for name, shape in shapes.items():
        writer.add(name, rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32))
    for name in vectors:
        writer.add(name, rng.uniform(0.5, 1.5, WIDTH).astype(np.float32) - name.endswith("bias"))
    writer.close()
    return path


class Outside:
    """A Conformer, then a transformer whose outputs pass through a recurrence."""

    sample_rate, window_seconds = log_mel.SAMPLE_RATE, 30.0

    def __init__(self, file, options):
        self.options, self.pieces, self.languages = options, Pieces(file), {"en": "English"}
        self.filters = file.rows(file.tensor(log_mel.FILTERS, None, MELS))
        self.embedding = file.rows(file.tensor("embedding.weight", WIDTH, VOCABULARY)) * 4
        self.groups = encoder, decoder, joint = [WeightGroup(file, name) for name in ("enc", "dec", "joint")]

        block = encoder.weights / "enc"
        self.proj = Linear(encoder.weights / "proj", MELS, WIDTH, bias=False)
        self.block = ConformerBlock(block, SHAPE, RelativeAttention(block / "attn", SHAPE, None))
        self.parts = FeedForward(block / "ff1", SHAPE), Convolution(block / "conv", SHAPE)
        self.layout = offset_table(FRAMES, WIDTH, None), np.ones((FRAMES, 1), np.float32)
        encoder.expect_pairs(self.encode, np.empty((FRAMES, MELS), np.float32), *self.layout)

        self.stack = Transformer(decoder.weights / "dec", DECODER)
        self.caches = StatePool(decoder, lambda block: self.stack.new_cache(block, WINDOW_STEP))
        prompt = np.empty((2 * FRAMES, WIDTH), np.float32)
        decoder.expect(self.decode, self.caches.example, *consecutive(0, len(prompt)), prompt)

        self.head = Linear(joint.weights / "head", WIDTH, VOCABULARY, bias=False)
        self.trails = Trails(joint, [WIDTH], options.rollback_depth)
        joint.expect(self.recur, self.trails.states.example, prompt[: options.draft_tokens + 1])

    def encode(self, graph, mel, positions, present):
        feed_forward, convolution = self.parts
        x = self.block(self.proj(mel), positions, present)
        return convolution(feed_forward(x), present)

    def decode(self, graph, cache, positions, mask, x):
        return self.stack(x, Cached(cache, positions, mask), pausing=True)

    def recur(self, graph, trail, x):
        (state,), states, outputs = trail.current(graph), [], None
        for step in range(x.length):
            state = (state * -0.7 + x.narrow(1, step, 1)).tanh()
            states.append([state])
            outputs = outputs.concat(state, 1) if outputs else state
        trail.record(states)
        return self.head(outputs)

    def check_task(self, task):
        recognition.refuse(task)

    async def listen(self, hold, samples):
        frames = np.resize(samples, (2 * FRAMES, log_mel.FFT_SIZE))
        mel = log_mel.compressed(abs(np.fft.rfft(frames)) ** 2 @ self.filters.T).astype(np.float32)
        async with hold.lease(self.groups[0], "prefill") as lease:
            halves = await lease.run_each(self.encode, *((half, *self.layout) for half in np.split(mel, 2)))
        return np.concatenate([hidden for (hidden,) in halves]), len(samples) / self.sample_rate

    async def write(self, hold, heard, task, previous):
        prompt, seconds = heard
        async with (
            hold.lease(self.caches, "generate") as cache,
            hold.lease(self.trails.states, "generate") as trail,
        ):

            async def read(x, start):
                return (await cache.run(self.decode, cache.state, *consecutive(start, len(x)), x))[0]

            async def advance(rows):
                return (await trail.run(self.recur, trail.state, np.stack(rows)))[0]

            async def feed(tokens, position):
                hidden = await read(self.embedding[list(tokens)], len(prompt) + position)
                return await rollback.feed(list(hidden), position)

            trail.clear()
            (first,) = await advance((await read(prompt, 0))[-1:])
            drafter = speculation.drafts_for(task, self.options)
            with self.trails.rollback(trail, advance) as rollback:
                written = await speculation.greedy(feed, first, (), LENGTH, drafter, self.options)
        pairs = zip(written.tokens, written.logprobs, strict=True)
        tokens = [Token(token, self.pieces.piece(token), logprob) for token, logprob in pairs]
        segments = recognition.segments(tokens, seconds, task, "en")
        self.drafts = written.drafts.drafted, written.drafts.accepted, rollback.replayed
        return recognition.transcript(segments, "en", len(prompt), seconds)
