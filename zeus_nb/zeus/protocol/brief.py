"""The scope brief and mini-schema: a schema as the text that follows a catalog's prompt, and back again.

The layout is the protocol's. Three additions, which other readers skip, carry what it has no place for: a type's
`rows:` and `id:` line, the column that a key points to (`on=`), and JSON quotes round an unusual name.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from zeus_nb.core.schema import Column, Key, Schema, TableSchema

DOC_KEY = "doc_key"
"""What a key points to, unless the brief names a column."""

_UNFILTERABLE = {"text_fts": "fts", "display": "none"}
_KIND_OF_TYPE = {
    "display": r".*\]$|STRUCT|MAP|UNION|BLOB|INTERVAL",
    "number": r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "datetime": "TIMESTAMP",
}
_EXAMPLES = 3
_EXAMPLE_LENGTH = 40

_NAME = r'"(?:[^"\\]|\\.)*"|\S+'
_SECTION = re.compile(r"^## MINI-SCHEMA.*?(?=^## (?!MINI-SCHEMA)|\Z)", re.MULTILINE | re.DOTALL)
_TYPE_LINE = re.compile(r"###\s++(.*\S)\s*\(fields:\s*\d+\)")
_FACTS_LINE = re.compile(rf"(?:rows: (\d{{1,18}}))?\s*(?:id: ({_NAME}))?")
_FIELD_LINE = re.compile(rf"-\s+({_NAME})\s+(\w+)\s+\[(\w+)\]\s*(.*)")
_TRAILER = re.compile(rf"(?:fk_to=({_NAME})\s*)?(?:on=({_NAME})\s*)?(?:via=\S+\s*)?(?:ex:(.*))?")


def write_brief(schema: Schema, scope: str, mode: str, *, examples: bool) -> str:
    """The brief, the mini-schema and the walk paths. Without `examples`, they hold no value from the data."""
    tables = sorted(schema.tables, key=lambda table: table.name)
    keys = sorted(schema.keys, key=lambda key: (key.table, key.column))
    inverse = defaultdict(list)
    for key in keys:
        inverse[key.target].append(key)
    lines = ["## SCOPE BRIEF", "", f"{'scope:':17}{_written(scope)}", f"{'mode:':17}{_written(mode)}"]
    if examples and all(table.rows is not None for table in tables):
        lines.append(f"{'nodes_total:':17}{sum(table.rows or 0 for table in tables)}")
    lines += ["", "## MINI-SCHEMA", "rule: where takes gsi fields only, and tests equality only."]
    for table in tables:
        lines += ["", *_type_lines(schema, table, inverse[table.name], examples)]
    if keys:
        lines += ["", "## WALK_PATHS", "", *sorted(line for key in keys for line in _walk_lines(key))]
    return "\n".join(lines)


def parse_brief(text: str) -> Schema:
    """Read the types that have fields. Unknown lines are skipped; with no mini-schema there are no tables."""
    section = _SECTION.search(text)
    blocks = re.split(r"^(?=###\s)", section[0] if section else "", flags=re.MULTILINE)
    read = {table.name: (table, keys) for block in blocks for table, keys in _read_type(block)}
    return Schema(
        tables=tuple(table for table, _ in read.values()),
        keys=tuple(key for _, keys in read.values() for key in keys if key.target in read),
    )


def field_kind(schema: Schema, table: TableSchema, column: Column) -> str:
    """What the protocol calls a column: `number`, `entity_fk` and so on."""
    if schema.key(table.name, column.name):
        return "entity_fk"
    if re.fullmatch(r"[a-z_]+", column.type):  # It came from a brief.
        return column.type
    if column.name == table.name_column:
        return "scalar_ent"
    return next((kind for kind, types in _KIND_OF_TYPE.items() if re.match(types, column.type, re.DOTALL)), "string")


def _type_lines(schema: Schema, table: TableSchema, inverse: list[Key], examples: bool) -> Iterator[str]:
    yield f"### {_written(table.name)}  (fields: {len(table.columns)})"
    facts = [] if table.rows is None or not examples else [f"rows: {table.rows}"]
    if facts := facts + ([f"id: {_written(table.id_column)}"] if table.id_column else []):
        yield "  " + "  ".join(facts)
    # In the table's own order, which is also the order of a result's columns.
    yield from (_field_line(schema, table, column, examples) for column in table.columns)
    if inverse:
        yield "  inverse_fks:"
        yield from (f"    ← {_written(f'{key.table}.{key.column}')}  (entity_fk)  -- children" for key in inverse)


def _field_line(schema: Schema, table: TableSchema, column: Column, examples: bool) -> str:
    kind = field_kind(schema, table, column)
    index = _UNFILTERABLE.get(kind, "gsi" if column.filterable else "none")
    trailer = []
    if key := schema.key(table.name, column.name):
        trailer.append(f"fk_to={_written(key.target)}")
        trailer += [f"on={_written(key.target_column)}"] if key.target_column != DOC_KEY else []
    elif kind == "scalar_ent" and column.name == table.name_column:
        trailer.append(f"fk_to={_written(table.name)}")
    if examples and kind not in ("number", "boolean") and (shown := list(filter(_can_list, column.examples))):
        trailer.append("ex: " + ", ".join(shown[:_EXAMPLES]))
    return f"  - {_written(column.name):22} {kind:12} {f'[{index}]':7} {'  '.join(trailer)}".rstrip()


def _walk_lines(key: Key) -> Iterator[str]:
    """A key's two walk paths, one each way. Longer chains follow from these, and would be far too many."""
    back = json.dumps({"inverse": f"{key.table}.{key.column}"}, separators=(",", ":"))
    for start, end, hop in ((key.table, key.target, _written(key.column)), (key.target, key.table, back)):
        yield f"  - {f'{_written(start)} → {_written(end)}':32} path={f'[{hop}]':40} hops=1"


def _can_list(example: str) -> bool:
    """Whether an example value would be read back unchanged from a list that has no escapes."""
    plain = example.isprintable() and example == " ".join(example.split()) and not re.search(r",|--|=|#", example)
    return plain and 0 < len(example) <= _EXAMPLE_LENGTH


def _written(name: str) -> str:
    plain = name.isprintable() and re.fullmatch(r'[^\s"]+', name)
    return name if plain else json.dumps(name, ensure_ascii=not name.isprintable())


def _read_name(written: str) -> str:
    if written.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(written))
    return written


def _read_type(block: str) -> Iterator[tuple[TableSchema, list[Key]]]:
    """The type that a block describes, with its keys. A type with no fields holds no records, and is skipped."""
    heading, *lines = (line.strip() for line in block.split("\n"))
    if not (named := _TYPE_LINE.match(heading)):
        return
    name = _read_name(named[1])
    columns: dict[str, Column] = {}
    keys, rows, id_column, name_column = [], None, None, None
    for line in lines[: lines.index("inverse_fks:")] if "inverse_fks:" in lines else lines:
        if line and (facts := _FACTS_LINE.fullmatch(line)):
            rows, id_column = int(facts[1]) if facts[1] else None, _read_name(facts[2]) if facts[2] else None
        elif field := _FIELD_LINE.fullmatch(line):
            column, target, target_column = _read_field(*field.groups())
            columns[column.name] = column
            if target is not None and column.type == "entity_fk":
                keys.append(Key(table=name, column=column.name, target=target, target_column=target_column))
            elif target == name and column.type == "scalar_ent":
                name_column = name_column or column.name
    if columns:
        fields = tuple(columns.values())
        yield TableSchema(name=name, columns=fields, rows=rows, id_column=id_column, name_column=name_column), keys


def _read_field(path: str, kind: str, index: str, trailer: str) -> tuple[Column, str | None, str]:
    """A field, with the type and the column that it points to."""
    parts = _TRAILER.match(trailer)
    target, target_column, listed = parts.groups() if parts else (None, None, None)
    examples = (example.strip() for example in (listed or "").partition("  -- ")[0].split(","))
    filterable = kind not in _UNFILTERABLE and index != "none"
    column = Column(name=_read_name(path), type=kind, examples=tuple(filter(None, examples)), filterable=filterable)
    return column, target and _read_name(target), _read_name(target_column or DOC_KEY)
