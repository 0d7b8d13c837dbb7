"""Turns one test into a condition on a field or a measure."""

from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal

from zeus_nb.core.names import words
from zeus_nb.planner.english import SCALES, TIMING, Role
from zeus_nb.planner.naming.attributes import Kind
from zeus_nb.planner.naming.lexicon import Lexicon
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.parsing.clauses import Mention, Test
from zeus_nb.planner.parsing.items import Item
from zeus_nb.planner.periods import Period, as_period
from zeus_nb.planner.query import Compare, Condition, Expression, Field, Measure, Not, Value, Variable, joined

_PATTERNS = ("contains", "starts_with", "ends_with")


def condition(test: Test, field: Field, lexicon: Lexicon, negated: bool) -> Condition:
    found = _on_field(test, field, lexicon)
    return Not(found) if negated != test.negated else found


def threshold(test: Test, figure: Expression) -> Condition:
    if Role.OR in test.lead:
        raise unplaced(test.span, why='it is not clear what the "or" covers')
    found = Compare(figure, test.operator, tuple(map(_number, test.operands)))
    return Not(found) if Role.NOT in test.lead or test.negated else found


def _on_field(test: Test, field: Field, lexicon: Lexicon) -> Condition:
    attribute, operator = field.attribute, test.operator
    if operator in ("missing", "true"):
        return (
            Compare(field, "=", (attribute.yes,)) if operator == "true" and attribute.yes else Compare(field, operator)
        )
    if operator in _PATTERNS:
        if attribute.kind is not Kind.TEXT:
            raise unplaced(test.span, why=f"{attribute.name} is not text")
        return Compare(
            field, operator, tuple(_variable(item) or item.quoted or item.span.text for item in test.operands)
        )
    periods = [period for item in test.operands if (period := as_period(item.literal))]
    if attribute.is_dated and len(periods) == len(test.operands):
        # A date of sale does not say when a thing was "made".
        event = set(attribute.words) - TIMING - {"month", *words(attribute.table)}
        if event and Role.VERB in test.lead and isinstance(test.target, Mention) and test.target.by_value:
            raise unplaced(test.span, why=f"if it is about {attribute.name}, say so")
        return _during(test, replace(field, unit=None), periods, lexicon)
    held = all((attribute.table, attribute.name) in item.columns for item in test.operands)
    if operator == "=" and (attribute.kind is Kind.TEXT or held):
        return Compare(field.as_stored(), "=", tuple(value for item in test.operands for value in _texts(item, field)))
    if attribute.kind is Kind.NUMBER:
        if not SCALES.isdisjoint(attribute.words) and any(
            isinstance(item.literal, int) and item.literal >= 1000 for item in test.operands
        ):
            raise unplaced(test.span, why=f"give the number in the unit of {attribute.name}")
        average = Measure("avg", field)
        return Compare(field, operator, tuple(average if item.word else _number(item) for item in test.operands))
    if attribute.kind is Kind.TIME and (field.unit or all(map(_variable, test.operands))):
        return Compare(replace(field, unit=None, part=field.unit), operator, tuple(map(_number, test.operands)))
    raise unplaced(test.span, why=f"{attribute.name} cannot be compared with that")


def _variable(item: Item) -> Variable | None:
    return item.literal if isinstance(item.literal, Variable) else None


def _number(item: Item) -> Value:
    if not isinstance(item.literal, int | Decimal | Variable):
        raise unplaced(item.span, why="a number is needed there")
    return item.literal


def _texts(item: Item, field: Field) -> list[Value]:
    """The value in each way that the column spells it."""
    if variable := _variable(item):
        return [variable]
    attribute = field.attribute
    own = [found.value for found in item.values if (found.table, found.column) == (attribute.table, attribute.name)]
    pointed = [found.value for found in item.values if attribute.identifies]
    typed = [item.quoted or item.span.text] if item.quoted or isinstance(item.literal, int) else []
    exact = [value for value in own if value.casefold().strip() == (item.quoted or item.span.text).casefold()]
    if not (spellings := exact or own or pointed or typed):
        raise unplaced(item.span, why=f"it is not a value of {attribute.name}")
    return list(dict.fromkeys(spellings))


def _during(test: Test, field: Field, periods: list[Period], lexicon: Lexicon) -> Condition:
    if len({(bool(period.year), bool(period.isodow)) for period in periods}) > 1:
        # "March and April 2020" leaves the first year unsaid.
        if not periods[-1].year or len(periods[-1].parts) == 1 or any(period.isodow for period in periods):
            raise unplaced(test.span, why="give each date in the same way")
        periods = [replace(period, year=period.year or periods[-1].year) for period in periods]
    if field.attribute.kind is Kind.TIME and periods[0].year:
        return _within_bounds(test, field, periods)
    parts = [{name: _part(test, field, name, lexicon) for name in period.parts} for period in periods]
    if all(len(found) == 1 and found == parts[0] for found in parts):
        ((name, part),) = parts[0].items()
        values = tuple(period.parts[name] for period in periods)
        if test.operator == "between" and values[0] > values[1]:
            raise unplaced(test.span, why="the range ends before it starts")
        return Compare(part, test.operator, values)
    if test.operator != "=":
        dates = [found for found in lexicon.attributes[field.attribute.table].values() if found.kind is Kind.TIME]
        if len(dates) != 1 or not periods[0].year:
            raise unplaced(test.span, why="a range of dates needs their years and a column of dates")
        return _within_bounds(test, replace(field, attribute=dates[0]), periods)
    each = [
        joined("and", [Compare(found[name], "=", (value,)) for name, value in period.parts.items()])
        for period, found in zip(periods, parts, strict=True)
    ]
    return joined("or", each)


def _part(test: Test, field: Field, name: str, lexicon: Lexicon) -> Field:
    """The year, month... of a date; or the column for it beside a column of years or months."""
    attribute = field.attribute
    if attribute.kind is Kind.TIME:
        return replace(field, part=name)
    sibling = lexicon.named(attribute.table, *(name if word in ("year", "month") else word for word in attribute.words))
    if not sibling or sibling.kind is not Kind.NUMBER:
        raise unplaced(test.span, why=f"{attribute.table} has no column for the {name}")
    return replace(field, attribute=sibling)


def _within_bounds(test: Test, field: Field, periods: list[Period]) -> Condition:
    """A period is all of its days, whatever the time of day."""
    bounds = [period.bounds() for period in periods]
    start, end = bounds[0][0], bounds[-1][1]

    def during(start: date, end: date) -> Condition:
        if start >= end:
            raise unplaced(test.span, why="the range ends before it starts")
        return Compare(field, "during", (start, end - timedelta(days=1)))

    if test.operator == "=":
        return joined("or", [during(*pair) for pair in bounds])
    if test.operator == "between":
        return during(start, end)
    operator, day = {">": (">=", end), ">=": (">=", start), "<": ("<", start), "<=": ("<", end)}[test.operator]
    return Compare(field, operator, (day,))
