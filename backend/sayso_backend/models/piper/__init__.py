"""Piper's voices: VITS networks that read espeak-ng's phonemes."""

from sayso_backend.engine.files.header import TextList
from sayso_backend.engine.files.mapping import Mapping
from sayso_backend.models import Family

FAMILY = Family(__name__, "piper", ("synthesis",), "verified")
VERSION = 2  # of a converted file; the first has no number


def outdated(file: Mapping) -> bool:
    """Whether converting again may add something: version 1 kept no vowel clusters and no default speaker."""
    metadata = file.header.metadata
    if "piper.version" in metadata or not isinstance(phonemes := metadata.get("piper.phonemes"), TextList):
        return False
    return "piper.speakers" in metadata or any(len(phoneme) > 1 for phoneme in phonemes.read())
