"""What the user connected, in any of its forms. Each input notices when its data has changed, and reads it again."""

import glob
import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from zeus_nb.core.notices import Caution, Working, notify
from zeus_nb.core.table import python_rows
from zeus_nb.errors import DataError
from zeus_nb.sources.base import InputId
from zeus_nb.sources.files import demo, readers
from zeus_nb.sources.files.readers import ReadOptions
from zeus_nb.sources.files.readers.objects import Copy, column_names, is_table
from zeus_nb.sources.files.snapshot import Snapshot

Found = dict[str, tuple["Origin", str]]
"""By a table's name: its origin, and the name that it has there."""

_PART_FILE = re.compile(r"(?:part|data)[-_.]\d.*|\d{6}_\d+|[-0-9a-f]{32,}(?:\..*)?", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")
# What marks a table whose log says which of its files count, and how to read it.
_LOGGED = {
    "_delta_log": "a Delta table. Connect deltalake.DeltaTable(path).to_pyarrow_dataset()",
    "metadata/*.metadata.json": "an Iceberg table. Connect what pyiceberg's table.scan().to_arrow() gives",
    ".hoodie": "a Hudi table. Connect it through Spark or Trino",
}


class Origin(ABC):
    """Where some tables come from."""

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

    def __init__(self, path: Path, options: ReadOptions, parts: Callable[[], Sequence[Path]] | None = None) -> None:
        super().__init__()
        self.path = path
        self.label = path.name
        self._options = options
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
                _refuse_logged([self.path, *paths] if self.path.is_absolute() else paths)
                tables = readers.read_parts(self.label, _root(self.path, paths), paths, self._options)
            else:
                tables = readers.read_file(self.path, self._options)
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
        """A DataFrame has no address. It is known by its name, with its folder and first rows, or by many rows."""
        rows = self.tables[self.label].relation
        many = rows.head(200) if hasattr(rows, "head") else rows.slice(0, 200)
        first = python_rows(many.select(range(min(30, many.num_columns))))
        named = (self.label, many.column_names)
        return InputId(repr((os.path.realpath("."), named, first[:3])), self.label, repr((named, first)))

    def _read_if_changed(self) -> Mapping[str, Snapshot] | None:
        try:
            value = self._fetch()
        except (KeyError, NameError):
            raise DataError(f"{self.label} is no longer defined. Define it, or connect again without it.") from None
        if self._copy and self._copy.matches(value):
            return None
        self._copy = Copy(self.label, value)
        return {self.label: Snapshot.of(self._copy.relation)}


class DemoOrigin(Origin):
    label = "demo"

    def input_id(self) -> InputId:
        return InputId("demo", "demo")

    def _read_if_changed(self) -> Mapping[str, Snapshot]:
        return demo.tables()


def path_id(*paths: Path) -> InputId:
    relative = (Path(os.path.relpath(path) if path.drive == Path.cwd().drive else path).as_posix() for path in paths)
    return InputId("\n".join(map(os.path.realpath, paths)), "\n".join(relative))


def _stamp(path: Path) -> Hashable:
    # The change time also moves when a copy keeps the size and the modification time.
    status = path.stat()
    return path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Input:
    """One thing that was connected."""

    def __init__(self, origin: Origin, name: str | None = None) -> None:
        self.label = name or origin.label
        self.origin = origin
        self.identity = name or (origin.path if isinstance(origin, FileOrigin) else self)
        """Adding data with the same identity replaces it, as when a cell is run again."""
        self._name = name

    @cached_property
    def id(self) -> InputId:
        """What was connected, as it was when it was connected."""
        return self.origin.input_id()

    def find(self) -> Found:
        """Its tables as they are now. A name that the user gave stands for the only table, or goes before each."""
        tables = list(self.origin.current())
        if self._name and len(tables) == 1:
            return {self._name: (self.origin, tables[0])}
        return {f"{self._name}_{table}" if self._name else table: (self.origin, table) for table in tables}


class Listing:
    """A folder or a glob: each file gives its own tables, and files may come and go."""

    def __init__(self, path: Path, files: Callable[[], list[Path]], options: ReadOptions) -> None:
        self.label = path.name
        self.identity = path
        self.id = path_id(path)
        self._files = files
        self._options = options
        self._origins: dict[Path, Origin] = {}
        self._told: set[str] = set()

    def find(self) -> Found:
        self._origins = {path: self._origins.get(path) or _file(path, self._options) for path in self._files()}
        found: Found = {}
        failures: list[DataError] = []
        taken: set[str] = set()
        for path, origin in self._origins.items():
            for table in self._tables(origin, failures):
                name = _free_name(table, path, taken)
                taken.add(name.lower())
                found[name] = (origin, table)
        if not found:
            raise failures[0] if failures else DataError(f"{self.label} has no data files. {readers.FORMATS}")
        for message in map(str, failures):
            if message not in self._told:
                self._told.add(message)
                notify(Caution(f"A file of {self.label} was left out. {message}"))
        return found

    def _tables(self, origin: Origin, failures: list[DataError]) -> Mapping[str, Snapshot]:
        try:
            return origin.current()
        except readers.NotTabularError:
            return {}
        except DataError as error:
            failures.append(error)
            return {}


def inputs(data: object, options: ReadOptions, name: str | None = None) -> Iterator[Input | Listing]:
    if isinstance(data, str) and data == "demo":
        yield Input(DemoOrigin(), name)
    elif isinstance(data, str | os.PathLike):
        yield _from_path(os.fspath(data), options, name)
    elif is_table(data):
        yield Input(ObjectOrigin(name, lambda: data), name) if name else _unnamed("df", data)
    elif name and callable(data):
        yield Input(ObjectOrigin(name, data), name)
    elif isinstance(data, Mapping) and data and not name:
        for key, value in data.items():
            if not isinstance(key, str) or not key.strip():
                raise DataError(f"A table's name must be some text, not {key!r}.")
            yield from inputs(value, options, key)
    elif isinstance(data, list | tuple) and data:
        yield from _from_list(list(data), options, name)
    else:
        raise _not_data(data, name)


def _from_list(items: list[object], options: ReadOptions, name: str | None) -> Iterator[Input | Listing]:
    if name:
        paths = [_absolute(os.fspath(item)) for item in items if isinstance(item, str | os.PathLike)]
        if len(paths) < len(items) or not all(path.is_file() for path in paths):
            raise DataError(f"{name} is a list, but not of files that exist. Give a DataFrame, or files to stack.")
        yield Input(FileOrigin(Path(name), options, lambda: _parts(paths)), name)
        return
    several = sum(map(is_table, items)) > 1
    count = 0
    for item in items:
        count += is_table(item)
        if several and is_table(item):
            yield _unnamed(f"df{count}", item)
        else:
            yield from inputs(item, options)


def _unnamed(label: str, table: object) -> Input:
    return Input(ObjectOrigin(label, lambda: table))


def _from_path(text: str, options: ReadOptions, name: str | None) -> Input | Listing:
    path = _absolute(text)
    if os.path.isfile(path) or _is_dataset(path):  # noqa: PTH113 - it also says no to a name that is too long
        return Input(_file(path, options), name)
    if os.path.isdir(path) and text.strip():  # noqa: PTH112
        pattern = f"{glob.escape(str(path))}/*"
    elif _WILDCARD.search(text):
        pattern = str(Path(glob.escape(str(Path.cwd()))) / os.path.expanduser(text))  # noqa: PTH111
    else:
        raise DataError(f"There is no file or folder {text!r}. Paths start from the working folder.")
    if name:
        return Input(FileOrigin(path, options, lambda: _parts(_matching(pattern))), name)
    found = _matching(pattern)
    root = _root(path, found)
    _refuse_logged([root])
    if found and all(readers.partition(each / "part" if each.is_dir() else each, root) for each in found):
        return Input(FileOrigin(path, options, lambda: _parts(_matching(pattern))), readers.table_name(root.name))
    return Listing(path, lambda: _matching(pattern), options)


def _absolute(text: str) -> Path:
    """So that the file is still found after a change of working folder."""
    return Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111 - links keep their own names


def _matching(pattern: str) -> list[Path]:
    """The data files that match, without hidden ones and Excel's lock files. A .txt must be asked for."""
    paths = [Path(found) for found in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207
    return [
        path
        for path in paths
        if not path.name.startswith("~$")
        and (readers.is_data(path, asked=not pattern.endswith("*")) if path.is_file() else _is_dataset(path))
    ]


def _is_dataset(path: Path) -> bool:
    """Whether a folder is one table in parts, as Spark, Arrow and DuckDB write them."""
    if not os.access(path, os.R_OK) or not path.is_dir():
        return False
    if readers.is_parquet(path) or _log_of(path):
        return True
    entries = [entry for entry in _visible(path) if entry.is_dir() or readers.is_data(entry, asked=False)]
    partitions = [entry for entry in entries if entry.is_dir() and "=" in entry.name]
    # A link such as `latest` may lead to one of the partitions.
    others = {entry.resolve() for entry in entries} - {entry.resolve() for entry in partitions}
    parts = all(
        readers.is_parquet(entry) and _PART_FILE.fullmatch(entry.name) for entry in entries if entry.resolve() in others
    )
    return parts and bool(entries)


def _parts(paths: Iterable[Path]) -> list[Path]:
    """The data files that these files and folders hold, each once, however many links lead to it."""
    seen: set[Path] = set()

    def below(entries: Iterable[Path]) -> Iterator[Path]:
        real = {entry: entry.resolve() for entry in entries}
        # A file's own path, or a partition's, says more than a link such as `latest`.
        for entry in sorted(real, key=lambda each: (real[each] != each and "=" not in each.name, each.is_symlink())):
            if real[entry] not in seen:
                seen.add(real[entry])
                inside = (each for each in _visible(entry) if each.is_dir() or readers.is_data(each, asked=False))
                yield from below(inside) if entry.is_dir() else [entry]

    return list(below(paths))


def _visible(folder: Path) -> list[Path]:
    """Writers keep their own files apart by a first character."""
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    return [entry for entry in entries if entry.name[0] not in "._" or (entry.name[0] == "_" and "=" in entry.name)]


def _root(given: Path, parts: Sequence[Path]) -> Path:
    """The folder that a table's parts lie under: the one given, a glob's up to its wildcard, or their common one."""
    if not given.is_absolute():
        return Path(os.path.commonpath([part.parent for part in parts]))
    return next(folder for folder in (given, *given.parents) if folder.is_dir())


def _log_of(folder: Path) -> str | None:
    return next((kind for marker, kind in _LOGGED.items() if any(folder.glob(marker))), None)


def _refuse_logged(parts: Iterable[Path]) -> None:
    """Such a table's folder also holds files that were replaced or deleted, so reading them all gives wrong rows."""
    for folder in {folder for part in parts for folder in (part, *part.parents) if folder.is_dir()}:
        if kind := _log_of(folder):
            raise DataError(f"{folder.name} is {kind}: its files alone would also give rows that were deleted.")


def _file(path: Path, options: ReadOptions) -> FileOrigin:
    def parts() -> list[Path]:
        found = _parts([path])
        return [part for part in found if readers.is_parquet(part)] or found

    return FileOrigin(path, options, parts if path.is_dir() else None)


def _free_name(table: str, path: Path, taken: set[str]) -> str:
    """The table's own name or, if an earlier file has it, one that also says which file it is in."""
    if table.lower() not in taken:
        return table
    longer = readers.table_name(path.name if path.name.startswith(table) else f"{path.stem} {table}")
    return column_names([*taken, longer])[-1]


def _not_data(data: object, name: str | None) -> DataError:
    kind = f"an empty {type(data).__name__}" if isinstance(data, Mapping | list | tuple) and not data else None
    return DataError(
        f"{name or 'The data'} is {kind or f'of type {type(data).__name__}'}, which is not a table. "
        'Connect "demo", a file, a folder, a DataFrame, or a mapping such as {"orders": df}.'
    )
