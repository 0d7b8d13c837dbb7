"""The phrases that name a schema's tables and columns."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from zeus_nb.core.glossary import Glossary
from zeus_nb.core.names import words
from zeus_nb.core.schema import Key, Schema, TableSchema
from zeus_nb.planner.english import (
    COUNTING,
    FLAGGING,
    HOUSEKEEPING,
    MEASURED_IN,
    PARTICIPLES,
    SPELLINGS,
    TIMING,
    VOCABULARY,
)
from zeus_nb.planner.naming.attributes import Attribute, Kind, attribute
from zeus_nb.planner.naming.formulas import defined
from zeus_nb.planner.naming.routes import Routes, role
from zeus_nb.planner.query import Path

UNITS = ("year", "quarter", "month", "week", "day", "hour")
_WEEKDAY = ("weekday", "day of week", "day of the week")
_PERSON = (("firstname", "lastname"), ("fname", "lname"), ("forename", "surname"), ("givenname", "familyname"))
_LONGEST_NAME = 8


@dataclass(frozen=True)
class Sense:
    """One thing that a phrase may mean: a table, or a column of it."""

    table: str
    attribute: Attribute | None = None
    loose: int = 0
    """0 for its whole name, and more for a part of it."""
    via: Key | None = None
    unit: str | None = None
    beside: tuple[Attribute, ...] = ()
    """Shown with it: the last name with the first, or the name with an id."""

    @property
    def column(self) -> Attribute:
        assert self.attribute, "the sense is a table"
        return self.attribute

    @property
    def home(self) -> str:
        """The table that a query must reach to have it."""
        return self.via.table if self.via else self.table


@dataclass
class Entry:
    senses: list[Sense] = field(default_factory=list)
    prose: bool = False
    """The glossary defines it, in words that only a model can follow."""


class Lexicon:
    """A phrase is filed as its singular words run together, so `zip code`, `ZipCodes` and `zipcode` are the same."""

    def __init__(self, schema: Schema, glossary: Glossary) -> None:
        self.schema, self.glossary, self.routes = schema, glossary, Routes(schema)
        self.tables = {table.name: table for table in schema.tables}
        self.attributes = {
            table.name: {column.name: attribute(schema, table, column) for column in table.columns}
            for table in schema.tables
        }
        terms = {term.name: defined(term, self.attributes) for term in glossary.terms}
        for found in (found for each in terms.values() for found in each if not found.formula):
            self.attributes[found.table][found.name] = found
        self._entries: dict[str, Entry] = defaultdict(Entry)
        for table in schema.tables:
            self._add_table(table)
        for key in schema.keys:
            self._add_role(key)
        for name, meanings in terms.items():
            self._define(name, meanings)
        self._keys = sorted(self._entries)

    def senses(self, phrase: str) -> list[Sense]:
        return self._entries.get(_key(phrase), Entry()).senses

    def longest(self, typed: Sequence[str]) -> tuple[int, Entry]:
        """The most words from the start that are a name, spelled out or as the schema abbreviates it."""
        best = 0, Entry()
        stems = {"": False}
        for length, word in enumerate(typed[:_LONGEST_NAME], 1):
            stems = {
                stem + form: guessed or guess
                for stem, guessed in stems.items()
                for form, guess in _forms(word)
                if self._begins_a_key(stem + form)
            }
            found = [(guessed, stem) for stem, guessed in stems.items() if stem in self._entries]
            plain = [stem for guessed, stem in found if not guessed]
            if keys := plain or [stem for _, stem in found if length > 1 or _may_abbreviate(stem, word)]:
                entries = [self._entries[key] for key in keys]
                best = length, Entry([s for entry in entries for s in entry.senses], any(e.prose for e in entries))
        return best

    def is_verb(self, word: str) -> bool:
        """Whether the word says only what a table's members do, as "drives" does of drivers."""
        stem = re.sub(r"(e?s|ed|ing|e)$", "", word.lower())
        return any(sense.attribute is None for ending in ("er", "or") for sense in self.senses(stem + ending))

    def named(self, table: str, *names: str) -> Attribute | None:
        """The table's column that has these words for its name."""
        return next(
            (found for found in self.attributes[table].values() if "".join(found.words) == "".join(names)), None
        )

    def labels(self, table: str) -> tuple[Attribute, ...]:
        """The columns that people would call a row by."""
        columns, own = self.attributes[table], words(table)
        bare = {"".join(_unprefixed(found.words, own)): found for found in columns.values() if found.kind is Kind.TEXT}
        for first, last in _PERSON:
            if first in bare and last in bare:
                return bare[first], bare[last]
        if (name := self.tables[table].name_column) in columns:
            return (columns[name],)
        # `dname` names a department.
        short = (found for key, found in bare.items() if key.endswith("name") and _shortens(key[:-4], "".join(own)))
        return tuple(short)[:1]

    def is_one_to_one(self, path: Path) -> bool:
        return all(self.attributes[key.table][key.column].unique for key in path)

    def _begins_a_key(self, stem: str) -> bool:
        place = bisect_left(self._keys, stem)
        return place < len(self._keys) and self._keys[place].startswith(stem)

    def _add(self, phrase: Sequence[str], sense: Sense) -> None:
        if phrase:
            self._entries["".join(phrase)].senses.append(sense)

    def _define(self, term: str, meanings: list[Attribute]) -> None:
        """A term replaces the schema's own senses. Prose about a table or a column only describes it."""
        if meanings or not any(sense.loose == 0 for sense in self.senses(term)):
            self._entries[_key(term)] = Entry([Sense(found.table, found) for found in meanings], prose=not meanings)

    def _add_table(self, table: TableSchema) -> None:
        own = words(table.name)
        self._add(own, Sense(table.name))
        for phrase, loose in _table_phrases(own):
            self._add(phrase, Sense(table.name, loose=loose))
        for row in ("row", "record", "entry"):
            self._add((*own, row), Sense(table.name))
            if len(self.tables) == 1:
                self._add((row,), Sense(table.name, loose=2))
        for column in self.attributes[table.name].values():
            for phrase, sense in self._column_phrases(column, own):
                self._add(phrase, sense)
                self._add((*own, *phrase), replace(sense, loose=max(sense.loose - 1, 0)))
        if labels := self.labels(table.name):
            for phrase in (("name",), (*own, "name"), ("fullname",), ("title",), (*own, "title")):
                if not self.named(table.name, phrase[-1]):
                    self._add(phrase, Sense(table.name, labels[0], beside=labels[1:]))
        if labels[1:]:
            self._add(("first", "and", "last", "name"), Sense(table.name, labels[0], beside=labels[1:]))

    def _column_phrases(self, column: Attribute, own: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Sense]]:
        whole, part = Sense(column.table, column), Sense(column.table, column, loose=2)
        yield column.words, whole
        name = words(re.sub(r"\(.*\)", "", column.name))
        while name != (rest := _unprefixed(name, own)):
            yield name, whole
            name = rest
        if not name:
            return
        yield name, whole
        if column.kind is Kind.FLAG:  # Part of its name could say the opposite, as in `non_smoker`.
            yield tuple(word for word in name if word not in FLAGGING), whole
            return
        yield from ((phrase, part) for phrase in _shorter_names(name))
        if column.is_count and (things := tuple(word for word in name if word not in COUNTING | {"of"})):
            yield things, part
        if column.is_dated:
            yield from _time_phrases(column, name)
        if len(name) > 1 and name[-1] in ("id", "no", "name") and not self.schema.key(column.table, column.name):
            label = self.named(column.table, *name[:-1], "name") if name[-1] != "name" else None
            is_row = column.name == self.tables[column.table].id_column
            thing = Sense(column.table) if is_row else replace(part, beside=(label,) if label else ())
            yield name[:-1], replace(thing, loose=2 if name[-1] == "name" else 1)
        if column.name == self.tables[column.table].id_column:
            yield ("id",), replace(part, loose=1)

    def _add_role(self, key: Key) -> None:
        """`home team` is the key `home_team_id`, and `home team city` is a column of the row that it points to."""
        column = self.attributes.get(key.table, {}).get(key.column)
        if not column or key.target not in self.tables or not (said := role(key)):
            return
        for name in {said, (*said, *words(key.target))}:
            self._add(name, Sense(key.table, column))
            for far in self.attributes[key.target].values():
                for own in {far.words, words(far.spoken)}:
                    self._add((*name, *own), Sense(key.target, far, loose=1, via=key))


def _unprefixed(name: tuple[str, ...], table: tuple[str, ...]) -> tuple[str, ...]:
    """`order_total` and `ord_total` in `orders` are "the total"."""
    prefixed = len(name) > 1 and len(name[0]) > 2 and any(_shortens(name[0], word) for word in table)
    return name[1:] if prefixed else name


def _shortens(short: str, word: str) -> bool:
    """Whether it is the start of the word, with or without the vowels."""
    return word.startswith(short) or _consonants(word).startswith(short)


def _consonants(word: str) -> str:
    return word[:1] + re.sub("[aeiou]", "", word[1:])


def _table_phrases(name: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], int]]:
    """`dim_product` holds products, `order_lines` lines, and `orders` what was ordered."""
    plain = tuple(word for word in name if word not in HOUSEKEEPING and not word.isdigit())
    if plain != name:
        yield plain, 1
    if not {"in", "of", "has", "to"} & set(plain):
        yield from (
            (phrase, 2) for phrase in (*(plain[start:] for start in range(1, len(plain))), *_participles(plain))
        )


def _shorter_names(name: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """`net_weight_kg` gives "net weight" and "weight"; `date_of_birth`, "birth date"; `author`, "authored by"."""
    if "per" in name:
        return
    if len(name) > 1 and name[-1] in MEASURED_IN:
        name = name[: -2 if name[-2] == "in" else -1]
        yield name
    if len(name) > 1 and name[-1] == "code" and name[-2] in ("type", "status", "role", "category"):
        name = name[:-1]
        yield name
    if "of" in name:
        place = name.index("of")
        name = (*name[place + 1 :], *name[:place])
        yield name
    yield from (name[start:] for start in range(1, len(name)) if name[start] not in COUNTING)
    if len(name) == 1 and name[0].endswith(("er", "or")):
        yield from ((f"{stem}ed", "by") for stem in (name[0], name[0][:-2]))


def _time_phrases(column: Attribute, name: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Sense]]:
    """`hire_date` gives "hired", "hire year" and "year"."""
    event = tuple(word for word in words(column.spoken) if word not in TIMING)
    sense = Sense(column.table, column, loose=2)
    if name != ("month",):
        yield from ((phrase, sense) for phrase in _participles(event))
    if column.kind is Kind.TIME:
        yield ("date",), sense
        for phrase, unit in (*zip(UNITS, UNITS, strict=True), *((phrase, "isodow") for phrase in _WEEKDAY)):
            yield words(phrase), replace(sense, unit=unit)
            yield (*event, *words(phrase)), replace(sense, unit=unit)


def _participles(name: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if name:
        *start, last = name
        regular = [last] if last.endswith(("ed", "lt")) else [last.removesuffix("e") + "ed", last + last[-1] + "ed"]
        yield from ((*start, form) for form in ([PARTICIPLES[last]] if last in PARTICIPLES else regular))


def _key(phrase: str) -> str:
    return "".join(words(phrase))


def _forms(word: str) -> Iterator[tuple[str, bool]]:
    """How a name might spell the word, and whether that is a guess."""
    if not (stem := _key(word)):
        return
    for form in dict.fromkeys((stem, stem.removesuffix("s") or stem, word.lower(), *SPELLINGS.get(stem, ()))):
        yield form, False
    if stem.isalpha() and stem not in VOCABULARY:
        consonants = _consonants(stem)
        shortened = [stem[:length] for length in range(3, min(6, len(stem) - 2))]
        squeezed = [stem[0] + letter + consonants[-1] for letter in consonants[1:-1]] if len(stem) > 5 else []
        yield from ((form, True) for form in (*shortened, *squeezed))


def _may_abbreviate(key: str, word: str) -> bool:
    """On its own, `desc` may be "description"; but `state` is not "statement", nor `par` "Paris"."""
    return word.islower() and len(key) < 5 and key[-1] not in "aeiou"
