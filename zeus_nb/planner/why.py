"""`why`: which segments account for a measure's change between two periods."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta
from typing import Any

from sqlglot import exp

from zeus_nb.agent.turn import Calls, Finish, OutputChoice, Turn
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.names import words
from zeus_nb.core.outputs import ChartSpec
from zeus_nb.core.roles import Role, Roles, roles_of
from zeus_nb.core.wording import NumberFormat, clip, did_you_mean, first_few
from zeus_nb.errors import CallError
from zeus_nb.models.base import Call
from zeus_nb.planner.profile import chosen_table
from zeus_nb.planner.why_measure import Measure, find_measures
from zeus_nb.planner.why_periods import CalendarPeriod, DateRange, read_against, read_period, written_day
from zeus_nb.planner.why_query import ReachedColumn, WhyQuery, holds_months, reachable, usual_dimensions

_CHART = ChartSpec(kind="bar", x="segment", y=("change",))

Row = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class WhyQuestion:
    measure: str
    period: str | None = None
    against: str | None = None
    table: str | None = None
    time: str | None = None
    by: Sequence[str] = ()
    """The dimensions to try, in place of the usual ones."""
    where: Mapping[str, Sequence[str | int | float | bool]] = field(default_factory=dict)
    conditions: Sequence[exp.Expr] = ()
    """More filters, whose columns are qualified by their tables' names."""
    scope: str = ""
    """The conditions in words, such as "in the West"."""

    @classmethod
    def read(cls, arguments: Mapping[str, Any]) -> WhyQuestion:
        """From a user's or a model's arguments. Raises CallError."""
        given = {name: value for name, value in arguments.items() if value is not None}
        known = [one.name for one in fields(cls) if one.name not in ("conditions", "scope")]
        if unknown := [name for name in given if name not in known]:
            raise CallError(f"why takes no {unknown[0]}.{did_you_mean(unknown[0], known)} It takes {', '.join(known)}.")
        by, where = _listed(given.pop("by", ())), given.pop("where", {})
        given |= {name: str(given[name]) for name in ("period", "against") if name in given}
        if not all(isinstance(name, str) and name.strip() for name in (given.get("measure"), *given.values(), *by)):
            raise CallError("why needs a measure, such as “profit”. It and the other names and periods are text.")
        values = (
            {str(name): _listed(value) for name, value in where.items()} if isinstance(where, Mapping) else {"": []}
        )
        if not all(each and all(isinstance(one, str | int | float) for one in each) for each in values.values()):
            raise CallError('where maps columns to a value or a list of values, such as {"region": "West"}.')
        return cls(by=by, where=values, **given)

    def __str__(self) -> str:
        periods = [f"{word} {period}" for word, period in (("in", self.period), ("against", self.against)) if period]
        return (
            " ".join(
                filter(
                    None,
                    [f"Why did {self.measure}", self.table and f"in {self.table}", self.filters, "change", *periods],
                )
            )
            + "?"
        )

    @property
    def filters(self) -> str:
        equal = " and ".join(f"{name} is {' or '.join(map(str, values))}" for name, values in self.where.items())
        return " ".join(filter(None, [self.scope, equal and f"where {equal}"]))


class WhyChooser:
    """Answers one WhyQuestion in the agent's loop. It declines one that the data cannot meet."""

    name = "built-in analysis"

    def __init__(self, question: WhyQuestion) -> None:
        self._question = question
        self._moves: AsyncIterator[Calls | Finish] | None = None

    async def choose(self, turn: Turn) -> Calls | Finish:
        self._moves = self._moves or why_moves(turn, self._question)
        try:
            return await anext(self._moves)
        except CallError as error:
            failed = any(outcome.error for outcome in turn.outcomes)
            return Finish(stop="no_evidence" if failed else "declined", text=str(error))


async def why_moves(turn: Turn, question: WhyQuestion) -> AsyncIterator[Calls | Finish]:
    """One query for the range of dates, one for the segments, and the finding. Raises CallError."""
    query = _query(turn, question)
    yield Calls((Call("why-dates", "sql", {"query": query.dates().sql(query.dialect)}),))
    dates = _date_range(_last_rows(turn)[0], query)
    period = read_period(question.period or (dates.usual_unit if query.grain == "day" else query.grain), dates)
    against = read_against(question.against, period)
    yield Calls(
        (Call("why-segments", "sql", {"query": _ranking(query, period, against).sql(query.dialect, pretty=True)}),)
    )
    rows = _last_rows(turn)
    finding = _Finding(question, query.measure, period, against, rows)
    finding.check(dates)
    yield Finish(
        text=" ".join([*finding.sentences(), *_unfinished(dates, period, against)]),
        outputs=(OutputChoice(result=turn.outcomes[-1].name or "", chart=_CHART),),
        reading=_reading(question, query, period, against),
        warnings=tuple(finding.cautions()),
    )


def why_sql(turn: Turn, arguments: JsonObject) -> str:
    """One query for a model's `why` tool. It reads no data to write it, so a period needs its year."""
    question = WhyQuestion.read(arguments)
    query, period = _query(turn, question), read_period(question.period or "", None)
    against = read_against(question.against, period)
    last_date = query.dates().subquery("dates")
    more = {
        "period": exp.convert(str(period)),
        "against": exp.convert(str(against)),
        "data_ends": exp.select("last_date").from_(last_date).subquery(),
    }
    ranking = _ranking(query, period, against).select(*(one.as_(name, quoted=True) for name, one in more.items()))
    return ranking.sql(query.dialect, pretty=True)


def _listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _query(turn: Turn, question: WhyQuestion) -> WhyQuery:
    roles = roles_of(turn.schema, turn.glossary)
    measure, time = _measure_and_time(roles, question)
    equal = {_column(roles, measure.table, name): values for name, values in question.where.items()}
    dimensions = [_column(roles, measure.table, name) for name in question.by]
    dimensions = dimensions or [one for one in usual_dimensions(roles, measure, time) if len(equal.get(one, ())) != 1]
    if not dimensions:
        raise CallError(f"{measure.table} has no column that splits it into segments. Name one with by=.")
    return WhyQuery(
        roles=roles,
        dialect=turn.source.backend.dialect,
        measure=measure,
        time=time,
        dimensions=list(dict.fromkeys(dimensions)),
        equal=equal,
        conditions=question.conditions,
    )


def _measure_and_time(roles: Roles, question: WhyQuestion) -> tuple[Measure, ReachedColumn]:
    measures = find_measures(roles, question.measure)
    if question.table:
        table = chosen_table(roles, question.table).name
        if not (measures := [measure for measure in measures if measure.table == table]):
            raise CallError(f"{table} has no {question.measure}.")
    dated = [(measure, time) for measure in measures if (time := _time(roles, measure.table, question.time))]
    if not dated:
        lack = f"no date or year column {question.time}" if question.time else "no main date or year"
        raise CallError(f"{measures[0].table} has {lack}, so it has no periods to compare. Name one with time=.")
    # A table with dates of its own comes before one with only years, or with dates across a key.
    ranks = [(bool(time.column.unit), len(time.path)) for _, time in dated]
    best = [pair for pair, rank in zip(dated, ranks, strict=True) if rank == min(ranks)]
    if len(best) > 1:
        tables = first_few([measure.table for measure, _ in best])
        raise CallError(f"Several tables have {question.measure}: {tables}. Name one with table=.")
    return best[0]


def _time(roles: Roles, table: str, name: str | None) -> ReachedColumn | None:
    """The table's own main date or else, for lines of an order, the date of what they are lines of."""
    if name:
        return next((one for one in _named(roles, table, name) if one.column.is_time or holds_months(one.column)), None)
    own = roles.tables[table]
    months = [column for column in own.columns.values() if holds_months(column)]
    if len(months) == 1 and not own.with_role(Role.TIME):
        return ReachedColumn(months[0])
    found = [
        ReachedColumn(one.main_time, path) for one, path in reachable(roles, table) if one.main_time and not path[1:]
    ]
    if found and not found[0].path:
        return found[0]
    parents = [one for one in found if set(words(roles.tables[one.column.table].noun)) <= set(words(table))]
    dates = [one for one in parents or found if one.column.role is Role.TIME]
    return dates[0] if len(dates) == 1 else None


def _named(roles: Roles, table: str, name: str) -> Iterator[ReachedColumn]:
    """The columns in reach that are called so, alone or after their table or key; the nearest first."""
    for other, path in reachable(roles, table):
        for column in sorted(other.columns.values(), key=lambda column: column.name != name):
            owners = ("", other.name, " ".join(key.column for key in path))
            if any(words(f"{owner} {column.name}") == words(name) for owner in owners):
                yield ReachedColumn(column, path)


def _column(roles: Roles, table: str, name: str) -> ReachedColumn:
    found = list(_named(roles, table, name))
    if not found:
        known = [column for other, _ in reachable(roles, table) for column in other.columns]
        raise CallError(
            f"There is no column {name} in {table}, or in a table that its keys lead to.{did_you_mean(name, known)}"
        )
    if len(nearest := [one for one in found if one.path and len(one.path) == len(found[0].path)]) > 1:
        ways = [f"{'_'.join(key.column for key in one.path)}.{one.column.name}" for one in nearest]
        raise CallError(f"{name} can mean several columns. Write one of {first_few(ways)}.")
    return found[0]


def _ranking(query: WhyQuery, period: CalendarPeriod, against: CalendarPeriod) -> exp.Select:
    too_short = {"year": {"quarter", "month", "week", "day"}, "month": {"week", "day"}, "day": set()}[query.grain]
    if too_short & {period.unit, against.unit}:
        raise CallError(f"The data is dated only by {query.grain}, so no shorter period can be compared.")
    return query.ranking(period.bounds, against.bounds)


def _last_rows(turn: Turn) -> list[Row]:
    outcome = turn.outcomes[-1]
    if not outcome.table:
        raise CallError(outcome.error or "The query gave no rows.", safe=outcome.safe_error)
    return list(outcome.table.data.to_pylist())


def _date_range(row: Row, query: WhyQuery) -> DateRange:
    if not row["dates"]:
        raise CallError(f"{query.time.column.name} has no values, so there are no periods to compare.")
    first, last = row["first_date"], row["last_date"]
    if query.grain == "day":
        return DateRange(first, last, row["dates"])
    last = CalendarPeriod(query.grain, last).bounds[1] - timedelta(days=1)
    return DateRange(first, last, (last - first).days + 1)


def _unfinished(dates: DateRange, *periods: CalendarPeriod) -> Iterator[str]:
    for period in periods:
        name = _capitalised(str(period))
        if dates.ends_within(period):
            yield f"{name} is unfinished: the data ends on {written_day(dates.last)}."
        if dates.starts_within(period):
            yield f"{name} is only partly covered: the data starts on {written_day(dates.first)}."


def _reading(question: WhyQuestion, query: WhyQuery, period: CalendarPeriod, against: CalendarPeriod) -> str:
    measure = " ".join(filter(None, [query.measure.name, f"in {query.measure.table}", question.filters]))
    return (
        f"{measure}, by {query.time.column.name}: {period}{'' if question.period else ' (the last in the data)'} "
        f"against {against}{'' if question.against else f' (the {period.unit} before)'}; "
        f"split by {first_few(query.labels())}"
    )


def _capitalised(text: str) -> str:
    """The start of a sentence. A name that is no plain word stays as it is written."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalnum() else text


@dataclass(frozen=True)
class _Finding:
    """The ranked segments, in words."""

    question: WhyQuestion
    measure: Measure
    period: CalendarPeriod
    against: CalendarPeriod
    rows: Sequence[Row]

    @property
    def totals(self) -> tuple[float, float]:
        return self.rows[0]["total_before"], self.rows[0]["total_after"]

    @property
    def change(self) -> float:
        before, after = self.totals
        return 0 if math.isclose(before, after, rel_tol=1e-10) else after - before

    @property
    def movement(self) -> str:
        return "the rise" if self.change > 0 else "the fall"

    def check(self, dates: DateRange) -> None:
        """Raises CallError if there is nothing to compare."""
        subject = f"{self.measure.name} {self.question.filters}".strip()
        if not self.rows and self.measure.is_ratio and self.measure.entity:
            raise CallError(
                f"Either {subject} has no rows in these periods, or what it counts spans every dimension's segments."
            )
        totals = self.totals if self.rows else (None, None)
        if empty := [
            str(period) for period, total in zip((self.against, self.period), totals, strict=True) if total is None
        ]:
            raise CallError(
                f"There is no data for {subject} in {' or '.join(empty)}. "
                f"The dates run from {written_day(dates.first)} to {written_day(dates.last)}.",
                safe=f"There is no data for {subject} in one of the periods.",
            )
        if not all(map(math.isfinite, self.totals)):
            raise CallError(f"{_capitalised(subject)} has NaN or infinite values, so its change cannot be worked out.")

    def sentences(self) -> Iterator[str]:
        yield self._headline()
        first = self.rows[0]
        # A segment that chance could explain is still named, if it is far from the part that its size would give.
        notable = max(abs(self.change) / 3, abs(self.totals[0]) / 20)
        if first["stands_out"]:
            others = (row for row in self.rows[1:] if row["stands_out"] and row["dimension"] == first["dimension"])
            yield self._segment(first)
            # A segment that only mirrors the first, by falling less or rising less, adds nothing.
            yield from map(self._segment, [row for row in others if self._excess(row) * self._excess(first) > 0][:2])
        elif self.change and max(abs(self._excess(row)) for row in self.rows) >= notable:
            yield self._segment(first)
            yield "That could be chance: with rows that vary this much, a change that is spread evenly can look so."
        elif self.change:
            yield f"{_capitalised(self.movement)} is spread evenly:"
            yield "no segment accounts for much more of it than size and chance would give."
        if self.measure.is_ratio and self.change:
            mix, rate = (self._difference(first[name], signed=True) for name in ("dimension_mix", "dimension_rate"))
            yield f"By {first['dimension']}, {mix} is mix (the segments' sizes moved)"
            yield f"and {rate} is rate (their own figures moved)."

    def cautions(self) -> Iterator[str]:
        if self.period.unit != self.against.unit:
            yield f"A {self.period.unit} is compared with a {self.against.unit}: the periods differ in length."
        if overlapping := list(dict.fromkeys(row["dimension"] for row in self.rows if row.get("overlapping"))):
            yield f"What is counted can be in several segments of {first_few(overlapping, 4)}, so these overlap."

    def _headline(self) -> str:
        before, after = self.totals
        subject = _capitalised(f"{self.measure.name} {self.question.filters}".strip())
        if not self.change:
            return f"{subject} did not change: it was {self._write(after)} in both {self.against} and {self.period}."
        growth = (
            f" ({100 * abs(self.change) / before:,.1f}%)" if before > 0 <= after and not self._write.percent else ""
        )
        return (
            f"{subject} {'rose' if self.change > 0 else 'fell'} by {self._difference(self.change)}{growth}, "
            f"from {self._write(before)} in {self.against} to {self._write(after)} in {self.period}."
        )

    def _segment(self, row: Row) -> str:
        value = "(missing)" if row["value"] is None else f"“{clip(row['value'], 60)}”"
        name = f"{row['dimension']} {value}"
        before, after = ("no rows" if row[end] is None else self._write(row[end]) for end in ("before", "after"))
        went = f"from {before} to {after}"
        if not self.change:
            return f"Within it, {name} went {went}."
        share, expected = row["change"] / self.change, row["expected"] / self.change
        if share < 0:
            return f"{_capitalised(name)} went against {self.movement}, {went}."
        part = "more than all" if share > 1.005 else f"{share:.0%}"
        size = f", where its size would give {expected:.0%}" if 0.005 <= expected <= 1 else ""
        only = "only " * (share < expected)
        how = f"it went {went}"
        if self.measure.is_ratio and abs(row["mix"]) > abs(row["rate"]):
            size, shares = "", f"from {row['share_before']:.1%} to {row['share_after']:.1%}"
            how = f"its share of the whole went {shares}, and its own figure {went}"
        return f"{_capitalised(name)} accounts for {only}{part} of {self.movement}{size}: {how}."

    def _excess(self, row: Row) -> float:
        return float(row["change"] - row["expected"])

    def _difference(self, amount: float, signed: bool = False) -> str:
        """A change in a percentage is in points."""
        amount = 0 if abs(amount) < abs(self.change) / 1_000 else amount
        sign = "" if not (signed and amount) else "+" if amount > 0 else "-"
        return sign + self._write(abs(amount)).replace("%", " points")

    @property
    def _write(self) -> NumberFormat:
        name = "share" if self.measure.is_share else self.measure.name.removeprefix("the number of")
        write = NumberFormat.of(
            name, [*self.totals, *(self.rows[0][end] for end in ("before", "after") if not self.measure.is_ratio)]
        )
        if min(abs(self.change), *map(abs, self.totals)) >= 1_000:
            return replace(write, commas=True, decimals=0)
        # A ratio whose totals are round still has parts that are not.
        least = (1 if write.percent else 2) * self.measure.is_ratio
        return replace(write, commas=True, decimals=max(write.decimals or 0, least))
