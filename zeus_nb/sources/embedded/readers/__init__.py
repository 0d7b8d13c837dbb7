"""Files as tables. Each format's reader is imported only when such a file is read."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import pyarrow as pa

from zeus_nb.errors import DataError
from zeus_nb.sources.embedded.names import file_table_name
from zeus_nb.sources.embedded.snapshot import Snapshot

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


class NotTabularError(DataError):
    """A sound file that holds something other than a table. In a folder it is passed over."""


def suffix(path: Path) -> str:
    return "." + path.name.lower().removesuffix(".gz").rpartition(".")[2]


def is_parquet(path: Path) -> bool:
    return suffix(path) in (".parquet", ".pq")


def is_data(path: Path, *, asked: bool) -> bool:
    return suffix(path) in _READERS and (asked or suffix(path) != ".txt")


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
    tables: dict[str, Snapshot] = import_module(f"{__name__}.{_READERS[suffix(path)]}").read(path, dates)
    return tables


def read_parts(whole: Path, paths: Sequence[Path], dates: str | None) -> dict[str, Snapshot]:
    """Several files as one table, with their columns matched by name."""
    if not paths:
        raise DataError(f"{whole.name} has no data files. {FORMATS}")
    if all(map(is_parquet, paths)):
        from zeus_nb.sources.embedded.readers.columnar import open_parquet

        return {file_table_name(whole): Snapshot.of(open_parquet(whole, paths))}
    files = [read_file(path, dates) for path in paths]
    if len(files) == 1:
        return files[0]
    if any(len(tables) > 1 for tables in files):
        raise DataError(f"The files of {whole.name} cannot make one table, as some hold several. Connect each alone.")
    relations = [snapshot.relation for tables in files for snapshot in tables.values()]
    parts = [part if isinstance(part, pa.Table) else part.to_table() for part in relations]
    return {file_table_name(whole): Snapshot.of(_stack(parts))}


def _stack(parts: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(parts, promote_options="permissive")
