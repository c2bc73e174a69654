"""CAM++ in torch, with Kaldi's features."""

import runpy
import warnings
from functools import cache

import kaldi_native_fbank as kaldi
import numpy as np
import torch

from tests.support.speakers import CHECKPOINT, RATE, senko_files


@cache
def campplus():
    network = runpy.run_path(senko_files() / "camplusplus.py")["CAMPPlus"](80, 192)
    network.load_state_dict(torch.load(senko_files() / CHECKPOINT, "cpu", weights_only=True))
    network.xvector.dense.nonlinear.relu = torch.nn.Identity()  # This copy has one that the maker's lacks.
    return network.eval().requires_grad_(False)


def filter_banks(samples):
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    stream = kaldi.OnlineFbank(options)
    stream.accept_waveform(RATE, samples.tolist())
    return np.array([stream.get_frame(index) for index in range(stream.num_frames_ready)])


def embed(samples):
    features = filter_banks(samples)
    (vector,) = campplus()(torch.tensor(features - features.mean(axis=0))[None]).numpy()
    return vector / np.linalg.norm(vector)


def export_campplus(path):
    """As 3D-Speaker exports it."""
    names = {"input_names": ["x"], "output_names": ["embedding"], "dynamic_axes": {"x": {0: "N", 1: "T"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(campplus(), torch.zeros(1, 300, 80), path, dynamo=False, opset_version=13, **names)
    return path
