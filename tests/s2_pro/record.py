"""Records what the maker's code computes from the tests' random weights.

It needs a checkout of fishaudio/fish-speech at 3dd1f85, whose licence is non-commercial, and these beside
the project's own packages:

    pip install --no-deps --target EXTRA descript-audio-codec==1.0.0 einops loguru loralib
    rm -r EXTRA/tests  # it would hide ours
    PYTHONPATH=EXTRA python -m tests.s2_pro.record PATH/TO/fish-speech

The record's `layout` comes from s2.cpp's exporter, and is carried over as it is.
"""

import itertools
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import numpy as np
import torch
from torch.nn.utils import parametrize, remove_weight_norm

from sayso_backend.engine.model_file import ModelFile
from tests.s2_pro.cases import CASES, FRAMES, TEXT, long_codes, noise, sample
from tests.s2_pro.support import THINNING
from tests.s2_pro.weights import CODEBOOKS, DECODER_RATES, TINY, write_model

RECORDED = Path(__file__).with_name("recorded.npz")
SAMPLING = {"temperature": 0.8, "top_p": 0.8}  # the defaults of the maker's server
# For each of the maker's draws in a frame, which of `noise` it takes: the first code is drawn twice.
DRAWS = (0, CODEBOOKS, *range(1, CODEBOOKS))


def import_maker(checkout):
    """Of audiotools, the codec needs only a base class."""
    sys.path.insert(0, str(checkout))
    sys.modules["audiotools"] = MagicMock(**{"ml.BaseModel.INTERN": [], "ml.BaseModel.EXTERN": []})
    sys.modules["audiotools.ml"] = SimpleNamespace(BaseModel=torch.nn.Module)
    for unused in ("dac.model.dac", "dac.model.discriminator", "dac.nn.loss", "dac.utils"):
        sys.modules[unused] = MagicMock()
    from fish_speech.models.dac import modded_dac
    from fish_speech.models.text2semantic import llama

    rope_table = partial(modded_dac.precompute_freqs_cis, dtype=torch.float32)  # by default it is in BF16
    modded_dac.precompute_freqs_cis = llama.precompute_freqs_cis = rope_table


@torch.enable_grad()  # or the folded weights would not be parameters
def fold_weight_norms(module):
    for part in list(module.modules()):
        if parametrize.is_parametrized(part):
            parametrize.remove_parametrizations(part, "weight")
        elif hasattr(part, "weight_g"):
            remove_weight_norm(part)
    return module


def filled(module, path, *, codec):
    """The file's weights must fill it exactly."""
    file, parameters = ModelFile(path), dict(module.named_parameters())
    stored = {n.removeprefix("c."): each for n, each in file.tensors.items() if n.startswith("c.") == codec}
    assert stored.keys() == parameters.keys(), stored.keys() ^ parameters.keys()
    for name, values in parameters.items():
        values.copy_(torch.tensor(file.rows(stored[name])).reshape(values.shape))
    return module.eval()


def makers_codec(path):
    from fish_speech.models.dac.modded_dac import DAC, ModelArgs, WindowLimitedTransformer
    from fish_speech.models.dac.rvq import DownsampleResidualVectorQuantize

    width, arguments = 16 * TINY.encoder_width, partial(ModelArgs, block_size=2048, head_dim=64)
    stack = arguments(n_layer=TINY.frame_layers, n_head=width // 64, dim=width, intermediate_size=3 * width)
    quantizer = DownsampleResidualVectorQuantize(
        width,
        CODEBOOKS - 1,
        codebook_size=TINY.residual_codes,
        semantic_codebook_size=TINY.codes,
        pre_module=WindowLimitedTransformer(stack, width, window_size=128),
        post_module=WindowLimitedTransformer(stack, width, window_size=128),
    )
    codec = DAC(
        TINY.encoder_width,
        decoder_dim=TINY.decoder_width,
        decoder_rates=DECODER_RATES,
        quantizer=quantizer,
        encoder_transformer_layers=[0, 0, 0, TINY.step_layers],
        transformer_general_config=arguments,
    )
    return filled(fold_weight_norms(codec), path, codec=True)


def makers_model(path):
    from fish_speech.models.text2semantic.llama import DualARModelArgs, DualARTransformer
    from fish_speech.tokenizer import FishTokenizer

    config = DualARModelArgs(
        vocab_size=TINY.first_semantic + TINY.codes + 2,
        n_layer=TINY.layers,
        n_fast_layer=TINY.fast_layers,
        n_head=TINY.heads,
        n_local_heads=TINY.kv_heads,
        head_dim=TINY.head_width,
        dim=TINY.width,
        intermediate_size=TINY.feed_forward,
        rope_base=1e6,
        norm_eps=1e-6,
        max_seq_len=2560,  # it keeps 2048 of them free for speech
        attention_qk_norm=True,
        fast_attention_qk_norm=False,
        codebook_size=TINY.codes,
        num_codebooks=CODEBOOKS,
        semantic_begin_id=TINY.first_semantic,
        semantic_end_id=TINY.first_semantic + TINY.codes - 1,
        scale_codebook_embeddings=True,
        norm_fastlayer_input=True,
    )
    model = filled(DualARTransformer(config), path, codec=False)
    path.with_name("tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    model.tokenizer = FishTokenizer(str(path.parent))
    return model


def watch(owner, method):
    """The arguments and the result of each call from now on."""
    calls, original = [], getattr(owner, method)

    def watched(*arguments, **named):
        calls.append((arguments, original(*arguments, **named)))
        return calls[-1][1]

    setattr(owner, method, watched)
    return calls


def decoded(codec, codes):
    return codec.from_indices(torch.as_tensor(codes).T[None].long().clone()).ravel()


def record_codec(codec):
    latents = watch(codec.quantizer.pre_module, "forward")
    codes, _ = codec.encode(torch.tensor(sample(), dtype=torch.float32)[None])
    return {"latents": latents[0][1][0].T, "codes": codes[0].T.int(), "audio": decoded(codec, long_codes())}


def record_case(model, codec, case, sample_codes):
    from fish_speech.models.text2semantic import inference

    slow, fast = watch(model, "forward_generate"), watch(model, "forward_generate_fast")
    gumbels = itertools.chain.from_iterable(torch.tensor(noise()[:, DRAWS, 0]))

    def draw(chances):
        gumbel = next(gumbels)
        best = chances.topk(len(gumbel))
        return best.indices[(best.values.log() + gumbel).argmax()][None].int()

    voice = {"prompt_text": [case.transcript], "prompt_tokens": [sample_codes.T]} if case.transcript else {}
    settings = SAMPLING | voice | {"max_new_tokens": FRAMES, "top_k": 1 if case.greedy else 30}
    with patch.object(inference, "multinomial_sample_one_no_sync", draw):
        drawn = watch(inference, "generate")
        step = inference.decode_one_token_ar
        list(inference.generate_long(model=model, device="cpu", decode_one_token=step, text=TEXT, **settings))
    prompt = slow[0][0][0][0].T
    rows = drawn[-1][1].T[len(prompt) :]
    codes = rows[rows[:, 0] != TINY.end, 1:]
    sampled = [*range(TINY.first_semantic, TINY.first_semantic + TINY.codes), TINY.end]
    return {
        "prompt_codes": prompt.int(),
        "codes": codes.int(),
        "first_logits": torch.stack([result.logits[0, -1, sampled] for _, result in slow]),
        "last_logits": torch.stack([logits[0, -1] for _, logits in fast[CODEBOOKS - 1 :: CODEBOOKS]]),
        "audio": decoded(codec, codes),
    }


@torch.no_grad()
def main(checkout):
    import_maker(checkout)
    with tempfile.TemporaryDirectory() as folder:
        codec = makers_codec(write_model(Path(folder, "codec")))
        parts = {"codec": record_codec(codec)}
        for name, case in CASES.items():
            model = makers_model(write_model(Path(folder, name), ending=case.ending))
            parts[name] = record_case(model, codec, case, parts["codec"]["codes"])
    recorded = {
        f"{name}.{stage}": values.numpy()[..., :: THINNING.get(stage, 1)]
        for name, stages in parts.items()
        for stage, values in stages.items()
    }
    np.savez_compressed(RECORDED, **recorded, layout=np.load(RECORDED)["layout"])


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
