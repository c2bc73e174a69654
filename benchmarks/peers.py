"""The engines that we compare with, each run in this process with the same threads as ours."""

import json
import subprocess
import sys
import unicodedata
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from sayso_backend.text.phonemes import phonemize
from tests.support.piper import draws, onnx_voice, take_noise_as_inputs
from tests.support.speech import checkpoint

CACHE = Path.home() / ".cache" / "sayso-benchmarks"
# Holds CTranslate2 and the libraries under it to AVX2. onnxruntime and transcribe-cpp have no such switch.
AVX2_ALONE = {"CT2_FORCE_CPU_ISA": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}

# It gets pieces as long as our windows, since its attention grows with the square of the length.
_TRANSCRIBE_CPP = """
import sys, pathlib, transcribe_cpp
from tests.support.speech import decode
with transcribe_cpp.Model(sys.argv[1], backend="cpu") as model:
    with model.session(n_threads=int(sys.argv[2])) as session:
        for path in sys.stdin:
            samples, piece = decode(pathlib.Path(path.strip()).read_bytes()), 30 * 16000
            parts = (session.run(samples[at : at + piece]).text for at in range(0, len(samples), piece))
            print(*parts, flush=True)
"""


@cache
def faster_whisper(size, threads):
    """The same checkpoint as ours, converted to int8."""
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

    folder = CACHE / f"faster-whisper-{size}"
    if not (folder / "model.bin").exists():
        source = checkpoint(f"openai/whisper-{size}", "*.json", "*.txt", "model.safetensors")
        converter = TransformersConverter(
            str(source), copy_files=["tokenizer.json", "preprocessor_config.json"]
        )
        converter.convert(str(folder), quantization="int8", force=True)
    return WhisperModel(str(folder), device="cpu", compute_type="int8", cpu_threads=threads)


def whisper(size, threads, batched=False):
    """From a file's path to its text: greedy, English given. Only the batched mode detects voice."""
    from faster_whisper import BatchedInferencePipeline

    model = faster_whisper(size, threads)
    engine = BatchedInferencePipeline(model) if batched else model
    return lambda path: "".join(
        part.text for part in engine.transcribe(str(path), language="en", beam_size=1)[0]
    )


@contextmanager
def transcribe_cpp(model, threads):
    """From a file's path to its text. It has a process of its own, since its ggml clashes with ours."""
    command = [sys.executable, "-c", _TRANSCRIBE_CPP, model, str(threads)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **pipes, text=True) as process:

        def transcribe(path):
            print(path, file=process.stdin, flush=True)
            line = process.stdout.readline()
            assert line, "transcribe-cpp has failed"
            return line

        yield transcribe


def piper(voice, threads, seeded=False):
    """From a sentence to its samples and their rate, with our phonemes; if seeded, with our noise too."""
    model = onnx_voice(voice)
    config = json.loads(model.with_suffix(".onnx.json").read_text())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    graph = onnx.load(model)
    if seeded:
        take_noise_as_inputs(graph.graph)
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    scales = np.array(
        [config["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")], np.float32
    )

    def speak(text, seed=None):
        table = config["phoneme_id_map"]
        phonemes = [
            each
            for each in unicodedata.normalize("NFD", phonemize(text, config["espeak"]["voice"]))
            if each in table
        ]
        ids = [table[symbol][0] for symbol in "_".join(["^", *phonemes, "$"])]
        feed = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}
        if seeded:
            feed |= draws(np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0]), len(ids))
        (samples,) = session.run(None, feed)
        return samples.ravel(), config["audio"]["sample_rate"]

    return speak


@cache
def _maker_whisper(size):
    """OpenAI's own code, given the weights of the transformers checkpoint."""
    import torch
    from safetensors.torch import load_file
    from whisper.model import ModelDimensions, Whisper

    source = checkpoint(f"openai/whisper-{size}")
    config = json.loads((source / "config.json").read_text())
    stack = config["d_model"], config["encoder_attention_heads"], config["encoder_layers"]
    model = Whisper(ModelDimensions(config["num_mel_bins"], 1500, *stack, config["vocab_size"], 448, *stack))
    renames = (
        "model.= layers=blocks self_attn_layer_norm=attn_ln encoder_attn_layer_norm=cross_attn_ln "
        "final_layer_norm=mlp_ln encoder.layer_norm=encoder.ln_post layer_norm=ln self_attn=attn "
        "encoder_attn=cross_attn q_proj=query k_proj=key v_proj=value out_proj=out fc1=mlp.0 fc2=mlp.2 "
        "embed_positions.weight=positional_embedding embed_tokens=token_embedding"
    )
    weights = load_file(source / "model.safetensors")
    for rename in renames.split():
        weights = {name.replace(*rename.split("=")): values for name, values in weights.items()}
    model.load_state_dict(weights)
    heads = torch.zeros(stack[2], stack[1], dtype=torch.bool)
    for layer, head in json.loads((source / "generation_config.json").read_text())["alignment_heads"]:
        heads[layer, head] = True
    model.alignment_heads = heads.to_sparse()
    return model


def maker_words(samples):
    result = _maker_whisper("base").transcribe(samples, language="en", word_timestamps=True, fp16=False)
    return [word for segment in result["segments"] for word in segment["words"]]
