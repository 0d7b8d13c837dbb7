"""Rules that make conditions: on values, flags and missing cells, and by comparing numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from decimal import Decimal

from zeus_nb.core.names import singular, spoken, words
from zeus_nb.core.roles import Role
from zeus_nb.planner import query as q
from zeus_nb.planner.items import Item, Quantity, Rules, Scope, unplaced
from zeus_nb.planner.lexicon import NAMED_UNITS, PLAIN_UNITS, WORDS, spelled_out
from zeus_nb.planner.nouns import GROUPING, main_amount, role

_SCALE_WORDS = {"thousand": 10**3, "k": 10**3, "million": 10**6, "billion": 10**9}
_SECONDS = {"second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "day": 86_400}
_SAME_UNIT = (
    ("km", "kilometer", "kilometre"),
    ("kg", "kilogram"),
    ("g", "gram"),
    ("lb", "pound"),
    ("ft", "foot", "feet"),
)
_LINKS = frozenset({"is", "of", "that", "a", "the", "inside", "long", "only", "verb", "please", "do"})

values = Rules()
"""Applied before figures are read."""
comparisons = Rules()
"""Applied after, since a figure can be compared too."""


@dataclass(frozen=True)
class Bounds:
    """The value of a `bounds` item, such as "over 50", which has yet to find what it is about."""

    operator: str
    limits: tuple[Quantity | q.Variable | str, ...]
    """A name such as "avg" stands for that figure of the whole table."""
    negated: bool = False


def is_present(value: q.Expression) -> q.Condition:
    return q.Not(q.Compare(value, "missing"))


def negated(condition: q.Condition) -> q.Condition:
    return condition.condition if isinstance(condition, q.Not) else q.Not(condition)


@values("column|date compare? not? value")
def _column_and_value(_: Scope, column: Item, equals: Item | None, no: Item | None, value: Item) -> Item | None:
    if column.value != value.value.left or column.after(*GROUPING, "which") or (equals and equals.value != "="):
        return None
    return column.but("value", value.value, value) if not no else column.but("test", q.Not(value.value), value)


@values("value column")
def _value_and_column(_: Scope, value: Item, column: Item) -> Item | None:
    is_own = column.value == value.value.left and column.lead <= {"is", "a", "the", "own", "kind"}
    return value.but("value", value.value, column) if is_own else None


@values("value generic")
def _value_and_classifier(_: Scope, value: Item, word: Item) -> Item | None:
    return None if word.lead else value.but("value", value.value, word)


@values("named value")
def _named_value(_: Scope, word: Item, value: Item) -> Item:
    return word.but("value", value.value, value)


@values("column|thing not? match|named|compare? text|variable|value")
def _text(_: Scope, noun: Item, no: Item | None, how: Item | None, text: Item) -> list[Item] | None:
    """A quoted value need not occur in the data, as its column is named."""
    is_match = how is not None and how.kind == "match"
    if (text.kind == "value" and not is_match) or (how and how.kind == "compare" and how.value != "="):
        return None
    if noun.kind == "thing" and (len(noun.value.labels) != 1 or (not how and text.lead)):
        return None
    field = noun.value.labels[0] if noun.kind == "thing" else noun.value
    if not isinstance(field, q.ColumnRef) or (is_match and (field.column.numeric or text.kind == "variable")):
        return None
    written = text.span.text.strip("\"'“”‘’") if text.kind == "value" else text.value
    if field.column.numeric and not field.column.cast and text.kind == "text":
        return None
    test = q.Compare(field, how.value if how and is_match else "=", (written,))
    if noun.kind == "thing":
        return [noun, text.but("test", q.Not(test) if no else test, no, how)]
    return [noun.but("test", q.Not(test) if no else test, text)]


@values("variable")
def _variable(scope: Scope, variable: Item) -> Item | None:
    """A variable that holds a value of the data stands for it, and stays a parameter."""
    held = [each for each in scope.fields() if variable.value.value in each.column.column.examples]
    if not isinstance(variable.value.value, str) or not held or (held[1:] and len(held[1].path) == len(held[0].path)):
        return None
    return variable.but("test", q.Compare(held[0], "=", (variable.value,)))


@values("value &value")
def _several_values(_: Scope, first: Item, second: Item) -> Item | None:
    if first.value.left != second.value.left or not second.after("and", "or"):
        return None
    both = replace(first.value, values=tuple(dict.fromkeys(first.value.values + second.value.values)))
    return first.but("value", both, second).led_by("either" if second.after("or") else "several")


@values("value")
def _value(_: Scope, value: Item) -> Item:
    # "Positivity" and "cancellation" name how often a value occurs, as a flag does.
    written = value.span.text.lower()
    is_rate = written.endswith(("ity", "tion")) and all(written not in each.lower() for each in value.value.values)
    return replace(value, kind="test", lead=value.lead - {"by", "per"}).led_by(*["flag"] * is_rate)


@values("flag compare? truth|number|not")
def _flag_is(_: Scope, flag: Item, equals: Item | None, truth: Item) -> Item | None:
    written = truth.span.text.lower()
    is_stated = bool(equals and equals.value == "=") or (not equals and truth.lead <= {"is", "of"})
    if not is_stated or written not in ("yes", "true", "1", "no", "false", "0") or flag.after(*GROUPING):
        return None
    test = q.Compare(flag.value, "true")
    return flag.but("test", test if written in ("yes", "true", "1") else q.Not(test), truth)


@values("not? missing column|measure|date|flag")
def _missing_first(_: Scope, no: Item | None, word: Item, column: Item) -> Item | None:
    if column.after(*GROUPING):
        return None
    test = q.Compare(column.value, "missing")
    return word.but("test", q.Not(test) if no else test, no, column)


@values("column|measure|date|flag not? missing")
def _missing_after(_: Scope, column: Item, no: Item | None, word: Item) -> Item | None:
    if column.after(*GROUPING, "which") or (word.after("with", "has") and column.is_plural):
        return None
    test = q.Compare(column.value, "missing")
    return column.but("test", q.Not(test) if no else test, word)


@values("column &flag thing")
def _listed_flag(_: Scope, column: Item, flag: Item, thing: Item) -> list[Item] | None:
    return [column, flag.but("column", flag.value), thing] if flag.after("and") and thing.after("of") else None


@values("flag")
def _flag(_: Scope, flag: Item) -> Item:
    """A flag is an adjective, unless the rows are grouped by it. What else it may be is settled later."""
    is_group = flag.after(*GROUPING, "kind")
    return (
        flag.but("column", flag.value) if is_group else flag.but("test", q.Compare(flag.value, "true")).led_by("flag")
    )


@values("late")
def _late(scope: Scope, word: Item) -> Item:
    dates = [q.ColumnRef((), column) for column in scope.table.with_role(Role.TIME) if column != scope.table.main_time]
    due = [each for each in dates if WORDS["due"] & set(words(each.column.name))]
    done = [each for each in dates if each not in due]
    if len(due) != 1 or len(done) != 1:
        raise unplaced(word, why="it needs one date that was due and one that was met; define it in the glossary")
    return word.but("test", q.Compare(done[0], "<=" if word.value else ">", (due[0],)))


@values("extreme number? profitable")
def _most_unprofitable(scope: Scope, word: Item, number: Item | None, loss: Item) -> list[Item] | None:
    if not (profit := scope.measure("profit")) or word.value not in ("top", "high", "worst"):
        return None
    return [replace(word, value="low"), *filter(None, [number]), Item("measure", profit, loss.span), loss]


@values("profitable")
def _unprofitable(scope: Scope, word: Item) -> Item | None:
    profit = scope.measure("profit")
    return word.but("test", q.Compare(profit, "<", (0,))) if profit else None


@values("repeat ~thing?")
def _repeat(scope: Scope, word: Item, thing: Item | None) -> list[Item] | None:
    """A repeat customer is one with more than one order."""
    who = thing.value if thing else scope.named("customer")
    if not who or who.is_rows or not who.key:
        return None
    order = scope.named("order")
    count = scope.count(order if order and order != who else None)
    many = q.Compare(count, ">" if word.value == "more" else "=", (1,))
    query = q.Query(table=scope.table.name, columns=(who.key,), figures=(count,), steps=(q.Keep(many),))
    label = f"with {'more than one' if word.value == 'more' else 'just one'} {singular(count.label)} to the {who.noun}"
    return [word.but("test", q.Among((who.key,), query, label)).led_by("flag"), *filter(None, [thing])]


@values("new ~thing")
def _new(scope: Scope, word: Item, thing: Item) -> list[Item]:
    """A customer is new on the date of their first row. In a table of customers, each row is a new one."""
    if thing.is_rows:
        scope.time(word)
        return [thing.led_by("new", *word.lead)]
    key, time = thing.value.key, scope.time(word)
    query = q.Query(table=scope.table.name, columns=(key,), figures=(q.Aggregate("min", time),))
    test = q.Among((key, time), query, f"on each {thing.value.noun}'s first {spoken(time.column.name)}")
    return [word.but("test", test), thing.led_by("new")]


@values("between number &number", "between? number number")
def _between(_: Scope, word: Item | None, low: Item, high: Item) -> Item | None:
    if not (word or high.after("to", "dash")):
        return None
    start = low.value if low.value.unit else replace(low.value, unit=high.value.unit)
    if start.scale == 1 and start.value * high.value.scale < high.value.value:
        start = replace(start, value=start.value * high.value.scale, scale=high.value.scale)
    bounds = Bounds("between", tuple(sorted((start, high.value), key=lambda each: each.value)))
    item = low.but("bounds", bounds, word, high)
    return replace(item, lead=item.lead - {"from"})


@values("number share")
def _percent(_: Scope, number: Item, word: Item) -> Item | None:
    return None if word.lead else number.but("number", replace(number.value, unit="%"), word)


@values("number")
def _just_once(_: Scope, number: Item) -> Item | None:
    is_times = number.span.text.lower() in ("once", "twice") and number.after("only")
    return number.but("bounds", Bounds("=", (number.value,))) if is_times else None


@values("compare number|variable")
def _bound(_: Scope, word: Item, number: Item) -> Item:
    return word.but("bounds", Bounds(word.value, (number.value,)), number)


@values("onwards than? number")
def _and_above(_: Scope, word: Item, than: Item | None, number: Item) -> Item:
    """In "over 30 and below 50", the "and below" starts a second test."""
    return word.but("bounds", Bounds(word.value[0], (number.value,)), number).led_by(word.span.text.lower().split()[0])


@values("number onwards|operator")
def _or_more(_: Scope, number: Item, word: Item) -> Item | None:
    operator = ">=" if word.value == "+" else word.value
    return number.but("bounds", Bounds(operator, (number.value,)), word) if operator in (">=", "<=") else None


@values("number measure|thing onwards")
def _or_more_of(_: Scope, number: Item, noun: Item, word: Item) -> list[Item]:
    return [number.but("bounds", Bounds(word.value, (number.value,))), noun]


@values("sign")
def _sign(_: Scope, word: Item) -> Item:
    return word.but("bounds", Bounds(word.value, (Quantity(0),)))


@values("measure? compare overall? function measure?")
def _against_average(
    _: Scope, before: Item | None, word: Item, overall: Item | None, function: Item, after: Item | None
) -> list[Item] | None:
    if function.value not in ("avg", "median") or (before and after and before.value != after.value):
        return None
    bounds = word.but("bounds", Bounds(word.value, (function.value,)), function)
    return [before, bounds] if before else [bounds, *filter(None, [after])]


@values("test bounds")
def _rate_above(scope: Scope, test: Item, bounds: Item) -> list[Item] | None:
    """ "Churn above 18%" is about its rate."""
    if not test.after("flag") or getattr(bounds.value.limits[-1], "unit", "") != "%" or bounds.lead - {"is", "of"}:
        return None
    return [test, Item("rate", "", test.span), bounds]


@values("not bounds")
def _not_within(_: Scope, word: Item, bounds: Item) -> Item:
    return word.but("bounds", replace(bounds.value, negated=True), bounds)


@values("thing number")
def _by_id(_: Scope, thing: Item, number: Item) -> list[Item] | None:
    """ "Household 48"."""
    key = thing.value.key
    if (
        not key
        or not key.column.numeric
        or number.lead
        or number.value.unit
        or thing.is_plural
        or thing.after(*GROUPING, "which")
    ):
        return None
    return [thing.but("test", q.Compare(key, "=", (number.value.value,)), number)]


@values("measure|column|date number|ordinal")
def _equals(scope: Scope, column: Item, number: Item) -> Item | None:
    """ "Level 3" and "a rating of 5", but not "sales 2020" or "which airline 5"."""
    if not role(column) or not column.value.column.numeric or column.after(*GROUPING, "which", "implied"):
        return None
    is_code = not column.value.column.is_measure or column.value.column.has_few_values or role(column) is Role.LEVEL
    is_stated = number.after("is", "of") and column.after("with", "has", "a", "and", "or")
    if not number.lead <= _LINKS or not (is_stated or (is_code and number.lead <= {"is"})) or _is_year(number, column):
        return None
    return column.but("test", _compared(scope, column, Bounds("=", (number.value,))), number)


@values("number|ordinal measure|column")
def _equals_before(scope: Scope, number: Item, column: Item) -> Item | None:
    """ "4 cylinders", "zero discount" and "third class"."""
    if not role(column) or not column.value.column.numeric or column.lead - {"dash", "kind"} or number.after("counts"):
        return None
    is_stated = number.after("with", "has") or number.value.value == 0
    if _is_year(number, column) or not (is_stated or column.value.column.has_few_values):
        return None
    return number.but("test", _compared(scope, column, Bounds("=", (number.value,))), column)


@values("test &number")
def _or_another_number(scope: Scope, test: Item, number: Item) -> Item | None:
    match test.value:
        case q.Compare(q.ColumnRef(column=column), "=", known) if column.numeric and number.after("and", "or"):
            return test.but("test", replace(test.value, values=(*known, number.value.value)), number)
    return None


def _is_year(number: Item, column: Item) -> bool:
    return 1800 <= number.value.value <= 2100 and column.kind == "measure" and not number.after("is")


@comparisons("measure|figure|column|date bounds")
def _bounded(scope: Scope, left: Item, bounds: Item) -> list[Item] | None:
    is_counted = left.after("counted") and not left.after("with", "has", "that", "and", "or")
    is_number = left.kind in ("measure", "figure") or isinstance(left.value, q.DatePart) or _is_numeric(left.value)
    is_other_count = (
        role(left) is Role.CALENDAR
        and left.value.column.unit == "year"
        and not all(_may_be_year(left.value, each) for each in bounds.value.limits)
    )
    if is_counted or is_other_count or not is_number or not bounds.lead <= _LINKS:
        return None
    test = left.but("test", _compared(scope, left, bounds.value), bounds)
    # In "total sales over 1,000 by customer" the figure is asked for as well.
    is_asked = left.kind == "figure" and not left.after("with", "has", "that", "and", "or")
    return [left, replace(test, lead=frozenset())] if is_asked else [test]


@comparisons("bounds measure|figure")
def _bounded_before(scope: Scope, bounds: Item, right: Item) -> Item | None:
    is_next = right.lead <= {"of", "in", "the", "kind"}
    return bounds.but("test", _compared(scope, right, bounds.value), right) if is_next else None


@comparisons("bounds|number distinct? ~thing|column")
def _so_many(scope: Scope, bounds: Item, distinct: Item | None, noun: Item) -> Item | None:
    """ "More than 10 orders" is about a count."""
    if noun.lead or (bounds.kind == "number" and not bounds.after("with", "has", "verb", "only")):
        return None
    limits = bounds.value if bounds.kind == "bounds" else Bounds("=", (bounds.value,))
    if any(isinstance(limit, Quantity) and limit.unit for limit in limits.limits):
        return None
    count = scope.count(noun.value) if noun.kind == "thing" else q.Aggregate("distinct", noun.value)
    return bounds.but("test", _compared(scope, noun.but("figure", count), limits), noun)


@comparisons("test &bounds")
def _and_below(scope: Scope, test: Item, bounds: Item) -> list[Item] | None:
    match test.value:
        case q.Compare(left, "<" | ">" | "<=" | ">=") if bounds.after("and", "or"):
            return [test, bounds.but("test", _compared(scope, test.but("measure", left), bounds.value))]
    return None


@comparisons("bounds")
def _bounds_alone(scope: Scope, bounds: Item) -> Item | None:
    """People over 50 are that old, and orders over $50 are worth that much."""
    limits = [limit for limit in bounds.value.limits if isinstance(limit, Quantity)]
    is_money = any(sign in bounds.span.text for sign in "$€£")
    about: q.Expression | None = None
    if bounds.span.text.lower().endswith(("once", "twice")):
        about = scope.count(scope.named("order"))
    elif (
        limits
        and not is_money
        and limits[-1].unit in ("", "year", "year old")
        and (12 if limits[-1].unit == "year" else 1) < limits[-1].value < 120
    ):
        about = scope.measure("age")
    if not about and limits and (is_money or limits[-1].unit in ("", "dollar", "usd")) and limits[-1].value:
        about = main_amount(scope, bounds) or (scope.measure("price") if is_money else None)
    return bounds.but("test", _compared(scope, bounds.but("measure", about), bounds.value)) if about else None


@comparisons("measure|date|figure not? compare|bound measure|date|figure")
def _two_columns(_: Scope, left: Item, no: Item | None, word: Item, right: Item) -> Item | None:
    operator = {"after": ">", "before": "<"}.get(word.value, word.value)
    if left.kind != right.kind or left.value == right.value or operator in ("since", "until"):
        return None
    if left.kind == "date" and role(left) != role(right):
        return None
    test = q.Compare(left.value, operator, (right.value,))
    return left.but("test", q.Not(test) if no else test, right)


@comparisons("not column|date|measure")
def _without(_: Scope, word: Item, column: Item) -> Item | None:
    """ "No discount" is one of zero or none at all; "not shipped" has no shipping date."""
    if word.value or (word.after("is") and column.is_plural) or not role(column) or column.after(*GROUPING):
        return None
    missing = q.Compare(column.value, "missing")
    if denials := tuple(each for each in column.value.column.column.examples if each.lower() in ("no", "none")):
        return word.but("test", q.Junction("or", (q.Compare(column.value, "=", denials), missing)), column)
    if column.kind != "measure" or (
        (role(column) is Role.LEVEL or column.after("kind")) and column.value.column.column.missing
    ):
        return word.but("test", missing, column)
    label = f"with no {spoken(column.value.column.name)}"
    return word.but("test", q.Junction("or", (missing, q.Compare(column.value, "=", (0,))), label), column)


@comparisons("extreme test")
def _most_such(scope: Scope, word: Item, test: Item) -> list[Item] | None:
    """ "The most missing prices" is a count of such rows."""
    if word.span.text.lower() not in ("most", "fewest") or getattr(test.value, "operator", "") != "missing":
        return None
    return [word, test.but("figure", replace(scope.count(), where=test.value))]


@comparisons("not test")
def _not(_: Scope, word: Item, test: Item) -> Item | None:
    if word.value == "never":
        return None
    return word.but("test", negated(test.value), test).led_by(*test.lead & {"has", "verb", "flag", "several"})


def with_presence(items: list[Item]) -> list[Item]:
    """Where rows are counted or listed, "discounted" and "with a fax" mean that there is some."""
    settled = []
    for place, item in enumerate(items):
        before = items[:place]
        is_counted = any(each.after("counted") or each.kind == "share" for each in before)
        is_owned = item.after("with", "has") and (item.after("a") or is_counted) and not item.after("the")
        is_adjective = (
            item.is_participle
            and not item.after("of", "all")
            and (is_counted or item.after("is", "that") or item.kind == "date")
        )
        is_ranked = any(each.kind in ("extreme", "more", "sort", "relate", "correlation") for each in items)
        is_column = item.kind in ("measure", "date", "column") and role(item) and not item.after(*GROUPING, "implied")
        if is_column and (is_owned or (is_adjective and item.kind != "column")) and not is_ranked and before:
            test = q.Compare(item.value, ">", (0,)) if item.kind == "measure" else is_present(item.value)
            item = item.but("test", test)
        settled.append(item)
    return settled


def _may_be_year(column: q.ColumnRef, limit: Quantity | q.Variable | str) -> bool:
    """ "Built more than 3" is not about a year of four digits."""
    years = column.column.column.examples
    return not isinstance(limit, Quantity) or limit.value >= 1000 or any(len(year) < 4 for year in years)


def _is_numeric(value: object) -> bool:
    return isinstance(value, q.ColumnRef) and value.column.numeric


def _compared(scope: Scope, item: Item, bounds: Bounds) -> q.Condition:
    left = item.value
    units = {limit.unit for limit in bounds.limits if isinstance(limit, Quantity)}
    if isinstance(left, q.Elapsed) and units <= {"second", "minute", "hour", "day", "week", "month", "year"} and units:
        left = replace(left, unit=units.pop())
    limits = tuple(_limit(scope, item, left, limit) for limit in bounds.limits)
    test = q.Compare(left, bounds.operator, limits)
    # A missing number is neither above nor below.
    return q.Junction("and", (is_present(left), q.Not(test))) if bounds.negated else test


def _limit(scope: Scope, item: Item, left: q.Expression, limit: Quantity | q.Variable | str) -> q.Value:
    if isinstance(limit, str):
        return q.Scalar(q.Query(table=scope.table.name, figures=(q.Aggregate(limit, left),)))
    if isinstance(limit, q.Variable):
        return limit
    columns = [each.column for each in q.fields_in(left)]
    name = frozenset(word for column in columns for word in spelled_out(column.name))
    if limit.unit == "%" and not (isinstance(left, q.Calculation) and left.operator == "%"):
        is_ratio = isinstance(left, q.Calculation | q.Formula) and not _has_hundred(left)
        is_fraction = is_ratio or (not isinstance(left, q.Formula) and columns and scope.range(columns[0])[1] <= 1)
        return Decimal(limit.value) / 100 if is_fraction else limit.value
    if limit.scale > 1 and (stored := next((_SCALE_WORDS[word] for word in name if word in _SCALE_WORDS), None)):
        return Decimal(limit.value) / stored
    if limit.unit in ("", "%", "th", *PLAIN_UNITS) or isinstance(left, q.Elapsed):
        return limit.value
    if limit.unit in _SECONDS and (stored_in := [word for word in name if word in _SECONDS]):
        return Decimal(limit.value * _SECONDS[limit.unit]) / _SECONDS[stored_in[0]]
    spellings = next((same for same in _SAME_UNIT if limit.unit in same), (limit.unit,))
    noted = {word for note in scope.lexicon.roles.glossary.notes for word in words(note)}
    is_noted = limit.unit in noted and name.isdisjoint(NAMED_UNITS)
    if name.intersection(spellings) or is_noted or (limit.unit == "year" and name & {"age", "experience"}):
        return limit.value
    if (
        isinstance(left, q.ColumnRef)
        and name.isdisjoint({*NAMED_UNITS, *_SECONDS})
        and limit.value * 20 >= (most := scope.range(left.column)[1]) >= limit.value
    ):
        scope.assume(f"{spoken(left.column.name)}, which runs to {most:,}, is taken to be in {limit.unit}s")
        return limit.value
    raise unplaced(
        item, why=f"its name does not say that it is in {limit.unit}s, so give the number as the data has it"
    )


def _has_hundred(value: q.Expression) -> bool:
    return isinstance(value, q.Formula) and "100" in str(value.metric.grouped)
