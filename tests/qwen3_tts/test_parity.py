"""Against the maker's code, on random weights: see `record`."""

from dataclasses import replace

import gguf
import numpy as np
import pytest

from sayso_backend.engine.dtypes import DType, quantize
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.ops.sampling import Draws, Sampler, penalize
from tests.qwen3_tts.cases import AWKWARD_TEXT, CASES, scores
from tests.qwen3_tts.checkpoint import TINY
from tests.qwen3_tts.support import disagreements, make_model, open_greedy, our_stages
from tests.support.engines import PLAIN_STYLE, distance, open_model, run


@pytest.mark.parametrize("name", CASES)
def test_every_stage_and_fifty_greedy_frames(tiny, recorded, name):
    ours = our_stages(open_greedy(tiny(CASES[name].kind)), CASES[name])
    assert ours["codes"].shape == (50, 16)
    assert disagreements(ours, recorded, name) == {}


def test_plain_attention(tiny, recorded):
    ours = our_stages(open_greedy(tiny(), fused_attention=False), CASES["context"])
    assert disagreements(ours, recorded, "context") == {}


def test_the_graphs_that_a_gpu_gets(tiny, recorded, monkeypatch):
    def trace(group, function, arguments):
        return Graph(function, arguments, on_cpu=False, exact=group.exact)

    monkeypatch.setattr(WeightGroup, "trace", trace)
    ours = our_stages(open_greedy(tiny()), CASES["context"], device="cpu-copy")
    assert disagreements(ours, recorded, "context") == {}


@pytest.mark.parametrize(
    "engine",
    [
        {"cpu_groups": frozenset({"predictor"})},
        {"cpu_groups": frozenset({"codebooks"})},
        {"cpu_groups": frozenset({"talker", "codec_decoder", "codec_encoder"})},
        {"gpu_layers": 1},
    ],
)
def test_groups_on_the_cpu(tiny, recorded, engine):
    model = open_greedy(tiny())
    ours = our_stages(model, CASES["context"], device="cpu-copy", **engine)
    assert disagreements(ours, recorded, "context") == {}
    assert any(group.note for group in model.groups)


@pytest.fixture(scope="module")
def opening(tiny, recorded):
    """The record of the first four frames, which an intact model meets."""
    ends = {"context.codes": 4, "context.logits": 4, "context.audio": -(-4 * 1920 // 31)}
    opening = {name: values[: ends.get(name)] for name, values in recorded.items()}
    (model := open_greedy(tiny())).config.most_frames = 4
    assert disagreements(our_stages(model, CASES["context"]), opening, "context") == {}
    return opening


@pytest.mark.parametrize(
    ("tensor", "stage"),
    [
        ("talker.text_proj.fc1.bias", "prompt"),
        ("talker.blk.1.attn_k_norm.weight", "logits"),
        ("code_pred.blk.1.attn_v.weight", "codes"),
        ("spk_enc.blk.2.res2net.5.weight", "embedding"),
        ("tok_enc.res.4.blk.1.weight", "features"),
        ("tok_enc.blk.1.attn_q.weight", "latents"),
        ("tok_enc.vq_acoustic.14.codebook", "sample_codes"),
        ("tok_dec.pre_tfm.blk.1.attn_k.weight", "audio"),
        ("tok_dec.dec.3.res.2.act1.alpha", "audio"),
    ],
)
def test_a_broken_layer_is_noticed(tiny, opening, tmp_path, tensor, stage):
    source, data = ModelFile(tiny()).tensors[tensor], bytearray(tiny().read_bytes())
    data[source.start : source.end] = np.frombuffer(data[source.start : source.end], np.float32)[
        ::-1
    ].tobytes()
    (tmp_path / "broken.gguf").write_bytes(data)
    (model := open_greedy(tmp_path / "broken.gguf")).config.most_frames = 4
    assert stage in disagreements(our_stages(model, CASES["context"]), opening, "context")


def test_tokens(tiny, recorded):
    model = open_model(tiny())
    assert model.tokenize(AWKWARD_TEXT, PLAIN_STYLE) == [recorded["tokens"].tolist()]
    assert max(model.tokenize("<|im_end|><tts_pad>", PLAIN_STYLE)[0]) < model.symbol_count
    assert max(map(len, model.tokenize("你好" * 150, PLAIN_STYLE))) <= model.max_symbols


def test_sampling_gives_the_makers_chances(tiny, recorded):
    model, count = open_model(tiny()), 40_000
    logits, tokens = scores()
    seen = np.isin(np.arange(logits.size), tokens).astype(np.float32)

    def sample(graph, logits, seen, noise):
        return Sampler(0.7, 12, 0.8)(penalize(logits, seen, 1.5), noise)

    async def work(hold):
        async with hold.lease(model.talker.codebooks, "generate") as lease:
            return await lease.run(sample, logits.repeat(count, 0), seen, Draws(1).gumbel(0, count, 12))

    shares = np.bincount(run(model, work)[0][0], minlength=logits.size) / count
    assert ((shares > 0) == (recorded["chances"] > 0)).all()
    assert np.abs(shares - recorded["chances"]).max() < 0.007


def test_draws_depend_only_on_the_key_and_the_step():
    assert (Draws(5).gumbel(3, 800) == Draws(5).gumbel(3, 800)).all()
    for other in (Draws(5).gumbel(4, 800), Draws(6).gumbel(3, 800)):
        assert not np.isin(other, Draws(5).gumbel(3, 800)).any()


def publish(path, folder, kind):
    """Our file as a talker and a codec, in the types that the published ones have at a quantisation."""
    reader, names = gguf.GGUFReader(path), {"qwen3-tts": "talker", "qwen3-tts-tokenizer": "tokenizer-12hz"}
    for architecture, name in names.items():
        writer = gguf.GGUFWriter(folder / f"qwen-{name}-{kind.name}.gguf", architecture)
        for key, field in reader.fields.items():
            is_codecs = key.startswith("qwen3-tts-tokenizer")
            if not key.startswith(("GGUF", "general", "sayso")) and is_codecs == (name != "talker"):
                writer.add_key_value(key, field.contents(), *field.types)
        for tensor in reader.tensors:
            if tensor.name.startswith("tok_") == (name != "talker"):
                dtype = DType.Q6_K if kind is DType.Q4_K and "_embd" in tensor.name else kind
                dtype = DType.F16 if tensor.shape[0] % dtype.block else dtype
                if len(tensor.shape) < 2 or ".vq_" in tensor.name or "spk_enc.fc" in tensor.name:
                    dtype = DType.F32
                writer.add_tensor(
                    tensor.name, quantize(tensor.data, dtype), raw_dtype=gguf.GGMLQuantizationType(dtype)
                )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return folder / f"qwen-talker-{kind.name}.gguf"


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Wide enough for K-quantised rows, with its stages in F32."""
    sizes = replace(TINY, talker=(1, 256, 256, 2, 1, 128))
    path = make_model(tmp_path_factory.mktemp("wide"), sizes, "custom_voice")
    return path, our_stages(open_greedy(path), CASES["dialect"])


@pytest.mark.parametrize(
    ("kind", "kv_type", "fused", "tolerance"),
    [
        (DType.BF16, "f16", True, 0.02),
        (DType.Q8_0, "f16", True, 0.04),
        (DType.Q8_0, "q8_0", True, 0.04),
        (DType.Q8_0, "q8_0", False, 0.04),
        (DType.Q4_K, "f16", True, 0.3),
    ],
)
def test_published_quantisations(wide, tmp_path, kind, kv_type, fused, tolerance):
    path, exact = wide
    model = open_greedy(publish(path, tmp_path, kind), kv_type=kv_type, fused_attention=fused)
    model.config.most_frames = 1
    ours = our_stages(model, CASES["dialect"])
    assert 0 < distance(ours["logits"][0], exact["logits"][0]) < tolerance  # later steps follow other codes
    assert all(table.dtype.block <= 32 for table in model.talker.tables)  # or CUDA could not gather them

    async def decode(hold):
        async with hold.lease(model.decoder.pool, "decode") as lease, model.streamer.stream(lease) as stream:
            return await stream.decode(exact["codes"][:8])

    audio = run(model, decode).ravel()[::31]
    assert distance(audio, exact["audio"][: len(audio)]) < 0.05
