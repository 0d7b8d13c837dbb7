"""Dates and times as people write them. A column has few different days and clock times, so each is read once."""

import datetime as dt
import re
from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.sources.files.readers.patterns import UnclearError, cast, fits, name_strays

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(_MONTHS.split(), 1) for spelling in (name, name[:3], name[:4])
}

_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_NAMED = r"(?P<month>[a-z]{3,9})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_ONE_WAY = [
    re.compile(r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)"),
    re.compile(rf"{_WEEKDAY}{_DAY}\.?[- /]?{_NAMED},?[- /]?{_YEAR}", re.IGNORECASE),
    re.compile(rf"{_WEEKDAY}{_NAMED}[- ]{_DAY},?[- ]{_YEAR}", re.IGNORECASE),
]
# Not 1.2.10, which is a version.
_TWO_WAYS = re.compile(r"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_YEAR_UNSURE = r"\d\d-\d\d-\d\d(?:[ T].*)?"

_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?: ?([AaPp])\.?[Mm]\.?)?"
_PARTS = (
    r"(?s)^(?P<day>.*?)(?:(?:T|,? +)(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp]\.?[Mm]\.?)?)"
    r" ?(?P<zone>Z|UTC|GMT|[-+][01]\d(?::?[0-5]\d)?)?)?$"
)
_PLAIN = r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?"


def is_date(text: str) -> bool:
    found = re.match(_PARTS, text) if len(text) < 50 else None
    return bool(found and (_day(found["day"], "dmy") or _day(found["day"], "mdy")))


def parse(column: pa.ChunkedArray, order: str | None) -> pa.ChunkedArray | None:
    """The column as dates or timestamps, or None if it is text. Raises UnclearError."""
    if fits(column, _PLAIN):
        for kind in (pa.date32(), pa.timestamp("us")):
            if (found := cast(column, kind)) is not None:
                return found
    parts = pc.extract_regex(column, _PARTS)
    day, clock, zone = (pc.struct_field(parts, name) for name in ("day", "clock", "zone"))
    days = _days(column, day, order)
    if days is None or fits(clock, ""):
        return days
    times = _each(clock, _time, pa.duration("us"))
    if times.null_count > column.null_count:
        name_strays(column, times.is_valid(), "date")
        return None
    return _in_zone(pc.add(days.cast(pa.timestamp("us")), times), zone)


def parse_times(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Times of day. Without its seconds, 10:30 could be a score or a ratio."""
    if not fits(column, r"\d\d?:\d\d:\d\d(?:\.\d+)?"):
        return None
    times = _each(column, _time, pa.duration("us"))
    return times.cast(pa.int64()).cast(pa.time64("us")) if times.null_count == column.null_count else None


def _days(column: pa.ChunkedArray, day: pa.ChunkedArray, order: str | None) -> pa.ChunkedArray | None:
    readings = {way: _each(day, partial(_day, order=way), pa.date32()) for way in ("dmy", "mdy")}
    whole = {way: days for way, days in readings.items() if days.null_count == column.null_count}
    if not whole:
        name_strays(column, min(readings.values(), key=lambda days: days.null_count).is_valid(), "date")
        if pc.coalesce(*readings.values()).null_count == column.null_count:
            raise UnclearError("some of its dates have the day first and some the month. Write them all in one way.")
        return None
    if order in whole:
        return whole[order]
    settle = 'Connect with dates="dmy" (day first) or dates="mdy" (month first).'
    if fits(column, _YEAR_UNSURE):
        raise UnclearError(f"{column.drop_null()[0]} could start with its day, its month or its year. {settle}")
    if len(whole) == 2 and (place := pc.index(pc.equal(*whole.values()), False).as_py()) >= 0:
        raise UnclearError(f"{day[place]} could have the day or the month first. {settle}")
    return next(iter(whole.values()))


def _in_zone(moments: pa.ChunkedArray, zone: pa.ChunkedArray) -> pa.ChunkedArray:
    """In the zone that they were written in or, if there are several, in UTC."""
    zones = set(pc.unique(zone).drop_null().to_pylist())
    if zones == {""}:
        return moments
    if "" in zones:
        raise UnclearError("only some of its times have a time zone. Give one to all of them, or to none.")
    offset, *others = set(map(_offset, zones))
    name = "UTC" if others or not offset else str(dt.timezone(offset)).removeprefix("UTC")
    return pc.subtract(moments, _each(zone, _offset, pa.duration("us"))).cast(pa.timestamp("us", name))


def _each(column: pa.ChunkedArray, read: Callable[[str], object], kind: pa.DataType) -> pa.ChunkedArray:
    texts = pc.unique(column).drop_null()
    return pc.take(pa.array([read(text) for text in texts.to_pylist()], kind), pc.index_in(column, texts))


def _day(text: str, order: str) -> dt.date | None:
    if found := _TWO_WAYS.fullmatch(text):
        day, month = found.group(1, 3) if order == "dmy" else found.group(3, 1)
        year = found[4]
    elif found := next(filter(None, (pattern.fullmatch(text) for pattern in _ONE_WAY)), None):
        year, month, day = found.group("year", "month", "day")
    else:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) > 68 else 2000
    try:
        return dt.date(century + int(year), _MONTH_NUMBERS.get(month.lower()) or int(month), int(day))
    except ValueError:
        return None


def _time(text: str) -> dt.timedelta | None:
    if not (found := re.fullmatch(_CLOCK, text)):
        return dt.timedelta()  # A spreadsheet leaves midnight out.
    hour, minute, second = (int(part or 0) for part in found.group(1, 2, 3))
    if hour > (12 if found[5] else 23) or minute > 59 or second > 59:
        return None
    if found[5]:
        hour = hour % 12 + 12 * (found[5] in "Pp")
    return dt.timedelta(hours=hour, minutes=minute, seconds=second + float(f"0.{found[4] or 0}"))


def _offset(zone: str) -> dt.timedelta:
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    return dt.timedelta(hours=int(digits[:2]), minutes=int(digits[2:])) * (-1 if zone[0] == "-" else 1)
