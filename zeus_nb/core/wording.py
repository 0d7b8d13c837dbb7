"""Wording and plain-text layout that messages, prompts and views share."""

import difflib
import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Self
from unicodedata import combining, east_asian_width


def clip(text: str, characters: int) -> str:
    """At most so many of its characters, and an ellipsis if there were more."""
    return text if len(text) <= characters else text[:characters] + "…"


def encodable(text: str) -> str:
    """Text with a question mark for each lone surrogate, which UTF-8 and so Arrow cannot hold."""
    return text.encode(errors="replace").decode()


def first_few(names: Sequence[str], most: int = 12) -> str:
    """Such as "a, b and 3 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def did_you_mean(written: str, known: Iterable[str]) -> str:
    """A sentence to add to a message, with a space before it; empty if nothing is close."""
    return "".join(f" Did you mean {nearest}?" for nearest in difflib.get_close_matches(written, list(known), n=1))


# Control codes steer a terminal, overrides reverse the text around them, and lone surrogates cannot be saved.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str, limit: int) -> str:
    return clip(re.sub(r"[\t\r\n]+", " ", text[: 2 * limit + 2]), limit)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def part_of(shown: int, total: int, noun: str) -> str:
    """Such as "10 of 33,000 rows", or "5 rows" if that is all of them."""
    return counted(total, noun) if shown >= total else f"{shown:,} of {counted(total, noun)}"


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return "<1 ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def lines(parts: Iterable[str]) -> str:
    """Lines that are safe to print in a terminal."""
    return printable("\n".join(parts)).strip("\n")


def aligned(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> list[str]:
    """Rows as lines with their columns lined up. `right` holds the positions of those that align right."""
    widths = [max(map(text_width, column)) for column in zip(*rows, strict=True)]

    def padded(position: int, cell: str) -> str:
        gap = " " * (widths[position] - text_width(cell))
        return gap + cell if position in right else cell + gap

    return ["  ".join(padded(*pair) for pair in enumerate(row)).rstrip() for row in rows]


def text_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(letter) else 2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def has_word(name: str, words: str) -> bool:
    """Whether a column's name holds one of `words`, which are written as "a|b|c"."""
    return bool(re.search(rf"(?:^|[\W_])(?:{words})(?:[\W_]|$)", name, re.IGNORECASE))


def column_label(name: str) -> str:
    """A column's name as a heading: `total_amount_($)` is "total amount ($)"."""
    return "count" if name == "count_star()" else one_line(name, 60).replace("_", " ").strip() or name


_LABEL_LIKE = re.compile(
    r"(^|[\W_])(id|year|code|zip|zipcode|postcode|key|no|number|phone|sku|isbn)$|(?-i:[a-z](Id|ID|Year|Code))$",
    re.IGNORECASE,
)
SHARE_WORDS = "share|proportion|fraction|margin"
_CURRENCIES = {"$": "usd", "€": "eur", "£": "gbp", "¥": "jpy", "₹": "inr"}


def is_label(column: str) -> bool:
    """Whether a column's numbers name things, as ids and years do, rather than measure them."""
    return bool(_LABEL_LIKE.search(column)) and not has_word(column, "per|by|last|this|previous|prior")


@dataclass(frozen=True, kw_only=True)
class NumberFormat:
    """How one column's numbers are written, in sentences, tables and charts alike.

    `write = NumberFormat.of("sales", values)`, and then `write(3100.0)` is "3,100".
    """

    decimals: int | None = None
    """None keeps every digit."""
    commas: bool = True
    currency: str = ""
    percent: bool = False
    fraction: bool = False
    """A percentage that is stored as a share of 1, so that 0.25 is written 25%."""

    @classmethod
    def of(cls, name: str, values: Iterable[float | Decimal | None]) -> Self:
        """The format for a column. Only its name can make it money or a percentage: no unit is guessed."""
        known = [value for value in values if value is not None and math.isfinite(value)]
        points = "%" in name or has_word(name, "pct|percent|percentage")
        share = has_word(name, SHARE_WORDS) and not has_word(name, "per|price|count")
        fraction = share and not points and all(-1 <= value <= 1 for value in known)
        signs = [sign for sign, code in _CURRENCIES.items() if sign in name or has_word(name, code)]
        money = len(signs) == 1 and not (points or fraction or has_word(name, "count|rank|rate|id"))
        years = all(isinstance(value, int) and 1900 <= value <= 2100 for value in known) and len(known) > 1
        clock = name.lower().endswith("time") and all(isinstance(value, int) and 0 <= value <= 2400 for value in known)
        decimals = _decimals(name, [value * 100 for value in known] if fraction else known, points or fraction)
        return cls(
            decimals=2 if money and decimals == 1 else decimals,
            commas=not (is_label(name) or (years and not money) or clock),
            currency=signs[0] if money else "",
            percent=points or fraction,
            fraction=fraction,
        )

    def __call__(self, value: float | Decimal) -> str:
        if not math.isfinite(value):
            return str(value)
        size, comma = abs(float(value * 100 if self.fraction else value)), "," * self.commas
        if self.decimals is None:
            return self.with_unit(f"{Decimal(value):{comma}f}".lstrip("-"), value < 0)
        # Fixed decimals would show a small value as zero, and a huge one with digits that it doesn't have.
        lost = size and (self.decimals > 8 or size < 10**-self.decimals or (size >= 1e16 and self.commas))
        return self.with_unit(f"{size:.3g}" if lost else f"{size:{comma}.{self.decimals}f}", value < 0)

    def with_unit(self, digits: str, negative: bool) -> str:
        return f"{'-' if negative else ''}{self.currency}{digits}{'%' * self.percent}"


def _decimals(name: str, values: Sequence[float | Decimal], percent: bool) -> int | None:
    """Enough for three digits of the largest value, and none if all are whole. Exact numbers keep their own."""
    if not percent and not any(map(_is_inexact, values)):
        return None
    floats = list(map(float, values))
    largest = max(map(abs, floats), default=0) or 1
    most = max(1 if percent else 2, 2 - math.floor(math.log10(largest)))
    if has_word(name, "lat|latitude|lon|lng|longitude"):
        most = 6
    return next((n for n in range(most) if all(math.isclose(round(x, n), x, rel_tol=1e-15) for x in floats)), most)


def _is_inexact(value: float | Decimal) -> bool:
    """A float, or a decimal with the long tail that a database gives an average."""
    return isinstance(value, float) or (isinstance(value, Decimal) and int(value.as_tuple().exponent) < -9)
