"""Answers questions with no model. `chooser` is the way in, and `suggestions` has the questions to offer.

A question is cut into tagged phrases (`tagger`). Each choice of a table and of senses (`candidates`) gives items that
rules join (`nouns`, `times`, `conditions`, `figures`) and that are assembled (`assembly`) into a typed query, and last
into SQL or a verb. A reading that cannot account for a word is given up.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zeus_nb.planner.chooser import Planner, suggest_query

__all__ = ["Planner", "suggest_query"]


def __getattr__(name: str) -> Any:
    """The chooser imports the agent and sqlglot, which `suggestions` has no need of."""
    if name not in __all__:
        raise AttributeError(name)
    from zeus_nb.planner import chooser

    return getattr(chooser, name)
