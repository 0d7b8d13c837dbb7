"""A column, or a formula from the glossary, with what a question can do with it."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from zeus_nb.core.names import words
from zeus_nb.core.schema import Column, Schema, TableSchema
from zeus_nb.planner.english import ADDITIVE, COUNTING

_NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DOUBLE|FLOAT|DECIMAL.*|number")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?")
_IDENTIFYING = frozenset({"id", "key", "code", "zip", "uid", "no"})
_YEAR = re.compile(r"(1[5-9]|20)\d\d")
_YES_AND_NO = (["no", "yes"], ["n", "y"], ["false", "true"], ["f", "t"])


class Kind(Enum):
    TEXT = auto()
    NUMBER = auto()
    TIME = auto()
    FLAG = auto()
    OTHER = auto()


@dataclass(frozen=True, kw_only=True)
class Attribute:
    table: str
    name: str
    kind: Kind
    cast: str | None = None
    """The type of numbers or dates that are stored as text. A cell that is neither fails the query."""
    identifies: bool = False
    """It is an id, so no arithmetic on it means anything."""
    yes: str | None = None
    """How a flag that is stored as text says yes."""
    is_event_year: bool = False
    """It is named for what happened, as `founded` is, and holds years."""
    target: str | None = None
    """The table that it is a key to."""
    unique: bool = False
    distinct: int | None = None
    formula: tuple[str, ...] = ()
    """SQL and the names of columns, by turns."""
    term: str = field(default="", compare=False)
    """The glossary's name for it."""

    @property
    def words(self) -> tuple[str, ...]:
        return words(self.name)

    @property
    def spoken(self) -> str:
        return self.term or spoken(self.name)

    @property
    def is_quantity(self) -> bool:
        return self.kind is Kind.NUMBER and not self.identifies

    @property
    def is_dated(self) -> bool:
        return self.kind is Kind.TIME or (self.kind is Kind.NUMBER and not {"year", "month"}.isdisjoint(self.words))

    @property
    def is_amount(self) -> bool:
        return self.is_quantity and not self.is_dated

    @property
    def is_count(self) -> bool:
        """It holds a number of things, as `rooms`, `num_rooms` and `room_count` do."""
        if not self.is_quantity or not self.words:
            return False
        plural = not self.name.lower().rstrip(" )").endswith(self.words[-1])
        return plural or self.words[0] in COUNTING or self.words[-1] in ("count", "quantity", "qty", "sold")

    @property
    def is_placing(self) -> bool:
        """Its best value is its smallest."""
        return self.is_quantity and not {"rank", "ranking", "position", "place"}.isdisjoint(self.words[-1:])

    @property
    def is_additive(self) -> bool:
        """Its name says that the figure for a group is the sum."""
        if not self.is_quantity or not {"per", "average", "avg", "rate", "price", "margin"}.isdisjoint(self.words):
            return False
        return self.words in (("unit",), ("cost",)) or not ADDITIVE.isdisjoint(self.words[-1:])


def spoken(name: str) -> str:
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower().split())


def singular(name: str) -> str:
    return re.sub(r"(?<![su])s$", "", re.sub(r"ies$", "y", name))


def attribute(schema: Schema, table: TableSchema, column: Column) -> Attribute:
    is_id = column.name == table.id_column
    key = schema.key(table.name, column.name)
    identifies = is_id or bool(key) or not _IDENTIFYING.isdisjoint(words(column.name)[-1:])
    kind, cast = _kind(column, identifies)
    return Attribute(
        table=table.name,
        name=column.name,
        kind=kind,
        cast=cast,
        identifies=identifies,
        yes=_yes(column),
        is_event_year=kind is Kind.NUMBER and _is_event_year(column),
        target=key.target if key else None,
        unique=is_id or (column.distinct is not None and column.distinct == table.rows),
        distinct=column.distinct,
    )


def _yes(column: Column) -> str | None:
    is_flag = column.type == "VARCHAR" and column.distinct == 2
    return (
        max(column.examples, key=str.lower)
        if is_flag and sorted(map(str.lower, column.examples)) in _YES_AND_NO
        else None
    )


def _is_event_year(column: Column) -> bool:
    is_event = column.name.lower().endswith(("ed", "built", "born"))
    return is_event and bool(column.examples) and all(_YEAR.fullmatch(str(year)) for year in column.examples)


def _kind(column: Column, identifies: bool) -> tuple[Kind, str | None]:
    if _NUMERIC_TYPE.fullmatch(column.type):
        return Kind.NUMBER, None
    if column.type.startswith(("DATE", "TIMESTAMP")) and not column.type.endswith("]"):
        return Kind.TIME, None
    if column.type.upper() == "BOOLEAN" or _yes(column):
        return Kind.FLAG, None
    if column.type != "VARCHAR":
        # A Zeus server's kinds are in lower case.
        return Kind.TEXT if column.type.islower() or column.type.startswith("ENUM") else Kind.OTHER, None
    if column.examples and not identifies:
        if all(map(_NUMBER.fullmatch, column.examples)):
            return Kind.NUMBER, "DOUBLE"
        if all(map(_ISO_DATE.fullmatch, column.examples)):
            return Kind.TIME, "TIMESTAMP"
    return Kind.TEXT, None
