"""A chart as a plain value, already reduced to what will be drawn."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Values = np.ndarray[Any, Any]

# Each can be told from the others, and seen on both white and near-black.
COLOURS = ("#4285d6", "#e08a1e", "#2c9c5e", "#d6568c", "#8d6fd1", "#1fa5b0", "#a67c52", "#8a8f98")
INK = "#787e87"


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    x: Values
    """Text for bars, the edges of the bins for a histogram, and otherwise numbers or datetime64."""
    y: Values
    """Floats. NaN stands for a missing value."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Chart:
    kind: Literal["bar", "line", "scatter", "hist"]
    x_label: str
    """What `x` holds. Bars lie on their side, so theirs runs down the page."""
    y_label: str
    series: tuple[Series, ...]
    x_names: tuple[str, ...] = ()
    """For a line over categories: what 0, 1, 2... in `x` stand for."""
    notes: tuple[str, ...] = ()
    """What was left out or reduced. They are drawn inside the chart, so that they travel with a copy of it."""

    @property
    def description(self) -> str:
        if self.kind == "hist":
            return f"Histogram of {self.x_label}"
        return f"{self.kind.capitalize()} chart of {self.y_label} by {self.x_label}"
