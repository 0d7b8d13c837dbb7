"""SQLite and DuckDB files, with their keys. Each is opened read-only, and only for as long as a table takes to read."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from zeus_nb.core.notices import Caution, Working, notify
from zeus_nb.core.schema import Key
from zeus_nb.errors import DataError
from zeus_nb.sources.files.readers import SLOW_BYTES, ReadOptions, suffix
from zeus_nb.sources.files.readers.cells import Cells, as_dates, as_field, text_column
from zeus_nb.sources.files.readers.objects import column_names, from_duckdb, plain_table, to_array
from zeus_nb.sources.files.readers.patterns import Typed, fits
from zeus_nb.sources.files.snapshot import Snapshot
from zeus_nb.sql import quote_name

_BATCH_ROWS = 50_000
_ISO_DATE = r"\d{4}-\d\d-\d\d.*"


@dataclass(frozen=True)
class _StoredTable:
    """A table or a view, as its file describes it."""

    read: Callable[[], pa.Table]
    columns: Sequence[str]
    primary_key: Sequence[str]
    references: Sequence[tuple[str, str, str | None]]
    """Column, table, and that table's column or None for its primary key."""


class _NotSqliteError(DataError):
    pass


def read(path: Path, options: ReadOptions) -> dict[str, Snapshot]:
    # A .db may be either. Opening it to look would release any lock that this process holds on it.
    try:
        is_duckdb = suffix(path) in (".duckdb", ".ddb")
        entries = _duckdb_entries(path) if is_duckdb else _sqlite_entries(path, options.dates)
    except _NotSqliteError:
        entries = _duckdb_entries(path)
    if not entries:
        raise DataError(f"{path.name} has no tables.")
    return {
        name: Snapshot(
            partial(_announced, path, name, entry.read),
            primary_key=entry.primary_key[0] if len(entry.primary_key) == 1 else None,
            keys=tuple(_keys(name, entries)),
        )
        for name, entry in entries.items()
    }


def _announced(path: Path, name: str, read_rows: Callable[[], pa.Table]) -> pa.Table:
    if path.exists() and path.stat().st_size > SLOW_BYTES:
        notify(Working(f"Reading {name} from {path.name}"))
    return read_rows()


def _keys(name: str, entries: dict[str, _StoredTable]) -> Iterator[Key]:
    """SQLite keeps a key as it was typed: in any case, and even to a table that does not exist."""
    for written, table, end in entries[name].references:
        if target := _spelled(table, list(entries)):
            column = _spelled(written, entries[name].columns)
            target_column = _spelled(end or next(iter(entries[target].primary_key), ""), entries[target].columns)
            if column and target_column:
                yield Key(table=name, column=column, target=target, target_column=target_column)


def _spelled(name: str, names: Sequence[str]) -> str | None:
    return next((each for each in names if each.lower() == name.lower()), None)


@contextmanager
def _sqlite(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            yield connection
    except sqlite3.Error as error:
        kind = _NotSqliteError if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_NOTADB else DataError
        raise kind(f"{path.name} cannot be read as a SQLite database: {str(error)[:200]}.") from None


def _sqlite_entries(path: Path, dates: str | None) -> dict[str, _StoredTable]:
    entries = {}
    with _sqlite(path) as connection:
        listed = connection.execute("SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'view')").fetchall()
        virtual = [re.escape(name) for name, sql in listed if re.match(r"(?i)create\s+virtual", sql or "")]
        own_parts = "data|idx|content|docsize|config|segments|segdir|stat|node|parent|rowid"
        internal = re.compile(rf"sqlite_.*|(?:{'|'.join(virtual) or '$^'})_(?:{own_parts})")
        for name in (name for name, _ in listed if not internal.fullmatch(name)):
            try:
                columns = [
                    each[0] for each in connection.execute(f"SELECT * FROM {quote_name(name)} LIMIT 0").description
                ]
            except sqlite3.OperationalError as error:
                notify(Caution(f"{name} in {path.name} was left out, as it cannot be read: {error}."))
                continue
            key = connection.execute("SELECT name FROM pragma_table_info(?) WHERE pk", [name]).fetchall()
            references = 'SELECT "from", "table", "to" FROM pragma_foreign_key_list(?) GROUP BY id HAVING count(*) = 1'
            entries[name] = _StoredTable(
                partial(_read_sqlite, path, name, dates),
                columns,
                [column for (column,) in key],
                connection.execute(references, [name]).fetchall(),
            )
    return entries


def _read_sqlite(path: Path, name: str, dates: str | None) -> pa.Table:
    with _sqlite(path) as connection:
        declared = dict(connection.execute("SELECT name, upper(type) FROM pragma_table_xinfo(?)", [name]))
        cursor = connection.execute(f"SELECT * FROM {quote_name(name)}")
        labels = [each[0] for each in cursor.description]
        batches = [
            [_chunk(values) for values in zip(*rows, strict=True)]
            for rows in iter(partial(cursor.fetchmany, _BATCH_ROWS), [])
        ]
    columns = [
        _sqlite_column(label, [batch[place] for batch in batches], declared.get(label, ""), dates)
        for place, label in enumerate(labels)
    ]
    fields = (as_field(*pair, f"{name} in {path.name}") for pair in zip(column_names(labels), columns, strict=True))
    return pa.table([column.values for column in columns], pa.schema(fields))


def _chunk(values: Sequence[object]) -> pa.Array | Sequence[object]:
    """The values in Arrow's compact form, if they are of one type."""
    array = to_array(values)
    return values if array is None else array


def _sqlite_column(label: str, chunks: Sequence[Any], declared: str, dates: str | None) -> Typed:
    """Any cell may hold any type. Text among numbers is read as it would be in a CSV file."""
    kinds = {str(getattr(chunk, "type", "mixed")) for chunk in chunks} - {"null"}
    numeric = re.search("INT|REAL|FLOA|DOUB|NUM|DEC", declared)
    if not kinds:
        kinds = {"int64" if "INT" in declared else "double" if numeric else "string"}
    if kinds == {"string"} and not (numeric and chunks):
        text = pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks], pa.string())
        dated = re.search("DATE|TIME", declared) or (text.null_count < len(text) and fits(text, _ISO_DATE))
        return as_dates(text, label, dates) if dated else Typed(text)
    if kinds in ({"int64"}, {"double"}, {"binary"}):
        kind = pa.type_for_alias(kinds.pop())
        return Typed(pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind))
    values = [value for chunk in chunks for value in (chunk.to_pylist() if isinstance(chunk, pa.Array) else chunk)]
    return Cells(pa.table({label: text_column(values)}), label).typed_columns(dates)[0]


@contextmanager
def _duckdb(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    # Its views may name other files, and extensions to download.
    locked = (
        "enable_external_access",
        "autoinstall_known_extensions",
        "autoload_known_extensions",
        "python_enable_replacements",
    )
    try:
        with duckdb.connect(str(path), read_only=True, config=dict.fromkeys(locked, False)) as connection:
            yield connection
    except duckdb.Error as error:
        if re.search("lock|different configuration|already attached|another process", str(error)):
            raise DataError(f"{path.name} is open elsewhere. Close that connection, and try again.") from None
        reason = str(error).splitlines()[0].replace(str(path.resolve()), path.name).replace(str(path), path.name)
        raise DataError(f"{path.name} cannot be read as a SQLite or DuckDB database: {reason}") from None


def _duckdb_entries(path: Path) -> dict[str, _StoredTable]:
    entries = {}
    with _duckdb(path) as connection:
        listed = connection.execute(
            "SELECT table_schema, table_name FROM information_schema.tables ORDER BY ALL"
        ).fetchall()
        constraints = connection.execute("""
            SELECT schema_name, table_name, constraint_type, constraint_column_names[1],
                referenced_table, referenced_column_names[1]
            FROM duckdb_constraints() WHERE len(constraint_column_names) = 1
        """).fetchall()
        names = column_names(table if schema == "main" else f"{schema}_{table}" for schema, table in listed)
        named = {(schema, table.lower()): name for (schema, table), name in zip(listed, names, strict=True)}
        for (schema, table), name in zip(listed, names, strict=True):
            sql = f"FROM {quote_name(schema)}.{quote_name(table)}"
            try:
                columns = connection.sql(sql).columns
            except duckdb.Error:
                notify(Caution(f"The view {name} in {path.name} was left out, as it reads what is not in that file."))
                continue
            own = [row[2:] for row in constraints if row[:2] == (schema, table)]
            entries[name] = _StoredTable(
                partial(_read_duckdb, path, sql),
                columns,
                [column for kind, column, *_ in own if kind == "PRIMARY KEY"],
                [(column, named[schema, to.lower()], end) for kind, column, to, end in own if kind == "FOREIGN KEY"],
            )
    return entries


def _read_duckdb(path: Path, sql: str) -> pa.Table:
    with _duckdb(path) as connection:
        return plain_table(from_duckdb(connection.sql(sql)))
