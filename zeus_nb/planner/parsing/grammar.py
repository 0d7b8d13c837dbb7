"""Reads items as a row of clauses, each led up to by small words. The first rule that fits an item takes it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from zeus_nb.planner.english import DIRECTIONS, LINKING, SMALL, Role, Word
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.parsing import figure_rules
from zeus_nb.planner.parsing.clauses import (
    Clause,
    Each,
    Figure,
    Limit,
    Mention,
    Noun,
    Rank,
    Sort,
    Test,
    Total,
    mention_of,
)
from zeus_nb.planner.parsing.condition_rules import condition
from zeus_nb.planner.parsing.cursor import Cursor
from zeus_nb.planner.parsing.figure_rules import figure, quantity, suits
from zeus_nb.planner.parsing.items import Item

_MOST_ROWS = 1000
# Dropping one of these would change the question.
_WEIGHTY = frozenset({Role.NOT, Role.OR, Role.LEAVE, Role.ARRIVE, Role.AGAIN})


def parse(items: Sequence[Item]) -> list[Clause]:
    """Raises Declined at the first item that starts no clause."""
    for first in items[:1]:
        if first.role in (Role.BE, Role.DO) or first.span.text.lower() in ("where", "has", "have"):
            raise unplaced(first.span, why="start with what, which, how many or list")
    c = Cursor(items)
    small: list[Item] = []
    while c.place < len(items):
        item, start = c.item, c.place
        if found := None if _is_small(c) else c.attempt(*_RULES):
            _add(c, replace(found[0], span=c.since(start), lead=frozenset(c.lead)), small)
            c.clauses += found[1:]
            c.lead, small = set(), []
        elif item.role is Role.STOP:
            _check_ending(items, small)
            c.lead, small = {Role.STOP}, []
            c.place += 1
        elif item.role in SMALL or _is_idle(c):
            c.lead.add(item.role if item.role in SMALL else Role.FILLER)
            small.append(item)
            c.place += 1
        else:
            raise unplaced(item.span)
    _check_ending(items, small)
    return c.clauses


def _is_small(c: Cursor) -> bool:
    """ "From" may start a range. "Show" may be a table, but not at the start of a sentence."""
    if c.item.role is Role.ASK and (not c.clauses or Role.STOP in c.lead):
        return True
    return c.item.role in SMALL - {Role.FROM} and not c.item.senses


def _is_idle(c: Cursor) -> bool:
    """The "sort" of "Sort the books by price" waits for its "by". The "each" of "...and the count for each" repeats."""
    if c.item.role is Role.SORT:
        return c.place == 0 and any(item.role is Role.BY for item in c.items)
    if c.item.role is not Role.EACH or not c.clauses or not isinstance(c.clauses[0], Noun):
        return False
    return all(item.role in (Role.STOP, Role.AND) for item in c.items[c.place + 1 : c.place + 2])


def _add(c: Cursor, clause: Clause, small: list[Item]) -> None:
    is_table = isinstance(clause, Noun) and clause.target.is_table
    allowed = set(_WEIGHTY - {Role.AGAIN}) if isinstance(clause, Test) else {Role.NOT} if is_table else set()
    stray = [item for item in small if item.role in _WEIGHTY - allowed and (c.clauses or item.role is not Role.AGAIN)]
    stray += [item for item in small if item.role is Role.NOT][1:]
    if clause.lead & LINKING:
        # "Customers with all products" asks for more than a join can tell.
        stray += [item for item in small if item.role is Role.ALL]
    if stray:
        raise unplaced(*(item.span for item in stray))
    if isinstance(clause, Noun) and clause.target.is_verb:
        clause = replace(clause, lead=clause.lead | {Role.VERB})
    elif is_table and not small and c.clauses and _ends_in_noun(c.clauses[-1]):
        # "Customer orders" are orders, and not customers.
        raise unplaced(c.clauses[-1].span.to(clause.span))
    elif isinstance(clause, Test) and c.clauses and isinstance(c.clauses[-1], Noun) and not clause.lead & DIRECTIONS:
        # In "to cities with a port", the "to" says which city has one.
        clause = replace(clause, lead=clause.lead | (c.clauses[-1].lead & DIRECTIONS))
    c.clauses.append(clause)
    if isinstance(clause.target, Figure):
        c.clauses += clause.target.kinds


def _ends_in_noun(clause: Clause) -> bool:
    noun = None if isinstance(clause, Test) else mention_of(clause)
    return noun is not None and not noun.is_verb and not noun.span.text.lower().endswith("ly")


def _check_ending(items: Sequence[Item], small: list[Item]) -> None:
    """A last verb has its object in "How many does Ann own?", and none in "How many are owned?"."""
    inverted = any(item.role in (Role.DO, Role.PRONOUN) for item in items)
    meaningful = _WEIGHTY | {Role.BY} | (set() if inverted else {Role.VERB})
    if stray := [item.span for item in small if item.role in meaningful]:
        raise unplaced(*stray)


def _sort_key(c: Cursor) -> Mention | Figure | None:
    c.skip(Role.THE, Role.PRONOUN)
    return c.attempt(figure) or c.attempt(quantity) or c.noun()


def _direction(c: Cursor, key: Mention | Figure | None = None) -> Word | None:
    """Form: ["in"] DIRECTION+ ["order"] | ["from"] EXTREME "to" EXTREME"""
    c.next_if(c.item.word == Word(Role.AND, ","))
    c.skip(Role.IN, Role.FROM, Role.THE, Role.A)
    if word := c.take(Role.DIRECTION):
        second = c.take(Role.DIRECTION)
        c.take(Role.SORT)
        return word if word.value else second or word
    word = c.take(Role.EXTREME, Role.MOST)
    ends = word and Role.TO in c.skip(Role.TO, Role.THE) and c.take(Role.EXTREME, Role.MOST)
    return word if word and ends and suits(key, word) else None


def _sort(c: Cursor) -> list[Clause] | None:
    """Form: ["sorted"] [direction] [("by" | "of") [direction] key] [direction]"""
    said = c.take(Role.SORT)
    direction = c.attempt(_direction)
    if not said and not direction:
        return None
    key = None
    if c.next_if(c.item.role is Role.BY or (direction and c.item.role is Role.OF)):
        direction = direction or c.attempt(_direction)
        if not (key := _sort_key(c)):
            return None
    direction = direction or c.attempt(lambda c: _direction(c, key))
    descending = direction is not None and direction.value == "max"
    return [Sort(span=c.last.span, target=key, descending=descending)] if key or direction else None


def _limit(c: Cursor) -> list[Clause] | None:
    """Form: "top" [NUMBER] | NUMBER, before a noun or a superlative"""
    word = c.take(Role.TOP)
    number = c.item.literal
    rows = number if isinstance(number, int) and c.next_if(0 < number <= _MOST_ROWS) else None
    if word and not word.value:  # The first orders are the earliest, but the first rows are just some rows.
        return [Limit(span=c.last.span, rows=rows)] if rows and c.item.span.text.lower().startswith("rows") else None
    if word:
        return [Limit(span=c.last.span, rows=rows, descending=word.value == "max")]
    followed = c.item.senses or c.item.values or c.item.role in (Role.EXTREME, Role.MOST, Role.COMMONEST)
    return [Limit(span=c.last.span, rows=rows)] if rows and followed and (not c.clauses or Role.THE in c.lead) else None


def _follows_by(c: Cursor) -> bool:
    """It is not the "by" of "owned by members"."""
    after_verb = bool(c.clauses) and isinstance(c.clauses[-1], Noun) and c.clauses[-1].target.is_verb
    return Role.BY in c.lead and not c.lead & {Role.VERB, Role.A, Role.NOT} and not after_verb


def _by(c: Cursor) -> list[Clause] | None:
    """Form: "by" key [direction]. It ranks a top few or, with a direction, sorts."""
    if not _follows_by(c) or not (key := _sort_key(c)):
        return None
    top = next((clause for clause in c.clauses if isinstance(clause, Limit) and clause.descending is not None), None)
    if top and not any(isinstance(clause, Rank) for clause in c.clauses):
        return [Rank(span=key.span, target=key, descending=bool(top.descending))]
    direction = c.attempt(lambda c: _direction(c, key))
    descending = direction is not None and direction.value == "max"
    sorts = direction or (c.items[0].role is Role.SORT and not c.items[0].senses)
    return [Sort(span=key.span, target=key, descending=descending)] if sorts else None


def _each(c: Cursor) -> list[Clause] | None:
    """Form: ("each" | "by" | "for different") NOUN ("and" NOUN)* | "monthly" """
    if (word := c.take(Role.EACH)) and word.about:
        unit = c.implied()
        return [Each(span=unit.span, target=replace(unit, implied=False))] if unit else None
    for_different = Role.OF in c.lead and c.item.role is Role.DISTINCT and any(isinstance(x, Total) for x in c.clauses)
    if not word and not for_different and (not _follows_by(c) or Role.THE in c.lead):
        return None
    c.skip(Role.DISTINCT, Role.OF, Role.THE)
    nouns = [c.noun()]
    while nouns[0] and (another := c.attempt(_another_group)):
        nouns.append(another)
    return [Each(span=noun.span, target=noun) for noun in nouns if noun]


def _another_group(c: Cursor) -> Mention | None:
    joint = c.take(Role.AND)
    if not joint or (joint.value == "," and not c.clauses):  # "For each city, names and ages"
        return None
    c.skip(Role.AND)
    c.skip(Role.BY, Role.EACH)
    return None if c.item.word else c.noun()


def _noun(c: Cursor) -> list[Clause] | None:
    """Form: ["different"] (TABLE | ["number of"] COLUMN)"""
    distinct = bool(c.take(Role.DISTINCT))
    noun = c.noun() or (quantity(c) if c.item.role is Role.COUNT else None)
    return [Noun(span=noun.span, target=noun, distinct=distinct)] if noun else None


_RULES: tuple[Callable[[Cursor], list[Clause] | None], ...] = (
    _sort,
    _limit,
    condition,
    _by,
    figure_rules.is_extreme,
    figure_rules.commonest,
    figure_rules.most,
    figure_rules.extreme,
    _each,
    figure_rules.totals,
    figure_rules.counted,
    _noun,
)
