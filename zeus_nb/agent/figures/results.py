"""Reads a result as values, each with its measure (from its column) and its tags (from its row, column and query)."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.agent.figures.limits import final_limit
from zeus_nb.agent.figures.numerals import MONTHS, Numeral, find_numerals
from zeus_nb.agent.figures.tags import RowTag, Tags, period, period_of_cell
from zeus_nb.agent.figures.values import FILLERS, ColumnQuantity, Value, measure_words
from zeus_nb.core.names import words
from zeus_nb.core.table import Table, decoded, is_number, is_string, python_rows
from zeus_nb.core.wording import encodable

_WHOLE_ROWS = 400
_EDGE_ROWS = 20
_MOST_NAMED_ROWS = 2_000
_MOST_ITEMS = 200
_MOST_CHARACTERS = 400
# Each search for a figure reads all of a long result. Figures that would take it past this many cells are not sought.
_MOST_CELLS_SEARCHED = 500_000_000
# A hit in a long result is put down to chance when more than two of the 40 figures next to it would be found as well.
_NEIGHBOURS, _MOST_NEIGHBOURS_FOUND = 20, 2


_EARLIER = measure_words("prev previous prior before old py ly lag baseline")
_LATER = measure_words("cur curr current this latest after cy ty")
_COLUMN_SCALES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "mm": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
_PERIOD_COLUMNS = {
    "year": "year",
    "yr": "year",
    "month": "month",
    "mo": "month",
    "quarter": "quarter",
    "qtr": "quarter",
}
_PERIOD_RANGES = {"year": range(1900, 2100), "month": range(1, 13), "quarter": range(1, 5)}
_FULL_MONTHS = [f"{date(2000, month, 1):%B}".lower() for month in range(1, 13)]
_YEAR = re.compile(r"(?<![\d.])(?<!< ')(?<!< date ')((?:19|20)\d\d)(?!\d)", re.IGNORECASE)
_PART_EQUALS = re.compile(r"\b(month|quarter)\b(?:\([^()]*\)| from [^()]*\))?\s*=\s*(\d\d?)\b", re.IGNORECASE)
_EQUALS = re.compile(r"""("[^"]+"|\w+)\s*=\s*'((?:[^']|'')*)'""")


class ResultValues:
    """The values of one table. Of a long table, only those of the rows that the text could be about."""

    def __init__(self, name: str, table: Table, text: str, numerals: Sequence[Numeral]) -> None:
        self.name, self.table = name, table
        # A query that selects a constant could vouch for whatever was typed into it.
        self.query = "" if table.constants else table.query or ""
        read = [n for n, column in enumerate(table.data.column_names) if column not in table.constants]
        self.data = table.data.select(read)
        self.whole = len(table) <= _WHOLE_ROWS
        self.limited = bool(final_limit(table))
        rows = table.data if self.whole else _take(table.data, _telling_rows(self.data, text, numerals))
        self._columns = list(zip(table.data.column_names, zip(*python_rows(rows), strict=True), strict=False))
        keys = [tags for column, cells in self._columns if (tags := self._key_tags(column, cells))]
        self._row_tags: list[Tags] = [frozenset().union(*row) for row in zip(*keys, strict=True)]
        self._row_tags = self._row_tags or [frozenset()] * len(rows)
        self.row_tags: Tags = frozenset().union(*self._row_tags)
        self.filters = self._filters()

    @cached_property
    def cells(self) -> list[Value]:
        stepped = any(_EARLIER.intersection(words(name)) for name, _ in self._columns)
        read = [(name, cells) for name, cells in self._columns if name not in self.table.constants]
        return [value for name, cells in read for value in self._values(name, cells, stepped)]

    @cached_property
    def texts(self) -> set[str]:
        read = (cells for name, cells in self._columns if name not in self.table.constants)
        return {cell[:_MOST_CHARACTERS] for cells in read for cell in _leaves(cells) if isinstance(cell, str)}

    def has_period(self, periods: Sequence[Tags]) -> bool:
        return any(tags <= row for tags in periods for row in self._row_tags)

    def contradicts(self, label: Tags, periods: Sequence[Tags]) -> bool:
        """Whether the one row with a label has a date or a year, and it is none of these."""
        rows = [row for row in self._row_tags if row & label]
        dimensions = {tag.dimension for tags in periods for tag in tags}
        is_dated = len(rows) == 1 and dimensions <= {tag.dimension for tag in rows[0]} and len(self._row_tags) > 1
        return is_dated and not any(tags <= rows[0] for tags in periods)

    @cached_property
    def totals_of_all_rows(self) -> list[Value]:
        """The sum and the average of each column of a long table, most of whose rows are not among `cells`."""
        measures = {cell.measure.name: cell.measure for cell in self.cells}
        totals = [
            Value(work_out(_floats(column)).as_py(), measures[name], self.filters, self.name, operation)
            for name, column in zip(self.data.column_names, self.data.columns, strict=True)
            if is_number(column.type) and name in measures
            for operation, work_out in (("sum", pc.sum), ("average", pc.mean))
        ]
        return [total for total in totals if math.isfinite(total.number)]

    def _values(self, name: str, cells: Sequence[object], stepped: bool) -> Iterator[Value]:
        numbers = [(row, number) for row, cell in enumerate(cells) for number in _numbers(cell)]
        if not numbers or _period_column(name, cells):
            return
        sql = _select_item(self.table.query or "", name)
        rest, tags = _column_tags(name, sql)
        if stepped and not tags:
            rest, tags = rest - _EARLIER - _LATER, period(step=0 if rest & _EARLIER else 1)
        measure = ColumnQuantity.read(name, rest, sql, [float(number) for _, number in numbers])
        tags |= {tag for tag in self.filters if all(tag.dimension != own.dimension for own in tags)}
        factors = [1.0, *(_COLUMN_SCALES[word] for word in words(name)[1:] if word in _COLUMN_SCALES)]
        for factor in factors:
            scaled = measure if factor == 1 else replace(measure, key=measure.key | {"scaled"})
            for row, number in numbers:
                exact = Decimal(str(number)) if abs(float(number)) > 1e14 and factor == 1 else None
                yield Value(float(number) * factor, scaled, self._row_tags[row] | tags, self.name, exact=exact)

    def _key_tags(self, name: str, cells: Sequence[object]) -> list[Tags]:
        """The tags that a column gives to each row, if it holds labels or periods."""
        if dimension := _period_column(name, cells):
            return [period(**{dimension: None if cell is None else int(str(cell).split(".")[0])}) for cell in cells]
        periods = {cell: period_of_cell(cell) for cell in {cell for cell in cells if isinstance(cell, str | date)}}
        if periods and all(periods.values()):
            periods = _at_their_grain(periods, name)
            return [periods.get(cell, frozenset()) for cell in cells]  # type: ignore[call-overload]
        dimension = f"[{name.casefold()}]"
        if periods:
            labels = (cell[:_MOST_CHARACTERS] if isinstance(cell, str) else "(none)" for cell in cells)
            return [frozenset([RowTag(dimension, label)]) for label in labels]
        is_first = name == self._columns[0][0] and len(self._columns) > 1 and len(cells) > 1
        is_flag = all(isinstance(cell, bool) for cell in cells)
        if is_flag or (is_first and all(isinstance(cell, int | float | Decimal) for cell in cells)):
            return [
                frozenset([RowTag(dimension, " ".join([*((name,) if is_flag else words(name)[-1:]), str(cell)]))])
                for cell in cells
            ]
        return []

    def _filters(self) -> Tags:
        """What the query's WHERE says of every row: one year, or one label of a column."""
        where = " ".join(re.findall(r"(?<!\()\bwhere\b(.*?)(?=\bgroup by\b|\bselect\b|$)", self.query, re.I | re.S))
        found = {RowTag(f"[{name.strip(chr(34)).casefold()}]", label) for name, label in _EQUALS.findall(where)}
        found = {tag for one in found for tag in period_of_cell(one.value) or [one]}
        found |= {RowTag(part.lower(), int(number)) for part, number in _PART_EQUALS.findall(where)}
        if not re.search(r"!=|<>|\bnot\b", where, re.I) and ("<" in where) == (">" in where):
            found |= {RowTag("year", int(year)) for year in _YEAR.findall(where)}
        dimensions = [tag.dimension for tag in found] + [tag.dimension for tag in self.row_tags]
        return frozenset(tag for tag in found if dimensions.count(tag.dimension) == 1)


def _period_column(name: str, cells: Sequence[object]) -> str | None:
    """Whether a column of whole numbers holds years, months or quarters."""
    known = [cell for cell in cells if cell is not None]
    if not known or not all(type(cell) in (int, float, Decimal) for cell in known):
        return None
    named = _PERIOD_COLUMNS.get("".join(words(name)[-1:])) or {"y": "year", "m": "month", "q": "quarter"}.get(name)
    dimension = named or ("year" if {"year", "yr", "built", "founded", "cohort"} & set(words(name)) else None)
    fits = dimension and all(cell in _PERIOD_RANGES[dimension] for cell in known)
    return dimension if fits and not {"per", "avg"} & set(words(name)) else None


def _at_their_grain(periods: dict[str | date, Tags], name: str) -> dict[str | date, Tags]:
    """Dates that are all the first of a month stand for months, and likewise for quarters and years."""
    parts = [dict(tags) for tags in periods.values()]
    named = {_PERIOD_COLUMNS.get(word) for word in words(name)} - {None}
    if any(part.get("day") != 1 for part in parts) or (len(parts) == 1 and not named):
        return periods
    months = {int(part["month"]) for part in parts}
    seeming = "year" if months == {1} else "quarter" if months <= {1, 4, 7, 10} else "month"
    grain = next((name for name in ("month", "quarter") if name in named), seeming)
    return {cell: _coarse(int(p["year"]), int(p["month"]), grain) for cell, p in zip(periods, parts, strict=True)}


def _coarse(year: int, month: int, grain: str) -> Tags:
    return period(
        year=year, month=month if grain == "month" else None, quarter=(month + 2) // 3 if grain == "quarter" else None
    )


def _column_tags(name: str, sql: str) -> tuple[frozenset[str], Tags]:
    """The words of a column's name that are no period, and the period that it or its SQL gives."""
    rest: set[str] = set()
    tags: set[RowTag] = set()
    for word in words(re.sub(r"(?<=[a-zA-Z]{2})(?=\d)|(?<=[a-zA-Z])(?=\d{4})", "_", name)):
        if re.fullmatch(r"(19|20)\d\d|[qh][1-4]", word):
            tags |= period_of_cell(word.upper())
        elif word in MONTHS or word in _FULL_MONTHS:
            tags.add(RowTag("month", MONTHS.index(word[:3]) + 1))
        elif re.fullmatch(r"[a-z]?\d\d", word) and (f"20{word[-2:]}" in sql or (tags and word.isdigit())):
            tags.add(RowTag("year", 2000 + int(word[-2:])))
        else:
            rest |= measure_words(word)
    tags |= {RowTag("year", int(year)) for year in _YEAR.findall(sql)}
    if not rest - FILLERS:  # As in `sum(profit) filter (...) as y2020`.
        rest |= measure_words(" ".join(re.findall(r"""(?:sum\(|then )\s*"?(?!case)([a-z]\w*)""", sql, re.I)))
    dimensions = [tag.dimension for tag in tags]
    return frozenset(rest), frozenset(tag for tag in tags if dimensions.count(tag.dimension) == 1)


def _select_item(query: str, name: str) -> str:
    """The SQL that is given this name with AS, or nothing."""
    alias = re.search(rf"""\bas\s+["`]?{re.escape(name)}(?!\w)""", query, re.IGNORECASE)
    before, depth = query[: alias.start()] if alias else "", 0
    for mark in reversed(list(re.finditer(r"[(),]|\bselect\b", before, re.IGNORECASE))):
        depth += {")": 1, "(": -1}.get(mark[0], 0)
        if depth <= 0 and mark[0] != "(":
            return before[mark.end() :]
    return ""


def _leaves(cells: Sequence[object]) -> Iterator[object]:
    for cell in cells:
        if isinstance(cell, dict):
            yield from _leaves(list(cell.values()))
        elif isinstance(cell, list | tuple) and not isinstance(cell, pa.MonthDayNano):
            yield from _leaves(cell[:_MOST_ITEMS])
        else:
            yield cell


def _numbers(cell: object) -> Iterator[int | float | Decimal]:
    """The numbers in a cell of any type. A length of time gives one in each unit, and its parts."""
    for leaf in _leaves([cell]):
        if isinstance(leaf, int | float | Decimal):
            if not isinstance(leaf, bool) and math.isfinite(leaf):
                yield leaf
        elif isinstance(leaf, pa.MonthDayNano):
            yield from (leaf.months, *divmod(leaf.months, 12)) if leaf.months else ()
            yield from _durations(leaf.days * 86_400 + leaf.nanoseconds / 1e9)
        elif isinstance(leaf, timedelta):
            yield from _durations(leaf.total_seconds())
        elif isinstance(leaf, str) and re.fullmatch(r"[-$€£]*\d[\d,.]{0,30}%?", leaf):
            yield from ((n.sign or 1) * n.roundings[0].value for n in find_numerals(leaf) if n.roundings)


def _durations(seconds: float) -> list[float]:
    parts = [seconds // 86_400, seconds % 86_400 // 3_600, seconds % 3_600 // 60, seconds % 60]
    return [seconds, seconds / 60, seconds / 3_600, seconds / 86_400, *filter(None, parts)]


def _telling_rows(data: pa.Table, text: str, numerals: Sequence[Numeral]) -> list[int]:
    """The first and last rows, those with a column's extremes, and those that the text picks out.

    It does so by a label, by a figure that few others come near, or by two figures of one row.
    """
    rows = {*range(_EDGE_ROWS), *range(len(data) - _EDGE_ROWS, len(data))}
    affordable = max(_MOST_CELLS_SEARCHED // (len(data) * max(data.num_columns, 1)), 3)
    ranges = {span for numeral in numerals[:affordable] for span in _ranges(numeral)}
    hits: dict[int, set[tuple[float, float]]] = defaultdict(set)
    phrases = pa.array(_phrases(text), pa.string())
    days = [day for numeral in numerals for day in numeral.days]
    for column in map(decoded, data.columns):
        if is_number(column.type):
            numbers = _floats(column)
            least, greatest = pc.min_max(numbers).values()
            rows.update(pc.index(numbers, end).as_py() for end in (least, greatest))
            for low, high in ranges if least.is_valid else ():
                found, is_rare = (
                    _rows_between(numbers, low, high)
                    if low <= greatest.as_py() and high >= least.as_py()
                    else ([], False)
                )
                rows.update(found if is_rare else ())
                for row in found:
                    hits[row].add((low, high))
        elif is_string(column.type):
            rows.update(_few(pc.is_in(column, phrases)))
        elif pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
            rows.update(pc.index(column, end).as_py() for end in pc.min_max(column).values())
            for _, month, day in days[:10]:
                rows.update(_few(pc.and_(pc.equal(pc.month(column), month), pc.equal(pc.day(column), day))))
    rows.update(row for row, figures in hits.items() if len(figures) > 1)
    return sorted(row for row in rows if row >= 0)


def _ranges(numeral: Numeral) -> Iterator[tuple[float, float]]:
    for rounding in numeral.roundings:
        for scale in (1, 0.01) if numeral.unit == "percent" else (1,):
            low, high = float(rounding.low) * scale, float(rounding.high) * scale
            yield (-high, -low) if numeral.sign < 0 else (low, high)


def _rows_between(column: pa.ChunkedArray, low: float, high: float) -> tuple[list[int], bool]:
    """The rows with a value in a range, if they are few, and whether the ranges next to it are nearly all empty."""
    step = (high - low) or 1.0
    near = pc.indices_nonzero(
        pc.and_(pc.greater(column, low - _NEIGHBOURS * step), pc.less(column, high + _NEIGHBOURS * step))
    )
    if not len(near):
        return [], False
    places = pc.floor(pc.divide(pc.subtract(column.take(near), low), step)).combine_chunks()
    rows = near.filter(pc.equal(places, 0))
    is_rare = len(pc.unique(places)) - 1 <= _MOST_NEIGHBOURS_FOUND
    return rows[:_EDGE_ROWS].to_pylist() if is_rare or len(rows) <= _EDGE_ROWS else [], is_rare


def _few(matches: pa.ChunkedArray) -> list[int]:
    """The rows that match, unless they are so many that the match picks out nothing."""
    rows = pc.indices_nonzero(matches)
    return list(rows.to_pylist()) if len(rows) <= _MOST_NAMED_ROWS else []


def _floats(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.float64(), safe=False)


def _take(data: pa.Table, rows: Sequence[int]) -> pa.Table:
    # `take` would first join the chunks of every column.
    return pa.concat_tables([data.slice(row, 1) for row in rows])


def _phrases(text: str) -> list[str]:
    """Every run of a few words, with and without the mark that follows it, as in "Delta Inc."."""
    spans = [word.span() for word in re.finditer(r"\w+", text)]
    runs = ((start, end) for n, (start, _) in enumerate(spans) for _, end in spans[n : n + 8])
    return [encodable(text[start : end + mark]) for start, end in runs for mark in (0, 1)]
