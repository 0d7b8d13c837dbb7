"""What we know, and the database does not say, about why a model's query failed or found nothing."""

import re
from collections.abc import Iterable

from zeus_nb.agent.turn import Turn
from zeus_nb.engine import quote_text, readable_name
from zeus_nb.protocol.arrow import python_rows
from zeus_nb.protocol.schema import Schema
from zeus_nb.protocol.table import Table
from zeus_nb.sources.base import ValueMatch

_MISSING_COLUMN = re.compile(r'(?:column named|Referenced column) "([^"]+)"')
_LITERAL = re.compile(r"'((?:[^']|'')+)'")
_MAX_PLACES = 6


def after_error(query: str, error: str, schema: Schema) -> str:
    """It draws on the schema and the query alone, so it can be told whatever `share` says."""
    if re.search(r"\bselect\s+(distinct\s+)?top\s+\(?\d", query, re.IGNORECASE):
        return "DuckDB has no TOP: end the query with ORDER BY and LIMIT."
    if "must appear in the GROUP BY" in error:
        return "For the row with the highest or lowest value, use ORDER BY and LIMIT in place of max or min."
    if not (missing := _MISSING_COLUMN.search(error)):
        return ""
    name = missing[1].lower()
    owners = [table.name for table in schema.tables if any(column.name.lower() == name for column in table.columns)]
    named = [table for table in schema.tables if re.search(rf"\b{re.escape(table.name)}\b", query, re.IGNORECASE)]
    if owners:
        joins = _joins(schema, {*owners, *(table.name for table in named)})
        return f"{missing[1]} is a column of {' and '.join(owners[:_MAX_PLACES])} only.{joins}"
    lists = (f"{table.name} has {', '.join(column.name for column in table.columns[:30])}." for table in named[:3])
    return " ".join([f"No table has a column {missing[1]}.", *lists])


def _joins(schema: Schema, tables: set[str]) -> str:
    """The keys among some tables or, if they have none, those that lead from them."""
    near = [key for key in schema.keys if {key.table, key.target} & tables]
    keys = [key for key in near if {key.table, key.target} <= tables] or near
    written = [f"{key.table}.{key.column} = {key.target}.{key.target_column}" for key in keys[:_MAX_PLACES]]
    return f" Join on {', '.join(written)}." if written else ""


async def after_nothing(query: str, table: Table, turn: Turn) -> str:
    """Where the query's text values really are, if it found nothing and they are elsewhere or spelled otherwise."""
    # A count or a sum over no rows is one row of zero or null.
    if len(table) > 1 or any(value not in (None, 0) for row in python_rows(table.data) for value in row):
        return ""
    literals = {text.replace("''", "'") for text in _LITERAL.findall(query)}
    found = await turn.source.match_values(sorted(literals)) if literals else []
    used = {one.phrase for one in found if one.value == one.phrase and one.column.lower() in query.lower()}
    return places([one for one in found if one.phrase not in used][:_MAX_PLACES])


def places(matches: Iterable[ValueMatch]) -> str:
    listed = [f"{readable_name(one.table)}.{readable_name(one.column)} = {quote_text(one.value)}" for one in matches]
    return f"Values in the data: {'; '.join(listed)}" if listed else ""
