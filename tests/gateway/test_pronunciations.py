import unicodedata

import pytest

from sayso_common.flags import StartupError
from sayso_gateway.pronunciations import read_pronunciations

WORDS = {"SQL": "sequel", "Zoë": "zo, ee"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "# Names\r\n\r\n SQL=sequel \r\nZoë\xa0= zo, ee",
        "SQL\tsequel\t\rZoë\tzo, ee\r",
        'Word,Pronunciation\nSQL,sequel\n,\nZoë,"zo, ee"\n',
        "Say;Notes;Word\nsequel;a=b;SQL\nzo, ee;;Zoë\n",
        "\tSpelling\tPronunciation\n1\tSQL\tsequel\n2\tZoë\tzo, ee\n",
        'Names for chapter 1,,\nUpdated:,May 3,\n,,\nWord,Pronunciation,Notes\nSQL,sequel,\nZoë,"zo, ee",\n',
        "Names, places and terms\n\nWord;Say\nSQL;sequel\nZoë;zo, ee\n",
        "sep=;\nSQL;sequel\nZoë;zo, ee\n",
        '{"SQL": "sequel",\r\n "Zoë": "zo, ee"}',
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "words").write_bytes(text.encode(encoding))
    assert read_pronunciations(tmp_path / "words") == WORDS


def test_another_separator_inside_a_cell_is_text(tmp_path):
    (tmp_path / "words").write_text("SQL,sequel\nE=mc2,ee equals em see squared\n")
    assert read_pronunciations(tmp_path / "words")["E=mc2"] == "ee equals em see squared"


def test_an_entry_that_looks_like_headings_loses_no_entry_above_it(tmp_path):
    (tmp_path / "words").write_text("SQL = sequel\nword = say\n")
    assert read_pronunciations(tmp_path / "words") == {"SQL": "sequel", "word": "say"}


def test_decomposed_accents(tmp_path):
    (tmp_path / "words").write_bytes(unicodedata.normalize("NFD", "Zoë = zo ee").encode())
    assert read_pronunciations(tmp_path / "words") == {"Zoë": "zo ee"}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a = b\nlonely\n", "line 2"),
        (b"a = b\na = c\n", "line 2: 'a' already"),
        (b'{"a": 1}', "not a string"),
        (b'{"a": ', "line 1"),
        (bytes(range(256)), "not a plain text file"),
    ],
)
def test_a_fault_is_located(tmp_path, data, cause):
    (tmp_path / "words").write_bytes(data)
    with pytest.raises(StartupError, match=cause):
        read_pronunciations(tmp_path / "words")
