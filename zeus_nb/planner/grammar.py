"""Reads items as a row of clauses, each led up to by small words. Conditions have their rules in a file of their own."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from zeus_nb.planner import condition_rules
from zeus_nb.planner.clauses import Clause, Each, Figure, Limit, Mention, Noun, Rank, Sort, Test, Total
from zeus_nb.planner.cursor import Cursor, count, figure, is_ordered, quantity, stored_count
from zeus_nb.planner.english import SMALL, Role, Word
from zeus_nb.planner.items import Item
from zeus_nb.planner.outcomes import unplaced

_SUM = Word(Role.FUNCTION, "sum")
_MOST_ROWS = 1000
# Dropping one of these would change the question.
_WEIGHTY = frozenset({Role.NOT, Role.OR, Role.LEAVE, Role.ARRIVE})


def parse(items: Sequence[Item]) -> list[Clause]:
    """Raises Declined at the first item that starts no clause."""
    if items and (
        items[0].role in (Role.BE, Role.DO, Role.VERB) or items[0].span.text.lower() in ("where", "has", "have")
    ):
        raise unplaced(items[0].span)
    c = Cursor(items)
    small: list[Item] = []
    while item := c.item:
        start = c.place
        rules = _RULES if item.role not in SMALL or item.senses else _AFTER_SMALL_WORD
        if found := next((found for rule in rules if (found := c.attempt(rule))), None):
            first, *others = found if isinstance(found, list) else [found]
            first = replace(first, span=c.since(start), lead=frozenset(c.lead))
            _check_lead(first, small)
            c.clauses += [first, *others]
            c.lead, small = set(), []
        elif item.role in SMALL or _is_idle(c):
            c.lead.add(item.role if item.role in SMALL else Role.FILLER)
            small.append(item)
            c.place += 1
        else:
            raise unplaced(item.span)
    _check_ending(items, small)
    return c.clauses


def _is_idle(c: Cursor) -> bool:
    """The "each" of "the count for each" repeats a noun that came before."""
    rest = c.items[c.place :]
    return (
        rest[0].role is Role.EACH
        and bool(c.clauses)
        and isinstance(c.clauses[0], Noun)
        and all(item.role is Role.STOP for item in rest[1:])
    )


def _check_lead(clause: Clause, small: list[Item]) -> None:
    negatable = isinstance(clause, Noun) and clause.target.is_table
    allowed = _WEIGHTY if isinstance(clause, Test) else {Role.NOT} if negatable else set()
    stray = [item for item in small if item.role in _WEIGHTY - allowed]
    negations = [item for item in small if item.role is Role.NOT]
    # "Customers with all products" asks for more than a join can tell.
    universal = [item for item in small if item.role is Role.ALL and clause.lead & {Role.HAVE, Role.VERB, Role.NOT}]
    if stray := stray + negations[1:] + universal:
        raise unplaced(*(item.span for item in stray))


def _check_ending(items: Sequence[Item], small: list[Item]) -> None:
    """A last verb has its object in "How many does Ann own?", and none in "How many are owned?"."""
    inverted = any(item.role in (Role.DO, Role.PRONOUN) for item in items)
    meaningful = _WEIGHTY | {Role.BY} | (set() if inverted else {Role.VERB})
    if stray := [item.span for item in small if item.role in meaningful]:
        raise unplaced(*stray)


def _sort_key(c: Cursor) -> Mention | Figure | None:
    c.skip(Role.THE, Role.PRONOUN)
    return c.attempt(figure) or c.attempt(quantity) or c.noun()


def _direction(c: Cursor, key: Mention | Figure | None = None) -> bool | None:
    """["in"] DIRECTION+ ["order"] | ["from"] EXTREME ("to" EXTREME): whether it is descending."""
    start = c.place
    c.attempt(lambda c: c.take(Role.AND) == Word(Role.AND, ","))
    c.skip(Role.IN, Role.FROM, Role.THE, Role.A)
    if word := c.take(Role.DIRECTION):
        second = c.take(Role.DIRECTION)
        c.take(Role.SORT)
        return "max" in (word.value, second and second.value)
    if (word := c.take(Role.EXTREME, Role.MOST)) and c.skip(Role.TO, Role.THE) and c.take(Role.EXTREME, Role.MOST):
        if _suits(key, word):
            return word.value == "max"
    c.place = start
    return None


def _sort(c: Cursor) -> Sort | None:
    """["sorted"] [direction] [("by" | "of") key] [direction]: "in descending order of price", "sorted by name" """
    said = c.take(Role.SORT)
    descending = _direction(c)
    if not said and descending is None:
        return None
    key = c.attempt(lambda c: c.take(Role.BY, Role.OF) and _sort_key(c))
    if key and descending is None:
        descending = _direction(c, key)
    if not key and descending is None:
        return None
    return Sort(span=c.last.span, target=key, descending=bool(descending))


def _limit(c: Cursor) -> Limit | None:
    """ "top" [NUMBER] | NUMBER, before a noun or a superlative"""
    word = c.take(Role.TOP)
    rows = c.whole_number()
    if word:
        return Limit(span=c.last.span, rows=rows, descending=word.value == "max")
    following = c.item and (c.item.senses or c.item.values or c.item.role in (Role.EXTREME, Role.MOST, Role.COMMONEST))
    introduced = not c.clauses or Role.THE in c.lead
    return Limit(span=c.last.span, rows=rows) if rows and rows <= _MOST_ROWS and following and introduced else None


def _by(c: Cursor) -> Clause | None:
    """ "by" key: what a top few are ranked by, what rows are sorted by, or else what they are grouped by"""
    if Role.BY not in c.lead or c.lead & {Role.VERB, Role.A, Role.NOT}:
        return None
    top = next((clause for clause in c.clauses if isinstance(clause, Limit) and clause.descending is not None), None)
    if not (key := _sort_key(c)):
        return None
    if top and not any(isinstance(clause, Rank) for clause in c.clauses):
        return Rank(span=key.span, target=key, descending=bool(top.descending))
    if (descending := _direction(c, key)) is not None:
        return Sort(span=key.span, target=key, descending=descending)
    return None


def _each(c: Cursor) -> list[Clause] | None:
    """("each" | "by") NOUN ("and" NOUN)* | "monthly" """
    if word := c.take(Role.EACH):
        if word.about:
            unit = c.implied()
            return [Each(span=unit.span, target=replace(unit, implied=False))] if unit else None
    elif Role.BY not in c.lead or c.lead & {Role.VERB, Role.A, Role.NOT, Role.THE}:
        return None
    c.skip(Role.DISTINCT, Role.OF, Role.THE)
    nouns = [c.noun()]
    while nouns[0] and (another := c.attempt(_another_group)):
        nouns.append(another)
    return [Each(span=noun.span, target=noun) for noun in nouns if noun]


def _another_group(c: Cursor) -> Mention | None:
    if c.take(Role.AND) != Word(Role.AND):
        return None
    c.skip(Role.BY, Role.EACH)
    return None if c.item and c.item.word else c.noun()


def _commonest(c: Cursor) -> list[Clause] | None:
    """ "most common" [NOUN]"""
    if not (word := c.take(Role.COMMONEST)):
        return None
    noun = c.noun()
    rank = Rank(span=c.last.span, descending=word.value == "max", of=noun)
    return [rank, Noun(span=noun.span, target=noun)] if noun else [rank]


def _most(c: Cursor) -> Rank | None:
    """ "most" (figure | NOUN): "the most orders", "the fewest rooms" """
    start = c.place
    if not (word := c.take(Role.MOST)):
        return None
    c.skip(Role.DISTINCT)
    key: Mention | Figure | None = c.attempt(figure) or stored_count(c) or c.column(lambda a: a.is_additive)
    if not key and (noun := c.table() or c.column(lambda a: not a.is_quantity)):
        key = Figure(c.since(start + 1), "count", noun) if noun.is_plural else None
    elif not key:
        key = c.attempt(quantity)
    return key and Rank(span=c.last.span, target=key, descending=word.value == "max")


def _extreme(c: Cursor) -> list[Clause] | None:
    """EXTREME (figure | quantity) [TABLE]: "with the highest price", "the oldest member". Else it is a total."""
    if not (word := c.take(Role.EXTREME)):
        return None
    implied = c.implied()
    stated = c.attempt(figure) if _suits(None, word) else None
    stated = stated or (None if _is_table(c) else c.attempt(lambda c: _described(c, word)))
    if not (key := stated or implied):
        return None
    ranked = c.table()
    limited = bool(c.clauses) and isinstance(c.clauses[-1], Limit)
    described = bool(c.clauses) and bool(c.lead & {Role.HAVE, Role.VERB})
    if isinstance(stated, Mention) and not (ranked or limited or described):
        return None
    rank = Rank(span=c.last.span, target=key, descending=word.value == "max", of=ranked, extreme=True)
    listed = stated if isinstance(stated, Mention) and limited and len(c.clauses) == 1 else None
    return [rank, Noun(span=noun.span, target=noun)] if (noun := ranked or listed) else [rank]


def _described(c: Cursor, *words: Word) -> Mention | None:
    column = quantity(c)
    return column if _suits(column, *words) else None


def _suits(key: Mention | Figure | None, *words: Word) -> bool:
    """The oldest date and the fastest time are the lowest, so those adjectives only go with an age and a speed."""
    needed = {name for word in words for name in word.about if name in ("age", "speed")}
    senses = key.senses if isinstance(key, Mention) else ()
    return not needed or any(sense.attribute and needed <= set(sense.attribute.words) for sense in senses)


def _is_table(c: Cursor) -> bool:
    return bool(c.item) and any(not sense.attribute for sense in c.items[c.place].senses)


def _totals(c: Cursor) -> list[Clause] | None:
    """FUNCTION ("and" FUNCTION)* quantity ("and" quantity)*: "the lowest and highest price and weight" """
    start = c.place
    if not (first := c.take(Role.FUNCTION, Role.EXTREME)):
        return None
    functions = [first]
    while word := c.attempt(lambda c: Role.AND in c.skip(Role.AND, Role.THE) and c.take(Role.FUNCTION, Role.EXTREME)):
        functions.append(word)
    if not (column := _described(c, *functions)):
        return None
    columns = [column]
    while another := c.attempt(_another_quantity):
        columns.append(another)
    span = c.since(start)
    return [Total(span=span, target=Figure(span, word.value, column)) for column in columns for word in functions]


def _another_quantity(c: Cursor) -> Mention | None:
    if not c.skip(Role.AND) or not c.item or c.item.word or _is_table(c):
        return None
    return c.column(lambda a: is_ordered(a) and not a.identifies)


def _count(c: Cursor) -> Total | None:
    """["average"] count | "percentage of" TABLE | "total" TABLE"""
    start = c.place
    if counted := c.attempt(count):
        return Total(span=counted.span, target=counted)
    word = c.take(Role.FUNCTION, Role.EXTREME, Role.SHARE)
    if word and word.role is not Role.SHARE and (counted := c.attempt(count)) and counted.function == "count":
        return Total(span=counted.span, target=replace(counted, overall=word.value))
    c.skip(Role.THE, Role.ALL)
    if word and (word == _SUM or word.role is Role.SHARE) and (table := c.table()):
        return Total(span=table.span, target=Figure(c.since(start), word.value or "share", table))
    return None


def _noun(c: Cursor) -> Noun | None:
    """["different"] (TABLE | ["number of"] COLUMN)"""
    distinct = bool(c.take(Role.DISTINCT))
    noun = c.noun() or (c.attempt(quantity) if c.item and c.item.role is Role.COUNT else None)
    return noun and Noun(span=noun.span, target=noun, distinct=distinct)


def _from_range(c: Cursor) -> Test | None:
    return condition_rules.bare(c) if c.item and c.item.role is Role.FROM else None


Rule = Callable[[Cursor], Clause | list[Clause] | None]
_RULES: tuple[Rule, ...] = (
    _sort, _limit, *condition_rules.RULES, _by, _commonest, _most, _extreme, _each, _totals, _count, _noun
)  # fmt: skip
_AFTER_SMALL_WORD: tuple[Rule, ...] = (_from_range,)
