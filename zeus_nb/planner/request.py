"""A question's items, sorted into what it filters by, groups by, measures and names, whatever their order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from itertools import product
from typing import Any, cast

from zeus_nb.core.names import plural
from zeus_nb.core.roles import Role
from zeus_nb.planner import query as q
from zeus_nb.planner.conditions import is_present, negated
from zeus_nb.planner.figures import adds_up, usual_figure
from zeus_nb.planner.items import Declined, Item, Scope, unplaced
from zeus_nb.planner.nouns import GROUPING, role
from zeus_nb.planner.periods import Named, Relative
from zeus_nb.planner.phrases import describe, value_label
from zeus_nb.planner.times import During, condition_of

NOUNS = ("thing", "column", "date")


@dataclass(frozen=True, kw_only=True)
class ChartPlan(q.Node):
    """A ChartSpec by expressions, as the names of the result's columns are not known yet."""

    kind: str | None = None
    x: q.Expression | None = None
    y: tuple[q.Expression, ...] = ()
    color: q.Expression | None = None
    facet: q.Expression | None = None
    stack: bool = False


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """A question for `why` or, with no measure, for `profile`."""

    table: str | None
    measure: str = ""
    period: str | None = None
    against: str | None = None
    by: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class QueryPlan:
    query: q.Query
    analysis: Analysis | None = None
    """With one, the query only holds its conditions."""
    chart: ChartPlan = ChartPlan()
    key: q.Expression | None = None
    """The figure that the question is chiefly about."""
    noun: str = ""
    """What one row of the result is, if not just a group."""
    notes: tuple[str, ...] = field(default=(), compare=False)
    """What was assumed."""


def keys_of(item: Item) -> tuple[q.Expression, ...]:
    """What to group by for a noun: an id with its name, or a column. A timestamp stands for its day."""
    if item.kind == "thing":
        fields: tuple[q.Expression, ...] = item.value.fields
        return fields
    is_moment = role(item) is Role.TIME and "DATE" not in (item.value.column.column.type, item.value.column.cast)
    return (q.Bucket(item.value, "day") if is_moment else item.value,)


class Request:
    """Whatever uses an item takes it out. A question is answered only if none is left."""

    def __init__(self, items: Sequence[Item], scope: Scope) -> None:
        self.scope, self.said = scope, _with_shared_marks(items)
        self.items = list(self.said)
        self.where: list[q.Condition] = []
        self.table = scope.table.name

    def all(self, *kinds: str) -> list[Item]:
        return [item for item in self.items if item.kind in kinds]

    def has(self, kind: str, *values: str) -> Item | None:
        return next((item for item in self.all(kind) if not values or item.value in values), None)

    def take(self, kind: str, *values: str) -> Item | None:
        """The first of a kind. All that are the same word are taken out."""
        found = self.has(kind, *values)
        self.drop(item for item in self.all(kind) if found and item.value == found.value)
        return found

    def take_all(self, *kinds: str) -> list[Item]:
        found = self.all(*kinds)
        self.drop(found)
        return found

    def drop(self, items: Iterable[Item]) -> None:
        gone = list(items)
        self.items = [item for item in self.items if item not in gone]

    def put(self, old: Item, new: Item) -> Item:
        """One item in place of another."""
        self.items = [new if item is old else item for item in self.items]
        self.said = [new if item is old else item for item in self.said]
        return new

    def add(self, item: Item) -> None:
        self.items.append(item)
        self.said.append(item)

    def place(self, item: Item) -> int:
        return self.said.index(item)

    def beside(self, item: Item, step: int) -> Item | None:
        place = self.place(item) + step
        return self.said[place] if 0 <= place < len(self.said) else None

    @property
    def groups(self) -> list[Item]:
        return [item for item in self.all(*NOUNS) if item.after(*GROUPING)]

    @property
    def nouns(self) -> list[Item]:
        return [item for item in self.all(*NOUNS) if not item.after(*GROUPING)]

    def query(self, **parts: object) -> q.Query:
        return replace(q.Query(table=self.table, where=tuple(self.where)), **parts)  # type: ignore[arg-type]

    def finish(self) -> None:
        if self.items:
            raise unplaced(*self.items)

    def condition(self, item: Item) -> q.Condition:
        condition: q.Condition = condition_of(self.scope, item) if item.kind == "during" else item.value
        return condition

    def owner(self, test: Item) -> Item | None:
        """The noun that a condition is said of: the nearest before it, or the one that it stands before."""
        following = self.beside(test, 1)
        if following and following.kind == "thing" and not following.lead - {"new"}:
            return following
        for item in reversed(self.said[: self.place(test)]):
            if item.kind in NOUNS and not item.after("implied"):
                return item
            if item.after("counted") and isinstance(item.value, q.Aggregate):
                return item
        return next(iter(self.groups), None) if q.is_figure(test.value) else None


def _with_shared_marks(items: Sequence[Item]) -> list[Item]:
    """In "by region and year" the mark is on both."""
    shared: list[Item] = []
    for item in items:
        before = shared[-1] if shared else None
        marks = before.lead.intersection(GROUPING) - {"every"} if before and before.kind in (*NOUNS, "measure") else ()
        is_listed = item.lead - {"own", "kind", "flag", "the"} == {"and"}
        if marks and is_listed and item.kind == "test" and item.after("flag") and isinstance(item.value, q.Compare):
            shared.append(item.but("column", item.value.left).led_by(*marks))
        elif (marks and is_listed and item.kind in NOUNS) or (marks and is_listed and _is_category(item, before)):
            shared.append(item.led_by(*marks))
        elif item.kind == "test" and item.after("each") and isinstance(getattr(item.value, "left", None), q.ColumnRef):
            # "In each of France and Spain" both chooses the rows and groups them.
            shared += [
                replace(item.but("column", item.value.left), lead=frozenset({"each"})),
                replace(item, lead=item.lead - {"each", "several"}),
            ]
        elif item.kind == "measure" and item.after("each", "which") and role(item) and item.value.column.has_few_values:
            shared.append(item.but("column", item.value))
        else:
            shared.append(item)
    return shared


def _is_category(item: Item, before: Item | None) -> bool:
    return item.kind == "measure" and before is not None and (before.kind == "measure" or not adds_up(item.value))


def counted_key(item: Item) -> q.Expression | None:
    """What a noun, or a count of it, is told apart by. None for the rows themselves."""
    if item.kind == "figure":
        key: q.Expression | None = item.value.of
        return key
    if item.kind == "thing":
        return None if item.is_rows else item.value.key
    return None if role(item) and item.value.column.unique and not item.value.path else keys_of(item)[0]


def read_sides(ask: Request) -> list[tuple[str, q.Condition]]:
    """The things that are compared, as in "men vs women" or "2020 against 2019", each with its label."""
    cues = ask.all("versus", "contrast", "difference", "ratio", "more", "compare", "than")
    rest = ask.take("rest")
    tests = [item for item in ask.all("test") if not q.is_figure(item.value)]
    if rest and tests:
        ask.drop([tests[-1]])
        return [(value_label(tests[-1].value), tests[-1].value), ("the rest", negated(tests[-1].value))]
    for first in tests:
        rivals = [test for test in tests if _subject(test.value) == _subject(first.value)]
        values = [value for test in rivals for value in _split(test.value)]
        is_opposite = len(rivals) == 2 and negated(rivals[0].value) == rivals[1].value
        is_listed = first.after("several") and bool(ask.all("trend", "chart") or (not ask.groups and _is_level(ask)))
        if len(values) > 1 and (is_opposite or is_listed or (cues and all(map(_is_choice, values)))):
            ask.drop(rivals)
            return [(value_label(each), each) for each in values]
    # "Do smokers tip more?" and "smokers vs non" compare them with the others.
    is_open = ask.has("more") and not ask.has("than") and not ask.groups and ask.said[0].after("do", "is")
    if tests and cues and (is_open or (len(tests) == 1 and tests[0].after("flag") and ask.items[-1].kind == "not")):
        ask.drop([tests[0], *ask.all("not")[-1:]])
        return [(value_label(each), each) for each in (tests[0].value, negated(tests[0].value))]
    return []


def _is_level(ask: Request) -> bool:
    """An average "for men and women" is one for each."""
    return any(
        not item.after("counted") and "avg" in str(getattr(item.value, "function", "")) for item in ask.all("figure")
    )


def _subject(condition: q.Condition) -> object:
    inner = condition.condition if isinstance(condition, q.Not) else condition
    return inner.left if isinstance(inner, q.Compare) else tuple(dict.fromkeys(q.fields_in(inner)))


def _split(condition: q.Condition) -> list[q.Condition]:
    if isinstance(condition, q.Compare) and condition.operator == "=":
        return [replace(condition, values=(value,)) for value in condition.values]
    return [condition]


def _is_choice(condition: q.Condition) -> bool:
    return isinstance(condition, q.Compare) and condition.operator in ("=", "<", ">", "<=", ">=")


def as_group(ask: Request, sides: Sequence[tuple[str, q.Condition]], item: Item) -> None:
    """Groups the rows by which side they are on."""
    conditions = [condition for _, condition in sides]
    first = conditions[0]
    is_values = all(isinstance(each, q.Compare) and each.operator == "=" and not each.label for each in conditions)
    if is_values and isinstance(first, q.Compare):
        values = tuple(value for each in conditions if isinstance(each, q.Compare) for value in each.values)
        ask.where.append(replace(first, values=values))
        group: q.Expression = first.left
    else:
        if negated(first) != conditions[-1]:
            ask.where.append(q.all_of(conditions, "or"))
        group = q.Cases(tuple(sides))
    if not any(group in keys_of(each) for each in ask.all(*NOUNS)):
        ask.add(Item("column", group, item.span, frozenset({"by", "side"})))


def compared_periods(ask: Request) -> list[Item]:
    """Two or more periods of one kind, each whole, that the question names apart."""
    whole = [item for item in ask.all("during") if item.value.bound == "in" and not item.value.negated]
    for first in whole:
        alike = [item for item in whole if item.value.periods[0].unit == first.value.periods[0].unit]
        if len({item.value for item in alike}) > 1:
            return [ask.put(item, _beside_others(item, alike)) for item in alike]
    return []


def _beside_others(item: Item, alike: Sequence[Item]) -> Item:
    """In "Q1 and Q2 2020" both are of 2020, and beside "this year", "last year" is the one before."""
    period, others = item.value.periods[0], [each.value.periods[0] for each in alike]
    if isinstance(period, Named):
        period = period.completed(next((each for each in others if getattr(each, "year", None)), period))
    elif period.which == "last" and any(isinstance(each, Relative) and each.which == "this" for each in others):
        period = replace(period, which="previous")
    time = next((each.value.time for each in alike if each.value.time), None)
    return replace(item, value=During("in", (period,), time))


def read_conditions(ask: Request) -> list[q.Condition]:
    """Puts the conditions on rows into `ask.where`, and gives those on each group's figures."""
    absent = _absence(ask)
    periods = compared_periods(ask)
    if periods and not periods[-1].after("and", "or"):
        raise unplaced(*periods, why="no one row is in both, and it is not clear how they go together")
    if periods and not _on_several_rows(ask, periods):
        ask.drop(periods)
        ask.where.append(q.all_of([ask.condition(item) for item in periods], "or"))
    items = ask.take_all("test", "during")
    of_groups = [(item, test) for item in items if item.kind == "test" and (test := _of_group(ask, item))]
    of_rows = [item for item in items if not any(item is each for each, _ in of_groups)]
    ask.where += _joined(ask, of_rows)
    if any(item.after("or") for item, _ in of_groups) or (of_groups and any(item.after("or") for item in of_rows)):
        raise Declined('cannot join a test of rows and a test of totals with "or"')
    has_average = any(isinstance(node, q.Scalar) for item in of_rows for node in q.walk(item.value))
    if has_average and (items[1:] or ask.where[1:] or ask.groups):
        raise Declined("cannot tell which rows the average is to be taken over: ask for it first")
    having = [kept for item, test in of_groups if (kept := _having(ask, item, test))]
    ask.where += absent
    return having


def _joined(ask: Request, items: Sequence[Item]) -> list[q.Condition]:
    """All must hold, but for those joined by "or"."""
    runs: list[list[q.Condition]] = []
    for item in items:
        _check_universal(ask, item)
        if item.after("or") and runs:
            runs[-1].append(ask.condition(item))
        elif not _on_several_rows(ask, [item]):
            runs.append([ask.condition(item)])
    if any(run[1:] for run in runs) and any(item.after("and") for item in items[1:]):
        raise Declined('cannot tell how "and" and "or" are to be bracketed')
    conditions = list(dict.fromkeys(q.all_of(run, "or") for run in runs))
    _check_possible(conditions)
    chosen = [each.left for each in conditions if isinstance(each, q.Compare) and each.operator == "="]
    if len(set(chosen)) < len(chosen):
        raise Declined("found two values for one column, which would have to be on several rows: ask for each")
    return conditions


def _check_possible(conditions: Sequence[q.Condition]) -> None:
    """No row is both before 2003 and after it, so the question is about several."""
    parts = [
        part
        for each in conditions
        for part in (each.conditions if isinstance(each, q.Junction) and each.word == "and" else [each])
    ]
    bounds = [
        each
        for each in parts
        if isinstance(each, q.Compare) and each.values and isinstance(each.values[0], int | Decimal | date)
    ]
    for low, high in product(bounds, repeat=2):
        if low.left != high.left or low.operator[0] + high.operator[0] != "><":
            continue
        if low.values > high.values or (low.values == high.values and low.operator + high.operator != ">=<="):
            raise Declined(f"found that no one row is both {describe(low)} and {describe(high)}: ask for each")


def _subject_key(ask: Request) -> tuple[Item, q.Expression] | None:
    """The noun that is listed or counted, if one of it has several rows."""
    first = next((item for item in ask.said if item.kind in NOUNS or item.after("counted")), None)
    things = [item for item in ask.said if item.kind == "thing" and not item.after(*GROUPING)]
    if first and first.kind == "column" and things and things[0].after("of", "for") and not things[0].is_rows:
        first = things[0]
    if not first or first.after(*GROUPING) or (first.kind == "figure" and not isinstance(first.value, q.Aggregate)):
        return None
    return (first, key) if (key := counted_key(first)) else None


def _check_universal(ask: Request, item: Item) -> None:
    if (
        item.after("and")
        and any(each.after("both") and not each.after("several") for each in ask.said)
        and _subject_key(ask)
    ):
        raise Declined('reads "both" only of two values of one column')
    if item.after("only") and item.after("has", "verb", "with") and _subject_key(ask):
        raise Declined('does not read "only" about related rows')


def _on_several_rows(ask: Request, items: Sequence[Item]) -> bool:
    """ "Customers who bought in both 2019 and 2020" have a row in each. Without "both" it may mean either."""
    subject, first = _subject_key(ask), items[0]
    is_several = first.after("several") if len(items) == 1 else items[-1].after("and")
    if not subject or not is_several or isinstance(first.value, q.Not):
        return False
    conditions = [each for item in items for each in _split(ask.condition(item))]
    if first.after("both"):
        ask.drop(items)
        ask.where += [_among(ask, subject[1], [each], f"that have rows {describe(each)}") for each in conditions]
        return True
    is_related = any(each.after("has", "with", "verb", "that") for each in ask.said[1 : ask.place(first) + 1])
    if is_related and (subject[0].kind != "figure" or first.after("has", "verb")) and not ask.all("extreme"):
        raise Declined("cannot tell whether one row or several rows must meet that: say “both” or “or”")
    return False


def _among(ask: Request, key: q.Expression, where: Sequence[q.Condition], label: str) -> q.Among:
    return q.Among((key,), q.Query(table=ask.table, columns=(key,), where=(is_present(key), *where)), label)


def _absence(ask: Request) -> list[q.Condition]:
    """ "Customers who never bought chairs" have no such row, which is more than having some other row."""
    subject = _subject_key(ask)
    word = ask.has("not")
    if not word and subject:
        denied = (i for i in ask.all("test", "during") if isinstance(ask.condition(i), q.Not))
        word = next((item for item in denied if _is_of_related_rows(ask, item, *subject)), None)
    if not word:
        return []
    later = ask.said[ask.place(word) + 1 :]
    inner = [item for item in later if item.kind in ("test", "during") and item in ask.items]
    if not subject:
        if word.value != "never" or not inner or inner[0] is not later[0]:
            return []
        ask.drop([word])
        ask.put(inner[0], inner[0].but("test", negated(ask.condition(inner[0]))))
        return []
    things = [item for item in later if item.kind == "thing" and not item.after(*GROUPING)]
    where = [ask.condition(item) for item in inner] + ([] if word.kind == "not" else [negated(ask.condition(word))])
    is_from_elsewhere = any(each.path for each in q.fields_in(subject[1]))
    if not is_from_elsewhere and any(each.column.target for each in q.fields_in(subject[1])):
        raise unplaced(word)
    if not (things or where or word.value == "never") or not (where or is_from_elsewhere):
        raise unplaced(word, why=f"{ask.table} has rows only for those that have some")
    if any(q.is_figure(each) for each in where) or any(item.after("and", "or") for item in inner):
        raise unplaced(word, why="it is not clear how much of the question it denies")
    ask.drop([word, *inner, *things])
    ask.said = [item for item in ask.said if item not in things]
    label = " ".join([f"that have any {plural(ask.scope.rows().noun)}", *map(describe, where)])
    known = [is_present(subject[1])] if subject[0].kind == "column" else []
    return [q.Not(_among(ask, subject[1], where, label)), *known]


def _is_of_related_rows(ask: Request, item: Item, subject: Item, key: q.Expression) -> bool:
    path = q.fields_in(key)[0].path
    condition = ask.condition(item)
    fields = q.fields_in(condition)
    if (
        key in fields
        or isinstance(negated(condition), q.Among)
        or getattr(negated(condition), "operator", "") == "missing"
    ):
        return False
    if path and all(each.path[: len(path)] == path for each in fields) and subject.kind != "column":
        return False
    following = ask.beside(item, 1)
    is_about_rows = bool(following and following.is_rows) and not item.after("has", "with", "do")
    owner = ask.owner(item)
    if (
        is_about_rows
        or ask.all("extreme", "commonest")
        or (owner is not subject and not item.after("and", "has", "with", "do"))
    ):
        return False
    if subject.kind == "column" and not item.after("has", "do", "verb"):
        raise unplaced(item, why="it may be about some or all of their rows")
    return item.after("has", "do", "verb", "with", "and")


def _of_group(ask: Request, item: Item) -> q.Condition | None:
    """ "States with profit below 0" are judged by their totals, not by any one of their rows."""
    if q.is_figure(item.value):
        test: q.Condition = item.value
        return test
    match item.value:
        case q.Compare(left, "<" | "<=" | ">" | ">=" | "between") if all(
            f.column.is_measure for f in q.fields_in(item.value)
        ):
            owner = ask.owner(item)
        case _:
            return None
    key = counted_key(owner) if owner else None
    if owner and owner.is_rows and owner.value.is_repeated and owner is ask.said[0] and adds_up(left):
        raise unplaced(
            item, why=f"it may be about each row, or about the total for each {describe(owner.value.labels[0])}"
        )
    if not owner or not key or (owner.after(*GROUPING) and not (owner.kind == "thing" and item.after("with"))):
        return None
    path = q.fields_in(key)[0].path
    is_own = path and owner.kind != "column" and all(each.path[: len(path)] == path for each in q.fields_in(left))
    if is_own or item.after("implied") or (owner.kind == "column" and (owner.after("of") or not _is_asked_for(owner))):
        return None
    if owner.kind != "column" and not adds_up(left) and (owner.kind == "figure" or not owner.is_plural or path):
        return None

    def figure(node: q.Node) -> q.Node | None:
        is_side = node is left or node in item.value.values
        return usual_figure(item.but("measure", node)) if is_side and not isinstance(node, q.Scalar) else None

    if adds_up(left) is None:
        raise unplaced(item, why="say whether it is their total or their average")
    grouped: q.Condition = q.rewritten(item.value, figure)
    return grouped


def _is_asked_for(column: Item) -> bool:
    return column.after("which", "what") or (column.is_plural and not column.after("the"))


def _having(ask: Request, item: Item, test: q.Condition) -> q.Condition | None:
    """A test of the groups that are shown is given back. One of other things becomes a test of their rows."""
    owner = ask.owner(item)
    if owner and owner.is_rows and (subject := _subject_key(ask)):
        owner = subject[0]
    key = counted_key(owner) if owner else None
    if not owner or not key:
        raise unplaced(item, why="say which things that figure is of")
    figures = tuple(dict.fromkeys(node for node in _sides(test) if q.is_figure(node)))
    groups = ask.query(columns=(key,), figures=figures, where=(*ask.where, is_present(key)))

    def over_groups(node: q.Node) -> q.Node | None:
        if isinstance(node, q.Scalar) and isinstance(average := node.query.figures[0], q.Aggregate):
            return q.Scalar(groups.then(q.Regroup((), (q.Aggregate(average.function, figures[0]),))))
        return None

    test = cast("q.Condition", q.rewritten(test, over_groups))
    is_mentioned = owner.after("of", "from", "for", "among") and any(
        i.kind in ("figure", "measure", "share") for i in ask.said[: ask.place(owner)]
    )
    if owner.kind != "figure" and not is_mentioned:
        return test
    label = describe(test) if owner.kind == "figure" else f"for {owner.span.text} {describe(test)}"
    if admits_zero(test) and q.fields_in(key)[0].path:
        ask.where = [q.Not(q.Among((key,), groups.then(q.Keep(q.Not(test))), f"for those {describe(q.Not(test))}"))]
    else:
        ask.where.append(q.Among((key,), groups.then(q.Keep(test)), label))
    return None


def _sides(test: q.Condition) -> list[q.Expression]:
    compared = [node for node in q.walk(test) if isinstance(node, q.Compare) and q.is_figure(node)]
    return [side for each in compared for side in (each.left, *each.values) if isinstance(side, q.Node)]


def figures_tested(tests: Sequence[q.Condition]) -> list[q.Expression]:
    return [side for test in tests for side in _sides(test) if q.is_figure(side)]


def admits_zero(test: q.Condition) -> bool:
    """Whether it is a test of a count that a thing with no rows would pass."""
    match test:
        case q.Compare(q.Aggregate("count" | "distinct"), operator, (limit, *_)):
            return operator in ("<", "<=") or (operator in ("=", "between") and limit == 0)
    return False


def is_within(part: object, path: q.Path) -> bool:
    """Whether it uses only the row that a path leads to."""
    counts_rows = any(isinstance(node, q.Aggregate) and node.of is None for node in q.walk(part))
    return not counts_rows and all(each.path[: len(path)] == path for each in q.fields_in(part))


def moved(part: Any, path: q.Path) -> Any:
    """The same, as seen from the table that a path leads to."""
    return q.rewritten(
        part, lambda node: replace(node, path=node.path[len(path) :]) if isinstance(node, q.ColumnRef) else None
    )
