"""The typed query. Its rows are those of one table: a join only ever adds columns, so nothing is counted twice."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal

from zeus_nb.core.schema import Key
from zeus_nb.planner.naming.attributes import Attribute

Path = tuple[Key, ...]


@dataclass(frozen=True)
class Variable:
    name: str
    value: object = field(compare=False)


@dataclass(frozen=True)
class Field:
    """A column of the query's table, or of the one row that a path of keys leads to."""

    path: Path
    attribute: Attribute
    unit: str | None = None
    """The year, month... that a date falls in."""
    part: str | None = None
    """The number of a date's month, day... whatever the year."""

    def as_stored(self) -> Field:
        """The field without reading its text as a number or a date."""
        return self if self.unit or self.part else Field(self.path, replace(self.attribute, cast=None))


@dataclass(frozen=True)
class Measure:
    """`count` of rows or of a field's different values; `share` of rows; or an SQL aggregate of a field."""

    function: str
    field: Field | None = None
    noun: str = ""
    """What is counted, in words."""
    condition: Condition | None = None
    """What a `share` is the share of."""


@dataclass(frozen=True)
class Related:
    """The rows of `table` whose `inner` field equals the `outer` field of the query's row."""

    table: str
    inner: Field
    outer: Field
    conditions: tuple[Condition, ...]


@dataclass(frozen=True)
class Tally:
    """A measure over each row's related rows. Unlike a group, it also has a count for a row with none."""

    related: Related
    measure: Measure


Expression = Field | Measure | Tally
Value = str | int | Decimal | bool | date | Variable | Measure


@dataclass(frozen=True)
class Compare:
    """`=` is met by any of the values. `between` has two, `missing` none. A Measure is taken over the whole table."""

    operand: Expression
    operator: str
    values: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Not:
    condition: Condition


@dataclass(frozen=True)
class Junction:
    word: str
    conditions: tuple[Condition, ...]


Condition = Compare | Not | Junction | Related


@dataclass(frozen=True)
class Order:
    by: Expression
    descending: bool = False


@dataclass(frozen=True, kw_only=True)
class Query:
    table: str
    outputs: tuple[Expression, ...]
    """With none, every column."""
    where: tuple[Condition, ...] = ()
    groups: tuple[Field, ...] = ()
    having: tuple[Condition, ...] = ()
    order: tuple[Order, ...] = ()
    limit: int | None = None
    within: tuple[Field, ...] = ()
    """The limit holds for each value of these."""
    ties: bool = False
    """Rows that tie for the last place are kept too."""
    distinct: bool = False
    overall: str | None = None
    """A function that reduces the groups to one figure, from the last output."""


def joined(word: str, conditions: list[Condition]) -> Condition:
    return conditions[0] if len(conditions) == 1 else Junction(word, tuple(conditions))
