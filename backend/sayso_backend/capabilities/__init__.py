"""What pipelines know of models: one Protocol for each thing that a model can do.

Each has two phases. The first turns a segment into a value on the host and the second finishes it,
so a pipeline can run several segments through one phase when both do not fit the device together.
"""

from typing import Any

from sayso_backend.capabilities.model import Model, ModelOptions, Prepared
from sayso_backend.capabilities.recognition import (
    Continuer,
    DraftCounts,
    LeadIn,
    Recognizer,
    Segment,
    Task,
    Token,
    Transcript,
    Word,
)
from sayso_backend.capabilities.synthesis import (
    Autoregressive,
    Cloner,
    Speech,
    Style,
    Synthesizer,
    every_group,
)

Draft: Any = Prepared  # the name under which families written for 0.1 know it

__all__ = [
    "Autoregressive",
    "Cloner",
    "Continuer",
    "Draft",
    "DraftCounts",
    "LeadIn",
    "Model",
    "ModelOptions",
    "Prepared",
    "Recognizer",
    "Segment",
    "Speech",
    "Style",
    "Synthesizer",
    "Task",
    "Token",
    "Transcript",
    "Word",
    "every_group",
]
