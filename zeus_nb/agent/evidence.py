"""Holds a finishing move up against the rows that the turn really got."""

import asyncio
import re
from dataclasses import dataclass

from zeus_nb.agent.figures.figures import check_figures
from zeus_nb.agent.schema_text import stems
from zeus_nb.agent.tools import result_named
from zeus_nb.agent.turn import Finish, Outcome, Turn
from zeus_nb.core.table import Table

_ABOUT_STRUCTURE = re.compile(
    r"\b(tables|columns|fields|schema|entity types|what (data|can (i|you))|(describe|explain) (the|this) data)\b"
    r"|\b(which|what) (table|column|field)\b|\bhow many rows (are in|does) (the )?\S+( table)?( have)?\W*$",
    re.IGNORECASE,
)
_INQUIRY = re.compile(r"[?？]|^\W*(who|what|which|when|where|how|list|show|name|give|find|count|top)\b", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    shown: Outcome | None
    """The result that the answer presents."""
    tables: tuple[Table, ...]
    """Every result that the sentence may draw on."""
    unverified: tuple[str, ...]

    @property
    def from_data(self) -> bool:
        """Whether any result was read from the data, rather than typed into its query."""
        return any(not table.constants or len(table.constants) < table.data.num_columns for table in self.tables)


def needs_rows(turn: Turn) -> bool:
    """Whether only the data can answer. Without a query, a model's words about it are made up, figures or not."""
    if _ABOUT_STRUCTURE.search(turn.question):
        return False
    return bool(_INQUIRY.search(turn.question) or stems(turn.question) & stems(" ".join(_names(turn))))


async def gather_evidence(finish: Finish, turn: Turn) -> Evidence:
    shown = await _shown(finish, turn)
    unverified = await _unverified(finish.text, turn)
    if unverified and (recent := _latest_earlier_result(turn)) and await result_named(turn, recent):
        # A follow-up may compare with the answer before it.
        unverified = await _unverified(finish.text, turn)
    return Evidence(shown=shown, tables=_tables(turn), unverified=unverified)


async def _shown(finish: Finish, turn: Turn) -> Outcome | None:
    if finish.outputs:
        return await result_named(turn, finish.outputs[0].result)
    if turn.outcomes:
        return turn.successes[-1] if turn.successes else None
    recent = _latest_earlier_result(turn)
    return await result_named(turn, recent) if recent else None


def _latest_earlier_result(turn: Turn) -> str | None:
    return next((name for past in turn.history[-1:] if not past.stop for name in reversed(list(past.results))), None)


def _names(turn: Turn) -> list[str]:
    return [name for table in turn.schema.tables for name in (table.name, *(column.name for column in table.columns))]


def _tables(turn: Turn) -> tuple[Table, ...]:
    return tuple(outcome.table for outcome in turn.results.values() if outcome.table)


async def _unverified(text: str | None, turn: Turn) -> tuple[str, ...]:
    if not text:
        return ()
    tables = turn.schema.tables
    # Once rows exist, a count of tables or columns would only excuse a wrong figure by chance.
    widths = [len(table.columns) for table in tables]
    facts = [] if turn.results else [len(tables), sum(widths), *widths, *(t.rows for t in tables if t.rows)]
    asked = [turn.question, *(past.question for past in turn.history), *map(str, turn.variables.values())]
    checked = await asyncio.to_thread(
        check_figures, text, _tables(turn), question="\n".join(asked), facts=facts, names=_names(turn)
    )
    return checked.unverified
