"""Text files, in the encodings that people save them in."""

import re

_DOCUMENTS = {
    rb"PK\x03\x04.{,200}application/epub\+zip": "an EPUB book",
    rb"PK\x03\x04": "a ZIP archive (as EPUB, Word and Excel files are)",
    rb"%PDF-": "a PDF document",
}
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19]")


def decode_text(data: bytes, encoding: str | None = None) -> str:
    """Returns the text with `\\n` for line ends. Raises ValueError, with the cause, if it is not text."""
    import chardet  # Of no use to a gateway that reads no file.

    for start, kind in _DOCUMENTS.items():
        if re.match(start, data, re.DOTALL):
            raise ValueError(f"it is {kind}, not plain text")
    encoding = (
        encoding
        or chardet.detect(
            data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data) + 1, prefer_superset=True
        )["encoding"]
    )
    try:
        text = data.decode(encoding).rstrip("\x00\x1a") if encoding else None
    except LookupError:
        raise ValueError(f"there is no encoding named {encoding!r}") from None
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not {error.encoding} text; save it as UTF-8") from None
    if text is None or _CONTROLS.search(text):
        raise ValueError("it is not a plain text file; if it is one, save it as UTF-8")
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
