"""The shapes that a verb's arguments can have, and the checks that name what is wrong with one."""

import difflib
import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from zeus_nb.core.json_values import MAX_NESTING, JsonObject
from zeus_nb.core.wording import encodable
from zeus_nb.errors import VerbError

REFERENCE = re.compile(r"@([^.\s]+)(?:\.(.+))?")
"""In a pipeline, a string that stands for part of an earlier step's result: `@books.node_ids`."""

_OPERATORS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<=", "ne": "<>", "eq": "=", "like": "LIKE"}
_SHOWN_LENGTH = 60
_CHOICES_SHOWN = 20


@dataclass(frozen=True)
class ArgumentShape:
    """What one argument must be."""

    wanted: str
    fits: Callable[[Any], bool]


def one_of(*choices: str) -> ArgumentShape:
    return ArgumentShape(f"one of {', '.join(choices)}", lambda value: value in choices)


def list_of(item: ArgumentShape, wanted: str, least: int = 0, most: float = math.inf) -> ArgumentShape:
    return ArgumentShape(
        wanted, lambda value: isinstance(value, list) and least <= len(value) <= most and all(map(item.fits, value))
    )


ANYTHING = ArgumentShape("anything", lambda value: True)
TEXT = ArgumentShape("a string that is not blank", lambda value: isinstance(value, str) and bool(value.strip()))
FLAG = ArgumentShape("true or false", lambda value: isinstance(value, bool))
NUMBER = ArgumentShape("a number", lambda value: type(value) in (int, float))
COUNT = ArgumentShape("a whole number from 1", lambda value: type(value) is int and 0 < value < 2**63)
OBJECT = ArgumentShape("an object", lambda value: isinstance(value, dict))
NAMES = list_of(TEXT, "a list of names")
IDS = list_of(
    ArgumentShape("an id", lambda value: isinstance(value, str | dict)), "a list of node ids or doc keys, as strings"
)


def check_shapes(
    place: str,
    arguments: JsonObject,
    shapes: Mapping[str, ArgumentShape],
    required: Iterable[str],
    steps: Collection[str] = (),
) -> None:
    """Refuse an argument that is unknown, missing or misshapen. A reference to one of `steps` fits any shape."""
    for name, value in arguments.items():
        if name not in shapes:
            raise VerbError(f"{place} has no argument {shown(name)}. It takes {nearest(name, shapes)}.")
        if not (is_reference(value, steps) or shapes[name].fits(value)):
            raise VerbError(f"{place}: {name} must be {shapes[name].wanted}, not {shown(value)}.")
    for name in required:
        if name not in arguments:
            raise VerbError(f"{place} needs {name}, which is {shapes[name].wanted}.")


def check_where(place: str, where: object, table: object) -> None:
    """Refuse anything but equality. Zeus would accept it, match nothing and say nothing."""
    for field, value in where.items() if isinstance(where, dict) else ():
        if value is None or isinstance(value, dict | list) or re.search(r"(?:[<>]=?|!=)$", field):
            raise VerbError(
                f"{place}: where tests only that a field equals one value, so {shown({field: value})} would match "
                f"nothing. Use sql: SELECT * FROM {table or 'r1'} WHERE {_as_sql(field, value)}. "
                "Over a Zeus server, the agent's sql reads a verb's result, such as r1, in place of the table."
            )


def is_reference(value: object, steps: Collection[str]) -> bool:
    found = REFERENCE.fullmatch(value) if isinstance(value, str) else None
    return found is not None and found[1] in steps


def references(value: object) -> Iterator[re.Match[str]]:
    """Every string in a value that has the form of a reference."""
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from references(child)
    elif isinstance(value, str) and value.startswith("@") and (found := REFERENCE.fullmatch(value)):
        yield found


def as_json(value: Any, place: str, depth: int = 0) -> Any:
    """A value from Python as JSON would carry it, so that a column of ids or a NumPy number can be an argument."""
    if depth > MAX_NESTING:
        raise VerbError(f"{place}: the arguments are nested more than {MAX_NESTING} levels deep. Flatten them.")
    if isinstance(value, str):
        return encodable(value)
    if isinstance(value, float):
        return _number(value, place)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, Mapping):
        return {as_json(str(key), place): as_json(child, place, depth + 1) for key, child in value.items()}
    if isinstance(value, date | time | Decimal | UUID) or type(value).__name__ == "datetime64":
        return value.isoformat() if isinstance(value, date | time) else str(value)
    if hasattr(value, "tolist"):
        return as_json(value.tolist(), place, depth + 1)
    if isinstance(value, list | tuple | set | frozenset):
        return [as_json(child, place, depth + 1) for child in value]
    raise VerbError(f"{place}: a {type(value).__name__} cannot be an argument. Use text, a number, a list or a dict.")


def shown(value: object) -> str:
    """A caller's value, short enough to quote in a message."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _SHOWN_LENGTH else text[:_SHOWN_LENGTH] + "..."


def nearest(name: str, choices: Collection[str]) -> str:
    """The names that could have been meant, the likeliest first."""
    ranked = difflib.get_close_matches(name[:_SHOWN_LENGTH], choices, n=_CHOICES_SHOWN, cutoff=0)
    return (", ".join(ranked) or "none") + (", ..." if len(choices) > len(ranked) else "")


def _number(value: float, place: str) -> float | None:
    """JSON has one kind of number, so 10.0 is 10. NaN is how pandas says that a value is missing."""
    if math.isinf(value):
        raise VerbError(f"{place}: an infinite number cannot be an argument.")
    if math.isnan(value):
        return None
    return int(value) if value.is_integer() and abs(value) <= 2**53 else float(value)


def _as_sql(field: str, value: object) -> str:
    """The test that was meant, as a hint. It is never run."""
    if value is None:
        return f"{field} IS NULL"
    if field.startswith("$"):
        return "... OR ..."
    operator = "IN" if isinstance(value, list) else ""
    if isinstance(value, dict):
        name, value = next(iter(value.items()), ("", "..."))
        operator = _OPERATORS.get(name.lstrip("$"), name.lstrip("$").upper())
    literal = shown(value).replace('"', "'")
    return " ".join(filter(None, [field, operator, f"({literal.strip('[]')})" if isinstance(value, list) else literal]))
