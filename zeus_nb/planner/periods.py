"""Reads named and relative periods, such as "Q3 2024" and "the last 30 days", and works out their dates."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from datetime import date, timedelta

from zeus_nb.planner import query as q

_FIRST_HALF = ("January", "February", "March", "April", "May", "June")
MONTHS = (*_FIRST_HALF, "July", "August", "September", "October", "November", "December")
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS_IN = {"month": 1, "quarter": 3, "half": 6, "year": 12, "decade": 120}
_ORDINALS = {"first": 1, "1st": 1, "second": 2, "2nd": 2, "third": 3, "3rd": 3, "fourth": 4, "4th": 4}

_YEAR = r"(?P<year>(?:1[89]|20)\d\d)"
_MONTH = "(?P<month>" + "|".join(f"{name[:3]}(?:{name[3:]})?".lower() for name in MONTHS) + "|sept)"
_DAY = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?"
_OF_YEAR = rf"(?: (?:of |, )?{_YEAR})?"
_NAMED = [
    re.compile(pattern)
    for pattern in (
        rf"(?:year |calendar year )?{_YEAR}",
        rf"{_YEAR}[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?))?",
        rf"(?:month of )?{_MONTH}(?: {_DAY})?{_OF_YEAR}",
        rf"{_DAY} (?:of )?{_MONTH}{_OF_YEAR}",
        rf"(?:q|quarter )(?P<quarter>[1-4]){_OF_YEAR}",
        rf"{_YEAR} ?q(?P<quarter>[1-4])",
        rf"(?P<quarter>{'|'.join(_ORDINALS)}) quarter{_OF_YEAR}",
        rf"(?:h(?=\d)|(?=\w+ half))(?P<half>1|2|first|second)(?: half)? (?:of )?{_YEAR}",
        r"(?P<decade>(?:1[89]|20)\d0)s",
    )
]
_UNIT = r"(?P<unit>day|week|month|quarter|year)"
_RELATIVE = re.compile(
    rf"(?P<which>last|past|previous|prior|trailing|latest|most recent|this|current)"
    rf"(?: (?P<count>[1-9]\d{{0,2}}))? {_UNIT}s?"
)
_SHORTHAND = {"today": ("day", "this"), "yesterday": ("day", "previous")} | {
    phrase: (unit, "this") for unit in ("year", "quarter", "month") for phrase in (f"{unit[0]}td", f"{unit} to date")
}


@dataclass(frozen=True, kw_only=True)
class Named:
    """A period by its name. With no year it recurs, as "March" and "Mondays" do."""

    year: int | None = None
    decade: int | None = None
    half: int | None = None
    quarter: int | None = None
    month: int | None = None
    day: int | None = None
    weekdays: tuple[str, ...] = ()

    @property
    def unit(self) -> str:
        units = ("day", "month", "quarter", "half", "year", "decade")
        return next((unit for unit in units if getattr(self, unit)), "weekday")

    def dates(self) -> Dates | None:
        """None if it recurs. Raises ValueError if there is no such date."""
        if not (year := self.year or self.decade):
            return None
        month = self.month or (3 * self.quarter - 2 if self.quarter else 6 * self.half - 5 if self.half else 1)
        start = date(year, month, self.day or 1)
        return Dates(start, shifted(start, self.unit, 1), str(self))

    def completed(self, other: Named) -> Named:
        """In "March to May 2020", March is of 2020 too."""
        return replace(self, year=other.year) if not (self.year or self.decade or self.weekdays) else self

    def __str__(self) -> str:
        if self.weekdays:
            return {2: "weekends", 5: "weekdays"}.get(len(self.weekdays), f"{self.weekdays[0]}s")
        parts = (
            self.day,
            self.month and MONTHS[self.month - 1],
            self.quarter and f"Q{self.quarter}",
            self.half and f"H{self.half}",
            self.year,
            self.decade and f"the {self.decade}s",
        )
        return " ".join(str(part) for part in parts if part)


@dataclass(frozen=True)
class Relative:
    """This, the last, the previous or the latest one or more days, months..."""

    unit: str
    which: str
    count: int = 1

    def dates(self, latest: date, today: date) -> Dates:
        """Counted from today while the data is current, and otherwise from its latest date."""
        is_current = latest >= shifted(start_of(today, self.unit), self.unit, -1) and self.which != "latest"
        steps_back = self.which == "previous" or (self.which == "last" and is_current and self.count == 1)
        anchor = today if is_current and self.count == 1 else latest if self.which == "latest" else min(latest, today)
        end = shifted(start_of(anchor, self.unit), self.unit, 1 - steps_back * self.count)
        start = shifted(end, self.unit, -self.count)
        first, last = period_name(start, self.unit), period_name(shifted(end, self.unit, -1), self.unit)
        return Dates(start, end, first if self.count == 1 else f"{first} to {last}")


@dataclass(frozen=True)
class Dates:
    start: date
    end: date
    """The day after the last."""
    name: str


def read_period(text: str) -> Named | Relative | None:
    """The period that some words in lower case name, if they name one."""
    for pattern in _NAMED:
        if found := pattern.fullmatch(text):
            parts = {unit: _number(written) for unit, written in found.groupdict().items() if written}
            return Named(**parts) if 1 <= parts.get("month", 1) <= 12 and parts.get("day", 1) else None  # type: ignore[arg-type]
    if found := _RELATIVE.fullmatch(text):
        which = {"past": "last", "trailing": "last", "prior": "previous", "current": "this", "most recent": "latest"}
        return Relative(found["unit"], which.get(found["which"], found["which"]), int(found["count"] or 1))
    if text in _SHORTHAND:
        return Relative(*_SHORTHAND[text])
    days = {"weekend": WEEKDAYS[5:], "weekday": WEEKDAYS[:5]} | {day.lower(): (day,) for day in WEEKDAYS}
    return Named(weekdays=days[day]) if (day := text.removesuffix("s")) in days else None


def _number(written: str) -> int:
    if written.isdigit():
        return int(written)
    return _ORDINALS.get(written) or 1 + [name[:3].lower() for name in MONTHS].index(written[:3])


def start_of(day: date, unit: str) -> date:
    if unit in ("day", "week"):
        return day - timedelta(day.weekday() if unit == "week" else 0)
    return date(day.year, day.month - (day.month - 1) % _MONTHS_IN[unit], 1)


def shifted(start: date, unit: str, count: int) -> date:
    """The first day of the period that is so many after the one that begins at `start`."""
    if unit in ("day", "week"):
        return start + timedelta(count * (7 if unit == "week" else 1))
    year, month = divmod(start.year * 12 + start.month - 1 + count * _MONTHS_IN[unit], 12)
    return date(year, month + 1, 1)


def period_name(start: date, unit: str) -> str:
    """Such as "May 2026", "Q2 2026" or "the week of 4 May 2026"."""
    if unit in ("year", "quarter"):
        return f"Q{(start.month + 2) // 3} {start.year}" if unit == "quarter" else str(start.year)
    month = f"{MONTHS[start.month - 1]} {start.year}"
    return month if unit == "month" else f"{'the week of ' * (unit == 'week')}{start.day} {month}"


def calendar_order(value: q.Expression) -> tuple[str, ...]:
    """The names of days or of months that an expression holds, in their order. Empty if it holds something else."""
    if isinstance(value, q.DatePart):
        return WEEKDAYS if value.unit == "weekday" else ()
    if isinstance(value, q.ColumnRef) and value.column.has_few_values and (held := value.column.column.examples)[1:]:
        for names in (WEEKDAYS, MONTHS):
            ordered = [each for name in names for each in held if each[2:] and name.lower().startswith(each.lower())]
            if len(ordered) == len(held):
                return tuple(ordered)
    return ()
