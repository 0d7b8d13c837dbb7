"""The values of `variables` as plain Python ones, which DuckDB binds and `answer.code` can spell."""

import datetime
import decimal
import uuid
from collections.abc import Iterable, Mapping, Set
from typing import Any

from zeus_nb.errors import ConfigError

_SCALARS = (str, bytes, int, float, decimal.Decimal, uuid.UUID, datetime.date, datetime.time, datetime.timedelta)


def plain_variables(variables: object) -> dict[str, object]:
    if not isinstance(variables, Mapping) or not all(isinstance(name, str) for name in variables):
        raise ConfigError('variables must be a mapping of names to values, such as {"city": "Oslo"}.')
    return {name: _plain(name, value) for name, value in variables.items()}


def _plain(name: str, value: Any) -> object:
    if type(value).__module__.startswith(("numpy", "pandas")) and not isinstance(value, Iterable):
        value = _python_scalar(value)
    if isinstance(value, datetime.datetime) and (offset := value.utcoffset()) is not None:
        return value.replace(tzinfo=datetime.timezone(offset))
    if isinstance(value, str):
        return str.__str__(value)  # The text itself, even of numpy's str_ or of an enum.
    if value is None or isinstance(value, _SCALARS):
        return value
    if isinstance(value, Mapping):
        return {key: _plain(name, item) for key, item in value.items()}
    if hasattr(value, "columns"):
        raise ConfigError(f"{name} is a table, not a value. Connect it: %zeus connect --add {name}, or z.add(...).")
    if isinstance(value, Set):
        return sorted((_plain(name, item) for item in value), key=repr)
    if isinstance(value, Iterable) and hasattr(value, "__len__"):
        return [_plain(name, item) for item in value]
    raise ConfigError(f"{name} is of type {type(value).__name__}. Pass text, a number, a date or a list of them.")


def _python_scalar(value: Any) -> object:
    import numpy as np
    import pandas as pd

    if isinstance(value, np.datetime64 | np.timedelta64):  # With nanoseconds, `item` would give an integer.
        value = pd.Timestamp(value) if isinstance(value, np.datetime64) else pd.Timedelta(value)
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, pd.Timestamp):
        return value.to_pydatetime(warn=False)
    if isinstance(value, pd.Timedelta):
        return value.to_pytimedelta()
    return value.item() if isinstance(value, np.generic) else value
