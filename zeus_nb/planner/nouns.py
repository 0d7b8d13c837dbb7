"""Rules that settle what a question's nouns stand for: groups, implied columns, spans of time and arithmetic."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import zip_longest

from zeus_nb.core.names import singular, spoken, words
from zeus_nb.core.roles import Role
from zeus_nb.planner import query as q
from zeus_nb.planner.items import Ambiguous, Item, Quantity, Rules, Scope, unplaced
from zeus_nb.planner.lexicon import spelled_out

GROUPING = ("by", "per", "each", "color", "facet", "stack", "every")
"""The marks that an item's lead may carry to say that the rows are grouped by it."""

_MONEY_NOUNS = frozenset({"sale", "revenue", "turnover"})
_SPANS = ("second", "minute", "hour", "day", "week", "month", "year")

rules = Rules()


def with_grouping_marks(items: list[Item]) -> list[Item]:
    """Turns "by", "per" and the like into a mark on the item that follows."""
    marked: list[Item] = []
    pending: set[str] = set()
    for item, following in zip_longest(items, items[1:]):
        is_over = item.span.text.lower() == "over" and following and following.kind in ("unit", "date", "column")
        if (item.kind == "by" or is_over) and following:
            pending |= {"by" if is_over else item.value, *item.lead}
        elif item.kind == "distinct" and following and (pending or item.after("for", "in", "from", "with", "among")):
            pending |= {"by", *item.lead}
        elif item.kind == "wise" and marked:
            marked[-1] = marked[-1].led_by("by")
        elif item.kind == "every":
            marked.append(replace(item, kind="unit").led_by("every", *pending))
            pending = set()
        else:
            # "Across all shops" and "owned by students over 20" do not ask for a figure for each.
            is_agent = following and (following.after("that") or ("verb" in pending and following.after("with")))
            is_whole = item.kind == "thing" and "by" in pending and (is_agent or (item.after("all") and item.is_rows))
            marked.append(item.led_by(*(pending - {"by"} | {"of"} if is_whole else pending)))
            pending = set()
    return marked


def money(scope: Scope, item: Item) -> q.Expression | None:
    """What "sales" or "revenue" means where no column has that name."""
    fields = scope.fields()
    amount = scope.table.main_amount
    if amount and "profit" not in words(amount.name):
        scope.assume(f"“{item.span.text}” is {spoken(amount.name)}")
        return q.ColumnRef((), amount)
    quantities = [each for each in fields if not each.path and spelled_out(each.column.name) & {"quantity", "sold"}]
    quantity, price = next((each for each in quantities if each.column.is_measure), None), scope.measure("price")
    if quantity and price:
        product = q.Calculation("*", price, quantity, "revenue")
        before = ", before any discount" if scope.measure("discount") else ""
        scope.assume(f"revenue is {spoken(price.column.name)} times {spoken(quantity.column.name)}{before}")
        return product
    time = scope.table.main_time
    if (
        price
        and not price.path
        and time
        and time.role is Role.TIME
        and not time.unique
        and not scope.table.with_role(Role.AMOUNT)
    ):
        scope.assume(f"each row is taken as one sale, at its {spoken(price.column.name)}")
        return q.ColumnRef((), replace(price.column, role=Role.AMOUNT), "revenue")
    measures = scope.table.measures
    if _MONEY_NOUNS.isdisjoint(scope.table.noun.split()) or not measures:
        return None
    if measures[1:]:
        raise Ambiguous(item.span, [spoken(measure.name) for measure in measures[:4]])
    scope.assume(f"“{item.span.text}” is {spoken(measures[0].name)}")
    return q.ColumnRef((), measures[0])


def main_amount(scope: Scope, item: Item) -> q.Expression | None:
    """The amount that makes a customer a top one, or an order a large one."""
    if scope.table.main_amount:
        return q.ColumnRef((), scope.table.main_amount)
    return money(scope, item)


@rules("superlative|comparative measure|date?")
def _adjective(scope: Scope, adjective: Item, named: Item | None) -> list[Item]:
    """ "Oldest" is the highest age or the lowest date of birth, and "cheaper" a lower price."""
    kind = "extreme" if adjective.kind == "superlative" else "more"
    if named and not named.lead and (named.kind == "date" or adjective.value[0][1:] != "time"):
        name = {word for each in q.fields_in(named.value) for word in spelled_out(each.column.name)}
        about = next((each for each in adjective.value if each[1:] in name), adjective.value[0])
        about = next((each for each in adjective.value if each[1:] == "time" and named.kind == "date"), about)
        return [replace(adjective, kind=kind, value="high" if about[0] == "+" else "low"), named]
    if adjective.span.text.lower() == "fastest" and re.search(
        r"\b(gr[oe]w|ris|declin|fall|increas)", adjective.span.question
    ):
        return [replace(adjective, kind="extreme", value="high"), *filter(None, [named])]
    # What "took longest" is a matter of time, however far it went.
    is_timed = re.search(r"\b(takes?|took|taking|lasts|lasted)\b", adjective.span.question, re.IGNORECASE)
    for about in adjective.value:
        if is_timed and about[1:] == "distance" and adjective.value[1:]:
            continue
        if implied := _implied(scope, about[1:], adjective):
            is_time = isinstance(implied, q.ColumnRef) and implied.column.is_time
            column = Item("date" if is_time else "measure", implied, adjective.span, frozenset({"implied"}))
            end = replace(adjective, kind=kind, value="high" if about[0] == "+" else "low")
            pair = [end, column] if kind == "extreme" else [column.led_by(*end.lead), replace(end, lead=frozenset())]
            return [*pair, *filter(None, [named])]
    raise unplaced(adjective, why="no column says what it measures", is_local=True)


def _implied(scope: Scope, word: str, adjective: Item) -> q.Expression | None:
    if word == "money":
        return scope.measure("sale", "revenue") or money(scope, adjective)
    if word == "time":
        # "The oldest loan" may be the first or the longest, but "the latest" is plain.
        is_plain = "old" not in adjective.span.text.lower() or bool(scope.table.main_time)
        return scope.time(adjective) if is_plain and any(each.column.is_time for each in scope.fields()) else None
    times = [each for each in scope.fields() if each.column.is_time and word in words(each.column.name)]
    measure = scope.measure(word)
    rivals = [
        each.column.name
        for each in scope.fields()
        if each.column.is_measure and not each.path and word in spelled_out(each.column.name)
    ]
    if not measure and rivals[1:]:
        whole = replace(adjective.span, start=0, end=len(adjective.span.question.rstrip("?. ")))
        raise Ambiguous(whole, [f"{whole.text} by {spoken(name)}" for name in rivals])
    if measure and measure.path and word == "age" and scope.table.main_time:
        return None
    return measure or next(iter(times), None) or (_duration(scope) if word == "duration" else None)


@rules("more than")
def _more_than(_: Scope, more: Item, than: Item) -> Item:
    return more.but("compare", ">" if more.value == "high" else "<", than)


@rules("operator column|thing|date")
def _divided_by_group(_: Scope, word: Item, noun: Item) -> Item | None:
    return noun.led_by("by") if word.span.text.lower() == "divided by" else None


@rules("more measure function? &more measure")
def _goes_with(_: Scope, first: Item, cause: Item, mean: Item | None, second: Item, effect: Item) -> list[Item]:
    """ "Does a higher price mean fewer sales?" asks how the two are related."""
    return [cause, second.but("relate", ""), effect]


@rules("measure distribution")
def _age_group(_: Scope, measure: Item, word: Item) -> list[Item] | None:
    is_band = not word.lead and word.span.text.lower() == "group"
    return [measure, replace(word, kind="bins", value="count")] if is_band else None


@rules("money")
def _money(scope: Scope, word: Item) -> list[Item]:
    named = scope.measure("sale", "revenue")
    if amount := (
        named if named and named.column.role is not Role.LEVEL else money(scope, word) or scope.measure("gross")
    ):
        who = {"spender": "customer", "seller": "product"}.get(singular(word.span.text.lower()))
        thing = scope.named(who) if who else None
        if thing or not who:
            return [word.but("measure", amount), *([word.but("thing", thing).led_by("which")] if thing else [])]
    raise unplaced(word, why=f"no column of {scope.table.name} is plainly that amount", is_local=True)


@rules("margin")
def _margin(scope: Scope, word: Item) -> Item:
    sales = scope.measure("sale", "revenue") or money(scope, word)
    cost = scope.measure("cogs", "cost")
    profit: q.Expression | None = scope.measure("profit")
    if not profit and sales and cost and cost.column.role is Role.AMOUNT:
        profit = q.Calculation("-", sales, cost, "profit")
    if not (sales and profit):
        raise unplaced(word, why="it needs columns of profit and of sales; define it in the glossary")
    scope.assume("margin is profit as a percentage of sales")
    return word.but("measure", q.Calculation("%", profit, sales, "profit margin"))


@rules("aov")
def _order_value(scope: Scope, word: Item) -> list[Item] | None:
    order = scope.named("order")
    parts = (("function", "avg"), ("thing", order), ("worth", ""))
    return (
        [Item(part[0], part[1], word.span, word.lead if part[1] == "avg" else frozenset()) for part in parts]
        if order
        else None
    )


@rules("function thing function")
def _basket_total(_: Scope, function: Item, thing: Item, total: Item) -> list[Item] | None:
    is_noun = total.span.text.lower() == "total" and not total.lead and not thing.is_plural
    return [function, thing, replace(total, kind="worth")] if is_noun else None


@rules("function? thing worth|measure")
def _value_of_each(scope: Scope, function: Item | None, thing: Item, worth: Item) -> list[Item] | None:
    """The value of an order is the total of its lines."""
    if worth.lead or (function and thing.lead - {"the", "of"}) or thing.is_plural:
        return None
    written = worth.span.text.lower()
    if worth.kind == "measure" and (written not in ("value", "amount", "total") or thing.is_rows):
        return None
    if written.startswith("size") and scope.measure("quantity"):
        raise Ambiguous(thing.span.to(worth.span), [f"{thing.span.text} value", f"quantity per {thing.span.text}"])
    amount = worth.value if worth.kind == "measure" else main_amount(scope, worth)
    if not amount or written.startswith(("score", "performance", "length", "price")):
        return None
    if thing.is_rows:
        return [*filter(None, [function]), thing.but("measure", amount, worth)]
    if function:
        return [function, thing.but("measure", amount, worth), replace(thing, lead=frozenset({"per"}))]
    return [thing.but("measure", amount, worth), replace(thing, lead=frozenset({"per", "implied"}))]


@rules("measure worth|generic|rate", "column|flag generic|worth", "date generic")
def _classifier_after(_: Scope, noun: Item, word: Item) -> Item | None:
    """ "Profit amount" is the profit, and "cylinder type" the cylinders."""
    is_rate_of_amount = word.kind == "rate" and not (isinstance(noun.value, q.ColumnRef) and role(noun) is Role.LEVEL)
    # A "median price" may be the column `median`, but "sales price" and "film length" are not the sales or the film.
    is_other = word.span.text.lower().startswith(("price", "length")) and (
        noun.kind != "measure" or role(noun) is Role.AMOUNT
    )
    return (
        None
        if word.lead or is_rate_of_amount or is_other or noun.after("implied") or noun.is_loose
        else noun.but(noun.kind, noun.value, word).led_by("kind")
    )


@rules("worth|generic measure|column")
def _classifier_before(_: Scope, word: Item, noun: Item) -> Item | None:
    is_before = noun.after("of", "in", "for") or (word.span.text.lower() == "dollar" and not noun.lead)
    return noun.but(noun.kind, noun.value, word).led_by("kind") if is_before and not noun.after(*GROUPING) else None


@rules("thing generic", "generic thing")
def _name_of_thing(_: Scope, first: Item, second: Item) -> Item | None:
    thing, word = (first, second) if first.kind == "thing" else (second, first)
    return thing.but("thing", thing.value, word) if word.span.text.lower() in ("name", "names") else None


@rules("worth")
def _worth(scope: Scope, word: Item) -> Item | None:
    is_money = word.span.text.lower() in ("value", "amount", "worth")
    return word.but("measure", amount) if is_money and (amount := main_amount(scope, word)) else None


@rules("function|extreme|count|distribution|share|chart? thing|column column|measure|date|thing")
def _qualifier(_: Scope, before: Item | None, first: Item, second: Item) -> list[Item] | None:
    """In "customer segment" and "destination city", the first word only says whose."""
    is_possessive = first.span.question[first.span.end : first.span.end + 1] in ("'", "’")
    if (second.lead - {"the"}) or second.is_participle or (first.is_plural and not is_possessive):
        return None
    if first.kind == "column":
        paths = [each.path for each in q.fields_in(second.value.fields if second.kind == "thing" else second.value)]
        is_key = role(first) and any(key.column == first.value.column.name for path in paths for key in path)
        is_many = role(first) and (
            first.value.column.unique or (before and before.kind == "function" and not first.lead)
        )
        if not is_key and not (is_many and second.kind in ("measure", "date")):
            return None
    elif second.kind == "thing":
        if first.after("which", "what", "do") or not second.is_plural or first.is_rows:
            return None
    elif second.kind == "measure" and not first.is_rows:
        is_ranked = first.after("which", "what", "do") or (before and before.kind == "extreme")
        if is_ranked or not (before or first.after(*GROUPING) or first.value.noun == "order"):
            return None
    joined = first.but(second.kind, second.value, second)
    return [*filter(None, [before]), joined.led_by("own") if first.is_rows else joined]


@rules("column|measure|date column|measure|date")
def _said_twice(_: Scope, first: Item, second: Item) -> Item | None:
    """As in "country of origin" and "sales revenue", where both words are one column."""
    is_same = first.value == second.value and second.lead <= {"of", "the"}
    return first.but(first.kind, first.value, second) if is_same else None


@rules("extreme number unit")
def _top_months(_: Scope, word: Item, number: Item, unit: Item) -> list[Item]:
    """In "the top 3 months" the number is no length of time."""
    return [word, number.led_by("which"), unit]


@rules("number unit date?")
def _length_of_time(scope: Scope, number: Item, unit: Item, date: Item | None) -> list[Item] | None:
    """ "60 minutes", and "5 days to ship"."""
    if unit.lead - {"dash"} or unit.value not in _SPANS or number.value.unit or number.after("which", "what"):
        return None
    length = number.but("number", Quantity(number.value.value, unit.value), unit).led_by("long")
    if date and date.after("to") and (span := _elapsed(scope, unit, _start(scope, date), date.value, date)):
        return [length, span]
    return [length, *filter(None, [date])]


@rules(
    "count? unit|duration|difference between? date &date",
    "count? unit|duration|difference between? date date?",
)
def _between_dates(
    scope: Scope, count: Item | None, word: Item, between: Item | None, first: Item, second: Item | None
) -> Item | None:
    if word.after(*GROUPING) and word.kind == "unit" and not word.is_plural:
        return None
    if second and (between or first.after("from")):
        return _elapsed(scope, word, first.value, second.value, count, second)
    if first.after("to") and not second:
        return _elapsed(scope, word, _start(scope, first), first.value, count, first)
    return None


@rules("date duration|unit")
def _time_taken(scope: Scope, date: Item, word: Item) -> Item | None:
    """ "Shipping time" runs from the main date to the shipping date."""
    if word.lead or (word.kind == "unit" and not (word.value == "day" and word.span.text.lower() == "days")):
        return None
    is_delay = word.span.text.lower() == "delay"
    return None if is_delay else _elapsed(scope, word, _start(scope, date), date.value, date)


@rules("thing? duration")
def _duration_of_row(scope: Scope, thing: Item | None, word: Item) -> Item | None:
    if (word.span.text.lower() == "time" and not thing) or word.span.text.lower() == "delay":
        return None
    span = _duration(scope)
    return word.but("measure", span, thing) if span and (not thing or thing.is_rows) else None


@rules("unit|column measure")
def _months_of(_: Scope, unit: Item, measure: Item) -> Item | None:
    """ "Months of inventory" is the inventory."""
    is_unit = (
        (unit.kind == "unit" or role(unit) is Role.CALENDAR)
        and unit.is_plural
        and measure.lead == {"of"}
        and not unit.after("which", "what")
    )
    return unit.but("measure", measure.value, measure) if is_unit else None


@rules("measure|date unit")
def _in_units(_: Scope, noun: Item, unit: Item) -> Item | None:
    """ "Duration in minutes", and "order month"."""
    if isinstance(noun.value, q.Elapsed) and unit.after("in") and unit.value in _SPANS:
        return noun.but("measure", replace(noun.value, unit=unit.value), unit)
    is_named = role(noun) and unit.after("in") and singular(unit.value) in spelled_out(noun.value.column.name)
    return noun.but(noun.kind, noun.value, unit) if is_named and noun.kind == "measure" else None


def _start(scope: Scope, end: Item) -> q.ColumnRef:
    start = scope.time(end)
    if start == end.value:
        raise unplaced(end, why="say which two dates to count between")
    return start


def _duration(scope: Scope) -> q.Elapsed | None:
    """From start to end, in a table that has just those two times."""
    times = [q.ColumnRef((), column) for column in scope.table.with_role(Role.TIME)]
    if len(times) != 2 or times[0].column != scope.table.main_time:
        return None
    return _span(scope, times[0], times[1], None)


def _span(scope: Scope, start: q.ColumnRef, end: q.ColumnRef, unit: str | None) -> q.Elapsed:
    has_clock = all(each.column.column.type.startswith("TIMESTAMP") for each in (start, end)) and not all(
        example.endswith("00:00:00") for example in end.column.column.examples
    )
    is_journey = bool(spelled_out(start.column.name) & {"pickup", "start", "started", "departure"})
    span = q.Elapsed(start, end, unit or ("day" if not has_clock else "minute" if is_journey else "hour"))
    scope.notes[:] = [note for note in scope.notes if not note.startswith("dates are by")]
    return span


def _elapsed(scope: Scope, word: Item, start: q.ColumnRef, end: q.ColumnRef, *parts: Item | None) -> Item | None:
    unit = word.value if word.kind == "unit" else None
    if any(each.column.role is not Role.TIME for each in (start, end)) or (unit and unit not in _SPANS):
        return None
    if end.column == scope.table.main_time:
        start, end = end, start
    return word.but("measure", _span(scope, start, end, unit), *parts)


@rules("measure operator measure|number")
def _arithmetic(_: Scope, left: Item, operator: Item, right: Item) -> Item:
    operand = right.value.value if right.kind == "number" else right.value
    return left.but("measure", q.Calculation(operator.value, left.value, operand), right)


@rules("date operator date")
def _date_minus_date(scope: Scope, end: Item, operator: Item, start: Item) -> Item | None:
    return _elapsed(scope, operator, start.value, end.value, start, end) if operator.value == "-" else None


@rules("measure measure")
def _measure_per_measure(_: Scope, left: Item, right: Item) -> Item | None:
    if right.lead == {"dash"}:
        return left.but("measure", q.Calculation("-", left.value, right.value), right)
    is_category = role(right) in (Role.NUMBER, Role.LEVEL) and right.value.column.has_few_values
    if right.after("per") and not (
        is_category and (right.is_plural or role(right) is Role.LEVEL or right.after("kind"))
    ):
        return left.but("measure", q.Calculation("/", left.value, right.value), right)
    return None


@rules("measure share measure")
def _percentage_of(_: Scope, part: Item, share: Item, whole: Item) -> Item | None:
    is_of = share.after("is") and whole.after("of") and part.value != whole.value
    return part.but("measure", q.Calculation("%", part.value, whole.value), whole) if is_of else None


@rules("measure share|rate")
def _tip_percentage(scope: Scope, part: Item, word: Item) -> None:
    """A "tip percentage" may be of the bill, or of all tips."""
    whole = scope.table.main_amount or next(
        (each for each in scope.table.measures if "total" in words(each.name)), None
    )
    is_open = not word.lead and word.span.text.lower() in ("percentage", "percent", "pct", "%", "rate")
    if is_open and whole and role(part) is Role.AMOUNT and part.value.column != whole:
        wordings = [f"{part.span.text} as a percentage of {spoken(whole.name)}", f"share of {part.span.text}"]
        raise Ambiguous(part.span.to(word.span), wordings)


@rules("ratio|difference between? measure &measure")
def _ratio_or_gap(_: Scope, word: Item, between: Item | None, left: Item, right: Item) -> Item | None:
    if not right.after("to", "and") or not (between or left.after("of")):
        return None
    return word.but("measure", q.Calculation("/" if word.kind == "ratio" else "-", left.value, right.value), right)


@rules("measure versus? measure ratio|difference")
def _ratio_after(_: Scope, left: Item, versus: Item | None, right: Item, word: Item) -> Item | None:
    if word.lead or not (versus or right.after("to")):
        return None
    return left.but("measure", q.Calculation("/" if word.kind == "ratio" else "-", left.value, right.value), word)


@rules("rows")
def _rows(scope: Scope, word: Item) -> Item:
    return word.but("thing", scope.rows("row")).led_by("plain")


@rules("thing thing")
def _rows_of_table(_: Scope, first: Item, second: Item) -> Item | None:
    """ "Rows in orders", "order records" and "car models" each name one thing."""
    is_same = first.is_rows and second.is_rows and second.lead <= {"plain", "in", "of", "the", "is", "there"}
    return first.but("thing", first.value, second) if is_same else None


def role(item: Item) -> Role | None:
    """The role of the column that an item is, if it is just a column."""
    return item.value.column.role if isinstance(item.value, q.ColumnRef) else None
