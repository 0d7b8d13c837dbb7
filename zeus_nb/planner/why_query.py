"""The query behind `why`: a measure in two periods for every segment, ranked by how far each departs from the rest."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, reduce

import sqlglot
from sqlglot import exp

from zeus_nb.core.names import words
from zeus_nb.core.roles import ColumnRole, Role, Roles, TableRoles
from zeus_nb.core.schema import Key
from zeus_nb.errors import CallError
from zeus_nb.planner.dialects import as_meant, identifier
from zeus_nb.planner.why_measure import Measure

_MOST_SEGMENTS = 20
_MOST_DIMENSIONS = 40
_MOST_VALUES = 2_000
_MOST_CODES = 100
_FEW_VALUES = 30
_CONTACT_DETAILS = frozenset(["address", "email", "fax", "phone", "postal", "postcode", "zip", "zipcode"])

# `why_units` has the measure's parts x and w (it is SUM(x), or SUM(x) / SUM(w)), and `late` is 1 in the later period.
# Names end in 0 for the earlier period and 1 for the later. Dimension 0 has one segment, which is the whole.
# - `excess` is a segment's change, less the part of the whole change that its size would give.
# - `surprise` is a chi-square in two parts: its count of units against the others', and its own figure (r) against
#   theirs. Its figure is no surprise if it moved by the usual amount, by the usual factor, or by anything between.
# - Its variance leans on the whole's, as if it had ten more units, since a small segment's own says little.
#   With only a unit or two in a period, one odd row would decide, so that part then counts for less.
# - It `stands_out` if chance would rarely give that surprise among so many segments. The other dimensions' segments
#   (`strangers`) show where the data is noisier than chance, or far steadier.
# - The sort keys are rounded, so that the order in which an engine adds numbers up cannot change the ranking.
_RANKING = """
WITH why_sums AS (
  SELECT k, dimension, segment, SUM(1e0 - late) AS n0, SUM(1e0 * late) AS n1,
    SUM(x * (1 - late)) AS x0, SUM(x * late) AS x1, SUM(w * (1 - late)) AS w0, SUM(w * late) AS w1,
    SUM(ABS(x) * (1 - late)) AS gross0,
    SUM(x * x) - 2 * SUM(x * w) * SUM(x) / NULLIF(SUM(w), 0)
      + SUM(w * w) * POWER(SUM(x) / NULLIF(SUM(w), 0), 2) AS scatter
  FROM why_units WHERE x <> 0 OR w <> 0 GROUP BY k, dimension, segment
), why_beside_totals AS (
  SELECT *, x0 / NULLIF(w0, 0) AS r0, x1 / NULLIF(w1, 0) AS r1, {totals},
    SUM(n0 + n1) OVER (PARTITION BY k) AS units,
    SUM(n1) OVER (PARTITION BY k) / SUM(n0 + n1) OVER (PARTITION BY k) AS p1
  FROM why_sums
), why_weighed AS (
  SELECT *, (w0 / NULLIF(all_w0, 0) + w1 / NULLIF(all_w1, 0)) / 2 AS weight, (n0 + n1) / units AS row_share,
    ABS(scatter + 10 * all_scatter / (all_n0 + all_n1)) / (n0 + n1 + 9)
      * (n0 / NULLIF(w0 * w0, 0) + n1 / NULLIF(w1 * w1, 0)) AS own_variance,
    {total_before} AS total_before, {total_after} AS total_after
  FROM why_beside_totals WHERE k > 0
), why_changes AS (
  SELECT *, {change} AS delta, {size} * (total_after - total_before) AS expected,
    COALESCE(weight * (r1 - r0), 0) AS rate,
    SUM(CASE WHEN r1 IS NOT NULL THEN weight * r0 END) OVER (PARTITION BY k)
      / NULLIF(SUM(CASE WHEN r1 - r0 IS NOT NULL THEN weight END) OVER (PARTITION BY k), 0) AS usual_r0,
    SUM(weight * (r1 - r0)) OVER (PARTITION BY k)
      / NULLIF(SUM(CASE WHEN r1 - r0 IS NOT NULL THEN weight END) OVER (PARTITION BY k), 0) AS usual_move,
    own_variance * (1 - 2 * weight) + SUM(weight * weight * own_variance) OVER (PARTITION BY k) AS gap_variance,
    units > all_n0 + all_n1 AS shares_units
  FROM why_weighed
), why_gaps AS (
  SELECT *, COALESCE(delta - expected, 0) AS excess, r1 - r0 - usual_move AS added_gap,
    r1 - r0 - usual_move * COALESCE(r0 / NULLIF(usual_r0, 0), 1) AS scaled_gap,
    COUNT(*) OVER (PARTITION BY k) AS siblings, COUNT(*) OVER () - COUNT(*) OVER (PARTITION BY k) AS strangers
  FROM why_changes {adding_up}
), why_tested AS (
  SELECT *,
    COALESCE(POWER(n1 - (n0 + n1) * p1, 2) / NULLIF((n0 + n1) * p1 * (1 - p1) * (1 - row_share), 0), 0)
    + COALESCE(
      CASE WHEN added_gap * scaled_gap < 0 THEN 0 ELSE POWER(LEAST(ABS(added_gap), ABS(scaled_gap)), 2) END
      / NULLIF(ABS(gap_variance) + 1e-12 * r0 * r0, 0) * LEAST(n0, n1) / (LEAST(n0, n1) + 2), 0) AS surprise
  FROM why_gaps
), why_levelled AS (
  SELECT *, (SUM(surprise) OVER () - SUM(surprise) OVER (PARTITION BY k)) / NULLIF(strangers, 0) AS mean_surprise,
    EXP((SUM(LN(1 + surprise)) OVER () - SUM(LN(1 + surprise)) OVER (PARTITION BY k)) / (strangers + 3)) AS noise
  FROM why_tested
), why_judged AS (
  SELECT *, POWER(surprise + 4, 3) * ABS(excess) / (2 + LN(1e0 * siblings))
      * CASE WHEN excess * (total_after - total_before) < 0 THEN 0.4 ELSE 1 END AS score,
    ABS(excess) > 0.1 * (1 - row_share) * ABS(total_after - total_before) + 1e-9 * ABS(total_before) AND (
      surprise > 2 * LN(200e0 * (siblings + strangers)) * GREATEST(1, noise / 2.5)
      OR strangers >= 3 AND surprise > 60 * mean_surprise + 1e-9
    ) AS stands_out
  FROM why_levelled
)
SELECT dimension, segment AS "value", delta AS "change", {before} AS "before", {after} AS "after",
  100 * delta / NULLIF(total_after - total_before, 0) AS share_pct, expected, {split}
  COALESCE(stands_out, FALSE) AS stands_out, total_before, total_after, {overlap}
  dimension || ': ' || COALESCE(segment, '(missing)') AS segment
FROM why_judged
ORDER BY CASE WHEN why_judged.stands_out THEN 0 ELSE 1 END,
  CASE WHEN ABS(excess) > 1e-9 * ABS(total_before) THEN FLOOR(1e5 * LN(score)) END DESC NULLS LAST,
  ABS(CAST(delta AS FLOAT)) DESC, k, 2
LIMIT {limit}
"""
_TOTALS = ", ".join(
    f"FIRST_VALUE({name}) OVER (ORDER BY k) AS all_{name}"
    for name in ("n0", "n1", "x0", "x1", "w0", "w1", "gross0", "scatter")
)
_OF_A_SUM = {
    "before": "x0",
    "after": "x1",
    "total_before": "CASE WHEN all_n0 > 0 THEN all_x0 END",
    "total_after": "CASE WHEN all_n1 > 0 THEN all_x1 END",
    "change": "x1 - x0",
    # Where gains and losses nearly cancel, a share of the net total means nothing.
    "size": "COALESCE(CASE WHEN 4 * ABS(all_x0) > all_gross0 THEN x0 / all_x0 END,"
    " gross0 / NULLIF(all_gross0, 0), weight)",
    "split": "",
}
_OF_A_RATIO = {
    "before": "r0",
    "after": "r1",
    "total_before": "all_x0 / NULLIF(all_w0, 0)",
    "total_after": "all_x1 / NULLIF(all_w1, 0)",
    "change": "(x1 - w1 * (total_before + total_after) / 2) / NULLIF(all_w1, 0)"
    " - (x0 - w0 * (total_before + total_after) / 2) / NULLIF(all_w0, 0)",
    "size": "weight",
    "split": "delta - rate AS mix, rate, SUM(delta - rate) OVER (PARTITION BY k) AS dimension_mix,"
    " SUM(rate) OVER (PARTITION BY k) AS dimension_rate,"
    " w0 / NULLIF(all_w0, 0) AS share_before, w1 / NULLIF(all_w1, 0) AS share_after,",
}


@dataclass(frozen=True)
class ReachedColumn:
    """A column, and the keys that lead to it from the measure's table."""

    column: ColumnRole
    path: tuple[Key, ...] = ()


def reachable(roles: Roles, table: str) -> Iterator[tuple[TableRoles, tuple[Key, ...]]]:
    """A table and those up to two keys from it, the nearest first."""
    keys = [key for key in roles.schema.keys if key.target not in (table, key.table) and key.target in roles.tables]
    first = [key for key in keys if key.table == table]
    yield roles.tables[table], ()
    yield from ((roles.tables[key.target], (key,)) for key in first)
    yield from ((roles.tables[far.target], (key, far)) for key in first for far in keys if far.table == key.target)


def holds_months(column: ColumnRole) -> bool:
    """Whether it is text such as 2020-12."""
    examples = column.column.examples if column.role is Role.DIMENSION else ()
    return bool(examples) and all(re.fullmatch(r"[12]\d{3}-(0[1-9]|1[0-2])", example) for example in examples)


def _whole_of(table: TableRoles, time: ReachedColumn) -> str | None:
    """The column that says which order a row is a line of. An order's lines come and go together."""
    if time.path:
        return time.path[0].column
    return next((entity.id.name for entity in table.entities if table.noun == f"{entity.noun} line"), None)


def usual_dimensions(roles: Roles, measure: Measure, time: ReachedColumn) -> list[ReachedColumn]:
    """The columns that split the rows into segments, less those that the measure is made of."""
    unfit = {*measure.columns, (measure.table, _whole_of(roles.tables[measure.table], time))}
    found = [
        ReachedColumn(column, path)
        for table, path in reachable(roles, measure.table)
        for column in table.columns.values()
        if (column.table, column.name) not in unfit and _splits(roles, table, column, len(path))
    ]
    return sorted(found, key=lambda one: (len(one.path), one.column.column.distinct or _MOST_VALUES))[:_MOST_DIMENSIONS]


def _splits(roles: Roles, table: TableRoles, column: ColumnRole, steps: int) -> bool:
    distinct, rows, name_column = column.column.distinct, table.schema.rows or 0, table.schema.name_column
    is_detail = _CONTACT_DETAILS.intersection(words(column.name)[-2:]) or (column.column.missing or 0) > 0.9
    if (is_detail and not column.has_few_values) or holds_months(column):
        return False
    if distinct is None:
        return column.role in (Role.DIMENSION, Role.FLAG) and not column.unique
    if not 1 < distinct + bool(column.column.missing) <= _MOST_VALUES:
        return False
    if steps and (column.name == name_column or (not name_column and column.role is Role.DIMENSION and column.unique)):
        return column.name == name_column or "name" in words(column.name) or len(table.columns) <= 4
    # A column with nearly a value for each row only names the rows again.
    if column.unique or (distinct > _FEW_VALUES and (steps > 1 or distinct > rows * (0.6 if steps else 0.9))):
        return False
    if column.role is Role.ID:  # A name says more than its id.
        has_name = column.target in roles.tables and roles.tables[column.target or ""].schema.name_column
        return not has_name and not any(entity.id == column and entity.name for entity in table.entities)
    # Such as a discount with a few levels, or the number of a store.
    is_code = column.role is Role.NUMBER and "INT" in column.column.type and distinct <= _MOST_CODES
    is_setting = is_code or (column.role in (Role.LEVEL, Role.NUMBER) and column.has_few_values)
    return column.role in (Role.DIMENSION, Role.FLAG) or (is_setting and not steps and rows > 10 * distinct)


@dataclass(frozen=True, kw_only=True)
class WhyQuery:
    roles: Roles
    dialect: str
    measure: Measure
    time: ReachedColumn
    dimensions: Sequence[ReachedColumn]
    equal: Mapping[ReachedColumn, Sequence[str | int | float | bool]]
    """Only rows where each of these columns has one of its values."""
    conditions: Sequence[exp.Expr]

    @property
    def grain(self) -> str:
        """The shortest period that the time can tell: "year", "month" or "day"."""
        if self.time.column.unit:
            return self._calendar_columns()[-1].unit or "year"
        return "month" if holds_months(self.time.column) else "day"

    def dates(self) -> exp.Select:
        """The first and last date, and how many different ones there are. No filter applies."""
        day = exp.cast(self._time(), "DATE")
        figures = (exp.Min(this=day), exp.Max(this=day.copy()), exp.Count(this=exp.Distinct(expressions=[day.copy()])))
        named = (figure.as_(name) for figure, name in zip(figures, ("first_date", "last_date", "dates"), strict=True))
        return self._joined(exp.select(*named))

    def ranking(self, period: tuple[date, date], against: tuple[date, date]) -> exp.Select:
        """Each period is its first day and the day after its last."""
        measure = self.measure
        query = _ranking(measure.is_ratio, measure.entity is not None).copy()
        ctes = {"why_facts": self._facts(period, against), "why_units": self._units()}
        steps = [
            exp.CTE(this=select, alias=exp.TableAlias(this=exp.to_identifier(name))) for name, select in ctes.items()
        ]
        query.args["with_"].set("expressions", [*steps, *query.ctes])
        return query

    def _facts(self, period: tuple[date, date], against: tuple[date, date]) -> exp.Select:
        measure, late = self.measure, self._within(period)
        parts = {"x": measure.numerator, "w": measure.denominator}
        selected = [
            exp.case().when(late, "1").else_("0").as_("late"),
            *(
                exp.func("COALESCE", exp.cast(self._bound(part), "DOUBLE"), "0").as_(name)
                for name, part in parts.items()
            ),
            *([self._bound(unit).as_("unit")] if (unit := self._unit()) else []),
            *(exp.cast(self._column(one), "TEXT").as_(f"d{k}") for k, one in enumerate(self.dimensions, 1)),
        ]
        filters = [
            exp.or_(late, self._within(against)),
            *(self._column(one).isin(*map(exp.convert, values)) for one, values in self.equal.items()),
            *map(self._bound, self.conditions),
        ]
        return self._joined(exp.select(*selected).where(*filters))

    def _units(self) -> exp.Select:
        """Each fact once for every dimension, so that the table is read once."""
        names = ["", *self.labels()]
        # Not VALUES, whose columns SQLite cannot name.
        rows = (exp.select(exp.convert(k).as_("k"), exp.convert(name).as_("dimension")) for k, name in enumerate(names))
        dimensions = exp.union(*rows, distinct=False).subquery("dimensions")
        segment = f"CASE k {' '.join(f'WHEN {k} THEN d{k}' for k in range(1, len(names)))} END"
        query = (
            exp.select("k", "dimension", f"{segment} AS segment", "late")
            .from_("why_facts")
            .join(dimensions, join_type="CROSS")
        )
        if not self._unit():
            return query.select("x", "w")
        once = self.measure.counted + "w" * (not self.measure.is_ratio)
        parts = (f"{'MAX' if name in once else 'SUM'}({name}) AS {name}" for name in ("x", "w"))
        return query.select(*parts).group_by("1", "2", "3", "4", "unit")

    def _unit(self) -> exp.Expr | None:
        """What several rows make one of: the entity that is counted, or else the order that they are lines of."""
        whole = _whole_of(self.roles.tables[self.measure.table], self.time)
        return self.measure.entity or (exp.column(whole, self.measure.table) if whole else None)

    def labels(self) -> list[str]:
        """A dimension's name, with its table or key where the name alone would not tell."""
        names = [one.column.name for one in self.dimensions]
        return [
            f"{self._alias(one.path)}.{name}"
            if one.path and (names.count(name) > 1 or words(name) in (("name",), ("title",)))
            else name
            for one, name in zip(self.dimensions, names, strict=True)
        ]

    def _within(self, period: tuple[date, date]) -> exp.Expr:
        start, end = (exp.cast(exp.convert(str(day)), "DATE") for day in period)
        return exp.and_(self._time() >= start, self._time() < end)

    def _time(self) -> exp.Expr:
        """A date or a timestamp. A year or a month stands for its first day."""
        role, column = self.time.column, self._column(self.time)
        if holds_months(role):
            return exp.cast(exp.DPipe(this=column, expression=exp.convert("-01")), "DATE")
        if not role.unit:
            return as_meant(column, role.cast)
        parts = [exp.cast(self._qualified(one.name, self.time.path), "INT") for one in self._calendar_columns()]
        # A year or a month of 0 means that it is unknown.
        known = exp.and_(*(part.between(*limits) for part, limits in zip(parts, ((1000, 9999), (1, 12)), strict=False)))
        month = exp.cast(parts[1], "TEXT") if parts[1:] else exp.convert("1")
        pieces = (exp.cast(parts[0], "TEXT"), exp.convert("-"), month, exp.convert("-1"))
        return exp.case().when(known, exp.cast(reduce(lambda a, b: exp.DPipe(this=a, expression=b), pieces), "DATE"))

    def _calendar_columns(self) -> list[ColumnRole]:
        """The year column, and the month column that is named like it, if there is one."""
        year = self.time.column
        name = tuple("month" if word == "year" else word for word in words(year.name))
        others = self.roles.tables[year.table].columns.values()
        return [year, *[one for one in others if one.unit == "month" and words(one.name) == name][:1]]

    def _column(self, one: ReachedColumn) -> exp.Column:
        return self._qualified(one.column.name, one.path)

    def _qualified(self, name: str, path: tuple[Key, ...]) -> exp.Column:
        return exp.Column(this=identifier(name, self.dialect), table=identifier(self._alias(path), self.dialect))

    def _bound(self, tree: exp.Expr) -> exp.Expr:
        """An expression whose columns are qualified by their tables' names, with the names that they have here."""

        def bind(node: exp.Expr) -> exp.Expr:
            if not isinstance(node, exp.Column):
                return node
            paths = [path for table, path in reachable(self.roles, self.measure.table) if table.name == node.table]
            if not paths or (paths[1:] and len(paths[0]) == len(paths[1])):
                raise CallError(f"No single key leads from {self.measure.table} to {node.table}.{node.name}.")
            return self._qualified(node.name, paths[0])

        return tree.transform(bind)

    def _alias(self, path: tuple[Key, ...]) -> str:
        """A table's name or, if several keys lead to it, that of the key."""
        name = path[-1].target if path else self.measure.table
        ways = sum(table.name == name for table, _ in reachable(self.roles, self.measure.table))
        return name.replace(".", "_") if ways == 1 else "_".join(key.column for key in path)

    def _joined(self, query: exp.Select) -> exp.Select:
        """The query over the measure's table and those that it mentions. No row is lost or repeated."""
        used = {column.table for column in query.find_all(exp.Column)}
        every = [path for _, path in reachable(self.roles, self.measure.table)]
        needed = {path[:steps] for path in every if self._alias(path) in used for steps in range(1, len(path) + 1)}
        query = query.from_(self._table(self.measure.table, ()))
        for path in (path for path in every if path in needed):
            key = path[-1]
            equal = self._qualified(key.column, path[:-1]).eq(self._qualified(key.target_column, path))
            query = query.join(self._table(key.target, path), on=equal, join_type="LEFT")
        return query

    def _table(self, name: str, path: tuple[Key, ...]) -> exp.Expr:
        table, alias = exp.Table(this=identifier(name, self.dialect)), self._alias(path)
        return table if alias == name else table.as_(identifier(alias, self.dialect))


@cache
def _ranking(is_ratio: bool, counts_entities: bool) -> exp.Select:
    overlap = "shares_units AS overlapping," * (counts_entities and not is_ratio)
    # An order that spans categories is in several segments, whose parts of a ratio then do not add up.
    adding_up = "WHERE NOT shares_units" * (counts_entities and is_ratio)
    forms = _OF_A_RATIO if is_ratio else _OF_A_SUM
    return sqlglot.parse_one(
        _RANKING.format(totals=_TOTALS, overlap=overlap, adding_up=adding_up, limit=_MOST_SEGMENTS, **forms),
        into=exp.Select,
    )
