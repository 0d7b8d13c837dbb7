"""A caller's values, and another column's, in the type of the column that they are compared with."""

from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from zeus_nb.core.table import is_number, is_string

_TRUTH = {"true": True, "false": False, "1": True, "0": False}


def typed(value: object, kind: pa.DataType) -> pa.Array:
    """A JSON value as an array of one, or of none if no value of this type equals it, as no integer equals 2.5.

    Raises ValueError, saying what was wanted, if it is another kind of thing altogether.
    """
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if is_string(kind):
        return pa.array([text], kind)
    if pa.types.is_boolean(kind):
        if text.lower() not in _TRUTH:
            raise ValueError("true or false")
        return pa.array([_TRUTH[text.lower()]])
    if is_number(kind):
        return _number(text, kind)
    try:
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            return _moment(text, kind)
        if pa.types.is_time(kind):
            return pa.array([time.fromisoformat(text)], kind)
    except ValueError:
        raise ValueError("a date or a time in ISO form, such as 2024-01-31 or 2024-01-31T09:30:00") from None
    if getattr(kind, "extension_name", "") == "arrow.uuid":
        with suppress(ValueError):
            return pa.array([UUID(text).bytes], kind.storage_type)
    raise ValueError("something that where cannot test")


def comparable(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """The values in another column's type, with a null for each that the type cannot hold."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return values.cast(kind)
    converted = []
    for value in values.to_pylist():
        found = pa.array([], kind)
        with suppress(ValueError):
            found = found if value is None else typed(value, kind)
        converted.append(found[0].as_py() if len(found) else None)
    return pa.array(converted, kind)


def _number(text: str, kind: pa.DataType) -> pa.Array:
    try:
        number = Decimal(text)
    except InvalidOperation:
        number = Decimal("NaN")
    if not number.is_finite():
        raise ValueError("a number")
    if pa.types.is_floating(kind):
        return pa.array([float(number)] if number else [0.0, -0.0], kind)
    if abs(number.adjusted()) < 80 and (pa.types.is_decimal(kind) or number == int(number)):
        with suppress(pa.ArrowInvalid, OverflowError):
            return pa.array([number if pa.types.is_decimal(kind) else int(number)], kind)
    return pa.array([], kind)


def _moment(text: str, kind: pa.DataType) -> pa.Array:
    """A time with no zone is taken in the column's own."""
    moment = datetime.fromisoformat(text)
    if pa.types.is_date(kind):
        days: list[date] = [moment.date()] if moment.time() == time() else []
        return pa.array(days, kind)
    if moment.tzinfo and not kind.tz:
        raise ValueError(text)
    values = pa.array([moment])
    if kind.tz and not moment.tzinfo:
        values = pc.assume_timezone(values, kind.tz, ambiguous="earliest", nonexistent="earliest")
    with suppress(pa.ArrowInvalid):
        return values.cast(kind)
    return pa.array([], kind)
