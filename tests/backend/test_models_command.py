"""`sayso models`, on a home that holds some of them."""

import re

from tests.support.servers import sayso


def test_each_model_has_one_whole_line(home):
    lines = sayso("models", "--home", home).stdout.splitlines()
    rows = {name: rest for name, *rest in (re.split(r"  +", line) for line in lines)}
    assert len(rows) == len(lines)
    assert rows["whisper-tiny"] == ["transcription", "verified", "yes", "Apache-2.0"]
    assert rows["moonshine-tiny-ja"][2:] == ["no", "Moonshine Community License (non-commercial)"]


def test_the_level_is_the_models_own(server):
    listed = {model.id: model.level for model in server.openai.models.list()}
    assert {listed[name] for name in ("parakeet-tdt-0.6b-v3", "parakeet-ctc-0.6b", "tts-1")} == {"verified"}
    untried = ("parakeet-rnnt-0.6b", "parakeet-ctc-0.6b-q4_k_m", "whisper-large-v3", "moonshine-tiny")
    assert {listed[name] for name in untried} == {"matched"}
