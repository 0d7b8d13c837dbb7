"""Files as tables. Each format's reader is imported only when such a file is read."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from zeus_nb.core.text import as_typed, decode
from zeus_nb.errors import DataError
from zeus_nb.sources.files.names import file_table_name
from zeus_nb.sources.files.snapshot import Snapshot

if TYPE_CHECKING:
    from zeus_nb.sources.files.readers.cells import Cells

SLOW_BYTES = 10 * 2**20
FORMATS = "The formats are CSV, TSV, Parquet, Excel, JSON, JSON Lines, SQLite, DuckDB and Arrow."

_READERS = {
    suffix: module
    for module, suffixes in {
        "delimited": ".csv .tsv .tab .psv .txt",
        "columnar": ".parquet .pq .arrow .feather",
        "workbook": ".xlsx .xlsm .xlsb .xls .ods",
        "records": ".json .jsonl .ndjson",
        "databases": ".sqlite .sqlite3 .db .db3 .duckdb .ddb",
    }.items()
    for suffix in suffixes.split()
}
_UNTYPED = ("delimited", "workbook", "records")
"""The readers that give the text of cells, whose types are then worked out."""


class NotTabularError(DataError):
    """A sound file that holds something other than a table. In a folder it is passed over."""


def suffix(path: Path) -> str:
    return "." + path.name.lower().removesuffix(".gz").rpartition(".")[2]


def is_parquet(path: Path) -> bool:
    return suffix(path) in (".parquet", ".pq")


def is_data(path: Path, *, asked: bool) -> bool:
    return suffix(path) in _READERS and (asked or suffix(path) != ".txt")


def bytes_to_read(path: Path) -> int:
    """About how much is read on connecting to a file. Of Parquet and databases, that is only their description."""
    if is_parquet(path) or _READERS.get(suffix(path)) == "databases":
        return 0
    packed = path.suffix.lower() == ".gz" or _READERS.get(suffix(path)) == "workbook"
    return path.stat().st_size * (10 if packed else 1)


def journals(path: Path) -> list[Path]:
    """Files beside a database that hold its newest rows."""
    if _READERS.get(suffix(path)) != "databases":
        return []
    beside = [Path(f"{path.resolve()}{ending}") for ending in ("-wal", ".wal")]
    return [journal for journal in beside if journal.exists() and journal.stat().st_size]


def read_file(path: Path, dates: str | None) -> dict[str, Snapshot]:
    """The tables of a file, by name. Raises DataError."""
    if suffix(path) not in _READERS:
        raise DataError(f"The format of {path.name} is not known from its name. {FORMATS}")
    if _READERS[suffix(path)] in _UNTYPED:
        return {name: Snapshot.of(cells.typed(dates)) for name, cells in _read_cells(path).items()}
    tables: dict[str, Snapshot] = _reader(path).read(path, dates)
    return tables


def read_parts(whole: Path, paths: Sequence[Path], dates: str | None) -> dict[str, Snapshot]:
    """Several files as one table, with their columns matched by name."""
    if not paths:
        raise DataError(f"{whole.name} has no data files. {FORMATS}")
    if all(map(is_parquet, paths)):
        return {file_table_name(whole): Snapshot.of(_reader(paths[0]).open_parquet(whole, paths))}
    if len(paths) == 1:
        return read_file(paths[0], dates)
    if any(_READERS.get(suffix(path)) not in _UNTYPED for path in paths):
        raise DataError(f"The files of {whole.name} cannot make one table. Give only Parquet, or CSV, Excel and JSON.")
    files = [list(_read_cells(path).values()) for path in paths]
    if any(len(tables) > 1 for tables in files):
        raise DataError(f"The files of {whole.name} cannot make one table, as some hold several. Connect each alone.")
    from zeus_nb.sources.files.readers.cells import stack

    return {file_table_name(whole): Snapshot.of(stack([cells for (cells,) in files], whole.name).typed(dates))}


def read_bytes(path: Path) -> bytes:
    raw = path.read_bytes()
    try:
        return gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise DataError(f"{path.name} is cut short or damaged. Copy or compress it again.") from None


def read_text(path: Path) -> str:
    return as_typed(decode(read_bytes(path), path.name))


def _read_cells(path: Path) -> dict[str, Cells]:
    tables: dict[str, Cells] = _reader(path).read(path)
    return tables


def _reader(path: Path) -> ModuleType:
    return import_module(f"{__name__}.{_READERS[suffix(path)]}")
