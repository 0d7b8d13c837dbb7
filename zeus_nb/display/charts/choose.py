"""Which chart to draw of an output: the user's, else the model's or the planner's, else one that suits the rows."""

import math
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.outputs import ChartSpec, Output
from zeus_nb.core.wording import did_you_mean, first_few, has_word
from zeus_nb.display.charts.build import Encoding, build
from zeus_nb.display.charts.chart import Chart
from zeus_nb.display.charts.columns import Field, combinations, fields_of, joined_calendar
from zeus_nb.errors import ConfigError

# A wider result is a list of records, which a chart would not sum up.
_SUMMARY_COLUMNS = 6
_ROWS_FOR_A_SPREAD = 30
_FEW_BARS = 25
_FEW_COLOURS = 8
_DERIVED = re.compile(r"\b(growth|change|difference|share|percent|rate|ratio|margin|running|cumulative|moving)")
_COUNTS = "count|rows|n|frequency|number.of"
_FILLERS = {"total", "sum", "avg", "average", "mean", "of", "number", "num", "pct", "percent"}
_KINDS_ASKED_FOR = {
    "scatter": r"scatter",
    "hist": r"histogram",
    "box": r"box.?plot",
    "heatmap": r"heat.?map",
    **{kind: rf"\b{kind} (chart|graph|plot)" for kind in ("bar", "line", "area")},
}


def choose_chart(output: Output) -> Chart | None:
    """The output's chart, or None if none would help. Raises ConfigError if the user's own cannot be drawn."""
    asked, suggested, table = output.asked, output.spec, output.table
    if (asked.kind or (suggested.kind if asked == ChartSpec() else None)) == "none" or not len(table):
        return None
    question = output.question.lower()
    in_words = next((kind for kind, pattern in _KINDS_ASKED_FOR.items() if re.search(pattern, question)), None)
    worded = ChartSpec(kind=in_words, stack="stacked" in question)
    summary = len(table) > 1 and not table.entity_type and table.data.num_columns <= _SUMMARY_COLUMNS
    if not summary and asked == suggested == worded == ChartSpec():
        return None
    fields = fields_of(table.data)
    for fallback in dict.fromkeys([suggested, worded]):
        if fallback != ChartSpec() and fallback.kind != "none":
            with suppress(ConfigError):
                return _chart(output, fields, _merged(asked, fallback))
    if asked != ChartSpec():
        return _chart(output, fields, asked)
    if summary:
        with suppress(ConfigError):
            return _chart(output, fields, asked)
    return None


def _merged(asked: ChartSpec, suggested: ChartSpec) -> ChartSpec:
    """The user's spec, with what it leaves open taken from another. Columns are never mixed from both."""
    kinds = {asked.kind, suggested.kind} - {None}
    # A scatter's x and y would mean something else to a histogram or to bars.
    fitting = len(kinds) < 2 or kinds <= {"bar", "line", "area", "heatmap"}
    columns = suggested if fitting and not asked.columns else asked
    return replace(columns, kind=asked.kind or suggested.kind, stack=asked.stack or suggested.stack)


def _chart(output: Output, fields: list[Field], spec: ChartSpec) -> Chart:
    encoding = _Chooser(fields, spec, output.question).encoding()
    chart = build(encoding)
    # A column that was made for the chart, such as two names joined, will be made again.
    names = {field.name for field in fields}
    x, color, facet, *y = (
        field.name if field and field.name in names else None
        for field in (encoding.x, encoding.color, encoding.facet, *encoding.y)
    )
    chosen = ChartSpec(kind=chart.kind, x=x, y=tuple(filter(None, y)), color=color, facet=facet, stack=chart.stack)
    notes = ("Drawn from incomplete data",) * (not output.table.complete)
    return replace(chart, title=output.title[:200] or chart.title, notes=notes + chart.notes, spec=chosen)


def _named(name: str, fields: list[Field]) -> Field:
    """The column that a spec names, whatever its case and underscores."""
    alike = [field for field in fields if field.label.casefold() == name.replace("_", " ").casefold()]
    found = next((field for field in fields if field.name == name), alike[0] if alike else None)
    if found is None:
        names = [field.name for field in fields]
        mend = f"{did_you_mean(name, names)} Its columns are {first_few(names, 30)}."
        raise ConfigError(f"The result has no column {name}.{mend}")
    if found.role == "other":
        raise ConfigError(f"The column {name} holds nothing that can be drawn.")
    return found


class _Chooser:
    """Fills in what a spec leaves open. Raises ConfigError where the rows do not allow it."""

    def __init__(self, fields: list[Field], spec: ChartSpec, question: str) -> None:
        self.spec, self.question, self.rows = spec, question, len(fields[0].data)
        self.x, self.color, self.facet = (
            None if name is None else _named(name, fields) for name in (spec.x, spec.color, spec.facet)
        )
        self.y = [_named(name, fields) for name in spec.y]
        free = [field for field in fields if field not in (self.x, self.color, self.facet, *self.y)]
        self._accept_other_conventions()
        self.measures = [field for field in free if field.role == "measure"]
        if spec != ChartSpec() and not (self.measures or self.y):
            # For someone who insists on a chart, even a year will do as a measure.
            self.measures = [field for field in free if field.is_number and field.role != "other"][-1:]
        keys = [field for field in free if field.role in ("time", "category") and field not in self.measures]
        self.times = [field for field in keys if field.role == "time"]
        self.categories = [field for field in keys if field.role == "category"]
        calendar = joined_calendar([*self.times, *filter(None, [self.x])])
        if calendar and (not self.x or self.x.name == calendar.name):
            self.x, self.times = (calendar, []) if self.x else (None, [calendar])

    def _accept_other_conventions(self) -> None:
        """People also name a sideways bar's length as x, and a heatmap's measure as its colour."""
        if len(self.y) != 1:
            return
        (y,) = self.y
        if self.spec.kind == "heatmap":
            shaded = self.color and self.color.role == "measure" and combinations(self.color) >= combinations(y)
            if shaded or (y.role != "measure" and (not self.color or self.color.is_number)):
                self.y, self.color = [self.color] if self.color else [], y
        elif not y.is_number and self.x and self.x.is_number:
            self.x, self.y = y, [self.x]

    def encoding(self) -> Encoding:
        if text := next((field for field in self.y if not field.is_number), None):
            raise ConfigError(f"A chart's y must hold numbers, and {text.name} does not.")
        kind = self.spec.kind or self._kind()
        if kind == "hist" and not self._is_tally():
            return self._histogram()
        if kind == "scatter":
            return self._scatter()
        if kind == "box":
            return self._box()
        return self._by_keys("bar" if kind == "hist" else kind)

    @property
    def _keys(self) -> list[Field]:
        """The unused columns that tell rows apart, times first."""
        keys = [*self.times, *self.categories]
        return [key for key in keys if combinations(key) > 1] or keys

    @property
    def _ranked_by(self) -> Field | None:
        """The measure that the rows are ordered by, unless they are simply in time order."""
        times = [field for field in (self.x, *self.times) if field and field.role == "time"]
        if times and (times[0].is_sorted or (times[0].is_unbroken and not self.categories)):
            return None
        return next((field for field in reversed([*self.measures, *self.y]) if field.is_sorted), None)

    def _is_tally(self) -> bool:
        """Whether the rows are a histogram's bins already."""
        columns = self._keys + self.measures
        if self.x or self.y or len(columns) != 2:
            return bool(self.x and self.y)
        bins, counts = columns
        numbered = bins.role != "category" or bool(re.match(r"\W*\d", bins.names(np.arange(1))[0]))
        return numbered and has_word(counts.name, _COUNTS) and self.rows <= 2 * _FEW_BARS

    def _kind(self) -> str:
        """The kind that suits the rows. Where their keys repeat, they are records rather than a summary."""
        measures, keys = [*self.y, *self.measures], [self.x] if self.x else self._keys
        if self.spec.stack:
            return "area" if keys and keys[0].role == "time" and combinations(keys[0]) > 36 else "bar"
        if not keys or keys[0].role == "measure":
            return self._kind_for_measures([*keys, *measures])
        if self.x or self.color or self.facet or combinations(*keys[:3]) == self.rows:
            # Two periods of several things are a comparison, not a trend.
            trend = combinations(keys[0]) > (2 if self.categories else 1)
            if keys[0].role == "time" and trend and not self._is_ranking():
                return "line"
            return "scatter" if self._is_cloud(keys) else "bar"
        if self._ranked_by and combinations(*keys[:3]) > 0.6 * self.rows:
            return "bar"
        if len(measures) > 1:
            return "scatter"
        if self.rows >= _ROWS_FOR_A_SPREAD and combinations(keys[0]) <= min(_FEW_BARS, self.rows / 5):
            return "box"
        raise ConfigError("These rows suit no chart by themselves. Name its kind and its columns.")

    def _is_cloud(self, keys: list[Field]) -> bool:
        """Many named things with two measures each, which are better seen as points than as bars."""
        many = combinations(keys[0]) > 2 * _FEW_BARS and not self._ranked_by
        return many and not self.x and not self.y and len(self.measures) > 1

    def _kind_for_measures(self, measures: list[Field]) -> str:
        if len(measures) > 1:
            key, measure = measures[:2]
            tallied = (
                (pa.types.is_integer(key.data.type) or key.is_rising) and measure.is_aggregate and not key.is_aggregate
            )
            return "bar" if tallied and combinations(key) <= _FEW_BARS else "scatter"
        if self.rows < _ROWS_FOR_A_SPREAD and self.spec == ChartSpec():
            raise ConfigError("A few lone numbers need no chart.")
        return "hist"

    def _is_ranking(self) -> bool:
        """Whether the rows are the best of something, rather than every combination of their keys."""
        keys = [field for field in (self.x, self.color, self.facet) if field] + self._keys
        if not self._ranked_by or self.color:
            return False
        return len(keys) < 2 or self.rows < 0.8 * math.prod(map(combinations, keys[:3]))

    def _measures(self, siblings: bool) -> list[Field]:
        """What to measure: what the question names, else what the rows are ranked by, else the first."""
        if self.y:
            return self.y
        if not self.measures:
            raise ConfigError("A chart needs a column of numbers to measure.")
        words = set(re.findall(r"[^\W_]+", self.question.lower()))
        named = [field for field in self.measures if _is_named(field, words)]
        ranked = self._ranked_by
        pool = self._derived() or named or self.measures
        first = ranked if ranked and ranked in pool else pool[0]
        if not siblings:
            return [first]
        # Such as sales_2019 and sales_2020.
        twins = [field for field in self.measures if re.sub(r"\d+", "", field.name) == re.sub(r"\d+", "", first.name)]
        alike = [field for field in pool if field is first or _alike(field, first, self.spec.stack)]
        return (twins if len(twins) > 1 else alike)[: 2 * _FEW_COLOURS]

    def _derived(self) -> list[Field]:
        """If the question asks for a growth, a share or the like, the measures that hold it."""
        wanted = "|".join(_DERIVED.findall(self.question.lower())).replace("percent", "percent|percentage|pct")
        likely = [field for field in self.measures if field.scale.numbers.percent or _DERIVED.search(field.label)]
        return ([field for field in self.measures if has_word(field.name, wanted)] or likely) if wanted else []

    def _histogram(self) -> Encoding:
        if self.x and not self.x.is_number:
            return self._by_keys("bar", counting=True)
        y = [self.x] if self.x else self._measures(siblings=False)
        return Encoding(kind="hist", x=None, y=y, color=self.color, facet=self.facet, stack=self.spec.stack)

    def _box(self) -> Encoding:
        """An x of numbers that is named alone is what to spread, not what to group by."""
        x = self.x if self.y or (self.x and self.measures and self.x.role != "measure") else None
        y = self.y or [self.x if self.x and not x else self._measures(siblings=False)[0]]
        if not y[0].is_number:
            raise ConfigError("A box plot needs a column of numbers.")
        x = x or next((key for key in self._keys if combinations(key) <= self.rows / 2), None)
        return Encoding(kind="box", x=x, y=y, color=self.color, facet=self.facet)

    def _scatter(self) -> Encoding:
        spare = [*self.measures] if self.x or self.y or len(self.measures) > 1 else [*self.times[:1], *self.measures]
        spare += self.times[:1] if self.y else []
        x = self.x or (spare.pop(0) if spare else None)
        y = self.y or spare[:1]
        if not x or not y:
            raise ConfigError("A scatter plot needs two columns of numbers.")
        few = (key for key in self.categories if 1 < combinations(key) <= min(_FEW_COLOURS, self.rows / 2))
        color = self.color or (None if self.x or self.y or self.facet else next(few, None))
        return Encoding(kind="scatter", x=x, y=y, color=color, facet=self.facet)

    def _by_keys(self, kind: str, counting: bool = False) -> Encoding:
        """Bars, lines, areas and heatmaps: one value for each x, colour and facet."""
        ranking = kind == "bar" and self._is_ranking()
        x, color, facet = self.x or self._x(kind, ranking), self.color, self.facet
        # Columns that the spec leaves out still keep apart the rows that would fall on one another.
        for key in sorted((key for key in self._keys if key is not x), key=combinations, reverse=True):
            used = list(filter(None, [x, color, facet]))
            apart = not counting and combinations(*used) < self.rows and combinations(*used) < combinations(*used, key)
            if apart and not color and (not self.x or kind == "heatmap" or self._completes(key, used)):
                color = key
            elif apart and not facet and not self.x and combinations(key) <= 9:
                facet = key
        if counting or (self.x and not self.y and not self.measures):
            y = [Field("rows", pa.chunked_array([np.ones(self.rows, np.int64)]))]
        else:
            y = self._measures(siblings=not color)
        crowded = color and (combinations(color) > _FEW_COLOURS or (kind == "bar" and self.rows > 2 * _FEW_BARS))
        if crowded and not (self.spec.kind or self.color or self.spec.stack or facet):
            kind = "heatmap"
        if kind == "heatmap" and color and not (self.x or self.color or x.has_order):
            # Many names read better down the page than across it.
            x, color = sorted([x, color], key=combinations)
        if kind == "heatmap" and not color and len(y) < 2:
            raise ConfigError("A heatmap needs two columns to group by, and one of numbers.")
        kind = "area" if kind == "line" and self.spec.stack else kind
        stack = self.spec.stack or (kind == "area" and bool(color) and y[0].adds_up)
        return Encoding(kind=kind, x=x, y=y, color=color, facet=facet, stack=stack, ranking=ranking)

    def _completes(self, key: Field, used: list[Field]) -> bool:
        """Whether a few colours for `key` would give every row a mark of its own."""
        return combinations(key) <= 2 * _FEW_COLOURS and combinations(*used, key) == self.rows

    def _x(self, kind: str, ranking: bool) -> Field:
        """The column that marks are placed by: a time, else one that names each row, else the one with most values."""
        keys = self._keys
        if not keys:
            if self.rows == 1:
                self.y = self.y or self.measures[:_FEW_COLOURS]
            elif len(self.measures) > (not self.y):
                return self.measures.pop(0)
            return Field("row", pa.chunked_array([np.arange(1, self.rows + 1)]))
        if kind == "bar" and len(keys) == 2 and self.categories and self.times and combinations(self.times[0]) == 2:
            return keys[1]
        if self.times and not ranking and self.times[0] in keys:
            return max(self.times, key=lambda key: (combinations(key), not has_word(key.name, "year")))
        if telling := [key for key in keys if combinations(key) == self.rows]:
            # Of a code and a name, the name.
            return max(telling, key=lambda key: (not key.is_number, len("".join(key.names(np.arange(self.rows)[:5])))))
        # Such as the best three of each region, which grouped bars would draw with more gaps than bars.
        sparse = self.rows <= min(2 * _FEW_BARS, 0.4 * math.prod(map(combinations, keys[:3])))
        if kind == "bar" and (ranking or sparse) and len(keys) > 1 and not self.spec.stack:
            self.times = self.categories = []
            return _joined(keys[:3])
        return max(keys, key=combinations) if kind != "bar" or combinations(*keys[1:2] or keys) > 6 else keys[0]


def _is_named(field: Field, words: set[str]) -> bool:
    own = set(re.findall(r"[^\W_]+", field.label.lower())) - _FILLERS
    return bool(own) and (own <= words or any(word.isdigit() for word in own & words))


def _alike(one: Field, other: Field, any_size: bool) -> bool:
    """Whether two measures can be read from one axis."""
    small, large = sorted(np.nan_to_num(np.abs(field.values)).max() for field in (one, other))
    units = {
        (each.scale.numbers.currency, each.scale.numbers.percent, each.adds_up, each.data.type) for each in (one, other)
    }
    return len(units) == 1 and (any_size or bool(large <= 8 * small and combinations(one) > 1))


def _joined(keys: list[Field]) -> Field:
    """Several columns as one, such as "JFK / LAX"."""
    parts = []
    for key in keys:
        groups = key.groups_as_given
        # Only a ranking's first rows are drawn, and their values are the first groups.
        names = pa.array([*key.names(groups.firsts[:200]), "…"])
        parts.append(names.take(np.minimum(groups.codes, len(names) - 1)))
    joined = pc.binary_join_element_wise(*parts, " / ")
    return Field(" / ".join(key.label for key in keys), pa.chunked_array([joined]))
