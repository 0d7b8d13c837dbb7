"""A chart as a plain value, already reduced to what will be drawn, and the ticks of its axes."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from zeus_nb.core.outputs import ChartSpec
from zeus_nb.core.wording import NumberFormat, text_width

Values = np.ndarray[Any, Any]

# A chart cannot see the page's theme, so each of these shows on both white and near-black.
COLOURS = (
    *("#4285d6", "#e8912d", "#2fa36b", "#d9588c", "#8d6fd1", "#1fadb8", "#a9794c", "#b5b02b", "#d9534a", "#8a8f98"),
    *("#96bdeb", "#f2c185", "#8ad1ac", "#eba3c1", "#c0afe8", "#85d6dc", "#d1b496", "#d9d67f", "#eca29d", "#c0c4ca"),
)
INK = "#757b85"
HEAT_INK = "#1c2430"
WIDTH = 720

_MAGNITUDES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
# Steps that a clock or a calendar would use, each with the format of its ticks.
_TIME_STEPS = (
    *(("s", step, "%H:%M:%S") for step in (1, 5, 15, 30)),
    *(("m", step, "%H:%M") for step in (1, 5, 15, 30)),
    *(("h", step, "%b %d %H:%M") for step in (1, 3, 6, 12)),
    *(("D", step, "%b %d") for step in (1, 2, 7, 14)),
    *(("M", step, "%b %Y") for step in (1, 2, 3, 6)),
    *(("Y", step, "%Y") for step in (1, 2, 5, 10, 20, 50, 100, 500, 2000, 5000)),
)


@dataclass(frozen=True)
class Grain:
    """The period that each of a column's dates stands for, as a count of numpy's units."""

    unit: str
    step: int
    format: str
    """As plotly takes it: strftime's codes, and %q for the quarter."""

    def write(self, moment: Any) -> str:
        return str(moment.strftime(self.format.replace("%q", str((moment.month + 2) // 3))))


@dataclass(frozen=True, kw_only=True)
class Scale:
    """What an axis measures: dates if it has a `grain`, categories if it has `names`, and otherwise numbers."""

    label: str
    names: tuple[str, ...] = ()
    """What 0, 1, 2... stand for. No two are the same."""
    ordered: bool = False
    """The names are periods or numbers, so that a reader can tell those that have no tick."""
    grain: Grain | None = None
    numbers: NumberFormat = field(default_factory=NumberFormat)


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    """One colour's marks in one panel. In a heatmap, one row."""

    name: str
    colour: str
    x: Values
    """Places on the x scale. For a histogram, the edges of the bins."""
    y: Values
    """Floats, with NaN for none. For a box plot, a row for each box: whisker, three quartiles, whisker."""
    outliers: Sequence[Values] = ()
    """For each box, the values beyond its whiskers."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Panel:
    title: str
    y: Scale
    series: tuple[Series, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Chart:
    kind: str
    title: str
    x: Scale
    panels: tuple[Panel, ...]
    legend_title: str = ""
    spec: ChartSpec = field(default_factory=ChartSpec)
    """What would draw the same chart again."""
    stack: bool = False
    sideways: bool = False
    """The x scale runs down the page, which leaves room for long names."""
    notes: tuple[str, ...] = ()
    """What was left out or combined. They are drawn inside the chart, so that they travel with a copy of it."""

    @property
    def legend(self) -> dict[str, str]:
        """The colour of each name, unless there is only one."""
        colours = {series.name: series.colour for panel in self.panels for series in panel.series}
        return colours if len(set(colours.values())) > 1 else {}

    @property
    def shares_y(self) -> bool:
        return len({panel.y for panel in self.panels}) == 1

    @property
    def grid(self) -> tuple[int, int]:
        """How many rows and columns the panels take."""
        count = len(self.panels)
        columns = 1 if count == 1 else 2 if count in (2, 4) else 3
        return math.ceil(count / columns), columns

    @property
    def dots(self) -> tuple[float, float]:
        """The size and the opacity of a scatter's points. A crowd's are small and faint, so that its density shows."""
        points = sum(len(series.x) for panel in self.panels for series in panel.series)
        return (7, 0.85) if points <= 150 else (6, 0.7) if points <= 1000 else (4.5, 0.55)

    @property
    def x_ticks(self) -> int:
        """About how many ticks fit across a panel."""
        return (8, 4, 3)[self.grid[1] - 1]

    @property
    def panel_height(self) -> int:
        if self.kind == "heatmap":
            rows = len(self.heat_rows)
            return rows * (32 if rows <= 8 else 22 if rows <= 20 else 16)
        if not self.sideways:
            return 260 if self.grid[0] == 1 else 170
        names, abreast = len(self.x.names), 1 if self.stack else len(self.legend)
        return names * max(32 if names <= 8 else 23 if names <= 20 else 16, min(15 * abreast, 8 * abreast + 14))

    @property
    def heading(self) -> tuple[list[str], list[str]]:
        """The lines of the title, and those of the notes beneath it."""
        wide = 2 if text_width(self.title) > 1.3 * len(self.title) else 1
        return textwrap.wrap(self.title, 76 // wide), textwrap.wrap(" · ".join(self.notes), 112)

    @property
    def heat_rows(self) -> list[str]:
        return list(dict.fromkeys(series.name for panel in self.panels for series in panel.series))

    @property
    def heat_range(self) -> tuple[float, float]:
        values = np.concatenate([series.y for panel in self.panels for series in panel.series])
        return float(np.nanmin(values)), float(np.nanmax(values))

    def mark_labels(self, panel: Panel, series: Series) -> list[str]:
        """The figures to print on a series' bars or cells: whole, else rounded, else none, as there is room."""
        abreast = 1 if self.kind == "heatmap" else len(self.legend) or 1
        across = 88 if abreast == 1 else 62
        letters = 8 if self.sideways else min(8, across / self.grid[1] / len(self.x.names) / abreast)
        numbers, values = panel.y.numbers, [y for each in panel.series for y in each.y.tolist() if not math.isnan(y)]
        whole = [replace(numbers, decimals=0)] if max(map(abs, values), default=0) >= 1000 else []
        writers: list[Callable[[float], str]] = [numbers, *whole, partial(_rounded, numbers=numbers)]
        if not self.stack and not (self.sideways and abreast > 2):
            for write in writers:
                if all(len(write(y)) <= letters for y in values):
                    return ["" if math.isnan(y) else write(y) for y in series.y.tolist()]
        return [""] * len(series.y)


def heat_colour(value: float, low: float, high: float) -> str:
    """A heatmap cell's colour: pale to blue, or orange through pale to blue if there are negative values."""
    start, end = (0, max(-low, high)) if low < 0 else (low, high)
    share = round(abs(value - start) / (end - start or 1) * 32) / 32
    pale, full = bytes.fromhex("eef3fa"), bytes.fromhex((COLOURS[1] if value < 0 else COLOURS[0])[1:])
    return "#" + bytes(round(a + (b - a) * min(share, 1)) for a, b in zip(pale, full, strict=True)).hex()


@dataclass(frozen=True)
class Axis:
    """A scale with its ends and its ticks."""

    low: float
    high: float
    ticks: list[tuple[float, str]]

    def place(self, values: Values | float, start: float, end: float) -> Values:
        """Where values fall on a page, if the axis runs from `start` to `end`."""
        share = (np.asarray(values).astype(float) - self.low) / (self.high - self.low)
        return np.asarray(start + share * (end - start))


def axis_for(scale: Scale, values: Values, ticks: int, *, zero: bool = False, margin: float = 0.05) -> Axis:
    """An axis that holds `values`, with about so many ticks and a `margin` at each end but a zero."""
    if scale.names:
        return Axis(-0.5, len(scale.names) - 0.5, list(enumerate(scale.names)))
    known = values[~np.isnan(values)]
    if scale.grain:
        return _time_axis(known.min(), known.max(), scale.grain, ticks, margin)
    low, high = (float(known.min()), float(known.max())) if len(known) else (0, 0)
    if zero:
        low, high = min(low, 0), max(high, 0)
    if high - low <= max(1e-12 * abs(high), 1e-300):
        low, high = low - 0.1 * abs(low) * (abs(low) > 1e-290), high + (0.1 * abs(high) if abs(high) > 1e-290 else 1)
    step = max(round_step((high - low) / ticks), float((known == known.round()).all()))
    room = (high - low) * margin
    low, high = low - room * (not zero or low < 0), high + room * (not zero or high > 0)
    marks = [n * step for n in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
    return Axis(low, high, [(mark, _tick(mark, step, max(-low, high), scale.numbers)) for mark in marks])


def time_step(first: np.datetime64, last: np.datetime64, grain: Grain, ticks: int) -> Grain:
    """The step between ticks. It is never finer than the dates are, so three months get three ticks."""
    units = [unit for unit, _, _ in _TIME_STEPS]
    for unit, step, form in _TIME_STEPS[units.index(grain.unit) :]:
        start, end = (int(moment.astype(f"datetime64[{unit}]").astype(int)) for moment in (first, last))
        if (end - start) / step <= ticks and (unit != grain.unit or step % grain.step == 0):
            return Grain(unit, step, grain.format if unit == grain.unit == "M" else form)
    return Grain("Y", 10_000, "%Y")


def _time_axis(first: np.datetime64, last: np.datetime64, grain: Grain, ticks: int, margin: float) -> Axis:
    step = time_step(first, last, grain, ticks)
    start, end = (int(moment.astype(f"datetime64[{step.unit}]").astype(int)) for moment in (first, last))
    # Years count from 1970, and should be round as they are written.
    offset = 1970 if step.unit == "Y" else 0
    counts = np.arange(start + -(start + offset) % step.step, end + 1, step.step)
    marks = [mark for mark in counts.astype(f"datetime64[{step.unit}]").astype("datetime64[ms]") if mark >= first]
    labels = [(float(mark.astype(int)), step.write(mark.item())) for mark in marks]
    low, high = float(first.astype(int)), float(last.astype(int))
    room = (high - low) * margin if high > low else 1000
    return Axis(low - room, high + room, labels if len(labels) > 1 else [(low, grain.write(first.item()))])


def round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))


def _tick(mark: float, step: float, largest: float, numbers: NumberFormat) -> str:
    size, step, largest = (abs(value) * (100 if numbers.fraction else 1) for value in (mark, step, largest))
    unit, letter = next((pair for pair in _MAGNITUDES if largest >= max(pair[0], 1e4)), (1, ""))
    if not size:
        digits = "0"
    elif largest >= 1e15 or step < 1e-6:
        digits = f"{size:.{max(1, math.ceil(math.log10(largest / step)) + 1)}g}"
    elif letter and numbers.commas and step >= unit / 10:
        digits = f"{size / unit:g}{letter}"
    else:
        digits = f"{size:{',' * numbers.commas}.{max(0, -math.floor(math.log10(step) + 1e-9))}f}"
    return numbers.with_unit(digits, mark < 0)


def _rounded(value: float, numbers: NumberFormat) -> str:
    size = float(f"{abs(value) * (100 if numbers.fraction else 1):.3g}")
    unit, letter = next((pair for pair in _MAGNITUDES if size >= pair[0]), (1, ""))
    return numbers.with_unit(f"{size / unit:g}{letter}", value < 0)


def shortened(names: Sequence[str], letters: int) -> list[str]:
    """Names cut to so many letters and still told apart: at the end, else in the middle, else by a number."""
    for tail in (0, letters // 2, letters - 2):
        short = [_cut(name, letters, tail) for name in names]
        if len(set(short)) == len(short):
            return short
    return [f"{_cut(name, letters - 4, 0)} ({number})" for number, name in enumerate(names, 1)]


def _cut(name: str, letters: int, tail: int) -> str:
    if text_width(name) <= letters:
        return name
    wide = 2 if text_width(name) > 1.3 * len(name) else 1
    return f"{name[: (letters - tail - 1) // wide].rstrip()}…{name[len(name) - tail // wide :].lstrip()}"
