"""Says in plain words what a query asks, so that the reader can see how the question was understood."""

import re
from collections.abc import Iterable

from zeus_nb.core.names import words
from zeus_nb.planner.english import WEEKDAYS
from zeus_nb.planner.naming.attributes import singular, spoken
from zeus_nb.planner.naming.routes import role
from zeus_nb.planner.query import (
    Compare,
    Condition,
    Expression,
    Field,
    Junction,
    Measure,
    Not,
    Query,
    Related,
    Tally,
    Value,
    Variable,
)

_FUNCTIONS = {"sum": "total", "avg": "average", "min": "lowest", "max": "highest", "stddev": "standard deviation of"}
_UNITS = {"isodow": "weekday"}
_OPERATORS = {
    "=": "is",
    ">": "is above",
    "<": "is below",
    ">=": "is at least",
    "<=": "is at most",
    "between": "is from",
    "during": "is from",
    "missing": "is missing",
    "true": "is true",
}


def reading(query: Query) -> str:
    measures = [output for output in query.outputs if isinstance(output, Measure)]
    fields = [output for output in query.outputs if output not in measures]
    text = _listed(measures or fields) or "every column"
    if query.distinct:
        text = f"each different {text}"
    if not measures or any(measure.field for measure in measures):
        text += f" {'over' if measures else 'of'} {_plural(spoken(query.table))}"
    # That a missing value is not ranked goes without saying.
    ranked = [Not(Compare(by, "missing")) for by in (*query.groups, *(by.by for by in query.order))]
    ranked = ranked if query.limit or query.having else []
    text += _where(" where ", [condition for condition in query.where if condition not in ranked])
    if query.groups:
        text += f", for each {_listed(fields)}{_where(' whose ', query.having)}"
    if query.overall:
        figure = (
            "number of groups in" if query.overall == "count" else f"{_FUNCTIONS.get(query.overall, query.overall)} of"
        )
        return f"the {figure} the {text}"
    return text + _ranking(query)


def heading(expression: Expression) -> str:
    """The name of a result's column."""
    if isinstance(expression, Field):
        if expression.unit:
            return _UNITS.get(expression.unit, expression.unit)
        if not _owner(expression):
            return expression.attribute.name
    if isinstance(expression, Measure) and expression.condition:
        return "percent"
    return _said(expression).replace(" ", "_")


def _ranking(query: Query) -> str:
    if query.limit and query.order:
        first = query.order[0]
        rows = "all" if query.ties else "the one" if query.limit == 1 else f"the {query.limit}"
        within = f" for each {_listed(query.within)}, with ties" if query.within else ""
        end = "highest" if first.descending else "lowest"
        return f"; {rows} with the {end} {_said(first.by).removeprefix(f'{end} ')}{within}"
    order = ", then ".join(_said(by.by) + ", descending" * by.descending for by in query.order)
    return f"; sorted by {order}" if order else f"; the first {query.limit}" if query.limit else ""


def _listed(expressions: Iterable[Expression]) -> str:
    return " and ".join(map(_said, expressions))


def _said(expression: Expression) -> str:
    match expression:
        case Field(attribute=attribute):
            unit = expression.unit or expression.part
            name = f"{_owner(expression)} {attribute.spoken}".strip()
            return f"{_UNITS.get(unit, unit)} of {name}" if unit else name
        case Measure(condition=condition) if condition:
            return f"percent of {_plural(expression.noun)} for which {_condition(condition)}"
        case Measure("count", field, noun):
            return f"number of {_plural(noun or f'different {_said(field)}' if field else noun)}"
        case Measure(function, field) if field:
            name, word = _said(field), _FUNCTIONS.get(function, function)
            return f"sum of {name}" if name.startswith(word) else f"{word} {name}"
        case Tally(related, measure):
            return _said(measure) + _where(" where ", related.conditions)
    raise AssertionError(expression)


def _plural(name: str) -> str:
    if name.endswith(("s", "people", "data")) or len(name) < 3:
        return name
    return name[:-1] + "ies" if name[-1] == "y" and name[-2] not in "aeiou" else name + "s"


def _owner(field: Field) -> str:
    """What says whose column it is, unless its own name does."""
    if not field.path:
        return ""
    key = field.path[-1]
    owner = " ".join(role(key)) or singular(spoken(key.target))
    return "" if words(owner)[-1:] and words(owner)[-1] in "".join(field.attribute.words) else owner


def _where(lead: str, conditions: Iterable[Condition]) -> str:
    text = " and ".join(map(_condition, conditions))
    return text and lead + text


def _condition(condition: Condition, denied: bool = False) -> str:
    match condition:
        case Not(inner):
            return _condition(inner, not denied)
        case Junction(word, conditions):
            return f"{'not ' * denied}({f' {word} '.join(map(_condition, conditions))})"
        case Related(table):
            return f"there is {'no' if denied else 'a'} row of {spoken(table)}{_where(' whose ', condition.conditions)}"
    return _comparison(condition, denied)


def _comparison(compare: Compare, denied: bool) -> str:
    verb = _OPERATORS.get(compare.operator, compare.operator.replace("_", " "))
    if denied:
        verb = verb.replace("is", "is not", 1) if verb.startswith("is") else f"never {verb}"
    values = (" or " if compare.operator == "=" else " to ").join(map(_value, compare.values))
    if isinstance(compare.operand, Field) and compare.operand.part == "isodow":
        values = re.sub(r"\b[1-7]\b", lambda day: WEEKDAYS[int(day[0]) - 1].title(), values)
    return f"{_said(compare.operand)} {verb} {values}".rstrip()


def _value(value: Value) -> str:
    if isinstance(value, Measure):
        return f"the {_said(value)}"
    return f"${value.name}" if isinstance(value, Variable) else f"“{value}”" if isinstance(value, str) else str(value)
