"""The one table type inside zeus_nb, and helpers for the Arrow data in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from zeus_nb.core.json_values import as_text


@dataclass(frozen=True, eq=False)
class Table:
    """The rows that a call gave, and what a reader must know about them."""

    data: pa.Table
    cut: tuple[str, ...] = ()
    """Sentences that say why rows may be missing. Whatever is computed from this table inherits them."""
    notes: tuple[str, ...] = ()
    """Other things the reader must know, such as a tie at a LIMIT."""
    constants: frozenset[str] = frozenset()
    """Columns that were typed into the query rather than read from the data, and so are no evidence."""
    entity_type: str | None = None
    """The table or Zeus type that a verb's rows belong to, if they belong to one."""
    query: str | None = None
    """The SQL as it ran, tie-breakers included."""
    inputs: tuple[str, ...] = ()
    """The tables and earlier results that the SQL read."""
    request_ids: tuple[str, ...] = ()
    """The ids under which a Zeus server logged the requests."""

    @property
    def complete(self) -> bool:
        return not self.cut

    def __len__(self) -> int:
        return int(self.data.num_rows)

    def __bool__(self) -> bool:
        # A result with no rows is still a result.
        return True


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def is_string(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A dictionary's values in place of their numbers. Any other column as it is."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def stack(parts: Sequence[pa.Table]) -> pa.Table:
    """One table from several. A column that holds different kinds of thing in them becomes text."""
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part.column_names):
        pieces = [pa.table({name: part[name] if name in part.column_names else pa.nulls(len(part))}) for part in parts]
        try:
            columns[name] = pa.concat_tables(pieces, promote_options="permissive")[0]
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            values = (value for piece in pieces for value in piece[0].to_pylist())
            columns[name] = pa.array([None if value is None else as_text(value) for value in values], pa.large_string())
    return pa.table(columns or {"": pa.nulls(sum(map(len, parts)))}).select(list(columns))


def python_rows(data: pa.Table) -> list[tuple[object, ...]]:
    """A few rows as Python values."""
    return list(zip(*map(_python_values, data.columns), strict=True))


def _python_values(column: pa.ChunkedArray) -> list[object]:
    try:
        return list(column.to_pylist())
    except (OverflowError, ValueError):  # Python has no date for `infinity`, nor for years past 9999.
        return [str(line).strip(" ,") for line in str(column.combine_chunks().to_string(window=100)).splitlines()[1:-1]]
