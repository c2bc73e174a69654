"""Text files, in the encodings that people save them in."""

import codecs
import re

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_DOCUMENTS = {
    rb"PK\x03\x04.{,200}application/epub\+zip": "an EPUB book",
    rb"PK\x03\x04": "a ZIP archive (as EPUB, Word and Excel files are)",
    rb"%PDF-": "a PDF document",
}
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19]")


def _encoding(data: bytes) -> str:
    for mark, name in _MARKS.items():
        if data.startswith(mark):
            return name
    if data.count(0) > len(data) // 8:
        return "utf-16-le" if data[1::2].count(0) > data[::2].count(0) else "utf-16-be"
    try:
        data.decode()
    except UnicodeDecodeError:
        # Western text has an accent here and there. Runs of high bytes are some other script.
        if re.search(rb"[\x80-\xff]{4}", data.replace(b"\xa0", b" ")):
            raise ValueError("its encoding is not UTF-8, UTF-16 or Windows-1252; save it as UTF-8") from None
        return "cp1252"
    return "utf-8"


def decode_text(data: bytes, encoding: str | None = None) -> str:
    """Returns the text with `\\n` for line ends. Raises ValueError, with the cause, if it is not text."""
    for start, kind in _DOCUMENTS.items():
        if re.match(start, data, re.DOTALL):
            raise ValueError(f"it is {kind}, not plain text")
    try:
        text = data.decode(encoding or _encoding(data))
    except LookupError:
        raise ValueError(f"there is no encoding named {encoding!r}") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not {error.encoding} text; save it as UTF-8") from None
    text = text.rstrip("\x00\x1a")
    if _CONTROLS.search(text):
        raise ValueError("it is not a plain text file")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
