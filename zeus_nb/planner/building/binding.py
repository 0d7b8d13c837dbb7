"""Ties each mention to one table or column, by how near it lies to the tables that the question is about."""

from collections import defaultdict
from collections.abc import Sequence

from zeus_nb.core.names import words
from zeus_nb.planner.building.directions import agrees, side
from zeus_nb.planner.english import DIRECTIONS, Role
from zeus_nb.planner.naming.attributes import singular, spoken
from zeus_nb.planner.naming.lexicon import Lexicon, Sense
from zeus_nb.planner.naming.routes import least, role
from zeus_nb.planner.outcomes import Tie, unplaced
from zeus_nb.planner.parsing.clauses import Clause, Each, Figure, Mention, Noun, Rank, Sort, Test, Total, mention_of

# Part of a name costs 1 or 2, so it beats a whole name in the next table.
_STEP = 3
_OTHER_TABLE = 4
_UNCONNECTED = 100
_MOST_READINGS = 6


class Binding:
    """Raises Declined where no sense fits, and Tie where several fit as well."""

    def __init__(self, lexicon: Lexicon, clauses: Sequence[Clause]) -> None:
        self._lexicon, self._routes, self._clauses = lexicon, lexicon.routes, clauses
        self._named = {clause: table for clause in clauses if (table := _table_of(clause))}
        mentions = {clause: mention for clause in clauses if (mention := mention_of(clause))}
        columns = [mention for mention in mentions.values() if not mention.is_table]
        homes = [{sense.home for sense in column.senses} for column in columns if not column.by_value]
        certain = [table for tables in homes if len(tables) == 1 for table in tables]
        self.tables = list(dict.fromkeys([*self._named.values(), *certain])) or self._covering(columns)
        """The tables that the question is about."""
        self.senses: dict[Clause, Sense] = {}
        for clause, mention in mentions.items():
            self.senses[clause] = Sense(self._named[clause]) if mention.is_table else self._bind(clause, mention)

    def _covering(self, columns: list[Mention]) -> list[str]:
        """With no table named, those from which the columns are nearest. Of a key's two ends, the one pointed to."""
        loosenesses = [{s.home: s.loose for s in sorted(column.senses, key=lambda s: -s.loose)} for column in columns]

        def cost(start: str) -> int:
            steps = self._routes.steps(start).items()
            each = ([_STEP * n + loose[table] for table, n in steps if table in loose] for loose in loosenesses)
            return sum(min(costs, default=_UNCONNECTED) for costs in each)

        stated = dict.fromkeys(sense.home for column in columns if not column.by_value for sense in column.senses)
        best = least({table: cost(table) for table in stated})
        pointing = {
            a.table for column in columns for a in column.attributes if a.target != a.table and a.target in best
        }
        return [table for table in best if table not in pointing] or best

    def _bind(self, clause: Clause, mention: Mention) -> Sense:
        near = self._near(clause)
        senses = [sense for sense in mention.senses if agrees(clause, sense.column.words, whole=False)]
        if mention.implied:
            senses = [sense for sense in senses if self._describes(sense, [near] if near else self.tables)]
        if mention.by_value:
            senses = [sense for sense in senses if self._is_at_hand(sense, clause)]
        if not senses:
            raise unplaced(mention.span, why="no column of the tables in the question fits")
        if all(sense.column.is_dated for sense in senses):
            senses = self._of_events(senses)
        is_value = isinstance(clause, Test) and mention.by_value and not clause.is_period
        kinds = self._holders(senses, clause, near) if isinstance(clause, Test) and is_value else [senses]
        best = [sense for kind in kinds for sense in self._nearest(kind, mention, near)]
        if len(best) > 1:
            rivals = best[:_MOST_READINGS]
            raise Tie(mention.span, (_wording(sense, mention, rivals) for sense in rivals))
        return best[0]

    def _near(self, clause: Clause) -> str | None:
        """The table that the clause stands next to: the next one for what is asked for, else the last one."""
        if clause in self._named:
            return self._named[clause]
        place = self._clauses.index(clause)
        before = [other for other in self._clauses[:place] if other in self._named]
        after = [other for other in self._clauses[place:] if other in self._named]
        resumes = Role.AND in clause.lead and clause.lead & {Role.BE, Role.HAVE, Role.WHICH}
        if isinstance(clause, Noun | Total):
            ranked = sorted(after + before, key=lambda other: isinstance(other.target, Figure))
        else:
            before = [other for other in before if not isinstance(other, Each)]
            ranked = (before if resumes or isinstance(clause, Sort | Each) else before[::-1]) + after
        return self._named[ranked[0]] if ranked else None

    def _describes(self, sense: Sense, tables: list[str]) -> bool:
        """The oldest order is not that of the oldest customer."""
        return any(
            self._lexicon.is_one_to_one(path) for table in tables for path in self._routes.paths(table, sense.table)
        )

    def _is_at_hand(self, sense: Sense, clause: Clause) -> bool:
        """A bare value is only looked for where the question points. A customer is not "in" their agent's city."""
        for start in self.tables:
            paths = self._routes.paths(start, sense.table)
            roles = [word for path in paths for key in path for word in role(key)]
            if paths and (len(paths) > 1 or not roles or (clause.lead & DIRECTIONS and side(roles))):
                return True
        return False

    def _of_events(self, senses: list[Sense]) -> list[Sense]:
        """A date is that of the orders and not of their customers, whichever is named last."""
        dated = {sense.table for sense in senses}.intersection(self.tables)
        above = {table for start in dated for table, steps in self._routes.steps(start).items() if steps}
        return [sense for sense in senses if sense.table not in above] or senses

    def _holders(self, senses: list[Sense], test: Test, near: str | None) -> list[list[Sense]]:
        """The columns that hold a value, with those for the same thing together: each lot is one reading."""
        senses = [sense for sense in senses if near and self._routes.paths(near, sense.table)] or senses
        own = () if test.names or not near else self._lexicon.labels(near)
        taken = [sense.attribute for clause, sense in self.senses.items() if isinstance(clause, Test)]
        for unlikely in (own, () if Role.OR in test.lead else taken):
            senses = [sense for sense in senses if sense.column not in unlikely] or senses
        kinds: dict[object, list[Sense]] = defaultdict(list)
        for sense in senses:
            is_name = sense.column in self._lexicon.labels(sense.table) and not test.names
            kinds[sense if is_name else sense.column.words[-1:]].append(sense)
        return list(kinds.values())

    def _nearest(self, senses: list[Sense], mention: Mention, near: str | None) -> list[Sense]:
        distances, typed = self._distances(near), mention.span.text.lower()
        nearest = least({s: (distances[s.home] + s.loose, spoken(s.column.name) != typed) for s in senses})
        best = list({(sense.attribute, sense.via, sense.unit): sense for sense in nearest}.values())
        # A key and the id that it points to are the same thing.
        pointed = {sense.column.target for sense in best if sense.column.target != sense.table}
        return [sense for sense in best if not (sense.table in pointed and sense.column.identifies)] or best

    def _distances(self, near: str | None) -> dict[str, int]:
        distances: dict[str, int] = defaultdict(lambda: _UNCONNECTED)
        for start in self.tables:
            for table, steps in self._routes.steps(start).items():
                distances[table] = min(distances[table], _STEP * steps + _OTHER_TABLE * (start != near))
        return distances


def _table_of(clause: Clause) -> str | None:
    beside = clause.table if isinstance(clause, Test) else clause.of if isinstance(clause, Rank) else None
    mention = next((found for found in (mention_of(clause), beside) if found and found.is_table), None)
    if not mention:
        return None
    tables = dict.fromkeys(sense.table for sense in mention.senses)
    if len(tables) > 1:
        raise Tie(mention.span, map(spoken, tables))
    return next(iter(tables))


def _wording(sense: Sense, mention: Mention, rivals: list[Sense]) -> str:
    """Words that would mean this sense and none of the others."""
    name = sense.column.spoken
    if sense.unit and not mention.by_value:
        name = f"{name.removesuffix(' date').removesuffix(' at')} {mention.span.text.lower()}"
    if len({other.table for other in rivals}) > 1 and not set(words(sense.table)) <= set(words(name)):
        name = f"{singular(spoken(sense.table))} {name}"
    if mention.implied:
        return f"{mention.span.text} {name}"
    return f"{name} {mention.span.text}" if mention.by_value else name
