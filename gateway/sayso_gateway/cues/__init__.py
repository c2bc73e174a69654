"""Timed text as subtitle cues that can be broadcast. Nothing here needs more than the standard library."""

from sayso_gateway.cues.layout import Limits
from sayso_gateway.cues.timing import Cue, broadcast_cues
from sayso_gateway.cues.words import Passage, TimedWord, one_line

__all__ = ["Cue", "Limits", "Passage", "TimedWord", "broadcast_cues", "one_line"]
