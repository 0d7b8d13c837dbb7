"""Small questions about Arrow data, and small changes to it, that every layer needs."""

from collections.abc import Sequence

import pyarrow as pa

from zeus_nb.protocol.jsonish import as_text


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
