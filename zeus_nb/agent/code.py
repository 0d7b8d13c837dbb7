"""Python that gives an answer's rows again, for the analyst to take over."""

import re
from collections.abc import Mapping

from zeus_nb.agent.turn import Outcome
from zeus_nb.sql.guard import check

# What the repr of a variable's value may hold, and the import that makes it Python.
_IMPORTS = {
    r"\bdatetime\.": "import datetime",
    r"\bDecimal\(": "from decimal import Decimal",
    r"[\[ -](inf|nan)[],}]": "from math import inf, nan",
    r"\bUUID\(": "from uuid import UUID",
}


def write_code(
    shown: Outcome, results: Mapping[str, Outcome], variables: Mapping[str, object], columns: list[str], connection: str
) -> str:
    """`connection` binds `z`. The result is left in `df`, with the given columns."""
    steps = [
        f"{'df' if outcome is shown else outcome.name} = {_expression(outcome, results, variables)}"
        for outcome in _needed(shown, results)
    ]
    if shown.table and columns != shown.table.data.column_names:
        steps.append(f"df = df[{columns!r}]")
    literals = repr(list(variables.values()))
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
    if call.name != "sql" or not outcome.table or not outcome.table.query:
        return f"z.call({call.name!r}, {call.arguments!r})"
    arguments = [_string(outcome.table.query)]
    used = {name.lower() for name in check(outcome.table.query).parameters}
    if values := {name: value for name, value in variables.items() if name.lower() in used}:
        arguments.append(f"variables={values!r}")
    if inputs := _inputs(outcome, results):
        arguments.append("tables={" + ", ".join(f"{name!r}: {name}" for name in inputs) + "}")
    return f"z.sql({', '.join(arguments)})"


def _string(text: str) -> str:
    """A literal that reads well where it can, and that is the same text whatever it holds."""
    awkward = '"""' in text or "\\" in text or not text.replace("\n", "").isprintable()
    return repr(text) if awkward else f'"""\n{text.strip()}\n"""'
