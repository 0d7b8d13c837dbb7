"""The subcommands and their flags. The parser, the help, tab completion and the command line all read this table."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Flag:
    names: tuple[str, ...]
    option: str
    """The keyword that it sets."""
    help: str
    value: str | None = None
    """What its value is called in the help. A flag without one sets `sets`."""
    read: Callable[[str], Any] = str
    repeats: bool = False
    sets: object = True


@dataclass(frozen=True)
class Command:
    usage: str
    help: str
    flags: tuple[Flag, ...] = ()
    verbatim: bool = False
    """Flags come first, and the rest is taken as typed."""
    own_parser: bool = False
    """Its flags are passed on as words."""


def _flag(names: str, help: str, value: str | None = None, option: str | None = None, **more: Any) -> Flag:
    spellings = tuple(names.split())
    return Flag(spellings, option or spellings[-1].lstrip("-").replace("-", "_"), help, value, **more)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ValueError(text)
    return name, value


def _names(text: str) -> list[str]:
    return list(json.loads(text)) if text.startswith("[") else [name.strip() for name in text.split(",")]


def _conditions(text: str) -> dict[str, object]:
    """JSON, or `field=value`, where a value is a number or a boolean only if JSON would write it so."""
    if text.startswith("{"):
        return dict(json.loads(text))
    name, value = _pair(text)
    if name[-1] in "<>!":
        raise ValueError(text)
    try:
        return {name: json.loads(value)}
    except ValueError:
        return {name: value}


OUT = _flag("-o --out", "Bind the DataFrame to a variable.", "NAME")
ANSWER = _flag("-a --answer", "Bind the Answer to a variable.", "NAME")
SESSION = _flag("--session", "The named conversation.", "NAME")
FOLLOW = _flag("--follow", "Continue the last conversation.")
FOLLOW_OR_SESSION = "--follow and --session both choose the conversation. Give one of them."
GLOSSARY = _flag("--glossary", "A file, or text, that says what your words mean.", "FILE")
_VAR = _flag("--var", "Pass a Python variable as $NAME.", "NAME", repeats=True)
_MODEL = _flag("--model", "The model, such as ollama:NAME.", "NAME")
_VERIFY = _flag("--verify", "The certificate of the authority that signed the server's.", "FILE")

FILE_FLAGS = (
    _flag("--key", "Declare a join.", "TABLE.COLUMN=TABLE.COLUMN", "keys", read=_pair, repeats=True),
    _flag("--dates", "How to read dates such as 03/04/2024.", "dmy|mdy"),
    _flag("--encoding", "The files' encoding, such as cp1250, where the one detected is wrong.", "NAME"),
)
TABLE = _flag("--table", "Which of a database's tables, such as sales.*", "PATTERN", "tables", repeats=True)
SERVER_FLAGS = (
    _flag("--scope", "The Zeus server's scope.", "BUCKET/SCOPE"),
    _flag("--collection", "The collection within it.", "NAME"),
    _flag("--username", "Log in as this user. The password is ZEUS_PASSWORD, or is prompted for.", "NAME"),
    _flag("--auth", "How to log in.", "none|basic|bearer|session"),
    _flag("--config", "A config file in the format of Koten's client.", "FILE"),
    _flag("--base-id", "Pin the catalog's base.", "ID"),
    _VERIFY,
    _flag("--no-durable", "Keep no session on the server.", option="durable", sets=False),
)
ENDPOINT_FLAGS = (
    _flag("--base-url", "The model's endpoint.", "URL"),
    _flag("--api", "The API that it speaks.", "chat|responses|messages|ollama"),
    _flag("--api-key-env", "The environment variable that holds its key.", "NAME"),
    _flag("--context-tokens", "The size of the model's context.", "N", read=int),
    _flag("--header", "Send this header.", "NAME=VALUE", read=_pair, repeats=True),
    _flag("--header-env", "Send a secret header, from the environment.", "NAME=VARIABLE", read=_pair, repeats=True),
    _flag("--param", "Put this into each request's body.", "NAME=VALUE|JSON", read=_conditions, repeats=True),
    _flag("--retries", "How often a failed request is sent again.", "N", read=int),
)
_MODEL_FLAGS = (*ENDPOINT_FLAGS, _VERIFY, _flag("--timeout", "The longest wait for one reply.", "SECONDS", read=float))
OPTION_FLAGS = (
    _MODEL,
    _flag("--share", "What the model may see: rows, or only the schema.", "rows|schema"),
    _flag("--no-replay", "Neither read nor record plans.", option="replay", sets=False),
    GLOSSARY,
    _flag("--rule", "A rule for the model to follow.", "TEXT", "rules", repeats=True),
    _flag("--cheap", "End at the first rows, with no second model call."),
    _flag("--permission", "When to ask before a call runs.", "deny|ask|safe|full"),
    _flag("--mode", "The Zeus mode.", "NAME"),
    _flag("--max-rounds", "The most model rounds for a question.", "N", read=int),
    _flag("--timeout", "Stop after this long.", "SECONDS", read=float),
)
QUESTION_FLAGS = (
    _flag("--fresh", "Ignore the recorded plan."),
    _flag("--reasoning-effort", "Passed to the model.", "LEVEL"),
    _flag("--image", "Show the model a picture.", "FILE", "images", repeats=True),
    _flag("--tag", "Label the question in the session list.", "TEXT", "tags", repeats=True),
)
CHART_FLAGS = (
    _flag("--chart", "The kind of chart.", "bar|line|area|scatter|hist|box|heatmap|none", "kind"),
    _flag("--x", "The column of categories or times.", "COLUMN"),
    _flag("--y", "The columns of figures.", "COLUMN,...", read=_names, repeats=True),
    _flag("--color", "A column whose values each get a colour.", "COLUMN"),
    _flag("--facet", "A column whose values each get a panel.", "COLUMN"),
    _flag("--stack", "Stack the bars or areas."),
)
WHY_FLAGS = (
    _flag("--period", "Such as 2020, 2020-Q4, 2020-12 or 2020-W50. By default, the last in the data.", "PERIOD"),
    _flag("--against", "The period to compare with. By default, the one before.", "PERIOD"),
    _flag("--by", "Try only these dimensions.", "COLUMN,...", read=_names),
    _flag("--where", "Only rows with this value.", "COLUMN=VALUE|JSON", read=_conditions, repeats=True),
    _flag("--table", "The table, if several have the measure.", "TABLE"),
    _flag("--time", "The date, if not the table's main one.", "COLUMN"),
)
_ALL = _flag("--all", "Also the older ones, and those that were only replayed.")
_BACKGROUND = _flag("--background", "Free the kernel, and fill in this cell when done.")
_ASK_FLAGS = (OUT, ANSWER, _VAR, *CHART_FLAGS, FOLLOW, SESSION, _BACKGROUND, *QUESTION_FLAGS, *OPTION_FLAGS)

_LIMIT = _flag("--limit", "The most rows.", "N", read=int)
_WHERE = _flag("--where", "Fields that must equal values.", "FIELD=VALUE|JSON", read=_conditions, repeats=True)
_DESCENDING = _flag("--desc", "The largest first.", option="asc", sets=False)
_ORDER_BY = _flag("--order-by", "Sort before the limit.", "FIELD")
_COUNT = _flag("--count", "Count the records.", option="return", sets="count")


def _verb(usage: str, help: str, *flags: Flag) -> Command:
    return Command(usage, f"{help} A cell's body is more arguments, as JSON.", (OUT, *flags))


VERB_COMMANDS = {
    "describe": _verb("", "What the source holds."),
    "explain": _verb("", "How a request would be run."),
    "get": _verb("ID...", "Records by id, or by a variable that holds ids."),
    "find": _verb("TYPE", "Records whose fields equal values.", _WHERE, _LIMIT, _ORDER_BY, _DESCENDING, _COUNT),
    "search": _verb(
        "[TYPE] [WORDS...]",
        "Records that match words. Without words, a search box.",
        _LIMIT,
        _flag("--strategy", "How to search.", "fts|hybrid|vector|semantic"),
    ),
    "traverse": _verb(
        "SHAPE [ID...]",
        "Follow keys from records.",
        _flag("--via", "One kind of edge.", "EDGE"),
        _flag("--depth", "How many hops.", "N", read=int),
        _flag("--direction", "Which way.", "out|in|both"),
    ),
    "set": _verb("OP VARIABLE...", "The union, intersect, difference or xor of lists of ids.", _LIMIT),
    "order": _verb("ID...", "Sort records.", _flag("--by", "The field.", "FIELD"), _DESCENDING, _LIMIT),
    "enrich": _verb("ID...", "Records with more fields.", _flag("--with", "The fields.", "A,B", read=_names)),
    "project": _verb("ID...", "Some fields of records.", _flag("--fields", "The fields.", "A,B", read=_names)),
    "analyze": _verb("JOB", "Run a Zeus server's graph job."),
    "pipeline": _verb("", "Several verbs in one request."),
}

COMMANDS = {
    "connect": Command(
        "[SOURCE...]",
        "Connect to demo, files, DataFrames by name, a database or a Zeus server. A cell's body is a glossary.",
        (_flag("--add", "Keep what is connected, and add this."), *FILE_FLAGS, TABLE, *SERVER_FLAGS, *OPTION_FLAGS),
    ),
    "model": Command("[NAME]", "Choose the model. With none, the built-in planner answers.", _MODEL_FLAGS),
    "ask": Command(
        "[QUESTION]",
        "Get a sentence, a table, a chart and the evidence. Without a question, a box to type in.",
        _ASK_FLAGS,
        verbatim=True,
    ),
    "sql": Command("QUERY", "Run one read-only query.", (OUT, _VAR, *CHART_FLAGS), verbatim=True),
    "profile": Command("[TABLE]", "Show a table's distributions, missing values, duplicates and outliers.", (OUT,)),
    "why": Command(
        "MEASURE", "Show which segments account for a change between two periods.", (OUT, ANSWER, *WHY_FLAGS)
    ),
    **VERB_COMMANDS,
    "schema": Command("[TABLE...]", "Show tables, types, keys and examples."),
    "explore": Command("[TABLE|VARIABLE]", "Sort, filter and search rows. Without a name, the last answer's."),
    "freeze": Command("[NUMBER]", "Write the last answer, or another of its tables, into a new cell as SQL."),
    "trace": Command("", "Show how the last question was answered."),
    "lint": Command(
        "[CATALOG]", "Check a catalog file, or the connection's. It takes the flags of zeus-nb lint.", own_parser=True
    ),
    "sync": Command("", "Save a Zeus server's catalogs."),
    "sessions": Command("[delete NAME]", "List the stored conversations, or delete one.", (OUT, _ALL)),
    "stop": Command("", "Stop the questions that are running in the background."),
    "resume": Command("", "Carry on a question that was cut off.", (OUT, ANSWER, SESSION, _VAR, _MODEL)),
    "compact": Command("", "Shorten what a conversation sends to the model.", (SESSION,)),
    "doctor": Command("", "Check the set-up, and say how to mend it."),
    "help": Command("[SUBCOMMAND]", "Show this list, or one subcommand's flags."),
}


# An option as a message names it, such as `timeout=` or `dates="dmy"`, unless it is inside a Python call.
_OPTION_IN_TEXT = re.compile(r'(?<![^ ])([a-z_]+)=(?:"([\w-]+)"|(True|False)|\.\.\.|(?=[\s.,]|$))(?![^(.]*\))')
_WITHOUT_A_FLAG = {
    "api_key": "--api-key-env VARIABLE",
    "headers": "--header-env NAME=VARIABLE",
    "max_tokens": "--param max_tokens=N",
    "password": "the ZEUS_PASSWORD environment variable",
    "token": "the ZEUS_BEARER_TOKEN environment variable",
    "variables": "--var NAME",
}


def in_flag_terms(message: str) -> str:
    """A message with each Python option that it names written as the flag that sets it."""
    flags = {flag.option: flag for command in COMMANDS.values() for flag in command.flags}

    def as_flag(found: re.Match[str]) -> str:
        name, text, switch = found.groups()
        if not (flag := flags.get(name)):
            return _WITHOUT_A_FLAG.get(name, found[0])
        if switch:
            return flag.names[-1] if str(flag.sets) == switch and not flag.value else found[0]
        return f"{flag.names[-1]} {text}" if text else flag.names[-1]

    return _OPTION_IN_TEXT.sub(as_flag, re.sub(r"(?<== )to Model\b", "to %zeus model", message))


def help_text(name: str | None = None) -> str:
    if name is None:
        rows = [
            (f"{name} {command.usage}", command.help.split(". ")[0].rstrip(".")) for name, command in COMMANDS.items()
        ]
        heading = "%zeus SUBCOMMAND ..., or %%zeus for a whole cell. %zeus help SUBCOMMAND lists its flags."
    else:
        command = COMMANDS[name]
        rows = [(f"{', '.join(flag.names)} {flag.value or ''}", flag.help) for flag in command.flags]
        heading = f"%zeus {name} {'[FLAGS] ' * bool(command.flags)}{command.usage}\n{command.help}"
    width = max((len(left) for left, _ in rows), default=0)
    return "\n".join([heading, "", *(f"  {left:<{width}}  {right}" for left, right in rows)]).rstrip()
