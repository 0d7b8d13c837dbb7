"""Reads what a question ranks and sorts by: "top 5", "the second highest", "in descending order"."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from zeus_nb.core.names import spoken
from zeus_nb.core.roles import Role
from zeus_nb.planner import query as q
from zeus_nb.planner.conditions import is_present
from zeus_nb.planner.figures import adds_up
from zeus_nb.planner.items import Ambiguous, Declined, Item, unplaced
from zeus_nb.planner.lexicon import WORDS, spelled_out
from zeus_nb.planner.nouns import GROUPING, main_amount, role
from zeus_nb.planner.phrases import describe
from zeus_nb.planner.request import NOUNS, Request, keys_of
from zeus_nb.planner.times import is_time

_USUAL_TOP = 10
_PLACINGS = frozenset({"rank", "ranking", "position", "place"})


@dataclass(frozen=True, kw_only=True)
class Ranking:
    word: Item
    key: Item | None
    """The measure, figure or date to rank by, if the question names one."""
    descending: bool = True
    count: int = 1
    is_counted: bool = False
    """The question says how many."""
    ties: bool = False
    skip: int = 0

    def of_rows(self, query: q.Query, within: tuple[q.Expression, ...]) -> q.Query:
        if self.word.kind == "limit":
            return replace(query, limit=self.count)
        if not self.key:
            raise unplaced(self.word, why="say what they are to be ranked by", is_local=True)
        top = self._top(self.key.value, within)
        order = query.order or ((*map(q.Order, within), top.order) if within else ())
        return replace(query, where=(*query.where, is_present(self.key.value)), order=order).then(top)

    def of_groups(self, query: q.Query, key: q.Expression, within: tuple[q.Expression, ...]) -> q.Query:
        """A group with no name or no figure is never ranked."""
        if not query.groups or self.word.kind == "limit":
            raise unplaced(self.word, why="say which things are to be ranked")
        ranked = [each for each in query.groups if each not in within]
        unnamed = [
            is_present(each)
            for each in ranked[:1]
            if any(f.column.column.missing != 0 or f.path for f in q.fields_in(each))
        ]
        is_count = isinstance(key, q.Aggregate) and key.function in ("count", "distinct")
        is_whole = (
            isinstance(key, q.Aggregate)
            and not key.where
            and all(f.column.column.missing == 0 for f in q.fields_in(key))
        )
        tests = unnamed if is_count or (is_whole and not within and self.descending) else [*unnamed, is_present(key)]
        return query.then(*([q.Keep(q.all_of(tests))] if tests else []), self._top(key, within))

    def is_filter(self, ask: Request, subjects: Sequence[Item], groups: Sequence[Item], share: object) -> bool:
        """In "monthly sales for the top 3 products" the ranking only chooses the rows."""
        is_over_time = any(is_time(item.value) for item in groups) and self.word.after("for", "of")
        return (
            bool(subjects)
            and self.is_counted
            and (is_over_time or (bool(share) and not groups and self.word.lead - {"the"} != set()))
        )

    def as_condition(self, ask: Request, subjects: Sequence[Item], key: q.Expression) -> q.Among:
        first = keys_of(subjects[0])[:1]
        query = self.of_groups(ask.query(columns=first, figures=(key,)), key, ())
        end = "top" if self.descending else "bottom"
        return q.Among(first, query, f"for the {end} {self.count} {subjects[0].span.text} by {describe(key)}")

    def usual_figure(self, ask: Request, named: Sequence[Item]) -> q.Expression:
        """Top customers are so by the main amount, and the largest department by its rows."""
        if self.word.kind == "commonest":
            # Where each row is an hour or a day, the rows say nothing of how busy it was.
            time = ask.scope.table.main_time
            is_slots = time.unique and time.column.type == "DATE" if time else bool(ask.scope.calendar("hour"))
            if is_slots and any(is_time(item.value) for item in named):
                raise unplaced(self.word, why="say what they are to be ranked by")
            return ask.scope.count()
        amount = main_amount(ask.scope, self.word)
        written = self.word.span.text.lower()
        if self.word.value in ("best", "worst") and not amount:
            measures = ask.scope.table.measures[:4]
            if not measures:
                raise unplaced(self.word, why="say what they are to be ranked by", is_local=True)
            whole = replace(named[0].span, start=0, end=len(named[0].span.question.rstrip("?. ")))
            raise Ambiguous(whole, [f"{whole.text} by {spoken(each.name)}" for each in measures])
        is_size = written in ("top", "bottom", "largest", "biggest", "smallest")
        if not amount and (not is_size or ask.scope.table.with_role(Role.AMOUNT)):
            raise unplaced(self.word, why="say what they are to be ranked by", is_local=True)
        return q.Aggregate("sum", amount) if amount else ask.scope.count()

    def _top(self, key: q.Expression, within: tuple[q.Expression, ...]) -> q.Top:
        # With no LIMIT, nothing would warn of a tie within a group, so all that tie are kept.
        ties = self.ties or (bool(within) and self.count == 1)
        return q.Top(q.Order(key, self.descending), self.count, within, ties, self.skip)


def read_ranking(ask: Request) -> Ranking | None:
    words = ask.all("extreme", "commonest")
    if not words:
        return _first_few(ask)
    ends = [item for item in words if item.value not in ("top", "bottom")] or words
    word = ends[-1]
    is_several = len({(item.value, getattr(_key(ask, item), "value", None)) for item in ends}) > 1
    if is_several and (ask.nouns or ask.all("number") or any(item.value not in ("high", "low") for item in ends)):
        raise unplaced(*ends, why="ask for one ranking at a time")
    key = _key(ask, word)
    if word.after("please") and not ask.beside(word, 1):
        raise unplaced(word)
    if (
        key
        and key.after("implied")
        and any(item.after("new") or (item.after("stated") and item is not key) for item in ask.items)
    ):
        raise unplaced(word, why="a figure over a ranking takes separate questions")
    numbers = [item for item in ask.all("number") if not item.value.unit]
    if not numbers and _are_plain_figures(ask, ends):
        return None
    ask.drop([*words, *numbers[:1]])
    _settle_who(ask)
    skip = 0
    if (before := ask.beside(word, -1)) and before.kind == "ordinal":
        ask.drop([before])
        skip = _whole(before) - 1
    key = key or _usual_key(ask, word)
    ranking = Ranking(
        word=words[0] if words[0].kind == word.kind else word, key=key, descending=_is_descending(word, key), skip=skip
    )
    if numbers:
        return replace(ranking, count=_whole(numbers[0]), is_counted=True)
    named = [item for item in ask.nouns if item is not key]
    subject = next(
        (item for item in named if item.kind == "thing" and ask.place(item) < ask.place(word)), next(iter(named), None)
    )
    if (
        skip
        or not subject
        or not subject.is_plural
        or (subject.after("which") and subject.after("of", "the") and "of the" in subject.span.question)
    ):
        return ranking
    is_open = ask.place(subject) > ask.place(words[0])
    return replace(ranking, count=_USUAL_TOP) if is_open else replace(ranking, ties=True)


def _first_few(ask: Request) -> Ranking | None:
    """ "The first 10 rows", or just "5 planes"."""
    if not (number := ask.has("number")):
        return None
    before, after = ask.beside(number, -1), ask.beside(number, 1)
    if not (before.kind == "limit" if before else after and after.kind == "thing"):
        return None
    ask.drop(filter(None, [before, number]))
    return Ranking(word=replace(number, kind="limit"), key=None, count=_whole(number), is_counted=True)


def _whole(number: Item) -> int:
    if not isinstance(number.value.value, int) or not 0 < number.value.value <= 1000:
        raise unplaced(number)
    return number.value.value


def _key(ask: Request, word: Item) -> Item | None:
    """What comes just after the superlative, or else after "by", or else the only measure."""
    if word.kind == "commonest":
        for item in ask.all("measure")[:1] if not ask.nouns or all(each.is_rows for each in ask.nouns) else ():
            ask.put(item, item.but("column", item.value))
        return None
    measured = ask.all("figure", "measure")
    following = ask.said[ask.place(word) + 1 :]
    near = next((item for item in following if item.kind not in ("number", "share", "growth", "test", "during")), None)
    is_near = near is not None and near.kind in ("figure", "measure", "date") and near in ask.items
    if (
        near
        and near.kind == "date"
        and (word.value not in ("high", "low") or near.is_plural or (measured and not near.after("implied")))
    ):
        is_near = False
    marked = [item for item in measured if item.after("by") and ask.place(item) > ask.place(word)]
    if is_near and near and near.after("implied") and marked and marked[0].value != near.value:
        is_same = near.value in q.fields_in(marked[0].value) or isinstance(near.value, q.Elapsed)
        if not is_same and (near.kind == "date" or not adds_up(near.value)):
            raise unplaced(word, why=f"it is sorted by {describe(near.value)}, and not by {marked[0].span.text}")
        ask.drop([near])
        return marked[0]
    if is_near and near and not (near.is_plural and marked and not near.lead):
        return near
    return marked[0] if marked else measured[0] if len({item.value for item in measured}) == 1 else None


def _are_plain_figures(ask: Request, words: Sequence[Item]) -> bool:
    """With nothing to rank, "the highest price" is the maximum."""
    if any(word.span.text.lower() in ("more", "less", "fewer") for word in words):
        return False
    keys = [_key(ask, word) for word in words]
    named = [item for item in ask.nouns if item not in keys]
    named = [
        item
        for item in named
        if not (item.is_rows and item.after("of", "for", "in", "among") and ask.place(item) > ask.place(words[0]))
    ]
    is_apart = words[0].after("and")
    is_implied = any(key and key.after("implied") for key in keys)
    if (is_implied and (not ask.groups or ask.all("figure"))) or any(
        item not in keys for item in ask.all("measure") if not item.after(*GROUPING, "and")
    ):
        return False
    if (
        (named and not is_apart)
        or ask.all("who", "growth", "share", "ordinal")
        or any(item.after("every") for item in ask.groups)
    ):
        return False
    if any(
        not key
        or (key.kind == "figure" and not isinstance(key.value, q.Aggregate))
        or word.value not in ("high", "low", "best", "worst")
        for word, key in zip(words, keys, strict=True)
    ):
        return False
    for word, key in zip(words, keys, strict=True):
        assert key
        function = "max" if _is_descending(word, key) else "min"
        if key.kind == "figure":
            per = [item for item in ask.groups if item.after("per")]
            if not per:
                return False
            ask.drop(per[:1])
            figure = q.Aggregate(function, key.value, keys_of(per[0])[0], label=per[0].span.text)
        elif isinstance(key.value, q.Formula) and not key.value.metric.row:
            raise unplaced(word, why=f"{key.span.text} is a figure for a group, so say which things are to be ranked")
        else:
            figure = q.Aggregate(function, key.value)
        ask.put(key, replace(word.but("figure", figure, key), lead=word.lead - set(GROUPING)))
        ask.drop([word])
    return True


def _settle_who(ask: Request) -> None:
    if not (who := ask.has("who")):
        return
    if any(not item.after("implied") for item in ask.nouns):
        ask.drop([who])
        return
    people = [
        entity
        for entity in ask.scope.table.entities
        if entity.name and not entity.id.unique and entity.noun != "product"
    ]
    thing = (
        ask.scope.rows() if ask.scope.rows().labels else ask.scope.entity(people[0], ()) if len(people) == 1 else None
    )
    if thing:
        ask.put(who, who.but("thing", thing).led_by("which"))


def _usual_key(ask: Request, word: Item) -> Item | None:
    """The largest order is the one with the largest amount."""
    is_of_rows = bool(ask.nouns) and all(item.is_rows for item in ask.nouns)
    if (
        word.kind != "extreme"
        or not is_of_rows
        or ask.all("figure", "measure")
        or not (amount := main_amount(ask.scope, word))
    ):
        return None
    ask.add(key := Item("measure", amount, word.span, frozenset({"implied"})))
    return key


def _is_descending(word: Item, key: Item | None) -> bool:
    name = {each for field in q.fields_in(key.value if key else ()) for each in spelled_out(field.column.name)}
    if key and role(key) and name & _PLACINGS and word.span.text.lower() in ("highest", "lowest"):
        raise Ambiguous(word.span, ["smallest", "largest"])
    is_reversed = (word.value in ("best", "worst") and bool(name & WORDS["unwanted"])) or (
        word.value in ("top", "bottom") and bool(name & _PLACINGS)
    )
    return (word.value in ("high", "top", "best")) != is_reversed


@dataclass(frozen=True)
class Sorting:
    keys: tuple[Item, ...]
    direction: str
    """up, down, abc, or empty if it is not said."""

    @property
    def is_alphabetical(self) -> bool:
        return self.direction == "abc"

    def orders(
        self, usual: Sequence[q.Expression], chosen: Sequence[q.Expression] | None = None
    ) -> tuple[q.Order, ...]:
        keys = (
            [keys_of(item)[-1] if item.kind == "thing" else item.value for item in self.keys]
            if chosen is None
            else chosen
        )
        if not (keys or usual):
            raise Declined("found nothing to sort by")
        return tuple(
            q.Order(key, self.direction == "down" or (not self.direction and q.is_figure(key))) for key in keys or usual
        )


def read_sorting(ask: Request) -> Sorting | None:
    words = ask.all("sort", "direction")
    listed = [item for item in ask.nouns[:1] if item.is_rows and item.after("list")]
    if not words and not (
        listed and any(item.after("by") for item in ask.all(*NOUNS, "measure")) and not ask.all("figure", "extreme")
    ):
        return None
    ask.drop(words)
    directions = {item.value for item in words if item.kind == "direction"}
    if {"up", "down"} <= directions:
        raise unplaced(*words, why="it sorts in one direction at a time")
    is_rank = any(item.value == "rank" for item in words)
    direction = "down" if "down" in directions or (is_rank and not directions) else min(directions, default="")
    sortable = ask.all(*NOUNS, "measure", "figure")
    keys: list[Item] = []
    for item in (each for each in sortable if not words or ask.place(each) > ask.place(words[0])):
        before = ask.beside(item, -1)
        is_after_word = before is not None and before in words
        is_named = (
            is_after_word
            and before is not None
            and (item.after("of") or before.span.text.lower().endswith((" by", " of")))
        )
        if is_named or item.after("by") or (keys and item.after("and") and before is keys[-1]):
            keys.append(item)
    if (
        not keys
        and words
        and words[0].kind == "direction"
        and (before := ask.beside(words[0], -1))
        and before.after("by")
        and before.kind in ("measure", "figure")
    ):
        keys = [before]
    if (
        not keys
        and words
        and (after := ask.beside(words[-1], 1))
        and not after.lead
        and after in sortable
        and words[-1].kind == "direction"
    ):
        keys = [after]
    if is_rank and any(item.kind in ("measure", "figure") for item in sortable):
        keys = [item for item in keys if item.kind in ("measure", "figure")]
    return Sorting(tuple(item for item in keys if not item.is_rows), direction)
