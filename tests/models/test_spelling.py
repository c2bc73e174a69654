"""From a sentence to Piper's and Kokoro's symbols, and from their durations to the times of words."""

import importlib.util
import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from piper.phonemize_espeak import EspeakPhonemizer

from sayso_backend.capabilities.synthesis import Phonetic
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.writer import Writer
from sayso_backend.errors import InvalidRequest
from sayso_backend.models import piper
from sayso_backend.models.kokoro import lexicon
from sayso_backend.models.kokoro.phonemes import pronounce
from sayso_backend.models.piper import phonemes
from sayso_backend.store.pull import convert
from sayso_backend.text import espeak
from tests.support.engines import PLAIN_STYLE, open_model, run
from tests.support.kokoro import voices_folder
from tests.support.piper import onnx_voice

VOICE = "en_US-ljspeech-medium"


@pytest.fixture(scope="module")
def models(kokoro_home):
    heart = replace(PLAIN_STYLE, speaker="af_heart", blend=((voices_folder() / "af_heart.bin", 1.0),))
    return {
        "piper": (open_model(kokoro_home / f"models/{VOICE}.auto.gguf"), PLAIN_STYLE),
        "kokoro": (open_model(kokoro_home / "models/kokoro.auto.gguf"), heart),
    }


@pytest.fixture(params=["piper", "kokoro"])
def voice(request, models):
    return models[request.param]


def test_words_are_found_where_espeak_joins_or_multiplies_them(models):
    model, style = models["piper"]
    text = 'It is in the "box" of a 1,200 kg car.'
    (spelt,) = model.spell(text, style, words=True)
    assert "ɪnðə" in spelt.phonemes
    sounds = {text[chars]: spelt.phonemes[ids.start // 2 : ids.stop // 2] for chars, ids in spelt.words}
    assert list(sounds) == ["It", "is", "in", "the", "box", "of", "a", "1,200", "kg", "car"]
    assert (sounds["in"], sounds["the"], sounds["car"]) == ("ɪn", "ðə", "kˈɑː")
    assert sounds["1,200"] == "wˈɒn θˈaʊzənd tˈuːhˈʌndɹɪd"


def test_a_sentence_of_several_runs_keeps_its_words_and_its_symbols(voice):
    model, style = voice
    text = "777,777,777 and " * 18
    runs = model.spell(text, style, words=True)
    assert isinstance(model, Phonetic)
    assert len(runs) > 1
    assert [each.symbols for each in runs] == model.tokenize(text, style)
    starts = [chars.start for each in runs for chars, _ in each.words]
    assert starts == sorted(starts)
    assert len(set(starts)) == 36


def test_word_times_enclose_the_sound(voice):
    model, style = voice
    (spelt,) = model.spell("Stop, go.", style, words=True)

    async def work(hold):
        draft = await model.draft(hold, spelt.symbols, style, np.random.default_rng(0))
        pieces = [speech.samples async for speech in model.render(hold, draft, hurry=False)]
        return model.symbol_times(draft), np.concatenate(pieces)

    times, samples = run(model, work)
    assert len(times) == len(spelt.symbols) + 1
    assert (np.diff(times) >= 0).all()
    assert times[-1] == pytest.approx(len(samples) / model.sample_rate)
    loud = np.flatnonzero(np.abs(samples) > 0.03 * np.abs(samples).max()) / model.sample_rate
    assert times[spelt.words[0][1].start] == pytest.approx(loud[0], abs=0.08)
    assert times[spelt.words[-1][1].stop] == pytest.approx(loud[-1], abs=0.12)


@pytest.mark.parametrize(
    ("name", "expected"), [("piper", "ðɪ aɪkˈiːəz sˈiːkwəl, tˈuː."), ("kokoro", "ði Ikˈiəz sˈikwəl, tˈu.")]
)
def test_given_ipa_replaces_a_word_and_its_neighbours_adapt(models, name, expected):
    model, style = models[name]
    (spelt,) = model.spell(
        "The Ikea's SQL, too.", style, [(4, 8, "aɪˈkiː.ə"), (11, 14, "'si:kwəl")], words=True
    )
    assert spelt.phonemes == expected
    assert [chars.start for chars, _ in spelt.words] == [0, 4, 11, 16]


def test_ipa_that_the_voice_lacks_is_refused(voice):
    model, style = voice
    with pytest.raises(InvalidRequest, match="no phoneme '€'"):
        model.spell("euro", style, [(0, 4, "j€")])


@pytest.mark.parametrize("accent", ["us", "gb"])
def test_the_lexicon_is_searched_as_json_would_read_it(accent):
    entries = json.loads((lexicon.folder() / f"{accent}_gold.json").read_bytes())
    words = list(entries)
    for word in [*words[::400], words[-1], "read"]:
        entry = entries[word]
        assert lexicon.look_up(word, accent) == (entry if isinstance(entry, dict) else {"DEFAULT": entry})
    assert not any(lexicon.look_up(word, accent) for word in ("!", "qqq", "~", "é"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I am an owl in the oak, to eat a mouse.", "ˌI ɐm ɐn ˈWl ɪn ði ˈOk, tʊ ˈit ɐ mˈWs."),
        ("That is what I used to be.", "ðˈæt ɪz wˌʌt ˌI jˈust tə bˈi."),
        ("The FBI's well-fed cats texted", "ði ˌɛfbˌiˈIz wˌɛlfˈɛd kˈæts tˈɛkstᵻd"),
        ('Plan A, "Zorblat"', "plˈæn ˈA, “zˈɔɹblæt”"),
    ],
)
def test_kokoro_reads_english_as_its_maker_does(text, expected):
    assert pronounce(text, "en-us") == expected


def test_without_the_lexicon_kokoro_reads_by_espeak(monkeypatch):
    monkeypatch.setattr(lexicon, "folder", lambda: None)
    assert pronounce("Close the door", "en-us") == "klˈOz ðə dˈɔɹ"


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("ja", "東京に行きます。OK、٣\ud800", "toːkʲoː ɲi ikʲimasɨ. ˌOkˈA, saɴ"),
        ("zh", "我去北京，用 phone。", "wo↓ ʨʰy↘ pei↓ʨi→ŋ, jʊ↘ŋ fˈOn."),
    ],
)
def test_japanese_and_chinese_need_their_extras(models, monkeypatch, language, text, expected):
    model, style = models["kokoro"]
    style = replace(style, language=language)
    assert model.spell(text, style)[0].phonemes == expected
    with pytest.raises(InvalidRequest, match="`kokoro` can"):
        models["piper"][0].check_style(replace(PLAIN_STYLE, language=language))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InvalidRequest, match=f"`{language}` extra"):
        model.check_style(style)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("es", "Mi amigo quiere ser médico y ella no."),
        ("eu", "Hori ere, mendian nago ni orain."),
        ("it", "Il re dorme ancora sulla terrazza di Maria."),
        ("pt-br", "O rato comprou três carros vermelhos."),
        ("sv", "Sju barn köpte jordgubbar."),
    ],
)
def test_piper_gets_the_phonemes_that_its_maker_gives_it(language, text, monkeypatch):
    (theirs,) = EspeakPhonemizer().phonemize(language, text)
    assert phonemes.as_piper_reads(text, language) == "".join(theirs)
    monkeypatch.setattr(espeak, "piper_folder", lambda: None)
    assert (phonemes.as_piper_reads(text, language) == "".join(theirs)) is (language in ("es", "eu", "it"))


def converted(folder, **changes):
    """The stock voice with other settings."""
    source = onnx_voice(VOICE)
    config = json.loads(source.with_suffix(".onnx.json").read_bytes())
    config["phoneme_id_map"] |= {"aɪ": [161], "aɪə": [162], "eɪ": [164]}
    (folder / "voice.onnx").symlink_to(source)
    (folder / "voice.onnx.json").write_text(json.dumps(config | changes))
    convert(folder / "voice.onnx", folder / "voice.gguf", "f32")
    return open_model(folder / "voice.gguf")


def test_vowel_clusters_become_one_symbol_and_the_longest_wins(tmp_path):
    model = converted(tmp_path, vowel_clusters=[["a", "ɪ"], ["a", "ɪ", "ə"], ["e", "ɪ"]])
    (spelt,) = model.spell("I say fire", PLAIN_STYLE, words=True)
    assert [[i for i in spelt.symbols[ids] if i > 160] for _, ids in spelt.words] == [[161], [164], [162]]
    assert not piper.outdated(ModelFile(tmp_path / "voice.gguf"))


def test_arabic_gets_its_vowels_or_names_the_extra(tmp_path, monkeypatch):
    model = converted(tmp_path, espeak={"voice": "ar"})
    bare, vowelled = "ذهب الولد", "ذَهَبَ الْوَلَد"
    assert model.tokenize(bare, PLAIN_STYLE) == model.tokenize(vowelled, PLAIN_STYLE)
    phonemes._diacritizer.cache_clear()
    monkeypatch.setitem(sys.modules, "piper.tashkeel", None)
    assert model.tokenize(vowelled, PLAIN_STYLE)
    with pytest.raises(InvalidRequest, match="`piper` extra"):
        model.tokenize(bare, PLAIN_STYLE)


@pytest.mark.parametrize(
    ("metadata", "outdated"),
    [({}, False), ({"phonemes": ["a", "aɪ"]}, True), ({"speakers": ["low", "high"]}, True)],
)
def test_a_file_of_the_first_version_is_outdated_only_if_it_may_lack_something(tmp_path, metadata, outdated):
    writer = Writer(tmp_path / "old.gguf", "piper")
    for key, value in ({"phonemes": ["a", "ɪ"]} | metadata).items():
        writer.set(f"piper.{key}", value)
    writer.add("weight", np.zeros(4, np.float32))
    writer.close()
    assert piper.outdated(ModelFile(tmp_path / "old.gguf")) is outdated
