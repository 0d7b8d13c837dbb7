"""Splits a question into words, numbers, dates, quotations and signs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

from zeus_nb.planner.english import MONTHS, MULTIPLES, NUMBERS, WEEKDAYS
from zeus_nb.planner.outcomes import Span, unplaced
from zeus_nb.planner.periods import Period
from zeus_nb.planner.query import Variable

Literal = int | Decimal | Period | Variable

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS)
_DAY = r"\d\d?(?=(?:st|nd|rd|th)?\b)"
_TOKEN = re.compile(
    rf"""
      (?<!\w)(?:"[^"]+"|“[^”]+”|``.+?''|['‘].+?['’](?!\w))(?P<quoted>)
    | (?P<iso>[12]\d{{3}}-(?!00)\d\d(?:-\d\d)?)\b(?!-)
    | (?:(?P<day>{_DAY})[a-z]*\ (?:of\ )?)?
      (?:(?P<month>{_MONTH})\b(?:\ (?P<day_after>{_DAY})[a-z]*)?|q(?P<quarter>[1-4])\b)
      (?:,?\ (?:of\ )?(?P<year>[12]\d{{3}})\b)?
    | (?P<weekday>{"|".join(WEEKDAYS)})s?\b
    | (?P<sign>(?<!\w)[-−])?[$€£]?
      (?P<number>(?>\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?|\d*\.\d+|\d+)|{"|".join(NUMBERS)})
      (?:\ (?P<multiple>{"|".join(MULTIPLES)}))?(?![^\W_]|,\d{{1,2}}\b)
    | (?P<variable>\$\w+)
    | (?P<joint>(?<=[^\W\d])[-.](?=[^\W\d])|_|(?<=\w)['’]s\b|(?<=s)['’])
    | what['’]s|[^\W_]+(?:['’]t\b)?|[<>!=]=|<>|\S
    """,
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Token:
    span: Span
    word: str
    """As typed, in lower case."""
    literal: Literal | None = None
    quoted: str | None = None


def tokenize(question: str, variables: Mapping[str, object]) -> Iterator[Token]:
    for found in _TOKEN.finditer(question):
        span = Span(question, *found.span())
        if found["quoted"] is not None:
            marks = 2 if found[0].startswith("``") else 1
            yield Token(span, found[0], quoted=found[0][marks:-marks].strip())
        elif name := found["variable"]:
            if name[1:] not in variables:
                raise unplaced(span, why=f"pass it with --var {name[1:]}")
            yield Token(span, name, Variable(name[1:], variables[name[1:]]))
        elif not found["joint"]:
            yield Token(span, found[0].lower().replace("’", "'"), _period(found, span) or _number(found))


def _number(found: re.Match[str]) -> int | Decimal | None:
    if not found["number"]:
        return None
    written = found["number"].casefold().replace(",", "")
    number = Decimal(NUMBERS.get(written, written)) * MULTIPLES.get((found["multiple"] or "").casefold(), 1)
    number = -number if found["sign"] else number
    return int(number) if number == int(number) else number


def _period(found: re.Match[str], span: Span) -> Period | None:
    if found["weekday"]:
        return Period(isodow=WEEKDAYS.index(found["weekday"].casefold()) + 1)
    if found["iso"]:
        parts = dict(zip(("year", "month", "day"), found["iso"].split("-"), strict=False))
    elif found["month"] or found["quarter"]:
        month = next((n for n, name in enumerate(MONTHS, 1) if name[:3] == (found["month"] or "")[:3].casefold()), None)
        day = found["day"] or found["day_after"]
        parts = {"year": found["year"], "quarter": found["quarter"], "month": month, "day": day}
    else:
        return None
    period = Period(**{name: int(value) for name, value in parts.items() if value})
    try:
        period.bounds()
    except ValueError:
        raise unplaced(span, why="there is no such date") from None
    return period
