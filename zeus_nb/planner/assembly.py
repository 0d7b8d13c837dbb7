"""Assembles a question's items into one query, or declines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from zeus_nb.core.names import plural
from zeus_nb.planner import charts, conditions, figures, inspection, nouns, times, transforms
from zeus_nb.planner import query as q
from zeus_nb.planner.figures import adds_up, figures_of, rate_of
from zeus_nb.planner.items import Declined, Item, Scope, unplaced
from zeus_nb.planner.listing import is_listing, owns, plan_listing
from zeus_nb.planner.nouns import GROUPING, role
from zeus_nb.planner.phrases import describe
from zeus_nb.planner.ranking import read_ranking, read_sorting
from zeus_nb.planner.request import (
    NOUNS,
    QueryPlan,
    Request,
    as_group,
    is_within,
    moved,
    read_conditions,
    read_sides,
)
from zeus_nb.planner.summary import Summary


def reduced(items: list[Item], scope: Scope) -> list[Item]:
    """The items after every rule has joined what it can."""
    items = nouns.rules.apply(nouns.with_grouping_marks(items), scope)
    items = times.with_times(times.rules.apply(items, scope), scope)
    items = figures.rules.apply(conditions.values.apply(items, scope), scope)
    return conditions.with_presence(conditions.comparisons.apply(items, scope))


def assemble(items: Sequence[Item], scope: Scope) -> QueryPlan:
    """Raises Declined, Ambiguous or RangeNeeded."""
    ask = Request(items, scope)
    ask.take("overall")
    ask.drop(item for item in ask.all("by") if item.value == "each" and len(ask.all("figure", "measure")) > 1)
    drawing = charts.read_drawing(ask)
    plan = inspection.plan_of(ask) or _plan(ask, drawing)
    ask.finish()
    return replace(_counted_once(plan, ask), notes=tuple(scope.notes))


def _plan(ask: Request, drawing: charts.Drawing) -> QueryPlan:
    for before, item in pairwise(ask.said):
        is_noun = before.kind == "thing" or (before.after("counted") and not before.after("alone"))
        is_column = (
            before.kind == item.kind == "column" and role(before) and role(item) and not times.is_time(item.value)
        )
        is_measure = before.kind == item.kind == "measure" and not (item.after("implied") or before.after("implied"))
        if not item.lead and ((is_noun and item.kind == "thing") or is_column or is_measure):
            raise Declined(f"could not place “{before.span.to(item.span).text}”", is_local=True)
    for item in ask.all("column", "measure"):
        is_relation = item.span.text.lower().endswith(" to") and (after := ask.beside(item, 1)) and after.kind == "test"
        is_own_key = role(item) and item.value.column.target == item.value.column.table
        if (is_relation or is_own_key) and not item.after(*GROUPING):
            raise unplaced(item, why="it does not follow a key from a table to itself")
    _apply_loose_functions(ask)
    change = transforms.read_change(ask)
    if not change and (sides := read_sides(ask)):
        change = transforms.read_gap(ask, sides)
        if not change:
            as_group(ask, sides, ask.said[0])
            ask.take_all("contrast", "more", "than", "compare", "between", "difference")
            ask.drop(
                i for i in ask.all("versus") if (after := ask.beside(i, 1)) and after.kind in ("test", "rest", "not")
            )
    _settle_flags(ask)
    if ask.has("difference") and len(columns := [item for item in ask.nouns if item.kind == "column"]) == 1:
        ask.put(columns[0], columns[0].led_by("by"))
    share = transforms.read_share(ask)
    having = read_conditions(ask)
    ask.drop([item for item in ask.nouns if _is_qualifier(ask, item) or (not having and _is_mention(ask, item))])
    _count_lone_noun(ask)
    if not (having or share or change) and (plan := charts.plan_of_rows(ask, drawing)):
        return plan
    ranking, sorting = read_ranking(ask), read_sorting(ask)
    is_drawn = drawing.is_summary or (drawing.is_wanted and not ranking)
    if not (having or share or change or is_drawn) and is_listing(ask, ranking, sorting):
        return plan_listing(ask, ranking, sorting, drawing)
    return Summary(ask, drawing, ranking, sorting).plan(having, share, change)


def _apply_loose_functions(ask: Request) -> None:
    """As in "how much do smokers tip on average", where the function is far from its measure."""
    measures = [item for item in ask.all("measure") if not item.after(*GROUPING)]
    for function in ask.all("function"):
        if function.value in ("sum", "avg") and measures[1:] and not ask.beside(function, 2):
            for item in measures:
                ask.put(item, item.but("figure", q.Aggregate(function.value, item.value)))
            ask.drop([function])
        elif len(measures) == 1 and measures[0] in ask.items:
            first, *others = figures_of(function.value, measures[0].value)
            ask.put(measures[0], measures[0].but("figure", first))
            for other in others:
                ask.add(measures[0].but("figure", other))
            ask.drop([function])
        elif function.value == "sum" and (ask.all("figure", "share", "running") or (ask.groups and not measures)):
            ask.drop([function])
            if not ask.all("figure", "measure", "thing") and (amount := nouns.main_amount(ask.scope, function)):
                ask.add(function.but("measure", amount))


def _settle_flags(ask: Request) -> None:
    """With nothing else to measure, "attrition by department" is about the flag's rate."""
    flags = [i for i in ask.all("test") if i.after("flag") and isinstance(i.value, q.Compare)]
    flags = [i for i in flags if not ((after := ask.beside(i, 1)) and after.kind == "thing" and not after.lead)]
    if ask.has("correlation"):
        for item in (
            each for each in flags if isinstance(each.value.left, q.ColumnRef) and each.value.left.column.yes == 1
        ):
            ask.put(item, item.but("measure", item.value.left))
        return
    if ask.has("pivot"):
        for item in flags:
            ask.put(item, item.but("column", item.value.left))
        for item in (each for each in ask.all("measure") if charts.is_category(each)):
            ask.put(item, item.but("column", item.value))
        return
    if not flags or ask.has("share"):
        return
    measured = [item for item in ask.all("figure", "measure") if not item.after(*GROUPING)]
    is_related = bool(ask.all("relate", "versus", "contrast", "distribution", "correlation") and not ask.groups)
    if is_related and (measured or flags[1:] or not ask.nouns) and len(measured) < 2:
        ask.put(flags[0], flags[0].but("column", flags[0].value.left).led_by("by"))
        flags = flags[1:]
    is_asked = [item for item in flags if not item.after("is", "that", "with", "for", "among", "verb", "of")]
    others = ask.all(*NOUNS, "trend", "measure", "growth")
    is_listed = any(item.kind == "thing" for item in ask.nouns) and not ask.all("extreme", "sort")
    if (
        is_asked
        and others
        and not measured
        and (not is_listed or any(i.after("side") for i in ask.groups))
        and (ask.groups or ask.all("extreme", "trend", "relate", "versus", "measure"))
    ):
        flag = is_asked[0]
        count = replace(ask.scope.count(), where=flag.value)
        before = ask.beside(flag, -1)
        is_count = flag.is_plural or bool(before and before.span.text.lower() in ("most", "fewest"))
        rate = rate_of(flag.value, ask.scope.count(), f"{flag.span.text.lower()} rate")
        ask.put(flag, flag.but("figure", count if is_count else rate))


def _is_mention(ask: Request, item: Item) -> bool:
    """Whether a noun only carries a condition, as "customers" does in "orders from customers in Peru"."""
    asked = [each for each in ask.said[: ask.place(item)] if each.kind in (*NOUNS, "figure", "measure", "share")]
    before, after = ask.beside(item, -1), ask.beside(item, 1)
    if item.kind != "thing" or item.is_rows or not asked or not before:
        return False
    is_listed = all(each.kind in NOUNS or (each.kind == "measure" and not adds_up(each.value)) for each in asked)
    if before.kind in ("extreme", "number", "commonest", "share") or (
        is_listed and item.after("of") and owns(item, asked)
    ):
        return False
    is_led = item.after("of", "from", "for", "with", "has", "to", "in", "do", "verb", "among") or not item.lead
    if is_led and any(each and each.kind in ("test", "during") for each in (before, after)):
        return True
    is_measured = any(each.kind == "figure" or (each.kind == "measure" and ask.groups) for each in asked)
    is_compared = ask.all("extreme", "commonest", "sort") or (ask.all("contrast", "versus") and not ask.groups)
    return is_measured and not is_compared and bool(item.lead - {"the"}) and not item.after("and", "which", "what")


def _is_qualifier(ask: Request, item: Item) -> bool:
    """Whether a noun only says whose a measure is, as "product" does in "product sales by month"."""
    if not ask.groups or ask.all("extreme", "commonest", "sort") or item.after("which", "what"):
        return False
    after = ask.beside(item, 1)
    if item.kind == "column":
        is_inside = ask.beside(item, -1) is not None and bool(after and after.kind == "measure" and not after.lead)
        return (is_inside and not item.lead) or (
            item.is_one_row and bool(item.lead - {"the"}) and not item.after("and")
        )
    return item.kind == "thing" and not item.is_plural and bool(after and after.kind == "measure" and not after.lead)


def _count_lone_noun(ask: Request) -> None:
    """A bare "orders in March", "unique customers" or "nulls in price" asks how many."""
    noun, *rest = ask.said
    if not ask.items and not noun.lead and getattr(noun.value, "operator", "") == "missing":
        ask.add(noun.but("figure", ask.scope.count()))
    elif noun.kind == "distinct" and not noun.lead and len(ask.items) == 2 and (things := ask.take_all("thing")):
        ask.put(noun, noun.but("figure", ask.scope.count(things[0].value)))
    is_dated = any(item.kind == "during" and not item.value.time for item in rest)
    if (
        is_dated
        and not noun.lead - {"inside"}
        and [item.kind for item in ask.items] == ["thing"]
        and (ask.items[0].is_rows or not rest[1:])
    ):
        ask.put(ask.items[0], ask.items[0].but("figure", ask.scope.count(ask.items[0].value)))


def _counted_once(plan: QueryPlan, ask: Request) -> QueryPlan:
    """A question about members with loans is asked of the members, so that none is counted once for each loan."""
    query = plan.query
    others_counted = [
        each
        for each in query.figures
        if isinstance(each, q.Aggregate) and each.function == "distinct" and q.fields_in(each)[0].path
    ]
    if others_counted and query.figures[1:] and not (query.columns or query.where):
        raise Declined("counts the rows of different tables in separate questions")
    used = (query.columns, query.figures, query.order, query.top)
    paths = [each.path for each in q.fields_in(used)]
    path = min(paths, key=len, default=())
    repeated = [
        node.of
        for node in q.walk(query.figures)
        if isinstance(node, q.Aggregate) and node.function not in ("distinct", "min", "max") and node.of
        if not q.is_figure(node.of)
        and all(each.path and not _is_one_to_one(each.path, ask) for each in q.fields_in(node.of))
    ]
    absent = [each for each in query.where if isinstance(each, q.Not) and isinstance(each.condition, q.Among)]
    is_named = any(
        (item.kind == "thing" and item.value.key and item.value.key.path == path) or item.after("counted")
        for item in ask.said
    )
    can_move = path and (is_named or absent) and is_within(used, path) and (query.columns or query.figures)
    if (
        not can_move
        or any(isinstance(step, q.IncludeEmpty) for step in query.steps)
        or (
            not query.figures
            and not query.distinct
            and any(item.is_rows and (item.after("of", "for") or ask.place(item) == 0) for item in ask.said)
            and not absent
        )
    ):
        if repeated:
            is_split = not any(item.is_rows or item.after(*GROUPING) for item in ask.said)
            why = (
                "cannot be split by that condition"
                if is_split
                else f"would be counted once for each row of {query.table}"
            )
            raise Declined(f"found that {describe(repeated[0])} {why}")
        if absent and any(each.path for each in q.fields_in(absent)):
            raise Declined(f"cannot show columns of {query.table} for things that have no such rows")
        return plan
    table = ask.scope.lexicon.tables[path[-1].target]
    key = q.ColumnRef(path, table.columns[path[-1].target_column])
    own = [each for each in query.where if is_within(each, path)]
    others = [each for each in query.where if each not in own]
    if not (
        others
        or absent
        or any(item.is_rows or item.value == ask.scope.count() for item in ask.said)
        or len({key for each in q.fields_in(query.where) for key in each.path[:1]}) > 1
    ):
        others_named = [item for item in ask.said if item.kind == "thing" and not is_within(item.value.key, path)]
        if not others_named and not any(isinstance(each, q.Among) for each in own):
            raise Declined(f"found nothing about {query.table}", is_local=True)
    if others or not absent:
        label = " ".join([f"that have {plural(ask.scope.rows().noun)}", *map(describe, others)])
        own.append(q.Among((key,), q.Query(table=query.table, columns=(key,), where=tuple(others)), label))
    parts = {name: moved(getattr(query, name), path) for name in ("columns", "figures", "steps", "order")}
    is_each = any(item.kind == "thing" and item.value.table == table.name for item in ask.said) and not any(
        i.kind == "distinct" for i in ask.said
    )
    query = replace(
        query, table=table.name, where=moved(tuple(own), path), distinct=query.distinct and not is_each, **parts
    )
    return replace(plan, query=query, key=moved(plan.key, path), chart=moved(plan.chart, path))


def _is_one_to_one(path: q.Path, ask: Request) -> bool:
    return all(ask.scope.lexicon.tables[key.table].columns[key.column].unique for key in path)
