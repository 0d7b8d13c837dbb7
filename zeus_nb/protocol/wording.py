"""Pieces of wording that messages, prompts and views share."""

import difflib
from collections.abc import Iterable, Sequence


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
