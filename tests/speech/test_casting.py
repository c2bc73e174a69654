"""Which voice reads a text."""

import pytest

from sayso_backend.store.casting import advice, fitting_voices
from sayso_backend.store.catalogue import catalogue
from tests.speech.support import GERMAN, JAPANESE, Stream, audio, post, reading, whole
from tests.support.servers import sayso, started

ENGLISH_VOICE, GERMAN_VOICE = "en_US-ljspeech-medium", "de_DE-thorsten-medium"
FRENCH = "Bonjour, je voudrais un café et un morceau de gâteau."
RUSSIAN = "Сегодня я купил 3 яблока."


def cast(server, text, **fields):
    return [(each["voice"], each["language"]) for each in reading(server, text, **fields)]


@pytest.mark.parametrize(
    ("model", "language", "stock", "voice"),
    [
        ("kokoro", "es", "alloy", "ef_dora"),
        ("kokoro", "Spanish", "onyx", "em_alex"),
        ("kokoro", "fr-CA", "onyx", "ff_siwis"),
        ("kokoro", "en", "sage", "bf_emma"),
        ("kokoro", "en_gb", "ash", "bm_george"),
        ("kokoro", "en-US", "nova", "af_nova"),
        ("piper", "fr", "echo", "fr_FR-tom-medium"),
        ("piper", "pt-PT", "", "pt_PT-tugão-medium"),
        ("piper", "nb", "nova", "no_NO-talesyntese-medium"),
    ],
)
def test_a_voice_fits_the_region_and_the_sex(model, language, stock, voice):
    entry = next(entry for entry in catalogue() if entry.name == model)
    assert fitting_voices(entry, language, stock)[0] == voice


def test_advice_prefers_the_model_that_was_asked_for():
    assert "of the model piper" in advice("zh", "piper")
    assert "of the model kokoro" in advice("zh", "piper", has_failed=True)
    assert advice("tlh", "piper") == ""


def test_openais_names_follow_the_language(offline):
    assert cast(offline, GERMAN) == cast(offline, "Hallo.", language="de") == [(GERMAN_VOICE, "de-DE")]
    assert cast(offline, "Hallo.") == cast(offline, GERMAN, language="en") == [(ENGLISH_VOICE, "en-US")]
    assert audio(whole(offline, GERMAN)) == audio(whole(offline, GERMAN, voice=GERMAN_VOICE, language="de"))
    assert "x-voice-fallback" not in post(offline, "speech", GERMAN).headers


def test_a_voices_own_name_is_respected(offline):
    assert cast(offline, GERMAN, voice=ENGLISH_VOICE) == [(ENGLISH_VOICE, "en-US")]
    assert cast(offline, GERMAN, voice=ENGLISH_VOICE, language="de") == [(ENGLISH_VOICE, "de")]


def test_a_sentence_in_another_script_gets_its_own_voice_and_numbers(offline):
    text = f"This is how one of our neighbours put it to me the other day. {RUSSIAN} That was all he said."
    _, russian, last = reading(offline, text)
    assert (russian["voice"], last["voice"]) == ("ru_RU-irina-medium", ENGLISH_VOICE)
    assert "three" not in russian["text"]


@pytest.mark.parametrize("route", ["speech", "reading"])
@pytest.mark.parametrize(
    ("text", "fields", "able"),
    [
        (JAPANESE, {}, "jf_alpha of the model kokoro"),
        (JAPANESE, {"language": "en"}, "jf_alpha of the model kokoro"),
        ("This is fine. " * 300 + RUSSIAN, {"voice": ENGLISH_VOICE}, "ru_RU-irina-medium of the model piper"),
    ],
    ids=range(3),
)
def test_unreadable_text_is_refused_before_any_audio(offline, route, text, fields, able):
    reply = post(offline, route, text, **fields)
    assert reply.status_code == 400
    assert able in reply.json()["error"]["message"]


def test_the_present_voice_stands_in_and_says_so(offline):
    said = f"fr_FR-siwis-medium could not be downloaded, so {ENGLISH_VOICE} speaks French."
    for route, fields in [("speech", {}), ("speech", {"stream_format": "sse"}), ("reading", {})]:
        assert post(offline, route, FRENCH, **fields).headers["x-voice-fallback"] == said
    assert "ʁ" in reading(offline, FRENCH)[0]["phonemes"]
    assert offline.log().count("getting fr_FR-siwis-medium") == 1


def test_an_installed_voice_of_the_language_stands_in_first(offline):
    assert cast(offline, "Ciao.", language="it") == [("it_IT-serena-medium", "it-IT")]


def test_a_tonal_language_has_no_stand_in(offline):
    reply = post(offline, "speech", "今天我去北京。")
    assert reply.is_server_error
    assert "zh_CN-huayan-medium.onnx could not be downloaded" in reply.json()["error"]["message"]


def test_the_operator_fixes_voices_and_the_language(offline, home):
    assert cast(offline, "Olá.", language="pt-BR") == [("pt_BR-jeff-medium", "pt-BR")]
    with started("serve", home, "--speech-language", "en") as server:
        assert cast(server, GERMAN) == [(ENGLISH_VOICE, "en-US")]
    refused = sayso("backend", "--home", home, "--port", 0, "--language-voices", "piper/de=hans", check=False)
    assert refused.returncode
    assert "--language-voices piper/de=hans: piper has no voice 'hans'" in refused.stderr


def test_ssml_changes_the_voice_and_the_language(offline):
    text = (
        f'<speak>Take 2. <voice name="{GERMAN_VOICE}">Nimm 2.</voice> <lang xml:lang="de">Nimm 3.</lang> '
        '<voice name="echo">Take 3.</voice></speak>'
    )
    assert [(each["voice"], each["text"]) for each in reading(offline, text)] == [
        (ENGLISH_VOICE, "Take two."),
        (GERMAN_VOICE, "Nimm zwei."),
        (GERMAN_VOICE, "Nimm drei."),
        ("en_US-john-medium", "Take three."),
    ]
    assert audio(Stream(offline).finish(text)) == audio(whole(offline, text))
    inherited = reading(offline, '<speak xml:lang="de"><voice name="echo">Nimm 4.</voice></speak>')
    assert [(each["voice"], each["text"]) for each in inherited] == [(GERMAN_VOICE, "Nimm vier.")]
    reply = post(offline, "speech", f'<speak>{"Go on. " * 50}<voice name="nobody">Hi.</voice></speak>')
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "voice")


def test_arriving_text_takes_its_language_once_that_is_clear(offline):
    assert audio(Stream(offline).finish(GERMAN + " Danke.")) == audio(whole(offline, GERMAN + " Danke."))
    stream = Stream(offline, word_times=True)
    stream.send(text="OK. ")
    stream.send(flush={})
    stream.until("flushed")
    late = [word for reply in stream.finish(GERMAN) for word in reply.words]
    assert [word.word for word in late] == ["OK", *(word.strip(",.") for word in GERMAN.split())]
    german = whole(offline, GERMAN)[-1].done.input_tokens
    assert stream.replies[-1].done.input_tokens == whole(offline, "OK.")[-1].done.input_tokens + german
