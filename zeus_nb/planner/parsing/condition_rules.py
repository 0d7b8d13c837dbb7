"""The grammar of conditions. Each rule's docstring gives its form or an example."""

from dataclasses import replace

from zeus_nb.planner.english import Role, Word
from zeus_nb.planner.naming.attributes import Attribute, Kind
from zeus_nb.planner.naming.lexicon import Sense
from zeus_nb.planner.parsing.clauses import Clause, Mention, Noun, Test
from zeus_nb.planner.parsing.cursor import Cursor
from zeus_nb.planner.parsing.figure_rules import figure, is_ordered, quantity, stored_count, things
from zeus_nb.planner.parsing.items import Item
from zeus_nb.planner.periods import Period, as_period
from zeus_nb.planner.query import Variable

_AVERAGE = Word(Role.FUNCTION, "avg")
_COMPARING = (Role.COMPARE, Role.MORE, Role.WHEN)


def condition(c: Cursor) -> list[Clause] | None:
    rules = (_on_figure, _column_first, _column_inside, _in_column, _column_last, _on_count, _flag, _presence, _named)
    test = c.attempt(*rules, _bare)
    return [test] if test else None


def _test(c: Cursor, operator: str, *operands: Item | None, target: Mention | None = None) -> Test | None:
    found = tuple(filter(None, operands))
    return Test(span=c.last.span, target=target, operator=operator, operands=found) if all(operands) else None


def _literal(c: Cursor) -> Item | None:
    return c.next_if(c.item.values or c.item.quoted or c.item.literal is not None)


def _bound(c: Cursor) -> Item | None:
    """What a comparison is with: a number, a date, or "the average"."""
    c.skip(Role.THE)
    if c.next_if(c.item.span.text.lower() == "year"):
        return c.next_if(as_period(c.item.literal))
    return c.next_if(c.item.literal is not None or c.item.word == _AVERAGE)


def _inequality(c: Cursor) -> Test | None:
    """Form: (COMPARE | MORE "than" | WHEN) bound, as in "at least 5", "older than 30" and "before March 2020"."""
    if not (word := c.take(*_COMPARING)):
        return None
    implied = c.implied()
    if word.role is Role.MORE and not c.take(Role.THAN):
        return None
    if word.value in ("=", "<>"):
        test = _test(c, "=", _literal(c))
        return test and replace(test, negated=word.value == "<>")
    test = _test(c, word.value, _bound(c), target=implied)
    if test and word.role is Role.WHEN:
        return replace(test, timed=True) if test.is_period or isinstance(test.operands[0].literal, Variable) else None
    return test


def _range(c: Cursor) -> Test | None:
    """Form: "between" bound "and" bound | ["from"] bound "to" bound"""
    joint = Role.AND if c.take(Role.BETWEEN, Role.FROM) == Word(Role.BETWEEN) else Role.TO
    low = _bound(c)
    return _test(c, "between", low, _bound(c)) if low and c.take(joint) else None


def _open_range(c: Cursor) -> Test | None:
    """Form: bound "or more" """
    low = _bound(c)
    word = c.take(Role.OR_MORE) if low else None
    return _test(c, word.value, low, target=c.implied()) if word else None


def _listed(c: Cursor) -> Test | None:
    """Form: literal [("," literal)* ("or" | "and") literal], all of one sort. "Paris, Texas" is no list."""
    if not (first := _literal(c)):
        return None
    start, others = c.place, []
    while another := c.attempt(lambda c: _another_literal(c, first)):
        others.append(another)
    if not others or others[-1][0].value == ",":
        c.place = start
        return _test(c, "=", first)
    operands = (first, *(item for _, item in others))
    return Test(span=c.last.span, operands=operands, both=others[-1][0].role is Role.AND)


def _another_literal(c: Cursor, first: Item) -> tuple[Word, Item] | None:
    joint = c.take(Role.AND, Role.OR)
    joint = c.take(Role.AND, Role.OR) or joint
    c.skip(Role.A, Role.THE, *c.lead & {Role.IN, Role.FROM, Role.TO})
    if not joint or not (item := _literal(c)) or c.take(Role.OR_MORE):
        return None
    if first.literal is not None or item.literal is not None:
        numbers = not isinstance(first.literal, Period | None) and not isinstance(item.literal, Period | None)
        alike = type(first.literal) is type(item.literal) or numbers
        return (joint, item) if alike and not stored_count(c) else None
    return (joint, item) if first.columns & item.columns or not (first.values and item.values) else None


def _comparison(c: Cursor) -> Test | None:
    return c.attempt(_inequality, _range, _open_range, _listed)


def _pattern(c: Cursor) -> Test | None:
    """Form: [LIKE] "text" ["in its" COLUMN]"""
    word = c.take(Role.LIKE)
    c.skip(Role.TEXT)
    if not (word or c.item.quoted) or not (text := _literal(c)) or not isinstance(text.literal, Variable | None):
        return None
    column = c.attempt(lambda c: c.column() if c.take(Role.IN) and c.take(Role.PRONOUN) else None)
    return _test(c, word.value if word else "contains", text, target=column) if word or column else None


def _in_column(c: Cursor) -> Test | None:
    """As in "containing 'ale' in their name"."""
    test = _pattern(c)
    return test if test and test.target else None


def _column_first(c: Cursor) -> Test | None:
    """As in "price is above 10", "city of Paris", "hired in 2020" and "name starts with 'A'"."""
    if not (column := c.column() or (quantity(c) if c.item.role is Role.COUNT else None)):
        return None
    links = c.skip(Role.BE, Role.WHICH, Role.FILLER, Role.DO)

    negated = bool(c.take(Role.NOT))
    if wordy := _test(c, "missing") if c.take(Role.MISSING) else c.attempt(_pattern):
        return None if wordy.target else replace(wordy, target=column, negated=negated)
    links |= c.skip(Role.OF, Role.IN, Role.FILLER)
    if not (test := _comparison(c)) or (
        isinstance(test.target, Mention) and not test.target.attributes & column.attributes
    ):
        return None
    # In "built more than 4 ships", the number is of ships, whatever column "built" may name.
    if test.is_number and not test.is_period and c.item.names_table:
        return None
    # "By month in 2020" groups by the column, and "Which month in 2020...?" asks for it.
    is_subject = Role.BY in c.lead or (not c.clauses and bool(c.lead & {Role.ASK, Role.WHICH}))
    if is_subject and (links or test.operator != "=" or test.is_period):
        return None
    return _about(c, column, replace(test, negated=test.negated != negated), links)


def _about(c: Cursor, column: Mention, test: Test, links: set[Role]) -> Test | None:
    # Only "with a price of 2000" makes a price of what looks like a year.
    held = bool(c.clauses and c.lead & {Role.HAVE, Role.WHICH, Role.AND})
    senses = [s for s in column.senses if s.attribute and not (s.loose and _is_stated(test)) and _has_unit(s, test)]
    senses = [
        s for s in senses if s.attribute and (_fits(s.attribute, test, links, held) or (s.unit and test.is_number))
    ]
    return replace(test, target=replace(column, senses=tuple(senses))) if senses else None


def _has_unit(sense: Sense, test: Test) -> bool:
    """March is a month, but 2020 is not."""
    unit = sense.unit or "".join(sense.column.words)
    period = as_period(test.operands[0].literal)
    return (
        not period
        or unit not in ("year", "quarter", "month", "week", "day")
        or unit in period.parts
        or bool(period.isodow)
    )


def _is_stated(test: Test) -> bool:
    """It quotes a text that the data was not seen to hold, so nothing confirms a guess at its column."""
    return bool(test.operands[0].quoted) and not test.operands[0].values


def _fits(column: Attribute, test: Test, links: set[Role], held: bool) -> bool:
    """Whether the comparison is about the column. In "sales before 2020" and "price of tea" it is not."""
    first = test.operands[0]
    holds = (column.table, column.name) in first.columns or any(table == column.target for table, _ in first.columns)
    if Role.OF in links and column.target == column.table and not held:
        return False  # "The boss of Ann" is not one whose boss is Ann.
    if test.is_period and (column.is_dated or column.is_event_year):
        return True
    if isinstance(first.literal, Period) or Role.IN in links:
        return holds
    if first.literal is None and not first.word:
        return holds or (_is_stated(test) and Role.OF not in links and column.kind is Kind.TEXT)
    if test.timed or column.kind is Kind.TIME:
        return column.is_dated and isinstance(first.literal, Variable)
    if test.is_period and test.operator in ("=", "between") and not held and not column.identifies:
        return False
    return column.kind is Kind.NUMBER or (test.operator == "=" and Role.OF not in links)


def _column_last(c: Cursor) -> Test | None:
    """As in "more than 4 rooms", "the Jazz category" and "above the average price"."""
    if not (test := _comparison(c)):
        return None
    first = test.operands[0]
    if first.literal is None and not first.word:
        column = None if c.item.names_table else c.column()
        return _about(c, column, test, {Role.OF}) if column else None
    if test.operator == "=" and (not c.clauses or test.is_period):
        return None  # "Which 5 rooms...", "2020 sales"
    column = c.attempt(quantity) if first.word else stored_count(c) if test.is_number and not test.timed else None
    return replace(test, target=column) if column else None


def _column_inside(c: Cursor) -> Test | None:
    """As in "above age 20" and "a higher price than 5"."""
    word = c.take(*_COMPARING)
    c.skip(Role.THE)
    column = c.column(is_ordered) if word and not word.about else None
    c.skip(Role.OF)
    if not word or not column or (word.role is Role.MORE and not c.take(Role.THAN)):
        return None
    return _test(c, word.value, _bound(c), target=column)


def _on_figure(c: Cursor) -> Test | None:
    """As in "with an average price above 10"."""
    if not c.clauses or not c.lead & {Role.HAVE, Role.WHICH, Role.AND} or not (measured := figure(c)):
        return None
    c.skip(Role.BE, Role.OF)
    test = c.attempt(_inequality, _range, _open_range)
    if not test or test.target or test.timed or (test.operator == "between" and test.is_period):
        return None
    return replace(test, target=measured)


def _on_count(c: Cursor) -> Test | None:
    """As in "at least 3 orders" and "more than 2 different cities"."""
    start = c.place
    if not c.clauses or not c.lead or not (test := _comparison(c)) or test.target or test.both or test.timed:
        return None
    if not test.is_number or (test.operator == "=" and (test.is_period or not c.lead & {Role.HAVE, Role.VERB})):
        return None
    counted = things(c, start)
    return replace(test, target=counted) if counted else None


def _presence(c: Cursor) -> Test | None:
    """Form: ("missing" | "with no" | "with a") COLUMN. "With a discount" may mean above zero, so it is not one."""
    if c.take(Role.MISSING):
        c.skip(Role.A, Role.THE, Role.PRONOUN)
        column = c.column()
        return _test(c, "missing", target=column) if column else None
    if not c.clauses or not (Role.NOT in c.lead or {Role.HAVE, Role.A} <= c.lead) or c.item.names_table:
        return None
    if Role.BE in c.lead and Role.HAVE not in c.lead:
        return None  # Those who "are not bosses" may well have one.
    column = c.column(lambda found: not found.is_quantity)
    return Test(span=column.span, target=column, operator="missing", negated=True) if column else None


def _flag(c: Cursor) -> Test | None:
    """A true-or-false column, or a condition from the glossary, as in "active"."""
    column = None if Role.BY in c.lead else c.column(lambda found: found.kind is Kind.FLAG)
    # With no verb before it and no table after it, as in "the name and active of members", it is asked for.
    stated = c.lead & {Role.BE, Role.HAVE, Role.NOT, Role.AGAIN} and not c.lead & {Role.THE, Role.PRONOUN}
    listed = c.lead & {Role.ASK, Role.THE, Role.PRONOUN} or (c.clauses and isinstance(c.clauses[-1], Noun))
    return _test(c, "true", target=column) if column and (stated or c.item.senses or not listed) else None


def _named(c: Cursor) -> Test | None:
    """As in "the artist Queen", "called 'Intro'" and "order 17"."""
    table = c.table() if c.clauses else None
    if table and (table.is_plural or table.is_verb):
        return None
    named = bool(c.take(Role.NAMED))
    if not (table or named) or not (test := _listed(c)):
        return None
    first = test.operands[0]
    fits = not table or _belongs(first, table) or (first.quoted if named else isinstance(first.literal, int))
    return replace(test, table=table, names=True) if fits else None


def _belongs(value: Item, table: Mention) -> bool:
    return any(found.table == table.senses[0].table for found in value.values)


def _bare(c: Cursor) -> Test | None:
    """A comparison whose column goes without saying, as in "Paris", "in 2020" and "older than 30"."""
    if not (test := _comparison(c)):
        return None
    start = c.place
    table = c.table()
    c.place = start
    if table and _belongs(test.operands[0], table):
        return replace(test, table=table, names=not table.is_plural)
    return test
