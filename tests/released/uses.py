"""What is done alike with the first release's code, by `record`, and with today's, by the tests."""

import ast
import importlib
import inspect
import io
import re
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sayso_backend.models.capabilities import ModelOptions, Task

from sayso.__main__ import main
from sayso_backend.engine.model_file import ModelFile
from tests.qwen3_tts.cases import sample
from tests.released.family import Outside, write_model
from tests.support.engines import open_model, run

RECOGNISERS = {"parakeet": "models/parakeet-tdt-0.6b-v3.f32.gguf", "moonshine": "moonshine.gguf"}
VOICES = {"Sampled": "qwen", "Imported": "s2"}  # each with its model
COMMANDS = (
    *("serve", "gateway", "backend", "models", "pull", "convert", "doctor", "say", "transcribe", "status"),
    *("voices", "voices list", "voices add", "voices delete"),
)
# Those that `docs/families.md` names, and those that its examples and theirs rest on.
_OFFERED = """
    models models.capabilities models.recognition models.speculation models.log_mel models.checkpoint
    text.pieces text.byte_pairs layers.transformer layers.conformer layers.basic store.catalogue errors
    engine.rollback engine.model_file engine.writer engine.tensor engine.kv_cache engine.dtypes
"""
MODULES = ["sayso.client", "sayso.types", *(f"sayso_backend.{name}" for name in _OFFERED.split())]


def heard(model, **task):
    async def work(hold):
        return await model.write(hold, await model.listen(hold, sample(1.5)), Task(**task), None)

    segments = run(model, work, threads=1).segments
    tokens = [token for segment in segments for token in segment.tokens]
    return {
        "text": "".join(segment.text for segment in segments),
        "tokens": [token.id for token in tokens],
        "logprobs": [token.logprob for token in tokens],
    }


def heard_by_stored(home, family):
    return heard(open_model(home / RECOGNISERS[family]))


def heard_by_outside(folder):
    """Without a draft, and then with one that goes wrong deeper than the snapshots reach."""
    model = Outside(ModelFile(write_model(folder / "outside.gguf")), ModelOptions(rollback_depth=2))
    plain = heard(model)
    draft = [token + (index == 5) for index, token in enumerate(plain["tokens"])]
    drafted = heard(model, draft=tuple(token % 40 for token in draft))
    return plain, drafted, list(model.drafts)


def serving_flags(home, s2_pro):
    return "--models", f"qwen={home / 'qwen.gguf'},s2={s2_pro}", "--threads", 1, "--weight-type", "f32"


def spoken(server, voice):
    """Every so many samples."""
    reply = server.openai.audio.speech.create(
        model=VOICES[voice],
        voice=voice,
        input="a",
        response_format="pcm",
        extra_body={"seed": 3, "allow_cut": True},
    )
    return np.frombuffer(reply.content, "<i2")[::61].tolist()


def flags(command):
    """Those that its help lists."""
    arguments = ["sayso", *command.split(), "--help"]
    with patch.object(sys, "argv", arguments), redirect_stdout(io.StringIO()) as shown, suppress(SystemExit):
        main()
    listed, _, _ = shown.getvalue().partition("Each flag is also a variable")  # an example follows
    return sorted(set(re.findall(r"--[a-z][a-z0-9-]*[a-z0-9](?![\w…-])", listed)))


def parameters(module, name):
    """Each one's name and kind, and whether it has a default. Nothing for a value or a built-in."""
    found = importlib.import_module(module)
    for part in name.split("."):
        found = getattr(found, part)
    try:
        each = inspect.signature(found).parameters.values()
    except (TypeError, ValueError):
        return []
    return [[one.name, one.kind.name, one.default is not one.empty] for one in each]


def public_names(module):
    """The functions and classes that it defines, and their methods."""
    definitions = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

    def within(node, prefix):
        for each in node.body:
            if isinstance(each, definitions) and (each.name == "__call__" or each.name[0] != "_"):
                yield prefix + each.name
                if isinstance(each, ast.ClassDef):
                    yield from within(each, f"{each.name}.")

    return within(ast.parse(Path(importlib.import_module(module).__file__).read_bytes()), "")
