"""Reads the chart that a question asks for, and plans those that draw rows: scatter plots, histograms and box plots."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from zeus_nb.planner import query as q
from zeus_nb.planner.figures import adds_up, usual_figure
from zeus_nb.planner.items import Item, unplaced
from zeus_nb.planner.nouns import GROUPING, role
from zeus_nb.planner.request import NOUNS, ChartPlan, QueryPlan, Request, keys_of
from zeus_nb.planner.times import is_time

_USUAL_BINS = 20
_MOST_WHOLE_NUMBERS = 100
_DRAWN = (*NOUNS, "measure", "figure")


@dataclass(frozen=True, kw_only=True)
class Drawing:
    """What a question says about its chart."""

    is_wanted: bool = False
    kind: str | None = None
    stack: bool = False
    facet: bool = False
    x: q.Expression | None = None
    y: q.Expression | None = None
    is_binned: bool = False
    bins: int | None = None
    width: q.Number | None = None

    @property
    def is_summary(self) -> bool:
        return self.kind in ("line", "area", "hist", "heatmap") or self.is_binned


def read_drawing(ask: Request) -> Drawing:
    words = ask.take_all("chart")
    said = [item.value for item in words]
    kinds = [kind for kind in ("hist", "box", "heatmap", "area", "scatter", "line", "bar") if kind in said]
    stack = "stack" in said or any(item.after("stack") for item in ask.items)
    drawing = Drawing(
        is_wanted=bool(words), kind=next(iter(kinds), "bar" if stack else None), stack=stack, facet="facet" in said
    )
    for axis in ask.take_all("axis"):
        before, after = ask.beside(axis, -1), ask.beside(axis, 1)
        is_after = after and after.kind in _DRAWN and not axis.after("in", "is") and not after.after("and", *GROUPING)
        if not (drawn := after if is_after else before) or drawn.kind not in _DRAWN:
            raise unplaced(axis)
        drawing = replace(drawing, is_wanted=True, **{axis.value: drawn.value})
    if words or drawing.is_wanted:
        # "Distinguish them by colour" and "one chart" add nothing.
        ask.drop(item for item in ask.all("by") if item.value in ("color", "facet"))
        ask.drop(item for item in ask.all("number") if item.value.value == 1 and ask.beside(item, 1) in words)
    return _with_bins(ask, drawing)


def _with_bins(ask: Request, drawing: Drawing) -> Drawing:
    for word in ask.take_all("bins"):
        before, after = ask.beside(word, -1), ask.beside(word, 1)
        number = next((item for item in (after, before) if item and item.kind == "number" and item in ask.items), None)
        drawing = replace(drawing, is_binned=True)
        if before and before.kind == "figure" and before.after("alone") and number is after:
            ask.drop([before])
        elif not number:
            continue
        elif word.value == "width" or number.after("of") or number.value.unit:
            word = replace(word, value="width")
        if number and number.value.value > 0:
            ask.drop([number])
            size = number.value.value
            drawing = replace(drawing, width=size) if word.value == "width" else replace(drawing, bins=int(size))
    return drawing


def is_category(item: Item) -> bool:
    """Whether a number has so few whole values that each is a group, as with cylinders or a rating from 1 to 5."""
    return bool(role(item)) and item.value.column.has_few_values and _is_whole(item.value) and not adds_up(item.value)


def is_scale(value: q.Expression) -> bool:
    """Whether groups of it have an order of their own."""
    return isinstance(value, q.Bin) or (isinstance(value, q.ColumnRef) and value.column.is_measure)


def _is_whole(value: q.ColumnRef) -> bool:
    return all(example.removesuffix(".0").lstrip("-").isdigit() for example in value.column.column.examples)


def banded(ask: Request, item: Item, drawing: Drawing, most: int = _MOST_WHOLE_NUMBERS) -> q.Expression:
    """A number as groups: each value if there are few, and otherwise bands of a round width."""
    value: q.Expression = item.value
    if drawing.width:
        return q.Bin(value, drawing.width)
    if isinstance(value, q.Elapsed) and value.unit == "day":
        return value
    if not isinstance(value, q.ColumnRef):
        raise unplaced(item, why="give the width of its bands, as in “in bins of 10”")
    distinct = value.column.column.distinct or math.inf
    if (distinct <= _USUAL_BINS and not drawing.bins) or (
        distinct <= most and _is_whole(value) and not drawing.is_binned
    ):
        return value
    low, high = map(float, ask.scope.range(value.column))
    if not math.isfinite(high - low) or high == low:
        return value
    is_coarse = (drawing.is_binned and drawing.kind != "hist") or most == _MOST_WHOLE_NUMBERS
    rough = (high - low) / (drawing.bins or (_USUAL_BINS // 2 if is_coarse else _USUAL_BINS))
    power = Decimal(10) ** math.floor(math.log10(rough))
    width = next(size * power for size in (1, 2, 5, 10) if size * power >= Decimal(rough))
    return q.Bin(value, int(width) if width >= 1 else width)


def plan_of_rows(ask: Request, drawing: Drawing) -> QueryPlan | None:
    if ask.all("extreme", "commonest", "running", "moving", "trend") or any(
        i.value != "change" for i in ask.all("growth")
    ):
        return None
    return _relation(ask, drawing) or _box(ask, drawing) or _histogram(ask, drawing)


def _splits(ask: Request, others: Sequence[Item] = ()) -> list[Item]:
    """Takes the nouns that the rows are split by. "For each car" splits nothing."""
    named = ask.take_all(*NOUNS)
    ask.drop(others)
    return [
        i for i in (*named, *others) if not i.is_rows and not (role(i) and i.value.column.unique and not i.value.path)
    ]


def _series(drawing: Drawing, splits: Sequence[Item]) -> ChartPlan:
    """Which split is told by colour and which by panel."""
    panels = [item for item in splits if item.after("facet")] or list(splits[-1:] if drawing.facet else splits[1:2])
    colours = [item for item in splits if item not in panels[:1]]
    return ChartPlan(
        color=keys_of(colours[0])[-1] if colours else None, facet=keys_of(panels[0])[-1] if panels else None
    )


def _relation(ask: Request, drawing: Drawing) -> QueryPlan | None:
    """Two numbers against each other: a point for each row, or their correlation."""
    measures = list({item.value: item for item in reversed(ask.all("measure"))}.values())[::-1]
    extra = (
        [item for item in measures if is_category(item) or item.after("color", "facet")][-1:] if measures[2:] else []
    )
    pair = [item for item in measures if item not in extra]
    if drawing.kind == "scatter" or ask.has("correlation"):
        pair = (
            (
                pair
                + ask.all("figure")
                + [item for item in ask.all("date") if item.value.column.numeric or drawing.kind]
            )[:2]
            if len(pair) < 2
            else pair
        )
    elif ask.all("figure") or drawing.kind:
        return None
    if len(pair) != 2 or not _is_related(ask, drawing, pair):
        return None
    question = pair[0].span.question.lower()
    is_yes_or_no = question.startswith(("is ", "are ", "does ", "do ")) and ask.has("relate")
    is_figure = (ask.has("correlation") or is_yes_or_no) and not drawing.is_wanted
    is_versus = bool(ask.take_all("versus")) or pair[1].after(*GROUPING, "with", "to")
    ask.take_all(
        "measure", "relate", "correlation", "between", "contrast", "vary", "growth", "distribution", "distinct"
    )
    ask.drop(pair)
    splits = _splits(ask, extra)
    groups = tuple(dict.fromkeys(key for item in splits for key in keys_of(item)))
    if is_figure and any(q.is_figure(item.value) for item in pair):
        raise unplaced(*pair, why="it correlates the values of rows, and not figures for groups")
    if is_figure:
        figure = q.Aggregate("corr", pair[0].value, pair[1].value)
        return QueryPlan(query=ask.query(columns=groups, figures=(figure,), order=tuple(map(q.Order, groups))))
    is_swapped = (
        drawing.x == pair[1].value or drawing.y == pair[0].value or (is_versus and not (drawing.x or drawing.y))
    )
    x, y = pair[::-1] if is_swapped else pair
    points = [item for item in splits if item.kind == "thing" and not item.after("color", "facet")]
    if points or any(q.is_figure(item.value) for item in pair):
        if not splits:
            raise unplaced(*pair, why="say what each point is, as in “for each customer”")
        figures = (usual_figure(x, "avg"), usual_figure(y, "avg"))
        series = _series(drawing, [item for item in splits if item is not (points or splits)[0]])
        return QueryPlan(
            query=ask.query(columns=groups, figures=figures),
            chart=replace(series, kind="scatter", x=figures[0], y=figures[1:]),
        )
    query = ask.query(columns=tuple(dict.fromkeys([*ask.scope.rows().labels, x.value, y.value, *groups])))
    return QueryPlan(
        query=query,
        chart=replace(_series(drawing, splits), kind="scatter", x=x.value, y=(y.value,)),
        noun=ask.scope.rows().noun,
    )


def _is_related(ask: Request, drawing: Drawing, pair: Sequence[Item]) -> bool:
    if drawing.kind == "scatter" or ask.has("correlation"):
        return True
    named = [item for item in ask.all(*NOUNS) if not item.is_rows]
    if any(is_time(item.value) and not item.after("color", "facet") for item in named) or any(map(is_category, pair)):
        return False
    is_amounts = all(adds_up(item.value) for item in pair)
    is_against = (
        ask.all("versus", "vary", "growth")
        or pair[1].after(*GROUPING, "to")
        or any(i.after("color", "facet") for i in named)
    )
    if ask.has("relate") or drawing.x or (pair[1].after("by") and not drawing.is_binned):
        return True
    if is_amounts:
        return bool((is_against and (drawing.is_wanted or not named)) or (drawing.is_wanted and not named))
    return bool(is_against or (drawing.is_wanted and not named) or (ask.has("contrast") and not pair[1].after("and")))


def _box(ask: Request, drawing: Drawing) -> QueryPlan | None:
    """Also for "the distribution of salary by department", where one figure would not do."""
    measures = [item for item in ask.all("measure") if not item.after(*GROUPING)]
    spread = next((item for item in ask.all("distribution") if item.span.text.lower().startswith("distribut")), None)
    is_spread = (
        spread
        and len(measures) == 1
        and any(not item.is_rows for item in ask.groups)
        and not drawing.kind
        and not ask.all("figure")
    )
    if drawing.kind != "box" and not (is_spread and not adds_up(measures[0].value) and not is_category(measures[0])):
        return None
    if len(measures) != 1:
        return None
    ask.take_all("distribution", "versus", "contrast", "distinct")
    ask.drop(measures)
    splits = _splits(ask, ask.all("measure"))
    groups = [keys_of(item)[-1] for item in splits]
    chart = replace(_series(drawing, splits[1:]), kind="box", x=next(iter(groups), None), y=(measures[0].value,))
    return QueryPlan(query=ask.query(columns=(*groups, measures[0].value)), chart=chart, noun=ask.scope.rows().noun)


def _histogram(ask: Request, drawing: Drawing) -> QueryPlan | None:
    """The rows are counted in the engine, so that a table of any length can be drawn whole."""
    measures, figures = ask.all("measure"), ask.all("figure")
    counts = [item for item in figures if item.after("counted")]
    if len(measures) != 1 or len(counts) < len(figures):
        return None
    measure = measures[0]
    named = [item for item in ask.all(*NOUNS) if not item.is_rows]
    is_each = any(item.kind == "thing" and item.after("per") for item in named)
    is_alone = not named and (
        ask.has("distribution") or drawing.is_binned or (drawing.is_wanted and drawing.kind in (None, "bar"))
    )
    is_counted = counts and not named and (measure.after(*GROUPING) or ask.has("versus") or not measure.after("and"))
    is_split = drawing.kind == "hist" and not (adds_up(measure.value) and any(item.after("by") for item in named))
    if is_each and (ask.has("distribution") or drawing.kind == "hist"):
        return _histogram_of_totals(ask, measure)
    if not (is_alone or is_counted or is_split):
        return None
    ask.take_all("distribution", "versus", "measure", "figure", "distinct", "sort", "direction")
    is_chart = drawing.is_wanted or not counts
    band = banded(ask, measure, drawing, _USUAL_BINS + 10 if is_chart else _MOST_WHOLE_NUMBERS + 1)
    splits = _splits(ask)
    count = counts[0].value if counts else ask.scope.count()
    columns = (band, *(keys_of(item)[-1] for item in splits))
    query = ask.query(columns=columns, figures=(count,), order=tuple(map(q.Order, columns)))
    return QueryPlan(
        query=query, chart=replace(_series(drawing, splits), kind="bar", x=band, y=(count,), stack=bool(splits))
    )


def _histogram_of_totals(ask: Request, measure: Item) -> QueryPlan:
    ask.take_all("distribution", "measure")
    total, (unit, *others) = usual_figure(measure, "sum"), _splits(ask)
    if others:
        raise unplaced(*others)
    return QueryPlan(query=ask.query(columns=keys_of(unit), figures=(total,)), chart=ChartPlan(kind="hist", x=total))


def chart_of(query: q.Query, key: q.Expression, drawing: Drawing, named: Sequence[Item]) -> ChartPlan:
    """Time runs along the bottom; a second grouping is told by colour, and a third by panel."""
    axes = list({keys_of(item)[-1]: item for item in named if keys_of(item)[-1] in query.groups}.items())
    if not axes or (query.top and query.top.count == 1 and not query.top.within and not query.top.ties):
        return ChartPlan()
    axes.sort(
        key=lambda axis: (
            axis[0] != drawing.x,
            axis[1].after("color", "facet", "stack"),
            not is_time(axis[0]) or bool(query.top),
            axis[1].after("side", "each") or bool(query.top and axis[0] in query.top.within),
            axis[1].span.start,
        )
    )
    x = axes[0][0]
    is_series = is_time(x) and not query.top and not (isinstance(x, q.DatePart) and x.unit == "weekday")
    kind = drawing.kind if drawing.kind not in (None, "hist", "box") else "line" if is_series else "bar"
    is_derived = key not in query.figures and not any(isinstance(step, q.Regroup) for step in query.steps)
    is_pair = (
        is_derived
        and len(query.figures) == 2
        and not query.top
        and isinstance(key, q.Calculation)
        and key.label != "growth"
    )
    is_alone = is_derived or axes[1:] or query.top or (isinstance(key, q.Calculation) and key.operator == "%")
    y = query.figures if is_pair else (key,) if is_alone else query.results
    return replace(_series(drawing, [item for _, item in axes[1:]]), kind=kind, x=x, y=y, stack=drawing.stack)
