"""The SQL that measures a table's columns for its profile. It runs in the source, and only figures come back."""

from __future__ import annotations

import asyncio
import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from sqlglot import exp

from zeus_nb.core.roles import ColumnRole, Role, TableRoles
from zeus_nb.core.table import Table, is_string
from zeus_nb.core.text import fold
from zeus_nb.core.wording import NumberFormat
from zeus_nb.errors import CallError
from zeus_nb.planner.dialects import form, identifier
from zeus_nb.sources.base import Backend, LocalBackend

COLUMNS_A_QUERY = 100
_LISTED_VALUES = 10_000
EXACT_ROWS = 200_000
SAMPLE_ROWS = 30_000
_BINS = 16
_EPOCH = date(1970, 1, 1)
# Only marks between words, and a final stop: "A-" is not "A", nor is "1.5" "15".
_SEPARATORS = re.compile(r"\s+|(?<=[^\W\d])[-_.,'’](?=\s*[^\W\d])|[.,]\s*$")


@dataclass(frozen=True, kw_only=True)
class ColumnProfile:
    role: ColumnRole
    missing: int
    distinct: int | None = None
    low: float | None = None
    median: float | None = None
    mean: float | None = None
    high: float | None = None
    """Of the finite values. A date counts as its days since 1970."""
    not_finite: int = 0
    zeros: int = 0
    """Counted only in a price, an age or the like, where 0 may stand for unknown."""
    histogram: tuple[int, ...] = ()
    """Counts in equal steps from `low` to `high`, or to the fences where there are outliers."""
    fences: tuple[float, float] = (-math.inf, math.inf)
    outliers: tuple[int, int] = (0, 0)
    """How many values are below the first fence, and above the second."""
    values: Mapping[str, int] = field(default_factory=dict)
    """The commonest values of a column that is no number or date, with their counts."""

    def write(self, number: float) -> str:
        """One of the figures above, as a reader should see it."""
        if self.role.role is Role.TIME:
            return str(as_date(number) or "out of range")
        number = round(number) if abs(number) >= 1_000 else number
        return replace(NumberFormat.of("", [number]), commas=self.role.is_measure)(number)

    def spellings(self) -> list[list[str]]:
        """Groups of values that differ only in case, accents, spaces or punctuation, the commonest first."""
        groups = defaultdict(list)
        for value in self.values if self.role.role is Role.DIMENSION else ():
            groups[_SEPARATORS.sub("", fold(value))].append(value)
        return [group for plain, group in groups.items() if plain and len(group) > 1]


@dataclass(frozen=True)
class ProfileQueries:
    backend: Backend
    table: TableRoles
    not_finite: Collection[str] = ()
    """The columns that may hold NaN or infinity. Looking for these in every column would double the work."""

    def summary(self) -> str:
        """One query that gives a row for each column."""
        selects = []
        for place, column in enumerate(list(self.table.columns.values())[:COLUMNS_A_QUERY], 1):
            figures = self._figures(column)
            is_time, is_number = column.role is Role.TIME, column.numeric and _is_ranged(column)
            day = exp.cast(self._column(column), "DATE") if is_time else None
            selected = {
                "column": exp.convert(column.name),
                "type": exp.convert(column.column.type),
                "rows": exp.Count(this=exp.Star()),
                "missing": figures["missing"],
                "distinct": figures["distinct"] if self._compares(column) else exp.cast(exp.null(), "BIGINT"),
                "min": figures["low"] if is_number else exp.cast(exp.null(), "DOUBLE"),
                "mean": figures["mean"] if is_number and column.is_measure else exp.cast(exp.null(), "DOUBLE"),
                "max": figures["high"] if is_number else exp.cast(exp.null(), "DOUBLE"),
                "earliest": exp.Min(this=day) if day else exp.cast(exp.null(), "DATE"),
                "latest": exp.Max(this=day.copy()) if day else exp.cast(exp.null(), "DATE"),
                "place": exp.convert(place),
            }
            named = (figure.as_(name, quoted=True) for name, figure in selected.items())
            selects.append(self._select(*named).sql(self.backend.dialect))
        return "\nUNION ALL ".join(selects) + f"\nORDER BY {len(selected)}"

    async def rows(self) -> int:
        return await self._count(self._select("COUNT(*)"))

    async def columns(self, rows: int) -> tuple[ColumnProfile, ...]:
        every = list(self.table.columns.values())
        ranged = [column for column in every if _is_ranged(column)]
        found = {column.name: await self._values(column, rows) for column in every if not _is_ranged(column)}
        for start in range(0, len(ranged), COLUMNS_A_QUERY):
            found |= {one.role.name: one for one in await self._ranges(ranged[start : start + COLUMNS_A_QUERY], rows)}
        return tuple(found[column.name] for column in every)

    async def _values(self, column: ColumnRole, rows: int) -> ColumnProfile:
        """One pass over the column gives its commonest values, and the totals of them all."""
        if not self._compares(column):
            return ColumnProfile(role=column, missing=await self._count(self._select(self._figures(column)["missing"])))
        counts = self._select(self._column(column).as_("v"), "COUNT(*) AS n").group_by(self._column(column))
        # Ranking many values that nearly all tie is slow, and tells little.
        most = _LISTED_VALUES if (column.column.distinct or 0) < 3 * _LISTED_VALUES else _LISTED_VALUES // 10
        query = (
            exp.select("CAST(v AS TEXT) AS v", "n", "present", "different")
            .from_(f"(SELECT v, n FROM value_counts WHERE v IS NOT NULL ORDER BY n DESC, v LIMIT {most}) a")
            .join(
                "(SELECT SUM(n) AS present, COUNT(*) AS different FROM value_counts WHERE v IS NOT NULL) b",
                join_type="CROSS",
            )
            .order_by("2 DESC", "1")
        )
        if counted_here := await asyncio.to_thread(self._count_values_in_memory, column):
            found = await self._fetch(query, value_counts=counted_here)
        else:
            found = await self._fetch(query.with_("value_counts", counts))
        values, sizes, present, different = found.columns
        return ColumnProfile(
            role=column,
            missing=rows - int(present[0].as_py()) if len(values) else rows,
            distinct=different[0].as_py() if len(values) else 0,
            values=dict(zip(values.to_pylist(), sizes.to_pylist(), strict=True)),
        )

    async def _ranges(self, columns: Sequence[ColumnRole], rows: int) -> list[ColumnProfile]:
        """Numbers and dates. All is exact but the median and the deciles, which in a large table are a sample's."""
        counted_here = await asyncio.to_thread(self._distinct_in_memory, columns)
        wanted = [self._figures(column) for column in columns]
        for column, figures in zip(columns, wanted, strict=True):
            figures |= {"distinct": exp.convert(counted_here[column.name])} if column.name in counted_here else {}
        exact = await self._aggregate(wanted)
        odd = [one.name for one, totals in zip(columns, exact, strict=True) if not math.isfinite(totals["mean"] or 0)]
        if odd and not self.not_finite:
            return await replace(self, not_finite=odd)._ranges(columns, rows)
        points = {"first": 0.1, "median": 0.5, "last": 0.9}
        deciles = await self._aggregate(
            [{name: self._percentile(column, point) for name, point in points.items()} for column in columns],
            share=SAMPLE_ROWS / rows if rows > EXACT_ROWS else None,
        )
        profiles = []
        for column, totals, spread in zip(columns, exact, deciles, strict=True):
            found = ColumnProfile(role=column, median=spread["median"], **totals)
            if column.role is not Role.ID and found.low != found.high:
                found = await self._with_histogram(found, _fences(spread["first"], spread["last"]))
            profiles.append(found)
        return profiles

    async def duplicates(self, columns: Sequence[ColumnProfile], rows: int) -> int | None:
        telling = max(columns, key=lambda column: column.distinct or 0)
        if telling.distinct == rows:
            return 0
        if any(column.distinct is None for column in columns):
            return None
        every = [self._column(column.role) for column in columns]
        groups = self._select("COUNT(*) AS n").group_by(*every).having("COUNT(*) > 1")
        if (telling.distinct or 0) > rows / 2:  # Then few rows need to be compared whole.
            key = self._column(telling.role)
            repeated = self._select(key).group_by(key).having("COUNT(*) > 1")
            groups = groups.where(
                key.isin(query=repeated).or_(key.is_(exp.null())) if telling.missing else key.isin(query=repeated)
            )
        return await self._count(exp.select("SUM(n - 1)").from_(groups.subquery("repeated")))

    def _select(self, *selected: exp.Expr | str) -> exp.Select:
        return exp.select(*selected).from_(exp.Table(this=identifier(self.table.name, self.backend.dialect)))

    async def _count(self, query: exp.Select) -> int:
        return int((await self._fetch(query))[0][0].as_py() or 0)

    async def _with_histogram(self, column: ColumnProfile, fences: tuple[float, float]) -> ColumnProfile:
        assert column.low is not None
        assert column.high is not None
        low, high = max(column.low, fences[0]), min(column.high, fences[1])
        step = (high - low) / (_BINS - 1e-6) or 1
        if column.role.role is Role.TIME or "INT" in column.role.column.type.upper():
            # Otherwise some steps would hold more whole numbers than others.
            step = math.ceil((high - low + 1) / _BINS)
        last = math.floor((high - low) / step + 1e-9)
        place = f"FLOOR((v - ({low:.17e})) * {1 / step:.17e} + 1e-9)"
        if low > column.low:
            place = f"CASE WHEN v < {low:.17e} THEN -1 ELSE {place} END"
        if high < column.high:
            place = f"CASE WHEN v > {high:.17e} THEN {_BINS} ELSE {place} END"
        numbers = self._select(self._number(column.role).as_("v")).subquery("numbers")
        query = exp.select(place, "COUNT(*)").from_(numbers).group_by("1")
        counts = dict(zip(*(part.to_pylist() for part in (await self._fetch(query)).columns), strict=True))
        return replace(
            column,
            histogram=tuple(counts.get(place, 0) for place in range(last + 1)),
            fences=fences,
            outliers=(counts.get(-1, 0), counts.get(_BINS, 0)),
        )

    def _distinct_in_memory(self, columns: Sequence[ColumnRole]) -> dict[str, int]:
        """Sorting counts a million different numbers six times as fast as DuckDB's hash table does."""
        counts = {}
        for column in (column for column in columns if column.name not in self.not_finite):
            values = self._in_memory(column)
            if values is not None and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
                ordered = np.sort(values.drop_null().to_numpy())
                counts[column.name] = int(np.count_nonzero(ordered[1:] != ordered[:-1])) + bool(len(ordered))
        return counts

    def _count_values_in_memory(self, column: ColumnRole) -> Table | None:
        """Arrow counts text that has few values in less time than DuckDB takes to read it."""
        values = self._in_memory(column)
        if values is None or not is_string(values.type) or (column.column.distinct or 0) > _LISTED_VALUES:
            return None
        return Table(pa.Table.from_struct_array(values.value_counts()).rename_columns(["v", "n"]))

    def _in_memory(self, column: ColumnRole) -> pa.ChunkedArray | None:
        data = self.backend.relations[self.table.name] if isinstance(self.backend, LocalBackend) else None
        return data[column.name] if isinstance(data, pa.Table) else None

    def _figures(self, column: ColumnRole) -> dict[str, exp.Expr]:
        value, number = self._column(column), self._number(column)
        figures: dict[str, exp.Expr] = {
            "missing": exp.Count(this=exp.Star()) - exp.Count(this=value.copy()),
            "distinct": exp.Count(this=exp.Distinct(expressions=[value.copy()])),
            "low": exp.Min(this=number.copy()),
            "mean": exp.Avg(this=number.copy()),
            "high": exp.Max(this=number.copy()),
        }
        if column.name in self.not_finite:
            figures["not_finite"] = exp.Count(this=value) - exp.Count(this=number.copy())
        if column.role is Role.LEVEL and not column.has_few_values:
            figures["zeros"] = exp.Count(this=exp.case().when(number.eq(0), "1"))
        return figures

    def _number(self, column: ColumnRole) -> exp.Expr:
        """A column's value as a double, which is null for NaN and infinity."""
        value, dialect = self._column(column), self.backend.dialect
        if column.role is Role.TIME:
            return exp.cast(form("days between", dialect, exp.convert(str(_EPOCH)), value), "DOUBLE")
        number = exp.cast(value, "DOUBLE")
        finite = exp.Abs(this=number.copy()) < exp.Literal.number("1e300")
        return exp.case().when(finite, number) if column.name in self.not_finite else number

    def _percentile(self, column: ColumnRole, point: float) -> exp.Expr:
        return form("percentile", self.backend.dialect, self._number(column), exp.convert(point))

    def _column(self, column: ColumnRole) -> exp.Expr:
        return exp.Column(this=identifier(column.name, self.backend.dialect))

    def _compares(self, column: ColumnRole) -> bool:
        """Only DuckDB can group by every type, such as JSON and maps."""
        return column.role is not Role.OTHER or self.backend.dialect == "duckdb"

    async def _aggregate(
        self, wanted: Sequence[Mapping[str, exp.Expr]], share: float | None = None
    ) -> list[dict[str, Any]]:
        """The figures of many columns in one pass, over all rows or a random share of them."""
        every = (figure for figures in wanted for figure in figures.values())
        query = self._select(*(figure.as_(f"c{place}", copy=False) for place, figure in enumerate(every)))
        found = iter((await self._fetch(query.where(exp.Rand() < share, copy=False) if share else query)).columns)
        return [{name: next(found)[0].as_py() for name in figures} for figures in wanted]

    async def _fetch(self, query: exp.Select, **results: Table) -> pa.Table:
        table = await self.backend.query(query.sql(self.backend.dialect, copy=False), results)
        if table.cut:
            raise CallError(f"The profile could not be finished. {table.cut[0]}")
        return table.data


def _is_ranged(column: ColumnRole) -> bool:
    return not column.cast and column.role is not Role.FLAG and (column.numeric or column.role is Role.TIME)


def _fences(first: float | None, last: float | None) -> tuple[float, float]:
    """An outlier is beyond the first or last decile by twice the gap between them. The fences are round numbers."""
    if first is None or last is None:
        return -math.inf, math.inf
    if first == last:
        return first, last
    digits = -math.floor(math.log10(last - first) - 0.3)
    return round(first - 2 * (last - first), digits), round(last + 2 * (last - first), digits)


def as_date(days: float | None) -> date | None:
    in_range = days is not None and (date.min - _EPOCH).days <= days <= (date.max - _EPOCH).days
    return _EPOCH + timedelta(days=math.floor(days or 0)) if in_range else None
