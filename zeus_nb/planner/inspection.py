"""Questions about the data itself: what it holds, what is missing or repeated, and why a figure changed."""

from __future__ import annotations

from dataclasses import replace

from zeus_nb.planner import query as q
from zeus_nb.planner.conditions import is_present
from zeus_nb.planner.figures import figures_of
from zeus_nb.planner.items import Item, unplaced
from zeus_nb.planner.periods import Named, Relative
from zeus_nb.planner.phrases import describe
from zeus_nb.planner.request import (
    NOUNS,
    Analysis,
    ChartPlan,
    QueryPlan,
    Request,
    compared_periods,
    keys_of,
    read_conditions,
)


def plan_of(ask: Request) -> QueryPlan | None:
    return _why(ask) or _missing_values(ask) or _duplicates(ask) or _profile(ask)


def _profile(ask: Request) -> QueryPlan | None:
    """ "Describe the data" is the profile of a table, and "describe age" the summary of one number."""
    if not (words := ask.all("describe", "columns")):
        return None
    measures = ask.all("measure")
    is_outliers = any(item.span.text.lower().startswith(("outlier", "anomal")) for item in words)
    if words[0].kind == "describe" and ask.all("measure", "figure", "column") and not is_outliers:
        ask.drop(words)
        if (
            len(measures) == 1
            and not ask.all("figure")
            and (not ask.groups or words[0].span.text.lower() == "describe")
        ):
            ask.drop(measures)
            for figure in figures_of("summary", measures[0].value):
                ask.add(measures[0].but("figure", figure))
        return None
    named = [item for item in ask.all("thing") if item.value.table == ask.table]
    ask.drop([*words, *named])
    ask.take("function", "summary")
    return QueryPlan(query=ask.query(), analysis=Analysis(table=ask.table if named else None))


def _why(ask: Request) -> QueryPlan | None:
    if not (word := ask.take("why")):
        return None
    changes = ask.take_all("growth", "versus", "more", "than", "compare", "difference", "between")
    measured = (
        ask.take_all("figure", "measure") or ask.take_all("thing") or [i for i in ask.all("test") if i.after("flag")]
    )
    ask.drop([*measured, *(item for item in ask.all("thing") if item.is_rows)])
    durings = compared_periods(ask) or ask.all("during")
    periods = [period for item in durings for period in item.value.periods]
    is_plain = all(item.value.bound in ("in", "between") and not item.value.negated for item in durings)
    if len(measured) != 1 or not (changes or periods) or periods[2:] or not is_plain:
        raise unplaced(word, why="it explains a change in one figure, as in “why did sales drop in March?”")
    if periods[1:] and (durings[0].value.bound == "between" or durings[0].after("from")):
        periods.reverse()
    ask.drop(durings)
    by = [each.column.name for item in ask.groups for each in q.fields_in(keys_of(item)[-1])]
    ask.drop(ask.groups)
    read_conditions(ask)
    if any(isinstance(node, q.Among | q.Scalar) for node in q.walk(ask.where)):
        raise unplaced(word, why="it takes only plain conditions")
    period, against = [*(_period_text(each, word) for each in periods), None, None][:2]
    against = "a year earlier" if not against and any(item.value == "year" for item in changes) else against
    asked = Analysis(table=ask.table, measure=_measure_text(measured[0]), period=period, against=against, by=tuple(by))
    return QueryPlan(query=ask.query(), analysis=asked)


def _measure_text(item: Item) -> str:
    if item.kind == "thing":
        return item.span.text
    flags = [node.left for node in q.walk(item.value) if isinstance(node, q.Compare) and node.operator == "true"]
    value = flags[0] if flags else item.value
    return value.column.name if isinstance(value, q.ColumnRef) else describe(value)


def _period_text(period: Named | Relative, word: Item) -> str:
    if isinstance(period, Relative) and period.count == 1:
        return f"last {period.unit}" if period.which in ("last", "previous") else period.unit
    if isinstance(period, Relative) or period.unit in ("weekday", "half", "decade"):
        raise unplaced(word, why="it compares one day, month, quarter or year with another")
    if not period.year or period.unit == "year":
        return str(period)
    parts = [f"Q{period.quarter}"] if period.quarter else [f"{part:02}" for part in (period.month, period.day) if part]
    return "-".join([str(period.year), *parts])


def _missing_values(ask: Request) -> QueryPlan | None:
    """ "Which columns have missing values?", or the rows that have any."""
    if not (word := ask.take("missing")):
        return None
    lacked = ask.beside(word, 1)
    if lacked and lacked.kind == "thing" and lacked.lead <= {"a", "the"}:
        raise unplaced(lacked, why="name the column whose values are missing", is_local=True)
    columns = [q.ColumnRef((), column) for column in ask.scope.table.columns.values()]
    counted = ask.take_all("figure")
    is_of_rows = not ask.has("columns") and any(not item.after("alone") for item in counted)
    is_listed = not ask.has("columns") and not counted and any(item.after("plain") for item in ask.all("thing"))
    is_share, extreme = ask.take("share"), ask.take("extreme", "high")
    ask.drop(item for item in ask.all("thing", "columns") if item.is_rows or item.kind == "columns")
    read_conditions(ask)
    if is_of_rows or is_listed:
        ask.where.append(
            q.Junction("or", tuple(q.Compare(each, "missing") for each in columns), "with a missing value")
        )
        return QueryPlan(query=ask.query(figures=(ask.scope.count(),) * is_of_rows), chart=ChartPlan(kind="none"))
    rows = ask.scope.count()
    counts = [replace(rows, where=q.Compare(column, "missing")) for column in columns]
    figures = tuple(q.Calculation("%", each, rows) for each in counts) if is_share else tuple(counts)
    step = q.Unpivot("missing_pct" if is_share else "missing")
    return QueryPlan(query=ask.query(figures=figures, steps=(step,), limit=1 if extreme else None), noun="column")


def _duplicates(ask: Request) -> QueryPlan | None:
    """How many rows repeat an earlier one, in all their columns or in those named; or which they are."""
    word = ask.take("duplicate")
    if not word:
        return None
    counted = ask.take_all("figure")
    named = [
        item
        for item in ask.take_all(*NOUNS)
        if not item.is_rows
        or (item.value.key and not item.after("plain") and item.span.text.lower().endswith(("id", "ids")))
    ]
    read_conditions(ask)
    columns = tuple(key for item in named for key in keys_of(item)[:1])
    where = (*ask.where, *map(is_present, columns))
    columns = columns or tuple(q.ColumnRef((), column) for column in ask.scope.table.columns.values())
    count = q.Aggregate("count", label="copies")
    query = ask.query(columns=columns, figures=(count,), where=where).then(q.Keep(q.Compare(count, ">", (1,))))
    if not counted and not any(item.after("there", "a") for item in ask.said):
        return QueryPlan(query=replace(query, order=(q.Order(count, descending=True),)), chart=ChartPlan(kind="none"))
    extra = q.Aggregate("sum", q.Calculation("-", count, 1), label="duplicate rows")
    query = replace(query, steps=()).then(q.Regroup((), (extra,)))
    ask.scope.assume("a duplicate is a row that repeats an earlier one")
    return QueryPlan(query=query)
