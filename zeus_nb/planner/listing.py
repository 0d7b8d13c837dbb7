"""Plans a list: of rows, or of the different values of some columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from zeus_nb.core.roles import Role
from zeus_nb.planner import query as q
from zeus_nb.planner.charts import Drawing
from zeus_nb.planner.figures import adds_up
from zeus_nb.planner.items import Declined, Item, Thing, unplaced
from zeus_nb.planner.nouns import GROUPING
from zeus_nb.planner.phrases import describe
from zeus_nb.planner.ranking import Ranking, Sorting
from zeus_nb.planner.request import NOUNS, ChartPlan, QueryPlan, Request, keys_of

_FIGURES = ("figure", "share", "growth", "trend", "running", "moving", "distribution", "pivot")
_COMPARISONS = ("difference", "vary", "relate", "versus", "contrast")


def owns(thing: Item, items: Sequence[Item]) -> bool:
    """Whether they are all columns of the thing's own table."""
    return all(each.column.table == thing.value.table for item in items for each in q.fields_in(item.value))


def is_listing(ask: Request, ranking: Ranking | None, sorting: Sorting | None) -> bool:
    """Whether a question asks for rows, and not for figures about groups of them."""
    if ask.all(*_FIGURES, *_COMPARISONS):
        return False
    measures, named = ask.all("measure"), ask.nouns
    rows = [item for item in named if item.is_one_row or (item.after("own") and item.is_plural)]
    if ranking and ranking.key:
        return _ranks_rows(ask, rows, ranking.key, ranking.is_counted)
    if ranking and ranking.word.kind != "limit" and any(not item.is_rows for item in named):
        return False
    groups = [item for item in (*ask.groups, *measures) if item.after(*GROUPING) and not item.is_one_row]
    if groups and not (sorting and rows and all(item in sorting.keys for item in groups)):
        return False
    if not measures or ranking:
        return bool(named or measures) or not ask.groups
    return _lists_measures(ask, rows, is_listed=bool(sorting) or any(item.after("list") for item in ask.said))


def _ranks_rows(ask: Request, rows: Sequence[Item], key: Item, is_counted: bool) -> bool:
    """ "The city of the oldest member" ranks rows, but "the city with the oldest members" ranks cities."""
    others = [item for item in ask.nouns if not item.is_rows]
    if key.kind == "measure" and any(row.is_rows and row.value.is_repeated and not row.after("plain") for row in rows):
        return False
    if not others:
        return (
            bool(rows)
            or not ask.groups
            or all(item.after("each") or (item.after("per") and not key.after("by")) for item in ask.groups)
        )
    last = others[-1]
    if (last.kind == "thing" and last.value.key.path and owns(last, [key])) or (key.kind == "date" and rows):
        return True
    return any(
        not (row.is_plural and row.is_rows)
        or ask.place(row) < ask.place(key)
        or (is_counted and ask.beside(key, 1) is row)
        for row in rows
    )


def _lists_measures(ask: Request, rows: Sequence[Item], is_listed: bool) -> bool:
    """ "The prices of books" is a list, but "the revenue from orders" is a total."""
    measures = ask.all("measure")
    others = [item for item in ask.nouns if not item.is_rows]
    is_summed = any(item.after("summed") and adds_up(item.value) for item in measures)
    if any(_names_one_row(condition, measures) for condition in ask.where) and not is_summed:
        return True
    if ask.where[1:] and not ask.nouns and all(adds_up(i.value) is None and not i.after("summed") for i in measures):
        return True
    owners = [
        *rows,
        *(item for item in others if item.kind == "thing" and item.value.key.path and owns(item, measures)),
    ]
    if ask.groups or not owners:
        return bool(ask.groups) or (is_listed and not others)
    is_total = not others and all(adds_up(item.value) or item.after("summed") for item in measures)
    return not is_total or is_listed or ask.place(owners[0]) == 0 or " are the " in owners[0].span.question.lower()


def _names_one_row(condition: q.Condition, measures: Sequence[Item]) -> bool:
    match condition:
        case q.Compare(q.ColumnRef(column=column), "="):
            is_rare = (column.column.distinct or 0) > 500 and not any(adds_up(item.value) for item in measures)
            tables = {each.column.table for item in measures for each in q.fields_in(item.value)}
            return (column.unique or is_rare) and tables == {column.table}
    return False


def plan_listing(ask: Request, ranking: Ranking | None, sorting: Sorting | None, drawing: Drawing) -> QueryPlan:
    key = ranking.key if ranking else None
    within = tuple(each for item in ask.groups if key and not item.is_one_row for each in keys_of(item))
    items = ask.take_all(*NOUNS, "measure")
    if stray := [
        item for item in items if key and item is not key and item.kind == "measure" and item.after(*GROUPING)
    ]:
        raise unplaced(*stray)
    keys = [item for item in items if item is key or (sorting and item in sorting.keys and item is not items[0])]
    asked = [item for item in items if item not in keys and not item.after(*GROUPING)]
    if not asked and not ranking and not (ask.where and any(item.after("list", "which") for item in ask.said)):
        raise Declined("found nothing to list or to count, and no earlier question that this one continues")
    if not sorting:
        _check_listed(items)
    shown = _shown(ask, asked, is_ranked=bool(key))
    if len(shown) == 1 and any(
        isinstance(each, q.Compare) and each.operator == "=" and each.left in shown for each in ask.where
    ):
        raise Declined(f"would only give back the {describe(shown[0])} that it was given")
    is_distinct = bool(ask.take("distinct")) or (
        bool(shown) and not keys and not within and _lists_values(ask, asked, items)
    )
    every = [q.ColumnRef((), column) for column in ask.scope.table.columns.values()] if key else []
    sorted_by = [item.value for item in keys if item.kind != "thing" and (shown or every)]
    columns = tuple(dict.fromkeys([*within, *(shown or every), *sorted_by]))
    query = ask.query(columns=columns, distinct=is_distinct and bool(shown))
    if sorting:
        query = replace(query, order=sorting.orders(columns[:1] or _labels_of(ask.scope.rows())))
    query = ranking.of_rows(query, within) if ranking else query
    things = [item.value.noun for item in asked if item.kind == "thing"]
    labels = [each for each in shown if isinstance(each, q.ColumnRef) and each.column.role is Role.DIMENSION]
    chart = ChartPlan(kind=None if drawing.kind else "none")
    if ranking and key and key.kind == "measure" and ranking.count > 1 and labels and not within:
        chart = ChartPlan(kind=drawing.kind or "bar", x=labels[-1], y=(key.value,))
    return QueryPlan(
        query=query, chart=chart, noun=things[0] if things else "" if is_distinct else ask.scope.rows().noun
    )


def _lists_values(ask: Request, asked: Sequence[Item], items: Sequence[Item]) -> bool:
    """ "Which genres" lists each once, but "the genres of books" has a row for each book."""
    first = asked[0]
    if first.after("which") and not first.is_rows and first.kind != "measure":
        return True
    is_of_rows = any(item.is_rows or item.after("own") or item.kind == "measure" for item in items)
    is_filtered = any(isinstance(each, q.Compare) for each in ask.where)
    return not is_of_rows and not (is_filtered and first.after("all", "the"))


def _check_listed(items: Sequence[Item]) -> None:
    for before, item in pairwise(items):
        if item.kind != "column":
            continue
        if item.after("in") and not item.after(*GROUPING, "which"):
            raise unplaced(item)
        if item.after("of") and before.kind != "thing" and not any(f.column.unique for f in q.fields_in(item.value)):
            raise unplaced(item, why=f"it has no {before.span.text} of its own")


def _labels_of(thing: Thing) -> tuple[q.Expression, ...]:
    return thing.labels or thing.fields


def _shown(ask: Request, asked: Sequence[Item], is_ranked: bool) -> list[q.Expression]:
    """The columns that were named, or else what the rows are called. Empty for every column."""
    columns = [item for item in asked if item.kind != "thing"]
    shown: list[q.Expression] = []
    for item in asked:
        if item.kind != "thing":
            shown.append(item.value)
        elif not item.is_rows and not (columns and item.after("of", "for")):
            shown += item.value.fields if item is asked[0] else _labels_of(item.value)
        elif item.is_rows and (item is asked[0] or item.after("and", "which")):
            is_named = item.value.labels and not item.after("plain") and (is_ranked or item.after("which", "what"))
            if not is_named and not asked[1:]:
                return []
            shown += _labels_of(item.value)
    if shown and all(item.kind == "measure" for item in columns) and len(columns) == len(shown):
        shown[:0] = ask.scope.rows().labels
    return shown
