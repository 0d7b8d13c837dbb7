"""Answers plain questions with no model.

A question becomes tokens, then items (the longest phrases that English, the schema or the data know), then clauses,
then a typed query, and last SQL or a verb. A step that cannot account for a word declines.
"""

from zeus_nb.planner.chooser import Planner

__all__ = ["Planner"]
