"""Questions to offer: after connecting, and in place of one that was declined. Each is read before it is offered."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from zeus_nb.core.glossary import Glossary
from zeus_nb.core.names import plural, spoken
from zeus_nb.core.roles import ColumnRole, Role, TableRoles, roles_of
from zeus_nb.core.schema import Schema
from zeus_nb.planner.candidates import read
from zeus_nb.planner.items import Ambiguous, Declined, RangeNeeded
from zeus_nb.planner.lexicon import Lexicon, lexicon_of, row_noun
from zeus_nb.planner.tagger import Tagged, tag, tokenize

_MOST_OFFERED, _MOST_NEAREST, _MOST_TABLES = 8, 3, 3


def questions(schema: Schema, glossary: Glossary | None = None) -> list[str]:
    """Questions of different kinds that the planner can answer on this data. None quotes a value of it."""
    lexicon = lexicon_of(roles_of(schema, glossary))
    tables = sorted(
        lexicon.tables.values(), key=lambda table: (-len(lexicon.paths(table.name)), -(table.schema.rows or 0))
    )
    texts = (text for table in tables[:_MOST_TABLES] for text in _about(table, lexicon, ()))
    return list(islice(_answerable(texts, lexicon), _MOST_OFFERED))


def nearest(tags: Sequence[Tagged], lexicon: Lexicon) -> list[str]:
    """Questions that can be answered about the tables and columns that a declined one names."""
    senses = [sense for each in tags for sense in each.senses[:1] if sense.table]
    if not senses:
        return questions(lexicon.roles.schema, lexicon.roles.glossary)[:_MOST_NEAREST]
    named = [sense.column for sense in senses if sense.column]
    table = lexicon.tables[next((column.table for column in named if column.is_measure), senses[0].table or "")]
    said = [_spoken(column, lexicon) for column in named]
    texts = sorted(_about(table, lexicon, named), key=lambda text: -sum(name in text for name in said))
    return list(islice(_answerable(texts, lexicon), _MOST_NEAREST))


def _answerable(texts: Iterable[str], lexicon: Lexicon) -> Iterator[str]:
    for text in dict.fromkeys(texts):
        try:
            read(tag(tokenize(text), lexicon, (), {}), lexicon, {})
        except (Declined, Ambiguous):
            continue
        except RangeNeeded:
            pass
        yield text


def _spoken(column: ColumnRole, lexicon: Lexicon) -> str:
    terms = (m.name for m in lexicon.roles.metrics if m.column == column.name and m.tables == (column.table,))
    return next(terms, spoken(column.name))


def _about(table: TableRoles, lexicon: Lexicon, named: Sequence[ColumnRole]) -> Iterator[str]:
    """One question of each kind that the table's roles allow, with the named columns where they fit."""

    def first(columns: Sequence[ColumnRole]) -> list[ColumnRole]:
        return sorted(columns, key=lambda c: (c not in named, _spoken(c, lexicon) == spoken(c.name)))

    def figure(column: ColumnRole) -> str:
        name, word = _spoken(column, lexicon), "total" if column.role is Role.AMOUNT else "average"
        return name if name.startswith(word) else f"{word} {name}"

    rows, measures = plural(row_noun(table)), first(table.measures)
    parents = [paths[0][0] for paths in lexicon.paths(table.name).values() if len(paths) == 1 and len(paths[0]) == 1]
    others = [column for column in named if column.role is Role.DIMENSION and column.table != table.name]
    groups = [
        _spoken(column, lexicon) for column in first([*others, *table.dimensions]) if column.role is not Role.FLAG
    ]
    groups += [
        _spoken(table.columns[key.column], lexicon) for key in lexicon.roles.schema.keys if key.table == table.name
    ]
    things = [lexicon.tables[key.target].noun for key in parents if lexicon.tables[key.target].schema.name_column]
    things += [entity.noun for entity in table.entities if entity.name and not entity.id.unique]
    main = figure(measures[0]) if measures else f"number of {rows}"
    unit = None if not table.main_time else "month" if table.main_time.role is Role.TIME else "year"
    flags = [_spoken(column, lexicon) for column in first(table.with_role(Role.FLAG))]
    metrics = [metric for metric in lexicon.roles.metrics if table.name in metric.tables and not metric.column]

    yield from (f"What is the {main} by {group}?" for group in groups[:1])
    if unit:
        yield f"Show the {main} by {unit}"
    yield from (f"Which 5 {plural(thing)} have the highest {main}?" for thing in [*things, *groups[:0:-1]][:1])
    for group in groups[1:2] or groups[:1]:
        is_amount = bool(measures) and measures[0].role is Role.AMOUNT
        yield f"What is the share of {_spoken(measures[0], lexicon) if is_amount else rows} by {group}?"
        for name in [*flags, *(metric.name for metric in metrics if metric.is_condition)][:1]:
            yield f"What is the {name} rate by {group}?"
        for metric in [metric for metric in metrics if not metric.is_condition][:1]:
            yield f"What is the {metric.name} by {group}?"
    for column in [column for column in measures if not column.has_few_values][:1]:
        yield f"Show the distribution of {_spoken(column, lexicon)}"
    if measures[1:]:
        yield f"What is the correlation between {' and '.join(_spoken(column, lexicon) for column in measures[:2])}?"
    if unit == "month":
        yield f"What is the month over month growth in {main}?"
    yield f"How many {rows} are there?"
