"""What the user connected, in any of its forms, as origins."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from zeus_nb.core.notices import Caution, notify
from zeus_nb.errors import DataError
from zeus_nb.sources.base import InputId
from zeus_nb.sources.files import readers
from zeus_nb.sources.files.demo import DemoOrigin
from zeus_nb.sources.files.names import column_names, table_name
from zeus_nb.sources.files.origins import FileOrigin, ObjectOrigin, Origin, path_id
from zeus_nb.sources.files.readers.objects import is_table
from zeus_nb.sources.files.snapshot import Snapshot

Found = dict[str, tuple[Origin, str]]
"""By a table's name: its origin, and the name that it has there."""

_PART_FILE = re.compile(r"(part|data)[-_.]\d.*\.parquet", re.IGNORECASE)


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

    def __init__(self, path: Path, files: Callable[[], list[Path]], dates: str | None) -> None:
        self.label = path.name
        self.identity = path
        self.id = path_id(path)
        self._files = files
        self._dates = dates
        self._origins: dict[Path, Origin] = {}
        self._told: set[str] = set()

    def find(self) -> Found:
        self._origins = {path: self._origins.get(path) or _file(path, self._dates) for path in self._files()}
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


def inputs(data: object, dates: str | None, name: str | None = None) -> Iterator[Input | Listing]:
    if isinstance(data, str) and data == "demo":
        yield Input(DemoOrigin(), name)
    elif isinstance(data, str | os.PathLike):
        yield _from_path(os.fspath(data), dates, name)
    elif is_table(data):
        yield Input(ObjectOrigin(name, lambda: data), name) if name else _unnamed("df", data)
    elif name and callable(data):
        yield Input(ObjectOrigin(name, data), name)
    elif isinstance(data, Mapping) and data and not name:
        for key, value in data.items():
            if not isinstance(key, str) or not key.strip():
                raise DataError(f"A table's name must be some text, not {key!r}.")
            yield from inputs(value, dates, key)
    elif isinstance(data, list | tuple) and data:
        yield from _from_list(list(data), dates, name)
    else:
        raise _not_data(data, name)


def _from_list(items: list[object], dates: str | None, name: str | None) -> Iterator[Input | Listing]:
    if name:
        paths = [_absolute(os.fspath(item)) for item in items if isinstance(item, str | os.PathLike)]
        if len(paths) < len(items) or not all(path.is_file() for path in paths):
            raise DataError(f"{name} is a list, but not of files that exist. Give a DataFrame, or files to stack.")
        yield Input(FileOrigin(Path(name), dates, lambda: paths), name)
        return
    several = sum(map(is_table, items)) > 1
    count = 0
    for item in items:
        count += is_table(item)
        if several and is_table(item):
            yield _unnamed(f"df{count}", item)
        else:
            yield from inputs(item, dates)


def _unnamed(label: str, table: object) -> Input:
    return Input(ObjectOrigin(label, lambda: table))


def _from_path(text: str, dates: str | None, name: str | None) -> Input | Listing:
    path = _absolute(text)
    if os.path.isfile(path) or _is_dataset(path):  # noqa: PTH113 - it also says no to a name that is too long
        return Input(_file(path, dates), name)
    if os.path.isdir(path) and text.strip():  # noqa: PTH112
        pattern = f"{glob.escape(str(path))}/*"
    elif re.search(r"[*?[]", text):
        pattern = str(Path(glob.escape(str(Path.cwd()))) / os.path.expanduser(text))  # noqa: PTH111
    else:
        raise DataError(f"There is no file or folder {text!r}. Paths start from the working folder.")
    if name:
        return Input(FileOrigin(path, dates, lambda: _matching(pattern)), name)
    return Listing(path, lambda: _matching(pattern), dates)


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
    """Whether a folder is one Parquet table in parts, as Spark, Arrow and DuckDB write them."""
    if not os.access(path, os.R_OK) or not path.is_dir():
        return False
    names = [entry.name for entry in path.iterdir() if not entry.name.startswith((".", "_"))]
    in_parts = readers.is_parquet(path) or all("=" in name or _PART_FILE.fullmatch(name) for name in names)
    return in_parts and bool(names) and next(path.rglob("*.parquet"), None) is not None


def _file(path: Path, dates: str | None) -> FileOrigin:
    def parts() -> list[Path]:
        found = sorted(path.rglob("*.parquet"))
        return [part for part in found if not any(name[0] in "._" for name in part.relative_to(path).parts)]

    return FileOrigin(path, dates, parts if path.is_dir() else None)


def _free_name(table: str, path: Path, taken: set[str]) -> str:
    """The table's own name or, if an earlier file has it, one that also says which file it is in."""
    if table.lower() not in taken:
        return table
    longer = table_name(path.name if path.name.startswith(table) else f"{path.stem} {table}")
    return column_names([*taken, longer])[-1]


def _not_data(data: object, name: str | None) -> DataError:
    kind = f"an empty {type(data).__name__}" if isinstance(data, Mapping | list | tuple) and not data else None
    return DataError(
        f"{name or 'The data'} is {kind or f'of type {type(data).__name__}'}, which is not a table. "
        'Connect "demo", a file, a folder, a DataFrame, or a mapping such as {"orders": df}.'
    )
