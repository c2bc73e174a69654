from functools import cache

import pytest
import torch

from sayso_backend.store.pull import convert
from tests.parakeet.reference import random_model, save


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    """`made(head, **sizes)` is a random model of transformers', and the F32 file converted from it."""
    torch.set_num_threads(1)

    @cache
    def make(head, **sizes):
        model, folder = random_model(head, **sizes), tmp_path_factory.mktemp(f"parakeet-{head}")
        convert(save(model, folder), path := folder / "model.gguf", "f32")
        return model, path

    return make
