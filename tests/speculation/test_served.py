"""`--draft-model` and its neighbours, through real servers."""

import re

import httpx
import pytest

from sayso_backend.errors import SaysoError
from sayso_backend.settings import BackendSettings
from sayso_backend.store.draft_models import DraftModels
from sayso_backend.store.registry import ModelRegistry
from sayso_common.flags import StartupError, load_settings
from tests.gateway.media import wav
from tests.scaling.cluster import total
from tests.support.processes import eventually, free_port
from tests.support.servers import started

COUNTS = ("drafted", "accepted", "replayed")


def test_a_draft_model_changes_no_text_and_its_counts_are_reported(home, server, speech):
    port, file = free_port(), ("speech.wav", wav(speech))
    flags = "--draft-model", "whisper-tiny", "--spec-draft-n-max", 3, "--serve", "whisper-base"
    with started("serve", home, *flags, "--metrics-port", port, "--threads", 1) as drafting:
        text = drafting.openai.audio.transcriptions.create(model="whisper-1", file=file).text
        assert text == server.openai.audio.transcriptions.create(model="whisper-1", file=file).text
        line = eventually(lambda: re.search(" ".join(rf"{n}=(\d+)" for n in COUNTS), drafting.log()))
        drafted, accepted, replayed = counts = list(map(int, line.groups()))
        assert drafted >= accepted > len(text.split()) / 3
        assert not replayed
        for url in (drafting.url, f"http://127.0.0.1:{port}"):
            page = httpx.get(f"{url}/metrics", trust_env=False).text
            assert [
                total(page, f"sayso_{name}_tokens_total", model="whisper-base") for name in COUNTS
            ] == counts
        assert drafting.groups()["whisper-base:draft_decoder"].loads == 1


def test_a_draft_model_serves_every_whisper_that_has_none_of_its_own(home):
    registry = ModelRegistry(home, "auto", {"own": str(home / "models/whisper-base.auto.gguf")})
    drafts = DraftModels(registry, ["whisper-tiny", "whisper-small.en = whisper-tiny.en"])
    names = "whisper-base", "own", "whisper-small.en", "whisper-tiny", "piper"
    found = [[source.name for source in drafts.of(registry.entry(name))] for name in names]
    assert found == [["whisper-tiny"], ["whisper-tiny"], ["whisper-tiny.en"], [], []]


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        (["tiny"], "no model 'tiny'"),
        (["whisper-base="], "no model ''"),
        (["piper"], "piper can neither"),
        (["kokoro=whisper-tiny"], "kokoro can neither"),
        (["whisper-tiny", "whisper-base"], "two draft models"),
    ],
)
def test_a_bad_draft_model_is_refused(tmp_path, items, cause):
    with pytest.raises(SaysoError, match=f"--draft-model.*{cause}"):
        DraftModels(ModelRegistry(tmp_path, "auto", {}), items)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"rollback_depth": 0}, "--rollback-depth"),
        ({"rollback_depth": 4, "spec_draft_n_max": 3}, "--rollback-depth.*--spec-draft-n-max sets to 3"),
        ({"spec_draft_n_max": 0, "rollback_depth": 4}, "--spec-draft-n-max"),
    ],
)
def test_the_rollback_depth_runs_from_one_to_the_drafts_length(given, cause):
    with pytest.raises(StartupError, match=cause):
        load_settings(BackendSettings, given)
