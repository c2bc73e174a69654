"""SSML, [pause:1s], IPA in pronunciation lists, and literal input."""

import pytest

from sayso_backend.errors import InvalidRequest, LimitExceeded
from sayso_backend.text.script import Manner, Pause, Sentence
from sayso_backend.text.sentences import Reader, manners, prose, read


def items(text, **options):
    return list(read(text, **{"language": "en", "pronunciations": {}} | options))


def shown(text, **options):
    """Sentences, with / | ¶ for the kinds of pause, and the seconds of one that was asked for."""
    marks = {"clause": "/", "sentence": "|", "paragraph": "¶"}
    return "".join(
        each.text
        if isinstance(each, Sentence)
        else marks[each.kind]
        if each.seconds is None
        else f"<{each.seconds:g}>"
        for each in items(text, **options)
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('One<break time="1.5s"/>two', "One<1.5>two"),
        (
            '<break time="200ms"/>One. <break/><break strength="weak"/>Two<break time="1s"/>',
            "<0.2>One.<0.75>Two<1>",
        ),
        ('<sub alias="World Wide Web">WWW</sub> rules', "World Wide Web rules"),
        ('<say-as interpret-as="digits">120</say-as>', "one two zero"),
        ('<say-as interpret-as="characters">sql-2</say-as>', "S-Q-L dash two"),
        ('<say-as interpret-as="cardinal">1984</say-as>', "one thousand nine hundred eighty-four"),
        ('<say-as interpret-as="ordinal">XXI</say-as>', "twenty-first"),
        ('<say-as interpret-as="fraction">1+1/2</say-as>', "one and a half"),
        ('<say-as interpret-as="telephone">5550199</say-as>', "five five five zero one nine nine"),
        (
            '<say-as interpret-as="date" format="dmy">3/4/2021</say-as>',
            "the third of April twenty twenty-one",
        ),
        (
            '<say-as interpret-as="date" format="yyyymmdd">19600910</say-as>',
            "September tenth, nineteen sixty",
        ),
        ('<say-as interpret-as="date" format="dmy">soon</say-as>', "soon"),
        ('<say-as interpret-as="currency">$5</say-as>', "five dollars"),
        (
            'A <emphasis level="strong">big</emphasis><mark name="m"/> <amazon:x>one</amazon:x>',
            "A big one",
        ),
        ('Say <lang xml:lang="de">3 km</lang>? 3 km', "Say/drei Kilometer?|three kilometers"),
    ],
)
@pytest.mark.parametrize("frame", ["{}", '\ufeff\n<?xml version="1.0"?>\n<speak version="1.1">{}</speak>\n'])
def test_elements_work_in_a_document_and_in_plain_text(frame, body, expected):
    assert shown(frame.format(body)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<speak><p><s>One</s><s>two\n\nthree</s></p><p>four</p></speak>", "One|two three¶four"),
        ("<speak>A &amp; B<!-- no --><![CDATA[ < C]]></speak>", "A and B less than C"),
        ('<speak><audio src="x.wav"><desc>a cat</desc>Meow</audio></speak>', "Meow"),
        ('<!DOCTYPE speak PUBLIC "-//W3C//DTD SYNTHESIS 1.0//EN" "s.dtd"><speak>Hi</speak>', "Hi"),
        ("One. [pause:1.5s] Two[PAUSE:250ms]three [pause:2]", "One.<1.5>Two<0.25>three<2>"),
        ("[pause:soon] R&D <voice> H<sub>2</sub>O", "[pause:soon] R and D voice H two O"),
    ],
)
def test_documents_and_pauses(text, expected):
    assert shown(text) == expected


def test_manners_nest_and_end():
    text = (
        '<speak xml:lang="en-GB">a <prosody rate="50%" volume="-6dB">b <prosody rate="x-fast">c'
        '</prosody></prosody> <voice name="v">5</voice> d</speak>'
    )
    found = [each for each in items(text, voice_languages={"v": "fr"}) if isinstance(each, Sentence)]
    assert [(each.text, each.manner.language, each.manner.voice, each.manner.rate) for each in found] == [
        ("a", "en-GB", "", 1),
        ("b", "en-GB", "", 0.5),
        ("c", "en-GB", "", 0.75),
        ("cinq", "", "v", 1),
        ("d", "en-GB", "", 1),
    ]
    assert [each.manner.volume for each in found] == pytest.approx([1, 0.5, 0.5, 1, 1], abs=0.01)
    assert manners(text) == {each.manner for each in found}


def test_a_voice_with_no_language_of_its_own_takes_that_around_it():
    assert shown('<speak xml:lang="es"><voice name="onyx">5</voice></speak>') == "cinco"


def test_prose_leaves_out_markup_and_what_has_its_own_language():
    assert prose('**Guten** Tag https://x.org <lang xml:lang="fr">bonjour</lang> Welt') == "Guten Tag Welt"


def test_ipa_stays_with_its_written_word():
    text = 'SQL\'s in New York-ish, a <phoneme alphabet="ipa" ph="təˈmɑːtəʊ">tomato</phoneme>.'
    (sentence,) = items(text, pronunciations={"sql": "/ˈsiːkwəl/", "New York": "/nuˈjɔɹk/", "in": "at"})
    assert sentence.text == "SQL's at New York-ish, a tomato."
    assert [
        (sentence.text[word.start : word.end], text[word.offset : word.offset + word.length], word.phonemes)
        for word in sentence.words
        if word.phonemes
    ] == [
        ("SQL's", "SQL's", "ˈsiːkwəlz"),
        ("New York", "New York", "nuˈjɔɹk"),
        ("tomato", "tomato", "təˈmɑːtəʊ"),
    ]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("<speak>\r\né & b</speak>", InvalidRequest, "line 2, column 4: not well-formed"),
        ("<speak><p>Hi</speak>", InvalidRequest, "line 1, column 15: mismatched tag"),
        ("<speak>Hi", InvalidRequest, "not closed"),
        ("<speak>&nbsp;</speak>", InvalidRequest, "column 8: undefined entity"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><speak>&b;</speak>', InvalidRequest, "entities"),
        ('<!DOCTYPE speak SYSTEM "s.dtd"><speak>&b;</speak>', InvalidRequest, "entities"),
        ('Hi\n <break time="long"/>', InvalidRequest, "line 2, column 2: 'long' is not a time"),
        ("Hi <break time=1s>", InvalidRequest, "line 1, column 4"),
        ('<speak><break time="-1s"/></speak>', InvalidRequest, "negative"),
        ("<speak><sub>a</sub></speak>", InvalidRequest, "column 8: <sub> needs the attribute alias"),
        ('<phoneme alphabet="x-sampa" ph="a">a</phoneme>', InvalidRequest, "ipa"),
        ('<prosody rate="1%">a</prosody>', InvalidRequest, "between 25% and 400%"),
        ('<prosody volume="+999dB">a</prosody>', InvalidRequest, "volume"),
        ('<lang xml:lang="../x">a</lang>', InvalidRequest, "language tag"),
        ("<speak>" + "<p>" * 40, LimitExceeded, "nested at most 32"),
        ("a [pause:200s] b [pause:101s]", LimitExceeded, "column 18: the pauses add up to more than 300"),
        ('<sub alias="a">' + "b" * 1001, LimitExceeded, "at most 1,000"),
        ('<speak a="' + "b" * 20_000, LimitExceeded, "too long"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_faults_are_refused_with_their_place_before_any_sentence(text, error, message):
    with pytest.raises(error, match=message) as caught:
        read(text, language="en", pronunciations={})
    assert caught.value.param == "text"


def test_a_stream_takes_one_document_after_another():
    reader = Reader(language="en", pronunciations={})
    found = [*reader.feed('<speak xml:lang="de">1</speak>'), *reader.flush()]
    found += [*reader.feed("<speak>1</speak>"), *reader.close()]
    assert found == [
        Sentence("eins", "clause", 0, (), Manner("de")),
        Pause("sentence"),
        Sentence("one", "sentence", 0),
    ]


def test_literal_input_controls_and_hides_nothing():
    text = '<speak>Pay $5 [pause:900s] <!-- secret --> [here](there) <voice name="x">'
    found = items(text, literal=True)
    assert all(each.seconds is None if isinstance(each, Pause) else each.manner == Manner() for each in found)
    for word in ("speak", "five dollars", "pause", "secret", "there", "voice name"):
        assert word in shown(text, literal=True)
