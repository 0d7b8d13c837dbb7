"""A query over a Zeus server, whose only exact verbs count by equality and find the top few by one field."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from decimal import Decimal

from zeus_nb.agent.turn import Outcome
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.roles import Role, TableRoles
from zeus_nb.models.base import Call
from zeus_nb.planner import query as q
from zeus_nb.planner.items import Declined
from zeus_nb.sources.base import ValueMatch

MAX_ROWS = 200
"""Where a Zeus server cuts every list."""

_MOST_PROBES = 12


def probes(phrases: Collection[str], tables: Collection[TableRoles]) -> tuple[Call, ...]:
    """A server has no index of its values, so each phrase is counted in each text field that could hold it."""
    places = [
        (table.name, column.name, phrase)
        for table in tables
        for column in table.with_role(Role.DIMENSION, Role.ID)
        if column.column.filterable and not column.numeric
        for phrase in phrases
    ]
    calls = (_count(f"probe-{n}", table, {column: phrase}) for n, (table, column, phrase) in enumerate(places, 1))
    return tuple(calls) if len(places) <= _MOST_PROBES else ()


def found_values(outcomes: Sequence[Outcome]) -> list[ValueMatch]:
    return [
        ValueMatch(phrase=phrase, table=probe.arguments["entity_type"], column=column, value=phrase)
        for outcome in outcomes
        if (probe := outcome.chosen) and outcome.table and outcome.table.data["count"][0].as_py()
        for column, phrase in probe.arguments["where"].items()
    ]


def find_call(query: q.Query) -> Call:
    """Raises Declined unless the server can give exactly the rows that the query needs."""
    top = query.top
    if (query.figures and query.columns) or query.distinct or (top and top.within) or query.steps[bool(top) :]:
        raise _beyond("group rows or list different values")
    if top and (top.ties or top.skip):
        raise _beyond("find all that tie for a place, so say how many you want")
    where = dict(pair for condition in query.where for pair in _equalities(condition, query))
    if is_count(query):
        return _count("planned", query.table, where)
    order, limit = _top(query)
    arguments: JsonObject = {"entity_type": query.table, **({"where": where} if where else {}), "limit": limit}
    if order:
        arguments |= {"order_by": f"field:{_name(order.by)}", "asc": not order.descending}
    for column in (*query.columns, *(each.by for each in query.order)):
        _name(column)
    return Call("planned", "find", arguments)


def is_count(query: q.Query) -> bool:
    return query.figures == (q.Aggregate("count"),)


def over_result(query: q.Query, found: Outcome) -> q.Query:
    """What is left to do to the rows that `find_call` gave."""
    assert found.table and found.name
    order, _ = _top(query)
    if not found.table.complete:
        raise Declined(f"would answer from only some of the rows: {found.table.cut[0].rstrip('.')}")
    if order and len(found.table) and not found.table.data[_name(order.by)][0].is_valid:
        raise _beyond(f"rank by {_name(order.by)}, since it puts missing values first")
    blanks = tuple(test for test in query.where if isinstance(test, q.Not))
    held = tuple(each for each in query.columns if _name(each) in found.table.data.column_names or not len(found.table))
    ranked = (query.top.order,) if query.top else ()
    return replace(
        query, table=found.name, columns=held, where=blanks, steps=(), order=query.order or ranked, limit=None
    )


def _count(call_id: str, table: str, where: JsonObject) -> Call:
    return Call(
        call_id, "find", {"entity_type": table, **({"where": where} if where else {}), "return": "count", "exact": True}
    )


def _top(query: q.Query) -> tuple[q.Order | None, int]:
    match query.figures:
        case (q.Aggregate("min" | "max" as function, q.ColumnRef() as field),):
            return q.Order(field, function == "max"), 1
        case (_, *_):
            raise _beyond("total or average a field")
    limit = query.top.count if query.top else query.limit
    if (limit or 0) > MAX_ROWS or (query.limit and query.order[1:]):
        raise _beyond(f"sort by several fields, or give more than {MAX_ROWS} rows")
    return query.top.order if query.top else query.order[0] if query.order and limit else None, limit or MAX_ROWS


def _equalities(condition: q.Condition, query: q.Query) -> list[tuple[str, object]]:
    match condition:
        case q.Junction("and", conditions):
            return [pair for each in conditions for pair in _equalities(each, query)]
        case q.Not(q.Compare(left, "missing")) if query.top and query.top.order.by == left:
            return []
        case q.Compare(q.ColumnRef(column=column) as field, "=" | "true", values) if len(values) < 2:
            value = _plain(values[0]) if values else True if column.yes is None else column.yes
            if column.column.filterable and isinstance(value, str | int | float):
                return [(_name(field), value)]
            raise _beyond(f"filter by {column.name} in that way")
    raise _beyond("filter by anything but one value a field")


def _plain(value: object) -> object:
    value = value.value if isinstance(value, q.Variable) else value
    return float(value) if isinstance(value, Decimal) else value


def _name(expression: q.Expression) -> str:
    if not isinstance(expression, q.ColumnRef):
        raise _beyond("compute a value")
    if expression.path:
        raise _beyond("join types")
    return expression.column.name


def _beyond(what: str) -> Declined:
    return Declined(f"has no exact way to ask this: a Zeus server cannot {what}")
