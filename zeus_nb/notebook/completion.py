"""Tab completion inside `%zeus` and `%%zeus`: subcommands, flags and their values, tables and columns."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher

from zeus_nb.core.schema import Schema
from zeus_nb.errors import ZeusError
from zeus_nb.notebook.commands import COMMANDS, VERB_COMMANDS, Flag
from zeus_nb.sql.quoting import readable_name

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from zeus_nb.client.client import Client

_LINE_MAGIC = re.compile(r"\s*(?:[\w.,\[\] ]+=\s*)?%zeus +(.*)")
_CELL_MAGIC = re.compile(r"\s*%%zeus +(.*)", re.DOTALL)
_TYPED_FLAG = re.compile(r"(?<!\S)-[\w-]*\Z")
_TYPED_NAME = re.compile(r"(?:(\w+)\.)?(\w*)\Z")
_CHOICES = re.compile(r"[a-z]+(\|[a-z]+)+")
_COLUMN_FLAGS = {"where", "order_by", "by", "with", "fields", "keys"}
# Tab must not hang the kernel on a slow source. The schema goes on loading, for the next time.
_SCHEMA_SECONDS = 2.0

Offers = dict[str, str]
"""Each text that may be typed, and what kind of thing it is."""


def register(shell: InteractiveShell, current_client: Callable[[], Client | None]) -> None:
    def zeus(context: CompletionContext) -> SimpleMatcherResult:
        earlier_lines = context.full_text.split("\n")[: context.cursor_line]
        before = "\n".join([*earlier_lines, context.text_until_cursor])
        magic = _CELL_MAGIC.fullmatch(before) or _LINE_MAGIC.fullmatch(context.text_until_cursor)
        if not magic:
            return {"completions": []}
        whole = context.full_text if magic.re is _CELL_MAGIC else context.line_with_cursor
        typed, offers = _offers(magic[1], whole, lambda: _schema(current_client()))
        fitting = [text for text in offers if text.lstrip('"').lower().startswith(typed.lower())]
        return {
            "completions": [SimpleCompletion(text, type=offers[text]) for text in fitting],
            "matched_fragment": typed,
            # IPython's own offers, of files and variables, are wanted beside "demo".
            "suppress": "source" not in offers.values(),
            "ordered": True,
        }

    matcher = context_matcher(identifier=__name__, priority=100)(zeus)
    matchers = shell.Completer.custom_matchers
    matchers[:] = [*(other for other in matchers if getattr(other, "matcher_identifier", "") != __name__), matcher]


def _offers(before: str, whole: str, schema: Callable[[], Schema]) -> tuple[str, Offers]:
    """What is being typed, and what it might become. `before` runs from the subcommand to the cursor."""
    line, in_body, _ = before.partition("\n")
    *words, last = re.split(r" +", line)
    if not in_body and words in ([], ["help"]):
        return last, dict.fromkeys(COMMANDS, "subcommand")
    name = [*words, last][0]
    if name not in COMMANDS:
        return "", {}
    flags = {spelling: flag for flag in COMMANDS[name].flags for spelling in flag.names}
    if not in_body and _TYPED_FLAG.search(line):
        return last, dict.fromkeys(flags, "flag")
    found = _TYPED_NAME.search(before[-200:])
    assert found  # The pattern matches the empty string.
    qualifier, typed = found.groups()
    flag = None if in_body else flags.get(words[-1])
    if flag and flag.value:
        return typed, _flag_values(flag, schema, whole, qualifier)
    if name == "connect" and not in_body:
        return last, {"demo": "source"}
    if name in ("ask", "sql") or (in_body and name in (*VERB_COMMANDS, "connect")):
        return typed, _names(schema(), whole, qualifier, readable_name if name == "sql" else str)
    if name in ("schema", "find", "search"):
        return typed, {table.name: "table" for table in schema().tables}
    return typed, {}


def _flag_values(flag: Flag, schema: Callable[[], Schema], whole: str, qualifier: str | None) -> Offers:
    if flag.value and _CHOICES.fullmatch(flag.value):
        return dict.fromkeys(flag.value.split("|"), "value")
    if flag.option not in _COLUMN_FLAGS:
        return {}
    names = _names(schema(), whole, qualifier, str)
    return {name: kind for name, kind in names.items() if kind == "column" or flag.option == "keys"}


def _names(schema: Schema, whole: str, qualifier: str | None, write: Callable[[str], str]) -> Offers:
    """Tables, and the columns of those that the command mentions, or of all if it mentions none."""
    words = set(re.findall(r"\w+", whole.lower()))
    tables = [table for table in schema.tables if table.name.lower() in words] or list(schema.tables)
    if qualifier:
        meant = {qualifier.lower(), *_aliased(qualifier, whole)}
        tables = [table for table in schema.tables if table.name.lower() in meant] or tables
    columns = {write(column.name): "column" for table in tables for column in table.columns}
    return columns if qualifier else {write(table.name): "table" for table in schema.tables} | columns


def _aliased(alias: str, query: str) -> Iterable[str]:
    return re.findall(rf'\b(\w+)"?\s+(?:as\s+)?{alias.lower()}\b(?!\.)', query.lower())


def _schema(client: Client | None) -> Schema:
    with suppress(ZeusError, TimeoutError):
        if client:
            return client.start(client.aio.schema()).result(_SCHEMA_SECONDS)
    return Schema(tables=())
