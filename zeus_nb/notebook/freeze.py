"""Writes an answer as a cell that needs neither a model nor a recorded plan."""

import json
import re
from collections.abc import Collection

from IPython import get_ipython

from zeus_nb.agent.result import Result
from zeus_nb.agent.turn import Outcome
from zeus_nb.core.outputs import ChartSpec
from zeus_nb.core.table import Table
from zeus_nb.core.wording import counted, printable
from zeus_nb.display.answer import chart_or_note
from zeus_nb.display.frontend import publish
from zeus_nb.display.page import status_bundle
from zeus_nb.errors import ConfigError

_OPENING_WITH = re.compile(r"(?:\s|--[^\n]*\n|/\*.*?\*/)*+with\s+(recursive\s+)?", re.IGNORECASE | re.DOTALL)
_DEFINITION = r"(?i)(with|recursive|,)\s+\W?{}\W?\s*(\([^)]*\)\s*)?as\s*\("


def freeze(result: Result, words: list[str], variables: Collection[str]) -> None:
    """Put one of the answer's tables into a new cell beneath the running one. `words` may give its number."""
    if words[1:] or not all(word.isdecimal() and len(word) < 5 for word in words):
        raise ConfigError("%zeus freeze takes the number of one of the last answer's tables, such as 2, or nothing.")
    number, tables = int(words[0]) if words else 1, len(result.outputs)
    get_ipython().set_next_input(_cell(result, number, variables))
    more = f" This is table {number} of {tables}: %zeus freeze {number + 1} writes the next." * (number < tables)
    publish([status_bundle(f"The new cell needs no model and no recorded plan.{more}")])


def _cell(result: Result, number: int, variables: Collection[str]) -> str:
    """A `%%zeus sql` cell for one output, counted from 1. Rows that SQL alone does not give get the answer's Python.

    `variables` are the names that the cell could pass to its query.
    """
    if not result.outputs:
        raise ConfigError("The last question has no rows to freeze. Ask one that the data answers.")
    if not 1 <= number <= len(result.outputs):
        raise ConfigError(f"The last answer has {counted(len(result.outputs), 'table')}, so there is no {number}.")
    output, named = result.outputs[number - 1], {one.name: one for one in result.evidence if one.name and one.table}
    question = " ".join(printable(result.question).split())
    steps = next((_steps(one, named) for one in named.values() if _same(one.table, output.table)), [])
    queries = {step.name: (step.table.query or "").strip().rstrip(";") for step in steps if step.table}
    if not steps or not all(queries.values()) or any(step.call.name != "sql" for step in steps):
        return f"# {question}\n{result.code}\ndf{number if number > 1 else ''}"
    *earlier, (_, query) = queries.items()
    if earlier:
        opening = _OPENING_WITH.match(query)
        parts = ",\n".join(f"{name} AS (\n{text}\n)" for name, text in earlier)
        query = f"WITH {opening[1] or ''}{parts},\n{query[opening.end() :]}" if opening else f"WITH {parts}\n{query}"
    chart = chart_or_note(output)
    flags = [] if isinstance(chart, str) else _chart_flags(chart.spec)
    flags += [f"--var {name}" for name in dict.fromkeys(re.findall(r"\$(\w+)", query)) if name in variables]
    return f"{' '.join(['%%zeus sql', *flags])}\n-- {question}\n{query}"


def _same(table: Table | None, shown: Table) -> bool:
    return table is not None and (table.query, table.data.column_names) == (shown.query, shown.data.column_names)


def _steps(outcome: Outcome, named: dict[str, Outcome]) -> list[Outcome]:
    """An outcome, after those that it was computed from. A database's query already holds them."""
    query, names = (outcome.table.query or "", outcome.table.inputs) if outcome.table else ("", ())
    inputs = [named[name] for name in names if name in named and not re.search(_DEFINITION.format(name), query)]
    return list(dict.fromkeys([*(step for one in inputs for step in _steps(one, named)), outcome]))


def _chart_flags(spec: ChartSpec) -> list[str]:
    named = {"chart": spec.kind, "x": spec.x, "y": ",".join(spec.y), "color": spec.color, "facet": spec.facet}
    words = {flag: _word(value) for flag, value in named.items() if value}
    if any(re.search(r"^\[|,", name) for name in spec.y):
        words["y"] = json.dumps(spec.y, ensure_ascii=False)
    return [*(f"--{flag} {word}" for flag, word in words.items()), *["--stack"] * spec.stack]


def _word(text: str) -> str:
    """Text as one word of a magic's line."""
    return text if re.fullmatch(r"\w[\w,]*", text) else f"'{text}'" if '"' in text else f'"{text}"'
