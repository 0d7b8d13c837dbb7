"""The two ways in which reading a question ends without a query."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """A stretch of a question."""

    question: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.question[self.start : self.end]

    def to(self, last: "Span") -> "Span":
        return Span(self.question, self.start, last.end)

    def replaced(self, text: str) -> str:
        return self.question[: self.start] + text + self.question[self.end :]


class Declined(Exception):
    """Its message ends the sentence "The built-in planner..."."""

    def __init__(self, message: str, unknown: tuple[Span, ...] = ()) -> None:
        super().__init__(message)
        self.unknown = unknown


def unplaced(*spans: Span, why: str = "") -> Declined:
    words = ", ".join(dict.fromkeys(f"“{span.text}”" for span in spans))
    return Declined(f"could not place {words}{': ' if why else ''}{why}", () if why else spans)


class Tie(Exception):
    """Some words have several readings, and none is the best."""

    def __init__(self, span: Span, wordings: Iterable[str]) -> None:
        self.span = span
        self.choices = tuple(dict.fromkeys(map(span.replaced, wordings)))
