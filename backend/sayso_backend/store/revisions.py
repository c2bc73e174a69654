"""The revisions at which the catalogue's repositories are taken, as `catalogue/revisions.toml` has them."""

import tomllib
from dataclasses import dataclass, field
from importlib.resources import files

from sayso_backend.store import catalogue


@dataclass(frozen=True)
class Pin:
    revision: str | None = None  # None for the newest
    hashes: dict[str, str] = field(default_factory=dict)  # by path; other files are held to the hub's own


def pinned(repo: str) -> Pin:
    return Pin(**tomllib.loads((files(catalogue) / "revisions.toml").read_text("utf-8")).get(repo, {}))
