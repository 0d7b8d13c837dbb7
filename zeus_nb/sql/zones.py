"""Keeps time zones through a query. DuckDB has one zone for a session; Arrow and pandas have one for each column."""

import re
from collections.abc import Iterable

import pyarrow as pa

from zeus_nb.sql.database import Relation, Workspace


def column_zones(relations: Iterable[Relation]) -> dict[str, str]:
    """The zone of each column that has one, by the column's name."""
    return {
        name: kind.tz
        for relation in relations
        for name, kind in zip(relation.schema.names, relation.schema.types, strict=True)
        if pa.types.is_timestamp(kind) and kind.tz
    }


def enter_zone(workspace: Workspace, zones: dict[str, str], sql: str) -> str | None:
    """Take hours and days in the data's own zone, rather than this machine's. Returns that zone."""
    lowered = sql.lower()
    named = [zone for name, zone in zones.items() if name.lower() in lowered]
    zone = next(iter(named or zones.values()), None)
    if zone:
        workspace.cursor.execute("SET SESSION TimeZone = ?", [f"GMT{zone}" if re.match(r"[+-]", zone) else zone])
    return zone


def restore_zone(field: pa.Field, zones: dict[str, str], session_zone: str | None) -> pa.DataType:
    """The type of a result's column, in the zone that it had in the data."""
    if not pa.types.is_timestamp(field.type) or not field.type.tz:
        return field.type
    return pa.timestamp(field.type.unit, zones.get(field.name, session_zone or field.type.tz))
