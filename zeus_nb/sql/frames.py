"""Arrow to pandas, without losing a digit."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from zeus_nb.core.table import Table, python_values

if TYPE_CHECKING:
    import pandas as pd

WHOLE_NUMBER = {b"zeus_nb": b"whole number"}
"""Field metadata of a column that holds integers too wide for 64 bits."""

_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])


def to_pandas(data: pa.Table) -> pd.DataFrame:
    """A DataFrame that the caller may change freely. Integers never become floats, nor decimals rounded ones."""
    import pandas as pd

    columns = {field.name: _values(field, column) for field, column in zip(data.schema, data.columns, strict=True)}
    return pd.DataFrame(columns, index=pd.RangeIndex(data.num_rows), copy=False)


def _values(field: pa.Field, column: pa.ChunkedArray) -> Any:
    import pandas as pd

    kind = column.type
    if field.metadata == WHOLE_NUMBER:
        return pd.Series([None if value is None else int(value) for value in column.to_pylist()], dtype=object)
    if pa.types.is_integer(kind):
        return _integers(column)
    if pa.types.is_floating(kind):
        return _writable(column.to_numpy())
    if pa.types.is_boolean(kind):
        return pd.BooleanDtype().__from_arrow__(column) if column.null_count else _writable(column.to_numpy())  # type: ignore[attr-defined]
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return _text_type().__from_arrow__(column.cast(pa.large_string()))
    if pa.types.is_decimal(kind):
        return _decimals(column)
    if pa.types.is_nested(kind):
        return pd.Series(python_values(column), dtype=object)
    return _plain_interval(column).to_pandas(date_as_object=False).copy()


def _writable(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return np.require(values, requirements="W")


@cache
def _text_type() -> Any:
    import pandas as pd

    return pd.StringDtype("pyarrow") if pd.__version__.startswith("2.") else pd.api.types.pandas_dtype("str")


def _integers(column: pa.ChunkedArray) -> Any:
    import pandas as pd

    try:
        column = column.cast(pa.int64())
        nullable: Any = pd.Int64Dtype()
    except pa.ArrowInvalid:
        nullable = pd.UInt64Dtype()
    return nullable.__from_arrow__(column).copy() if column.null_count else _writable(column.to_numpy())


def _decimals(column: pa.ChunkedArray) -> Any:
    """Floats if each reads back as the same decimal. The way through text is the one that rounds correctly."""
    floats = column.cast(pa.string()).cast(pa.float64())
    try:
        exact = column.type.precision <= 15 or floats.cast(pa.string()).cast(column.type).equals(column)
    except pa.ArrowInvalid:
        exact = False
    return _writable(floats.to_numpy()) if exact else column.to_pandas()


def _plain_interval(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Intervals as durations, unless one holds months, which have no fixed length. Other columns as they are."""
    if not pa.types.is_interval(column.type) or not len(column):
        return column
    whole = pa.concat_arrays(column.chunks)
    nulls = whole.is_null().to_numpy(zero_copy_only=False)
    parts = np.frombuffer(whole.buffers()[1], _INTERVAL, len(whole))
    if parts["months"][~nulls].any():
        return column
    microseconds = parts["days"].astype("i8") * 86_400_000_000 + parts["nanoseconds"] // 1000
    return pa.array(microseconds, pa.duration("us"), mask=nulls)


def to_frame(table: Table) -> pd.DataFrame:
    """A result as a DataFrame, whose `attrs` say whether it is complete."""
    frame = to_pandas(table.data)
    frame.attrs["zeus"] = {"complete": table.complete, "reasons": list(table.cut)}
    return frame
