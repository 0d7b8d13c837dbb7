"""The schema report: tables, types, keys and example values."""

from dataclasses import dataclass

from zeus_nb.core.schema import Column, Schema, TableSchema
from zeus_nb.core.wording import aligned, counted, lines, one_line
from zeus_nb.display.page import render, wrap

_TABLES = 500
_COLUMNS = 1500
_COLUMNS_A_TABLE = 200
# A schema with more columns than this starts with its tables folded.
_OPEN_COLUMNS = 60
_EXAMPLES = 4


@dataclass(frozen=True)
class _Section:
    name: str
    size: str
    glance: str
    """The first column names, for when the table is folded."""
    columns: list[tuple[str, str, str, str]]
    """The name, type, role and examples of each column."""
    omitted: int


def html(schema: Schema) -> str:
    unfolded = len(schema.tables) == 1 or sum(len(table.columns) for table in schema.tables) <= _OPEN_COLUMNS
    body = render(
        "schema", sections=_sections(schema), unfolded=unfolded, summary=_summary(schema), credit=schema.credit
    )
    return wrap(body, "report", "schema")


def text(schema: Schema) -> str:
    parts = [f"Schema: {_summary(schema)}"]
    for section in _sections(schema):
        parts += ["", f"{section.name} ({section.size})", *(f"  {line}" for line in aligned(section.columns))]
        if section.omitted:
            parts.append(f"  {counted(section.omitted, 'more column')} in the schema's .df")
    return lines([*parts, "", schema.credit])


def _summary(schema: Schema) -> str:
    summary = f"{counted(len(schema.tables), 'table')} · {counted(len(schema.keys), 'key')}"
    return summary if len(schema.tables) <= _TABLES else f"{summary} · the first {_TABLES} tables are shown"


def _sections(schema: Schema) -> list[_Section]:
    tables = schema.tables[:_TABLES]
    each = min(_COLUMNS_A_TABLE, _COLUMNS // max(len(tables), 1))
    if sum(len(table.columns) for table in tables) <= _COLUMNS:
        each = _COLUMNS_A_TABLE
    return [_section(schema, table, each) for table in tables]


def _section(schema: Schema, table: TableSchema, limit: int) -> _Section:
    size = counted(len(table.columns), "column")
    columns = [
        (one_line(column.name, 80), one_line(column.type, 40), _role(schema, table, column), _examples(column))
        for column in table.columns[:limit]
    ]
    return _Section(
        name=one_line(table.name, 80),
        size=size if table.rows is None else f"{counted(table.rows, 'row')}, {size}",
        glance=one_line(", ".join(column.name for column in table.columns[:30]), 160),
        columns=columns,
        omitted=len(table.columns) - len(columns),
    )


def _role(schema: Schema, table: TableSchema, column: Column) -> str:
    key = schema.key(table.name, column.name)
    roles = {
        "id": column.name == table.id_column,
        f"→ {key.target}.{key.target_column}" if key else "": bool(key),
        "not filterable": not column.filterable,
    }
    return ", ".join(role for role, holds in roles.items() if holds)


def _examples(column: Column) -> str:
    shown = [one_line(example, 28) for example in column.examples[:_EXAMPLES]]
    more = shown and max(column.distinct or 0, len(column.examples)) > len(shown)
    return ", ".join([*shown, "…"] if more else shown)
