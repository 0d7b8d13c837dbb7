"""Dates and times as people write them. A column has few different days and clock times, so each is read once."""

import datetime as dt
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.sources.files.readers.patterns import Typed, UnclearError, by_chunk, cast, fits, name_strays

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
_PLAIN = r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+Z?)?"
_SPAN = r"[-+]?\d{1,6}:[0-5]\d:[0-5]\d(?:\.\d+)?"

# How many years ahead a two-digit year may lie, by what the column's name says.
_PAST = re.compile("birth|born|dob|geb|naiss|naci|nasc|death|died|hire|founded|built", re.IGNORECASE)
_FUTURE = re.compile("due|expir|matur|until|valid|retire|(?<![a-z])end|target|forecast|plan", re.IGNORECASE)
_YEARS_AHEAD = 10

# Offsets that change with the seasons are looked for in these zones.
_SEASONAL_ZONES = (
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Anchorage"),
    *("America/Halifax", "America/St_Johns", "America/Santiago", "Europe/London", "Europe/Berlin", "Europe/Athens"),
    *("Asia/Jerusalem", "Africa/Cairo", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)


@lru_cache(maxsize=8192)
def is_date(text: str) -> bool:
    found = re.match(_PARTS, text) if len(text) < 50 else None
    return bool(found and (_day(found["day"], "dmy") or _day(found["day"], "mdy")))


def parse_plain(column: pa.ChunkedArray) -> Typed | None:
    """The quick way for a column as programs write it, in ISO form."""
    if not fits(column[:200], _PLAIN):
        return None
    for kind in (pa.date32(), pa.timestamp("us")):
        if (found := cast(column, kind)) is not None:
            return Typed(found)
    found = cast(column, pa.timestamp("us", "UTC")) if pc.all(pc.ends_with(column, "Z")).as_py() else None
    return None if found is None else Typed(found)


def parse(column: pa.ChunkedArray, order: str | None, name: str) -> Typed | None:
    """The column called `name` as dates or timestamps, or None if it is text. Raises UnclearError."""
    if plain := parse_plain(column):
        return plain
    if len(column) > 10_000 > 2 * len(pc.unique(column[:10_000])):  # Its values repeat, so each is read only once.
        texts = pc.unique(column).drop_null()
        with suppress(UnclearError):  # Its counts would be of values, not of rows.
            if (found := _parse(pa.chunked_array([texts]), order, name)) and found.instants is None:
                read = found.values.combine_chunks()
                return replace(found, values=by_chunk(column, lambda chunk: read.take(pc.index_in(chunk, texts))))
    return _parse(column, order, name)


def parse_times(column: pa.ChunkedArray) -> Typed | None:
    """Times of day or, if one has a sign or passes 24 hours, durations. Without seconds, 10:30 could be a score."""
    if not fits(column, _SPAN):
        return None
    spans = _each(column, _span, pa.duration("us"))
    within_a_day = fits(column, r"(?:[01]?\d|2[0-3]):.*")
    return Typed(spans.cast(pa.int64()).cast(pa.time64("us")) if within_a_day else spans)


def _parse(column: pa.ChunkedArray, order: str | None, name: str) -> Typed | None:
    parts = by_chunk(column, lambda chunk: pc.extract_regex(chunk, _PARTS))
    day, clock, zone = (pc.struct_field(parts, part) for part in ("day", "clock", "zone"))
    ahead = 0 if _PAST.search(name) else 50 if _FUTURE.search(name) else _YEARS_AHEAD
    days = _days(column, day, order, last_year := dt.date.today().year + ahead)
    if days is None:
        return None
    note = ""
    if ahead == _YEARS_AHEAD and pc.min(days).as_py().year < last_year - 60 and fits(day, r"(?:\d?\d?\D+)+\d\d"):
        note = f"has two-digit years, which are read as {last_year - 99} to {last_year}."
    if fits(clock, ""):
        return Typed(days, note)
    times = _each(clock, _time, pa.duration("us"))
    if times.null_count > column.null_count:
        name_strays(column, times.is_valid(), "date")
        return None
    found = _in_zone(pc.add(days.cast(pa.timestamp("us")), times), zone)
    return replace(found, note=found.note or note)


def _days(column: pa.ChunkedArray, day: pa.ChunkedArray, order: str | None, last_year: int) -> pa.ChunkedArray | None:
    readings = {way: _each(day, partial(_day, order=way, last_year=last_year), pa.date32()) for way in ("dmy", "mdy")}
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


def _in_zone(moments: pa.ChunkedArray, zone: pa.ChunkedArray) -> Typed:
    """Times in a zone where each has the day and hour that was written or, if there is none, without a zone."""
    zones = set(pc.unique(zone).drop_null().to_pylist())
    if zones == {""}:
        return Typed(moments)
    if "" in zones:
        raise UnclearError("only some of its times have a time zone. Give one to all of them, or to none.")
    instants = pc.subtract(moments, _each(zone, _offset, pa.duration("us"))).cast(pa.timestamp("us", "UTC"))
    offset, *others = set(map(_offset, zones))
    if not others:
        return Typed(instants.cast(pa.timestamp("us", str(dt.timezone(offset)).removeprefix("UTC") or "UTC")))
    for name in _SEASONAL_ZONES:
        zoned = instants.cast(pa.timestamp("us", name))
        if all(pc.local_timestamp(zoned[:rows]).equals(moments[:rows]) for rows in (200, len(zoned))):
            return Typed(zoned)
    note = "has times in several zones, each read as written. To order or subtract them, use its twin ending in _utc."
    return Typed(moments, note, instants=instants)


def _each(column: pa.ChunkedArray, read: Callable[[str], object], kind: pa.DataType) -> pa.ChunkedArray:
    texts = pc.unique(column).drop_null()
    return pc.take(pa.array([read(text) for text in texts.to_pylist()], kind), pc.index_in(column, texts))


def _day(text: str, order: str, last_year: int = 2099) -> dt.date | None:
    if found := _TWO_WAYS.fullmatch(text):
        day, month = found.group(1, 3) if order == "dmy" else found.group(3, 1)
        year = found[4]
    elif found := next(filter(None, (pattern.fullmatch(text) for pattern in _ONE_WAY)), None):
        year, month, day = found.group("year", "month", "day")
    else:
        return None
    whole_year = int(year) if len(year) == 4 else last_year - (last_year - int(year)) % 100
    try:
        return dt.date(whole_year, _MONTH_NUMBERS.get(month.lower()) or int(month), int(day))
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


def _span(text: str) -> dt.timedelta:
    hours, minutes, seconds = map(float, text.lstrip("+-").split(":"))
    return dt.timedelta(hours=hours, minutes=minutes, seconds=seconds) * (-1 if text[0] == "-" else 1)


def _offset(zone: str) -> dt.timedelta:
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    return dt.timedelta(hours=int(digits[:2]), minutes=int(digits[2:])) * (-1 if zone[0] == "-" else 1)
