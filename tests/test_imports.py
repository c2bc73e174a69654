"""No module imports itself through others, even within a function or under TYPE_CHECKING."""

import tomllib
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp
import pytest

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())


def circle(*packages):
    """The modules of one import circle, if there is any."""
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in sorted(graph.modules)}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as fault:
        return fault.args[1]
    return []


def test_our_packages_have_no_import_circle():
    assert circle(*PROJECT["tool"]["importlinter"]["root_packages"]) == []


@pytest.mark.parametrize("guard", ["if TYPE_CHECKING:", "def later():"])
def test_a_deferred_import_counts(tmp_path, monkeypatch, guard):
    (package := tmp_path / "circular").mkdir()
    (package / "__init__.py").touch()
    (package / "a.py").write_text("import circular.b")
    (package / "b.py").write_text(f"{guard}\n    import circular.a")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(circle("circular")) == {"circular.a", "circular.b"}
