"""Rules that make figures: counts, totals, averages, rates, and figures for each customer or month."""

from __future__ import annotations

from dataclasses import replace
from decimal import Decimal

from zeus_nb.core.names import plural, singular, split, spoken
from zeus_nb.core.roles import Role
from zeus_nb.planner import query as q
from zeus_nb.planner.items import Ambiguous, Excerpt, Item, Rules, Scope, unplaced
from zeus_nb.planner.lexicon import WORDS, spelled_out
from zeus_nb.planner.nouns import GROUPING, role
from zeus_nb.planner.times import is_time

_QUARTER = Decimal("0.25")
_COUNTING = ("most", "fewest", "least")

rules = Rules()


def adds_up(value: q.Expression | q.Number) -> bool | None:
    """Whether the usual figure for a group is the total, and not the average. None if the name does not say."""
    match value:
        case q.ColumnRef(column=column):
            return {Role.AMOUNT: True, Role.NUMBER: None}.get(column.role, False)
        case q.Calculation("*", left, right):
            return bool(adds_up(left) or adds_up(right)) or isinstance(right, q.ColumnRef)
        case q.Calculation("+" | "-", left, right):
            return adds_up(left) if adds_up(left) is not None else adds_up(right)
        case q.Formula(metric=metric):
            return metric.grouped is not None and metric.grouped.key == "sum"
    return False


def usual_figure(item: Item, unclear: str | None = None) -> q.Expression:
    """The figure for a measure that is named without one. Raises Ambiguous if none is usual and `unclear` is None."""
    value: q.Expression = item.value
    match value:
        case _ if q.is_figure(value):
            return value
        case q.ColumnRef() if any(word in item.span.text.lower() for word in ("payroll", "earnings")):
            return q.Aggregate("sum", value)
        case q.ColumnRef(column=column) if column.name.lower() in ("high", "low"):
            return q.Aggregate("max" if column.name.lower() == "high" else "min", value)
        case q.Formula():
            return replace(value, grouped=True)
        case q.Calculation("/" | "%", q.Node() as left, q.Node() as right) if (
            adds_up(right) and adds_up(left) is not False
        ):
            return replace(value, left=q.Aggregate("sum", left), right=q.Aggregate("sum", right))
    if adds_up(value) is None and not unclear:
        name = spoken(q.fields_in(value)[0].column.name) if role(item) else item.span.text
        raise Ambiguous(item.span, [f"total {name}", f"average {name}"])
    return q.Aggregate({True: "sum", False: "avg", None: unclear or ""}[adds_up(value)], value)


def rate_of(test: q.Condition, whole: q.Expression, label: str = "") -> q.Calculation:
    return q.Calculation("%", q.restricted(whole, test), whole, label)


def figures_of(function: str, value: q.Expression) -> list[q.Expression]:
    """One figure, or the several that a range or a summary is."""
    low, high = (q.Aggregate("percentile", value, share * _QUARTER) for share in (1, 3))
    middle, least, most = (q.Aggregate(name, value) for name in ("median", "min", "max"))
    several: dict[str, list[q.Expression]] = {
        "range": [least, most, *([q.Calculation("-", most, least, "range")] if not is_time(value) else [])],
        "lower quartile": [low],
        "upper quartile": [high],
        "quartiles": [low, middle, high],
        "iqr": [low, high, q.Calculation("-", high, low, "interquartile range")],
        "summary": [*(q.Aggregate(name, value) for name in ("count", "avg", "stddev")), least, low, middle, high, most],
    }
    if function.startswith("percentile"):
        return [q.Aggregate("percentile", value, Decimal(function.partition(" ")[2]) / 100)]
    is_ratio = isinstance(value, q.Formula) or (isinstance(value, q.Calculation) and value.operator in "/%")
    if is_ratio and function == "sum" and not adds_up(value):
        return [usual_figure(Item("measure", value, Excerpt("", 0, 0)))]
    return several.get(function) or [q.Aggregate(function, value)]


@rules("ordinal|number &ordinal? percentile")
def _percentile(_: Scope, first: Item, second: Item | None, word: Item) -> list[Item] | None:
    numbers = [each for each in (first, second) if each]
    if not all(0 < each.value.value < 100 for each in numbers):
        return None
    points = [each.value.value * (100 if each.value.value < 1 else 1) for each in numbers]
    return [each.but("function", f"percentile {at}") for each, at in zip(numbers, points, strict=True)]


@rules("ordinal &function")
def _another_percentile(_: Scope, number: Item, function: Item) -> list[Item] | None:
    is_listed = function.value.startswith("percentile") and function.after("and") and number.value.value < 100
    return [number.but("function", f"percentile {number.value.value}"), function] if is_listed else None


@rules("function versus function")
def _mean_against_median(_: Scope, first: Item, versus: Item, second: Item) -> list[Item]:
    return [first, second.led_by("and")]


@rules("function thing")
def _average_invoice(scope: Scope, function: Item, thing: Item) -> list[Item] | None:
    """ "The median invoice" is about its amount."""
    is_sale = (
        thing.is_rows
        and not thing.is_plural
        and not thing.lead
        and thing.value.noun in ("invoice", "order", "sale", "transaction", "payment", "purchase")
    )
    return (
        [function, thing.but("measure", q.ColumnRef((), scope.table.main_amount))]
        if is_sale and scope.table.main_amount
        else None
    )


@rules("extreme|function &extreme|function")
def _highest_and_lowest(_: Scope, first: Item, second: Item) -> list[Item] | None:
    ends = {"high": "max", "low": "min"}
    if not second.after("and") or not all(each.kind == "function" or each.value in ends for each in (first, second)):
        return None
    return [each.but("function", ends.get(each.value, each.value)).led_by("listed") for each in (first, second)]


@rules("function")
def _with_the_maximum(_: Scope, word: Item) -> Item | None:
    is_rank = word.value in ("min", "max") and word.after("with", "has", "verb") and not word.after("listed")
    return word.but("extreme", "high" if word.value == "max" else "low") if is_rank else None


@rules("extreme common")
def _most_common(_: Scope, extreme: Item, word: Item) -> Item | None:
    return extreme.but("commonest", "low" if extreme.value == "low" else "high", word) if not word.lead else None


@rules("count heads? measure thing?")
def _count_of_measure(
    _: Scope, count: Item, heads: Item | None, measure: Item, thing: Item | None
) -> list[Item] | None:
    """ "The number of units" is the column itself, as is "how many people were laid off"."""
    if (thing and not thing.lead) or measure.after(*GROUPING, "with", "has") or count.value == "rows":
        return None
    if (heads and not adds_up(measure.value)) or (not heads and measure.lead - {"the", "of", "kind", "own", "for"}):
        return None
    if (
        count.span.text.lower().startswith(("count", "freq"))
        and not adds_up(measure.value)
        and not count.after(*GROUPING)
    ):
        return None
    # A column `episode` holds each episode's number, which is no number of episodes.
    is_numbering = (
        role(measure) is Role.NUMBER
        and measure.is_plural
        and split(measure.value.column.name) == [singular(measure.span.text.lower())]
    )
    if is_numbering:
        raise unplaced(
            count, measure, why=f"it is not clear whether {measure.value.column.name} counts them or numbers them"
        )
    is_asked = count.span.text.lower() == "how many"
    return [
        count.but("measure", measure.value, measure).led_by("summed" if is_asked else "many"),
        *filter(None, [thing]),
    ]


@rules("measure count")
def _measure_count(_: Scope, measure: Item, count: Item) -> Item | None:
    return (
        measure.but("measure", measure.value, count).led_by("many")
        if not count.lead and count.value == "either"
        else None
    )


@rules("function count")
def _total_number(_: Scope, function: Item, count: Item) -> Item | None:
    return count.but("count", count.value, function) if function.value == "sum" else None


@rules("distinct count", "count distinct")
def _distinct_count(_: Scope, first: Item, second: Item) -> Item:
    return first.but("count", "distinct", second)


@rules("count distinct? ~distinct? ~thing|column|date|measure")
def _count(scope: Scope, count: Item, first: Item | None, second: Item | None, noun: Item) -> Item | None:
    is_distinct = count.value == "distinct" or first or second
    if noun.after(*GROUPING) or count.value in ("rows", "people") or noun.after("has", "with", "is", "do"):
        return None
    if noun.kind == "thing":
        if noun.after("the") and not noun.is_plural:
            return None
        return count.but("figure", scope.count(noun.value), noun).led_by("counted", *noun.lead & {"new"})
    # "Count of gender" asks how many there are of each, and "how many genders" for the different ones.
    if role(noun) is Role.CALENDAR and noun.value.column.unit in ("hour", "day") and not is_distinct:
        raise unplaced(
            count, noun, why=f"{noun.value.column.name} repeats, so ask for rows or for its different values"
        )
    is_id = role(noun) and (noun.value.column.unique or role(noun) is Role.ID)
    if not (is_distinct or is_id or noun.is_plural or count.span.text.lower() == "how many"):
        return None
    if (noun.kind == "measure" and not is_distinct) or (noun.doubt > 1.2 and not is_distinct):
        return None
    label = plural(noun.value.label or spoken(noun.value.column.name)) if role(noun) else f"{noun.value.unit}s"
    return count.but("figure", q.Aggregate("distinct", noun.value, label=label), noun).led_by("counted")


@rules("distinct? thing|column count")
def _count_after(scope: Scope, distinct: Item | None, noun: Item, count: Item) -> Item | None:
    if count.lead or count.value != "either" or (noun.kind == "column" and not distinct and not _is_many(noun)):
        return None
    figure = scope.count(noun.value) if noun.kind == "thing" else q.Aggregate("distinct", noun.value)
    return noun.but("figure", figure, count, distinct).led_by("counted")


def _is_many(noun: Item) -> bool:
    return bool(role(noun)) and not noun.value.column.has_few_values and not noun.after(*GROUPING)


@rules("count thing?")
def _count_alone(scope: Scope, count: Item, thing: Item | None) -> list[Item] | None:
    if count.value == "distinct" or (thing and thing.lead == {"the"} and count.value == "before"):
        return None
    people = scope.named("employee") if count.value == "people" else None
    return [count.but("figure", scope.count(people)).led_by("counted", "alone"), *filter(None, [thing])]


@rules("figure|measure|thing thing|column function")
def _on_average(_: Scope, counted: Item, unit: Item, function: Item) -> list[Item] | None:
    """ "Orders per customer on average" is the average number of orders per customer."""
    is_after = unit.after("per") and function.value == "avg" and not counted.after("stated")
    return [function, replace(counted, lead=counted.lead & {"counted"}), unit] if is_after else None


@rules("extreme|function|more ~thing|column")
def _most_orders(scope: Scope, word: Item, noun: Item) -> list[Item] | None:
    """ "The most orders", "total orders" and "average orders" are about a count."""
    is_counting = word.kind == "function" and word.value in ("sum", "avg", "median") and noun.kind == "thing"
    is_counting |= word.span.text.lower() in (*_COUNTING, "more", "fewer")
    if not is_counting or not (noun.is_plural or noun.after("plain")) or noun.lead - {"of", "plain", "new", "own"}:
        return None
    figure = scope.count(noun.value) if noun.kind == "thing" else q.Aggregate("distinct", noun.value)
    counted = replace(noun.but("figure", figure), lead=noun.lead - {"of"}).led_by("counted")
    return [word.but("figure", figure, noun).led_by("counted")] if word.value == "sum" else [word, counted]


@rules("more figure|measure")
def _has_more(_: Scope, word: Item, figure: Item) -> list[Item] | None:
    """ "Which has more orders" is a ranking, unless two things are named to compare."""
    is_open = word.after("has", "verb") and not any(
        cue in f"{word.span.question} " for cue in (" than ", " or ", " vs")
    )
    return [replace(word, kind="extreme"), figure] if is_open else None


@rules("test rate", "rate test")
def _rate(scope: Scope, first: Item, second: Item) -> Item | None:
    test, word = (first, second) if first.kind == "test" else (second, first)
    if (second is word and word.lead) or (second is test and not test.after("of", "to", "for")):
        return None
    return test.but("figure", rate_of(test.value, scope.count(), f"{test.span.text.lower()} rate"), word)


@rules("function test")
def _average_of_flag(scope: Scope, function: Item, test: Item) -> Item | None:
    match test.value:
        case q.Compare(q.ColumnRef(column=column), "true") if function.value == "avg" and not test.is_participle:
            return function.but("figure", rate_of(test.value, scope.count(), f"{spoken(column.name)} rate"), test)
    return None


@rules("function column measure|figure")
def _average_monthly(_: Scope, function: Item, unit: Item, measure: Item) -> list[Item] | None:
    """ "Average monthly sales" is the average of the sales of each month."""
    if not unit.after("every") or measure.lead - {"counted", "alone", "kind"}:
        return None
    if role(measure) and not adds_up(measure.value) and spelled_out(measure.value.column.name) & WORDS["payments"]:
        raise unplaced(
            unit, why=f"it may say how {measure.span.text} is paid, or ask for each period; say “by month” for that"
        )
    is_total = measure.kind == "figure" or adds_up(measure.value) is not False
    return [function, measure, unit.led_by("per") if is_total and function.value != "sum" else unit]


@rules("function column thing")
def _average_daily_orders(scope: Scope, function: Item, unit: Item, thing: Item) -> list[Item] | None:
    if not unit.after("every") or thing.lead:
        return None
    return [function, thing.but("figure", scope.count(thing.value)), unit.led_by(*["per"] * (function.value != "sum"))]


@rules("function ~measure|figure|date|column")
def _function(scope: Scope, function: Item, operand: Item) -> list[Item] | None:
    if operand.after(*GROUPING):
        return None
    if operand.kind in ("date", "column"):
        if function.value not in ("min", "max", "range") or not (operand.kind == "date" or is_time(operand.value)):
            return None
        of = operand.value.of if isinstance(operand.value, q.Bucket) and operand.value.unit == "day" else operand.value
        return _made(function, operand, of)
    if operand.kind == "measure":
        return _made(function, operand, operand.value)
    is_rate = not isinstance(operand.value, q.Aggregate) and not adds_up(operand.value)
    if function.value == "sum" or (function.value == "avg" and is_rate):
        return [function.but("figure", operand.value, operand)]
    return _made(function, operand, operand.value)


@rules("measure &measure function")
def _totals_of_both(_: Scope, first: Item, second: Item, function: Item) -> list[Item] | None:
    """ "Sales and profit totals"."""
    is_shared = second.lead == {"and"} and not function.lead and not first.after(*GROUPING)
    return [*_made(first.but("function", function.value), first, first.value), second, function] if is_shared else None


@rules("measure|date|column function")
def _function_after(scope: Scope, measure: Item, function: Item) -> list[Item] | None:
    if measure.kind != "measure":
        return _function(scope, function, measure) if function.value == "range" and not function.lead else None
    return _made(function, measure, measure.value) if not function.lead and not measure.after(*GROUPING) else None


@rules("function &figure")
def _several_functions(_: Scope, function: Item, figure: Item) -> list[Item] | None:
    """ "The min, max and average distance"."""
    if not figure.after("and") or not isinstance(figure.value, q.Aggregate) or not figure.value.of:
        return None
    return [*_made(function, function, figure.value.of), figure]


rules("function &figure", "function &figure")(_several_functions)


@rules("figure &measure bounds?")
def _several_measures(_: Scope, figure: Item, measure: Item, bounds: Item | None) -> list[Item] | None:
    """ "Average sales and profit" is the average of both, but a price is not totalled unless that is said."""
    if (
        bounds
        or (measure.after("many") and not adds_up(measure.value))
        or not figure.after("stated")
        or not measure.after("and")
        or measure.after(*GROUPING)
    ):
        return None
    if not isinstance(figure.value, q.Aggregate) or (
        figure.value.function == "sum" and adds_up(measure.value) is False
    ):
        return None
    return [figure, measure.but("figure", replace(figure.value, of=measure.value)).led_by("stated")]


def _made(function: Item, operand: Item, value: q.Expression) -> list[Item]:
    return [function.but("figure", each, operand).led_by("stated") for each in figures_of(function.value, value)]


@rules("figure operator figure", "ratio|difference between? figure &figure")
def _two_figures(_: Scope, *parts: Item | None) -> Item | None:
    present = [part for part in parts if part]
    left, right = (part for part in present if part.kind == "figure")
    word = next(part for part in present if part.kind in ("operator", "ratio", "difference"))
    if left.value == right.value:
        return None
    operator = word.value or ("/" if word.kind == "ratio" else "-")
    return left.but("figure", q.Calculation(operator, left.value, right.value), *present)


@rules("figure ~thing? ~thing|column|date")
def _for_each(scope: Scope, figure: Item, rows: Item | None, unit: Item) -> Item | None:
    return _over_units(scope, figure, unit) if rows and (rows.is_rows and not rows.after(*GROUPING)) else None


@rules("figure ~thing|column|date")
def _over_units(scope: Scope, figure: Item, unit: Item) -> Item | None:
    """ "Average sales per customer" is one figure over the customers' totals. Its `second` says over what."""
    outer = figure.value
    if not isinstance(outer, q.Aggregate) or outer.function in ("sum", "count", "distinct") or outer.second:
        return None
    is_nested = q.is_figure(outer.of)
    if not unit.after("per") and not (is_nested and unit.after("by", "each", "a")):
        return None
    if unit.is_rows:
        return None if is_nested else figure.but("figure", outer, unit)
    is_unit = unit.kind == "thing" or isinstance(unit.value, q.Bucket) or (is_time(unit.value) and unit.after("every"))
    if not is_nested and not (is_unit and outer.of and adds_up(outer.of)):
        return None
    inner = outer.of if is_nested else q.Aggregate("sum", outer.of)
    key = unit.value.key if unit.kind == "thing" else unit.value
    noun = unit.value.noun if unit.kind == "thing" else getattr(key, "unit", unit.span.text.lower())
    return figure.but("figure", q.Aggregate(outer.function, inner, key, label=noun), unit)


@rules("figure")
def _nested_needs_unit(_: Scope, figure: Item) -> None:
    value = figure.value
    if isinstance(value, q.Aggregate) and q.is_figure(value.of) and not isinstance(value.second, q.Node):
        raise unplaced(figure, why="say per what, as in “per day”")
