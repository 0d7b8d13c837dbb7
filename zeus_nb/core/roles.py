"""What each table and column is for: what a row is, which numbers add up, which date is the main one.

Roles are judged from names, types and the schema's figures, which may be estimates. They choose among readings of a
question and describe the data; no result is worked out from them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING

from zeus_nb.core.glossary import Glossary
from zeus_nb.core.names import singular, split, spoken, words
from zeus_nb.core.schema import Column, Schema, TableSchema

if TYPE_CHECKING:
    from zeus_nb.core.metrics import Metric


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ID = _set("id key code zip zipcode postcode uid uuid guid no nr sku phone fax isbn ssn ref fips number num")
_REUSED = _set("postal zip row phone flight train bus")  # Their numbers name no one thing.
_NAMES = _set("first last middle full given family")
_COUNTING = _set("count num number n nb cnt no qty quantity total tot sum")
_ADDS_UP = _set(
    """affected individual person amount amt sale revenue profit loss cost spend spent spending expense expenditure
    payment paid earning gross net turnover value volume unit sold qty quantity count total tax fee freight tip
    toll budget funding fund raised donation refund charge premium claim bonus commission pnl gmv mrr arr subtotal
    population pop visit visitor view pageview click impression session conversion download install signup order
    booking transaction case death birth injury injured killed fatality casualty goal win medal vote passenger
    rider ride trip rental stock inventory emission production output consumption usage generation precipitation
    rainfall rain snowfall export import attendance enrollment point pts wicket yard rebound lead call ticket
    message comment arrest crime accident incident dose confirmed recovered award like share stream play assist
    headcount billing billed usd eur gbp dollar cent"""
)
_AVERAGED = _set(
    """price rate ratio percent percentage pct perc avg average mean median per age score rating rank ranking grade
    level index margin discount salary wage income pay fare rent balance temperature temp humidity pressure speed
    wind weight mass height length width depth size area density duration delay tenure time distance satisfaction
    quality probability prob expectancy lat latitude lon lng long longitude altitude alt elevation bmi mpg gpa
    horsepower acceleration displacement carat magnitude mag popularity experience runtime millisecond limit max
    min maximum minimum star capita percap exp ph abv involvement efficiency accuracy latency frequency"""
)
_RATES = _set("price rate ratio percent percentage pct perc avg average mean median per margin index score rating")
_MONEY = ("revenue", "sale", "amount", "amt", "total", "net", "value", "gross", "spend", "gmv", "usd", "profit")
_CALENDAR = {
    **{unit: unit for unit in ("year", "quarter", "month", "week", "day", "weekday", "hour", "minute")},
    **{"yr": "year", "mo": "month", "fy": "year", "qtr": "quarter", "mnth": "month", "hr": "hour", "dow": "weekday"},
}
_MAIN_EVENTS = _set(
    "order created sale transaction invoice purchase event start pickup opened placed posted issue sold"
)
_SIDE_EVENTS = _set("ship shipped delivery delivered due required end updated modified closed birth dob last dropoff")
_SIDE_EVENTS |= _set("built blt death remod final")

_NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DOUBLE.*|FLOAT|REAL|(DECIMAL|NUMERIC).*|number")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?")
_PACKED_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d")
_YEAR = re.compile(r"(1[5-9]|20)\d\d(\.0)?")
_YES = {"no": "yes", "n": "y", "false": "true", "f": "t", "0": "1", "0.0": "1.0"}
_FEW = 12


class Role(Enum):
    ID = "id"
    """An id or a code: no arithmetic on it means anything."""
    AMOUNT = "amount"
    """A number that adds up, such as sales or quantity."""
    LEVEL = "level"
    """A number that is averaged, such as a price, an age or a score."""
    NUMBER = "number"
    """A number whose name does not say whether it adds up."""
    TIME = "time"
    """A date or a timestamp."""
    CALENDAR = "calendar"
    """The number of a year, a month, an hour..."""
    FLAG = "flag"
    """Yes or no. Its average is a rate."""
    DIMENSION = "dimension"
    """Text to group and filter by."""
    OTHER = "other"


@dataclass(frozen=True, kw_only=True)
class ColumnRole:
    table: str
    name: str
    role: Role
    column: Column = field(compare=False, repr=False)
    numeric: bool = False
    cast: str | None = None
    """DOUBLE or TIMESTAMP, for numbers or dates that are stored as text; DATE, for dates stored as 20240331."""
    yes: str | int | None = None
    """How a flag that is no boolean says yes."""
    unit: str | None = None
    """What a CALENDAR column counts: year, quarter, month, week, day, weekday, hour or minute."""
    target: str | None = None
    """The table that it is a key to."""
    unique: bool = False

    @property
    def is_measure(self) -> bool:
        return self.role in (Role.AMOUNT, Role.LEVEL, Role.NUMBER)

    @property
    def is_time(self) -> bool:
        """A date or a year."""
        return self.role is Role.TIME or self.unit == "year"

    @property
    def has_few_values(self) -> bool:
        return self.column.distinct is not None and self.column.distinct <= _FEW


@dataclass(frozen=True, kw_only=True)
class Entity:
    """A kind of thing that a table's rows mention, perhaps many times. It is counted by its different ids."""

    noun: str
    """In the singular, such as "order" for `Order ID`."""
    id: ColumnRole
    name: ColumnRole | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class TableRoles:
    name: str
    noun: str
    """What one row is, in the singular: "order", or "order line" if `Order ID` repeats."""
    schema: TableSchema
    columns: Mapping[str, ColumnRole]
    entities: tuple[Entity, ...]
    main_time: ColumnRole | None
    """The date, or else the year, that "in 2020" is about. None if there is none, or no usual one among several."""
    main_amount: ColumnRole | None
    """The money that "sales" or "revenue" means, where no column has that name."""

    def with_role(self, *roles: Role) -> list[ColumnRole]:
        return [column for column in self.columns.values() if column.role in roles]

    @property
    def measures(self) -> list[ColumnRole]:
        """The numbers that vary, with the main amount first and then the others that add up."""
        varying = [column for column in self.columns.values() if column.is_measure and column.column.distinct != 1]
        return sorted(varying, key=lambda column: (column != self.main_amount, column.role is not Role.AMOUNT))

    @property
    def dimensions(self) -> list[ColumnRole]:
        """The text and flags that split the rows into groups, those with the fewest values first."""
        splitting = [c for c in self.with_role(Role.DIMENSION, Role.FLAG) if not c.unique and c.column.distinct != 1]
        return sorted(splitting, key=lambda column: column.column.distinct or 1_000)


@dataclass(frozen=True, eq=False)
class Roles:
    schema: Schema
    glossary: Glossary
    tables: Mapping[str, TableRoles]

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        """The glossary's terms that are SQL. With any terms, the first use imports sqlglot."""
        if not self.glossary.terms:
            return ()
        from zeus_nb.core.metrics import read_metrics

        return read_metrics(self.glossary, self.tables)


_recent: list[Roles] = []


def roles_of(schema: Schema, glossary: Glossary | None = None) -> Roles:
    """The description of every table. The last few are kept, so asking again costs nothing."""
    glossary = glossary or Glossary()
    for kept in tuple(_recent):
        if kept.schema is schema and kept.glossary == glossary:
            return kept
    roles = Roles(schema, glossary, {table.name: _table_roles(schema, table) for table in schema.tables})
    _recent[:] = [roles, *_recent[:7]]
    return roles


def table_noun(name: str) -> str:
    """What a table's name calls one row: `sales.dim_customers` has customers."""
    parts = split(name.rpartition(".")[2])
    kept = [
        part
        for part in parts
        if part not in ("dim", "fact", "fct", "tbl", "stg", "raw", "ref", "data", "list") and not part.isdigit()
    ]
    return " ".join([*kept[:-1], singular(kept[-1])]) if kept else "row"


def _table_roles(schema: Schema, table: TableSchema) -> TableRoles:
    columns = {column.name: _column_role(schema, table, column) for column in table.columns}
    entities = tuple(_entities(columns))
    noun = table_noun(table.name)
    repeats = any(entity.noun == noun and not entity.id.unique and entity.id.column.distinct for entity in entities)
    return TableRoles(
        name=table.name,
        noun=f"{noun} line" if repeats else noun,
        schema=table,
        columns=columns,
        entities=entities,
        main_time=_main_time(noun, list(columns.values())),
        main_amount=_main_amount(list(columns.values())),
    )


def _column_role(schema: Schema, table: TableSchema, column: Column) -> ColumnRole:
    key = schema.key(table.name, column.name)
    is_id = column.name == table.id_column
    identifies = (
        bool(key)
        or _is_named_as_id(column.name)
        or _numbers_rows(table, column)
        or (is_id and column.name != table.name_column)
    )
    cast = None if identifies else _cast(column)
    numeric = cast == "DOUBLE" or (not cast and bool(_NUMERIC_TYPE.fullmatch(column.type)))
    yes = None if identifies else _yes(column, numeric)
    unit = _calendar_unit(column) if numeric else None
    if cast in ("TIMESTAMP", "DATE") or re.fullmatch(r"(DATE|TIMESTAMP)[^\[]*", column.type):
        role = Role.TIME
    elif unit and not key:
        role = Role.CALENDAR
    elif yes is not None or column.type.upper() == "BOOLEAN":
        role = Role.FLAG
    elif identifies:
        role = Role.ID
    elif numeric:
        role = _measure_role(column)
        # `flight` in `flights` is the flight's number.
        role = Role.ID if role is Role.NUMBER and words(column.name) == words(table.name) else role
    else:
        # A Zeus server's kinds are in lower case.
        is_text = column.type.islower() or re.fullmatch(r"(VARCHAR|CHAR|TEXT|STRING)[^\[]*|ENUM.*", column.type)
        role = Role.DIMENSION if is_text else Role.OTHER
    return ColumnRole(
        table=table.name,
        name=column.name,
        role=role,
        column=column,
        numeric=numeric,
        cast=None if role is Role.FLAG else cast,
        yes=yes if role is Role.FLAG else None,
        unit=unit if role is Role.CALENDAR else None,
        target=key.target if key else None,
        unique=is_id or (column.distinct is not None and column.distinct == table.rows),
    )


def _is_named_as_id(name: str) -> bool:
    parts = split(name)
    return bool(parts) and (parts[-1] in _ID or parts[0] == "id" or parts in (["index"], ["unnamed", "0"]))


def _numbers_rows(table: TableSchema, column: Column) -> bool:
    """Whether it is a serial number under another name, such as `Order` or `PID`."""
    if column.distinct != table.rows or not column.type.endswith("INT") or (table.rows or 0) < 100:
        return False
    return column.name.lower().endswith("id") or (words(column.name) == ("order",) and column.low in (0, 1))


def _cast(column: Column) -> str | None:
    if column.type.endswith("INT") and "date" in column.name.lower() and column.examples:
        return "DATE" if all(map(_PACKED_DATE.fullmatch, column.examples)) else None
    if column.type != "VARCHAR" or not column.examples:
        return None
    if all(map(_NUMBER.fullmatch, column.examples)):
        return "DOUBLE"
    return "TIMESTAMP" if all(map(_ISO_DATE.fullmatch, column.examples)) else None


def _yes(column: Column, numeric: bool) -> str | int | None:
    """The value that means yes, if the column holds only yes and no, or only yes and blanks."""
    values = sorted(column.examples, key=str.lower)
    lowered = [value.lower() for value in values]
    if column.distinct != len(values) or column.type.upper() == "BOOLEAN":
        return None
    # "No internet service" is one more way to say no.
    if len(values) == 3 and lowered[0] == "no" and lowered[1].startswith("no ") and lowered[2] == "yes":
        return values[2]
    if len(values) == 2 and _YES.get(lowered[0]) == lowered[1]:
        if not numeric or column.type == "VARCHAR":
            return values[1]
        return None if _COUNTING.intersection(words(column.name)) else 1
    return values[0] if lowered in (["yes"], ["y"], ["true"]) else None


def _calendar_unit(column: Column) -> str | None:
    parts = split(column.name)
    years = bool(column.examples) and all(map(_YEAR.fullmatch, column.examples))
    if years and parts and ({"year", "yr", "season"} & set(parts) or parts[-1].endswith(("ed", "built", "born"))):
        return "year"
    if parts in (["day", "of", "week"], ["dayofweek"]):
        return "weekday"
    if len(parts) == 2 and parts[0] in _CALENDAR and parts[1] in _MAIN_EVENTS:
        return _CALENDAR[parts[0]]
    if not parts or {"per", "last", "this", "since", "a"} & set(parts) or _COUNTING.intersection(parts):
        return None
    if len(parts) > 1 and parts[1] in ("of", "number", "no") and parts[0] in _CALENDAR and parts[0] != "year":
        return _CALENDAR[parts[0]]
    return _CALENDAR.get(parts[-1]) if len(parts) < 4 and _ADDS_UP.isdisjoint(words(column.name)[1:-1]) else None


def _measure_role(column: Column) -> Role:
    """The last telling word of the name decides, as in `discount_amount`; but a rate of anything is averaged."""
    name = words(column.name)
    if "total" in name and _RATES.intersection(name) == {"price"}:
        return Role.AMOUNT
    if _RATES.intersection(name) or "%" in column.name or (name[:1] in (("unit",), ("year",), ("day",)) and name[1:]):
        return Role.AMOUNT if name[:1] == ("unit",) and split(column.name)[0] == "units" else Role.LEVEL
    if name[:1] in (("monthly",), ("annual",)) and name[-1] in ("charge", "fee", "premium"):
        return Role.LEVEL
    units = ("usd", "eur", "gbp", "dollar", "cent", "value", "total")
    for word in reversed(sorted(name, key=lambda word: word not in units)):  # noqa: C413 - the last word comes first
        if word in _AVERAGED or word in _ADDS_UP:
            return Role.LEVEL if word in _AVERAGED else Role.AMOUNT
    return Role.AMOUNT if _COUNTING.intersection(name[:1]) and "year" not in name else Role.NUMBER


def _entities(columns: Mapping[str, ColumnRole]) -> Iterator[Entity]:
    """`Customer ID` and `Customer Name` are one entity. Either alone is one too."""
    ids: dict[tuple[str, ...], ColumnRole] = {}
    names: dict[tuple[str, ...], ColumnRole] = {}
    for column in columns.values():
        name = words(column.name)
        if column.role is Role.ID and name[1:] and name[-1] in _ID and name[0] not in _REUSED:
            ids.setdefault(name[:-1], column)
        elif column.role in (Role.DIMENSION, Role.ID) and name[1:] and name[-1] == "name" and name[-2] not in _NAMES:
            names.setdefault(name[:-1], column)
    for noun in {**ids, **names}:
        yield Entity(noun=spoken(" ".join(noun)), id=ids.get(noun) or names[noun], name=names.get(noun))


def _main_time(noun: str, columns: list[ColumnRole]) -> ColumnRole | None:
    """The date that is named after the table or after nothing; else the first, unless it is of a side event."""

    def rank(column: ColumnRole) -> int:
        name = set(words(column.name)) - {"date", "time", "timestamp", "datetime", "at", "on", "of", "dt", "year"}
        if name <= set(noun.split()):
            return 0
        return 3 if name & _SIDE_EVENTS else 1 if name & _MAIN_EVENTS else 2

    times = [c for c in columns if c.role is Role.TIME] or [c for c in columns if c.unit == "year"]
    best = min(times, key=rank, default=None)
    return None if best and rank(best) == 3 and times[1:] else best


def _main_amount(columns: list[ColumnRole]) -> ColumnRole | None:
    """The amount whose name most says money, if one says so more than the others."""
    for word in _MONEY:
        named = [column for column in columns if column.role is Role.AMOUNT and word in words(column.name)]
        plain = [
            column for column in named if set(words(column.name)) <= {*_MONEY, "eur", "gbp", "dollar", "order", "line"}
        ]
        if len(plain) == 1:
            return plain[0]
    return None
