"""The connected tables by name, each looked up as it is now."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from zeus_nb.core.schema import Key
from zeus_nb.errors import DataError
from zeus_nb.sources.files.inputs import Found, Input, Listing
from zeus_nb.sources.files.snapshot import Snapshot
from zeus_nb.sql import Relation


class Tables(Mapping[str, Relation]):
    """Listing the names never blocks. Looking one up reads its file again if that has changed."""

    def __init__(self) -> None:
        self.inputs: tuple[Input | Listing, ...] = ()
        self._found: Found = {}
        self._changing = threading.Lock()

    def __getitem__(self, name: str) -> Relation:
        return self.snapshot(name).relation

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)

    def __contains__(self, name: object) -> bool:
        return name in self._found

    def snapshot(self, name: str) -> Snapshot:
        origin, own_name = self._found[name]
        if (snapshot := origin.current().get(own_name)) is None:
            raise DataError(f"{origin.label} no longer has the table {own_name}. Connect again to see what it has.")
        return snapshot

    def add(self, added: Sequence[Input | Listing], check: Callable[[Mapping[str, Snapshot]], None]) -> None:
        """Connect all of `added`, or none if one cannot be read or `check` raises."""
        with self._changing:
            replaced = {each.identity for each in added}
            inputs = (*(each for each in self.inputs if each.identity not in replaced), *added)
            found = _merge([each.find() for each in inputs])
            check(_snapshots(found))
            self.inputs, self._found = inputs, found

    def refresh(self) -> dict[str, Snapshot]:
        """Every table as it is now, with any that a folder or a file has gained."""
        with self._changing:
            self._found = _merge([each.find() for each in self.inputs])
            return _snapshots(self._found)

    def file_keys(self) -> list[Key]:
        """The keys that the files declare, by the names that their tables have here."""
        found = self._found
        names = {place: name for name, place in found.items()}
        return [
            replace(key, table=name, target=names[origin, key.target])
            for name, (origin, own_name) in found.items()
            if own_name in origin.tables
            for key in origin.tables[own_name].keys
            if (origin, key.target) in names
        ]


def _snapshots(found: Found) -> dict[str, Snapshot]:
    return {name: origin.tables[own] for name, (origin, own) in found.items() if own in origin.tables}


def _merge(parts: Sequence[Found]) -> Found:
    merged: Found = {}
    labels: dict[str, str] = {}
    for part in parts:
        for name, (origin, own_name) in part.items():
            if name.lower() in labels:
                raise DataError(
                    f"Both {labels[name.lower()]} and {origin.label} give a table named {name}. "
                    f'Name one of them yourself, as in {{"other_{name}": ...}}.'
                )
            labels[name.lower()] = origin.label
            merged[name] = (origin, own_name)
    return merged
