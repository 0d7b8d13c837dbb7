"""Wording and plain-text layout that messages, prompts and views share."""

import difflib
import re
from collections.abc import Collection, Iterable, Sequence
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
