"""Phonemes, languages, voice files, timing and Snake: the parts that need no weights."""

import numpy as np
import pytest

from sayso_backend.engine.compute.arena import PlainArena
from sayso_backend.engine.devices.device import cpu
from sayso_backend.engine.graph import Graph
from sayso_backend.engine.ops.signal import snake
from sayso_backend.errors import InvalidRequest, ModelFileError
from sayso_backend.models.kokoro.phonemes import VOICE_LANGUAGES, espeak_language, pronounce
from sayso_backend.models.kokoro.timing import cuts, paced
from sayso_backend.models.kokoro.voices import read_voice, style_vectors
from sayso_backend.store.catalogue import OPENAI_VOICES
from sayso_backend.store.catalogue.kokoro import ENTRIES
from tests.support.kokoro import vocabulary, voices_folder
from tests.support.speech import SENTENCES


@pytest.mark.parametrize(
    ("language", "text", "phonemes"),
    [
        ("en-us", "high", "hˈI"),
        ("en-us", "soy", "sˈY"),
        ("en-us", "lunge", "lˈʌnʤ"),
        ("en-us", "butter", "bˈʌTəɹ"),
        ("en-us", "button", "bˈʌtn"),
        ("en-us", "pixel", "pˈɪksᵊl"),
        ("en-us", "Go, church!", "ɡˌO, ʧˈɜɹʧ!"),
        ("en-gb", "Go, church!", "ɡˌQ, ʧˈɜːʧ!"),
        ("en-gb", "hair", "hˈɛː"),
        ("es", "mucho aire", "mˈuʧo ˈIɾe"),
        ("fr-fr", "le vin", "lə vˈɛ̃"),
    ],
)
def test_phonemes_are_spelt_as_the_maker_spells_them(language, text, phonemes):
    assert pronounce(text, language) == phonemes


@pytest.mark.parametrize(("language", "own"), [("en-us", "æOᵻ"), ("en-gb", "aQɒː")])
def test_english_stays_in_the_makers_alphabet(language, own):
    used = set(pronounce(" ".join(SENTENCES), language))
    assert used <= set("AIWYTbdfhijklmnpstuvwzðŋɐɑɔəɛɜɡɪɹʃʊʌʒʤʧˈˌθᵊ ,.?!" + own) <= set(vocabulary())


@pytest.mark.parametrize(
    ("requested", "own", "spoken"),
    [
        ("", "en-GB", "en-gb"),
        ("en", "en-GB", "en-gb"),
        ("en_US", "en-GB", "en-us"),
        ("English", "ja", "en-us"),
        ("pt", "en-US", "pt-br"),
        ("fr-CA", "it", "fr-fr"),
    ],
)
def test_the_request_chooses_the_language_or_else_the_voice_does(requested, own, spoken):
    assert espeak_language(requested, own) == spoken


@pytest.mark.parametrize(("requested", "own", "param"), [("de", "es", "language"), ("ko", "zh", "language")])
def test_other_languages_are_refused(requested, own, param):
    with pytest.raises(InvalidRequest, match="it speaks English") as refusal:
        espeak_language(requested, own)
    assert refusal.value.param == param


def test_every_voice_of_the_catalogue_is_published_and_readable():
    (entry,) = ENTRIES
    for name, voice in entry.voices.items():
        assert read_voice(voices_folder() / f"{name}.bin").shape == (510, 2, 128)
        assert voice.language == VOICE_LANGUAGES[name[0]]
    assert all(entry.voices[entry.stock_voices[name]].language[:2] == "en" for name in OPENAI_VOICES)


def test_a_blend_is_a_weighted_mean_of_the_row_for_the_length():
    paths = [voices_folder() / name for name in ("af_bella.bin", "af_sky.bin")]
    bella, sky = (np.fromfile(path, "<f4").reshape(510, 2, 128)[19] for path in paths)
    assert np.allclose(style_vectors(list(zip(paths, (0.75, 0.25), strict=True)), 20), (3 * bella + sky) / 4)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1024],
        lambda data: b"version https://git-lfs.github.com/spec/v1\n",
        lambda data: data[:-4] + b"\xff" * 4,
        lambda data: data[:4096] + bytes(len(data) - 4096),
        lambda data: b"text" * (len(data) // 4),
    ],
    ids=["empty", "truncated", "pointer", "nan", "unfinished", "text"],
)
def test_a_damaged_voice_is_named(damage, tmp_path):
    (tmp_path / "af_sky.bin").write_bytes(damage((voices_folder() / "af_sky.bin").read_bytes()))
    with pytest.raises(ModelFileError, match=r"af_sky\.bin: .*Replace it"):
        read_voice(tmp_path / "af_sky.bin")


def test_pace_is_true_and_bounded():
    durations = np.random.default_rng(0).uniform(0.8, 4, 60).astype(np.float32)
    natural = paced(durations, 1, 1000)
    assert (natural == durations.round()).all()
    for speed in (0.7, 0.9, 1.4):
        assert natural.sum() / paced(durations, speed, 1000).sum() == pytest.approx(speed, rel=0.02)
    assert paced(durations * 12, 0.7, 100).sum() <= 100
    assert paced(durations, 1.4, 1000).min() == 1


def test_cuts_fall_on_quiet_frames():
    energy = np.ones(700, np.float32)
    energy[[5, 250, 480, 695]] = 0
    assert cuts(energy, 300) == [0, 250, 480, 700]
    assert cuts(energy, 700) == [0, 700]


def test_snakes_polynomial_is_close_to_the_sine():
    x = np.linspace(-40, 40, 100_001, dtype=np.float32)[None]
    graph, arena = Graph(lambda _, x: snake(x), [x], on_cpu=True, exact=False), PlainArena(cpu())
    arena.lay_out(graph)
    graph.feed([x])
    list(arena.compute(graph))
    (ours,) = graph.results()
    arena.close()
    assert np.abs(ours - x - np.sin(np.pi * x.astype(float)) ** 2 / np.pi).max() < 1e-4
