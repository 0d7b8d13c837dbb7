"""What a phrase may mean: a word of the vocabulary, or a table, column, entity or glossary term of the data."""

from __future__ import annotations

import re
import tomllib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from importlib.resources import files
from typing import Any

from snowballstemmer.english_stemmer import EnglishStemmer  # type: ignore[import-untyped]

from zeus_nb.core.names import plural, singular, split, words
from zeus_nb.core.roles import ColumnRole, Entity, Role, Roles, TableRoles, table_noun
from zeus_nb.core.schema import Key
from zeus_nb.planner.query import Path

Phrase = tuple[str, ...]

# What it costs to take a phrase for a name that it does not spell exactly. The cheapest reading of a question wins.
_MINOR, _STEM, _SHORTENED, _SYNONYM, _PART = 0.1, 0.4, 0.6, 0.9, 1.1
_MOST_JOINS, _FEW_TABLES = 3, 50
_DATE_WORDS = frozenset({"date", "time", "timestamp", "datetime", "dt", "ts", "year"})
_CLASSIFIERS = frozenset({"type", "kind", "category", "class", "status", "level", "group", "location", "date"})
_PREPOSITIONS = frozenset({"at", "in", "with", "to", "from", "since", "on"})


def _phrases(text: str) -> list[str]:
    return [phrase.strip() for phrase in re.split(r",\s", text) if phrase.strip()]


def _alternatives(text: str) -> dict[str, list[str]]:
    """For each phrase of each line, the others on its lines."""
    others: dict[str, list[str]] = defaultdict(list)
    for line in map(_phrases, text.splitlines()):
        for phrase in line:
            others[phrase] += [other for other in line if other != phrase]
    return dict(others)


_FILE = tomllib.loads(files("zeus_nb.planner").joinpath("vocabulary.toml").read_text(encoding="utf-8"))
SMALL = {phrase: kind for kind, text in _FILE["small"].items() for phrase in _phrases(text)}
KEYWORDS = {phrase: tuple(key.partition(".")[::2]) for key, text in _FILE["words"].items() for phrase in _phrases(text)}
ADJECTIVES = {
    phrase: (kind, tuple(_phrases(about)))
    for forms, about in _FILE["adjectives"].items()
    for phrase, kind in zip(_phrases(forms), ("superlative", "comparative"), strict=True)
}
WORDS = {
    name: frozenset(_phrases(_FILE["names"][name]))
    for name in (
        "minor",
        "unwanted",
        "from",
        "to",
        "due",
        "events",
        "stocks",
        "happenings",
        "endings",
        "payments",
        "states",
    )
}
NAMED_UNITS, PLAIN_UNITS = (frozenset(_phrases(part)) for part in _FILE["names"]["units"].split("|"))
ALIASES = _alternatives(_FILE["values"]["aliases"])
CODES = {
    " ".join(word for word in place.split() if not word.isupper()).lower(): (kind, re.findall("[A-Z]{2,}", place))
    for kind in ("state", "country")
    for place in _phrases(_FILE["values"][kind])
}
"""For the name of a place: the word that a column of such places has in its name, and the place's codes."""
_SPELLINGS, _SYNONYMS = (_alternatives(_FILE["names"][name]) for name in ("spellings", "synonyms"))
_OPPOSITES = [line.split(": ") for line in _FILE["values"]["opposites"].splitlines()]
_ROW_NOUNS = [(_phrases(nouns), _phrases(signs)) for nouns, signs in _FILE["rows"].items()]
_KNOWN_NOUNS = frozenset(noun for nouns, _ in _ROW_NOUNS for noun in nouns)
_RUN_TOGETHER = re.compile(rf"(?<=[a-z]{{3}})(?<!dis)({'|'.join(sorted(WORDS['endings']))})s?\b")
_KNOWN_PLURALS = frozenset(map(plural, _KNOWN_NOUNS))


@lru_cache(maxsize=16_384)
def stem(word: str) -> str:
    return str(EnglishStemmer().stemWord(word))


def spelled_out(name: str) -> frozenset[str]:
    """The words of a name, each in all its spellings."""
    return frozenset(each for word in words(name) for each in (word, *_SPELLINGS.get(word, ())))


@dataclass(frozen=True)
class Sense:
    """One thing that a phrase may mean. Those in the data are a table, entity, column, metric, value or opposite."""

    kind: str
    value: Any = ""
    cost: float = 0
    table: str | None = None
    column: ColumnRole | None = None


@dataclass(frozen=True)
class _Name:
    sense: Sense
    words: Phrase
    unsaid: tuple[float, ...]
    """What it costs to leave out each word."""


class Lexicon:
    """The names of one schema and glossary, and the keys between its tables."""

    def __init__(self, roles: Roles) -> None:
        self.roles, self.tables = roles, roles.tables
        nouns = set(map(table_noun, self.tables))
        self._plural_nouns = set(map(plural, nouns))
        self._names = [*(name for table in self.tables.values() for name in _names_in(table, nouns)), *_terms(roles)]
        self._by_word: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._by_letters: dict[str, list[Sense]] = defaultdict(list)
        for number, name in enumerate(self._names):
            spelled = split(name.sense.column.name) if name.sense.kind == "column" and name.sense.column else []
            is_own = tuple(map(singular, spelled)) == name.words
            self._by_letters[singular("".join(spelled if is_own else name.words))].append(name.sense)
            for place, word in enumerate(name.words):
                self._by_word[word].append((number, place))
                self._by_word[f"~{stem(word)}"].append((number, place))
        self._whole_names = {name.words for name in self._names if name.sense.cost < _STEM}
        self._paths: dict[str, dict[str, list[Path]]] = {}

    def senses(self, phrase: Phrase) -> list[Sense]:
        """What in the data some words in lower case may name, the likeliest first."""
        single = tuple(map(singular, phrase))
        if phrase[1:2] == ("of",) and single[0] != phrase[0] and phrase[0] in self._plural_nouns:
            return []
        found = list(self._matches(single, is_plural=single[-1] != phrase[-1]))
        found += self._by_letters.get(singular("".join(phrase)), ())
        # "Did bookings change" is not about `booking_changes`.
        plurals = {word for word, one in zip(phrase[:-1], single, strict=False) if word != one}
        found = [
            s
            for s in found
            if not (
                s.kind == "column" and s.column and not s.value and plurals & _KNOWN_PLURALS - {*split(s.column.name)}
            )
        ]
        for length in range(3, len(single[-1])) if phrase[1:] else ():  # Such as `gdpPercap` for "gdp per capita".
            found += _dearer(self._by_letters.get("".join(single[:-1]) + single[-1][:length], ()), _STEM)
        if len(phrase) > 2 and not {phrase[0], phrase[-1]} & SMALL.keys():
            initials = self._by_letters.get("".join(word[0] for word in phrase), ())
            found += _dearer((one for one in initials if one.column and one.column.is_measure), _STEM)
        for synonym in _SYNONYMS.get(" ".join(single), ()):
            if phrase[1:] or " " in synonym:
                found += _dearer(self._matches(tuple(synonym.split())), _SYNONYM)
        found += self._in_table_names(single[0]) if not single[1:] and not found else []
        if any(sense.kind == "table" and sense.cost < _STEM for sense in found):
            found = [
                each
                for each in found
                if each.kind != "column" or each.cost < _MINOR or (each.column and each.column.is_measure)
            ]
        best: dict[Sense, Sense] = {}
        for sense in sorted(found, key=lambda sense: sense.cost):
            best.setdefault(replace(sense, cost=0), sense)
        return list(best.values())

    def _in_table_names(self, word: str) -> list[Sense]:
        """The rows of `pizzaplace` are pizzas, and those of `covid_testing` tests."""
        if len(word) < 4 or word in SMALL or word in KEYWORDS or len(self.tables) > _FEW_TABLES:
            return []
        named = [name for name in self.tables if any(part.startswith(word) for part in split(name))]
        return [Sense("table", word, 1.0, name) for name in named if row_noun(self.tables[name]) == "row"]

    def knows(self, word: str) -> bool:
        return singular(word) in self._by_word

    def corrected(self, word: str) -> str | None:
        """The one name or keyword that a word is a slip of the fingers for."""
        from rapidfuzz import process
        from rapidfuzz.distance import OSA

        near = process.extract(word, self._spellable, scorer=OSA.distance, score_cutoff=1 + (len(word) > 9), limit=5)
        # A short word with another letter in it is usually another word.
        slips = {
            singular(known)
            for known, distance, _ in near
            if known[0] == word[0]
            and distance == near[0][1]
            and word not in (known + "d", known + "r", known + "y", known.removesuffix("d") + "s")
            if sorted(known) == sorted(word)
            or len(known) > 6
            or (len(word) > 4 + (known in KEYWORDS) and len(known) != len(word))
        }
        return slips.pop() if len(slips) == 1 else None

    def paths(self, base: str) -> dict[str, list[Path]]:
        """The shortest ways by keys from a table to each that it reaches, itself included."""
        if base not in self._paths:
            reached: dict[str, list[Path]] = {base: [()]}
            edge = dict(reached)
            for _ in range(_MOST_JOINS):
                further: dict[str, list[Path]] = defaultdict(list)
                for table, paths in edge.items():
                    for key in self._keys[table]:
                        if key.target not in reached:
                            further[key.target] += [(*path, key) for path in paths]
                edge = {table: paths[:4] for table, paths in further.items()}
                reached |= edge
            self._paths[base] = reached
        return self._paths[base]

    @cached_property
    def _keys(self) -> dict[str, list[Key]]:
        keys = defaultdict(list)
        for key in (*self.roles.schema.keys, *_lookups(self.roles)):
            keys[key.table].append(key)
        return keys

    @cached_property
    def _spellable(self) -> list[str]:
        named = [word for word in self._by_word if word.isalpha()]
        synonyms = [each for word in named for each in _SYNONYMS.get(word, ())]
        keywords = [phrase for phrase in (*KEYWORDS, *SMALL, *synonyms) if phrase.isalpha() and len(phrase) > 4]
        return sorted({*named, *(word + "s" for word in named), *keywords, *filter(str.isalpha, self._by_letters)})

    def _matches(self, phrase: Phrase, is_plural: bool = False) -> Iterator[Sense]:
        """The names that have every word of the phrase, in any order."""
        skipped = {word for word in phrase[1:-1] if word in _PREPOSITIONS or word in ("of", "the")}
        inner = range(1, len(phrase) - 1)
        said = [
            self._places(word, is_alone=not phrase[1:])
            for place, word in enumerate(phrase)
            if word not in skipped or place not in inner
        ]
        for number in set(said[0]).intersection(*said[1:]):
            name, hits = self._names[number], [places[number] for places in said]
            places = [place for _, place in hits]
            if len(set(places)) < len(places) or (skipped & _PREPOSITIONS and _PREPOSITIONS.isdisjoint(name.words)):
                continue
            left_out = [cost for place, cost in enumerate(name.unsaid) if place not in places]
            cost = sum(cost for cost, _ in hits) + max(left_out, default=0) + 0.02 * len(left_out)
            if cost < 2.1 and _is_fair(name, phrase, places, is_plural):
                yield replace(name.sense, cost=name.sense.cost + cost + _MINOR * (places != sorted(places)))

    def _shortened(self, word: str) -> list[str]:
        """The words of names that may be short for it: `delinq` for delinquency, `flt` for flight."""
        if word in self._by_word or word in SMALL or word in KEYWORDS or len(word) < 5:
            return []
        starts = [word[:length] for length in range(4, len(word)) if length > 5 or word[length:] in ("er", "or")]
        bare = [each for each in self._vowelless if each[0] == word[0] and re.fullmatch(".*".join(each) + ".?", word)]
        return [*starts, *bare]

    @cached_property
    def _vowelless(self) -> list[str]:
        return [word for word in self._by_word if re.fullmatch("[a-z][b-df-hj-np-tv-xz]{2,4}", word)]

    def _places(self, word: str, is_alone: bool) -> dict[int, tuple[float, int]]:
        """For each name that has the word in some form: the cost of that form, and its place in the name."""
        forms = [(word, 0.0), *((each, 0.02) for each in _SPELLINGS.get(word, ())), (f"~{stem(word)}", _STEM)]
        forms += [(short, _SHORTENED) for short in self._shortened(word)]
        for synonym in _SYNONYMS.get(word, ()) if is_alone or (word,) not in self._whole_names else ():
            forms += [(each, _SYNONYM) for each in (synonym, *_SPELLINGS.get(synonym, ()))]
        places: dict[int, tuple[float, int]] = {}
        for form, cost in forms:
            for number, place in self._by_word.get(form, ()):
                places.setdefault(number, (cost, place))
        return places


def _lookups(roles: Roles) -> Iterator[Key]:
    """A table with one row for each `household_id` or `Region` describes those of any table with the same column."""
    linked = {frozenset((key.table, key.target)) for key in roles.schema.keys}
    small = [table for table in roles.tables.values() if not table.schema.sampled]
    for entity in (each for table in small for each in table.entities if each.id.unique and each.id.role is Role.ID):
        for table in small:
            near = table.columns.get(entity.id.name)
            is_alike = near and not near.unique and not near.target and near.numeric == entity.id.numeric
            if is_alike and frozenset((table.name, entity.id.table)) not in linked:
                yield Key(table=table.name, column=entity.id.name, target=entity.id.table, target_column=entity.id.name)
    for far in (c for table in small for c in table.with_role(Role.DIMENSION) if c.unique and c.has_few_values):
        for table in small:
            near = table.columns.get(far.name)
            is_alike = near and not near.unique and set(near.column.examples) == set(far.column.examples)
            is_listed = len(far.column.examples) == far.column.distinct
            if near and is_alike and is_listed and frozenset((table.name, far.table)) not in linked:
                yield Key(table=table.name, column=near.name, target=far.table, target_column=far.name)


def row_noun(table: TableRoles) -> str:
    """What to call a row: a table called `orders` has orders, but one called `titanic` has just rows."""
    last = (split(table.name) or [""])[-1]
    if table.noun.count(" ") > 1 and singular(last) != last:
        return singular(last)
    return table.noun if singular(last) != last or last in _KNOWN_NOUNS else "row"


def _is_fair(name: _Name, phrase: Phrase, places: Sequence[int], is_plural: bool) -> bool:
    """Rules out near misses: "customers" is not `customer_type`, nor "number of orders" `order_number`."""
    column = name.sense.column
    if name.sense.kind == "table" and name.sense.value and phrase != name.words:
        return False
    if column and column.role is Role.ID and (phrase[:2] == ("number", "of") or "count" in phrase):
        return False
    if (
        column
        and column.role is Role.DIMENSION
        and name.sense.kind == "column"
        and phrase[-1].endswith("ed")
        and phrase[-1] not in name.words
    ):
        return False
    if column and column.column.distinct == 1 and column.is_measure and places != [*range(len(name.words))]:
        return False
    # `paperless_billing` is about being paperless, and not about billing.
    if (
        column
        and column.role is Role.FLAG
        and name.sense.kind == "column"
        and any(cost >= _PART for cost in name.unsaid[: min(places)])
    ):
        return False
    if name.sense.kind == "value" and len(places) < len(name.words) and name.words[0] not in phrase:
        return False
    # What comes after the last word that was said, or before an "of", says what the column is.
    left_out = {
        *name.words[max(places) + 1 :],
        *(name.words[:1] if name.words[1:2] == ("of",) and 0 not in places else ()),
    }
    if is_plural and not (column and column.is_measure) and name.sense.kind != "value" and left_out & _CLASSIFIERS:
        return False
    ends = [place for place, word in enumerate(name.words) if word not in ("name", "code", "id")]
    if column and is_plural and phrase[-1] in _KNOWN_NOUNS and ends and ends[-1] not in places:
        return column.is_measure and name.unsaid[ends[-1]] <= _MINOR
    only_minor = all(name.words[place] in WORDS["minor"] for place in places)
    return not only_minor or len(name.words) - 1 in places or (len(places) == 1 and phrase[0] == "type")


def _dearer(senses: Iterable[Sense], cost: float) -> list[Sense]:
    return [replace(sense, cost=sense.cost + cost) for sense in senses]


def _name(sense: Sense, text: str, own: Phrase = ()) -> _Name:
    name, column = words(text), sense.column
    # The word that says what it is: the last, or in `price_per_room` the last before the preposition.
    end = next((place for place, word in enumerate(name) if place and word in ("per", "since", "in", "at")), len(name))
    head = max((place for place, word in enumerate(name[:end]) if word not in WORDS["minor"]), default=end - 1)

    def unsaid(place: int, word: str) -> float:
        if (word in ("non", "not", "no") and not place) or (sense.kind == "table" and place == len(name) - 1):
            return 9
        if column and column.is_time and word in _DATE_WORDS:
            return 0.2
        if (word in WORDS["minor"] and place != head) or (word in own and place < len(name) - 1):
            return _MINOR
        return _PART + 0.4 * (place == head and sense.kind != "value")

    return _Name(sense, name, tuple(unsaid(*pair) for pair in enumerate(name)))


def _names_in(table: TableRoles, nouns: Collection[str]) -> Iterator[_Name]:
    noun = table_noun(table.name)
    entities = {entity.noun: entity for entity in table.entities}
    # Where `Order ID` repeats in `Orders`, "orders" are its different values and not the rows.
    yield _name(Sense("table", cost=0.5 * (noun != table.noun), table=table.name), noun)
    yield _name(Sense("table", table=table.name), table.noun)
    yield from (
        _name(Sense("table", one.noun, 0, table.name), one.noun)
        for one in table.entities
        if _is_kind_of_row(one, table)
    )
    for word in split(table.name) if " " in noun else ():  # Such as the loans of `loans_full_schema`.
        if singular(word) != word and singular(word) not in {*entities, *nouns, *WORDS["minor"]}:
            yield _name(Sense("table", singular(word), _MINOR, table.name), word)
    if words(table.name) != words(noun):
        yield _name(Sense("table", table=table.name), table.name)
    for entity in entities.values():
        if not entity.id.target and not _is_kind_of_row(entity, table):
            is_elsewhere = entity.noun != noun and entity.noun in nouns
            is_aside = entity.id.unique and entity.noun != noun  # `demographics` may describe only some households.
            yield _name(Sense("entity", entity, 0.3 * is_elsewhere + _MINOR * is_aside, table.name), entity.noun)
    for column in table.columns.values():
        yield from _names_of(column, table, noun)
    # In a large catalog, a guess at what the rows are called would fit too many tables.
    if len(nouns) <= _FEW_TABLES and not any(column.target for column in table.columns.values()):
        yield from _row_nouns(table, noun)


def _is_kind_of_row(entity: Entity, table: TableRoles) -> bool:
    """A `test_id` with two values in a long table of testing says which kind of test each row is."""
    is_own = stem(entity.noun) in map(stem, words(table.name))
    return is_own and entity.id.has_few_values and (table.schema.rows or 0) > 1000


def _names_of(column: ColumnRole, table: TableRoles, noun: str) -> Iterator[_Name]:
    # A key is named after what it refers to, which is the better reading, as it has a name to show.
    is_echo = column.target and words(column.name) == words(table_noun(column.target))
    sense = Sense("column", cost=0.6 if is_echo else 0, table=table.name, column=column)
    yield _name(sense, column.name, words(noun))
    if found := re.search(r"(?:^|_)([fl])name$", column.name.lower()):
        yield _name(sense, "first name" if found[1] == "f" else "last name")
    elif found := re.fullmatch(r"[a-z]{1,4}(name|id|date|type|class)", column.name.lower()):
        yield _name(replace(sense, cost=_PART), found[1])
    if (apart := _RUN_TOGETHER.sub(r" \1", " ".join(split(column.name)))) != " ".join(split(column.name)):
        yield _name(replace(sense, cost=sense.cost + 0.01), apart, words(noun))
    if column == table.main_time and _DATE_WORDS.issuperset(words(column.name)):
        yield from (_name(replace(sense, cost=_SYNONYM), event) for event in WORDS["events"])
    if len(parts := words(column.name)) > 2:
        yield _Name(replace(sense, cost=_SYNONYM), ("".join(part[0] for part in parts),), (9,))
    yield from _values_of(column)


def _values_of(column: ColumnRole) -> Iterator[_Name]:
    """The values of a column with few are matched as names are, so that "travel rarely" finds `Travel_Rarely`."""
    if (
        column.role is Role.DIMENSION
        and column.has_few_values
        and "name" not in words(column.name)
        and (column.column.missing or 0) < 0.9
    ):
        for value in column.column.examples:
            if 2 < len(value) < 40 and value.lower() not in SMALL:
                yield _name(Sense("value", (value,), 0.5, column.table, column), value)
    for flag, opposites in _OPPOSITES if column.role is Role.FLAG else ():
        if stem(flag) in map(stem, words(column.name)):
            yield from (_name(Sense("opposite", "", _STEM, column.table, column), word) for word in _phrases(opposites))


def _row_nouns(table: TableRoles, noun: str) -> Iterator[_Name]:
    """In a table called `titanic` or `df` that has ages, "passengers" are the rows."""
    held = {word for name in table.columns for word in spelled_out(name)}
    counted = {word for entity in table.entities if not entity.id.unique for word in words(entity.noun)}
    counted |= {
        words(c.name)[0] for c in table.columns.values() if len(words(c.name)) == 1 and not (c.unique and c.numeric)
    }
    own = {noun.rpartition(" ")[2], *(entity.noun for entity in table.entities if entity.id.unique)} & _KNOWN_NOUNS
    own |= {word for word in words(table.name) if plural(word) in split(table.name)} & _KNOWN_NOUNS
    dates = table.with_role(Role.TIME)
    event = (
        [word for word in words(table.main_time.name) if word not in _DATE_WORDS] if table.main_time and dates else []
    )
    if (
        len(event) == 1
        and event[0] in ("arrival", "departure", "admission", "signup", "registration", "submission")
        and not own
    ):
        yield _name(Sense("table", event[0], 1.0, table.name), event[0])
    people = [each for each in table.entities if each.noun in _ROW_NOUNS[0][0] and not each.id.unique]
    for entity in people[:1]:
        yield from (_name(Sense("entity", entity, 1.0, table.name), each) for each in ("person", "individual"))
    # On a sheet of sales, an `id` that repeats is that of the order.
    if (
        sale := next((c for c in table.with_role(Role.ID) if words(c.name) == ("id",) and not c.unique), None)
    ) and "price" in held:
        yield _name(Sense("entity", Entity(noun="order", id=sale), 1.0, table.name), "order")
    if dates and not (
        own
        or dates[0].unique
        or any(len(words(c.name)) == 1 or c == table.main_amount for c in table.with_role(Role.AMOUNT))
    ):
        yield from (_name(Sense("table", each, 1.0, table.name), each) for each in sorted(WORDS["happenings"] - held))
    for nouns, signs in _ROW_NOUNS if counted.isdisjoint({"order", "invoice", "transaction"}) else ():
        if own.isdisjoint(nouns) if own else held.isdisjoint(signs) or not counted.isdisjoint(nouns):
            continue
        for each in nouns if not own or nouns[0] != "person" else ("person", "individual"):
            yield _name(Sense("table", each, 1.0, table.name), each)


def _terms(roles: Roles) -> Iterator[_Name]:
    """A term of the glossary outranks a column of the same name."""
    for metric in roles.metrics:
        table = metric.tables[0]
        if metric.column:
            column = roles.tables[table].columns[metric.column]
            yield _name(Sense("column", metric.name, -0.05, table, column), metric.name)
        else:
            yield _Name(Sense("metric", metric, -0.3, table), name := words(metric.name), (9,) * len(name))
    known = {metric.name for metric in roles.metrics}
    for term in roles.glossary.terms:
        if term.name not in known and (name := words(term.name)):
            yield _Name(Sense("prose", term.name, -0.3), name, (9,) * len(name))


@lru_cache(maxsize=8)
def lexicon_of(roles: Roles) -> Lexicon:
    return Lexicon(roles)
