"""Scales and their ticks, for numbers and for time."""

import math
from dataclasses import dataclass

import numpy as np

from zeus_nb.display.charts.chart import Values

_TICKS = 7
_MAGNITUDES = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
# Steps that a calendar or a clock would use, each with the format of its ticks.
_TIME_STEPS = (
    *(("s", step, "%H:%M:%S") for step in (1, 5, 15, 30)),
    *(("m", step, "%H:%M") for step in (1, 5, 15, 30)),
    *(("h", step, "%b %d %H:%M") for step in (1, 3, 6, 12)),
    *(("D", step, "%b %d") for step in (1, 2, 7, 14)),
    *(("M", step, "%b %Y") for step in (1, 2, 3, 6)),
    *(("Y", step, "%Y") for step in (1, 2, 5, 10, 20, 50, 100, 500, 2000)),
)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def place(self, values: Values | float, start: float, end: float) -> Values:
        """Where values fall on a page, if the axis runs from `start` to `end`."""
        share = (np.asarray(values).astype(float) - self.low) / (self.high - self.low)
        return np.asarray(start + share * (end - start))


def axis_for(values: Values, *, zero: bool = False, padded: bool = False, plain: bool = False) -> Axis:
    """`zero` includes zero, `padded` leaves a margin at the ends, and `plain` writes 2013 rather than 2,013."""
    known = values[~np.isnan(values)]
    if known.dtype.kind == "M":
        return _time_axis(known.min(), known.max())
    low, high = float(known.min()), float(known.max())
    if zero:
        low, high = min(low, 0), max(high, 0)
    if high - low <= max(1e-12 * abs(high), 1e-300):
        margin = abs(high) / 10 if abs(high) > 1e-290 else 1
        low, high = low if zero else low - margin, high + margin
    step = _step((high - low) / _TICKS)
    if (known == known.round()).all():
        step = max(step, 1)
    if padded:
        margin = (high - low) / 20
        low, high = low if zero else low - margin, high + margin
    marks = [n * step for n in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]
    return Axis(low, high, [(mark, _tick(mark, step, max(-low, high), plain)) for mark in marks])


def named_axis(names: list[str]) -> Axis:
    """An axis on which 0, 1, 2... stand for `names`."""
    most = _TICKS * (2 if max(map(len, names)) <= 4 else 1)
    return Axis(
        -0.5, len(names) - 0.5, [(float(n), name) for n, name in enumerate(names)][:: math.ceil(len(names) / most)]
    )


def _step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))


def _tick(mark: float, step: float, largest: float, plain: bool) -> str:
    if not mark:
        return "0"
    if largest >= 1e15 or step < 1e-6:
        return f"{mark:.{max(1, math.ceil(math.log10(largest / step)) + 1)}g}"
    for size, letter in _MAGNITUDES:
        if not plain and largest >= max(size, 1e4) and step >= size / 10:
            return f"{mark / size:g}{letter}"
    return f"{mark:{'' if plain else ','}.{max(0, -math.floor(math.log10(step)))}f}"


def _time_axis(first: np.datetime64, last: np.datetime64) -> Axis:
    if first == last:
        at = float(first.astype(int))
        return Axis(at - 1, at + 1, [(at, str(first.astype("datetime64[D]")))])
    for unit, step, form in _TIME_STEPS:  # noqa: B007 - the step that ends the search is the one used
        start, end = (int(moment.astype(f"datetime64[{unit}]").astype(int)) for moment in (first, last))
        if (end - start) / step <= _TICKS:
            break
    # Years count from 1970, and should be round as they are written.
    offset = 1970 if unit == "Y" else 0
    counts = np.arange(start + -(start + offset) % step, end + 1, step)
    marks = [mark for mark in counts.astype(f"datetime64[{unit}]").astype("datetime64[ms]") if mark >= first]
    ticks = [(float(mark.astype(int)), mark.item().strftime(form)) for mark in marks or [first]]
    return Axis(float(first.astype(int)), float(last.astype(int)), ticks)
