"""A query over a Zeus server, whose only exact verbs count by equality and find the top few by one field."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from decimal import Decimal

from zeus_nb.agent.turn import Outcome
from zeus_nb.core.json_values import JsonObject
from zeus_nb.models.base import Call
from zeus_nb.planner.naming.attributes import Kind
from zeus_nb.planner.naming.lexicon import Lexicon
from zeus_nb.planner.outcomes import Declined
from zeus_nb.planner.query import Compare, Condition, Expression, Field, Junction, Measure, Not, Order, Query, Variable
from zeus_nb.sources.base import ValueMatch

MAX_ROWS = 200
"""Where a Zeus server cuts every list."""

_MOST_PROBES = 12


def probes(phrases: Collection[str], tables: Collection[str], lexicon: Lexicon) -> tuple[Call, ...]:
    """A server has no index of its values, so each phrase is counted in each text field that could hold it."""
    places = [
        (table, column.name, phrase)
        for table in tables
        for column in lexicon.tables[table].columns
        if column.filterable and lexicon.attributes[table][column.name].kind is Kind.TEXT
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


def find_call(query: Query, lexicon: Lexicon) -> Call:
    """Raises Declined unless the server can give exactly the rows that the query needs."""
    if query.groups or query.within or query.distinct:
        raise _beyond("group rows or list different values")
    if query.ties:
        raise _beyond("find all that tie for first place, so say how many you want")
    where = dict(pair for condition in query.where for pair in _equalities(condition, query, lexicon))
    if is_count(query):
        return _count("planned", query.table, where)
    order, limit = _top(query)
    arguments: JsonObject = {"entity_type": query.table, **({"where": where} if where else {}), "limit": limit}
    if order:
        arguments |= {"order_by": f"field:{_name(order.by)}", "asc": not order.descending}
    for output in query.outputs:
        _name(output.field if isinstance(output, Measure) and output.field else output)
    return Call("planned", "find", arguments)


def is_count(query: Query) -> bool:
    return (
        len(query.outputs) == 1
        and isinstance(only := query.outputs[0], Measure)
        and only == Measure("count", None, only.noun)
    )


def over_result(query: Query, found: Outcome) -> Query:
    """What is left to do to the rows that `find_call` gave."""
    assert found.table and found.name
    order, _ = _top(query)
    if not found.table.complete:
        raise Declined(f"would answer from only some of the rows: {found.table.cut[0].rstrip('.')}")
    if order and len(found.table) and not found.table.data[_name(order.by)][0].is_valid:
        raise _beyond(f"rank by {_name(order.by)}, since it puts missing values first")
    return replace(
        query, table=found.name, where=tuple(test for test in query.where if isinstance(test, Not)), limit=None
    )


def _count(call_id: str, table: str, where: JsonObject) -> Call:
    return Call(
        call_id, "find", {"entity_type": table, **({"where": where} if where else {}), "return": "count", "exact": True}
    )


def _top(query: Query) -> tuple[Order | None, int]:
    match query.outputs:
        case (Measure("min" | "max" as function, Field() as field),):
            return Order(field, function == "max"), 1
    if any(not isinstance(output, Field) for output in query.outputs):
        raise _beyond("total or average a field")
    if (query.limit or 0) > MAX_ROWS or (query.limit and query.order[1:]):
        raise _beyond(f"sort by several fields, or give more than {MAX_ROWS} rows")
    return (query.order[0] if query.order and query.limit else None), query.limit or MAX_ROWS


def _equalities(condition: Condition, query: Query, lexicon: Lexicon) -> list[tuple[str, object]]:
    match condition:
        case Junction("and", conditions):
            return [pair for each in conditions for pair in _equalities(each, query, lexicon)]
        case Not(Compare(operand, "missing")) if query.limit and [by.by for by in query.order] == [operand]:
            return []
        case Compare(Field() as field, "=" | "true", values) if len(values) < 2:
            column = lexicon.tables[query.table].column(_name(field))
            value = _plain(values[0]) if values else True

            if column and column.filterable and isinstance(value, str | int | float):
                return [(column.name, value)]
            raise _beyond(f"filter by {field.attribute.name} in that way")
    raise _beyond("filter by anything but one value a field")


def _plain(value: object) -> object:
    value = value.value if isinstance(value, Variable) else value
    return float(value) if isinstance(value, Decimal) else value


def _name(expression: Expression) -> str:
    if not isinstance(expression, Field) or expression.path:
        raise _beyond("join types")
    if expression.unit or expression.part or expression.attribute.formula:
        raise _beyond("compute a value")
    return expression.attribute.name


def _beyond(what: str) -> Declined:
    return Declined(f"has no exact way to ask this: a Zeus server cannot {what}")
