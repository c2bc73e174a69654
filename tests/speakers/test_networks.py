"""Both networks against their references, on trained weights; and the files that they come from."""

import os
import pickle
import zipfile

import numpy as np
import onnxruntime
import pytest

from sayso_backend.errors import ModelFileError
from sayso_backend.models.campplus.features import filter_banks
from sayso_backend.store.pull import convert
from tests.speakers import reference
from tests.support.conversions import converted
from tests.support.engines import distance, open_model, run
from tests.support.hub import stand_in_hub
from tests.support.servers import sayso
from tests.support.speakers import CHECKPOINT, RATE, segmentation_file, senko_files


@pytest.fixture(scope="module")
def onnx_file():
    return segmentation_file()


@pytest.fixture(scope="module")
def exact(onnx_file):
    def fill(folder):
        convert(onnx_file, folder / "segmentation.gguf", "f32")
        convert(senko_files() / CHECKPOINT, folder / "checkpoint.gguf", "f32")
        convert(reference.export_campplus(folder / "export.onnx"), folder / "export.gguf", "f32")

    return converted("exact-speakers", fill)


@pytest.fixture(scope="module")
def speech(clips):
    return np.concatenate([clip.samples for clip in clips[:3]])


@pytest.mark.parametrize(
    ("kind", "device", "tolerance"),
    [("f32", "cpu", 1e-3), ("auto", "cpu", 0.05), ("auto", "pretend-gpu", 0.05)],
)
def test_segmentation_and_embedding(onnx_file, exact, speakers_home, speech, kind, device, tolerance):
    files = [exact / "segmentation.gguf", exact / "checkpoint.gguf"]
    if kind == "auto":
        files = [speakers_home / f"models/{name}.auto.gguf" for name in ("pyannote-segmentation", "campplus")]
    model = open_model(files[0], companions=(files[1],))
    windows, clip = (
        np.stack([speech[: 10 * RATE], speech[-10 * RATE :] / 50]),
        speech[RATE:][: model.clip_samples],
    )
    (logits,) = onnxruntime.InferenceSession(onnx_file).run(None, {"input_values": windows[:, None]})
    chances = run(model, lambda hold: model.segmentation(hold, windows), device)
    assert distance(chances, np.exp(logits)) < tolerance
    assert (
        distance(run(model, lambda hold: model.embed(hold, clip), device), reference.embed(clip)) < tolerance
    )


def test_an_export_to_onnx_gives_the_checkpoints_vectors(exact, speech):
    model = open_model(exact / "export.gguf")
    clip = speech[: model.clip_samples]
    assert distance(run(model, lambda hold: model.embed(hold, clip)), reference.embed(clip)) < 1e-3


def test_features_are_kaldis(speech):
    assert distance(filter_banks(speech[:RATE]), reference.filter_banks(speech[:RATE])) < 1e-4


def test_a_checkpoint_runs_no_code(tmp_path):
    class Greedy:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with zipfile.ZipFile(tmp_path / CHECKPOINT, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"head.conv1.weight": Greedy()}))
    with pytest.raises(ModelFileError, match=r"asks to run \w+\.mkdir"):
        convert(tmp_path / CHECKPOINT, tmp_path / "model.gguf", "auto")
    assert not (tmp_path / "ran").exists()


def test_a_cut_checkpoint_is_named(tmp_path):
    (tmp_path / CHECKPOINT).write_bytes((senko_files() / CHECKPOINT).read_bytes()[:100_000])
    with pytest.raises(ModelFileError, match=f"{CHECKPOINT}: it is not a whole file"):
        convert(tmp_path / CHECKPOINT, tmp_path / "model.gguf", "auto")


def test_a_refused_download_names_the_file_to_put_there(speakers_home, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / (name := "models/pyannote-segmentation.auto.gguf")).symlink_to(speakers_home / name)
    with stand_in_hub({}, tmp_path / "cache") as hub:
        done = sayso("pull", "--home", tmp_path, "pyannote-campplus", check=False, **hub.variables)
    assert f"put {CHECKPOINT} in {tmp_path / 'models'}" in done.stderr
