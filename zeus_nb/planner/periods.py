"""A year, quarter, month or day, as a question names it."""

from dataclasses import dataclass
from datetime import date, timedelta


@dataclass(frozen=True, kw_only=True)
class Period:
    year: int | None = None
    quarter: int | None = None
    month: int | None = None
    day: int | None = None
    isodow: int | None = None
    """The day of the week, from 1 for Monday."""

    @property
    def parts(self) -> dict[str, int]:
        """What is given, under SQL's names for the parts of a date."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def bounds(self) -> tuple[date, date]:
        """Its first day and the day after its last, in a leap year if it has no year. Raises ValueError."""
        month = self.month or (3 * self.quarter - 2 if self.quarter else 1)
        first = date(self.year or 2000, month, 1 if self.day is None else self.day)
        if self.day:
            return first, first + timedelta(days=1)
        years, month = divmod(month - 1 + (1 if self.month else 3 if self.quarter else 12), 12)
        return first, date(first.year + years, month + 1, 1)


def as_period(literal: object) -> Period | None:
    """A period, or a number that could be a year."""
    if isinstance(literal, int) and 1900 <= literal < 2100:
        return Period(year=literal)
    return literal if isinstance(literal, Period) else None
