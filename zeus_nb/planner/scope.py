"""Ties each mention to one table or column, by how near it lies to the tables that the question is about."""

from collections.abc import Sequence
from dataclasses import replace

from zeus_nb.planner.attributes import Attribute, spoken
from zeus_nb.planner.clauses import Clause, Each, Figure, Mention, Noun, Rank, Sort, Test, Total, mention_of
from zeus_nb.planner.english import ENDS, STARTS, Role
from zeus_nb.planner.lexicon import Lexicon, Sense
from zeus_nb.planner.outcomes import Span, Tie, unplaced
from zeus_nb.planner.query import Field, Path
from zeus_nb.planner.routes import role
from zeus_nb.sources.embedded.names import words

_STEP = 3
_OTHER_TABLE = 4
_UNCONNECTED = 100


class Scope:
    def __init__(self, lexicon: Lexicon, clauses: Sequence[Clause]) -> None:
        self.lexicon, self.routes, self.clauses = lexicon, lexicon.routes, list(clauses)
        self._named = {clause: table for clause in clauses if (table := _table_of(clause))}
        columns = [m for clause in clauses if (m := mention_of(clause)) and not m.is_table]
        certain = [_home(m.senses[0]) for m in columns if not m.by_value and len(set(map(_home, m.senses))) == 1]
        self.tables = list(dict.fromkeys([*self._named.values(), *certain])) or self._covering(columns)
        """The tables that the question is about."""
        self._bound: dict[Clause, Sense] = {}
        for clause in clauses:
            if mention := mention_of(clause):
                self._bound[clause] = Sense(self._named[clause]) if mention.is_table else self._bind(clause, mention)

    def __getitem__(self, clause: Clause) -> Sense:
        return self._bound[clause]

    def restate(self, old: Clause, new: Clause, sense: Sense | None = None) -> None:
        """Put a clause that says outright what another implied in its place."""
        self._bound[new] = sense or self._bound[old]
        self.clauses[self.clauses.index(old)] = new

    def home(self, clause: Clause) -> str:
        """The table that a query must reach to have the clause's column."""
        return _home(self[clause])

    def reaches(self, start: str, end: str) -> bool:
        return bool(self.routes.paths(start, end))

    def hub(self, tables: Sequence[str], span: Span) -> str:
        """The one table whose rows link all of these."""
        hubs = self.routes.hubs(set(tables))
        if len(hubs) != 1:
            names = " and ".join(dict.fromkeys(tables))
            raise unplaced(span, why=f"{'several tables link' if hubs else 'no key links'} {names}")
        return hubs[0]

    def path(self, start: str, clause: Clause, sense: Sense | None = None) -> Path:
        sense = sense or self[clause]
        span = mention.span if (mention := mention_of(clause)) else clause.span
        paths = self.routes.paths(start, sense.table, sense.via)
        own = sense.attribute.words if sense.attribute else ()
        paths = [path for path in paths if _heads(clause, [*own, *(word for key in path for word in role(key))])]
        if not paths:
            raise unplaced(span, why=f"no key leads there from {start}")
        if len(paths) > 1:
            keys = [next(key for key in reversed(path) if not all(key in other for other in paths)) for path in paths]
            raise Tie(span, (f"{' '.join(role(key)) or spoken(key.table)} {span.text}" for key in keys))
        return paths[0]

    def back(self, hub: str, table: str, about: Clause) -> Path:
        """The path from related rows back to their table."""
        noun = next((clause for clause, sense in self._bound.items() if sense == Sense(table)), about)
        return self.path(hub, Noun(span=noun.span, target=mention_of(noun) or Mention(noun.span, ())), Sense(table))

    def is_used(self, table: str, noun: Clause) -> bool:
        """Whether a clause other than this noun has a column of the table, a key to it, or one reached from it."""
        others = [sense for clause, sense in self._bound.items() if clause is not noun]
        keyed = any(sense.attribute and sense.attribute.target == table for sense in others)
        return keyed or any(self.reaches(table, sense.table) for sense in others)

    def field(self, start: str, clause: Clause) -> Field:
        sense = self[clause]
        assert sense.attribute
        return replace(self.along(self.path(start, clause), sense.attribute), unit=sense.unit)

    def along(self, path: Path, attribute: Attribute) -> Field:
        """The field at the end of a path. An id is read from the key itself, which keeps ids that its table lacks."""
        if path and path[-1].target_column == attribute.name:
            return self.key_field(path)
        return Field(path, attribute)

    def key_field(self, path: Path) -> Field:
        return Field(path[:-1], self.lexicon.attributes[path[-1].table][path[-1].column])

    def is_one_to_one(self, path: Path) -> bool:
        return all(self.lexicon.attributes[key.table][key.column].unique for key in path)

    def _covering(self, mentions: list[Mention]) -> list[str]:
        """With no table named: those from which all the columns are nearest. Of a key's two ends, the one it names."""
        stated = dict.fromkeys(_home(sense) for mention in mentions if not mention.by_value for sense in mention.senses)
        costs = {
            table: sum(min(self._distance(table, sense) for sense in mention.senses) for mention in mentions)
            for table in stated
        }
        best = [table for table, cost in costs.items() if cost == min(costs.values())]
        keys = {(s.table, s.attribute.target) for mention in mentions for s in mention.senses if s.attribute}
        return [table for table in best if not any((table, other) in keys for other in best if other != table)] or best

    def _distance(self, start: str, sense: Sense) -> int:
        paths = self.routes.paths(start, _home(sense))
        return _STEP * len(paths[0]) + sense.loose if paths else _UNCONNECTED + sense.loose

    def _near(self, clause: Clause) -> str | None:
        """The table that the clause stands next to: the next one for what is asked for, else the last one."""
        if clause in self._named:
            return self._named[clause]
        place = self.clauses.index(clause)
        before = [self._named[c] for c in self.clauses[:place] if c in self._named and not isinstance(c, Each)]
        after = [self._named[c] for c in self.clauses[place:] if c in self._named]
        if isinstance(clause, Noun | Total):
            counted = [self._named[c] for c in self._named if isinstance(c.target, Figure)]
            return next(iter(sorted(after + before, key=counted.__contains__)), None)
        resumes = Role.AND in clause.lead and clause.lead & {Role.BE, Role.HAVE, Role.WHICH}
        if resumes or isinstance(clause, Sort | Each):
            return next(iter(before + after), None)
        return next(iter(before[::-1] + after), None)

    def _cost(self, sense: Sense, near: str | None) -> int:
        starts = [(0 if table == near else _OTHER_TABLE, table) for table in self.tables]
        return min((extra + self._distance(table, sense) for extra, table in starts), default=_UNCONNECTED)

    def _bind(self, clause: Clause, mention: Mention) -> Sense:
        near = self._near(clause)
        senses = [s for s in mention.senses if s.attribute and _heads(clause, s.attribute.words, partly=True)]
        if mention.implied:
            starts = [near] if near else self.tables
            senses = [
                s
                for s in senses
                if any(map(self.is_one_to_one, (p for t in starts for p in self.routes.paths(t, s.table))))
            ]
        if mention.by_value:
            senses = [sense for sense in senses if self._is_at_hand(sense, clause)]
        if not senses:
            raise unplaced(mention.span, why="no column of the tables in the question fits")
        if all(sense.attribute and sense.attribute.is_dated for sense in senses):
            senses = self._of_events(senses)
        is_value = mention.by_value and isinstance(clause, Test) and not clause.is_period
        best = self._holders(senses, clause, near) if is_value else self._nearest(senses, mention, near)
        if len(best) > 1:
            raise Tie(mention.span, (self._wording(sense, mention) for sense in best))
        return best[0]

    def _is_at_hand(self, sense: Sense, clause: Clause) -> bool:
        """A bare value is only looked for where the question points. A customer is not "in" their agent's city."""
        directed = bool(clause.lead & {Role.FROM, Role.TO, Role.LEAVE, Role.ARRIVE})
        for start in self.tables:
            paths = self.routes.paths(start, sense.table)
            roles = [word for path in paths for key in path for word in role(key)]
            if paths and (len(paths) > 1 or not roles or (directed and _side(roles))):
                return True
        return False

    def _of_events(self, senses: list[Sense]) -> list[Sense]:
        """A date is that of the orders and not of their customers, whichever is named last."""
        dated = {sense.table for sense in senses if sense.table in self.tables}
        return [
            s for s in senses if not any(table != s.table and self.reaches(table, s.table) for table in dated)
        ] or senses

    def _nearest(self, senses: list[Sense], mention: Mention, near: str | None) -> list[Sense]:
        def cost(sense: Sense) -> tuple[int, bool]:
            assert sense.attribute
            return self._cost(sense, near), spoken(sense.attribute.name) != mention.span.text.lower()

        least = min(map(cost, senses))
        best = list({(s.attribute, s.via, s.unit): s for s in senses if cost(s) == least}.values())
        # A key and the id that it points to are the same thing.
        pointed = {
            sense.attribute.target for sense in best if sense.attribute and sense.attribute.target != sense.table
        }
        return [s for s in best if not (s.table in pointed and s.attribute and s.attribute.identifies)] or best

    def _holders(self, senses: list[Sense], clause: Clause, near: str | None) -> list[Sense]:
        """Every column that holds a value is a reading, but for one that is taken, or is a farther one's namesake."""
        assert isinstance(clause, Test)
        own = () if clause.names or not near else self.lexicon.labels(near)
        taken = [s.attribute for c, s in self._bound.items() if isinstance(c, Test)]
        for unlikely in (own, () if Role.OR in clause.lead else taken):
            senses = [sense for sense in senses if sense.attribute not in unlikely] or senses
        kinds: dict[object, list[Sense]] = {}
        for sense in senses:
            assert sense.attribute
            is_name = sense.attribute in self.lexicon.labels(sense.table) and not clause.names
            kinds.setdefault(sense if is_name else sense.attribute.words[-1:], []).append(sense)
        mention = mention_of(clause)
        assert mention
        return [sense for kind in kinds.values() for sense in self._nearest(kind, mention, near)]

    def _wording(self, sense: Sense, mention: Mention) -> str:
        assert sense.attribute
        name = sense.attribute.spoken
        if sense.unit and not mention.by_value:
            name = f"{name.removesuffix(' date').removesuffix(' at')} {sense.unit}".replace("isodow", "weekday")
        if len({other.table for other in mention.senses}) > 1 and not set(words(sense.table)) <= set(words(name)):
            name = f"{spoken(sense.table)} {name}"
        return f"{name} {mention.span.text}" if mention.by_value else name


def _home(sense: Sense) -> str:
    return sense.via.table if sense.via else sense.table


def _table_of(clause: Clause) -> str | None:
    """The table that a clause names, if it names one."""
    beside = clause.table if isinstance(clause, Test) else clause.of if isinstance(clause, Rank) else None
    mention = next((found for found in (mention_of(clause), beside) if found and found.is_table), None)
    if not mention:
        return None
    tables = dict.fromkeys(sense.table for sense in mention.senses)
    if len(tables) > 1:
        raise Tie(mention.span, map(spoken, tables))
    return next(iter(tables))


def _side(names: Sequence[str]) -> Role | None:
    """Which end of a journey these words of a column's name stand for."""
    for side, known in ((Role.FROM, STARTS), (Role.TO, ENDS)):
        if any(
            name == word or (len(name) == 3 and len(word) > 6 and word.startswith(name))
            for name in names
            for word in known
        ):
            return side
    return None


def _heads(clause: Clause, names: Sequence[str], partly: bool = False) -> bool:
    """Whether a column goes with the "from" or "to" before it. "Leaving" and "arriving" need one that does."""
    if not isinstance(clause, Test) or isinstance(clause.target, Figure):
        return True
    moving = Role.FROM if Role.LEAVE in clause.lead else Role.TO if Role.ARRIVE in clause.lead else None
    wanted = next((side for side in (Role.FROM, Role.TO) if side in clause.lead), moving)
    side = _side(names)
    return wanted is None or side is wanted or (side is None and (partly or not moving))
