"""Makes a Chart from chosen columns: splits the rows into series, and reduces them to what can be seen."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from zeus_nb.core.wording import NumberFormat, counted
from zeus_nb.display.charts.chart import COLOURS, Chart, Panel, Scale, Series, Values, round_step
from zeus_nb.display.charts.columns import Field, Groups, combinations
from zeus_nb.errors import ConfigError

_PANELS = 12
_HEATMAP_ROWS = 50
# Up to this many named bars are all drawn. Of more, half as many are, which reads better than a wall of them.
_NAMED_BARS = 60
_ORDERED_BARS = 150
_LINE_POINTS = 1500
_SCATTER_POINTS = 10_000
_SCATTER_SAMPLE = 2000
_BINS = 40
_OUTLIERS = 30


@dataclass(frozen=True, kw_only=True, eq=False)
class Encoding:
    """Which column plays which part in a chart."""

    kind: str
    x: Field | None
    """A histogram has none, as it bins its `y`. A box plot may have none."""
    y: list[Field]
    color: Field | None = None
    facet: Field | None = None
    stack: bool = False
    ranking: bool = False
    """The rows are in order of a measure, and the bars keep that order."""


@dataclass(frozen=True, eq=False)
class _Part:
    """The rows of one series."""

    panel: str
    name: str
    colour: str
    measure: Field
    rows: Values

    @property
    def values(self) -> Values:
        return np.asarray(self.measure.values[self.rows])

    def series(self, x: Values, y: Values) -> Series:
        return Series(name=self.name, colour=self.colour, x=x, y=y)


def build(encoding: Encoding) -> Chart:
    """Raises ConfigError if no row has anything to draw."""
    return _Builder(encoding).chart()


class _Builder:
    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding
        self.notes: dict[str, None] = {}
        self.rows = len(encoding.y[0].data)
        # One axis cannot show both dollars and percent, nor one legend both groups and measures.
        units = {(field.scale.numbers.currency, field.scale.numbers.percent) for field in encoding.y}
        self.panel_a_measure = len(encoding.y) > 1 and not encoding.facet and bool(encoding.color or len(units) > 1)

    def chart(self) -> Chart:
        encoding = self.encoding
        x, places = self._x()
        parts = self._parts(places)
        if all(np.isnan(part.values).all() for part in parts):
            raise ConfigError("The rows hold no values to draw.")
        draw: Callable[[list[_Part], Values], list[Series]] = {
            "scatter": self._points,
            "hist": self._bins,
            "box": self._boxes,
            "line": self._lines,
            "area": self._lines,
        }.get(encoding.kind, self._bars)
        drawn = list(zip(parts, draw(parts, places), strict=True))
        panels = [
            Panel(
                title=title,
                y=self._y(next(part.measure for part in parts if part.panel == title)),
                series=tuple(series for part, series in drawn if part.panel == title),
            )
            for title in dict.fromkeys(part.panel for part in parts)
        ]
        return Chart(
            kind=encoding.kind,
            title=self._title(),
            x=x,
            panels=tuple(panels),
            legend_title=encoding.color.label if encoding.color else "",
            stack=encoding.stack and len(parts) > len(panels),
            sideways=self._is_sideways(x, len(panels)),
            notes=tuple(self.notes),
        )

    def _title(self) -> str:
        encoding = self.encoding
        measured = _listed([field.label for field in encoding.y])
        keys = [field.label for field in (encoding.x, encoding.color, encoding.facet) if field]
        if encoding.kind == "scatter":
            measured = f"{measured} against {keys.pop(0)}"
        elif encoding.kind in ("hist", "box"):
            measured = f"distribution of {measured}"
        title = f"{measured} by {_listed(list(dict.fromkeys(keys)))}" if keys else measured
        return title[:1].upper() + title[1:]

    def _y(self, measure: Field) -> Scale:
        if self.encoding.kind == "hist":
            return Scale(label="rows", numbers=NumberFormat(decimals=0))
        if self.panel_a_measure or len(self.encoding.y) == 1:
            return measure.scale
        values = np.concatenate([field.values[:50] for field in self.encoding.y]).tolist()
        return Scale(label="", numbers=NumberFormat.of(self.encoding.y[0].name, values))

    def _is_sideways(self, x: Scale, panels: int) -> bool:
        if self.encoding.kind not in ("bar", "box") or x.ordered:
            return False
        return len(x.names) * (max(map(len, x.names)) + 2) * min(panels, 3) > 84 or len(x.names) > 12

    def _x(self) -> tuple[Scale, Values]:
        """The x scale, and each row's place on it. A row that is not drawn has NaN."""
        field, kind = self.encoding.x, self.encoding.kind
        if kind == "hist":
            return self.encoding.y[0].scale, np.zeros(self.rows)
        if field is None:
            return Scale(label="", names=(" ",)), np.zeros(self.rows)
        if kind in ("line", "area", "scatter") and field.is_continuous and not field.is_month_number:
            self._note_missing(int(np.isnan(field.values).sum()))
            return field.scale, field.values
        groups = self._x_groups(field)
        ordered = field.has_order and field.role != "category" and not self.encoding.ranking
        scale = Scale(label=field.label, names=_names(field, groups), ordered=ordered)
        return scale, np.where(groups.codes < 0, np.nan, groups.codes)

    def _x_groups(self, field: Field) -> Groups:
        encoding = self.encoding
        ranking = encoding.ranking and not (field.has_order and field.is_unbroken and field.role != "category")
        groups = field.groups_as_given if ranking else field.groups
        if ranking and not encoding.color and not encoding.facet and len(groups) > 0.6 * self.rows:
            # Two people of one name are two bars.
            groups = Groups(np.arange(self.rows), np.arange(self.rows))
        if encoding.kind in ("line", "area", "scatter"):
            return self._limited(field, groups, _LINE_POINTS, _LINE_POINTS, first=True)
        if field.has_order and not ranking and field.role != "category" and encoding.kind != "box":
            return self._limited(field, groups, _ORDERED_BARS, _ORDERED_BARS, first=True)
        abreast = combinations(encoding.color) if encoding.color and not encoding.stack else len(encoding.y)
        most = _NAMED_BARS if encoding.kind == "heatmap" else min(_NAMED_BARS, max(12, 2 * _NAMED_BARS // abreast))
        return self._limited(field, groups, most, max(12, most // 2), first=ranking)

    def _limited(self, field: Field, groups: Groups, most: int, kept: int, first: bool = False) -> Groups:
        """The groups or, if there are over `most`, the `kept` first or largest of them."""
        if len(groups) <= most:
            return groups
        self.notes[f"The {'first' if first else 'largest'} {kept:,} of {len(groups):,} values of {field.label}"] = None
        if first:
            return groups.reordered(np.arange(kept))
        by_rows = self.encoding.kind in ("scatter", "hist", "box")
        sizes = np.bincount(groups.codes, None if by_rows else np.abs(np.nan_to_num(self.encoding.y[0].values)))
        largest = np.argsort(-sizes, kind="stable")[:kept]
        return groups.reordered(np.sort(largest) if field.has_order and field.role == "time" else largest)

    def _split(self, field: Field | None, most: int) -> tuple[Values, tuple[str, ...]]:
        """The number of each row's colour or facet, and their names."""
        if field is None:
            return np.zeros(self.rows, int), ("",)
        if field.role == "measure" and combinations(field) > most:
            known = field.values[~np.isnan(field.values)]
            edges = np.unique(np.quantile(known, np.linspace(0, 1, 6), method="lower")) if len(known) else known
            write = field.scale.numbers
            names = [f"{write(low)} to {write(high)}" for low, high in pairwise(edges.tolist())]
            codes = np.where(np.isnan(field.values), len(names), np.searchsorted(edges[1:-1], field.values))
            return codes, (*names, "–")
        groups = self._limited(field, field.groups, most, most if most > len(COLOURS) else min(most, 10))
        return groups.codes, _names(field, groups)

    def _parts(self, places: Values) -> list[_Part]:
        encoding = self.encoding
        colours, names = self._split(encoding.color, _HEATMAP_ROWS if encoding.kind == "heatmap" else len(COLOURS))
        facets, titles = self._split(encoding.facet, _PANELS)
        cells = np.where((colours < 0) | (facets < 0) | np.isnan(places), -1, facets * len(names) + colours)
        parts = []
        for cell in np.flatnonzero(np.bincount(cells + 1)[1:]).tolist():
            (facet, colour), rows = divmod(cell, len(names)), np.flatnonzero(cells == cell)
            for number, measure in enumerate(encoding.y):
                in_legend = len(encoding.y) > 1 and not self.panel_a_measure
                name = ", ".join(filter(None, [names[colour], measure.label * in_legend]))
                shade = COLOURS[(colour * len(encoding.y) + number if in_legend else colour) % len(COLOURS)]
                panel = measure.label if self.panel_a_measure else titles[facet]
                parts.append(_Part(panel, name or panel or measure.label, shade, measure, rows))
        return parts

    def _note_missing(self, rows: int) -> None:
        if rows:
            self.notes[f"{counted(rows, 'row')} with no value left out"] = None

    def _one_value_each(self, part: _Part, places: Values) -> Series:
        """A series in order of x. Rows that share an x are added up or averaged, and the chart says so."""
        xs, ys = places[part.rows], part.values
        if (xs[1:] > xs[:-1]).all():
            return part.series(xs, ys)
        different, codes = np.unique(xs, return_inverse=True)
        counts, sums = np.bincount(codes, ~np.isnan(ys)), np.bincount(codes, np.nan_to_num(ys))
        if len(different) < len(xs) and self.encoding.x and part.measure.name != "rows":
            how = "added up" if part.measure.adds_up else "averaged"
            self.notes[f"Rows with the same {self.encoding.x.label} are {how}"] = None
        combined = sums if part.measure.adds_up else sums / np.maximum(counts, 1)
        return part.series(different, np.where(counts > 0, combined, np.nan))

    def _bars(self, parts: list[_Part], places: Values) -> list[Series]:
        return [self._one_value_each(part, places) for part in parts]

    def _lines(self, parts: list[_Part], places: Values) -> list[Series]:
        lines = self._bars(parts, places)
        room = max(100, _LINE_POINTS // len(lines))
        if self.encoding.stack:
            # Layers need the same places, and a missing one adds nothing.
            xs = np.unique(np.concatenate([line.x for line in lines]))
            layers = np.zeros((len(lines), len(xs)))
            for layer, line in zip(layers, lines, strict=True):
                layer[np.searchsorted(xs, line.x)] = np.nan_to_num(line.y)
            lines = [replace(line, x=xs, y=layer) for line, layer in zip(lines, layers, strict=True)]
            kept = [_extremes(layers.sum(axis=0), room)] * len(lines)
        else:
            kept = [_extremes(line.y, room) for line in lines]
        if any(len(line.x) > room for line in lines):
            self.notes[f"{counted(self.rows, 'row')}, reduced to the highs and lows of each stretch"] = None
        return [replace(line, x=line.x[rows], y=line.y[rows]) for line, rows in zip(lines, kept, strict=True)]

    def _points(self, parts: list[_Part], places: Values) -> list[Series]:
        known = [part.rows[~np.isnan(part.values)] for part in parts]
        total = sum(map(len, known))
        self._note_missing(sum(len(part.rows) for part in parts) - total)
        clouds = []
        for part, rows in zip(parts, known, strict=True):
            if total > _SCATTER_POINTS and len(rows):
                size = -(-len(rows) * _SCATTER_SAMPLE // total)
                rows = rows[_sample(places[rows].astype(float), part.measure.values[rows], size)]
            clouds.append(part.series(places[rows], part.measure.values[rows]))
        if total > _SCATTER_POINTS:
            drawn = sum(len(cloud.x) for cloud in clouds)
            self.notes[f"A sample of {drawn:,} of {counted(total, 'point')}, with the outlying ones"] = None
        return clouds

    def _bins(self, parts: list[_Part], places: Values) -> list[Series]:
        known = [part.values[~np.isnan(part.values)] for part in parts]
        self._note_missing(sum(len(part.rows) for part in parts) - sum(map(len, known)))
        edges = _bin_edges(np.concatenate(known), all(pa.types.is_integer(one.data.type) for one in self.encoding.y))
        counts = (np.histogram(values, edges)[0].astype(float) for values in known)
        return [part.series(edges, heights) for part, heights in zip(parts, counts, strict=True)]

    def _boxes(self, parts: list[_Part], places: Values) -> list[Series]:
        drawn = []
        for part in parts:
            known = ~np.isnan(part.values)
            xs, ys = places[part.rows][known], part.values[known]
            different = np.flatnonzero(np.bincount(xs.astype(int)))
            boxes = [_box(ys[xs == x]) for x in different]
            if any(len(outliers) > _OUTLIERS for _, outliers in boxes):
                self.notes[f"Each box shows up to {_OUTLIERS} of its outliers, with the furthest"] = None
            series = part.series(different.astype(float), np.array([marks for marks, _ in boxes]).reshape(-1, 5))
            spread = (np.linspace(0, len(far) - 1, min(len(far), _OUTLIERS)).astype(int) for _, far in boxes)
            drawn.append(replace(series, outliers=[far[kept] for (_, far), kept in zip(boxes, spread, strict=True)]))
        return drawn


def _names(field: Field, groups: Groups) -> tuple[str, ...]:
    """Each group's name. One that repeats gets a number, as plotly would put both in one place."""
    seen: Counter[str] = Counter()
    names = []
    for name in field.names(groups.firsts):
        seen[name] += 1
        names.append((name or "(empty)") + (f" ({seen[name]})" if seen[name] > 1 else ""))
    return tuple(names)


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _extremes(ys: Values, room: int) -> Values:
    """The places of a line's ends, and of the lowest and highest point of each stretch, so that no spike is lost."""
    if len(ys) <= room:
        return np.arange(len(ys))
    size = -(-len(ys) // (room // 2))
    stretches = np.pad(ys, (0, -len(ys) % size), constant_values=np.nan).reshape(-1, size)
    starts, missing = np.arange(len(stretches)) * size, np.isnan(stretches)
    lows = starts + np.where(missing, np.inf, stretches).argmin(axis=1)
    highs = starts + np.where(missing, -np.inf, stretches).argmax(axis=1)
    return np.unique(np.concatenate([[0, len(ys) - 1], lows, highs]))


def _sample(xs: Values, ys: Values, size: int) -> Values:
    """The places of a fixed random sample, of the extremes, and of a point in each square of a grid that has any."""
    side = max(4, int(size**0.5 * 0.7))
    across, up = (((axis - axis.min()) / (np.ptp(axis) or 1) * (side - 1)).astype(int) for axis in (xs, ys))
    squares = np.zeros(side * side, int)
    squares[across * side + up] = np.arange(len(xs))
    extremes = [pick(axis) for axis in (xs, ys) for pick in (np.argmin, np.argmax)]
    return np.unique(np.concatenate([np.random.default_rng(0).choice(len(xs), size, replace=False), squares, extremes]))


def _bin_edges(values: Values, whole: bool) -> Values:
    """Round edges. Bins of whole numbers each span as many of them, or their heights would ripple."""
    low, high = float(values.min()), float(values.max())
    if high - low <= max(1e-12 * abs(high), 1e-290):
        half = max(0.5, abs(low) / 100)
        return np.array([low - half, high + half])
    if whole and high - low < _BINS:
        return np.arange(low - 0.5, high + 1)
    step = round_step((high - low) / min(_BINS, max(6, 1.5 * len(values) ** 0.5)))
    edges = np.arange(np.floor(low / step), np.floor(high / step) + 2) * step
    edges[0], edges[-1] = min(edges[0], low), max(edges[-1], high)
    return np.asarray(edges)


def _box(values: Values) -> tuple[list[float], Values]:
    """A box's five marks, with whiskers to the last values within 1.5 times its length, and its sorted outliers."""
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75])
    near = (values >= lower - 1.5 * (upper - lower)) & (values <= upper + 1.5 * (upper - lower))
    marks = [values[near].min(initial=lower), lower, median, upper, values[near].max(initial=upper)]
    return marks, np.sort(values[~near])
