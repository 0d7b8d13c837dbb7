"""Reads a glossary's term as a column, or as a formula or condition over the columns of one table."""

import re
from collections.abc import Mapping
from dataclasses import replace

from zeus_nb.core.glossary import Term
from zeus_nb.planner.naming.attributes import Attribute, Kind

_NAME = r'(?:"[^"]+"|[^\W\d]\w*)'
_PIECE = re.compile(rf"'(?:[^']|'')*'|\d+(?:\.\d+)?|(?:(?P<table>{_NAME})\.)?(?P<name>{_NAME})|--|/\*|\S")
_SUM = re.compile(r"sum\s*\(([^()]*(?:\([^()]*\)[^()]*)*)\)", re.IGNORECASE)
_TESTS = frozenset({"=", "<", ">", "is", "in", "like", "ilike", "between"})
_SQL = _TESTS | set("+-*/(),!") | {"and", "or", "not", "null", "true", "false", "abs", "round", "coalesce", "lower"}


def defined(term: Term, tables: Mapping[str, Mapping[str, Attribute]]) -> list[Attribute]:
    """What the term stands for in each table that has all its columns. Prose stands for nothing."""
    meaning = term.meaning.strip().rstrip(".;")
    meaning = total[1] if (total := _SUM.fullmatch(meaning)) else meaning
    found = (_in_table(term.name, meaning, table, columns) for table, columns in tables.items())
    return [attribute for attribute in found if attribute]


def _in_table(term: str, meaning: str, table: str, columns: Mapping[str, Attribute]) -> Attribute | None:
    by_name = {name.lower(): attribute for name, attribute in columns.items()}
    if whole := by_name.get(meaning.lower().removeprefix(f"{table.lower()}.").strip('"')):
        return replace(whole, term=term)
    formula, end, is_test = [], 0, False
    for piece in _PIECE.finditer(meaning):
        text = piece[0].lower()
        column = by_name.get((piece["name"] or "").strip('"').lower())
        if column and (piece["table"] or table).strip('"').lower() == table.lower():
            formula += [meaning[end : piece.start()], column.name]
            end = piece.end()
        elif text not in _SQL and not text[0].isdigit() and not (len(text) > 1 and text[0] == "'"):
            return None
        is_test |= text in _TESTS
    if not formula or meaning.count("(") != meaning.count(")"):
        return None
    kind = Kind.FLAG if is_test else Kind.NUMBER
    return Attribute(table=table, name=term, kind=kind, formula=(*formula, meaning[end:]), term=term)
