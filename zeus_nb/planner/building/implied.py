"""Says outright the figure that a question leaves unsaid: "revenue by region" is the total revenue of each."""

import re
from dataclasses import replace

from zeus_nb.planner.building.outline import Outline, outline
from zeus_nb.planner.building.scope import Scope
from zeus_nb.planner.english import Role
from zeus_nb.planner.naming.lexicon import Sense
from zeus_nb.planner.outcomes import Span, Tie, unplaced
from zeus_nb.planner.parsing.clauses import Clause, Figure, Mention, Noun, Rank, Test, Total


def spell_out(scope: Scope) -> Outline:
    for step in (_counted_tables, _grouped_table, _placings, _ranked_groups, _summed_columns, _tested_groups):
        step(scope, outline(scope.clauses))
    return outline(scope.clauses)


def _counted_tables(scope: Scope, found: Outline) -> None:
    """ "The most common colour", "sorted by count" and "total orders" all count the rows of a table."""
    for clause in found.clauses:
        figure = clause.target if isinstance(clause.target, Figure) else None
        if (isinstance(clause, Rank) and not clause.target) or (figure and not figure.of):
            table = _table_to_count(scope, found, clause)
            rows = Mention(clause.span, (Sense(table),))
            counted = replace(figure, of=rows) if figure else Figure(clause.span, "count", rows)
            scope.restate(clause, replace(clause, target=counted), Sense(table))
        elif figure and figure.function == "sum" and figure.of and figure.of.is_table:
            _check_countable(scope, scope[clause].table, figure.span, figure.of.span)
            scope.restate(clause, replace(clause, target=replace(figure, function="count")))


def _grouped_table(scope: Scope, found: Outline) -> None:
    """ "Orders by month" counts them, but "Which orders are in each month?" does not."""
    if not found.groups or found.figures or found.rank or len(found.nouns) != 1:
        return
    noun, group = found.nouns[0], found.groups[0]
    if not noun.target.is_table or any(scope[each] == scope[noun] for each in found.groups):
        return
    lists = noun.span.question.lower().startswith("list") or Role.WHICH in noun.lead
    if lists or (Role.ASK in noun.lead and group.lead & {Role.IN, Role.OF}):
        raise unplaced(group.span, why='say "sorted by", or ask for the number')
    _check_countable(scope, scope[noun].table, noun.span, noun.span)
    scope.restate(noun, _total(noun, "count"))


def _table_to_count(scope: Scope, found: Outline, clause: Clause) -> str:
    """The table in the question that has the most rows or, for one row of a table, the table that points to it."""
    tables = [table for table in scope.tables if all(scope.reaches(table, other) for other in scope.tables)]
    owner = next(iter(found.groups), None) or found.owner(clause)
    if owner and tables == [scope[owner].table] and _is_one_row(scope, scope[owner]):
        tables = list({key.table for key in scope.lexicon.schema.keys if key.target == tables[0]})
    if len(tables) != 1 or (isinstance(clause, Total) and not found.groups and len(found.nouns) != 1):
        raise unplaced(clause.span, why="say what is to be counted")
    return tables[0]


def _is_one_row(scope: Scope, sense: Sense) -> bool:
    return sense.attribute is None or sense.attribute.name == scope.lexicon.tables[sense.table].id_column


def _check_countable(scope: Scope, table: str, span: Span, noun: Span) -> None:
    """ "Sales by month" may be their number or their amount."""
    if amounts := [found.spoken for found in scope.lexicon.attributes[table].values() if found.is_additive]:
        raise Tie(span, [f"number of {noun.text.lower()}", *(f"total {name}" for name in amounts)])


def _placings(scope: Scope, found: Outline) -> None:
    """The highest rank may be the first or the last."""
    for clause in (*found.totals, *filter(None, [found.rank])):
        attribute, span = scope[clause].attribute, clause.span
        if attribute and attribute.is_placing and (end := re.search("highest|lowest", span.text, re.IGNORECASE)):
            raise Tie(Span(span.question, span.start + end.start(), span.start + end.end()), ("smallest", "largest"))


def _ranked_groups(scope: Scope, found: Outline) -> None:
    rank = found.rank
    if not rank or not isinstance(rank.target, Mention) or rank.target.implied or not (owner := found.owner(rank)):
        return
    attribute = scope[rank].attribute
    if attribute is None:
        _check_countable(scope, scope[rank].table, rank.target.span, rank.target.span)
        function = "count"
    elif not _stands_for_many(scope, owner, rank):
        return
    elif attribute.is_additive:
        function = "sum"
    elif rank.extreme and not attribute.is_count and not rank.target.is_plural:
        function = "max" if rank.descending else "min"
    else:
        raise _which_figure(rank.target.span)
    scope.restate(rank, replace(rank, target=Figure(rank.target.span, function, rank.target)))


def _stands_for_many(scope: Scope, noun: Clause, clause: Clause) -> bool:
    """Whether each thing that the noun names has many values of the clause's column."""
    sense, table = scope[noun], scope.home(clause)
    if not scope.reaches(sense.table, table):
        paired = any(map(scope.lexicon.is_one_to_one, scope.routes.paths(table, sense.table)))
        return not (paired and _is_single(scope, sense))
    return sense.attribute != scope[clause].attribute and not _is_single(scope, sense)


def _is_single(scope: Scope, sense: Sense) -> bool:
    attribute = sense.attribute
    return not attribute or (not sense.unit and (attribute.unique or attribute in scope.lexicon.labels(sense.table)))


def _summed_columns(scope: Scope, found: Outline) -> None:
    """An amount is summed when it is asked for by group, or all by itself."""
    alone = len(found.nouns) == 1 and not (found.groups or found.totals or found.sorts or found.limit or found.judged)
    listed = any(isinstance(clause, Noun) and not clause.target.is_verb for clause in found.filters)
    for noun in found.nouns:
        attribute = scope[noun].attribute
        if not attribute or not attribute.is_amount or noun.distinct or found.rank:
            continue
        if found.groups and all(_stands_for_many(scope, group, noun) for group in found.groups):
            if not attribute.is_additive:
                raise _which_figure(noun.target.span)
            scope.restate(noun, _total(noun, "sum"))
        elif alone and attribute.is_additive and (not listed or noun.span.text.lower() == "total"):
            scope.restate(noun, _total(noun, "sum"))


def _tested_groups(scope: Scope, found: Outline) -> None:
    """ "Regions with revenue over 100" may be about their totals or about single rows."""
    for test in found.filters:
        if not isinstance(test, Test) or not isinstance(test.target, Mention):
            continue
        column, owner = scope[test].column, found.owner(test)
        if not owner or owner not in found.nouns or not _stands_for_many(scope, owner, test):
            continue
        if column.is_additive:
            raise _which_figure(test.target.span)
        if column.is_count and not found.totals and test.span.start < test.target.span.start:
            raise unplaced(test.span, why=f"it may be about one row of {column.table} or about their total")


def _total(noun: Noun, function: str) -> Total:
    return Total(span=noun.span, lead=noun.lead - {Role.HAVE}, target=Figure(noun.span, function, noun.target))


def _which_figure(column: Span) -> Tie:
    column = replace(column, start=len(column.question[: column.start].removesuffix("number of ")))
    return Tie(column, (f"{function} {column.text.lower()}" for function in ("total", "average")))
