"""The one table type inside zeus_nb, and helpers for the Arrow data in it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import pyarrow as pa

from zeus_nb.core.json_values import as_text

Part = TypeVar("Part", pa.Field, pa.Schema)

# Keys of Arrow metadata, which travels with a table wherever it is queried.
NOTES = b"zeus_nb.notes"
"""Of a table or a column: what was left out, guessed or kept as text. Each result that it affects repeats it."""
REMARKS = b"zeus_nb.remarks"
"""Of a table: what was done in reading it that changes no answer, such as passing over a title."""
ORDER = b"zeus_nb.order"
"""Of a text column: its categories, from the least to the greatest."""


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


def annotated(part: Part, key: bytes, texts: Sequence[str]) -> Part:
    """A field or a schema that carries these texts under NOTES, REMARKS or ORDER."""
    return part.with_metadata((part.metadata or {}) | {key: json.dumps(list(texts))}) if texts else part


def annotation(part: pa.Field | pa.Schema, key: bytes) -> tuple[str, ...]:
    metadata = part.metadata
    return tuple(json.loads(metadata[key])) if metadata and key in metadata else ()


def python_rows(data: pa.Table) -> list[tuple[object, ...]]:
    """A few rows as Python values."""
    return list(zip(*map(python_values, data.columns), strict=True))


def python_values(column: pa.Array | pa.ChunkedArray) -> list[object]:
    """A column as Python values. An interval is a timedelta, and what Python has no type for is text."""
    try:
        values = list(column.to_pylist())
    except (OverflowError, ValueError):
        return [_python_value(scalar) for scalar in column]
    return [_python_value(scalar) for scalar in column] if "interval" in str(column.type) else values


def _python_value(scalar: pa.Scalar) -> object:
    if not scalar.is_valid:
        return None
    if isinstance(scalar, pa.StructScalar):
        return {name: _python_value(value) for name, value in scalar.items()}
    if isinstance(scalar, pa.ListScalar):
        return python_values(scalar.values)
    try:
        value = scalar.as_py()
        return _duration(*value) if isinstance(value, pa.MonthDayNano) else value
    except (OverflowError, ValueError):  # Python has no date for `infinity`, nor for years past 9999.
        return str(pa.repeat(scalar, 1).to_string()).strip("[] \n")


def _duration(months: int, days: int, nanoseconds: int) -> timedelta | str:
    """Months have no fixed length, so an interval that has some is written out: `1 year 2 months 3 days`."""
    if not months:
        return timedelta(days=days, microseconds=nanoseconds // 1000)
    years = int(months / 12)
    counts = {"year": years, "month": months - 12 * years, "day": days}
    parts = [f"{count} {unit}{'s' * (abs(count) != 1)}" for unit, count in counts.items() if count]
    clock = "-" * (nanoseconds < 0) + str(timedelta(microseconds=abs(nanoseconds) // 1000))
    return " ".join([*parts, clock] if nanoseconds else parts)
