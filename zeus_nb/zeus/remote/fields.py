"""Keeps an answer's rows to the fields that a Zeus catalog or its schema allows."""

from zeus_nb.agent.output_schema import (
    IDENTITY_FIELDS,
    Fields,
    check_output_schema,
    field_positions,
    fields_for,
    keep_fields,
)
from zeus_nb.core.schema import Schema
from zeus_nb.core.table import Table
from zeus_nb.errors import ConfigError
from zeus_nb.zeus.protocol.catalog import Catalog

_FROM_VERBS = frozenset({"type", "score", "count", "selectivity", "depth", "path"})


def allowed_fields(table: Table, catalog: Catalog, schema: Schema) -> Table:
    """The catalog's `output_schema` decides if it has one for these rows, and else the server's schema."""
    if fields := fields_for(table, _catalog_fields(catalog)):
        kept = field_positions(table, [*fields, *_computed(table, schema)])
        return keep_fields(table, kept, "the catalog's output_schema")
    described = schema.table(table.entity_type or "")
    if table.query or not described or not described.columns:
        return table
    known = {column.name for column in described.columns}
    keys = {column.name for column in described.columns if schema.key(described.name, column.name)}
    # A field that holds an object is listed by its paths, and a path through a key belongs to another type.
    parents = {path.partition(".")[0] for path in known}
    allowed = known | parents | IDENTITY_FIELDS | _FROM_VERBS
    kept = [n for n, name in enumerate(table.data.column_names) if name in allowed or name.partition(".")[0] in keys]
    return keep_fields(table, kept, f"the schema of {described.name}")


def _catalog_fields(catalog: Catalog) -> Fields:
    try:
        return check_output_schema(catalog.guidance("injections", "output_schema") or None)
    except ConfigError:  # The user cannot mend a server's catalog, and loses nothing by seeing every field.
        return {}


def _computed(table: Table, schema: Schema) -> list[str]:
    """Columns that were worked out, by SQL or a verb, rather than stored."""
    if not table.query:
        return list(_FROM_VERBS - {"type", "path"})
    stored = {column.name for described in schema.tables for column in described.columns}
    return [name for name in table.data.column_names if name not in stored]
