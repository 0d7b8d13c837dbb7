"""The typed query: a base that filters and groups one table's rows, and steps that each work on the result before.

A join only follows a key to the one row that it names, so no row of the base is dropped or counted twice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from zeus_nb.core.roles import ColumnRole
from zeus_nb.core.schema import Key

if TYPE_CHECKING:
    from zeus_nb.core.metrics import Metric

Path = tuple[Key, ...]
Number = int | Decimal


class Node:
    """A part of a query. Each kind is a frozen dataclass, so equal parts are the same column."""


@dataclass(frozen=True)
class Variable:
    name: str
    value: object = field(compare=False)


@dataclass(frozen=True)
class ColumnRef(Node):
    """A column of the base table, or of the row that a path of keys leads to."""

    path: Path
    column: ColumnRole
    label: str = field(default="", compare=False)
    """What to call it in a sentence, if not by its name."""


@dataclass(frozen=True)
class Formula(Node):
    """A metric of the glossary, for one row or for a group."""

    metric: Metric
    inputs: tuple[ColumnRef, ...]
    grouped: bool = False
    where: Condition | None = None


@dataclass(frozen=True)
class Bucket(Node):
    """The year, month... that a date falls in, as its first day. A year is just its number."""

    of: ColumnRef
    unit: str


@dataclass(frozen=True)
class DatePart(Node):
    """A date's month, weekday, hour... whatever the year."""

    of: ColumnRef
    unit: str


@dataclass(frozen=True)
class Bin(Node):
    """The start of the band that a number falls in."""

    of: Expression
    width: Number


@dataclass(frozen=True)
class Elapsed(Node):
    start: ColumnRef
    end: ColumnRef
    unit: str


@dataclass(frozen=True)
class Cases(Node):
    """The label of the first condition that a row meets."""

    cases: tuple[tuple[str, Condition], ...]


@dataclass(frozen=True)
class Calculation(Node):
    """Its operator is one of + - * /; % for the left as a percentage of the right; or abs, which has no right."""

    operator: str
    left: Expression | Number
    right: Expression | Number
    label: str = field(default="", compare=False)


@dataclass(frozen=True)
class Aggregate(Node):
    """count (of rows, or of values), distinct, sum, avg, median, min, max, stddev, variance, percentile or corr."""

    function: str
    of: Expression | None = None
    second: Expression | Number | None = None
    """The other column of a correlation, or which percentile, from 0 to 1."""
    where: Condition | None = None
    label: str = field(default="", compare=False)


@dataclass(frozen=True)
class Window(Node):
    """A figure seen across the rows of a result: its total, running, moving, previous or rank."""

    function: str
    of: Expression
    along: tuple[Expression, ...] = ()
    within: tuple[Expression, ...] = ()
    size: int = 1
    """How many rows a moving average takes."""
    step: str | None = None
    """The previous row counts only if it is this unit earlier, so that a gap is not taken for a period."""


@dataclass(frozen=True)
class Scalar(Node):
    """The one value that another query gives."""

    query: Query


@dataclass(frozen=True)
class Compare(Node):
    """Its operator is = (any of the values), < <= > >=, between, missing, true, contains, starts or ends."""

    left: Expression
    operator: str
    values: tuple[Value, ...] = ()
    label: str = field(default="", compare=False)


@dataclass(frozen=True)
class Not(Node):
    """Met by every row that does not meet the condition, even for want of a value."""

    condition: Condition


@dataclass(frozen=True)
class Junction(Node):
    word: str
    conditions: tuple[Condition, ...]
    label: str = field(default="", compare=False)


@dataclass(frozen=True)
class Among(Node):
    """A row's keys are the first columns of some row of another query."""

    keys: tuple[Expression, ...]
    query: Query
    label: str = field(default="", compare=False)


Expression = ColumnRef | Formula | Bucket | DatePart | Bin | Elapsed | Cases | Calculation | Aggregate | Window | Scalar
Value = str | Number | bool | date | Variable | Expression
Condition = Compare | Not | Junction | Among


@dataclass(frozen=True)
class Order(Node):
    by: Expression
    descending: bool = False


@dataclass(frozen=True)
class Derive(Node):
    """Adds columns."""

    columns: tuple[Expression, ...]


@dataclass(frozen=True)
class Keep(Node):
    condition: Condition


@dataclass(frozen=True)
class Regroup(Node):
    """Figures over the rows so far, such as the median of monthly totals."""

    groups: tuple[Expression, ...]
    figures: tuple[Expression, ...]


@dataclass(frozen=True)
class IncludeEmpty(Node):
    """Gives a count of zero to the rows of another table that no row refers to. The first column is its key."""

    query: Query


@dataclass(frozen=True)
class Top(Node):
    order: Order
    count: int
    within: tuple[Expression, ...] = ()
    ties: bool = False
    """All that tie for a place are kept."""
    skip: int = 0


@dataclass(frozen=True)
class Unpivot(Node):
    """Turns one row of figures, each about a column, into a row for each that is not zero."""

    name: str


Step = Derive | Keep | Regroup | IncludeEmpty | Top | Unpivot


@dataclass(frozen=True, kw_only=True)
class Query(Node):
    table: str
    columns: tuple[Expression, ...] = ()
    """What is listed or, with figures, what the rows are grouped by. With neither, every column is listed."""
    figures: tuple[Expression, ...] = ()
    where: tuple[Condition, ...] = ()
    distinct: bool = False
    steps: tuple[Step, ...] = ()
    order: tuple[Order, ...] = ()
    limit: int | None = None

    def then(self, *steps: Step) -> Query:
        return replace(self, steps=(*self.steps, *steps))

    @property
    def groups(self) -> tuple[Expression, ...]:
        """What tells the rows of the result apart."""
        return next((step.groups for step in reversed(self.steps) if isinstance(step, Regroup)), self.columns)

    @property
    def results(self) -> tuple[Expression, ...]:
        """The figures of the result, with those that steps derive."""
        results = self.figures
        for step in self.steps:
            if isinstance(step, Regroup):
                results = step.figures
            elif isinstance(step, Derive):
                results += step.columns
        return results

    @property
    def top(self) -> Top | None:
        return next((step for step in self.steps if isinstance(step, Top)), None)


def walk(part: object) -> Iterator[Node]:
    """A node and all within it, but not those of another query."""
    if isinstance(part, tuple | list):
        for each in part:
            yield from walk(each)
    elif isinstance(part, Node) and not isinstance(part, Query):
        yield part
        yield from walk(tuple(vars(part).values()))


def fields_in(part: object) -> list[ColumnRef]:
    return [node for node in walk(part) if isinstance(node, ColumnRef)]


def rewritten(part: Any, change: Callable[[Node], Node | None]) -> Any:
    """A copy in which each outermost node that `change` gives something for is replaced, other queries aside."""
    if isinstance(part, tuple):
        return tuple(rewritten(each, change) for each in part)
    if not isinstance(part, Node) or isinstance(part, Query):
        return part
    node: Any = part
    return change(part) or replace(node, **{f.name: rewritten(getattr(node, f.name), change) for f in fields(node)})


def is_figure(part: object) -> bool:
    """Whether it is worked out for a group of rows, and not for one."""
    return any(isinstance(node, Aggregate) or (isinstance(node, Formula) and node.grouped) for node in walk(part))


def all_of(conditions: Sequence[Condition], word: str = "and") -> Condition:
    return conditions[0] if len(conditions) == 1 else Junction(word, tuple(conditions))


def restricted(figure: Expression, condition: Condition) -> Expression:
    """The figure over only the rows that meet a condition."""

    def narrow(node: Node) -> Node | None:
        if isinstance(node, Aggregate) or (isinstance(node, Formula) and node.grouped):
            return replace(node, where=all_of([node.where, condition] if node.where else [condition]))
        return None

    narrowed: Expression = rewritten(figure, narrow)
    return narrowed
