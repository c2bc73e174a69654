"""What was written against the first release, or stored by it, gives what it gave then.

`record` says how `stored.tar.xz` was made. Never remake it with later code.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

from tests.released import uses
from tests.s2_pro.weights import write_model
from tests.support.engines import distance
from tests.support.servers import sayso, started

# These took or belonged to parts of the engine that no family could make or was offered.
INTERNAL = {"Rollback", "UntilShared.propose"}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with tarfile.open(Path(__file__).with_name("stored.tar.xz")) as archive:
        archive.extractall(home := tmp_path_factory.mktemp("released"), filter="data")
    return home


@pytest.fixture(scope="module")
def then(stored):
    return json.loads((stored / "results.json").read_text())


def assert_same(ours, theirs):
    assert len(set(theirs["tokens"])) > 1
    assert np.std(theirs["logprobs"]) > 0.02  # ten times the tolerance
    assert ours == theirs | {"logprobs": pytest.approx(theirs["logprobs"], abs=2e-3)}


def test_an_outside_family_runs(then, tmp_path):
    plain, drafted, counts = uses.heard_by_outside(tmp_path)
    assert_same(plain, then["outside"][0])
    assert_same(drafted, then["outside"][0])
    assert counts == then["outside"][2]
    assert min(counts) > 0  # tokens were drafted, accepted and replayed


@pytest.mark.parametrize("family", uses.RECOGNISERS)
def test_a_converted_recogniser_writes_the_same(stored, then, family):
    assert_same(uses.heard_by_stored(stored, family), then["heard"][family])


def test_a_pulled_model_is_not_fetched_again(stored):
    before = (path := stored / uses.RECOGNISERS["parakeet"]).read_bytes()
    sayso("pull", "parakeet-tdt-0.6b-v3", "--home", stored, "--weight-type", "f32", HF_HUB_OFFLINE="1")
    assert list(path.parent.glob("*.gguf")) == [path]
    assert path.read_bytes() == before


def test_stored_voices_speak_the_same_from_their_stored_encodings(stored, then, tmp_path):
    def files():
        return {path: path.read_bytes() for path in stored.glob("voices/*/*")}

    before = files()
    assert sum(path.suffix == ".encoding" for path in before) == len(uses.VOICES)
    with started("serve", stored, *uses.serving_flags(stored, write_model(tmp_path))) as server:
        for voice in uses.VOICES:
            assert distance(np.array(uses.spoken(server, voice)), then["speech"][voice]) < 0.01, voice
        assert " clone " not in server.log()
    assert files() == before


@pytest.mark.parametrize("command", uses.COMMANDS)
def test_a_command_keeps_its_flags(then, command):
    assert "--help" in then["flags"][command]
    assert set(then["flags"][command]) - set(uses.flags(command)) == set()


def takes_the_same_calls(old, new):
    positional = [each[:2] for each in old if each[1].startswith("POSITIONAL")]
    return (
        [each[:2] for each in new[: len(positional)]] == positional
        and all(each in new or [*each[:2], True] in new for each in old)
        and all(each in old or each[2] or each[1].startswith("VAR") for each in new)
    )


@pytest.mark.parametrize("module", uses.MODULES)
def test_a_module_keeps_its_names_and_parameters(then, module):
    names = {name: old for name, old in then["names"][module].items() if name not in INTERNAL}
    assert names
    assert [n for n, old in names.items() if not takes_the_same_calls(old, uses.parameters(module, n))] == []
