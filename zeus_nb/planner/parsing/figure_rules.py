"""The grammar of quantities, counts, totals and superlatives. Each rule's docstring gives its form."""

from dataclasses import replace

from zeus_nb.core.names import words
from zeus_nb.planner.english import Role, Word
from zeus_nb.planner.naming.attributes import Attribute, Kind
from zeus_nb.planner.parsing.clauses import Clause, Figure, Limit, Mention, Noun, Rank, Test, Total
from zeus_nb.planner.parsing.cursor import Cursor
from zeus_nb.planner.parsing.items import Item

_SUM = Word(Role.FUNCTION, "sum")


def is_ordered(attribute: Attribute) -> bool:
    return attribute.is_quantity or attribute.kind is Kind.TIME


def stored_count(c: Cursor) -> Mention | None:
    """A column that holds a number of things, unless a table of those things could be counted."""
    return None if c.item.names_table else c.column(lambda column: column.is_count)


def quantity(c: Cursor) -> Mention | None:
    """Form: ["number of"] COLUMN"""
    c.skip(Role.OF, Role.THE, Role.ALL, Role.PRONOUN)
    return stored_count(c) if not c.item.senses and c.take(Role.COUNT) else c.column(is_ordered)


def things(c: Cursor, start: int, function: str = "count", distinct: bool = False) -> Figure | None:
    """Form: ["different"] (VALUE | FLAG)* NOUN, as in "unpaid Acme orders"."""
    distinct = bool(c.take(Role.DISTINCT)) or distinct
    kinds = []
    while kind := c.attempt(_kind):
        kinds.append(kind)
    noun = c.table() or c.column(lambda column: distinct or column.identifies or column.kind is Kind.TEXT)
    if not noun or noun.is_verb or _runs_on(noun):
        return None

    owned = (replace(kind, table=noun) if noun.is_table else kind for kind in kinds)
    return Figure(c.since(start), function, noun, kinds=tuple(owned))


def _runs_on(noun: Mention) -> bool:
    """In "How many members report to...", the words of a table and of its column are a subject and a verb."""
    first, _, rest = noun.span.text.partition(" ")
    own = not noun.is_table and words(first) == words(noun.senses[0].table)
    return own and first.endswith("s") and bool(rest) and not noun.is_plural


def _kind(c: Cursor) -> Test | None:
    if flag := c.column(lambda column: column.kind is Kind.FLAG):
        return Test(span=flag.span, target=flag, operator="true")
    start = c.place
    values = [value] if (value := _value(c)) else []
    while values and (value := c.attempt(lambda c: _value(c) if c.take(Role.OR) else None)):
        values.append(value)
    return Test(span=c.since(start), operands=tuple(values)) if values else None


def _value(c: Cursor) -> Item | None:
    return c.next_if(c.item.values and not c.item.senses and c.item.literal is None)


def count(c: Cursor) -> Figure | None:
    """Form: ["total"] "number of" [things] | TABLE "count" """
    start = c.place
    if (table := c.table()) and c.next_if(c.item.span.text.lower() == "count"):
        return Figure(c.since(start), "count", table)
    c.place = start
    total = c.next_if(c.item.word == _SUM)
    if not (word := c.take(Role.COUNT)):
        return None
    definite = Role.THE in c.skip(Role.THE, Role.ALL, Role.OF, Role.PRONOUN)
    if stored := stored_count(c):
        return Figure(c.since(start), "sum", stored) if total or word.value == "many" else None
    if counted := c.attempt(lambda c: things(c, start)):
        # "The number of the room" is written on its door.
        return None if definite and counted.of and not counted.of.is_plural else counted
    unsaid = c.item.word or c.place == len(c.items)
    return Figure(c.since(start), "count", None) if unsaid and c.item.role is not Role.DISTINCT else None


def figure(c: Cursor) -> Figure | None:
    """Form: count | "percentage of" things | FUNCTION quantity"""
    start = c.place
    if counted := c.attempt(count):
        return counted
    if c.take(Role.SHARE):
        return _rows(c, start, "share")
    word = c.take(Role.FUNCTION)
    return Figure(c.since(start), word.value, column) if word and (column := quantity(c)) else None


def _rows(c: Cursor, start: int, function: str) -> Figure | None:
    c.skip(Role.THE, Role.ALL)
    found = things(c, start, function)
    return found if found and found.of and found.of.is_table else None


def suits(key: Mention | Figure | None, *words: Word) -> bool:
    """The oldest date and the fastest time are the lowest, so those adjectives only go with an age and a speed."""
    needed = {name for word in words for name in word.about if name in ("age", "speed")}
    senses = key.senses if isinstance(key, Mention) else ()
    return not needed or any(sense.attribute and needed <= set(sense.attribute.words) for sense in senses)


def commonest(c: Cursor) -> list[Clause] | None:
    """Form: "most common" [NOUN]"""
    if not (word := c.take(Role.COMMONEST)):
        return None
    noun = c.noun()
    return _ranked(Rank(span=c.last.span, descending=word.value == "max", of=noun), noun)


def most(c: Cursor) -> list[Clause] | None:
    """Form: "most" (figure | quantity | things)"""
    if not (word := c.take(Role.MOST)):
        return None
    start = c.place
    key: Mention | Figure | None = c.attempt(figure) or stored_count(c) or c.column(lambda column: column.is_additive)
    key = key or c.attempt(lambda c: things(c, start)) or c.attempt(quantity)
    return [Rank(span=c.last.span, target=key, descending=word.value == "max")] if key else None


def extreme(c: Cursor) -> list[Clause] | None:
    """Form: EXTREME [figure | quantity] [TABLE], as in "with the highest price" and "the oldest member"."""
    if not (word := c.take(Role.EXTREME)):
        return None
    implied = c.implied()
    stated = c.attempt(figure) or (None if implied and c.item.names_table else c.attempt(quantity))
    if not (key := stated or implied) or (stated and not suits(stated, word)):
        return None
    ranked = c.table()
    rank = Rank(span=c.last.span, target=key, descending=word.value == "max", of=ranked, extreme=True)
    if ranked or not isinstance(stated, Mention):
        return _ranked(rank, ranked)
    if c.clauses and isinstance(c.clauses[-1], Limit):
        return _ranked(rank, stated if len(c.clauses) == 1 else None)
    # With nothing that has it, "the highest price" is a total.
    return [rank] if c.clauses and c.lead & {Role.HAVE, Role.VERB} else None


def is_extreme(c: Cursor) -> list[Clause] | None:
    """Form: "whose" (figure | quantity) "is the" EXTREME"""
    key = (c.attempt(figure) or quantity(c)) if c.clauses and Role.HAVE in c.lead else None
    word = c.take(Role.EXTREME) if key and Role.BE in c.skip(Role.BE, Role.THE) else None
    fits = word and suits(key, word)
    return [Rank(span=c.last.span, target=key, descending=word.value == "max", extreme=True)] if word and fits else None


def _ranked(rank: Rank, noun: Mention | None) -> list[Clause]:
    return [rank, Noun(span=noun.span, target=noun)] if noun else [rank]


def totals(c: Cursor) -> list[Clause] | None:
    """Form: FUNCTION ("and" FUNCTION)* quantity ("and" quantity)*"""
    start = c.place
    functions = [word] if (word := c.take(Role.FUNCTION, Role.EXTREME)) else []
    while functions and (word := c.attempt(_another_function)):
        functions.append(word)
    if not functions or not (column := quantity(c)) or not suits(column, *functions):
        return None
    columns = [column]
    while another := c.attempt(_another_quantity):
        columns.append(another)
    span = c.since(start)
    return [Total(span=span, target=Figure(span, word.value, column)) for column in columns for word in functions]


def _another_function(c: Cursor) -> Word | None:
    return c.take(Role.FUNCTION, Role.EXTREME) if Role.AND in c.skip(Role.AND, Role.THE) else None


def _another_quantity(c: Cursor) -> Mention | None:
    return c.column(is_ordered) if c.skip(Role.AND) and not c.item.word and not c.item.names_table else None


def counted(c: Cursor) -> list[Clause] | None:
    """Form: figure | "average" count | "total" things"""
    start = c.place
    found = c.attempt(figure)
    if not found and (word := c.take(Role.FUNCTION, Role.EXTREME)):
        if inner := c.attempt(count):
            found = replace(inner, overall=word.value) if inner.function == "count" else None
        elif word == _SUM:
            found = _rows(c, start, "sum")
    return [Total(span=found.span, target=found)] if found else None
