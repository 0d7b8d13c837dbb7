"""A result's columns as a chart sees them: times, categories and measures, each with its own order."""

import calendar
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.table import ORDER, annotation, decoded, is_number, is_string, python_values
from zeus_nb.core.wording import NumberFormat, column_label, has_word, is_label
from zeus_nb.display.cells import FORMAT_SAMPLE, written_columns
from zeus_nb.display.charts.chart import Grain, Scale, Values

_PERIOD = re.compile(r"(^|[\W_])(year|yr|quarter|month|week|day|hour|decade|period)$", re.IGNORECASE)
# "orders_per_day" and "avg_hour" end like a period, but measure something.
_AGGREGATES = "per|avg|average|mean|median|sum|total|count|min|max|n|num|number.of"
_AVERAGED = "per|avg|average|mean|median|min|max|rate|ratio|margin|pct|percent|growth|price|age|score|rating"
_RELATIVE = "last|this|prev|previous|prior|next|current|over|on"
_PLACINGS = {"rank", "rnk", "rn", "position", "row_number"}
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d)?)?)?")
_EARLIEST, _LATEST = np.datetime64("0001-01-01", "ms"), np.datetime64("9999-12-31", "ms")
_GRAINS = (Grain("Y", 1, "%Y"), Grain("M", 3, "Q%q %Y"), Grain("M", 1, "%b %Y"), Grain("D", 1, "%b %d, %Y"))
_INSTANT = Grain("s", 1, "%b %d, %Y %H:%M:%S")
_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_MONTH_NUMBERS, _DAY_NUMBERS = (
    {name[:end]: number for number, name in enumerate(names.split()) for end in (3, 4, None)}
    for names in (_MONTHS, _DAYS)
)
_QUARTER_NUMBERS = {f"q{number + 1}": number for number in range(4)}
_NAMED_PERIODS = 2000
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60}


@dataclass(frozen=True, eq=False)
class Groups:
    """A column's different values, numbered from 0."""

    codes: Values
    """The number of each row's value."""
    firsts: Values
    """A row that holds each value."""

    def __len__(self) -> int:
        return len(self.firsts)

    def reordered(self, order: Values) -> "Groups":
        """Only the groups in `order`, numbered anew. The rows of the others get -1."""
        numbers = np.full(len(self) + 1, -1)
        numbers[order] = np.arange(len(order))
        return Groups(numbers[self.codes], self.firsts[order])


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    data: pa.ChunkedArray
    unit: str = ""
    """What a column of durations has been converted to."""

    @property
    def label(self) -> str:
        return column_label(self.name) + (f" ({self.unit})" if self.unit else "")

    @cached_property
    def role(self) -> Literal["time", "measure", "category", "other"]:
        kind = self.data.type
        if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType) or self.data.null_count == len(self.data):
            return "other"
        if self._dates is not None or self._places_in_cycle is not None:
            return "time"
        if _PERIOD.search(self.name) and not self.is_aggregate:
            # `last_year` and `sales_this_month` hold amounts.
            return "measure" if self.is_number and has_word(self.name, _RELATIVE) else "time"
        if not self.is_number or self.name.lower() in _PLACINGS:
            return "category"
        return "category" if is_label(self.name) and not self.is_aggregate else "measure"

    @property
    def is_number(self) -> bool:
        return is_number(self.data.type)

    @property
    def is_continuous(self) -> bool:
        """Whether it has `values`."""
        return self.is_number or self._dates is not None

    @property
    def is_aggregate(self) -> bool:
        return has_word(self.name, _AGGREGATES)

    @property
    def adds_up(self) -> bool:
        return not has_word(self.name, _AVERAGED) or has_word(self.name, "total|sum")

    @cached_property
    def values(self) -> Values:
        """Floats or datetime64, with NaN or NaT for whatever has no place on an axis."""
        if self._dates is not None:
            return self._dates
        numbers = self.data.cast(pa.float64(), safe=False).to_numpy()
        return np.where(np.abs(numbers) < 1e290, numbers, np.nan)

    @cached_property
    def scale(self) -> Scale:
        if self._dates is None:
            numbers = NumberFormat.of(self.name, self.data[:FORMAT_SAMPLE].to_pylist())
            return Scale(label=self.label, numbers=numbers)
        known = self._dates[~np.isnan(self._dates)]
        fitting = (grain for grain in _GRAINS if _on_grain(known[:50], grain) and _on_grain(known, grain))
        # January and April alone are more likely two months than two quarters.
        quarters = len(np.unique(known[:_NAMED_PERIODS])) > 2 or has_word(self.name, "quarter")
        return Scale(label=self.label, grain=next((one for one in fitting if one.step == 1 or quarters), _INSTANT))

    @cached_property
    def is_sorted(self) -> bool:
        """Whether the query seems to have ordered its rows by this column. One that never changes says nothing."""
        known = self.values[~np.isnan(self.values)] if self.is_continuous else self.groups.codes
        return bool((known[1:] >= known[:-1]).all() != (known[1:] <= known[:-1]).all())

    @cached_property
    def is_rising(self) -> bool:
        """Whether each value is above the last, which shows at little cost that none repeats."""
        return self.is_continuous and bool((self.values[1:] > self.values[:-1]).all())

    @cached_property
    def groups_as_given(self) -> Groups:
        """Its values in the order in which the rows first have them."""
        codes = np.asarray(decoded(self.data).combine_chunks().dictionary_encode(null_encoding="encode").indices)
        return Groups(codes, np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)))

    @cached_property
    def groups(self) -> Groups:
        """Its values in their own order, if they have one."""
        given = self.groups_as_given
        return given if self._places is None else given.reordered(np.argsort(self._places, kind="stable"))

    @property
    def has_order(self) -> bool:
        return self._places is not None

    @property
    def is_unbroken(self) -> bool:
        """Whether its periods follow one another with none left out, unlike the five best months."""
        if self._places is None:
            return False
        grain = self.scale.grain if self._dates is not None else None
        places = self._places[~np.isnan(self._places)]
        steps = np.diff(np.sort(places.astype(f"datetime64[{grain.unit}]") if grain else places).astype(float))
        return bool((steps == (grain.step if grain else 1)).all())

    def names(self, rows: Values) -> list[str]:
        """The values of a few rows, as a reader would write them."""
        if self._dates is not None and (grain := self.scale.grain):
            return [grain.write(moment) if moment else "–" for moment in self._dates[rows].tolist()]
        if self.is_month_number:
            return [calendar.month_abbr[int(number)] for number in self.values[rows]]
        return written_columns(pa.table({self.name: self.data.take(rows)}), 200)[0]

    @property
    def is_month_number(self) -> bool:
        named = self.name.lower().endswith("month") and self.is_number and self.role == "time"
        return named and bool(np.isin(self.values, range(1, 13)).all())

    @cached_property
    def _places(self) -> Values | None:
        """What orders each of `groups_as_given`: a date, a number, an enum's own order or a place in the calendar."""
        firsts = self.groups_as_given.firsts
        if self.is_continuous:
            return np.asarray(self.values[firsts])
        if pa.types.is_dictionary(self.data.type) and self.data.type.ordered:
            return np.asarray(self.data.combine_chunks().indices.take(firsts).to_numpy(zero_copy_only=False), float)
        if self._places_in_cycle is not None or self.role != "time":
            return self._places_in_cycle
        # Such as FY9 and FY10, or 2024-W05: the numbers in them give the order.
        numbers = [list(map(int, re.findall(r"\d{1,9}", text))) for text in self.texts]
        keys = [sorted(parts, key=lambda part: part < 1000) for parts in numbers]
        return np.argsort(sorted(range(len(keys)), key=keys.__getitem__)).astype(float) if keys and all(keys) else None

    @cached_property
    def texts(self) -> list[str]:
        """The different values of a column of text in lower case, unless they are too many to be periods."""
        if not is_string(decoded(self.data[:1]).type) or len(self.groups_as_given) > _NAMED_PERIODS:
            return []
        return [(text or "").strip().lower() for text in self.data.take(self.groups_as_given.firsts).to_pylist()]

    @cached_property
    def _places_in_cycle(self) -> Values | None:
        """For the names of months, weekdays or quarters. A year that the query starts in April keeps that start."""
        for numbers in (_MONTH_NUMBERS, _DAY_NUMBERS, _QUARTER_NUMBERS):
            if any(self.texts) and all(text in numbers for text in self.texts if text):
                places = np.array([numbers.get(text, np.nan) for text in self.texts], float)
                following = (np.diff(places) % (max(numbers.values()) + 1) == 1).all()
                return np.arange(len(places), dtype=float) if following else places
        return None

    @cached_property
    def _dates(self) -> Values | None:
        """Dates and times, and text such as 2024-03, Mar 2024 or 2024 Q1."""
        if pa.types.is_timestamp(self.data.type) or pa.types.is_date(self.data.type):
            local = pc.local_timestamp(self.data) if getattr(self.data.type, "tz", None) else self.data
            moments = local.to_numpy().astype("datetime64[ms]")
            return np.where((moments >= _EARLIEST) & (moments <= _LATEST), moments, np.datetime64("NaT", "ms"))
        first = self.data.drop_null()[:1].to_pylist() if is_string(self.data.type) else []
        with suppress(ValueError):
            if first and _ISO_DATE.fullmatch(first[0]) and len(pc.unique(pc.utf8_length(self.data)).drop_null()) == 1:
                return np.asarray(self.data.to_numpy(), dtype="datetime64[ms]")
            if first and _month_of(first[0].lower()) and self.texts:
                months = np.array(list(map(_month_of, self.texts)), dtype="datetime64[M]")
                return np.asarray(months.astype("datetime64[ms]")[self.groups_as_given.codes])
        return None


def fields_of(data: pa.Table) -> list[Field]:
    """Each column. Categories that have an order become an ordered dictionary, and durations become numbers."""
    fields = []
    for described, column in zip(data.schema, data.columns, strict=True):
        if is_string(column.type) and (order := annotation(described, ORDER)):
            places = pc.index_in(column, pa.array(order, column.type)).combine_chunks()
            if places.null_count == column.null_count:
                column = pa.chunked_array([pa.DictionaryArray.from_arrays(places, order, ordered=True)])
        timed = pa.types.is_duration(column.type) or pa.types.is_interval(column.type)
        fields.append(_in_one_unit(described.name, column) if timed else Field(described.name, column))
    return fields


def _in_one_unit(name: str, column: pa.ChunkedArray) -> Field:
    """Durations in the largest unit that suits them. Months have no fixed length, so they stay as they are."""
    spans = python_values(column)
    if any(isinstance(span, str) for span in spans):
        return Field(name, column)
    seconds = np.array([span.total_seconds() if isinstance(span, timedelta) else np.nan for span in spans], float)
    longest = np.nan_to_num(np.abs(seconds)).max(initial=0)
    unit = next((unit for unit, size in _SECONDS.items() if longest >= 2 * size), "seconds")
    return Field(name, pa.chunked_array([seconds / _SECONDS.get(unit, 1)]), unit)


def _month_of(text: str) -> str:
    """Text such as "mar 2024" or "2024-q1" as numpy reads a month. Raises ValueError for other text."""
    if not text:
        return "NaT"
    year, name = sorted(re.findall(r"[a-z]+\d?\b|\d{4}", text))
    month = 3 * _QUARTER_NUMBERS[name] if name in _QUARTER_NUMBERS else _MONTH_NUMBERS.get(name)
    if month is None or not year.isdigit() or len(text) > len(year + name) + 2:
        raise ValueError(text)
    return f"{year}-{month + 1:02}"


def _on_grain(moments: Values, grain: Grain) -> bool:
    periods = moments.astype(f"datetime64[{grain.unit}]")
    return bool((periods == moments).all() and not (periods.astype(int) % grain.step).any())


def joined_calendar(times: list[Field]) -> Field | None:
    """Columns for a year, a month or a quarter, and perhaps a day, as one column of dates."""
    parts = {found[2].lower(): field for field in times if (found := _PERIOD.search(field.name))}
    shapes = ({"year", "month"}, {"year", "quarter"}, {"year", "month", "day"})
    if len(parts) != len(times) or set(parts) not in shapes:
        return None
    limits = {"year": 9999, "quarter": 4, "month": 12, "day": 31}
    numbers = {name: _part_numbers(field) for name, field in parts.items()}
    if not all(((values >= 1) & (values <= limits[name])).all() for name, values in numbers.items()):
        return None
    month = numbers["month"] - 1 if "month" in parts else 3 * (numbers["quarter"] - 1)
    months = ((numbers["year"] - 1970) * 12 + month).astype(int).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + np.asarray(numbers.get("day", 1) - 1).astype(int).astype("timedelta64[D]")
    finest = next(parts[name] for name in ("day", "month", "quarter") if name in parts)
    return Field(finest.name, pa.chunked_array([days]))


def _part_numbers(field: Field) -> Values:
    if field.is_number:
        return field.values
    known = _MONTH_NUMBERS | _QUARTER_NUMBERS
    numbers = [known.get(text, np.nan) + 1 for text in field.texts]
    return np.array(numbers)[field.groups_as_given.codes] if numbers else np.array([np.nan])


def combinations(*fields: Field) -> int:
    """How many different rows these columns make together."""
    if any(field.is_rising for field in fields):
        return len(fields[0].data)
    if len(fields) == 1:
        return len(fields[0].groups_as_given)
    codes = np.zeros(len(fields[0].data), np.int64)
    for field in fields:
        codes = codes * len(field.groups_as_given) + field.groups_as_given.codes
    return len(pc.unique(pa.array(codes)))
