"""Tab completion inside `%zeus` and `%%zeus`: subcommands, flags and their values, files, tables and columns."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.core import completer

from zeus_nb.core.schema import Schema
from zeus_nb.errors import ZeusError
from zeus_nb.notebook.commands import COMMANDS, VERB_COMMANDS, Flag
from zeus_nb.sql.quoting import readable_name

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from zeus_nb.client.client import Client

_LINE_MAGIC = re.compile(r"\s*(?:[\w.,\[\] ]+=\s*)?%zeus +(.*)")
_CELL_MAGIC = re.compile(r"\s*%%zeus +(.*)", re.DOTALL)
# A word of the line. The last may have a quote that is still open.
_WORD = re.compile(r"""(?:^|(?<= ))(?:(?:[\w-]+=)?(?:"[^"]*"?|'[^']*'?)|[^ ]+|$)""")
_CHOICES = re.compile(r"[a-z]+(\|[a-z]+)+")
_COLUMN_FLAGS = {"where", "order_by", "by", "with", "fields", "keys", "x", "y", "color", "facet"}
_NAME_WORDS = 6
# Tab must not hang the kernel on a slow source. The schema goes on loading, for the next time.
_SCHEMA_SECONDS = 2.0

Offers = dict[str, str]
"""Each text that may be typed, and what kind of thing it is."""


def register(shell: InteractiveShell, current_client: Callable[[], Client | None]) -> None:
    def offered(before: str, whole: str) -> tuple[str, Offers]:
        """The text before the cursor that is to be replaced, and what may replace it."""
        magic = _CELL_MAGIC.fullmatch(before) or _LINE_MAGIC.fullmatch(before.rpartition("\n")[2])
        if not magic:
            return "", {}
        command = whole if magic.re is _CELL_MAGIC else whole[before.rfind("\n") + 1 :].partition("\n")[0]
        typed, offers = _offers(magic[1], command, current_client(), shell.user_ns)
        if whole[len(before) :].startswith(typed[:1]) and typed.startswith(('"', "'", "`")):
            # The editor has closed the quote already.
            offers = {text.removesuffix(typed[0]): kind for text, kind in offers.items()}
        return typed, offers

    (_add_matcher if hasattr(completer, "context_matcher") else _wrap_completions)(shell.Completer, offered)


def _add_matcher(engine: Any, offered: Callable[[str, str], tuple[str, Offers]]) -> None:
    def zeus(context: completer.CompletionContext) -> completer.SimpleMatcherResult:
        earlier_lines = context.full_text.split("\n")[: context.cursor_line]
        typed, offers = offered("\n".join([*earlier_lines, context.text_until_cursor]), context.full_text)
        completions = [completer.SimpleCompletion(text, type=kind) for text, kind in offers.items()]
        return {"completions": completions, "matched_fragment": typed, "suppress": True, "ordered": True}

    matcher = completer.context_matcher(identifier=__name__, priority=100)(zeus)
    others = [other for other in engine.custom_matchers if getattr(other, "matcher_identifier", "") != __name__]
    engine.custom_matchers[:] = [*others, matcher]


def _wrap_completions(engine: Any, offered: Callable[[str, str], tuple[str, Offers]]) -> None:
    """Before IPython 8.6, as in Colab, a matcher sees one word and cannot say how much it replaces."""

    def completions(text: str, offset: int) -> Iterable[completer.Completion]:
        typed, offers = offered(text[:offset], text)
        ours = [completer.Completion(offset - len(typed), offset, one, type=kind) for one, kind in offers.items()]
        return ours or type(engine).completions(engine, text, offset)

    engine.completions = completions


def _offers(before: str, whole: str, client: Client | None, variables: Iterable[str]) -> tuple[str, Offers]:
    """`before` runs from the subcommand to the cursor, and `whole` is all of the command."""
    line, in_body, _ = before.partition("\n")
    *words, last = _WORD.findall(line)
    if not in_body and words in ([], ["help"]):
        return _fitting(last, dict.fromkeys(COMMANDS, "subcommand"))
    name = [*words, last][0]
    if name not in COMMANDS:
        return "", {}
    flags = {spelling: flag for flag in COMMANDS[name].flags for spelling in flag.names}
    if not in_body:
        spelling, equals, value = last.partition("=")
        if re.fullmatch(r"-[\w-]*", last):
            return _fitting(last, dict.fromkeys(flags, "flag"))
        flag, value = (flags[spelling], value) if equals and spelling in flags else (flags.get(words[-1]), last)
        if flag and flag.value:
            return _flag_values(flag, value, whole, client)
        if name == "connect":
            return _sources(last.partition("=")[2] if re.match(r"\w+=", last) else last, variables)
        if name in ("schema", "explore", "profile", "find", "search"):
            return _fitting(last, {_as_word(table.name, last): "table" for table in _schema(client).tables})
    if name == "sql":
        return _in_query(before, whole, client)
    if name in ("ask", "connect", *VERB_COMMANDS) and (in_body or name == "ask"):
        return _last_words(before, _names(_schema(client), whole, None))
    return "", {}


def _fitting(typed: str, offers: Offers) -> tuple[str, Offers]:
    start = typed.lstrip("\"'`").casefold()
    return typed, {text: kind for text, kind in offers.items() if text.lstrip("\"'`").casefold().startswith(start)}


def _last_words(before: str, offers: Offers) -> tuple[str, Offers]:
    """A name may hold spaces, so the longest run of last words that begins one is what is being typed."""
    line = before.rpartition("\n")[2]
    starts = [word.start() for word in re.finditer(r"\w+|(?<!\w)$", line)][-_NAME_WORDS:]
    return next((found for start in starts if (found := _fitting(line[start:], offers))[1]), ("", {}))


def _as_word(name: str, typed: str) -> str:
    """A name as one word of the magic's line, in the quote that was typed if there is one."""
    quote = typed[0] if typed.startswith(("'", '"')) else '"' * (" " in name)
    return f"{quote}{name}{quote}"


def _flag_values(flag: Flag, typed: str, whole: str, client: Client | None) -> tuple[str, Offers]:
    if flag.value and _CHOICES.fullmatch(flag.value):
        return _fitting(typed, dict.fromkeys(flag.value.split("|"), "value"))
    if flag.value == "FILE":
        return _fitting(typed, _files(typed))
    if flag.option not in _COLUMN_FLAGS:
        return "", {}
    qualifier, typed = (None, typed) if typed.startswith(("'", '"')) else _qualified(re.split("[,=]", typed)[-1])
    names = _names(_schema(client), whole, qualifier).items()
    return _fitting(
        typed, {_as_word(name, typed): kind for name, kind in names if kind == "column" or flag.option == "keys"}
    )


def _qualified(text: str) -> tuple[str | None, str]:
    qualifier, _, name = text.rpartition(".")
    return qualifier or None, name


def _sources(typed: str, variables: Iterable[str]) -> tuple[str, Offers]:
    named = {name: "variable" for name in variables if typed and not name.startswith("_")}
    return _fitting(typed, {"demo": "source"} | _files(typed) | named)


def _files(typed: str) -> Offers:
    """The entries of the folder that is being typed. A folder's quote is left open, for the name inside it."""
    folder, start = os.path.split(typed.lstrip("\"'"))
    offers = {}
    with suppress(OSError, RuntimeError, ValueError):
        for path in sorted(Path(folder).expanduser().iterdir()):
            if path.name.casefold().startswith(start.casefold()) and (start or not path.name.startswith(".")):
                word = _as_word(os.path.join(folder, path.name) + "/" * path.is_dir(), typed)  # noqa: PTH118
                offers[word.rstrip("\"'") if path.is_dir() else word] = "path"
    return offers


def _in_query(before: str, whole: str, client: Client | None) -> tuple[str, Offers]:
    line = before.rpartition("\n")[2]
    quote = "`" if client and not client.closed and client.source.backend.dialect in ("spark", "mysql") else '"'
    opened = line[line.rindex(quote) :] if line.count(quote) % 2 else ""
    found = re.search(r"(\w+)\.[\w ]*$", line.removesuffix(opened))
    qualifier = found[1] if found and (" " not in found[0] or opened) else None
    names = _names(_schema(client), whole, qualifier)
    write: Callable[[str], str] = (lambda name: f'"{name}"') if opened else readable_name
    offers = {write(name).replace('"', quote): kind for name, kind in names.items()}
    return _fitting(opened, offers) if opened else _last_words(line, offers)


def _names(schema: Schema, whole: str, qualifier: str | None) -> Offers:
    """Tables, and the columns of those that the command mentions, or of all if it mentions none."""
    mentioned = [table for table in schema.tables if re.search(rf"\b{re.escape(table.name)}\b", whole, re.IGNORECASE)]
    tables = mentioned or list(schema.tables)
    if qualifier:
        aliased = re.findall(rf'\b(\w+)"?\s+(?:as\s+)?{re.escape(qualifier.lower())}\b(?!\.)', whole.lower())
        tables = [table for table in schema.tables if table.name.lower() in (qualifier.lower(), *aliased)] or tables
    columns = {column.name: "column" for table in tables for column in table.columns}
    return columns if qualifier else {table.name: "table" for table in schema.tables} | columns


def _schema(client: Client | None) -> Schema:
    with suppress(ZeusError, TimeoutError):
        if client:
            return client.start(client.aio.schema()).result(_SCHEMA_SECONDS)
    return Schema(tables=())
