"""A table's profile: its findings, and then a line for each column."""

from dataclasses import dataclass

from zeus_nb.core.wording import aligned, counted, lines, one_line
from zeus_nb.display.page import render, wrap
from zeus_nb.planner.profile import Profile, percentage
from zeus_nb.planner.profile_query import ColumnProfile

_COLUMNS = 200
_FINDINGS = 30
_BARS = 16
_BAR_PIXELS = 20
_NAMED_VALUES = 3


@dataclass(frozen=True)
class _ColumnLine:
    name: str
    type: str
    missing: str
    distinct: str
    bars: list[int]
    """Heights in pixels: a histogram, or the counts of the commonest values."""
    is_histogram: bool
    summary: str


def html(profile: Profile) -> str:
    columns = _columns(profile)
    parts = {"size": _size(profile), "findings": _findings(profile), "notes": _notes(profile)}
    return wrap(render("profile", table=one_line(profile.table, 80), columns=columns, **parts))


def text(profile: Profile) -> str:
    rows = [(one.name, one.type, one.missing, one.distinct, one.summary) for one in _columns(profile)]
    table = aligned([("column", "type", "missing", "distinct", "values"), *rows], right=(2, 3))
    findings = [f"- {finding}" for finding in _findings(profile)]
    return lines([f"{profile.table}: {_size(profile)}", "", *findings, "", *table, "", *_notes(profile)])


def _size(profile: Profile) -> str:
    size = f"{counted(profile.rows, 'row')}, {counted(len(profile.columns), 'column')}"
    return size + ", no duplicate rows" * (profile.duplicate_rows == 0 and profile.rows > 1)


def _findings(profile: Profile) -> list[str]:
    shown, more = [one_line(one, 600) for one in profile.findings[:_FINDINGS]], len(profile.findings) - _FINDINGS
    return [*shown, f"{more:,} more are in .findings."] if more > 0 else shown or ["Nothing unusual was found."]


def _notes(profile: Profile) -> list[str]:
    more = len(profile.columns) - _COLUMNS
    return [*([f"{counted(more, 'more column')} in .df."] if more > 0 else []), *profile.notes]


def _columns(profile: Profile) -> list[_ColumnLine]:
    return [
        _ColumnLine(
            name=one_line(column.role.name, 60),
            type=one_line(column.role.column.type, 24),
            missing=f"{column.missing:,} ({percentage(column.missing, profile.rows)})" if column.missing else "",
            distinct="" if column.distinct is None else f"{column.distinct:,}",
            bars=_bars(column, profile.rows),
            is_histogram=bool(column.histogram),
            summary=_summary(column, profile.rows),
        )
        for column in profile.columns[:_COLUMNS]
    ]


def _bars(column: ColumnProfile, rows: int) -> list[int]:
    """Values that are all different have no shape worth drawing."""
    counts = column.histogram or list(column.values.values())[:_BARS]
    if len(counts) < 2 or (column.values and column.distinct == rows - column.missing):
        return []
    return [max(bool(count), round(_BAR_PIXELS * count / (max(counts) or 1))) for count in counts]


def _summary(column: ColumnProfile, rows: int) -> str:
    if column.low is not None and column.high is not None:
        if column.low == column.high:
            return column.write(column.low)
        middle = {"median": column.median, "mean": column.mean} if column.role.is_measure else {}
        figures = (f"{name} {column.write(figure)}" for name, figure in middle.items() if figure is not None)
        return " · ".join([f"{column.write(column.low)} to {column.write(column.high)}", *figures])
    named = [(one_line(value, 28), count) for value, count in list(column.values.items())[:_NAMED_VALUES]]
    more = ["…"] * ((column.distinct or 0) > len(named))
    if named and column.distinct == rows - column.missing:
        return "all different: " + " · ".join([*(value for value, _ in named), *more])
    sized = (f"{value} {percentage(count, rows) if count >= rows / 100 else f'({count:,})'}" for value, count in named)
    return " · ".join([*sized, *more])
