"""Rules for time: which date a question is about, the periods that it filters by and the units that it groups by."""

from __future__ import annotations

import datetime
from dataclasses import dataclass, replace

from zeus_nb.core.names import spoken
from zeus_nb.core.roles import Role
from zeus_nb.planner import query as q
from zeus_nb.planner.items import Declined, Item, Rules, Scope, Thing, unplaced
from zeus_nb.planner.nouns import GROUPING
from zeus_nb.planner.periods import MONTHS, Dates, Named, Relative, calendar_order, period_name

Period = Named | Relative | Dates
_BOUNDS = {">": "after", "<": "before", ">=": "since", "<=": "until", "=": "in"}
_PARTS = {"weekday": "weekday", "hour of day": "hour", "day of month": "day", "month of year": "month"}

rules = Rules()


@dataclass(frozen=True)
class During:
    """The value of a `during` item. It becomes a condition late, since two of them may be compared."""

    bound: str
    """in, after, before, since, until or between."""
    periods: tuple[Period, ...]
    time: q.ColumnRef | None = None
    """The date that the question names for it, if any."""
    negated: bool = False


@rules("period")
def _period(_: Scope, period: Item) -> Item:
    return period.but("during", During("in", (period.value,)))


@rules("during unit")
def _the_season(_: Scope, during: Item, unit: Item) -> Item | None:
    """ "The 2008 season"."""
    is_named = not unit.lead and not unit.is_plural and unit.value == during.value.periods[0].unit
    return during.but("during", during.value, unit) if is_named else None


@rules("between during &during", "between? during bound? during")
def _range(_: Scope, between: Item | None, first: Item, *rest: Item | None) -> Item | None:
    last = rest[-1]
    assert last
    is_until = len(rest) > 1 and rest[0] is not None and rest[0].value == "until"
    if not (between or is_until or last.after("to", "dash")) or first.value.bound != "in":
        return None
    start, end = first.value.periods[0], last.value.periods[0]
    if isinstance(start, Named) and isinstance(end, Named):
        start = start.completed(end)
    return first.but("during", During("between", (start, end)), between, last)


@rules("bound|compare during", "during onwards")
def _bounded(_: Scope, first: Item, second: Item) -> Item | None:
    word, during = (second, first) if first.kind == "during" else (first, second)
    if word.span.text.lower() == "over" and isinstance(during.value.periods[0], Relative):
        return during.but("during", during.value, word)
    if word.kind == "compare" and word.span.text.lower() not in ("up to", *_BOUNDS):
        return None
    bound = _BOUNDS.get(word.value, word.value)
    item = during.but("during", replace(during.value, bound=bound), word)
    return None if during.value.bound != "in" else item.led_by("compared") if word.kind == "compare" else item


@rules("measure during")
def _not_a_year(_: Scope, measure: Item, during: Item) -> None:
    """In "a price between 1900 and 2000" the numbers are no years."""
    is_years = all(isinstance(each, Named) and each.unit == "year" for each in during.value.periods)
    is_bare = during.value.bound == "between" or during.after("is", "of")
    if during.after("compared") or (is_years and is_bare and measure.after("with", "has", "a")):
        raise unplaced(during)


@rules("not during")
def _outside(_: Scope, word: Item, during: Item) -> Item | None:
    is_plain = not word.value and not during.after("verb", "has")
    return word.but("during", replace(during.value, negated=True), during) if is_plain else None


@rules("date during")
def _of_date(_: Scope, date: Item, during: Item) -> Item | None:
    if during.value.time or date.after(*GROUPING, "implied") or (date.after("which") and not date.is_participle):
        return None
    return date.but("during", replace(during.value, time=date.value), during)


def with_times(items: list[Item], scope: Scope) -> list[Item]:
    """Gives each unit and period the date that the question names, and makes each unit a column."""
    if not items:
        return items
    dates = [item for item in items if item.kind == "date" and not item.after("implied")]
    named = [item.value for item in dates] + [i.value.time for i in items if i.kind == "during" and i.value.time]
    time = named[0] if len(set(named)) == 1 else None
    # A season may run over two years, so it is the table's own year where there is one.
    if not time and "season" in items[0].span.question.lower() and (year := scope.calendar("year")):
        time = year
    users = [item for item in items if item.kind in ("unit", "trend", "growth", "running", "moving")]
    has_unit = any(item.kind == "unit" for item in users)
    has_period = any(item.kind == "during" and not item.value.time for item in items)
    is_event = all(item.is_participle for item in dates)
    is_used_up = time and time.column.role is Role.TIME and (has_unit or (is_event and (users or has_period)))
    settled = []
    for item in items:
        if item.kind == "unit" and _is_row(item, scope):
            day = scope.time(item)
            settled.append(item.but("thing", Thing("day", scope.table.name, day, (day,), is_rows=True)))
        elif item.kind == "unit":
            settled.append(item.but("column", unit_of(scope, item.value, item, time)))
        elif item.kind == "during" and not item.value.time and time and (is_event or time.column.role is Role.TIME):
            settled.append(replace(item, value=replace(item.value, time=time)))
        elif item.kind == "when":
            settled.append(item.but("date", scope.time(item)).led_by("which"))
        elif (
            item.kind != "date"
            or item not in dates
            or not is_used_up
            or (item.after(*GROUPING) and settled and not has_unit)
        ):
            settled.append(item)
    scope.named_time = time
    # "By order month": the mark belongs to the unit.
    lost = frozenset(mark for item in dates if item not in settled for mark in item.lead if mark in GROUPING)
    return [item.led_by(*lost) if item.kind == "column" and is_time(item.value) else item for item in settled]


def _is_row(unit: Item, scope: Scope) -> bool:
    """Where each row is a day, "rainy days" are rows."""
    time = scope.table.main_time
    is_daily = time is not None and time.unique and time.column.type == "DATE"
    return is_daily and unit.span.text.lower() == "days" and not unit.after(*GROUPING)


def unit_of(scope: Scope, unit: str, item: Item, time: q.ColumnRef | None = None) -> q.Expression:
    """The year, month... of each row: from a date, or else from a column that holds just that."""
    part = _PARTS.get(unit, unit if unit in ("hour", "minute") else None)
    has_dates = any(each.column.role is Role.TIME for each in scope.fields())
    is_named = time is not None and (time.column.role is Role.TIME or unit == "year")
    if not is_named and (not has_dates or part in ("hour", "minute")) and (own := scope.calendar(part or unit)):
        return own
    clocks = [column for column in scope.table.columns.values() if column.column.type == "TIME"]
    if part == "hour" and len(clocks) == 1 and not (time and time.column.column.type != "DATE"):
        return q.DatePart(q.ColumnRef((), clocks[0]), part)
    time = time if time and (time.column.role is Role.TIME or unit in ("year", "decade")) else scope.time(item)
    if unit == "decade":
        return q.Bin(unit_of(scope, "year", item, time), 10)
    if time.column.role is not Role.TIME:
        if unit != "year":
            raise unplaced(item, why=f"{spoken(time.column.name)} holds only years")
        return time
    if unit == "second" or (part in ("hour", "minute") and time.column.column.type == "DATE"):
        raise unplaced(item, why=f"{spoken(time.column.name)} is not that fine")
    return q.DatePart(time, part) if part else q.Bucket(time, unit)


def is_time(value: object) -> bool:
    """Whether an expression's values run in the order of time."""
    if isinstance(value, q.Bin):
        return is_time(value.of)
    if isinstance(value, q.ColumnRef):
        return value.column.role in (Role.TIME, Role.CALENDAR) or bool(calendar_order(value))
    return isinstance(value, q.Bucket | q.DatePart)


def usual_unit(scope: Scope, item: Item, durings: list[During]) -> q.Expression:
    """The grain of a trend that names none: days for a few months of data, months for some years, and then years."""
    if not any(each.column.is_time for each in scope.fields()) and (month := scope.calendar("month")):
        return month
    time = scope.named_time or scope.time(item)
    if time.column.role is not Role.TIME:
        return scope.calendar("month") or time if time.column.column.distinct == 1 else time
    spans = [dates_of(scope, each, time) for each in durings if each.bound in ("in", "between") and not each.negated]
    days = sum((span[-1].end - span[0].start).days for span in spans if span) or scope.days_spanned(time)
    return q.Bucket(time, "day" if days <= 92 else "month" if days <= 3660 else "year")


def dates_of(scope: Scope, during: During, time: q.ColumnRef) -> list[Dates]:
    """The dates of each of its periods. Empty if they recur."""
    found = []
    for period in during.periods:
        try:
            dates = _relative(scope, period, time) if isinstance(period, Relative) else period
            found.append(dates.dates() if isinstance(dates, Named) else dates)
        except (ValueError, OverflowError):
            raise Declined(f"found no such date as {period}") from None
    return [dates for dates in found if dates] if all(found) else []


def _relative(scope: Scope, period: Relative, time: q.ColumnRef) -> Dates:
    latest, today = scope.range(time.column)[1], datetime.date.today()
    if not isinstance(latest, datetime.date):
        if period.unit != "year" or latest < 1000:
            raise Declined(f"cannot count {period.unit}s back in {spoken(time.column.name)}, which holds only years")
        latest = datetime.date(int(latest), 1, 1)
    dates = period.dates(latest, today)
    if dates != period.dates(today, today):
        end = period_name(latest, "day" if time.column.role is Role.TIME else "year")
        scope.assume(f"periods are counted back from {end}, where the data ends")
    return dates


def condition_of(scope: Scope, item: Item) -> q.Condition:
    during: During = item.value
    first = during.periods[0]
    if during.bound != "in" and (dated := _in_only_year(scope, item)):
        return condition_of(scope, replace(item, value=dated))
    if isinstance(first, Named) and not (first.year or first.decade):
        condition = _recurring(scope, item, first)
    else:
        time = during.time or scope.time(item)
        condition = _between(scope, item, time, dates_of(scope, during, time))
    return q.Not(condition) if during.negated else condition


def _in_only_year(scope: Scope, item: Item) -> During | None:
    """In data of one year, "after 15 March" needs no year."""
    periods = [each for each in item.value.periods if isinstance(each, Named) and each.month and not each.year]
    if len(periods) < len(item.value.periods) or not any(each.column.role is Role.TIME for each in scope.fields()):
        return None
    first, last = scope.range((item.value.time or scope.time(item)).column)
    dated: During = replace(
        item.value, periods=tuple(replace(each, year=getattr(last, "year", None)) for each in periods)
    )
    return (
        dated
        if getattr(first, "year", 0) == getattr(last, "year", None)
        and periods == sorted(periods, key=lambda each: each.month or 0)
        else None
    )


def _between(scope: Scope, item: Item, time: q.ColumnRef, spans: list[Dates]) -> q.Condition:
    bound = item.value.bound
    if not spans or spans[0].start >= spans[-1].end:
        raise unplaced(item, why="give both ends a year, with the earlier first")
    start = None if bound in ("before", "until") else spans[0].end if bound == "after" else spans[0].start
    end = None if bound in ("after", "since") else spans[0].start if bound == "before" else spans[-1].end
    label = f"from {spans[0].name} to {spans[-1].name}" if spans[1:] else f"{bound} {spans[0].name}"
    if bound == "in" and (spans[0].end - spans[0].start).days == 1:
        label = f"on {spans[0].name}"
    if time.column != scope.lexicon.tables[time.column.table].main_time:
        label = f"with {spoken(time.column.name)} {label}"
    ends = [(operator, day) for operator, day in ((">=", start), ("<", end)) if day]
    if time.column.role is Role.TIME:
        return q.Junction("and", tuple(q.Compare(time, operator, (day,)) for operator, day in ends), label)
    if any(len(example.partition(".")[0]) < 4 for example in time.column.column.examples):
        raise unplaced(item, why=f"{spoken(time.column.name)} does not hold four-digit years")
    if all((day.month, day.day) == (1, 1) for _, day in ends):
        if start and end and end.year == start.year + 1:
            return q.Compare(time, "=", (start.year,), label)
        return q.Junction("and", tuple(q.Compare(time, operator, (day.year,)) for operator, day in ends), label)
    period = item.value.periods[0]
    if bound != "in" or not isinstance(period, Named) or not period.year:
        raise unplaced(item, why=f"{spoken(time.column.name)} holds only years")
    return q.Junction("and", (q.Compare(time, "=", (period.year,)), _recurring(scope, item, period)), label)


def _recurring(scope: Scope, item: Item, period: Named) -> q.Condition:
    """A month, a quarter or a day of the week, in any year."""
    during: During = item.value
    last = during.periods[-1]
    if during.time and during.time.column.role is not Role.TIME and not period.year:
        raise unplaced(item, why=f"{spoken(during.time.column.name)} holds only years")
    if period.weekdays and during.bound == "in":
        return _named_as(unit_of(scope, "weekday", item, during.time), period.weekdays, item, f"on {period}")
    if not isinstance(last, Named) or (during.bound != "in" and (period.day or last.day or period.weekdays)):
        raise unplaced(item, why="give it a year")
    start, end = _months(period)[0], _months(last)[-1]
    if during.bound not in ("in", "between") or last.year != period.year:
        raise unplaced(item, why="give it a year")
    months = [(start - 1 + step) % 12 + 1 for step in range((end - start) % 12 + 1)]
    label = f"from {period} to {last}" if during.bound == "between" else f"{'on' if period.day else 'in'} {period}"
    month = unit_of(scope, "month of year", item, during.time)
    is_named = isinstance(month, q.ColumnRef) and not month.column.numeric
    names = tuple(MONTHS[number - 1] for number in months)
    test = _named_as(month, names, item, label) if is_named else q.Compare(month, "=", tuple(months), label)
    if not period.day:
        return test
    return q.Junction(
        "and", (test, q.Compare(unit_of(scope, "day of month", item, during.time), "=", (period.day,))), label
    )


def _months(period: Named) -> range:
    if period.month:
        return range(period.month, period.month + 1)
    size, number = (3, period.quarter) if period.quarter else (6, period.half or 1)
    return range(size * (number - 1) + 1, size * number + 1)


def _named_as(column: q.Expression, names: tuple[str, ...], item: Item, label: str) -> q.Compare:
    """A test for days or months by name, as a column of text spells them."""
    if not (held := calendar_order(column)):
        raise unplaced(item, why="the data does not say which number stands for which")
    spelled = tuple(each for each in held if any(name.lower().startswith(each.lower()) for name in names))
    return q.Compare(column, "=", spelled or names, label)
