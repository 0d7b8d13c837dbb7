"""Names and values written into SQL so that they stay names and values."""

import re
from collections.abc import Sequence
from functools import cache

from zeus_nb.sql.database import shared_database


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def readable_name(name: str) -> str:
    """A name quoted only if it has to be, for SQL that a person or a model will read."""
    plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in _keywords()
    return name if plain else quote_name(name)


def unique_names(names: Sequence[str], first_number: int) -> list[str]:
    """Names that SQL can tell apart, whatever their case: the repeats of each are numbered from `first_number`."""
    written = {name.lower() for name in names}
    taken: dict[str, str] = {}
    numbers: dict[str, int] = {}
    for name in names:
        candidate = name
        while candidate.lower() in taken or (candidate != name and candidate.lower() in written):
            numbers[name] = numbers.get(name, first_number - 1) + 1
            candidate = f"{name}_{numbers[name]}"
        taken[candidate.lower()] = candidate
    return list(taken.values())


@cache
def _keywords() -> frozenset[str]:
    with shared_database().workspace() as workspace:
        found = workspace.fetch("SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'")
    return frozenset(found.column(0).to_pylist())
