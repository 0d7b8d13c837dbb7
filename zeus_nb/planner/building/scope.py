"""A question's clauses with their senses settled, and the ways from a table to each."""

from collections.abc import Sequence
from dataclasses import replace

from zeus_nb.planner.building.binding import Binding
from zeus_nb.planner.building.directions import agrees
from zeus_nb.planner.naming.attributes import Attribute, spoken
from zeus_nb.planner.naming.lexicon import Lexicon, Sense
from zeus_nb.planner.naming.routes import role
from zeus_nb.planner.outcomes import Span, Tie, unplaced
from zeus_nb.planner.parsing.clauses import Clause, mention_of
from zeus_nb.planner.query import Field, Path


class Scope:
    def __init__(self, lexicon: Lexicon, clauses: Sequence[Clause]) -> None:
        binding = Binding(lexicon, clauses)
        self.lexicon, self.routes, self.clauses = lexicon, lexicon.routes, list(clauses)
        self.tables, self._senses = binding.tables, binding.senses

    def __getitem__(self, clause: Clause) -> Sense:
        return self._senses[clause]

    def restate(self, old: Clause, new: Clause, sense: Sense | None = None) -> None:
        """Put a clause that says outright what another implied in its place."""
        self._senses[new] = sense or self._senses[old]
        self._senses.pop(old, None)
        self.clauses[self.clauses.index(old)] = new

    def home(self, clause: Clause) -> str:
        return self[clause].home

    def reaches(self, start: str, end: str) -> bool:
        return bool(self.routes.paths(start, end))

    def is_named(self, table: str) -> bool:
        return Sense(table) in self._senses.values()

    def is_used(self, table: str, noun: Clause) -> bool:
        """Whether a clause other than this noun has a column of the table, a key to it, or one reached from it."""
        others = [sense for clause, sense in self._senses.items() if clause is not noun]
        keyed = any(sense.attribute and sense.attribute.target == table for sense in others)
        return keyed or any(self.reaches(table, sense.table) for sense in others)

    def hub(self, tables: Sequence[str], span: Span) -> str:
        """The one table whose rows link all of these."""
        hubs = self.routes.hubs(set(tables))
        if len(hubs) != 1:
            names = " and ".join(dict.fromkeys(tables))
            raise unplaced(span, why=f"{'several tables link' if hubs else 'no key links'} {names}")
        return hubs[0]

    def path(self, start: str, clause: Clause) -> Path:
        sense = self[clause]
        own = sense.attribute.words if sense.attribute else ()
        paths = self.routes.paths(start, sense.table, sense.via)
        fitting = [path for path in paths if agrees(clause, [*own, *(word for key in path for word in role(key))])]
        return _only(fitting, start, clause)

    def back(self, hub: str, table: str, about: Clause) -> Path:
        """The path from related rows back to their table."""
        noun = next((clause for clause, sense in self._senses.items() if sense == Sense(table)), about)
        return _only(self.routes.paths(hub, table), hub, noun)

    def field(self, start: str, clause: Clause) -> Field:
        return replace(self.along(self.path(start, clause), self[clause].column), unit=self[clause].unit)

    def along(self, path: Path, attribute: Attribute) -> Field:
        """The field at the end of a path. An id is read from the key itself, which keeps ids that its table lacks."""
        return self.key_field(path) if path and path[-1].target_column == attribute.name else Field(path, attribute)

    def key_field(self, path: Path) -> Field:
        return Field(path[:-1], self.lexicon.attributes[path[-1].table][path[-1].column])


def _only(paths: list[Path], start: str, clause: Clause) -> Path:
    span = mention.span if (mention := mention_of(clause)) else clause.span
    if not paths:
        raise unplaced(span, why=f"no column that {start} leads to fits")
    if len(paths) > 1:
        shared = set(paths[0]).intersection(*paths)
        keys = [next(key for key in reversed(path) if key not in shared) for path in paths]
        raise Tie(span, (f"{' '.join(role(key)) or spoken(key.table)} {span.text}" for key in keys))
    return paths[0]
