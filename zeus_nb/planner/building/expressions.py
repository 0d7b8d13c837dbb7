"""The fields and measures that clauses stand for, in a query on one table."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from zeus_nb.planner.building.scope import Scope
from zeus_nb.planner.english import Role
from zeus_nb.planner.naming.attributes import Kind, spoken
from zeus_nb.planner.outcomes import unplaced
from zeus_nb.planner.parsing.clauses import Clause, Each, Figure
from zeus_nb.planner.query import Condition, Field, Measure, Path

T = TypeVar("T")


def unique(things: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(things))


@dataclass(frozen=True)
class Expressions:
    scope: Scope
    table: str
    share: Condition | None = None
    """What a percentage counts."""

    def shown(self, clause: Clause) -> list[Field]:
        """A column, or what a table's row is called by. A key comes with the name that it stands for."""
        scope, sense = self.scope, self.scope[clause]
        path = scope.path(self.table, clause)
        if not sense.attribute:
            return self._called(path, sense.table)
        field = scope.field(self.table, clause)
        key = scope.lexicon.schema.key(field.attribute.table, field.attribute.name)
        if key and key.target in scope.lexicon.tables and scope.lexicon.labels(key.target):
            labels = (label for label in scope.lexicon.labels(key.target) if label.name != key.target_column)
            return [field, *(Field((*field.path, key), label) for label in labels)]
        return [field, *(Field(path, other) for other in sense.beside)]

    def grouped(self, clause: Clause) -> list[Field]:
        """What tells one group from another, most particular last. Namesakes stay apart, except "by name"."""
        scope, sense = self.scope, self.scope[clause]
        path = scope.path(self.table, clause)
        is_subject = isinstance(clause, Each) or Role.WHICH in clause.lead
        by_name = is_subject and clause.span.text.lower().endswith(("name", "title"))
        if path and (not sense.attribute or (sense.attribute in scope.lexicon.labels(sense.table) and not by_name)):
            return [scope.key_field(path)]
        if not sense.attribute or (not path and sense.attribute.name == scope.lexicon.tables[self.table].id_column):
            raise unplaced(clause.span, why=f"each row of {self.table} would be a group of its own")
        if (sense.attribute.is_additive or sense.attribute.is_count) and "per " in clause.span.text.lower():
            raise unplaced(clause.span, why="it may ask for a ratio, which the glossary can define")
        return [*self._larger_units(path, clause), scope.field(self.table, clause)]

    def measure(self, clause: Clause) -> Measure:
        figure, sense = clause.target, self.scope[clause]
        assert isinstance(figure, Figure)
        path = self.scope.path(self.table, clause)
        if not sense.attribute:
            if self.scope.lexicon.named(sense.table, "count"):
                raise unplaced(figure.span, why=f"it may mean the rows of {sense.table} or the total of their count")
            return Measure(
                figure.function, self.scope.key_field(path) if path else None, spoken(sense.table), self.share
            )
        field = self.scope.field(self.table, clause)
        if figure.function == "count":
            return Measure("count", field)
        ranges = figure.function in ("min", "max") and sense.attribute.kind in (Kind.NUMBER, Kind.TIME)
        if not ranges and not sense.attribute.is_quantity:
            raise unplaced(figure.span, why=f"{sense.attribute.name} is not a quantity")
        if not ranges and not self.scope.lexicon.is_one_to_one(path):
            raise unplaced(figure.span, why=f"it would be counted once for each row of {self.table}")
        return Measure(figure.function, field)

    def is_never_missing(self, field: Field) -> bool:
        key = self.scope.lexicon.schema.key(field.attribute.table, field.attribute.name)
        return key is not None and all(step.total for step in (*field.path, key))

    def _called(self, path: Path, table: str) -> list[Field]:
        """A row's name. Its id stands in where it has none, or where the key may point to no row."""
        labels = [self.scope.along(path, label) for label in self.scope.lexicon.labels(table)]
        if path and not (labels and path[-1].total):
            return list(unique([self.scope.key_field(path), *labels]))
        return labels

    def _larger_units(self, path: Path, clause: Clause) -> list[Field]:
        """In a table with columns for the year, month and day, the first of May is not the first of June."""
        sense = self.scope[clause]
        assert sense.attribute
        larger = {"day": ("year", "month"), "month": ("year",)}.get("".join(sense.attribute.words), ())
        found = (self.scope.lexicon.named(sense.table, name) for name in larger)
        return [Field(path, unit) for unit in found if unit and unit.distinct != 1]
