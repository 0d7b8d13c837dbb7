"""What is done to a figure once it is worked out: its share, its change, its running total or its moving average."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING

from zeus_nb.core.roles import Role
from zeus_nb.planner import query as q
from zeus_nb.planner.conditions import is_present
from zeus_nb.planner.figures import rate_of
from zeus_nb.planner.items import Ambiguous, Item, unplaced
from zeus_nb.planner.nouns import GROUPING
from zeus_nb.planner.periods import Dates, Named, period_name, shifted, start_of
from zeus_nb.planner.phrases import describe, value_label
from zeus_nb.planner.request import NOUNS, Request, as_group, compared_periods, keys_of
from zeus_nb.planner.times import During, dates_of, is_time, unit_of, usual_unit

if TYPE_CHECKING:
    from zeus_nb.planner.charts import Drawing

Applied = tuple[q.Query, q.Expression]
"""A query, and the figure of it that the question is chiefly about."""

_UNITS = ("day", "week", "month", "quarter", "year")


@dataclass(frozen=True)
class Share:
    word: Item
    part: q.Condition | None
    """The rows whose share is asked for. Without it, each group's share is."""

    def applied(self, query: q.Query, key: q.Expression, named: Sequence[Item], ask: Request) -> Applied:
        ask.drop([self.word])
        if not _is_divisible(key):
            raise unplaced(self.word, why=f"{describe(key)} is not a total that can be shared out")
        if self.part:
            if query.steps:
                raise unplaced(self.word, why="ask for the share by itself")
            share = rate_of(self.part, key)
            return replace(query, figures=(*(each for each in query.figures if each != key), share.left, share)), share  # type: ignore[arg-type]
        if not query.groups:
            raise unplaced(self.word, why="say whose share it is")
        wholes = [item for item in named if item.after("each")] or [item for item in named if is_time(item.value)]
        wholes = wholes or [
            item for item in named if item.after(*GROUPING) and not all(i.after(*GROUPING) for i in named)
        ]
        within = tuple(each for item in wholes[: len(named) - 1] for each in keys_of(item))
        share = q.Calculation("%", key, q.Window("total", key, within=within))
        # The whole is that of all groups, so a test of groups comes after.
        return replace(query, steps=(q.Derive((share,)), *query.steps)), share


def _is_divisible(figure: q.Expression) -> bool:
    if isinstance(figure, q.Formula):
        return figure.metric.grouped is not None and figure.metric.grouped.key in ("sum", "count")
    return isinstance(figure, q.Aggregate) and figure.function in ("sum", "count", "distinct")


def read_share(ask: Request) -> Share | None:
    """Takes the conditions that make the part. The others stay, and choose the whole."""
    word = ask.has("share")
    # In "a percent drop" it says how the change is measured.
    if not word or (ask.has("growth") and word.span.text.lower().startswith(("percent", "pct", "%"))):
        return None
    ask.drop(item for item in ask.all("share") if item is not word)
    tests = [item for item in ask.all("test") if not q.is_figure(item.value)]
    periods = ask.all("during")
    if any(q.is_figure(item.value) for item in ask.all("test")) and not tests:
        raise unplaced(word, why="ask how many there are first")
    after = [item for item in tests if ask.place(item) > ask.place(word)]
    said = [item for item in (*after, *periods) if _is_predicate(ask, item)]
    # In "the share of freelancers with debt" the first condition stands for a noun, and so chooses the whole.
    is_noun = bool(after) and after[0].after("of") and after[0].is_plural
    said = said or [item for item in after[1:] if item.after("that") or (is_noun and item.after("with"))]
    has_groups = bool(ask.groups) or any(item.kind != "thing" or item.after("which") for item in ask.nouns)
    if predicates := [item for item in said if item.kind == "test"]:
        # In "of those who left, how many are men" the last verb has the question.
        first = next((item for item in reversed(predicates) if not item.after("and", "or")), predicates[0])
        part = [
            item
            for item in after
            if item is first or (ask.place(item) > ask.place(first) and not item.after("in", "for", "among"))
        ]
    elif said and not has_groups:
        part = said
    else:
        loose = [item for item in tests if not item.after("among") and not (has_groups and item.after("in", "for"))]
        is_last = loose[1:] and loose[-1].lead == {"flag"} and not ask.beside(loose[-1], 1)
        part = (
            [item for item in (loose[-1:] if is_last else loose) if item.after("flag")][:1]
            or loose[:1]
            or ([] if has_groups or ask.all("extreme") else periods[:1])
        )
    ask.drop(part)
    conditions = [ask.condition(item) for item in part]
    return Share(word, q.all_of(conditions, "or" if any(i.after("or") for i in part[1:]) else "and") if part else None)


def _is_predicate(ask: Request, item: Item) -> bool:
    """Whether a verb comes before a condition, as in "came from customers in Peru"."""
    before = ask.beside(item, -1)
    led = [item, before] if before and before.kind == "thing" and not before.after("of") else [item]
    return any(each.after("is", "verb", "has", "do") and not each.after("that") for each in led)


@dataclass(frozen=True)
class Change:
    """A figure on two sides, such as two years, and how they differ."""

    before: q.Condition
    after: q.Condition
    word: Item | None
    is_in_time: bool = True
    is_relative: bool = False

    def applied(self, query: q.Query, key: q.Expression, named: Sequence[Item], ask: Request) -> Applied:
        if query.steps:
            raise unplaced(self.word or ask.said[0], why="that figure has to be compared by itself")
        pairs = {figure: [q.restricted(figure, side) for side in (self.before, self.after)] for figure in query.figures}
        before, after = pairs[key]
        figures = [side for pair in pairs.values() for side in pair]
        query = replace(query, where=(*query.where, q.all_of([self.before, self.after], "or")), figures=tuple(figures))
        if not self.is_in_time:
            is_ratio = self.word is not None and self.word.kind == "ratio"
            gap = q.Calculation("/" if is_ratio else "-", before, after, "ratio" if is_ratio else "difference")
            return query.then(q.Derive((gap,))), gap
        change = q.Calculation("-", after, before, "change")
        relative = q.Calculation("%", change, q.Calculation("abs", before, 0), "change")
        query = query.then(q.Derive((change, relative)))
        if (
            self.word
            and self.word.value in ("up", "down")
            and any(item.after("which", "what", "list") or self.word.after("that") for item in named)
        ) and not any(item.kind == "extreme" for item in ask.said):
            query = query.then(q.Keep(q.Compare(change, ">" if self.word.value == "up" else "<", (0,))))
        return query, relative if self.is_relative else change


def _is_relative(ask: Request, words: Sequence[Item]) -> bool:
    """Growth is in percent, and an increase is not, unless the question says so."""
    is_fast = any("fast" in item.span.text.lower() for item in ask.all("extreme"))
    return (
        bool(ask.take("share") or ask.take("rate")) or is_fast or any(item.value in ("rate", *_UNITS) for item in words)
    )


def _turn_ranking(ask: Request) -> None:
    """The biggest drop is the lowest change."""
    if ask.has("growth", "down"):
        for item in ask.all("extreme"):
            ask.put(item, replace(item, value="high" if item.value in ("low", "bottom") else "low"))


def read_change(ask: Request) -> Change | None:
    """ "2020 vs 2019", "growth from 2019 to 2020", or "growth in 2020", which is against the year before."""
    _turn_ranking(ask)
    words = ask.all("growth", "difference")
    has_unit = any(is_time(item.value) for item in ask.all(*NOUNS)) or bool(ask.has("trend"))
    periods = compared_periods(ask)
    cues = ask.all("versus", "contrast", "compare", "more")
    if periods and (
        periods[2:] or has_unit or (periods[0].value.periods[0].unit == "weekday" and not words) or not (words or cues)
    ):
        _period_groups(ask, periods, cues)
        return None
    if not periods:
        steps = [item for item in words if item.value in _UNITS]
        if not words or has_unit or not (periods := _implied_periods(ask, words[0], steps)):
            return None
    if more := ask.has("more") and ask.has("than") and ask.has("more"):
        # "Less in 2025 than in 2024" is a fall, and "less in 2024 than in 2025" a rise.
        is_later_first = str(periods[0].value.periods[0]) > str(periods[1].value.periods[0])
        if all(
            getattr(item.value.periods[0], "unit", "") == "year" and isinstance(item.value.periods[0], Named)
            for item in periods
        ):
            words = [more.but("growth", "up" if (more.value == "high") == is_later_first else "down"), *words]
        elif any(item.after("which") for item in ask.nouns):
            raise unplaced(more, why="ask which rose or fell from one period to the other")
    ask.drop([*periods, *words, *cues, *ask.all("between", "than")])
    time = periods[0].value.time
    if all(
        dated := [
            dates_of(ask.scope, item.value, time or ask.scope.time(item)) if _is_dated(item) else [] for item in periods
        ]
    ):
        periods = [item for _, item in sorted(zip(dated, periods, strict=True), key=lambda pair: pair[0][0].start)]
    before, after = map(ask.condition, periods)
    return Change(before, after, next(iter(words), None), is_relative=_is_relative(ask, words))


def _is_dated(item: Item) -> bool:
    period = item.value.periods[0]
    return not isinstance(period, Named) or bool(period.year or period.decade)


def _period_groups(ask: Request, periods: Sequence[Item], cues: Sequence[Item]) -> None:
    """ "Monthly sales, 2019 vs 2020" has a line for each year, and "sales in 2019 and 2020" a figure for each."""
    is_asked = bool(cues) or (
        bool(ask.all("figure", "measure")) and periods[-1].after("and") and not ask.all("extreme")
    )
    has_unit = any(is_time(item.value) for item in ask.all(*NOUNS))
    if not is_asked or (has_unit and not cues) or any(item.after("both") for item in periods):
        return
    ask.drop([*periods, *cues])
    as_group(ask, [(value_label(each), each) for each in map(ask.condition, periods)], periods[0])
    for item in ask.all("column") if periods[0].value.periods[0].unit == "year" else ():
        if isinstance(item.value, q.Bucket) and item.value.unit in ("month", "quarter"):
            ask.put(item, replace(item, value=q.DatePart(item.value.of, item.value.unit)))


def _implied_periods(ask: Request, word: Item, steps: Sequence[Item]) -> list[Item]:
    durings = ask.all("during")
    if word.kind != "growth" or durings[1:] or (word.value == "change" and word.after("how") and not durings):
        return []
    if not durings:
        is_ranked = (ask.all("extreme") and ask.nouns) or any(item.after("which") for item in ask.nouns)
        if is_ranked and not steps:
            raise _which_years(ask, word)
        return []
    item, during = durings[0], durings[0].value
    if during.negated or not (_is_dated(item) or during.bound == "between"):
        return []
    if during.bound == "between" and not steps:
        sides = list(during.periods)
    elif during.bound in ("in", "since") and getattr(during.periods[0], "count", 1) == 1:
        unit, time = during.periods[0].unit, during.time or ask.scope.time(item)
        back = steps[0].value if steps else unit
        if unit not in _UNITS or _UNITS.index(back) < _UNITS.index(unit) or (steps and during.bound == "since"):
            return []
        (dates,) = dates_of(ask.scope, during, time)
        start = shifted(dates.start, back, -1) if during.bound == "in" else _latest_start(ask, time, unit)
        sides = [Dates(start, shifted(start, unit, 1), period_name(start, unit)), dates]
    else:
        return []
    ask.drop([item])
    return [replace(item, value=During("in", (side,), during.time)) for side in sides]


def _latest_start(ask: Request, time: q.ColumnRef, unit: str) -> date:
    latest = ask.scope.range(time.column)[1]
    return start_of(latest if time.column.role is Role.TIME else date(int(latest), 1, 1), unit)


def _which_years(ask: Request, word: Item) -> Ambiguous:
    first, last = (getattr(end, "year", end) for end in ask.scope.range(ask.scope.time(word).column))
    whole = replace(word.span, start=0, end=len(word.span.question.rstrip("?. ")))
    return Ambiguous(whole, [f"{whole.text} from {int(start)} to {int(last)}" for start in (last - 1, first)])


def read_gap(ask: Request, sides: Sequence[tuple[str, q.Condition]]) -> Change | None:
    """ "The difference in pay between men and women", or their ratio."""
    word = ask.has("difference") or ask.has("ratio")
    if not word or len(sides) != 2:
        return None
    ask.take_all("difference", "ratio", "between", "versus", "contrast")
    if not ask.all("figure", "measure"):
        if word.after("verb"):  # A "travel gap" is not one between numbers of rows.
            raise unplaced(word, why="name the column to compare", is_local=True)
        ask.add(word.but("figure", ask.scope.count()))
    return Change(sides[0][1], sides[1][1], word, is_in_time=False)


@dataclass(frozen=True)
class OverTime:
    """A figure in each period, set against those before it: growth, running or moving."""

    word: Item
    size: int = 1
    is_relative: bool = True

    def applied(self, query: q.Query, key: q.Expression, named: Sequence[Item], ask: Request) -> Applied:
        along = tuple(sorted((each for each in query.groups if is_time(each)), key=lambda each: not _is_year(each)))
        along = along or tuple(each for each in query.groups[-1:] if _is_number(each) and self.word.kind != "growth")
        if not along:
            raise unplaced(self.word, why="say over which unit of time, as in “by month”")
        within = tuple(each for each in query.groups if each not in along)
        if any(each.column.column.missing != 0 for each in q.fields_in(along)):
            query = replace(query, where=(*query.where, is_present(along[0])))
        if self.word.kind != "growth":
            if self.word.kind == "running" and not _is_divisible(key):
                raise unplaced(self.word, why=f"{describe(key)} does not add up")
            window = q.Window(self.word.kind, key, along, within, self.size)
            return query.then(q.Derive((window,))), window
        previous = self._previous(key, along, within)
        change = q.Calculation("-", key, previous, "change")
        relative = q.Calculation("%", change, q.Calculation("abs", previous, 0), "growth")
        query, shown = _with_earlier_periods(query, along[0])
        return query.then(q.Derive((change, relative)), *shown), relative if self.is_relative else change

    def _previous(
        self, key: q.Expression, along: tuple[q.Expression, ...], within: tuple[q.Expression, ...]
    ) -> q.Window:
        time = along[0]
        if not isinstance(time, q.Bucket):
            if self.word.value == "year" and along[1:]:
                return q.Window("previous", key, along[:1], (*within, *along[1:]))
            return q.Window("previous", key, along, within)
        step = self.word.value if self.word.value in _UNITS else time.unit
        if step != time.unit:
            if step != "year" or time.unit not in ("month", "quarter"):
                raise unplaced(self.word, why=f"it does not fit figures by {time.unit}")
            within += (q.DatePart(time, "month"),)  # type: ignore[arg-type]
        return q.Window("previous", key, along, within, step=step)


def _is_number(value: object) -> bool:
    """A running total may run along rounds or steps as well as dates."""
    return isinstance(value, q.ColumnRef) and value.column.is_measure


def _is_year(value: q.Expression) -> bool:
    return isinstance(value, q.ColumnRef) and value.column.unit == "year"


def _with_earlier_periods(query: q.Query, time: q.Expression) -> tuple[q.Query, list[q.Keep]]:
    """January's growth needs December, so a filter on whole periods is applied after the growth is worked out."""
    for condition in query.where:
        if later := _on_periods(condition, time):
            return replace(query, where=tuple(each for each in query.where if each is not condition)), [q.Keep(later)]
    return query, []


def _on_periods(condition: q.Condition, time: q.Expression) -> q.Condition | None:
    """A condition on dates as one on the periods that they fall in, if it cuts no period in two."""
    tests = [node for node in q.walk(condition) if isinstance(node, q.Compare)]
    if _is_year(time):
        return condition if tests and all(test.left == time for test in tests) else None
    if not isinstance(time, q.Bucket) or not isinstance(condition, q.Junction) or condition.word != "and":
        return None
    ends = [
        q.Compare(time, test.operator, (day.year if time.unit == "year" else day,))
        for test in tests
        for day in test.values
        if test.left == time.of and isinstance(day, date) and day == start_of(day, time.unit)
    ]
    return replace(condition, conditions=tuple(ends)) if len(ends) == len(tests) else None


def read_over_time(ask: Request, drawing: Drawing, has_change: bool) -> OverTime | None:
    """Also groups by time, if the question asks for a trend and names no unit."""
    words = ask.take_all("growth")
    trend = ask.take("trend")
    word = ask.take("running") or ask.take("moving") or ask.take("rolling")
    length = next(
        (item for item in ask.all("number") if word and word.kind != "running" and item.value.unit in _UNITS), None
    )
    timed = [item for item in ask.all(*NOUNS) if is_time(item.value) or (word and _is_number(item.value))]
    is_vague = all(item.value in ("change", "up", "down") for item in words) and not any(
        i.kind == "extreme" for i in ask.said
    )
    if words and is_vague and (trend or not timed or any(item.after("how") for item in ask.said)):
        if (
            words[0].value == "change"
            and not trend
            and not timed
            and ask.all(*NOUNS)
            and not any(i.after("has") for i in ask.said)
        ):
            return None
        trend, words = trend or words[0], []
    cue = (
        trend
        or word
        or next(iter(words), None)
        or (
            ask.said[0]
            if drawing.kind in ("line", "area")
            and not has_change
            and not (ask.groups and not ask.scope.table.main_time)
            else None
        )
    )
    if cue and not timed:
        unit = length.value.unit if length else next((item.value for item in words if item.value in _UNITS), None)
        ask.add(Item("column", _grain(ask, cue, unit, bool(words)), cue.span, frozenset({"by"})))
    elif (
        (
            (words or word)
            and len(timed) == 1
            and isinstance(month := timed[0].value, q.ColumnRef)
            and month.column.unit in ("month", "quarter")
        )
        and (year := ask.scope.calendar("year"))
        and year.column.column.distinct != 1
    ):
        ask.add(Item("column", year, timed[0].span, frozenset({"by"})))
    if words:
        is_relative = _is_relative(ask, words) or not any(item.kind == "extreme" for item in ask.said)
        return OverTime(next((item for item in words if item.value in _UNITS), words[0]), is_relative=is_relative)
    if not word or word.kind == "running":
        return OverTime(word) if word else None
    unit = next((item.value.unit for item in ask.all("column") if isinstance(item.value, q.Bucket)), None)
    if word.kind == "rolling" or not length or unit not in (None, length.value.unit):
        raise unplaced(word, why="ask for a moving average and give its length, as in “3-month moving average”")
    ask.drop([length])
    return OverTime(word, size=int(length.value.value))


def _grain(ask: Request, cue: Item, unit: str | None, is_growth: bool) -> q.Expression:
    scope = ask.scope
    if unit:
        return unit_of(scope, unit, cue, scope.named_time)
    usual = usual_unit(scope, cue, [item.value for item in ask.said if item.kind == "during"])
    is_years = is_growth and isinstance(usual, q.Bucket) and scope.days_spanned(usual.of) > 700
    return replace(usual, unit="year") if is_years and isinstance(usual, q.Bucket) else usual
