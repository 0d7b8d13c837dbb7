"""Chooses a reading: a base table and one sense for each phrase, the cheapest that assembles into a query."""

from __future__ import annotations

import heapq
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product, takewhile
from typing import Any

from zeus_nb.core.names import plural, singular, spoken, words
from zeus_nb.core.roles import ColumnRole, Role, table_noun
from zeus_nb.planner import query as q
from zeus_nb.planner.assembly import assemble, reduced
from zeus_nb.planner.followups import continued, is_fragment
from zeus_nb.planner.items import Ambiguous, Declined, Item, Scope, Thing, unplaced
from zeus_nb.planner.lexicon import WORDS, Lexicon, Sense, spelled_out
from zeus_nb.planner.request import QueryPlan
from zeus_nb.planner.tagger import Tagged, unknown_runs

Ranges = Mapping[ColumnRole, tuple[Any, Any]]

_JOIN = 0.3
_CLOSE = 0.05
"""Readings whose costs differ by less are as good as each other."""
_FARTHEST = 2.0
"""When the cheapest reading fails, none that costs this much more is tried."""
_MOST_DOUBT = 1.4
"""Nor is one whose senses alone cost this much more."""
_GUESS = 1.9
"""A name that costs more than this is only a guess."""
_MOST_READINGS = 40
_SHOWN_NOT_SAID = {"duplicate", "missing", "correlation", "relate", "chart", "unit", "growth", "trend"}
_SHOWN_NOT_SAID |= {"more", "compare", "vary", "contrast", "difference"}
"""A yes-or-no question with one of these is answered by its figures."""
_THINGS = ("table", "entity")
_ALSO_CODES = ("us", "it", "me")


@dataclass(frozen=True)
class _Option:
    tag: Tagged
    sense: Sense
    path: q.Path
    cost: float


@dataclass(frozen=True)
class _Candidate:
    cost: float
    base: str
    options: tuple[_Option, ...]


@dataclass(frozen=True)
class Reading:
    plan: QueryPlan
    tags: tuple[tuple[Tagged, ...], ...]
    """Those of the question and of any that it continues, each with just the sense that was chosen."""


def read(tags: Sequence[Tagged], lexicon: Lexicon, ranges: Ranges, earlier: Reading | None = None) -> Reading:
    """Raises Declined, Ambiguous or RangeNeeded."""
    check_known(tags)
    if not earlier:
        if is_fragment(tags, strictly=True):
            raise Declined("found no earlier question that this one continues")
        return _best([tags], lexicon, ranges)
    if is_fragment(tags, strictly=False):
        return _best([*earlier.tags, tags], lexicon, ranges)
    try:
        alone = _best([tags], lexicon, ranges)
    except Declined:
        return _best([*earlier.tags, tags], lexicon, ranges)
    # A whole question that names no rows of its own is still about the rows of the one before.
    names_rows = any(tag.may_be(*_THINGS, "overall", "rows") for tag in alone.tags[0])
    if names_rows or not earlier.plan.query.where:
        return alone
    try:
        return _best([*earlier.tags, tags], lexicon, ranges)
    except Declined:
        return alone


def check_known(tags: Sequence[Tagged]) -> None:
    if runs := unknown_runs(tags):
        raise Declined(f"could not place {', '.join(f'“{span.text}”' for span in runs)}", runs)
    if prose := next((tag for tag in tags if tag.senses[0].kind == "prose"), None):
        raise Declined(f"could not place “{prose.span.text}”: the glossary defines it in words, and not as SQL")
    if not tags:
        raise Declined("found no question")


def _best(questions: Sequence[Sequence[Tagged]], lexicon: Lexicon, ranges: Ranges) -> Reading:
    candidates = heapq.nsmallest(_MOST_READINGS, _candidates(questions, lexicon), key=lambda each: each.cost)
    if not candidates:
        tables = dict.fromkeys(tag.senses[0].table for tags in questions for tag in tags if tag.senses[0].table)
        raise Declined(f"found no key that joins {' and '.join(map(str, tables))}; declare one with keys=")
    (best, plan), *others = _cheapest(candidates, questions, lexicon, ranges)
    _check_sure(best.options[-len(questions[-1]) :], best.cost - candidates[0].cost, lexicon)
    if rivals := [other for other, result in others if _differ(plan, result)]:
        raise _tie(best, rivals)
    if isinstance(plan, Ambiguous):
        raise plan
    chosen = iter(replace(option.tag, senses=(option.sense,)) for option in best.options)
    return Reading(plan, tuple(tuple(next(chosen) for _ in tags) for tags in questions))


def _cheapest(
    candidates: Sequence[_Candidate], questions: Sequence[Sequence[Tagged]], lexicon: Lexicon, ranges: Ranges
) -> list[tuple[_Candidate, QueryPlan | Ambiguous]]:
    """The first candidate that assembles, and any that are as cheap. With none, raises the first refusal."""
    found: list[tuple[_Candidate, QueryPlan | Ambiguous]] = []
    refusals: list[Declined] = []
    refused = None
    for candidate in candidates:
        if candidate.cost > (found[0][0].cost + _CLOSE if found else candidates[0].cost + _FARTHEST):
            break
        # A reading that was understood and refused is not got round by taking other columns for its words.
        is_evasion = refused and _kinds(candidate) == _kinds(refused) and _columns(candidate) != _columns(refused)
        if is_evasion or _doubt(candidate) > _doubt(candidates[0]) + _MOST_DOUBT:
            continue
        scope = Scope(lexicon, lexicon.tables[candidate.base], ranges)
        try:
            found.append((candidate, _assembled(candidate, questions, scope)))
        except Ambiguous as ambiguous:
            found.append((candidate, ambiguous))
        except Declined as declined:
            refusals.append(declined)
            refused = refused or (candidate if not declined.is_local else None)
    if not found:
        raise refusals[0]
    return found


def _check_sure(options: Sequence[_Option], fallback: float, lexicon: Lexicon) -> None:
    """Long questions across tables, and names that are far from exact, are misread too often to be answered."""
    joins = len({key for option in options for key in option.path})
    asking = {option.sense for option in options if option.sense.kind not in ("small", "pronoun")}
    if (joins and len(asking) > 6) or (joins > 1 and (len(options) > 13 or fallback > 1)):
        raise Declined("reads only short questions across several tables: ask it in parts, or in fewer words")
    named = [option for option in options if option.sense.table]
    columns = [option for option in named if option.sense.kind == "column"]
    doubt = sum(max(option.sense.cost, 0) for option in (named if len(lexicon.tables) > 1 else columns))
    is_guess = any(option.sense.cost > _GUESS for option in columns) or (fallback > 1 and doubt > 1)
    if is_guess or doubt > (1.2 if len(lexicon.tables) > 1 else 2.4):
        unsure = max(columns or named, key=lambda option: option.sense.cost)
        meant = unsure.sense.column.name if unsure.sense.column else unsure.sense.table
        raise Declined(f"is not sure that “{unsure.tag.span.text}” means {meant}")
    # "Income" is not the rows of a table of wages, which would then be counted.
    if guess := next((option for option in named if option.sense.kind in _THINGS and option.sense.cost > _GUESS), None):
        raise Declined(f"is not sure that “{guess.tag.span.text}” means the rows of {guess.sense.table}")


def _doubt(candidate: _Candidate) -> float:
    return sum(option.sense.cost for option in candidate.options)


def _kinds(candidate: _Candidate) -> list[str]:
    return [option.sense.kind for option in candidate.options]


def _columns(candidate: _Candidate) -> list[ColumnRole | None]:
    return [option.sense.column for option in candidate.options]


def _differ(first: QueryPlan | Ambiguous, second: QueryPlan | Ambiguous) -> bool:
    return first.query != second.query if isinstance(first, QueryPlan) and isinstance(second, QueryPlan) else True


def _assembled(candidate: _Candidate, questions: Sequence[Sequence[Tagged]], scope: Scope) -> QueryPlan:
    options = iter(candidate.options)
    items: list[Item] = []
    for tags in questions:
        own = _items([next(options) for _ in tags], scope)
        items = continued(items, reduced(own, scope), scope) if items else reduced(own, scope)
    if not items:
        raise Declined("found nothing to list or to count")
    return assemble(items, scope)


def _candidates(questions: Sequence[Sequence[Tagged]], lexicon: Lexicon) -> Iterator[_Candidate]:
    tags = [tag for each in questions for tag in each]
    leanings = [[_leaning(tags, place, sense, lexicon) for sense in tag.senses] for place, tag in enumerate(tags)]
    is_named = any(sense.table for tag in tags for sense in tag.senses[:1])
    for base in lexicon.tables:
        paths = lexicon.paths(base)
        # With nothing to go by, the table that refers to the most others is the one that the data is about.
        beam = [_Candidate(0 if is_named else -0.1 * len(paths), base, ())]
        for place in range(len(tags)):
            options = sorted(_options(tags, place, leanings[place], paths, lexicon), key=lambda each: each.cost)[:5]
            grown = (_Candidate(one.cost + each.cost, base, (*one.options, each)) for one in beam for each in options)
            beam = heapq.nsmallest(_MOST_READINGS, grown, key=lambda each: each.cost) if options[1:] else list(grown)
            if not beam:
                break
        yield from beam


def _options(
    tags: Sequence[Tagged], place: int, leanings: Sequence[float], paths: Mapping[str, list[q.Path]], lexicon: Lexicon
) -> Iterator[_Option]:
    tag = tags[place]
    for sense, leaning in zip(tag.senses, leanings, strict=True):
        if not sense.table:
            yield _Option(tag, sense, (), sense.cost + leaning)
            continue
        if sense.kind == "metric" and not all(len(paths.get(table, ())) == 1 for table in sense.value.tables):
            continue
        for path in paths.get(sense.table, ()):
            route = [key.column for key in path] + (
                [sense.column.name] if sense.column and sense.kind == "value" else []
            )
            if (
                heading := _heading(tags, place, route, lexicon.tables[path[0].table if path else sense.table].columns)
            ) is not None:
                yield _Option(tag, sense, path, sense.cost + leaning + heading + _JOIN * len(path))


def _heading(
    tags: Sequence[Tagged], place: int, route: Sequence[str], columns: Mapping[str, ColumnRole]
) -> float | None:
    """ "From" and "to" choose between an origin and a destination. None if the route goes the other way."""
    if not route:
        return 0
    if place and any(
        sense.column and sense.column.name == route[0] and sense.kind == "column"
        for sense in tags[place - 1].senses[:1]
    ):
        return -0.5
    said = next(
        (
            s.value
            for tag in reversed(tags[:place])
            for s in tag.senses[:1]
            if s.kind == "small" and s.value in ("from", "to")
        ),
        None,
    )
    if not said:
        return 0
    name, other = spelled_out(route[0]), "to" if said == "from" else "from"
    if name & WORDS[said]:
        return -0.2
    return None if name & WORDS[other] and any(spelled_out(each) & WORDS[said] for each in columns) else 0


def _leaning(tags: Sequence[Tagged], place: int, sense: Sense, lexicon: Lexicon) -> float:
    """How well a sense fits the phrases on either side of it. Less is better."""
    tag = tags[place]
    if not tag.senses[1:]:
        return 0
    before, after = (_likely(_neighbour(tags, place, step)) for step in (-1, 1))
    just_before, just_after = (_likely(tags[at] if 0 <= at < len(tags) else None) for at in (place - 1, place + 1))
    small = just_before[0].value if just_before else ""
    match sense.kind:
        case "table" | "entity":
            # "Total sales" is money even in a table of sales, but "the number of sales" is not.
            is_amount = any(
                each.kind == "money"
                or (_is_measure(each) and each.cost < (0.05 if sense.cost < 0.5 else sense.cost + 0.05))
                for each in tag.senses
            )
            is_counted = _any_of(before, "count", "distinct", *["number"] * tag.may_be("money")) or _any_of(
                after, "count"
            )
            is_named = small in ("list", "which", "each") or (small == "of" and _any_of(before, "column"))
            if _any_of(just_before, "by") and any(each.kind == "column" and not each.cost for each in tag.senses):
                return 1
            return 1.5 if is_amount and not (is_counted or is_named) else -0.2
        case "value":
            is_placed = small in ("in", "the", "from") and not tag.span.text.islower() and tag.span.text in sense.value
            near = [each for each in before + after if each.column == sense.column]
            owners = [
                any(each.kind in _THINGS and each.table == sense.table for each in side) for side in (before, after)
            ]
            fits = (_any_of(near, "column"), owners[0], _any_of(near, "value"), is_placed, owners[1])
            return -sum(weight * fit for weight, fit in zip((0.8, 0.45, 0.4, 0.3, 0.1), fits, strict=True))
        case "column" if sense.column:
            is_contested = any(each.table not in (None, sense.table) for each in tag.senses)
            has_value = any(each.kind == "value" and each.column == sense.column for each in before + after)
            # With dates at hand, a day is one of them and not a day of the month.
            is_day = sense.column.unit == "day" and bool(lexicon.tables[sense.column.table].with_role(Role.TIME))
            is_owned = is_contested and _owner(tags, place) == sense.table
            return 1.2 * (is_day and tag.may_be("unit")) - 0.75 * is_owned - 0.3 * has_value
        case "function" | "sign":
            return -0.5 * (_any_of(just_after, "money", "metric") or any(map(_is_measure, just_after)))
        case "small":
            # "Return rate" is no request to return something.
            return 1.0 * (_any_of(just_after, "rate") and any(each.table for each in tag.senses))
        case "period":
            return -0.5 * ("weekend" in tag.span.question.lower())
        case "unit":
            return -1.2 * (_any_of(just_before, "number") and not _any_of(just_before, "period"))
    return -0.3 * (sense.kind == "number" and _any_of(just_before, "compare", "extreme", "limit"))


def _likely(tag: Tagged | None) -> list[Sense]:
    return [sense for sense in tag.senses if sense.cost <= tag.senses[0].cost + 0.35] if tag else []


def _any_of(senses: Sequence[Sense], *kinds: str) -> bool:
    return any(sense.kind in kinds for sense in senses)


def _is_measure(sense: Sense) -> bool:
    return sense.column is not None and sense.column.is_measure


def _owner(tags: Sequence[Tagged], place: int) -> str | None:
    """The table that a column is said to be of: "customer name", "the name and age of customers", "customers with"."""

    def table(tag: Tagged) -> str | None:
        return next((s.table for s in tag.senses if s.kind == "table" and s.cost < 0.45), None)

    if place and table(tags[place - 1]):
        return table(tags[place - 1])
    has_of = False
    for tag in tags[place + 1 :]:
        first = tag.senses[0]
        if table(tag):
            if has_of:
                return table(tag)
            break
        has_of |= first.value in ("of", "for")
        if first.value in ("with", "that", "has", "is", "verb") or first.kind not in (
            "small",
            "column",
            "value",
            "generic",
            "extreme",
            "superlative",
        ):
            break
    earlier = [name for tag in tags[:place] if (name := table(tag))]
    is_attribute = any(tag.senses[0].value in ("with", "has", "is") for tag in tags[max(place - 3, 0) : place])
    return (earlier[-1] if is_attribute else earlier[0]) if earlier else None


def _neighbour(tags: Sequence[Tagged], place: int, step: int) -> Tagged | None:
    """The nearest phrase that is more than a small word."""
    beyond = tags[place + 1 :] if step > 0 else tags[:place][::-1]
    return next((tag for tag in beyond[:3] if tag.senses[0].kind != "small"), None)


def _items(options: Sequence[_Option], scope: Scope) -> list[Item]:
    items: list[Item] = []
    lead: set[str] = set()
    for option in options:
        if option.sense.kind == "small":
            lead.add(option.sense.value)
        elif option.sense.kind == "pronoun" and _has_antecedent(option.tag, items):
            lead.add("the")
        elif option.sense.kind == "who" and items:
            lead.add("that")
        else:
            for kind, value in _meanings(option, scope):
                doubt = option.sense.cost if option.sense.kind == "column" else 0
                items.append(Item(kind, value, option.tag.span, frozenset(lead), doubt))
                if items[-1].is_loose:
                    _check_loose(items)
                lead = set()
    _check_form(options, items, scope)
    _check_small_words(options, items)
    _check_lists(options, scope.lexicon)
    return items


def _is_state(options: Sequence[_Option], place: int) -> bool:
    """Whether a verb with no object says which rows are meant, as in "how many invoices were paid in May"."""
    if options[place].sense.kind != "small" or options[place].tag.span.text.lower() not in WORDS["states"]:
        return False
    before = [option.sense.kind for option in options[:place] if option.sense.kind != "small"]
    after = [option.sense.kind for option in options[place + 1 :] if option.sense.kind != "small"]
    small = takewhile(lambda option: option.sense.kind == "small", reversed(options[:place]))
    is_said_of = any(option.sense.value in ("is", "do") for option in small)
    is_verb = options[place].sense.value == "verb"
    is_of_rows = bool(before) and (
        (is_said_of and before[-1] in ("table", "rows", "entity")) or (is_verb and before[-1] in ("table", "rows"))
    )
    return is_of_rows and (not after or after[0] in ("period", "by", "every", "trend"))


def _is_payment(options: Sequence[_Option], place: int, kinds: set[str]) -> bool:
    """Whether "pay" is the amount that is asked for. In "how many customers pay by card" it is not."""
    if options[place].sense.kind != "small" or options[place].tag.span.text.lower() not in WORDS["payments"]:
        return False
    has_subject = any(option.sense.kind in (*_THINGS, "rows", "count", "share") for option in options[:place])
    has_means = any(option.sense.kind == "value" for option in options[place + 1 : place + 3])
    return kinds.isdisjoint({"measure", "figure", "money"}) and not (has_subject and has_means)


def _has_antecedent(pronoun: Tagged, items: Sequence[Item]) -> bool:
    """Whether a pronoun refers to something in the same question. "The price of those books" does not."""
    kinds = ("thing", "column", "value", *["measure"] * (pronoun.span.text.lower() in ("their", "they")))
    return any(item.kind in kinds for item in items)


def _check_loose(items: Sequence[Item]) -> None:
    """A word that only resembles a column's name is taken for it only where its place says what it is for."""
    *earlier, item = items
    before = earlier[-1].kind if earlier else ""
    is_placed = before in (
        "by",
        "function",
        "extreme",
        "number",
        "value",
        "not",
        "missing",
        "distribution",
        "between",
        "versus",
        "compare",
        "sort",
        "chart",
        "correlation",
    )
    is_counted = before in ("count", "share") and item.kind not in ("measure", "flag") and item.is_plural
    if is_counted or not (
        is_placed or item.after("which", "what", "with", "has", "and") or (item.kind != "column" and before != "column")
    ):
        raise unplaced(item)


def _check_form(options: Sequence[_Option], items: Sequence[Item], scope: Scope) -> None:
    """Declines what its opening, or a second sentence, makes another kind of question."""
    first, kinds = options[0], {item.kind for item in items}
    opening = first.tag.span
    is_yes_or_no = first.sense.kind == "small" and first.sense.value in ("is", "do", "has")
    if is_yes_or_no and items and not items[0].after("please") and kinds.isdisjoint(_SHOWN_NOT_SAID):
        raise Declined(f"could not place “{opening.text}”: it does not answer yes or no, so ask how many")
    if opening.text.lower() == "where" and "column" not in kinds:
        raise Declined("could not place “where”: name the column of places")
    end = re.search(r"[?.] (?=[A-Z])", opening.question)
    sentences = {
        item.span.start > end.start() for item in items if end and item.kind in ("thing", "column", "measure", "unit")
    }
    if len(sentences) > 1 and len(scope.lexicon.tables) > 1 and "chart" not in kinds:
        raise Declined("could not tell how the two sentences go together: ask in one", is_local=True)


def _check_small_words(options: Sequence[_Option], items: Sequence[Item]) -> None:
    """Declines where a small word is not small."""
    kinds = {item.kind for item in items}
    is_measured = not kinds.isdisjoint({"measure", "figure", "count", "thing", "money", "rows", "superlative"})
    for place, option in enumerate(options):
        # With nothing else to measure, "pay" is the column and not a verb.
        is_noun = option.sense.value == "verb" and not is_measured and any(map(_is_measure, option.tag.senses))
        is_noun |= _is_payment(options, place, kinds)
        if is_noun or _is_state(options, place) or (place > 2 and option.tag.span.text.lower() == "same"):
            raise Declined(f"could not place “{option.tag.span.text}”", is_local=is_noun)
    for item in items[1:]:
        if item.after("and") and item.after("what", "how") and item.kind != "count" and items[0].kind != "by":
            raise unplaced(item, why="it starts a second question, so ask them one at a time")
        if item.after("all") and item.after("has", "verb") and item.kind in ("thing", "column"):
            raise unplaced(item, why='it does not read "all" about related rows')


def _check_lists(options: Sequence[_Option], lexicon: Lexicon) -> None:
    """Declines where a small word may be one of a list of columns or values, as in "eu, us and world"."""
    for left, joint, right in zip(options, options[1:], options[2:], strict=False):
        if joint.sense.kind != "versus" and not (joint.sense.kind == "small" and joint.sense.value in ("and", "or")):
            continue
        for word, other in ((left, right), (right, left)):
            text = word.tag.span.text
            is_dropped = word.sense.kind == "small" and word.sense.value in ("please", "verb")
            if is_dropped and other.sense.column and (text.lower() in _ALSO_CODES or lexicon.knows(text.lower())):
                raise Declined(f"could not place “{text}”: write it in full, as the data has it", is_local=True)


def _meanings(option: _Option, scope: Scope) -> Iterator[tuple[str, object]]:
    sense, path = option.sense, option.path
    table = scope.lexicon.tables[sense.table] if sense.table else scope.table
    field = q.ColumnRef(path, sense.column, sense.value if sense.kind == "column" else "") if sense.column else None
    match sense.kind:
        case "table":
            if sense.value and sense.value not in words(table.name):
                scope.assume(f"each row of {table.name} is taken as one {sense.value}")
            yield "thing", scope.thing(table, path, sense.value)
        case "entity":
            yield "thing", scope.entity(sense.value, path)
        case "column" if field and field.column.numeric and (named := _referred_to(field, scope)):
            yield "thing", named
        case "column" if field:
            kinds = {Role.FLAG: "flag", Role.TIME: "date"}
            yield (
                "measure"
                if field.column.is_measure
                else "date"
                if field.column.is_time
                else kinds.get(field.column.role, "column"),
                field,
            )
        case "value" if field:
            yield "value", q.Compare(field, "=", sense.value)
        case "opposite" if field:
            yield "test", q.Not(q.Compare(field, "true"))
        case "metric":
            metric, paths = sense.value, scope.lexicon.paths(scope.table.name)
            inputs = tuple(
                q.ColumnRef(paths[name][0], scope.lexicon.tables[name].columns[column])
                for name, column in metric.columns
            )
            formula = q.Formula(metric, inputs, grouped=metric.row is None)
            yield "flag" if metric.is_condition else "figure" if formula.grouped else "measure", formula
        case _:
            yield sense.kind, sense.value


def _referred_to(field: q.ColumnRef, scope: Scope) -> Thing | None:
    """A numeric key that is not called an id, such as `maker`, stands for the row that it refers to."""
    key = scope.lexicon.roles.schema.key(field.column.table, field.column.name)
    if not key or key.target == key.table or field.column.name.lower().endswith(("id", "key", "no", "code")):
        return None
    return scope.thing(scope.lexicon.tables[key.target], (*field.path, key))


def _tie(best: _Candidate, rivals: Sequence[_Candidate]) -> Ambiguous:
    """The phrase that the readings take differently, with a wording for each."""
    everyone = [best, *rivals]
    ways = list(zip(*(each.options for each in everyone), strict=True))
    bases = dict.fromkeys(each.base for each in everyone)
    differences: list[Callable[[_Option], object]] = [
        lambda option: (
            option.sense.column and (option.sense.column, option.sense.kind == "value" and option.sense.value)
        ),
        lambda option: option.sense.table,
        lambda option: option.path if len(bases) == 1 else (),
    ]
    for difference, options in product(differences, ways):
        if len(set(map(difference, options))) > 1:
            return Ambiguous(options[0].tag.span, [_wording(each, options) for each in options])
    span = best.options[-1].tag.span
    return Ambiguous(span, [f"{span.text} in {base}" for base in bases])


def _wording(option: _Option, rivals: Sequence[_Option]) -> str:
    sense, text = option.sense, option.tag.span.text
    has_routes = option.path and len({each.path for each in rivals if each.sense == sense}) > 1
    route = f"{spoken(option.path[0].column)} " if has_routes else ""
    if not sense.column:
        noun = table_noun(sense.table) if sense.kind == "table" and sense.table else text
        return route.strip() or (plural(noun) if singular(text) != text else noun)
    terms = [each.sense.value for each in rivals if each.sense.kind == "column" and each.sense.column == sense.column]
    name = next(filter(None, terms), spoken(sense.column.name))
    namesakes = {
        each.sense.table for each in rivals if each.sense.column and each.sense.column.name == sense.column.name
    }
    name = f"{table_noun(sense.column.table)} {name}" if len(namesakes) > 1 and not route else name
    return f'{route}{name} "{sense.value[0]}"' if sense.kind == "value" else route + name
