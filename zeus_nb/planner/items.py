"""What the rules work on: a question's phrases, each with one meaning, as seen from one table.

A rule joins neighbouring items into one, as "over" and "50" become a condition. An item that nothing uses ends the
reading, so no word is ever dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any, TypeVar

from zeus_nb.core.names import plural, singular, spoken, words
from zeus_nb.core.roles import ColumnRole, Entity, Role, TableRoles
from zeus_nb.planner import query as q
from zeus_nb.planner.lexicon import WORDS, Lexicon, row_noun, spelled_out

_LOOSE = 1.45


@dataclass(frozen=True)
class Excerpt:
    """A stretch of a question."""

    question: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.question[self.start : self.end]

    def to(self, other: Excerpt) -> Excerpt:
        return Excerpt(self.question, min(self.start, other.start), max(self.end, other.end))

    def replaced(self, text: str) -> str:
        return self.question[: self.start] + text + self.question[self.end :]


class Declined(Exception):
    """Its message ends the sentence "The built-in planner..."."""

    def __init__(self, message: str, unknown: Sequence[Excerpt] = (), is_local: bool = False) -> None:
        super().__init__(message)
        self.unknown = unknown
        self.is_local = is_local
        """Another table, or other senses of the words, may well do."""


class Ambiguous(Exception):
    """Some words have several readings, and none is the usual one."""

    def __init__(self, span: Excerpt, wordings: Iterable[str]) -> None:
        self.span = span
        self.choices = tuple(dict.fromkeys(map(span.replaced, wordings)))


class RangeNeeded(Exception):
    """The reading depends on a column's least and greatest value, which the schema does not give exactly."""

    def __init__(self, column: ColumnRole) -> None:
        self.column = column


@dataclass(frozen=True)
class Quantity:
    value: q.Number
    unit: str = ""
    scale: int = 1
    """1,000 if it was written as 5k."""


@dataclass(frozen=True)
class Thing:
    """What a noun names: the rows of a table, or the different values of an id."""

    noun: str
    table: str
    key: q.ColumnRef | None
    """None for rows that have no id."""
    labels: tuple[q.ColumnRef, ...] = ()
    is_rows: bool = False
    """One of it is one row of the base table."""

    is_repeated: bool = False
    """Its rows have no id and share a few names, as sales of pizzas do, so to rank them is to rank the names."""

    @property
    def fields(self) -> tuple[q.ColumnRef, ...]:
        return tuple(dict.fromkeys([*([self.key] if self.key else []), *self.labels]))


@dataclass(frozen=True, eq=False)
class Item:
    """Its kind is one from the vocabulary, or:

    thing (a Thing); column, date, flag or measure (an expression for one row); figure (one for a group); value (a
    Compare); test (a Condition); number or ordinal (a Quantity); text; variable; period (a Named or a Relative).
    """

    kind: str
    value: Any
    span: Excerpt
    lead: frozenset[str] = frozenset()
    """The kinds of the small words just before it, such as `in` and `the`."""

    doubt: float = 0
    """How far its words are from the name of its column."""

    @property
    def is_loose(self) -> bool:
        """Its words only resemble that name."""
        return self.doubt >= _LOOSE

    def after(self, *small: str) -> bool:
        return not self.lead.isdisjoint(small)

    @property
    def is_plural(self) -> bool:
        last = self.span.text.lower().rpartition(" ")[2]
        return singular(last) != last

    @property
    def is_participle(self) -> bool:
        return self.span.text.lower().endswith(("ed", "able", "ing", "born", "built"))

    @property
    def is_rows(self) -> bool:
        return self.kind == "thing" and bool(self.value.is_rows)

    @property
    def is_one_row(self) -> bool:
        """Whether it is a noun that tells every row of the base table from the others."""
        is_own = self.kind == "column" and isinstance(self.value, q.ColumnRef) and not self.value.path
        return self.is_rows or (is_own and self.value.column.unique)

    def but(self, kind: str, value: object, *others: Item | None) -> Item:
        """One item in place of this and the others. It has the small words of the one that came first."""
        parts = sorted((each for each in (self, *others) if each), key=lambda each: each.span.start)
        return Item(kind, value, parts[0].span.to(parts[-1].span), parts[0].lead, self.doubt)

    def led_by(self, *small: str) -> Item:
        return replace(self, lead=self.lead.union(small))


def unplaced(*items: Item, why: str = "", is_local: bool = False) -> Declined:
    named = ", ".join(dict.fromkeys(f"“{item.span.text}”" for item in items))
    return Declined(f"could not place {named}{': ' if why else ''}{why}", is_local=is_local or not why)


@dataclass(eq=False)
class Scope:
    """The data as seen from the table whose rows a question is about, and what was assumed in reading it."""

    lexicon: Lexicon
    table: TableRoles
    ranges: Mapping[ColumnRole, tuple[Any, Any]]
    notes: list[str] = field(default_factory=list)
    named_time: q.ColumnRef | None = None
    """The date that the question names, which takes the place of the main one."""

    def assume(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def fields(self) -> list[q.ColumnRef]:
        """Every column that one path leads to, the nearest first."""
        reached = self.lexicon.paths(self.table.name).items()
        tables = [(paths[0], self.lexicon.tables[table]) for table, paths in reached if len(paths) == 1]
        return [q.ColumnRef(path, column) for path, table in tables for column in table.columns.values()]

    def measure(self, *names: str) -> q.ColumnRef | None:
        """The nearest number that has one of these words in its name, if one is plainly the nearest."""
        for name in names:
            named = [
                each
                for each in self.fields()
                if each.column.is_measure and spelled_out(each.column.name) >= set(name.split())
            ]
            costs = [(len(each.path), len(set(words(each.column.name)) - WORDS["minor"])) for each in named]
            if named and costs.count(min(costs)) == 1:
                return named[costs.index(min(costs))]
        return None

    def time(self, item: Item) -> q.ColumnRef:
        """The main date or year. Raises Declined with the cause if there is none."""
        times = [each for each in self.fields() if each.column.is_time]
        own = [each for each in times if len(each.path) == len(times[0].path)]
        main = [each for each in own if each.column == self.lexicon.tables[each.column.table].main_time]
        if len(main) == 1:
            if any(each.column.role is main[0].column.role and each != main[0] for each in own):
                self.assume(f"dates are by {spoken(main[0].column.name)}")
            return main[0]
        if own:
            raise Ambiguous(item.span, [f"{spoken(each.column.name)} {item.span.text}" for each in own])
        notes = [note for column in self.table.columns.values() for note in column.column.notes if "stays text" in note]
        raise unplaced(
            item, why=" ".join([f"{self.table.name} has no column of dates.", *notes]).rstrip("."), is_local=True
        )

    def calendar(self, unit: str) -> q.ColumnRef | None:
        """The one column of the table that holds the month, the hour... as a number or a name."""
        names = {"weekday": ("weekday", "day")}.get(unit, (unit,))
        columns = self.table.columns.values()
        named = [c for c in columns if c.role is Role.DIMENSION and set(names) & set(words(c.name)[-3:])]
        found = [column for column in columns if column.unit == unit] or named
        return q.ColumnRef((), found[0]) if len(found) == 1 else None

    def range(self, column: ColumnRole) -> tuple[Any, Any]:
        """Its least and greatest value, with dates as days. Raises RangeNeeded."""
        is_estimate = self.lexicon.tables[column.table].schema.sampled or self.lexicon.roles.schema.may_lag
        is_exact = not is_estimate and not column.cast
        if column in self.ranges:
            low, high = self.ranges[column]
        elif is_exact and column.column.high is not None:
            low, high = column.column.low, column.column.high
        else:
            raise RangeNeeded(column)
        if high is None or isinstance(high, str):
            raise Declined(f"found no range of values in {column.name}")
        return (low.date(), high.date()) if isinstance(high, datetime) else (low, high)

    def days_spanned(self, time: q.ColumnRef) -> int:
        low, high = self.range(time.column)
        return (high - low).days if isinstance(high, date) else int(high - low) * 365

    def rows(self, noun: str = "") -> Thing:
        return self.thing(self.table, (), noun or row_noun(self.table))

    def thing(self, table: TableRoles, path: q.Path, noun: str = "") -> Thing:
        key = path[-1].target_column if path else table.schema.id_column
        labels = tuple(q.ColumnRef(path, column) for column in _labels(table))
        names = labels[0].column.column.distinct if len(labels) == 1 else None
        is_repeated = not key and names is not None and 5 * names < (table.schema.rows or 0)
        return Thing(
            noun or table.noun,
            table.name,
            q.ColumnRef(path, table.columns[key]) if key else None,
            labels,
            not path,
            is_repeated,
        )

    def entity(self, entity: Entity, path: q.Path) -> Thing:
        table = self.lexicon.tables[entity.id.table]
        if entity.id.unique and not (entity.name and entity.name.name != table.schema.name_column and path):
            whole = self.thing(table, path, entity.noun)
            return replace(whole, labels=(q.ColumnRef(path, entity.name),)) if entity.name else whole
        labels = (q.ColumnRef(path, entity.name),) if entity.name else ()
        return Thing(entity.noun, table.name, q.ColumnRef(path, entity.id), labels)

    def named(self, noun: str) -> Thing | None:
        """What a noun such as "order" names here, if anything."""
        paths = self.lexicon.paths(self.table.name)
        # An id that repeats says more than the table's name does.
        for sense in sorted(self.lexicon.senses((noun,)), key=lambda each: each.cost - 0.1 * (each.kind == "entity")):
            if sense.kind in ("table", "entity") and sense.table and len(found := paths.get(sense.table, [])) == 1:
                if sense.kind == "entity":
                    return self.entity(sense.value, found[0])
                return self.thing(self.lexicon.tables[sense.table], found[0], sense.value)
        return None

    def count(self, thing: Thing | None = None) -> q.Aggregate:
        thing = thing or self.rows()
        if thing.is_rows:
            return q.Aggregate("count", label=plural(thing.noun))
        return q.Aggregate("distinct", thing.key, label=plural(thing.noun))


def _labels(table: TableRoles) -> list[ColumnRole]:
    """What people would call a row by."""
    texts = {"".join(words(c.name)): c for c in table.columns.values() if c.role in (Role.DIMENSION, Role.ID)}
    person = [
        c for ends in (("firstname", "fname"), ("lastname", "lname")) for n, c in texts.items() if n.endswith(ends)
    ]
    if len(person) == 2:
        return person
    if table.schema.name_column:
        return [table.columns[table.schema.name_column]]
    named = [column for name, column in texts.items() if name.endswith(("name", "title")) and column.unique]
    return named[:1]


Rule = Callable[..., "Item | Sequence[Item] | None"]
_SomeRule = TypeVar("_SomeRule", bound=Rule)
_JOINING = ("and", "or")


def rewrite(items: list[Item], pattern: str, rule: Rule, scope: Scope) -> list[Item]:
    """Puts what `rule(scope, *matched)` gives in place of each run of items that fits the pattern, unless that is None.

    A pattern names a kind for each item, as in "measure|figure compare number?". A run does not cross "and" or "or",
    except before a kind marked &. Conditions may stand before a kind marked ~, and are put after the result.
    """
    slots, start = pattern.split(), 0
    while start < len(items):
        matched, skipped, end = _match(items, start, slots)
        result = rule(scope, *matched) if end else None
        if result is None:
            start += 1
            continue
        made = [result] if isinstance(result, Item) else list(result)
        # A shorter list is looked at again from the same place, so that a rule can take a run of any length.
        is_shorter = len(made) + len(skipped) < end - start
        items = [*items[:start], *made, *(item.led_by("inside") for item in skipped), *items[end:]]
        start += not is_shorter
    return items


def _match(items: Sequence[Item], start: int, slots: Sequence[str]) -> tuple[list[Item | None], list[Item], int]:
    matched: list[Item | None] = []
    skipped: list[Item] = []
    at = start
    for slot in slots:
        kinds, place = slot.strip("&~?").split("|"), at
        while "~" in slot and place < len(items) and items[place].kind in ("test", "during"):
            place += 1
        is_apart = place < len(items) and at > start and "&" not in slot and items[place].after(*_JOINING)
        if place < len(items) and items[place].kind in kinds and not is_apart:
            matched.append(items[place])
            skipped += items[at:place]
            at = place + 1
        elif slot.endswith("?"):
            matched.append(None)
        else:
            return [], [], 0
    return matched, skipped, at


class Rules:
    """Rules in the order in which they are written and applied."""

    def __init__(self) -> None:
        self._rules: list[tuple[str, frozenset[str], Rule]] = []

    def __call__(self, *patterns: str) -> Callable[[_SomeRule], _SomeRule]:
        def add(rule: _SomeRule) -> _SomeRule:
            for pattern in patterns:
                needed = next(slot for slot in pattern.split() if not slot.endswith("?"))
                self._rules.append((pattern, frozenset(needed.strip("&~").split("|")), rule))
            return rule

        return add

    def apply(self, items: list[Item], scope: Scope) -> list[Item]:
        for pattern, needed, rule in self._rules:
            if any(item.kind in needed for item in items):
                items = rewrite(items, pattern, rule, scope)
        return items
