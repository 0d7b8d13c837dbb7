"""The grammar of conditions. Each rule's docstring gives its form and an example."""

from dataclasses import replace

from zeus_nb.planner.attributes import Kind
from zeus_nb.planner.clauses import Figure, Mention, Test
from zeus_nb.planner.cursor import Cursor, figure, is_ordered, quantity, stored_count
from zeus_nb.planner.english import Role, Word
from zeus_nb.planner.items import Item
from zeus_nb.planner.lexicon import Sense
from zeus_nb.planner.periods import Period, as_period
from zeus_nb.planner.query import Variable

AVERAGE = Word(Role.FUNCTION, "avg")


def _literal(c: Cursor) -> Item | None:
    if c.item and (c.item.values or c.item.quoted or c.item.literal is not None):
        c.place += 1
        return c.last
    return None


def _bound(c: Cursor) -> Item | None:
    """What a comparison is with: a number, a date, or "the average"."""
    c.skip(Role.THE)
    if c.item and (c.item.literal is not None or c.item.word == AVERAGE):
        c.place += 1
        return c.last
    return None


def _test(c: Cursor, operator: str, *operands: Item | None, target: Mention | None = None) -> Test | None:
    found = tuple(operand for operand in operands if operand)
    return (
        Test(span=c.last.span, target=target, operator=operator, operands=found)
        if len(found) == len(operands)
        else None
    )


def _inequality(c: Cursor) -> Test | None:
    """(COMPARE | MORE "than" | WHEN) bound: "at least 5", "older than 30", "before March 2020" """
    if not (word := c.take(Role.COMPARE, Role.MORE, Role.WHEN)):
        return None
    implied = c.implied()
    if word.role is Role.MORE and not c.take(Role.THAN):
        return None
    if word.value in ("=", "<>"):
        test = _test(c, "=", _literal(c))
        return test and replace(test, negated=word.value == "<>")
    test = _test(c, word.value, _bound(c), target=implied)
    if test and word.role is Role.WHEN and not (_is_period(test) or isinstance(test.operands[0].literal, Variable)):
        return None
    return test


def _range(c: Cursor) -> Test | None:
    """["between" | "from"] bound ("and" | "to") bound"""
    between = c.take(Role.BETWEEN, Role.FROM) == Word(Role.BETWEEN)
    low = _bound(c)
    return _test(c, "between", low, _bound(c)) if low and c.take(Role.AND if between else Role.TO) else None


def _open_range(c: Cursor) -> Test | None:
    """bound "or more" """
    low = _bound(c)
    word = c.take(Role.OR_MORE) if low else None
    return _test(c, word.value, low, target=c.implied()) if word else None


def _listed(c: Cursor) -> Test | None:
    """literal (("," | "or" | "and") literal)*, all of one sort: "red, green or blue" """
    if not (first := _literal(c)):
        return None
    found, joints = [first], []

    def another(c: Cursor) -> bool:
        joint = [word for _ in range(2) if (word := c.take(Role.AND, Role.OR))]
        c.skip(Role.A, Role.THE, *c.lead & {Role.IN, Role.FROM, Role.TO})
        if not joint or not (item := _literal(c)) or not _alike(first, item) or c.take(Role.OR_MORE):
            return False
        found.append(item)
        joints.append(joint[-1])
        return True

    start = c.place
    while c.attempt(another):
        pass
    if joints and joints[-1].value == ",":  # "Paris, Texas" is no list.
        c.place, found = start, [first]
    return Test(span=c.last.span, operands=tuple(found), both=len(found) > 1 and joints[-1].role is Role.AND)


def _alike(first: Item, other: Item) -> bool:
    if first.literal is not None or other.literal is not None:
        return type(first.literal) is type(other.literal)
    columns = [{(found.table, found.column) for found in item.values} for item in (first, other)]
    return bool(columns[0] & columns[1]) or not all(columns)


def _comparison(c: Cursor) -> Test | None:
    return c.attempt(_inequality) or c.attempt(_range) or c.attempt(_open_range) or c.attempt(_listed)


def _is_period(test: Test) -> bool:
    return all(as_period(item.literal) for item in test.operands)


def _fits(sense: Sense, test: Test, links: set[Role], c: Cursor) -> bool:
    """Whether the column is what the comparison is about. In "sales before 2020" and "price of tea" it is not."""
    attribute, first = sense.attribute, test.operands[0]
    assert attribute
    dated = attribute.is_dated and _is_period(test)
    if links & {Role.IN, Role.FROM} or isinstance(first.literal, Period):
        return dated or (Role.BE in links and _holds(sense, first))
    if first.literal is None and not first.word:
        stated = Role.OF not in links and not sense.loose and not first.values and attribute.kind is Kind.TEXT
        return stated or _holds(sense, first)
    if _is_period(test) and not dated:
        compared = any(item.role in (Role.COMPARE, Role.MORE) for item in c.items[max(c.place - 3, 0) : c.place])
        timed = any(item.role is Role.WHEN for item in c.items[max(c.place - 3, 0) : c.place])
        return not timed and (compared or attribute.identifies or bool(c.lead & {Role.HAVE, Role.WHICH} and c.clauses))
    if attribute.kind is Kind.TIME:
        return dated or bool(sense.unit) or isinstance(first.literal, Variable)
    return attribute.kind is Kind.NUMBER or (test.operator == "=" and Role.OF not in links)


def _holds(sense: Sense, item: Item) -> bool:
    """Whether the column has the value or, being a key, could point to a row that has."""
    assert sense.attribute
    if any((found.table, found.column) == (sense.table, sense.attribute.name) for found in item.values):
        return True
    return any(found.table == sense.attribute.target for found in item.values)


def _about(column: Mention, test: Test, links: set[Role], c: Cursor) -> Test | None:
    senses = tuple(sense for sense in column.senses if _fits(sense, test, links, c))
    return replace(test, target=replace(column, senses=senses)) if senses else None


def column_first(c: Cursor) -> Test | None:
    """COLUMN ["is"] ["not"] comparison: "price is above 10", "city of Paris", "hired in 2020" """
    column = c.attempt(quantity) if c.item and c.item.role is Role.COUNT else c.column()
    if not column:
        return None
    links = c.skip(Role.BE, Role.WHICH, Role.FILLER)
    if Role.BE in links and not c.clauses and c.lead & {Role.ASK, Role.WHICH}:
        return None  # "Which city is Paris in?" asks for the column.
    negated = bool(c.take(Role.NOT))
    links |= c.skip(Role.OF, Role.IN, Role.FILLER)
    if not (test := _comparison(c) or c.attempt(_pattern) or c.attempt(_missing)):
        return None
    test = replace(test, negated=test.negated != negated)
    if test.operator in ("contains", "starts_with", "ends_with", "missing"):
        return None if test.target else replace(test, target=column)
    if test.target and not {sense.attribute for sense in test.target.senses} & {s.attribute for s in column.senses}:
        return None
    return _about(column, test, links, c)


def column_last(c: Cursor) -> Test | None:
    """comparison COLUMN: "more than 4 rooms", "the Jazz category", "above the average price" """
    if not (test := _comparison(c)):
        return None
    first = test.operands[0]
    if first.word:
        column = c.attempt(quantity)
    elif isinstance(first.literal, int) and test.operator == "=" and not c.clauses:
        return None  # "Which 5 rooms..."
    else:
        column = c.column() if first.literal is None else stored_count(c)
    if column and first.literal is None and not first.word:
        return _about(column, test, {Role.OF}, c)
    return column and replace(test, target=column)


def column_inside(c: Cursor) -> Test | None:
    """(COMPARE | WHEN) COLUMN bound | MORE COLUMN "than" bound: "above age 20", "a higher price than 5" """
    if not (word := c.take(Role.COMPARE, Role.MORE, Role.WHEN)):
        return None
    c.skip(Role.THE)
    column = c.column(is_ordered)
    c.skip(Role.OF)
    if not column or (word.role is Role.MORE and not c.take(Role.THAN)):
        return None
    return _test(c, word.value, _bound(c), target=column)


def figure_test(c: Cursor) -> Test | None:
    """figure ["is"] comparison: "an average price above 10" """
    if not c.clauses or not c.lead & {Role.HAVE, Role.WHICH, Role.AND} or not (measured := figure(c)):
        return None
    c.skip(Role.BE, Role.OF)
    if c.item and c.item.role is Role.WHEN:
        return None
    test = c.attempt(_inequality) or c.attempt(_range) or c.attempt(_open_range)
    if not test or test.target or (test.operator == "between" and _is_period(test) and Role.HAVE not in c.lead):
        return None
    return replace(test, target=measured)


def count_test(c: Cursor) -> Test | None:
    """comparison NOUN: "at least 3 orders", "more than 2 different cities" """
    start = c.place
    if not c.clauses or not c.lead or not (test := _comparison(c)) or test.target or test.both:
        return None
    if not all(isinstance(item.literal, int | Variable) for item in test.operands):
        return None
    if test.operator == "=" and (_is_period(test) or not c.lead & {Role.HAVE, Role.VERB}):
        return None
    c.skip(Role.DISTINCT)
    noun = c.table() or c.column(lambda a: a.identifies or a.kind is Kind.TEXT)
    return noun and replace(test, target=Figure(c.since(start), "count", noun))


def _pattern(c: Cursor) -> Test | None:
    """LIKE "text" ["in its" COLUMN]"""
    word = c.take(Role.LIKE)
    c.skip(Role.TEXT)
    if not (text := _literal(c)) or (text.literal is not None and not isinstance(text.literal, Variable)):
        return None
    column = c.attempt(lambda c: c.take(Role.IN) and c.take(Role.PRONOUN, Role.THE) and c.column())
    return _test(c, word.value if word else "contains", text, target=column) if word or column else None


def pattern(c: Cursor) -> Test | None:
    """A pattern that names its column: "containing 'ale' in their name" """
    stated = c.item and (c.item.quoted or c.item.role in (Role.LIKE, Role.TEXT))
    test = _pattern(c) if stated else None
    return test if test and test.target else None


def _missing(c: Cursor) -> Test | None:
    return _test(c, "missing") if c.take(Role.MISSING) else None


def presence(c: Cursor) -> Test | None:
    """("missing" | "with no" | "with a") COLUMN. "With a discount" may mean above zero, so a number must be "missing"."""
    if c.take(Role.MISSING):
        c.skip(Role.A, Role.THE, Role.PRONOUN)
        column = c.column()
        return column and _test(c, "missing", target=column)
    if not c.clauses or not (Role.NOT in c.lead or {Role.HAVE, Role.A} <= c.lead) or c.attempt(Cursor.table):
        return None
    column = c.column(lambda a: a.kind is not Kind.FLAG and not a.is_quantity)
    return column and Test(span=column.span, target=column, operator="missing", negated=True)


def flag(c: Cursor) -> Test | None:
    """A true-or-false column, or a condition from the glossary: "active" """
    if Role.BY in c.lead or not (column := c.column(lambda a: a.kind is Kind.FLAG)):
        return None
    return _test(c, "true", target=column)


def named_row(c: Cursor) -> Test | None:
    """[TABLE] ["named"] value: "the artist Queen", "called 'Intro'", "order 17" """
    table = c.table() if c.clauses and not (c.item and c.item.span.text.lower().endswith("s")) else None
    named = bool(c.take(Role.NAMED))
    if not (table or named) or not (test := _listed(c)):
        return None
    first = test.operands[0]
    if table and not any(found.table == table.senses[0].table for found in first.values):
        numbered = isinstance(first.literal, int) and not named
        if not numbered and not (named and first.quoted):
            return None
    return replace(test, table=table, names=True)


def bare(c: Cursor) -> Test | None:
    """A comparison whose column goes without saying: "Paris", "in 2020", "older than 30" """
    if not (test := _comparison(c)):
        return None
    first, start = test.operands[0], c.place
    if first.values and (table := c.table()):
        c.place = start
        owns = any(found.table == table.senses[0].table for found in first.values)
        return replace(test, table=table if owns else None, names=owns and not table.is_plural)
    return test


RULES = (figure_test, column_first, column_inside, pattern, count_test, column_last, flag, presence, named_row, bare)
