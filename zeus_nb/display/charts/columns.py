"""The part that each column of a result can play in a chart."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.agent.summary import is_label
from zeus_nb.core.table import decoded, is_number
from zeus_nb.core.wording import one_line
from zeus_nb.display.cells import written_columns
from zeus_nb.display.charts.chart import Values

_PERIOD = re.compile(r"(^|[\W_])(year|quarter|month|week|day|hour|decade)$", re.IGNORECASE)
# "orders_per_day" and "avg_hour" end like a period, but measure something.
_MEASURED = re.compile(
    r"(^|[\W_])(per|avg|average|mean|median|sum|total|count|min|max|n|num|number.of)([\W_]|$)", re.IGNORECASE
)
_PLACINGS = {"rank", "rnk", "rn", "position", "row_number"}
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d)?)?)?")
_EARLIEST, _LATEST = np.datetime64("0001-01-01", "ms"), np.datetime64("9999-12-31", "ms")


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    data: pa.ChunkedArray

    @property
    def label(self) -> str:
        return "count" if self.name == "count_star()" else one_line(self.name, 60)

    @cached_property
    def role(self) -> Literal["time", "measure", "category", "other"]:
        kind = self.data.type
        if pa.types.is_nested(kind) or self.data.null_count == len(self.data):
            return "other"
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or self._written_dates is not None:
            return "time"
        if not is_number(kind) or self.name.lower() in _PLACINGS:
            return "category"
        if _PERIOD.search(self.name) and not self.is_aggregate:
            return "time"
        return "category" if is_label(self.name) and not self.is_aggregate else "measure"

    @property
    def is_aggregate(self) -> bool:
        return bool(_MEASURED.search(self.name))

    @cached_property
    def values(self) -> Values:
        """Floats or datetime64, with NaN or NaT for whatever has no place on an axis."""
        if is_number(self.data.type):
            numbers = self.data.cast(pa.float64(), safe=False).to_numpy()
            return np.where(np.abs(numbers) < 1e300, numbers, np.nan)
        if self._written_dates is not None:
            return self._written_dates
        local = pc.local_timestamp(self.data) if getattr(self.data.type, "tz", None) else self.data
        moments = local.to_numpy().astype("datetime64[ms]")
        return np.where((moments >= _EARLIEST) & (moments <= _LATEST), moments, np.datetime64("NaT", "ms"))

    @cached_property
    def is_sorted(self) -> bool:
        """Whether the query seems to have ordered its rows by this column. One that never changes says nothing."""
        known = self.values[~np.isnan(self.values)]
        return bool((known[1:] >= known[:-1]).all() != (known[1:] <= known[:-1]).all())

    @cached_property
    def _written_dates(self) -> Values | None:
        """Text such as 2024-03, which is how queries often name a month."""
        first = self.data[0].as_py() if pa.types.is_string(self.data.type) else None
        if first and _ISO_DATE.fullmatch(first):
            lengths = pc.min_max(pc.utf8_length(self.data)).as_py()
            with suppress(ValueError):
                if lengths["min"] == lengths["max"]:
                    return np.asarray(self.data.to_numpy(), dtype="datetime64[ms]")
        return None


def as_calendar(times: list[Field]) -> list[Field]:
    """Columns for a year, a month and perhaps a day as one column of dates. Any others as they are."""
    parts = {field.name.lower(): field.values for field in times if pa.types.is_integer(field.data.type)}
    if len(parts) != len(times) or set(parts) not in ({"year", "month"}, {"year", "month", "day"}):
        return times
    limits = {"year": 9999, "month": 12, "day": 31}
    if not all(((values >= 1) & (values <= limits[name])).all() for name, values in parts.items()):
        return times
    months = ((parts["year"] - 1970) * 12 + parts["month"] - 1).astype(int).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + np.asarray(parts.get("day", 1) - 1).astype(int).astype("timedelta64[D]")
    return [Field(", ".join(field.name for field in times), pa.chunked_array([days]))]


def grouped(field: Field, most: int) -> tuple[Values, list[str]]:
    """The number of each row's value, in order of appearance, and the values as text unless there are over `most`."""
    column = decoded(field.data)
    numbers = np.asarray(column.combine_chunks().dictionary_encode(null_encoding="encode").indices)
    if numbers.max() >= most:
        return numbers, []
    firsts = np.unique(numbers, return_index=True)[1]
    return numbers, written_columns(pa.table({field.name: column.take(firsts)}), 30)[0]
