"""Which chart suits a result, going by its shape alone."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from zeus_nb.core.table import Table, is_number
from zeus_nb.core.wording import counted
from zeus_nb.display.cells import written_columns
from zeus_nb.display.charts.chart import COLOURS, Chart, Series, Values
from zeus_nb.display.charts.columns import Field, as_calendar, grouped
from zeus_nb.errors import ConfigError

NEEDS: dict[str | None, str] = {
    "bar": "bars need a column of numbers",
    "line": "a line needs a column of numbers",
    "scatter": "a scatter plot needs two columns of numbers",
    "hist": "a histogram needs a column of numbers",
}

_BARS = 20
_LINE_POINTS = 1200
_SCATTER_POINTS = 2000
_BINS = 40
# A wider result is a list of records, which a chart would not sum up.
_SUMMARY_COLUMNS = 6
_ROWS_FOR_A_SPREAD = 30


class _Shape:
    def __init__(self, data: pa.Table, insisting: bool) -> None:
        """For someone `insisting` on a chart, even a year will do as a measure."""
        self.rows = data.num_rows
        fields = [Field(*pair) for pair in zip(data.column_names, data.columns, strict=True)]
        self.measures = [field for field in fields if field.role == "measure"]
        if insisting and not self.measures:
            self.measures = [field for field in fields if is_number(field.data.type)][-1:]
        keys = [field for field in fields if field not in self.measures]
        self.times = as_calendar([field for field in keys if field.role == "time"])
        self.categories = [field for field in keys if field.role == "category"]

    @property
    def ranked(self) -> Field | None:
        """The measure that the rows are ordered by."""
        return next((field for field in reversed(self.measures) if field.is_sorted), None)


def choose_chart(table: Table | None, kind: str | None) -> Chart | None:
    """The chart of that kind or, with None, the one that helps. None if there is none to draw."""
    if kind not in (None, "none", *NEEDS):
        raise ConfigError(f"There is no chart called {kind!r}. Choose from {', '.join(map(str, NEEDS))} or none.")
    if not table or not len(table) or kind == "none":
        return None
    if kind is None and (len(table) < 2 or table.entity_type or table.data.num_columns > _SUMMARY_COLUMNS):
        return None
    shape = _Shape(table.data, insisting=kind is not None)
    if not shape.measures:
        return None
    chart = {None: _automatic, "bar": _bars, "line": _line, "scatter": _scatter, "hist": _histogram}[kind](shape)
    if chart is None or all(np.isnan(series.y).all() for series in chart.series):
        return None
    return chart if table.complete else replace(chart, notes=("Drawn from incomplete data", *chart.notes))


def _automatic(shape: _Shape) -> Chart | None:
    ranking = shape.ranked and not (shape.times and shape.times[0].is_sorted)
    if shape.times and not ranking and (line := _line(shape, strict=True)):
        return line
    if shape.times or shape.categories:
        if len(shape.measures) > 1 and not shape.ranked and shape.rows > _BARS:
            return _scatter(shape)
        return _bars(shape, strict=True) if shape.ranked or shape.rows <= 3 * _BARS else None
    if len(shape.measures) == 1:
        return _histogram(shape) if shape.rows >= _ROWS_FOR_A_SPREAD else None
    key, measure = shape.measures[:2]
    tallied = pa.types.is_integer(key.data.type) and measure.is_aggregate and not key.is_aggregate
    return _bars(shape) if tallied and shape.rows <= _BARS else _scatter(shape)


def _bars(shape: _Shape, strict: bool = False) -> Chart | None:
    """With `strict`, only if each bar has a name of its own or the rows are a ranking."""
    keys, measures = [*shape.times, *shape.categories], shape.measures
    if not keys and len(measures) > 1:
        keys, measures = measures[:1], measures[1:]
    measure = shape.ranked if shape.ranked in measures else measures[0]
    assert measure
    count = min(shape.rows, _BARS)
    label, names = _bar_names(keys, count)
    if strict and len(set(names)) < count and not shape.ranked:
        return None
    notes = (f"The first {count} of {counted(shape.rows, 'row')}",) if count < shape.rows else ()
    series = Series(measure.label, np.array(names, dtype=object), measure.values[:count])
    return Chart(kind="bar", x_label=label, y_label=measure.label, series=(series,), notes=notes)


def _bar_names(keys: list[Field], count: int) -> tuple[str, list[str]]:
    """One column that tells the bars apart, the wordiest if several do, or else all of them together."""
    if not keys:
        return "row", [str(row + 1) for row in range(count)]
    head = pa.table([key.data.slice(0, count) for key in keys], names=[key.name for key in keys])
    columns = written_columns(head, 60)
    telling = [(key, names) for key, names in zip(keys, columns, strict=True) if len(set(names)) == count]
    if telling:
        key, names = max(telling, key=lambda pair: (not is_number(pair[0].data.type), sum(map(len, pair[1]))))
        return key.label, names
    return " / ".join(key.label for key in keys[:3]), [" / ".join(row) for row in zip(*columns[:3], strict=True)]


def _line(shape: _Shape, strict: bool = False) -> Chart | None:
    """With `strict`, only if each line has one value at a time."""
    measures, groups = shape.measures, [*shape.categories, *shape.times[:-1]]
    x_names: list[str] = []
    if shape.times:
        x = shape.times[-1]
    elif groups:
        numbers, x_names = grouped(groups[0], _LINE_POINTS)
        x, groups = Field(groups[0].name if x_names else "row", pa.chunked_array([numbers])), groups[1:]
    elif len(measures) > 1:
        x, *measures = measures
    else:
        x = Field("row", pa.chunked_array([np.arange(1, shape.rows + 1)]))
    lines = _lines(x, measures, groups)
    if strict and any((line.x[1:] == line.x[:-1]).any() or len(line.x) < 2 for line in lines):
        return None
    notes = _unplaced(int(np.isnan(x.values).sum()))
    room = _LINE_POINTS // len(lines)
    if any(len(line.x) > room for line in lines):
        notes += (f"{counted(shape.rows, 'row')}, reduced to the highs and lows of each stretch",)
    named = [line.name for line in lines]
    y_label = ", ".join(named) if named[0] == measures[0].label else measures[0].label
    series = tuple(_extremes(line, room) for line in lines)
    return Chart(kind="line", x_label=x.label, y_label=y_label, series=series, x_names=tuple(x_names), notes=notes)


def _lines(x: Field, measures: list[Field], groups: list[Field]) -> list[Series]:
    """A line for each value of a grouping column, or else for each measure on the first one's scale."""
    order = np.argsort(x.values, kind="stable")[: np.count_nonzero(~np.isnan(x.values))]
    xs = x.values[order]
    repeats = (xs[1:] == xs[:-1]).any()
    # Quarters of different years are never one line, even where no quarter repeats.
    for group in (group for group in groups if repeats or group.role == "time"):
        if not grouped(replace(group, data=group.data[:_LINE_POINTS]), len(COLOURS))[1]:
            continue  # Its first rows already have too many values, which spares numbering millions more.
        numbers, names = grouped(group, len(COLOURS))
        if len(names) > 1:
            members = [order[numbers[order] == number] for number in range(len(names))]
            ys = measures[0].values
            return [Series(name, x.values[rows], ys[rows]) for name, rows in zip(names, members, strict=True)]
    sizes = [np.nan_to_num(np.abs(measure.values)).max() for measure in measures]
    alike = [measure for measure, size in zip(measures, sizes, strict=True) if sizes[0] / 5 <= size <= sizes[0] * 5]
    return [Series(measure.label, xs, measure.values[order]) for measure in alike[: len(COLOURS)]]


def _extremes(line: Series, room: int) -> Series:
    """Keep the ends, and the lowest and highest point of each stretch, so that no spike is lost."""
    if len(line.x) <= room:
        return line
    size = -(-len(line.y) // (room // 2))
    stretches = np.pad(line.y, (0, -len(line.y) % size), constant_values=np.nan).reshape(-1, size)
    starts, missing = np.arange(len(stretches)) * size, np.isnan(stretches)
    lows = starts + np.where(missing, np.inf, stretches).argmin(axis=1)
    highs = starts + np.where(missing, -np.inf, stretches).argmax(axis=1)
    kept = np.unique(np.concatenate([[0, len(line.y) - 1], lows, highs]))
    return Series(line.name, line.x[kept], line.y[kept])


def _scatter(shape: _Shape) -> Chart | None:
    axes = shape.measures if len(shape.measures) > 1 else [*shape.times[:1], *shape.measures]
    if len(axes) < 2:
        return None
    x, y = axes[:2]
    rows: Values = np.flatnonzero(~np.isnan(x.values) & ~np.isnan(y.values))
    notes = _unplaced(shape.rows - len(rows))
    if len(rows) > _SCATTER_POINTS:
        notes += (f"A sample of about {_SCATTER_POINTS:,} of {counted(len(rows), 'point')}, with the extremes",)
        extremes = [pick(axis.values[rows]) for axis in (x, y) for pick in (np.argmin, np.argmax)]
        sample = np.random.default_rng(0).choice(len(rows), _SCATTER_POINTS - len(extremes), replace=False)
        rows = rows[np.union1d(sample, extremes)]
    series = Series(y.label, x.values[rows], y.values[rows])
    return Chart(kind="scatter", x_label=x.label, y_label=y.label, series=(series,), notes=notes)


def _histogram(shape: _Shape) -> Chart | None:
    measure = shape.measures[0]
    values = measure.values[~np.isnan(measure.values)]
    if not len(values):
        return None
    low, high = values.min(), values.max()
    bins = min(_BINS, max(5, int(len(values) ** 0.5)))
    if pa.types.is_integer(measure.data.type) and max(-low, high) < 1e15:
        # Each bin must span as many integers as the next, or the heights would ripple.
        step = (high - low) // bins + 1
        bins = int((high - low) // step) + 1
        low, high = low - 0.5, low - 0.5 + bins * step
    elif high - low <= 1e-12 * abs(high):
        bins, low, high = 1, low - max(0.5, abs(low) / 100), high + max(0.5, abs(high) / 100)
    counts, edges = np.histogram(values, bins, (low, high))
    series = Series("rows", edges, counts.astype(float))
    notes = _unplaced(shape.rows - len(values))
    return Chart(kind="hist", x_label=measure.label, y_label="rows", series=(series,), notes=notes)


def _unplaced(rows: int) -> tuple[str, ...]:
    return (f"{counted(rows, 'row')} with no value left out",) if rows else ()
