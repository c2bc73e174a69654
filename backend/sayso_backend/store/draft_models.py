"""Which smaller model drafts for which, as `--draft-model` has it."""

from collections.abc import Sequence

from sayso_backend.errors import ModelFileError, UnknownModel
from sayso_backend.store.catalogue import Entry, Source
from sayso_backend.store.registry import ModelRegistry


class DraftModels:
    def __init__(self, registry: ModelRegistry, items: Sequence[str]) -> None:
        """Each item is `MODEL=DRAFT`, or `DRAFT` for all the other models that can take one."""
        self._registry = registry
        self._drafts: dict[str, Entry] = {}
        for item in items:
            name, _, draft = (part.strip() for part in item.rpartition("="))
            target = self._entry(name).name if name else ""
            if target in self._drafts:
                raise ModelFileError(f"--draft-model gives {target or 'every model'} two draft models")
            self._drafts[target] = self._entry(draft)

    def of(self, entry: Entry) -> list[Source]:
        """The draft model's file, if there is one. Ask once the entry's own file is here."""
        draft = self._drafts.get(entry.name) or self._drafts.get("")
        if draft is None or draft.name == entry.name:
            return []
        if entry.name in self._drafts:
            self._check(entry)
        family = self._registry.family(entry)
        return [draft.source] if family and family.takes_draft_model else []

    def _entry(self, name: str) -> Entry:
        try:
            entry = self._registry.entry(name)
        except UnknownModel as fault:
            raise UnknownModel(f"--draft-model: {fault}") from None
        self._check(entry)
        return entry

    def _check(self, entry: Entry) -> None:
        if (family := self._registry.family(entry)) and not family.takes_draft_model:
            raise ModelFileError(f"--draft-model: {entry.name} can neither be a draft model nor have one")
