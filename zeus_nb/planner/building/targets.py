"""Finds the columns that a condition may be about when it names none: from its value, its date or the one before."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from zeus_nb.planner.english import PREPOSITIONS, Role
from zeus_nb.planner.naming.lexicon import Lexicon, Sense
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.parsing.clauses import Clause, Figure, Mention, Test
from zeus_nb.planner.parsing.items import Item
from zeus_nb.planner.periods import Period, as_period

_FEW_VALUES = 50


def with_targets(clauses: Sequence[Clause], lexicon: Lexicon) -> Iterator[Clause]:
    previous = None
    for clause in clauses:
        previous = replace(clause, target=_target(clause, previous, lexicon)) if isinstance(clause, Test) else clause
        yield previous


def _target(test: Test, previous: Clause | None, lexicon: Lexicon) -> Mention | Figure:
    if test.target:
        return _through_key(test.target, test, lexicon) if isinstance(test.target, Mention) else test.target
    first = test.operands[0]
    if test.names:
        senses = _named(test, lexicon)
    elif (continued := _continued(test, previous)) is not None:
        return continued
    elif (period := as_period(first.literal)) and not _is_written_out(first):
        return _dated(test, period, lexicon)
    elif test.operator == "=" and not isinstance(first.literal, int):
        senses = [sense for sense in _holders(first, lexicon) if _is_likely(sense, first, test)]
    else:
        senses = []
    if not senses:
        raise unplaced(test.span, why="name the column that it is about")
    return Mention(first.span.to(test.operands[-1].span), tuple(senses), by_value=True)


def _continued(test: Test, previous: Clause | None) -> Mention | Figure | None:
    """The second half of "a price above 5 and below 10"."""
    if not isinstance(previous, Test) or not test.lead & {Role.AND, Role.OR} or test.operator == "=":
        return None
    return None if as_period(test.operands[0].literal) and not previous.is_period else previous.target


def _is_written_out(item: Item) -> bool:
    """The data has this month or day as text, in a column of months or days."""
    units = ("month", "day", "quarter")
    return isinstance(item.literal, Period) and any(
        unit in found.column.lower() for found in item.values for unit in units
    )


def _dated(test: Test, period: Period, lexicon: Lexicon) -> Mention:
    unit = "year" if period.year else "month" if period.month else "date"
    senses = tuple(sense for sense in lexicon.senses(unit) if sense.attribute and sense.attribute.is_dated)
    is_verb = test.span.text == "may" and not test.lead & {*PREPOSITIONS, Role.NOT}
    if not senses or is_verb or (test.lead & {Role.TO, Role.BY} and test.operator == "="):
        raise unplaced(test.span, why="" if senses else "no column holds dates")
    return Mention(test.operands[0].span.to(test.operands[-1].span), senses, by_value=True)


def _holders(item: Item, lexicon: Lexicon) -> list[Sense]:
    """The columns that hold the value. For a key it is the column pointed to, which other keys may point to too."""
    places = []
    for found in item.values:
        key = lexicon.schema.key(found.table, found.column)
        listed = key and key.target_column in lexicon.attributes.get(key.target, ())
        places.append((key.target, key.target_column) if key and listed else (found.table, found.column))
    return [Sense(table, lexicon.attributes[table][column]) for table, column in dict.fromkeys(places)]


def _is_likely(sense: Sense, item: Item, test: Test) -> bool:
    """Among thousands of titles or codes, almost any word is one. It must be typed or placed as a value is."""
    as_written = not item.span.text.islower() or any(found.value == item.span.text for found in item.values)
    few = sense.attribute is not None and (sense.attribute.distinct or 0) <= _FEW_VALUES
    return as_written or few or bool(item.quoted or test.lead & PREPOSITIONS)


def _named(test: Test, lexicon: Lexicon) -> list[Sense]:
    """A row is called by its name or its id."""
    first = test.operands[0]
    tables = [test.table.senses[0].table] if test.table else list(lexicon.tables)
    held = [sense for sense in _holders(first, lexicon) if sense.table in tables]
    calling = {label for table in tables for label in lexicon.labels(table)}
    if named := [s for s in held if s.attribute and (s.attribute in calling or s.attribute.identifies)]:
        return named
    if isinstance(first.literal, int):
        ids = [lexicon.attributes[table].get(lexicon.tables[table].id_column or "") for table in tables]
        return [Sense(found.table, found) for found in ids if found and test.table]
    return held or [Sense(label.table, label) for label in calling if first.quoted and len(calling) == 1]


def _through_key(column: Mention, test: Test, lexicon: Lexicon) -> Mention:
    """In "supplier Acme", the column is a key and the value is in the table that it points to."""
    if not test.operands or test.operator != "=":
        return column
    senses = []
    for sense in column.senses:
        key = lexicon.schema.key(sense.table, sense.attribute.name) if sense.attribute else None
        far = [
            replace(held, via=key) for held in _holders(test.operands[0], lexicon) if key and held.table == key.target
        ]
        senses += [found for found in far if found.attribute and found.attribute.identifies] or far or [sense]
    return replace(column, senses=tuple(senses))
