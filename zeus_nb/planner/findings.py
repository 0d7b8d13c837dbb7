"""The sentence that states what a plan's rows show. Every figure in it is a cell of those rows."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.names import plural
from zeus_nb.core.table import is_number, python_rows
from zeus_nb.core.wording import NumberFormat, clip
from zeus_nb.planner import query as q
from zeus_nb.planner.periods import MONTHS, period_name
from zeus_nb.planner.phrases import describe, extreme, filters, listed, named_groups
from zeus_nb.planner.request import QueryPlan
from zeus_nb.planner.sql import Names
from zeus_nb.planner.times import is_time

_NAMED = 5


def finding(plan: QueryPlan, names: Names, rows: pa.Table, complete: bool) -> str:
    result = _Teller(plan, names, rows)
    text = result.sentence() if complete else f"These are the first {len(rows):,} rows{filters(plan.query)}"
    notes = "; ".join(plan.notes)
    return " ".join(_sentence(part) for part in (text, notes) if part)


def _sentence(text: str) -> str:
    text = re.sub(r"(number of|are [\d,]+) (\w+) that are (\w+ed)\b", r"\1 \3 \2", text)
    return text[0].upper() + text[1:] + "." * (not text.endswith("."))


class _Teller:
    def __init__(self, plan: QueryPlan, names: Names, rows: pa.Table) -> None:
        self.plan, self.query, self.names, self.rows = plan, plan.query, names, rows
        self.scope = filters(plan.query)

    def sentence(self) -> str:
        query = self.query
        if query.steps and isinstance(query.steps[-1], q.Unpivot):
            return self._missing()
        if not len(self.rows):
            tests = [step.condition for step in query.steps if isinstance(step, q.Keep)]
            tested = "".join(f" {describe(test)}" for test in tests if isinstance(test, q.Compare))
            return f"there are no {self._plural_noun()}{tested}{self.scope}"
        if query.top:
            return self._ranked(query.top)
        if not query.figures:
            return self._listed()
        if not query.groups:
            return self._figures()
        key = self.plan.key or query.results[0]
        tests = [s.condition for s in query.steps if isinstance(s, q.Keep) and isinstance(s.condition, q.Compare)]
        if tests:
            count = f"{len(self.rows):,} {self._plural_noun() if len(self.rows) > 1 else self._noun()}"
            return f"{count} {listed([describe(test) for test in tests])}{self.scope}: {self._first_few(key)}"
        return self._grouped(key)

    def _figures(self) -> str:
        figures = self.query.results
        if all(self._cell(each, 0) is None for each in figures):
            return f"there is no {describe(figures[0])}{self.scope}, as no row has a value for it"
        match figures:
            case (q.Aggregate("count" | "distinct", where=None, label=noun) as count,) if noun:
                number = self._cell(count, 0)
                return (
                    f"the number of {noun}{self.scope} is 1"
                    if number == 1
                    else f"there are {number:,} {noun}{self.scope}"
                )
            case (q.Aggregate() as part, q.Calculation("%", left) as share) if left == part:
                among = f", among those{self.scope}," if self.scope else ""
                return f"the {describe(share)}{among} is {self._text(share, 0)} ({self._text(part, 0)})"
            case (figure,):
                noun, value = describe(figure), self._text(figure, 0)
                return f"{noun}{self.scope}: {value}" if noun.endswith("s") else f"the {noun}{self.scope} is {value}"
            case (before, after, q.Calculation("-", label="change") as change, relative) if (
                self._cell(change, 0) is not None
            ):
                verb = "rose" if self._cell(change, 0) > 0 else "fell" if self._cell(change, 0) < 0 else "stayed level"
                (noun, first), (_, second) = _sides(before), _sides(after)
                size = f" {self._text(relative, 0).lstrip('-')}" if self._cell(relative, 0) else ""
                ends = f"from {self._text(before, 0)} {first} to {self._text(after, 0)} {second}"
                return f"{noun}{self.scope} {verb}{size}, {ends}"
        parts = [f"{describe(each)} {self._text(each, 0)}" for each in figures]
        return f"for those{self.scope}: {listed(parts)}" if self.scope else listed(parts)

    def _grouped(self, key: q.Expression) -> str:
        groups = named_groups(self.query)
        title = f"{self._about(key)}{self.scope}"
        values = self.rows[self.names[key]]
        known = pc.indices_nonzero(pc.is_valid(values)).to_pylist()
        if len(known) <= 3 or not is_number(values.type):
            return f"{title}, by {listed([describe(each) for each in groups])}: {self._first_few(key)}"
        high, low = (pc.index(values, end(values)).as_py() for end in (pc.max, pc.min))
        if high < 0 or high == low:
            return f"{title} is {self._text(key, known[0])} for every {self._noun()}"
        if (
            len(groups) == 1
            and isinstance(groups[0], q.Bucket | q.ColumnRef)
            and is_time(groups[0])
            and self.query.order == (q.Order(groups[0]),)
        ):
            dated = [row for row in known if self._cell(groups[0], row) is not None] or known
            first, last = (f"{self._text(key, row)} {self._where(row)}" for row in (dated[0], dated[-1]))
            peak = (
                f", and was highest {self._where(high)} ({self._text(key, high)})"
                if high not in (dated[0], dated[-1])
                else ""
            )
            return f"{'the ' * title.startswith('number')}{title} went from {first} to {last}{peak}"
        ends = [f"{self._where(row)} ({self._text(key, row)})" for row in (high, low)]
        if groups[1:]:
            return (
                f"{title}, by {listed([describe(each) for each in groups])}, is highest {ends[0]} and lowest {ends[1]}"
            )
        return f"{title} is highest {ends[0]} and lowest {ends[1]}, of {len(self.rows):,} {self._plural_noun()}"

    def _ranked(self, top: q.Top) -> str:
        key, end = top.order.by, extreme(top.order)
        about = f"{self._about(key)}{self.scope}"
        if about.startswith(("earliest ", "latest ")):
            end, _, about = about.partition(" ")
        if top.within:
            each = listed([describe(each) for each in top.within[-1:]])
            return (
                f"the {f'{top.count} with the ' * (top.count > 1)}{end} {about} for each {each}: {self._first_few(key)}"
            )
        if len(self.rows) == 1:
            place = f"number {top.skip + 1} by" if top.skip else f"the {end}"
            return f"{self._label(0, key)} {'is' if top.skip else 'has'} {place} {about}: {self._text(key, 0)}"
        return f"the {len(self.rows):,} {self._plural_noun()} with the {end} {about} are {self._first_few(key)}"

    def _listed(self) -> str:
        chart, count = self.plan.chart, len(self.rows)
        if chart.kind == "scatter" and chart.x:
            return (
                f"{describe(chart.y[0])} against {describe(chart.x)}, for {count:,} {self._plural_noun()}{self.scope}"
            )
        if chart.kind == "box":
            by = f" by {describe(chart.x)}" if chart.x else ""
            return f"the spread of {describe(chart.y[0])}{by}, over {count:,} {self._plural_noun()}{self.scope}"
        head = f"{count:,} {self._plural_noun() if count > 1 else self._noun()}{self.scope}"
        head = f"the first {head}" if self.query.limit == count else f"there {'are' if count > 1 else 'is'} {head}"
        columns = self.query.columns
        if count == 1 and 0 < len(columns) <= _NAMED:
            return f"{head}: {listed([f'{describe(each)} {self._text(each, 0)}' for each in columns])}"
        measures = [each for each in columns[1:] if isinstance(each, q.ColumnRef) and each.column.is_measure]
        return f"{head}: {self._first_few(measures[0] if measures else None)}" if 0 < len(columns) <= 3 else head

    def _about(self, key: q.Expression) -> str:
        """A change is named with what changed, and between which periods."""
        if not isinstance(key, q.Calculation) or key.label not in ("change", "growth"):
            return describe(key)
        change = key.left if key.operator == "%" else key
        assert (
            isinstance(change, q.Calculation) and isinstance(change.left, q.Node) and isinstance(change.right, q.Node)
        )
        if isinstance(change.right, q.Window):
            return f"{key.label} in {describe(change.left)}"
        (noun, after), (_, before) = _sides(change.left), _sides(change.right)
        return f"change in {noun} from {before.partition(' ')[2]} to {after.partition(' ')[2]}"

    def _missing(self) -> str:
        if not len(self.rows):
            return f"no column has missing values{self.scope}"
        write = NumberFormat.of(self.rows.column_names[1], self.rows[1].to_pylist())
        named = [f"{name} ({write(count)})" for name, count in python_rows(self.rows.slice(0, _NAMED))]  # type: ignore[arg-type]
        more = [f"{len(self.rows) - _NAMED} more columns"] * (len(self.rows) > _NAMED)
        return f"values are missing{self.scope} in {listed([*named, *more])}"

    def _noun(self) -> str:
        groups = named_groups(self.query)
        if self.plan.noun:
            return self.plan.noun
        return describe(groups[-1]).removesuffix(" name") if len(groups) == 1 else "group"

    def _plural_noun(self) -> str:
        return plural(self._noun())

    def _first_few(self, key: q.Expression | None) -> str:
        shown = range(len(self.rows) if len(self.rows) <= _NAMED else 3)
        parts = [self._label(row, key) + (f" ({self._text(key, row)})" if key else "") for row in shown]
        return listed([*parts, *[f"{len(self.rows) - 3:,} more"] * (len(self.rows) > _NAMED)])

    def _label(self, row: int, key: q.Expression | None) -> str:
        groups = [each for each in named_groups(self.query) if each != key]
        if not self.query.figures and groups[3:]:
            texts = [each for each in groups if isinstance(each, q.ColumnRef) and not each.column.is_measure]
            texts.sort(key=lambda each: not each.column.unique)
            return f"{self._noun()} {self._text((texts or groups)[0], row)}"
        is_person = len({each.column.table for each in q.fields_in(groups)}) == 1 and all(
            "name" in describe(each) for each in groups
        )
        return (" " if is_person else " / ").join(self._named(each, row) for each in groups) or f"one {self._noun()}"

    def _where(self, row: int) -> str:
        groups = named_groups(self.query)
        times = [each for each in groups if isinstance(each, q.Bucket) or (is_time(each) and groups[1:])]
        if len(times) == 1 and groups[1:]:
            others = " / ".join(self._named(each, row) for each in groups if each not in times)
            return (
                f"for {others} {'on' if getattr(times[0], 'unit', '') == 'day' else 'in'} {self._named(times[0], row)}"
            )
        is_day = getattr(groups[0], "unit", "") in ("day", "weekday") or (
            isinstance(self._cell(groups[0], row), date) and isinstance(groups[0], q.ColumnRef)
        )
        is_period = is_time(groups[0]) and not groups[1:] and getattr(groups[0], "unit", "") != "hour"
        return f"{('on' if is_day else 'in') if is_period else 'for'} {self._label(row, None)}"

    def _named(self, group: q.Expression, row: int) -> str:
        """A bare number or a yes says little, so its column is named with it."""
        value, text = self._cell(group, row), self._text(group, row)
        if value is None:
            return f"no {describe(group)}"
        is_flag = isinstance(group, q.ColumnRef) and group.column.role.value == "flag"
        is_bare = (
            isinstance(value, int | float | Decimal) and not text[0].isalpha() and not (is_time(group) and value > 999)
        )
        return f"{describe(group).removesuffix(' band')} {text}" if is_flag or is_bare else text

    def _cell(self, column: q.Expression, row: int) -> Any:
        return python_rows(self.rows.select([self.names[column]]).slice(row, 1))[0][0]

    def _text(self, column: q.Expression, row: int) -> str:
        value = self._cell(column, row)
        unit = column.column.unit if isinstance(column, q.ColumnRef) else getattr(column, "unit", None)
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return "unknown"
        if isinstance(value, datetime) and value.time() != time():
            return f"{period_name(value, 'day')}, {value:%H:%M}"
        if isinstance(value, date):
            return period_name(value, unit if isinstance(column, q.Bucket) and unit else "day")
        if isinstance(value, bool):
            return "yes" if value else "no"
        if not isinstance(value, int | float | Decimal):
            return clip(str(value), 80)
        if unit == "month" and value in range(1, 13) and not isinstance(column, q.Elapsed):
            return MONTHS[int(value) - 1]
        if is_time(column) or (isinstance(column, q.ColumnRef) and not column.column.is_measure):
            return f"{value:.0f}" if value == int(value) else str(value)
        write = NumberFormat.of(self.names[column], self._sample(column))
        return (
            f"{write(value)} to {write(float(value) + float(column.width))}"
            if isinstance(column, q.Bin)
            else write(value)
        )

    def _sample(self, column: q.Expression) -> Sequence[Any]:
        values: list[Any] = self.rows[self.names[column]].slice(0, 100).to_pylist()
        return values


def _sides(figure: q.Expression) -> tuple[str, str]:
    """What a figure for one period is of, and that period."""
    where = next(node.where for node in q.walk(figure) if isinstance(node, q.Aggregate | q.Formula) and node.where)
    period = describe(where.conditions[-1] if isinstance(where, q.Junction) and not where.label else where)
    return describe(figure).replace(f" {period}", ""), period
