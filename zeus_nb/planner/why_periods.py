"""The two periods that `why` compares, read from the ways that people write them."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from zeus_nb.errors import CallError

_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DAYS = {"week": 7, "day": 1}
_DAY_FORMATS = ("%Y %m %d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%Y %m %d 00:00:00")
_MONTH_FORMATS = ("%Y %m", "%m %Y", "%B %Y", "%b %Y", "%Y %B", "%Y %b")
_LATEST = re.compile(r"(?:the )?(?:(last|previous)|this|latest|current)? ?(year|quarter|month|week|day)")
_YEAR_EARLIER = re.compile(
    r"(?:the )?(?:same \w+ )?(?:(?:a |one )?year (?:earlier|before|ago)|(?:last|previous) year)|yoy"
)
_ONE_BEFORE = re.compile(r"(?:the )?(?:previous|prior|(?:previous|prior|last) (\w+)|(\w+) before)")
_FORMS = "2020, 2020-Q4, 2020-12, December 2020, 2020-W50 or 2020-12-05"


@dataclass(frozen=True)
class CalendarPeriod:
    """A year, quarter, month, week or day. Weeks start on Monday."""

    unit: str
    start: date

    @classmethod
    def around(cls, day: date, unit: str) -> CalendarPeriod:
        if unit in _DAYS:
            return cls(unit, day - timedelta(days=day.weekday() % _DAYS[unit]))
        return cls(unit, date(day.year, day.month - (day.month - 1) % _MONTHS[unit], 1))

    @property
    def bounds(self) -> tuple[date, date]:
        """Its first day, and the day after its last."""
        return self.start, self.shifted(1).start

    def shifted(self, periods: int) -> CalendarPeriod:
        if self.unit in _DAYS:
            return CalendarPeriod(self.unit, self.start + timedelta(days=periods * _DAYS[self.unit]))
        year, month = divmod(12 * self.start.year + self.start.month - 1 + periods * _MONTHS[self.unit], 12)
        return CalendarPeriod(self.unit, date(year, month + 1, 1))

    def year_earlier(self) -> CalendarPeriod:
        if self.unit == "day":
            day = 28 if (self.start.month, self.start.day) == (2, 29) else self.start.day
            return CalendarPeriod("day", self.start.replace(year=self.start.year - 1, day=day))
        return self.shifted(-52 if self.unit == "week" else -12 // _MONTHS[self.unit])

    def __str__(self) -> str:
        year = self.start.year
        names = {
            "year": f"{year}",
            "quarter": f"Q{self.start.month // 3 + 1} {year}",
            "month": f"{self.start:%B} {year}",
        }
        return names.get(self.unit) or "the week of " * (self.unit == "week") + written_day(self.start)


@dataclass(frozen=True)
class DateRange:
    """The dates that the data has."""

    first: date
    last: date
    count: int

    @property
    def step(self) -> float:
        """The usual days from one date to the next: about 30 where each month has one."""
        return (self.last - self.first).days / (self.count - 1) if self.count > 1 else 1

    @property
    def usual_unit(self) -> str:
        days = (self.last - self.first).days
        if self.step > 80 and self.first.day == self.last.day:
            return "year" if self.step > 360 else "quarter"
        return "month" if days >= 28 else "week" if days >= 13 else "day"

    def ends_within(self, period: CalendarPeriod) -> bool:
        """Whether another date was due before the period's end."""
        due = self.step + 3 if self.step >= 28 else round(self.step)
        return due < (period.bounds[1] - self.last).days

    def starts_within(self, period: CalendarPeriod) -> bool:
        return self.step + 3 * (self.step >= 28) <= (self.first - period.start).days


def written_day(day: date) -> str:
    return f"{day.day} {day:%B} {day.year}"


def read_period(written: str, dates: DateRange | None) -> CalendarPeriod:
    """A period with no year is the latest such in the data, and "last month" its last whole one. Raises CallError."""
    text = _plain(written)
    if period := _dated(text):
        return period
    if dates and (latest := _LATEST.fullmatch(text)):
        period = CalendarPeriod.around(dates.last, latest[2])
        return period.shifted(-1) if latest[1] and dates.ends_within(period) else period
    if dates and (period := _latest_such(text, dates.last)):
        return period
    raise CallError(f"“{written}” is not a period that can be read. Write it like {_FORMS}.")


def read_against(written: str | None, period: CalendarPeriod) -> CalendarPeriod:
    """The period to compare with: by default, the one before. Raises CallError."""
    text = _plain(written or "previous")
    before = _ONE_BEFORE.fullmatch(text)
    if _YEAR_EARLIER.fullmatch(text):
        return period.year_earlier()
    if before and (before[1] or before[2]) in (None, "period", "one", period.unit):
        return period.shifted(-1)
    against = _dated(text) or _latest_such(text, period.start - timedelta(days=1))
    if not against:
        raise CallError(f"“{written}” is not a period that can be read. Write “a year earlier”, or like {_FORMS}.")
    if against.start < period.bounds[1] and period.start < against.bounds[1]:
        raise CallError("The two periods overlap. Compare periods that have no day in common.")
    return against


def _plain(written: str) -> str:
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", written.lower())
    return re.sub(r"\bsept\b", "sep", re.sub(r"[-\s/,._]+", " ", text)).strip()


def _latest_such(text: str, limit: date) -> CalendarPeriod | None:
    periods = (_dated(f"{text} {year}") for year in (limit.year, limit.year - 1))
    return next((period for period in periods if period and period.start <= limit), None)


def _dated(text: str) -> CalendarPeriod | None:
    """A period that is written with its year."""
    year = re.search(r"(?<!\d)[12]\d{3}(?!\d)", text)
    if not year:
        return None
    rest = (text[: year.start()] + text[year.end() :]).replace(" of", "").strip()
    if not rest:
        return CalendarPeriod("year", date(int(year[0]), 1, 1))
    if quarter := re.fullmatch(r"(?:q|quarter ?)([1-4])", rest):
        return CalendarPeriod("quarter", date(int(year[0]), 3 * int(quarter[1]) - 2, 1))
    if week := re.fullmatch(r"(?:w|week ?)(\d\d?)", rest):
        with suppress(ValueError):
            return CalendarPeriod("week", date.fromisocalendar(int(year[0]), int(week[1]), 1))
    day = re.sub(r"^(the )?week (of|starting) ", "", text)
    for pattern in (*_DAY_FORMATS, *(_MONTH_FORMATS if day == text else ())):
        with suppress(ValueError):
            unit = "week" if day != text else "day" if pattern in _DAY_FORMATS else "month"
            return CalendarPeriod.around(datetime.strptime(day, pattern).date(), unit)
    return None
