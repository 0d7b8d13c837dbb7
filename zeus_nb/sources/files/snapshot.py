"""One table as it was at one moment, and the temporary files that hold the rows of a large one."""

import itertools
import mmap
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import pyarrow as pa

from zeus_nb.core.schema import Key
from zeus_nb.sql import Relation, Workspace

T = TypeVar("T")

_versions = itertools.count(1)
_mapped: "weakref.WeakValueDictionary[int, mmap.mmap]" = weakref.WeakValueDictionary()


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


def spilled(tables: Iterable[pa.Table]) -> list[pa.Table]:
    """The same tables, written one by one to a temporary file and mapped from there, so that they need no memory.

    The file has no name, and goes when they do.
    """
    with tempfile.TemporaryFile() as file:
        edges = [0]
        for table in tables:
            with pa.ipc.new_stream(file, table.schema) as writer:
                writer.write_table(table)
            edges.append(file.tell())
        if not edges[-1]:
            return []
        file.flush()
        _mapped[next(_versions)] = pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    whole = pa.py_buffer(pages)
    return [pa.ipc.open_stream(whole[start:end]).read_all() for start, end in itertools.pairwise(edges)]


def release_pages() -> None:
    """Hand back Arrow's spare memory and what has been read of spilled tables, before the next column adds to it."""
    pa.default_memory_pool().release_unused()
    for reference in _mapped.valuerefs() if hasattr(mmap, "MADV_DONTNEED") else ():
        if (pages := reference()) is not None:
            pages.madvise(mmap.MADV_DONTNEED)
