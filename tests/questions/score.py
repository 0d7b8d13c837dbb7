"""Whether a DataFrame holds the right rows: as a multiset, with columns in any order and extra ones allowed."""

import re
from collections import Counter
from decimal import Decimal

import pandas as pd

_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[ T]00:00:00$")


def holds(df, expected):
    if len(df) != len(expected):
        return False
    found = [[_plain(value) for value in df.iloc[:, place]] for place in range(df.shape[1])]
    wanted = [[_plain(value) for value in column] for column in zip(*expected, strict=True)]
    return _assign(found, wanted, [])


def _assign(found, wanted, chosen):
    """Whether each wanted column can be given a found one of its own, so that the rows agree."""
    if _rows(found[place] for place in chosen) != _rows(wanted[: len(chosen)]):
        return False
    if len(chosen) == len(wanted):
        return True
    return any(_assign(found, wanted, [*chosen, place]) for place in range(len(found)) if place not in chosen)


def _rows(columns):
    return Counter(zip(*columns, strict=True))


def _plain(value):
    """One spelling for a value, whatever type it came as. Fractions are compared to six significant digits."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    text = str(int(value)) if pd.api.types.is_bool(value) else str(value)
    if pd.api.types.is_float(value) or _NUMBER.fullmatch(text):
        number = Decimal(text)
        return number if number == number.to_integral_value() else Decimal(f"{number:.6g}")
    return _MIDNIGHT.sub("", text)
