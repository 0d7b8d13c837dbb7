"""Plans figures for groups of rows, and what is then done to them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from zeus_nb.core.names import singular, split, words
from zeus_nb.core.roles import Role
from zeus_nb.planner import charts, conditions, times, transforms
from zeus_nb.planner import query as q
from zeus_nb.planner.figures import adds_up, usual_figure
from zeus_nb.planner.items import Declined, Item, unplaced
from zeus_nb.planner.lexicon import WORDS, spelled_out
from zeus_nb.planner.nouns import GROUPING, role
from zeus_nb.planner.phrases import describe
from zeus_nb.planner.ranking import Ranking, Sorting
from zeus_nb.planner.request import (
    NOUNS,
    QueryPlan,
    Request,
    admits_zero,
    figures_tested,
    is_within,
    keys_of,
    moved,
)

_SPANS = ("year", "yr", "month", "week", "day", "hour", "minute", "second")


class Summary:
    """Figures for groups of rows, and what is then done to them."""

    def __init__(self, ask: Request, drawing: charts.Drawing, ranking: Ranking | None, sorting: Sorting | None) -> None:
        self.ask, self.scope, self.drawing, self.ranking, self.sorting = ask, ask.scope, drawing, ranking, sorting
        self.figure_of: dict[int, q.Expression] = {}

    def plan(
        self, having: list[q.Condition], share: transforms.Share | None, change: transforms.Change | None
    ) -> QueryPlan:
        ask, ranking = self.ask, self.ranking
        self._measures_as_groups()
        if ranking and ranking.key and ranking.key.kind == "date":
            moment = q.Aggregate("max" if ranking.descending else "min", ranking.key.value)
            ask.drop(item for item in ask.all("date") if item.value == ranking.key.value)
            ask.add(ranking.key.but("figure", moment))
        measured = self._figures()
        self._count_what_is_named(measured, is_tested=bool(having))
        over_time = transforms.read_over_time(ask, self.drawing, has_change=bool(change))
        subjects, groups = self._groups(measured)
        measured = list(dict.fromkeys([*measured, *figures_tested(having)])) or [
            self._unnamed_figure(subjects + groups)
        ]
        key = self.figure_of.get(id(ranking.key), measured[0]) if ranking and ranking.key else measured[0]
        if ranking and ranking.is_filter(ask, subjects, groups, share):
            top = ranking.as_condition(ask, subjects, key)
            share, subjects, ranking = replace(share, part=top) if share else None, [] if share else subjects, None
            ask.where += [] if share else [top]
        columns = tuple(dict.fromkeys(each for item in (*groups, *subjects) for each in keys_of(item)))
        columns = (
            tuple(dict.fromkeys(each for item in sorted((*groups, *subjects), key=ask.place) for each in keys_of(item)))
            if not ranking
            else columns
        )
        self._check_grain(columns, measured)
        query = self._over_units(ask.query(columns=columns, figures=tuple(measured)))
        if key not in measured:
            raise Declined("could not tell which figure to rank by")
        key = query.results[measured.index(key)]
        if any(map(admits_zero, having)) or (ranking and not ranking.descending):
            query = self._including_empty(query, subjects or groups)
        query = query.then(*map(q.Keep, having))
        within = tuple(each for item in groups for each in keys_of(item))
        for transform in (each for each in (share, change, over_time) if each):
            query, key = transform.applied(query, key, groups + subjects, ask)
        if ranking:
            query = ranking.of_groups(query, key, within if subjects else ())
        ask.take_all(
            "contrast", "versus", "relate", "between", "vary", "distribution", "pivot", "distinct", "difference"
        ) if columns else None
        ask.take_all("contrast", "versus") if measured[1:] else None
        if ranking and not change and (gap := next((item for item in ask.said if item.kind == "difference"), None)):
            raise unplaced(gap)
        ask.take_all("more") if any(map(times.is_time, columns)) else None
        query = replace(query, order=self._order(query, key))
        named = [item for item in groups + subjects if item.kind == "thing"]
        noun = named[0].value.noun if named and len(groups + subjects) == 1 else ""
        return QueryPlan(
            query=query, key=key, noun=noun, chart=charts.chart_of(query, key, self.drawing, groups + subjects)
        )

    def _check_grain(self, columns: Sequence[q.Expression], measured: Sequence[q.Expression]) -> None:
        """A count that is 1 in every group, or the average of one value, shows that a word was misread."""
        ids = [
            each
            for each in columns
            if isinstance(each, q.ColumnRef)
            and each.column.unique
            and (each.column.role is Role.ID or "name" in each.column.name.lower())
        ]
        counts = [each for each in measured if isinstance(each, q.Aggregate) and each.function in ("count", "distinct")]
        tallies = [
            column for column in self.scope.table.measures if words(column.name) in (("count",), ("n",), ("freq",))
        ]
        if tallies and any(count.of is None and count.label != "rows" for count in counts):
            raise Declined(f"found that each row has a {tallies[0].name}: ask for its total, or for the number of rows")
        for count in counts:
            if count.of in columns or any(
                each.path == (q.fields_in(count.of)[0].path if count.of else ()) for each in ids
            ):
                raise Declined(f"found that the {describe(count)} would be 1 in every group", is_local=True)
        time = self.scope.table.main_time
        is_timed = (
            not time
            or time.column.distinct == 1
            or any(each.column.is_time for each in q.fields_in((columns, self.ask.where, measured)))
        )
        for total in (
            each for each in measured if isinstance(each, q.Aggregate) and each.function == "sum" and not is_timed
        ):
            if (
                isinstance(total.of, q.ColumnRef)
                and not total.of.path
                and spelled_out(total.of.column.name) & WORDS["stocks"]
            ):
                raise Declined(f"would count the same {describe(total.of)} once for each date: name a period")
        key = self.ranking and self.ranking.key
        if key and key.kind != "figure" and measured[1:] and (key.kind == "date" or q.fields_in(key.value)[0].path):
            raise unplaced(key, why="a figure over a ranking takes separate questions")

    def _measures_as_groups(self) -> None:
        """A number may be what the rows are grouped by, as in "mileage by cylinders"."""
        ask = self.ask
        keys = [*filter(None, [self.ranking and self.ranking.key]), *(self.sorting.keys if self.sorting else ())]
        measures = [item for item in ask.all("measure") if item not in keys]
        marked = [item for item in measures if item.after(*GROUPING)]
        named = [item for item in ask.nouns if item.kind != "thing" or not item.is_rows]
        has_figure = bool(ask.all("figure")) or len(measures) > len(marked) or bool(keys)
        if (
            not has_figure
            and named
            and marked
            and not ask.has("share")
            and (adds_up(marked[0].value) or not marked[0].value.column.has_few_values if role(marked[0]) else True)
        ):
            marked = marked[1:]
        bare = [item for item in measures if not item.after(*GROUPING)]
        is_against = (
            ask.all("versus", "relate", "vary", "contrast", "distribution")
            or self.drawing.is_wanted
            or any(i.after("to", "which", "what") for i in bare)
            or not ask.all(*NOUNS)
        )
        if bare and (ask.all("figure") or keys or bare[1:] or ask.has("distribution")) and is_against:
            few = [item for item in bare if charts.is_category(item)]
            is_only = ask.all("figure") and ask.all("versus", "relate") and not ask.all(*NOUNS)
            is_listed = (
                few and few[-1].after("and") and not ask.all("relate", "distribution") and not self.drawing.is_wanted
            )
            marked += bare[-1:] if is_only and not few else [] if is_listed else few[-1:]
        elif len(bare) == 1 and ask.groups and charts.is_category(bare[0]) and not ask.all("figure") and not keys:
            # "The number of cylinders by origin" has no usual figure, so the rows are counted by both.
            marked += bare if self.drawing.stack or (bare[0].after("many") and self.drawing.is_wanted) else []
        for item in marked:
            is_tested = ask.has("versus") and item.value in q.fields_in(ask.where)
            if is_tested or (item.is_participle and item.doubt > 0.05):
                raise unplaced(item)
            marks = ["by"] * (not item.after(*GROUPING, "which", "what"))
            ask.put(item, item.but("column", charts.banded(ask, item, self.drawing)).led_by(*marks))

    def _figures(self) -> list[q.Expression]:
        ask = self.ask
        items = ask.take_all("figure", "measure")
        self.figure_of = {id(item): self._figure(item) for item in items}
        if (
            len(items) == 1
            and items[0].kind == "measure"
            and adds_up(items[0].value)
            and any(i.kind in ("more", "compare") for i in ask.said)
        ):
            # Whether smokers tip more is a matter of their average; whether the West sells more, of its total.
            both = [q.Aggregate(function, items[0].value) for function in ("avg", "sum")]
            return list(both[:: -1 if role(items[0]) and items[0].value.column == self.scope.table.main_amount else 1])
        stated = [item for item in items if not item.after("alone")]
        if (
            len({self.figure_of[id(item)] for item in stated}) > 1
            or (len(stated) > 1 and all(i.after("counted") for i in stated))
        ) and (
            inside := next(
                (item for item in ask.said if item.after("inside") and ask.place(item) > ask.place(stated[0]) + 1), None
            )
        ):
            raise unplaced(inside, why="it may be a condition for one figure or for all")
        return list(dict.fromkeys(self.figure_of.values()))

    def _figure(self, item: Item) -> q.Expression:
        """A measure's figure. The rest of the question may say which, where the column's name does not."""
        ask = self.ask
        if (
            item.kind == "measure"
            and ask.has("share")
            and role(item)
            and spelled_out(item.value.column.name) & WORDS["payments"]
        ):
            return q.Aggregate("sum", item.value)
        if item.kind == "measure" and ask.has("relate"):
            return q.Aggregate("avg", item.value)
        if item.after("summed") or ask.all("running", "share"):
            return usual_figure(item, "sum")
        varied = [each.column for each in q.fields_in(item.value) if not each.column.has_few_values]
        # A number of things, such as `goals`, is as often totalled as averaged, and so may any whole number be.
        is_things = any(singular(word) not in (word, *_SPANS) for column in varied for word in split(column.name))
        is_whole = any("INT" in column.column.type for column in varied)
        is_drawn = self.drawing.is_wanted or ask.all("vary", "versus")
        is_level = not is_whole and (ask.all("trend", "contrast", "growth") or (role(item) and not item.is_plural))
        return usual_figure(item, "avg" if not is_things and (is_drawn or is_level) else None)

    def _count_what_is_named(self, measured: list[q.Expression], is_tested: bool) -> None:
        """ "Customers by region" is a count of them. So is "orders" in "sales and orders by region"."""
        ask = self.ask
        ranked = self.ranking is not None and not measured
        for item in ask.nouns:
            before = ask.beside(item, -1)
            has_groups = bool(
                ask.groups or ask.all("trend", "growth", "running", "moving") or self.drawing.kind == "line"
            )
            is_joined = (
                item.after("and")
                and not item.after("the")
                and before is not None
                and (before.kind in ("figure", "measure") or before.after("tallied"))
            )
            is_first = not measured and not is_tested and (has_groups or (item.after("of") and bool(ask.has("share"))))
            is_first |= not measured and item.is_rows and not ranked
            if is_first and item.is_rows and not item.is_plural and not item.after("plain", "of") and ask.groups:
                raise unplaced(item)
            if (
                (after := ask.beside(item, 1))
                and not item.lead
                and after.after("and")
                and after.kind in ("figure", "measure")
                and has_groups
            ):
                is_joined = True
            is_many = item.kind == "thing" or (
                item.is_plural and role(item) and not item.value.column.has_few_values and not item.after("the")
            )
            if is_first and item.is_rows and self.sorting and len(ask.nouns) > 1:
                continue
            if (
                not is_many
                or not (is_joined or is_first)
                or (self.ranking and not is_joined)
                or (is_joined and not (item.kind == "thing" and (item.is_plural or (item.is_rows and not item.lead))))
            ):
                continue
            if item.after("which", "what", "list"):
                raise unplaced(item, why="ask for the number of them, or list them without a grouping")
            is_thing = item.kind == "thing"
            measured.append(
                self.scope.count(item.value)
                if is_thing
                else q.Aggregate("distinct", item.value, label=item.span.text.lower())
            )
            ask.drop([item])

    def _groups(self, measured: list[q.Expression]) -> tuple[list[Item], list[Item]]:
        """The nouns that the question is about, and those that it groups by."""
        ask = self.ask
        subjects, groups = ask.nouns, ask.groups
        ask.drop([*subjects, *groups])
        is_again = any(i.after("counted") and i.value == self.scope.count() for i in ask.said)
        if again := next(
            (i for i in subjects if is_again and i.is_rows and i.after("with", "has") and not i.after("plain")), None
        ):
            raise unplaced(again, why="they are also the rows that are measured, so it takes two questions")
        is_asked = [
            item
            for item in subjects
            if item.is_rows
            and (
                item.after("which")
                or (self.ranking and item.value.is_repeated)
                or (ask.place(item) == 0 and self.sorting)
            )
        ]
        subjects = [item for item in subjects if not item.is_rows or item in is_asked]
        for item in list(groups):
            is_ratio = (
                item.kind == "thing"
                and item.after("per")
                and (item.is_rows or (not item.after("implied") and (groups[1:] or subjects)))
            )
            if (
                is_ratio
                and measured
                and not (
                    self.ranking
                    and not groups[1:]
                    and not item.is_rows
                    and subjects
                    and ask.place(item) > ask.place(self.ranking.word)
                    and item.value.labels
                    and self.ranking.count > 1
                )
            ):
                groups.remove(item)
                measured[-1:] = [self._per(measured[-1], item)]
        for item in subjects:
            is_beside = any(each.after("and") for each in ask.said) and not (groups or self.sorting or self.ranking)
            if is_beside and any(getattr(each, "function", "") in ("min", "max") for each in measured):
                raise unplaced(item, why="say “for each”, or ask which has the highest")
            # Without "by" or "which", only a word that is plainly a column's name makes groups of it.
            is_unsure = (
                item.doubt > 0.05
                and not item.is_plural
                and not (self.ranking or self.sorting or ask.has("distribution") or item.after("which", "what"))
            )
            is_before_measure = (
                (after := ask.beside(item, 1)) and after.kind in ("figure", "measure") and not after.lead
            )
            if (item.kind == "date" and item.is_participle) or (
                is_unsure and (is_before_measure or item.after("of", "in", "for", "with"))
            ):
                raise unplaced(item)
            if item.kind == "thing" and not item.value.fields:
                raise unplaced(item, why="its rows have no id or name to group by")
        self._check_unmarked(subjects)
        return subjects, [item for item in groups if keys_of(item)]

    def _check_unmarked(self, subjects: Sequence[Item]) -> None:
        """A question that asks for one figure, as "how many" does, is not grouped by a noun that it just mentions."""
        ask, first = self.ask, self.ask.said[0]
        is_one_figure = first.span.text.lower().startswith("how many") or (
            first.kind == "share" and first.after("what")
        )
        is_compared = self.ranking or self.sorting or self.drawing.is_wanted or ask.all("versus", "contrast", "pivot")
        for item in subjects if not is_compared else ():
            before = ask.beside(item, -1)
            if before and before.kind == "test" and not item.lead and times.is_time(item.value):
                raise unplaced(item)
            is_mention = item is not first and not item.after("and", "which", "what", "for") and not item.is_plural
            if is_one_figure or (
                is_mention
                and item.lead - {"the", "own", "kind"}
                and not ask.all("distribution", "relate", "vary", "share")
            ):
                raise unplaced(item)

    def _per(self, figure: q.Expression, unit: Item) -> q.Expression:
        if isinstance(figure, q.Aggregate) and figure.function == "avg":
            return figure
        count = self.scope.count(unit.value)
        ratio = q.Calculation("/", figure, count, f"{describe(figure).removeprefix('total ')} per {unit.value.noun}")
        self.figure_of = {place: ratio if each == figure else each for place, each in self.figure_of.items()}
        return ratio

    def _unnamed_figure(self, named: Sequence[Item]) -> q.Expression:
        """What "top customers" and "the monthly trend" measure."""
        if not named and not self.ask.has("share"):
            raise Declined("found nothing to list or to count")
        if self.ranking:
            return self.ranking.usual_figure(self.ask, named)
        if "how much" in self.ask.said[0].span.question.lower() and not self.ask.has("share"):
            raise Declined("could not tell how much of what")
        rows = [item.value for item in self.ask.said if item.is_rows]
        return self.scope.count(rows[0] if rows else None)

    def _over_units(self, query: q.Query) -> q.Query:
        """Works out figures such as the average of each month's total."""
        nested = [each for each in query.figures if isinstance(each, q.Aggregate) and q.is_figure(each.of)]
        if not nested:
            return query
        unit = nested[0].second
        assert isinstance(unit, q.Node)
        is_simple = all(
            each.function == "avg" and isinstance(each.of, q.Aggregate) and each.of.function in ("sum", "count")
            for each in nested
        )
        if is_simple and len(nested) < len(query.figures):

            def ratio(node: q.Node) -> q.Node | None:
                if (
                    not isinstance(node, q.Aggregate)
                    or node not in nested
                    or not node.of
                    or not isinstance(node.second, q.Node)
                ):
                    return None
                total = q.restricted(node.of, conditions.is_present(node.second))
                return q.Calculation("/", total, q.Aggregate("distinct", node.second), describe(node))

            return replace(query, figures=q.rewritten(query.figures, ratio))
        if len(nested) < len(query.figures) or any(each.second != unit for each in nested):
            raise Declined("works those figures out over different things, so they need separate questions")
        inner = replace(
            query,
            columns=tuple(dict.fromkeys([*query.columns, unit])),
            figures=tuple(dict.fromkeys(each.of for each in nested if each.of)),
            where=(*query.where, conditions.is_present(unit)),
        )
        if not query.columns and isinstance(unit, q.ColumnRef) and unit.path:
            inner = self._with_zeros(inner, unit.path)
        return inner.then(q.Regroup(query.columns, query.figures))

    def _including_empty(self, query: q.Query, named: Sequence[Item]) -> q.Query:
        """The book with the fewest loans may have none."""
        things = [item.value for item in named if item.kind == "thing"]
        if not things or query.steps or not things[0].key or not things[0].key.path:
            return query
        key = things[0].key
        return self._with_zeros(replace(query, columns=(key, *(c for c in query.columns if c != key))), key.path)

    def _with_zeros(self, query: q.Query, path: q.Path) -> q.Query:
        is_counts = all(
            isinstance(each, q.Aggregate) and each.function in ("count", "distinct") for each in query.figures
        )
        is_key = isinstance(key := query.columns[0], q.ColumnRef) and key.column.name == path[-1].target_column
        if not is_counts or not is_key or not is_within(query.columns, path):
            return query
        own = tuple(condition for condition in query.where if is_within(condition, path))
        every = q.Query(table=path[-1].target, columns=moved(query.columns, path), where=moved(own, path))
        return query.then(q.IncludeEmpty(every))

    def _order(self, query: q.Query, key: q.Expression) -> tuple[q.Order, ...]:
        groups = query.groups
        if self.sorting and groups:
            chosen = [self.figure_of.get(id(item)) or keys_of(item)[-1] for item in self.sorting.keys]
            shown = [each for each in chosen if each in (*groups, *query.results)]
            return self.sorting.orders([groups[-1] if self.sorting.is_alphabetical else key], shown)
        if top := query.top:
            return (*map(q.Order, top.within), top.order) if top.within or top.ties else ()
        in_order = [each for each in groups if times.is_time(each)] or [
            each for each in groups if charts.is_scale(each)
        ]
        is_one_noun = (
            len(groups) == 1 or len([item for item in self.ask.said if item.kind in NOUNS and not item.is_rows]) == 1
        )
        if not in_order and is_one_noun and groups:
            return (q.Order(key, descending=True),)
        in_order.sort(key=lambda each: not (isinstance(each, q.ColumnRef) and each.column.unit == "year"))
        return tuple(map(q.Order, dict.fromkeys([*in_order, *groups])))
