"""The ZIP file around an EPUB. Sizes are checked before anything is unpacked."""

import re
import zipfile
import zlib
from html.entities import html5
from typing import IO
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from sayso.books import xhtml
from sayso.books.book import MAX_TEXT_BYTES
from sayso_gateway.textfiles import decode_text

# Prose shrinks to about a third. Only a large member that shrinks far more than that is a danger.
_MAX_RATIO = 100
_HARMLESS_BYTES = 2_000_000
_ENTITY = re.compile(r"<!ENTITY\s+(?:%\s+)?(\S+)")
_ENCRYPTED = 1  # a flag of a ZIP member
_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError)


def damaged(cause: str) -> ValueError:
    return ValueError(f"the EPUB is damaged: {cause}")


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        try:
            self._zip = zipfile.ZipFile(file)
        except (*_FAULTS, ValueError):
            raise damaged("it is not a ZIP archive, or it was cut short") from None
        self._locked: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._zip.NameToInfo

    def lock(self, names: set[str]) -> None:
        """Marks members as encrypted. Books without DRM may still scramble their fonts."""
        self._locked = names

    def check(self, names: list[str], limit: int = MAX_TEXT_BYTES) -> None:
        """Refuses members that cannot be read, or that together would unpack to over `limit` bytes."""
        unpacked = packed = 0
        for name in names:
            if name not in self:
                raise damaged(f"{name} is missing")
            member = self._zip.getinfo(name)
            if member.flag_bits & _ENCRYPTED:
                raise ValueError("the EPUB is encrypted with a password")
            if name in self._locked:
                raise ValueError("the EPUB is encrypted (DRM), so its text cannot be read")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise damaged(f"{name} is compressed in a way that EPUB does not allow")
            unpacked, packed = unpacked + member.file_size, packed + member.compress_size
            if unpacked > limit:
                raise ValueError(
                    f"the EPUB is too large: with {name} it unpacks to over the limit of {limit} bytes"
                )
            if unpacked > max(_HARMLESS_BYTES, _MAX_RATIO * packed):
                raise ValueError(
                    f"the EPUB is a ZIP bomb: with {name} it unpacks to over {_MAX_RATIO} times its size"
                )

    def read(self, name: str, limit: int = MAX_TEXT_BYTES) -> bytes:
        self.check([name], limit)
        try:
            with self._zip.open(name) as member:
                # Without a count, a member that lies about its size would be unpacked whole.
                return member.read(self._zip.getinfo(name).file_size + 1)
        except (*_FAULTS, ValueError) as error:
            raise damaged(f"{name} cannot be unpacked ({error})") from None

    def xml(self, name: str) -> Element:
        data = self.read(name)
        try:
            return fromstring(data.lstrip())
        except DefusedXmlException:
            raise _entities(name) from None
        except (ParseError, LookupError, ValueError) as error:
            raise damaged(f"{name} is not XML ({error})") from None

    def document(self, name: str) -> xhtml.Document:
        data = self.read(name)
        try:
            source = decode_text(data)
            # Older books declare `nbsp` and its like, which the parser knows already.
            if all(f"{entity};" in html5 for entity in _ENTITY.findall(source)):
                return xhtml.parse(re.sub(r"\A[^\[]{,500}<!DOCTYPE[^\[>]*\[[^\]]*\]\s*>", "", source))
        except ValueError as error:
            raise damaged(f"{name}: {error}") from None
        raise _entities(name)


def _entities(name: str) -> ValueError:
    return ValueError(f"{name} in the EPUB declares XML entities, which could expand without limit")
