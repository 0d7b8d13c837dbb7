"""Python that gives an answer's rows again, for the analyst to take over."""

import re
from collections.abc import Mapping, Sequence

from zeus_nb.agent.turn import Outcome, Turn
from zeus_nb.core.outputs import Output
from zeus_nb.core.wording import one_line, printable

# What the repr of a variable's value may hold, and the import that makes it Python.
_IMPORTS = {
    r"\bdatetime\.": "import datetime",
    r"\bDecimal\(": "from decimal import Decimal",
    r"[\[ -](inf|nan)[],}]": "from math import inf, nan",
    r"\bUUID\(": "from uuid import UUID",
}


def write_code(shown: Sequence[tuple[Outcome, Output]], turn: Turn, connection: str) -> str:
    """`connection` binds `z`. The first output is left in `df`, and any others in `df2`, `df3`..."""
    results = {} if turn.source.backend.inlines_results else turn.results
    only = shown[0][0] if len(shown) == 1 else None
    needed = dict.fromkeys(step for outcome, _ in shown for step in _needed(outcome, results))
    steps = [f"{'df' if step is only else step.name} = {_expression(step, results, turn.variables)}" for step in needed]
    for place, (outcome, output) in enumerate(shown, 1):
        columns = output.table.data.column_names
        chosen = f"[{columns!r}]" if outcome.table and columns != outcome.table.data.column_names else ""
        if chosen or not only:
            title = f"  # {one_line(printable(output.title), 80)}" if output.title else ""
            steps.append(f"df{place if place > 1 else ''} = {'df' if only else outcome.name}{chosen}{title}")
    literals = repr(list(turn.variables.values()))
    imports = [line for pattern, line in _IMPORTS.items() if re.search(pattern, literals)]
    return "\n".join([*imports, "import zeus_nb as zn", "", connection, *steps])


def _needed(outcome: Outcome, results: Mapping[str, Outcome]) -> list[Outcome]:
    """An outcome, after those that it was computed from."""
    earlier = [found for name in _inputs(outcome, results) for found in _needed(results[name], results)]
    return list(dict.fromkeys([*earlier, outcome]))


def _inputs(outcome: Outcome, results: Mapping[str, Outcome]) -> list[str]:
    return [name for name in outcome.table.inputs if name in results] if outcome.table else []


def _expression(outcome: Outcome, results: Mapping[str, Outcome], variables: Mapping[str, object]) -> str:
    call = outcome.call
    if call.name != "sql" or not outcome.table:
        return f"z.call({call.name!r}, {call.arguments!r})"
    query = outcome.table.query or outcome.query
    arguments = [_string(query)]
    used = set(re.findall(r"\$(\w+)", query.lower()))
    if values := {name: value for name, value in variables.items() if name.lower() in used}:
        arguments.append(f"variables={values!r}")
    if inputs := _inputs(outcome, results):
        arguments.append("tables={" + ", ".join(f"{name!r}: {name}" for name in inputs) + "}")
    return f"z.sql({', '.join(arguments)})"


def _string(text: str) -> str:
    """A literal that reads well where it can, and that is the same text whatever it holds."""
    awkward = '"""' in text or "\\" in text or not text.replace("\n", "").isprintable()
    return repr(text) if awkward else f'"""\n{text.strip()}\n"""'
