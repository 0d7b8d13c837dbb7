"""What an answer shows: its titled tables, the chart wanted of each, and where its figures came from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from zeus_nb.core.wording import did_you_mean
from zeus_nb.errors import ConfigError

if TYPE_CHECKING:
    import pandas as pd

    from zeus_nb.core.table import Table

CHART_KINDS = ("bar", "line", "area", "scatter", "hist", "box", "heatmap", "none")


@dataclass(frozen=True, kw_only=True)
class ChartSpec:
    """The chart that is wanted, by the names of a result's columns. What it leaves open follows from the rows."""

    kind: str | None = None
    x: str | None = None
    y: tuple[str, ...] = ()
    color: str | None = None
    facet: str | None = None
    stack: bool = False

    @property
    def columns(self) -> list[str]:
        """The columns that it names."""
        return [name for name in (self.x, *self.y, self.color, self.facet) if name is not None]

    @classmethod
    def read(cls, value: object) -> ChartSpec:
        """A spec from a kind's name, or from a mapping of its fields. Raises ConfigError."""
        if isinstance(value, ChartSpec):
            return value
        given = value if isinstance(value, Mapping) else {"kind": value}
        parts: dict[str, Any] = {name: part for name, part in given.items() if part is not None}
        names = [each.name for each in fields(cls)]
        if unknown := next((str(name) for name in parts if name not in names), None):
            raise ConfigError(f"A chart has no {unknown}.{did_you_mean(unknown, names)} It takes {', '.join(names)}.")
        if parts.get("kind", "none") not in CHART_KINDS:
            raise ConfigError(f"chart must be one of {', '.join(CHART_KINDS)}, not {parts['kind']!r}.")
        y = parts.get("y", ())
        parts["y"] = tuple(y) if isinstance(y, list | tuple) else (y,)
        columns = [*parts["y"], *(parts[name] for name in ("x", "color", "facet") if name in parts)]
        if not all(isinstance(name, str) for name in columns) or not isinstance(parts.get("stack", False), bool):
            raise ConfigError("A chart's x, y, color and facet are names of columns, and its stack is True or False.")
        return cls(**parts)


@dataclass(frozen=True, kw_only=True, eq=False)
class Output:
    """One table of an answer, with its title and its chart."""

    table: Table
    title: str = ""
    spec: ChartSpec = field(default_factory=ChartSpec)
    """The chart that the model or the planner suggests. If it does not fit the rows, their shape decides."""
    asked: ChartSpec = field(default_factory=ChartSpec)
    """The chart that the user asked for. It comes before `spec`, and if it does not fit the rows they are told."""
    question: str = ""
    """What the rows answer. Its words choose between their measures, where no spec does."""

    @cached_property
    def df(self) -> pd.DataFrame:
        """Every row."""
        from zeus_nb.sql.frames import to_frame

        return to_frame(self.table)

    @cached_property
    def chart(self) -> Any:
        """A plotly figure, or None where no chart helps or fits. Raises ConfigError if `asked` names bad columns."""
        from zeus_nb.display import make_chart

        try:
            return make_chart(self)
        except ConfigError:
            if self.asked != ChartSpec(kind=self.asked.kind):
                raise
            return None

    def __repr__(self) -> str:
        return f"<Output: {f'{self.title!r}, ' if self.title else ''}{len(self.table):,} rows>"


@dataclass(frozen=True, kw_only=True)
class FigureOrigin:
    """Where one figure of an answer's text came from."""

    start: int
    end: int
    """The figure is `text[start:end]`."""
    origin: str | None
    """Such as "r2: profit of December 2020, less that of December 2019". None if it was not found."""


class Shown:
    """A value that displays itself: as HTML in a notebook, and as plain text elsewhere."""

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, object]:
        from zeus_nb.display import bundle

        return bundle(self)

    def __str__(self) -> str:
        from zeus_nb.display import plain_text

        return plain_text(self)
