"""pandas, Polars and Arrow objects as tables."""

from __future__ import annotations

import datetime as dt
import sys
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from zeus_nb.core.json_values import as_text
from zeus_nb.core.table import ORDER, annotated, is_number, is_string
from zeus_nb.errors import DataError
from zeus_nb.sql import Relation
from zeus_nb.sql.quoting import unique_names

if TYPE_CHECKING:
    import duckdb
    import pandas as pd

_CONTAINERS = {b"zeus_nb": b"lists or dicts as text"}
_MANY_ROWS = 10_000


def is_table(value: object) -> bool:
    return (
        _is(value, "pandas", "DataFrame", "Series")
        or _is(value, "polars", "LazyFrame")
        or _is(value, "pyarrow.dataset", "Dataset")
        or hasattr(type(value), "__arrow_c_stream__")
    )


class Copy:
    """An object's rows at one moment, and enough of the object to tell whether it has been edited since."""

    def __init__(self, name: str, value: Any) -> None:
        if not is_table(value):
            raise DataError(
                f"{name} is of type {type(value).__name__}, not a DataFrame. Make it one, or connect again."
            )
        value = _frame(value)
        self.relation: Relation
        if _is(value, "pandas", "DataFrame"):
            self._kept = value.copy()
            self.relation = to_arrow(self._kept)
        else:
            self._kept = value.clone() if _is(value, "polars", "DataFrame") else value
            self.relation = value if _is(value, "pyarrow.dataset", "Dataset") else _from_arrow(name, self._kept)
        if not self.relation.schema.names:
            raise DataError(f"{name} has no columns. Give it some, or leave it out.")

    def matches(self, value: Any) -> bool:
        value, kept = _frame(value), self._kept
        if type(value) is not type(kept):
            return False
        if _is(value, "polars", "DataFrame"):
            return bool(value.schema == kept.schema and value.equals(kept))
        if not _is(value, "pandas", "DataFrame"):
            return value is kept or (isinstance(value, pa.Table) and bool(value.equals(kept)))
        if value.index.names != kept.index.names or not self._same_cells(value):
            return False
        # A list in a cell is shared with the copy, so an edit to it shows only on converting it again.
        return not self._holds_containers or bool(to_arrow(value).equals(self.relation))

    def _same_cells(self, frame: pd.DataFrame) -> bool:
        kept = self._kept
        if not self._many_objects:
            return bool(frame.equals(kept))
        if not (frame.columns.equals(kept.columns) and frame.index.equals(kept.index)):
            return False
        return all(_same_column(new, old) for (_, new), (_, old) in zip(frame.items(), kept.items(), strict=True))

    @cached_property
    def _many_objects(self) -> bool:
        return len(self._kept) > _MANY_ROWS and any(kind == "object" for kind in self._kept.dtypes)

    @cached_property
    def _holds_containers(self) -> bool:
        return any(pa.types.is_nested(field.type) or field.metadata == _CONTAINERS for field in self.relation.schema)


def _same_column(new: pd.Series[Any], old: pd.Series[Any]) -> bool:
    if new.dtype == old.dtype == "object":
        # The objects' addresses are far quicker to compare than the objects.
        now, before = (np.frombuffer(np.ascontiguousarray(each.array).data, np.intp) for each in (new, old))
        return np.array_equal(now, before)
    return new.equals(old)


def column_names(labels: Iterable[str]) -> list[str]:
    """Names that SQL can tell apart: a blank one is named for its place, and a repeat is numbered."""
    return unique_names([label or f"column_{place}" for place, label in enumerate(labels, 1)], 2)


def plain_table(table: pa.Table) -> pa.Table:
    """The table with names that SQL can tell apart, in types that both DuckDB and Arrow's functions take."""
    fields = [
        annotated(field.with_name(name).with_type(_plain_type(field.type)), ORDER, category_order(column))
        for field, name, column in zip(table.schema, column_names(table.column_names), table.columns, strict=True)
    ]
    columns = [_cast(column, field.type) for column, field in zip(table.columns, fields, strict=True)]
    return pa.table(columns, pa.schema(fields))


def category_order(column: pa.ChunkedArray) -> list[str]:
    """The categories of an ordered categorical of text, from the least to the greatest. Otherwise none."""
    if not (pa.types.is_dictionary(column.type) and column.type.ordered):
        return []
    values = dict.fromkeys(value for chunk in column.chunks for value in chunk.dictionary.to_pylist())
    return list(values) if all(isinstance(value, str) for value in values) else []


def from_duckdb(relation: duckdb.DuckDBPyRelation) -> pa.Table:
    """A relation's rows. DuckDB gives an ENUM as a dictionary, but does not say that it is ordered."""
    table = relation.to_arrow_table()
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            kind = pa.dictionary(field.type.index_type, field.type.value_type, ordered=True)
            table = table.set_column(place, field.with_type(kind), table[place].cast(kind))
    return table


def to_array(values: Any) -> pa.Array | pa.ChunkedArray | None:
    """Python or pandas values in the one type that holds them all exactly, if there is one."""
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return None
    return None if isinstance(getattr(array.type, "value_type", array.type), pa.ExtensionType) else array


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if pa.types.is_null(kind) or pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_decimal256(kind):
        return pa.decimal128(kind.precision, kind.scale) if kind.precision <= 38 else pa.large_string()
    if "halffloat" not in str(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type)) for field in kind])
    return pa.large_list(_plain_type(kind.value_type)) if hasattr(kind, "value_type") else pa.float32()


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        return pa.chunked_array([chunk.dictionary.cast(kind).take(chunk.indices) for chunk in column.chunks], kind)
    return column if column.type == kind else column.cast(kind)


def _is(value: object, module: str, *classes: str) -> bool:
    """isinstance, without importing a library that the user has not."""
    return any(isinstance(value, getattr(sys.modules.get(module), name, ())) for name in classes)


def _frame(value: Any) -> Any:
    """A Series as a table, and a query as its rows of now."""
    if _is(value, "pandas", "Series"):
        return value.to_frame("value" if value.name is None else value.name)
    if _is(value, "polars", "Series"):
        return value.to_frame()
    if _is(value, "duckdb", "DuckDBPyRelation"):
        return from_duckdb(value)
    return value.collect() if _is(value, "polars", "LazyFrame") else value


def _from_arrow(name: str, value: object) -> pa.Table:
    try:
        return plain_table(pa.table(value))
    except (pa.ArrowException, TypeError) as error:
        raise DataError(f"{name} cannot be read as a table: {error}") from None


def to_arrow(frame: pd.DataFrame) -> pa.Table:
    """A DataFrame's columns and any index that means something. A column that has no one type becomes text."""
    labels = [_label(label) for label in frame.columns]
    columns: list[tuple[str, Any]] = list(zip(labels, (series for _, series in frame.items()), strict=True))
    arrays, fields = [], []
    for label, values in _index_columns(frame, labels) + columns:
        array, metadata = _from_pandas(values), None
        if array is None:
            array = _as_texts(values)
            containers = any(issubclass(kind, list | dict | set) for kind in set(map(type, values)))
            metadata = _CONTAINERS if containers else None
        arrays.append(array)
        fields.append(pa.field(label, array.type, metadata=metadata))
    return plain_table(pa.table(arrays, pa.schema(fields)))


def _from_pandas(values: Any) -> pa.Array | pa.ChunkedArray | None:
    """A Series or an Index in one type, if that changes none of its values."""
    import pandas as pd

    if isinstance(values.dtype, pd.SparseDtype):
        values = pd.Series(values.array.to_dense())
    array = to_array(values)
    if array is None and isinstance(values.dtype, pd.CategoricalDtype):  # Such as the intervals of `pd.cut`.
        return to_array(values.array.rename_categories(column_names(map(as_text, values.dtype.categories))))
    if values.dtype != "object" or (array is not None and (is_string(array.type) or pa.types.is_nested(array.type))):
        return array
    # Arrow goes by the first object, and forces the others into its type.
    present = values[~np.asarray(values.isna())]
    kinds = set(map(type, present))
    if any(issubclass(kind, dt.datetime) for kind in kinds) and all(issubclass(kind, dt.date) for kind in kinds):
        alike = dt.date not in kinds and len({value.tzinfo for value in present}) == 1
        return array if alike else _as_times(values)
    numbers = array is not None and is_number(array.type) and not kinds & {bool, np.bool_}
    return array if numbers or len({kind.__name__.lower().rstrip("_") for kind in kinds}) <= 1 else None


def _as_times(values: Any) -> pa.ChunkedArray | None:
    """Dates among times, or times with different offsets, read as they would be in a file."""
    from zeus_nb.sources.files.readers import dates, patterns

    try:
        found = dates.parse(pa.chunked_array([_as_texts(values).cast(pa.string())]), None, "")
    except patterns.UnclearError:
        return None
    return found and (found.values if found.instants is None else found.instants)


def _as_texts(values: Any) -> pa.Array:
    pairs = zip(values, values.isna(), strict=True)
    return pa.array([None if null else as_text(value) for value, null in pairs], pa.large_string())


def _index_columns(frame: pd.DataFrame, labels: list[str]) -> list[tuple[str, Any]]:
    """The levels of the index that say something: not plain row numbers, nor a copy of a column."""
    columns = []
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        label = "index" if name is None else _label(name)
        if name is None and (values.dtype.kind in "iu" or values.empty) and frame.index.nlevels == 1:
            continue
        if label not in labels:
            columns.append((label, values))
        elif not values.equals(type(values)(frame.iloc[:, labels.index(label)])):
            columns.append((f"{label}_index", values))
    return columns


def _label(label: object) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return "_".join(text for part in parts if part is not None and (text := str(part).strip()))
