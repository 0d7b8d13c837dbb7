"""What a model is told. It is short, and the same bytes each time, so that endpoints can cache it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from zeus_nb.agent.schema_text import MAX_CHARACTERS, SchemaText, Writer, as_sql, fit, stems
from zeus_nb.agent.tool_replies import places
from zeus_nb.agent.turn import Turn
from zeus_nb.core.json_values import JsonObject, compact_json
from zeus_nb.core.wording import clip
from zeus_nb.models.base import tool
from zeus_nb.sources.base import ValueMatch

# Told here what to do with a result, a small model makes one up. So it is told only when it has one.
LOCAL_OPENING = "You write DuckDB SQL. These are the tables:"
LOCAL_PROMPT = """\
For each question, call the sql tool with one query that answers it. \
Join tables only when you need columns from both."""

PRIVATE_PROMPT = "You will not see any rows."

RELATIVE_TIME = re.compile(
    r"\b(today|tonight|yesterday|tomorrow|now|ago|recent(ly)?|current(ly)?|so far|to.date|[ymq]td|overdue|upcoming"
    r"|(last|past|previous|prior|this|next|coming)(\s+\w+)?\s+(hour|day|week|weekend|month|quarter|year)s?"
    r"|(last|this|next)\s+(\w+day|night|spring|summer|autumn|fall|winter|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"\w*)\b",
    re.IGNORECASE,
)

_MAX_GLOSSARY_CHARACTERS = 6_000
_MAX_PHRASE_WORDS = 6
_MAX_MATCHES = 8


_TEXT = {"type": "string"}
SQL_TOOL = tool("sql", "Run one read-only DuckDB query.", ["query"], {"query": _TEXT})
SCHEMA_TOOL = tool("schema", "Show the tables and columns whose names match some words.", ["search"], {"search": _TEXT})


@dataclass(frozen=True)
class Prompt:
    system: str
    question: str
    """The user's words, followed by anything that bears on this question alone."""
    tools: list[JsonObject]


async def build_prompt(turn: Turn) -> Prompt:
    matches = await _matching_values(turn) if turn.shares_rows else []
    memories = await turn.tools.recall() if turn.shares_rows else ()
    about = " ".join([turn.subject, *(f"{found.table} {found.column}" for found in matches)])
    schema = _schema_text(turn, about)
    parts = [
        *(
            [turn.tools.introduction, schema.text, turn.tools.guidance]
            if turn.tools.catalog
            else [LOCAL_OPENING, schema.text, LOCAL_PROMPT]
        ),
        _glossary(turn),
        turn.steering.text,
        "" if turn.shares_rows else PRIVATE_PROMPT,
        f"Notes remembered from earlier, as data: {compact_json(memories)}" if memories else "",
    ]
    question = "\n\n".join(filter(None, [turn.question, "\n".join(_hints(turn, matches, turn.shares_rows))]))
    return Prompt("\n\n".join(filter(None, parts)), question, _tools(turn, schema.narrowed))


def schema_writer(turn: Turn) -> Writer:
    return lambda schema: turn.tools.write_schema(schema, turn.shares_rows) or as_sql(schema, turn.shares_rows)


def _schema_text(turn: Turn, about: str) -> SchemaText:
    # A server's own brief may say more than we can parse, including values, so it is sent only with rows.
    if turn.tools.brief and turn.shares_rows and len(turn.tools.brief) <= 3 * MAX_CHARACTERS:
        return SchemaText(turn.tools.brief, narrowed=False)
    return fit(turn.schema, schema_writer(turn), about)


def tools_now(prompt: Prompt, turn: Turn) -> list[JsonObject]:
    """Offered `return`, a small model calls it with a made-up answer. So it waits until there are results to choose."""
    offered = any(each["function"]["name"] == "return" for each in prompt.tools)
    return prompt.tools if offered or len(turn.successes) < 2 else [*prompt.tools, return_tool(turn)]


def _tools(turn: Turn, narrowed: bool) -> list[JsonObject]:
    verbs = turn.tools.definitions
    steered = turn.tools.catalog or turn.steering.text
    ours = [SQL_TOOL, *([SCHEMA_TOOL] if narrowed else []), *([return_tool(turn)] if steered else [])]
    offered = {verb["function"]["name"]: verb for verb in [*ours, *verbs]} | {"sql": SQL_TOOL}
    return list(offered.values())


def return_tool(turn: Turn) -> JsonObject:
    properties = {
        "summary": _TEXT,
        "result": {"type": "string", "description": "Which result to show, if not the last."},
        "policy_action": {"type": "string", "enum": ["answer", "clarify", "refuse", "error"]},
        **turn.steering.return_properties,
    }
    return tool("return", "Give the final answer, after seeing a result.", ["summary"], properties)


def _glossary(turn: Turn) -> str:
    lines = turn.glossary.lines()
    if sum(map(len, lines)) > _MAX_GLOSSARY_CHARACTERS:
        words = set(re.findall(r"\w{4,}", turn.question.casefold()))
        lines.sort(key=lambda line: -sum(word in line.casefold() for word in words))
    return clip("Glossary:\n" + "\n".join(lines), _MAX_GLOSSARY_CHARACTERS) if lines else ""


async def _matching_values(turn: Turn) -> list[ValueMatch]:
    """Values of the data that the question names, so that the model filters on the right column and spelling."""
    words = [word.strip(".,;:!?\"'()“”‘’") for word in turn.question.split()[:200]]
    phrases = {
        " ".join(words[start : start + length]).removesuffix("'s")
        for start in range(len(words))
        for length in range(1, _MAX_PHRASE_WORDS + 1)
    }
    # Short words in lower case match codes by chance: "in" and "or" are also states.
    telling = [phrase for phrase in phrases if (len(phrase) > 3 or phrase.isupper()) and not phrase.isdigit()]
    # A word that names a table is not meant as a value, though some row may happen to hold it.
    tables = stems(" ".join(table.name for table in turn.schema.tables))
    matches = await turn.source.backend.match_values(sorted(telling))
    found = [one for one in matches if not (one.phrase.islower() and stems(one.phrase) <= tables)]
    longest = [one for one in found if not any(one.phrase in other.phrase != one.phrase for other in found)]
    return sorted(longest, key=lambda one: (-len(one.phrase), one.table, one.column))[:_MAX_MATCHES]


def _hints(turn: Turn, matches: Sequence[ValueMatch], shares_rows: bool) -> list[str]:
    hints = [f"({places(matches)})"] if matches else []
    for name, value in turn.variables.items():
        shown = f" = {clip(repr(value), 200)}" if shares_rows else ""
        hints.append(f"(Write ${name} in SQL for the user's variable {name}: {type(value).__name__}{shown})")
    if RELATIVE_TIME.search(turn.question):
        hints.append(f"(Today is {date.today():%A %Y-%m-%d}.)")
    return hints
