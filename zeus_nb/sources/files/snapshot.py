"""One table as it was at one moment."""

import itertools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from zeus_nb.core.schema import Key
from zeus_nb.sql import Relation, Workspace

T = TypeVar("T")

_versions = itertools.count(1)


class Snapshot:
    """Its rows never change: a table that does gets a new snapshot. So what is worked out from it can be kept."""

    def __init__(
        self, read: Callable[[], Relation], *, primary_key: str | None = None, keys: tuple[Key, ...] = ()
    ) -> None:
        self.version = next(_versions)
        self.primary_key = primary_key
        self.keys = keys
        """The keys that its file declares, by the names that the tables have in that file."""
        self._read = read
        self._relation: Relation | None = None
        self._reading = threading.Lock()
        self._derived: dict[object, Any] = {}

    @classmethod
    def of(cls, relation: Relation) -> "Snapshot":
        return cls(lambda: relation)

    @property
    def relation(self) -> Relation:
        """The rows, read on first use."""
        with self._reading:
            if self._relation is None:
                self._relation = self._read()
            return self._relation

    def derive(self, work: Callable[..., T], workspace: Workspace, *arguments: object) -> T:
        """`work(workspace, self, *arguments)`, done once."""
        key = (work, *arguments)
        if key not in self._derived:
            self._derived[key] = work(workspace, self, *arguments)
        result: T = self._derived[key]
        return result
