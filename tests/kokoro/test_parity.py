"""Each stage against onnxruntime, on the trained weights."""

import shutil

import numpy as np
import pytest

from sayso_backend.capabilities import Style
from sayso_backend.engine.dtypes import DType
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.writer import Precision
from sayso_backend.models.kokoro import convert, signal
from sayso_backend.models.kokoro import model as kokoro
from sayso_backend.models.kokoro.config import BINS, FRAME_SAMPLES, MAX_PHONEMES
from sayso_backend.models.kokoro.timing import paced
from sayso_backend.models.kokoro.voices import style_vectors
from tests.kokoro.reference import Reference, errors, our_stages, spectral_distance
from tests.support.engines import distance, open_model, run
from tests.support.kokoro import VOICE, onnx_file, voices_folder

TEXT = "Turn left, please."
TOLERANCE = 0.01  # of 16-bit weights, and of the export's own phases, which it sums in F32


@pytest.fixture(scope="module")
def reference():
    return Reference().stages(TEXT)


@pytest.fixture(scope="module")
def path(kokoro_home):
    return kokoro_home / "models" / "kokoro.auto.gguf"


@pytest.fixture(scope="module")
def style():
    return Style(VOICE, "", "", 1.0, ((voices_folder() / f"{VOICE}.bin", 1.0),))


def test_f32_agrees_at_every_stage(reference, tmp_path):
    convert.convert(onnx_file(), tmp_path / "f32.gguf", Precision.named("f32"))
    ours = our_stages(open_model(tmp_path / "f32.gguf"), reference)
    (tmp_path / "f32.gguf").unlink()
    found = errors(ours, reference)
    assert found.pop("source") < 3 * TOLERANCE
    assert max(found.values()) < 2e-4, found
    assert (paced(ours["durations"], 1, kokoro.MOST_FRAMES) == reference["frames"]).all()


@pytest.fixture(scope="module", params=[DType.F16, DType.BF16], ids=["Winograd", "BF16"])
def default_weights(request, tmp_path_factory):
    """What a CPU without BF16 converts to, and one with it."""
    path = tmp_path_factory.mktemp("kokoro") / "auto.gguf"
    convert.convert(onnx_file(), path, Precision(request.param, DType.Q8_0, DType.F16))
    yield path
    path.unlink()


@pytest.mark.parametrize("route", ["as on a CPU", "as on a GPU"])
def test_default_weights_agree_at_every_stage(reference, default_weights, route, monkeypatch):
    if route == "as on a GPU":  # the graphs that a GPU would get, run here
        trace = Graph.__init__
        monkeypatch.setattr(
            Graph, "__init__", lambda *given, **named: trace(*given, **named | {"on_cpu": False})
        )
    ours = our_stages(open_model(default_weights), reference, "cpu-copy")
    found = errors(ours, reference)
    del found["source"]  # the same for every weight type
    assert max(found.values()) < TOLERANCE, found
    assert spectral_distance(ours["waveform"], reference["waveform"]) < 0.2


def test_a_broken_layer_shows_in_its_stage(reference, path, tmp_path):
    layers = {
        "content": "text_encoder.lstm.recurrent.weight",
        "features": "bert.attention.key.weight",
        "energy": "predictor.N.1.pool.weight",
        "decoder": "decoder.decode.1.conv2.weight",
        "waveform": "decoder.generator.resblocks.4.convs1.2.weight",
    }
    broken = shutil.copyfile(path, tmp_path / "broken.gguf")
    with broken.open("rb+") as file:
        for tensor in map(ModelFile(path).tensors.get, layers.values()):
            file.seek(tensor.start)
            file.write(bytes(tensor.nbytes))
    found = errors(our_stages(open_model(broken), reference), reference)
    broken.unlink()
    assert all(found[stage] > 2 * TOLERANCE for stage in layers), found
    assert found["pitch"] < TOLERANCE


def test_the_sources_spectrum_agrees(reference):
    def bins(spectrum):  # as complex numbers, since the phase of an empty bin is arbitrary
        values = spectrum[:, :BINS] * np.exp(1j * spectrum[:, BINS : 2 * BINS])
        return np.stack([values.real, values.imag])

    assert distance(bins(signal.spectrum(reference["source"])), bins(reference["spectrum"])) < 1e-4


def test_symbols_and_style_are_the_references(reference, path, style):
    (symbols,) = open_model(path).tokenize(TEXT, style)
    assert symbols == reference["symbols"]
    assert (style_vectors(style.blend, len(symbols) - 2) == reference["style"]).all()


def test_a_long_sentence_is_cut_at_spaces_and_loses_nothing(path, style):
    model = open_model(path)
    (word,) = model.tokenize("banana", style)
    parts = model.tokenize("banana " * 150, style)
    assert len(parts) == 3
    assert all(len(part) <= MAX_PHONEMES + 2 and part[0] == part[-1] == 0 for part in parts)
    assert sum(len(part) - 1 for part in parts) == 150 * (len(word) - 1)


def test_windows_join_up(path, style, monkeypatch):
    model = open_model(path)
    (symbols,) = model.tokenize("She listened, and it was only the wind.", style)

    async def work(hold):
        draft = await model.draft(hold, symbols, style, np.random.default_rng(0))
        (whole,) = [piece async for piece in model.render(hold, draft, hurry=False)]
        monkeypatch.setattr(kokoro, "WINDOW", whole.frames - 1)
        return whole, [piece async for piece in model.render(hold, draft, hurry=False)]

    whole, pieces = run(model, work)
    joined = np.concatenate([piece.samples for piece in pieces])
    assert len(pieces) == 2
    assert len(joined) == whole.frames * FRAME_SAMPLES
    assert np.corrcoef(joined, whole.samples)[0, 1] > 0.9
    assert spectral_distance(joined, whole.samples) < 4
    assert joined.std() == pytest.approx(whole.samples.std(), rel=0.15)


def test_compute_buffers_are_modest(path):
    model = open_model(path)

    async def nothing(hold):
        pass

    run(model, nothing)
    assert all(0 < group.scratch_bytes < 200e6 for group in model.groups)
