"""Sayso's Python client. Its names load on first use, since the servers start through this package too."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso.client import AsyncClient, Client
    from sayso.types import (
        FLUSH,
        Progress,
        Reading,
        ReadSentence,
        SaysoError,
        Segment,
        SpeechChunk,
        SpokenWord,
        Stretch,
        Transcript,
        Turn,
        Word,
    )

__all__ = [
    "FLUSH",
    "AsyncClient",
    "Client",
    "Progress",
    "ReadSentence",
    "Reading",
    "SaysoError",
    "Segment",
    "SpeechChunk",
    "SpokenWord",
    "Stretch",
    "Transcript",
    "Turn",
    "Word",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'sayso' has no attribute {name!r}")
    return getattr(import_module("sayso.client" if name.endswith("Client") else "sayso.types"), name)
