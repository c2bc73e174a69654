"""Segmentation, with a speaker embedding as its companion file."""

from collections.abc import Sequence

import numpy as np

from sayso_backend.capabilities import ModelOptions
from sayso_backend.capabilities.diarization import Voices
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.models import campplus
from sayso_backend.models.campplus.model import CamPlusPlus
from sayso_backend.models.pyannote.segmentation import MOST_WINDOWS, SAMPLES, Segmentation

# Who speaks in each class.
_MEMBERS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)
_AT_LEAST = (_MEMBERS.sum(axis=1, keepdims=True) >= [1, 2]).astype(np.float32)


class Pyannote:
    sample_rate = 16000
    window_samples, frame_samples, first_frame = SAMPLES, 270, 360
    most_windows = MOST_WINDOWS
    clip_samples = CamPlusPlus.clip_samples

    def __init__(self, file: ModelFile, embedding: ModelFile) -> None:
        self.segmentation, self.embedding = Segmentation(file), CamPlusPlus(embedding)
        self.groups = [self.segmentation.group, *self.embedding.groups]

    async def segment(self, hold: Hold, windows: Sequence[Floats]) -> list[Voices]:
        return [Voices(each @ _MEMBERS, each @ _AT_LEAST) for each in await self.segmentation(hold, windows)]

    async def embed(self, hold: Hold, samples: Floats) -> Floats:
        return await self.embedding.embed(hold, samples)


def load(file: ModelFile, options: ModelOptions) -> Pyannote:
    companions = [ModelFile(path) for path in options.companions]
    if [each.architecture for each in companions] != [campplus.FAMILY.architecture]:
        raise file.error("it needs CAM++ as its second file: name both, as SEGMENTATION+CAMPPLUS")
    return Pyannote(file, companions[0])
