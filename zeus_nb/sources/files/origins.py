"""Where tables come from. Each origin notices when its data has changed, and reads it again."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path

from zeus_nb.core.notices import Working, notify
from zeus_nb.core.table import python_rows
from zeus_nb.errors import DataError
from zeus_nb.sources.base import InputId
from zeus_nb.sources.files import readers
from zeus_nb.sources.files.readers.objects import Copy
from zeus_nb.sources.files.snapshot import Snapshot


class Origin(ABC):
    label: str

    def __init__(self) -> None:
        self._reading = threading.Lock()
        self.tables: Mapping[str, Snapshot] = {}
        """The tables as last read."""

    def current(self) -> Mapping[str, Snapshot]:
        """The tables as they are now. Raises DataError if they can no longer be read."""
        with self._reading:
            if (changed := self._read_if_changed()) is not None:
                self.tables = changed
            return self.tables

    @abstractmethod
    def input_id(self) -> InputId:
        """What this is, once it has been read."""

    @abstractmethod
    def _read_if_changed(self) -> Mapping[str, Snapshot] | None: ...


class FileOrigin(Origin):
    """A file, or with `parts` the files that together make one table."""

    def __init__(self, path: Path, dates: str | None, parts: Callable[[], Sequence[Path]] | None = None) -> None:
        super().__init__()
        self.path = path
        self.label = path.name
        self._dates = dates
        self._parts = parts
        self._stamp: Hashable = None

    def input_id(self) -> InputId:
        # A list of files has only a name for its path.
        return path_id(self.path) if self.path.is_absolute() or not self._parts else path_id(*self._parts())

    def _read_if_changed(self) -> Mapping[str, Snapshot] | None:
        paths = self._parts() if self._parts else [self.path]
        try:
            # Stamped before reading, so that a write during the read is seen next time.
            stamp = tuple(_stamp(file) for path in paths for file in (path, *readers.journals(path)))
            if stamp == self._stamp:
                return None
            if sum(map(readers.bytes_to_read, paths)) > readers.SLOW_BYTES:
                notify(Working(f"Reading {self.label}"))
            if self._parts:
                tables = readers.read_parts(self.path, paths, self._dates)
            else:
                tables = readers.read_file(self.path, self._dates)
        except FileNotFoundError:
            raise DataError(f"{self.label} is no longer there. Put it back, or connect again.") from None
        except OSError as error:
            raise DataError(f"{self.label} cannot be read: {error.strerror or error}.") from None
        self._stamp = stamp
        return tables


class ObjectOrigin(Origin):
    """A DataFrame or the like, which may be edited in place or, through `fetch`, replaced."""

    def __init__(self, name: str, fetch: Callable[[], object]) -> None:
        super().__init__()
        self.label = name
        self._fetch = fetch
        self._copy: Copy | None = None

    def input_id(self) -> InputId:
        """A DataFrame has no address, so it is known by its folder, its name, its columns and its first rows."""
        rows = self.tables[self.label].relation
        first = rows.head(3) if hasattr(rows, "head") else rows.slice(0, 3)
        return InputId(repr((os.path.realpath("."), self.label, first.column_names, python_rows(first))), self.label)

    def _read_if_changed(self) -> Mapping[str, Snapshot] | None:
        try:
            value = self._fetch()
        except (KeyError, NameError):
            raise DataError(f"{self.label} is no longer defined. Define it, or connect again without it.") from None
        if self._copy and self._copy.matches(value):
            return None
        self._copy = Copy(self.label, value)
        return {self.label: Snapshot.of(self._copy.relation)}


def path_id(*paths: Path) -> InputId:
    relative = (Path(os.path.relpath(path) if path.drive == Path.cwd().drive else path).as_posix() for path in paths)
    return InputId("\n".join(map(os.path.realpath, paths)), "\n".join(relative))


def _stamp(path: Path) -> Hashable:
    # The change time also moves when a copy keeps the size and the modification time.
    status = path.stat()
    return path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
