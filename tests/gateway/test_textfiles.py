import pytest

from sayso_gateway.textfiles import decode_text

WESTERN = "“Voilà,” she said — the café’s crème brûlée costs €6.\nGrüße aus Köln."


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((WESTERN, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")),
        ("Příliš žluťoučký kůň úpěl ďábelské ódy.", "cp1250"),
        ("Günaydın, bugün nasılsınız? Teşekkür ederim.", "cp1254"),
        ("Москва = масква", "cp1251"),
        ("今日は東京に行きます。", "cp932"),
        pytest.param("Plain words. " * 20_000 + "Zoë.", "utf-8", id="a late accent"),
        ("", "utf-8"),
    ],
)
def test_text_is_read_as_it_was_saved(text, encoding):
    assert decode_text(text.replace("\n", "\r\n").encode(encoding)) == text


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        (b"PK\x03\x04" + bytes(26) + b"mimetypeapplication/epub+zip", None, "EPUB book"),
        (b"%PDF-1.7\n", None, "PDF"),
        (b"RIFF\x24\x08\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00", None, "not a plain text file"),
        (b"caf\xe9", "utf-8", "byte 3"),
        (b"cafe", "klingon", "no encoding named"),
    ],
)
def test_what_is_not_text_is_named(data, encoding, cause):
    with pytest.raises(ValueError, match=cause):
        decode_text(data, encoding)
