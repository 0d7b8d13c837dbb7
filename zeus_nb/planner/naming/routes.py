"""The ways from a table to others along keys. Each step leads to at most one row."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from zeus_nb.core.names import words
from zeus_nb.core.schema import Key, Schema
from zeus_nb.planner.query import Path

T = TypeVar("T")

_MOST_STEPS = 3
_MOST_PATHS = 8


def role(key: Key) -> tuple[str, ...]:
    """What a key's name says beyond where it points: `home` for `home_team_id`, and nothing for `team_id`."""
    target = (*words(key.target), *words(key.target_column), "id", "code", "key", "no")
    if "".join(words(key.column)).removesuffix("id") in "".join(target):
        return ()
    return tuple(word for word in words(key.column) if not any(known.startswith(word) for known in target))


def least(costs: Mapping[T, Any]) -> list[T]:
    """All that tie for the lowest cost."""
    lowest = min(costs.values(), default=None)
    return [thing for thing, cost in costs.items() if cost == lowest]


class Routes:
    def __init__(self, schema: Schema) -> None:
        self._tables = [table.name for table in schema.tables]
        self._keys: dict[str, list[Key]] = defaultdict(list)
        for key in schema.keys:
            self._keys[key.table].append(key)
        self._found: dict[str, dict[str, list[Path]]] = {}

    def paths(self, start: str, end: str, via: Key | None = None) -> list[Path]:
        """The shortest paths, or those whose last step is `via`."""
        if via:
            return [(*path, via) for path in self.paths(start, via.table)]
        return self._from(start).get(end, [])

    def steps(self, start: str) -> dict[str, int]:
        """Each table that can be reached, and in how many steps."""
        return {table: len(paths[0]) for table, paths in self._from(start).items()}

    def hubs(self, tables: Collection[str]) -> list[str]:
        """The tables that lead to all of these in the fewest steps."""
        costs = {
            hub: sum(len(self.paths(hub, table)[0]) for table in tables)
            for hub in self._tables
            if all(self.paths(hub, table) for table in tables)
        }
        return least(costs)

    def _from(self, start: str) -> dict[str, list[Path]]:
        if start not in self._found:
            self._found[start] = self._explore(start)
        return self._found[start]

    def _explore(self, start: str) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {start: [()]}
        edge = dict(found)
        for _ in range(_MOST_STEPS):
            reached: dict[str, list[Path]] = defaultdict(list)
            for table, paths in edge.items():
                for key in self._keys[table]:
                    if key.target not in found:
                        reached[key.target] += [(*path, key) for path in paths[:_MOST_PATHS]]
            found |= reached
            edge = reached
        return found
