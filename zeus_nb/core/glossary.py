"""What the analyst's words mean in the data."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Term:
    """A word or phrase and its meaning: a column such as `flights.dep_delay`, a condition, a formula or prose."""

    name: str
    meaning: str


@dataclass(frozen=True)
class Glossary:
    terms: tuple[Term, ...] = ()
    notes: tuple[str, ...] = ()
    """Lines that define no one term. Only a model can use them."""

    def __add__(self, later: Glossary) -> Glossary:
        """Both glossaries; where they define the same term, the later one wins."""
        terms = {term.name.casefold(): term for term in self.terms + later.terms}
        return Glossary(tuple(terms.values()), tuple(dict.fromkeys(self.notes + later.notes)))

    def lines(self) -> list[str]:
        return [f"{term.name}: {term.meaning}" for term in self.terms] + list(self.notes)
