"""Two boxes to type in. The search box suggests records, and the ask box the words of a question. Both can ask."""

from __future__ import annotations

import re
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import traitlets
from IPython.display import display

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.notices import rewording
from zeus_nb.core.wording import column_label, did_you_mean, first_few
from zeus_nb.display import answer_bundle
from zeus_nb.display.page import error_html, progress_bundle
from zeus_nb.display.reports import record_html
from zeus_nb.errors import ConfigError, VerbError, ZeusError
from zeus_nb.notebook.commands import in_flag_terms
from zeus_nb.notebook.painting import CellPainter
from zeus_nb.notebook.widget import QueryingWidget, explained, script
from zeus_nb.sources.base import Hit

if TYPE_CHECKING:
    import pandas as pd

    from zeus_nb.client.answer import Answer
    from zeus_nb.client.client import Client
    from zeus_nb.core.schema import Column, Schema, TableSchema
    from zeus_nb.notebook.cell import Bindings

_COMPLETIONS = 8
_STARTERS = 6
# The values of a text column are read for completion if it has at most so many, in a table that is cheap to scan.
_LISTED_VALUES = 5000
_SCANNED_ROWS = 5_000_000
_SCANNED_COLUMNS = 60

_Vocabulary = dict[str, tuple[str, str]]
"""By its lower case: each word that can be completed, and what kind of thing it is."""


class _Box(QueryingWidget):
    _esm = script("box.js")

    answer = traitlets.Any(None, help="The Answer to the last question, once it has arrived.")
    placeholder = traitlets.Unicode().tag(sync=True)
    _completes = traitlets.Bool(False, help="A suggestion goes into the text, instead of being picked.").tag(sync=True)
    _offers = traitlets.List(traitlets.Unicode(), help="Questions that a click asks.").tag(sync=True)
    _panel = traitlets.Unicode(help="The HTML beneath the box.").tag(sync=True)

    def __init__(self, client: Client, options: dict[str, Any], **traits: Any) -> None:
        super().__init__(**traits)
        self._client, self._options = client, options
        self._painter: CellPainter | None = None
        self._bindings: Bindings | None = None

    def show_in_cell(self, bindings: Bindings) -> None:
        """Display the box for a magic. Its answers become outputs of the cell, which are saved with the notebook."""
        display(self)
        self._bindings, self._painter = bindings, CellPainter()
        self._painter.show({})
        self._painter.reserve()

    def _suggestions(self, text: str) -> Coroutine[Any, Any, list[Hit]]:
        raise NotImplementedError

    def _handle(self, message: JsonObject) -> None:
        match message:
            case {"kind": "suggest", "request": request, "text": text}:
                self._suggest(request, text)
            case {"kind": "ask", "text": text}:
                self._ask(text)

    def _fail(self, message: str) -> None:
        self._panel = error_html(message)

    def _suggest(self, request: str, text: str) -> None:
        """An outdated search is left to finish, since it may be building the index. The browser drops its reply."""

        def reply(done: Future[list[Hit]]) -> None:
            if not done.cancelled():
                error = done.exception()
                hits = [] if error else [asdict(hit) for hit in done.result()]
                self.send({"request": request, "hits": hits, "error": error and explained(error)})

        self._client.start(self._suggestions(text)).add_done_callback(reply)

    def _ask(self, question: str) -> None:
        def show(answer: Answer) -> None:
            # A question that stopped leaves nothing to save, and its choices are buttons.
            if self._painter and answer.ok:
                self._painter.show_answer(answer)
                self._panel = ""
            else:
                self._panel = str(answer_bundle(replace(answer.result, choices=()))["text/html"])
            self._bind(answer.df if answer.outputs and self._bindings and self._bindings.out else None, answer)
            self._offers, self.answer = answer.choices, answer

        options = self._options
        if self.answer and question in self.answer.choices:
            # A choice may be a few words that mean nothing without the question before them.
            options = options | {"session": self.answer.session}
        with self._lock:
            self._wait_for(f"Asking: {question}")
            self._await(self._asked(question, options), show)

    async def _asked(self, question: str, options: dict[str, Any]) -> Answer:
        with rewording(in_flag_terms if self._painter else str):
            return await self._client.aio.ask(question, **options)

    def _wait_for(self, activity: str) -> None:
        """Take away all that the last result left, so that it cannot pass for the next."""
        self._abandon()
        self._bind(None, None)
        if self._painter:
            self._painter.clear()
        self.answer, self._offers, self._panel = None, [], str(progress_bundle(activity)["text/html"])

    def _bind(self, rows: pd.DataFrame | None, answer: Answer | None) -> None:
        if self._bindings:
            self._bindings.bind(self._bindings.out, rows)
            self._bindings.bind(self._bindings.answer, answer)


class Typeahead(_Box):
    """A search box. Its traits can be observed and linked like those of any ipywidget."""

    value = traitlets.Unicode(None, allow_none=True, help="The id of the picked record, which `get` accepts.")
    selected = traitlets.Instance(Hit, allow_none=True, help="The picked suggestion.")
    record = traitlets.Any(None, help="The picked record as a DataFrame of one row, once it has arrived.")

    def __init__(self, client: Client, entity_type: str | None = None, limit: int = 8) -> None:
        names = [] if entity_type is None else [table.name for table in client.schema.tables]
        if names and entity_type not in names:
            mend = f"{did_you_mean(str(entity_type), names)} The types are {first_few(names, 20)}."
            raise VerbError(f"There is no {entity_type} to search.{mend}")
        super().__init__(
            client, {}, placeholder=f"Search {entity_type or 'by name'}, or ask a question and press Enter"
        )
        self._entity_type, self._limit = entity_type, limit

    def __repr__(self) -> str:
        return f"<Typeahead: {self.value or 'a search box, which needs a running notebook'}>"

    def _suggestions(self, text: str) -> Coroutine[Any, Any, list[Hit]]:
        return self._client.aio.suggest(text, entity_type=self._entity_type, limit=self._limit)

    def _handle(self, message: JsonObject) -> None:
        if message.get("kind") == "pick":
            self._pick(Hit(**message["hit"]))
        super()._handle(message)

    def _wait_for(self, activity: str) -> None:
        super()._wait_for(activity)
        self.record = None

    def _pick(self, hit: Hit) -> None:
        def show(rows: pd.DataFrame) -> None:
            if rows.empty:
                self._fail(f"{hit.name} is no longer in the data. Search again.")
            else:
                self._bind(rows, None)
                self._panel, self.record = record_html(hit, rows), rows

        # The lock keeps the record from arriving before the pick is known.
        with self._lock, self.hold_trait_notifications():
            self._wait_for(f"Fetching {hit.name}…")
            self._await(self._client.aio.record(hit), show)
            self.value, self.selected = hit.id, hit


class AskBox(_Box):
    """A box for questions. It completes tables, columns, metrics and values, and offers questions to start from."""

    def __init__(self, client: Client, options: dict[str, Any]) -> None:
        from zeus_nb.planner.suggestions import questions

        if options.pop("follow", None) or options.pop("background", None):
            raise ConfigError("--follow and --background need a question. The ask box takes --session.")
        checked = client.options.updated({name: value for name, value in options.items() if name != "session"})
        self._glossary = client.source.glossary + checked.glossary
        self._words: tuple[Schema, _Vocabulary] | None = None
        hint = f"Ask a question about {client.source.label}, and press Enter"
        # The planner, which makes these questions, needs tables that SQL can read.
        starters = questions(client.schema, self._glossary)[:_STARTERS] if client.source.backend.tables else []
        super().__init__(client, options, placeholder=hint, _completes=True, _offers=starters)

    def __repr__(self) -> str:
        return "<AskBox: a box for questions, which needs a running notebook>"

    async def _suggestions(self, text: str) -> list[Hit]:
        """What the last few words might become, the longest match first. A hit's id is the whole question with it."""
        words, found = await self._vocabulary(), dict[str, Hit]()
        for start in [word.start() for word in re.finditer(r"\w+", text)][-4:]:
            typed = text[start:].casefold()
            longer = (words[key] for key in words if key.startswith(typed) and key != typed)
            for word, kind in islice(longer, _COMPLETIONS if len(typed) > 1 else 0):
                found.setdefault(word, Hit(id=text[:start] + word, name=word, subtitle="", entity_type=kind, score=1))
        return list(found.values())[:_COMPLETIONS]

    async def _vocabulary(self) -> _Vocabulary:
        schema = await self._client.aio.schema()
        if self._words and self._words[0] is schema:
            return self._words[1]
        named = [(term.name, "glossary") for term in self._glossary.terms]
        named += [(column_label(table.name), "table") for table in schema.tables]
        columns = [(table, column) for table in schema.tables for column in table.columns]
        named += [(column_label(column.name), f"column of {table.name}") for table, column in columns]
        texts = [pair for pair in columns if re.search("char|text|string|enum", pair[1].type, re.IGNORECASE)]
        for place, (table, column) in enumerate(texts):
            values = [*column.examples, *(await self._values(table, column) if place < _SCANNED_COLUMNS else ())]
            named += [(value, column_label(column.name)) for value in values if len(value) <= 60]
        words: _Vocabulary = {}
        for word, kind in named:
            words.setdefault(word.casefold(), (word, kind))
        self._words = schema, words
        return words

    async def _values(self, table: TableSchema, column: Column) -> list[str]:
        """A text column's values, if the schema does not list them all and they are cheap to read."""
        from sqlglot import exp

        backend = self._client.source.backend
        cheap = table.name in backend.tables and table.rows is not None and table.rows <= _SCANNED_ROWS
        if cheap and len(column.examples) < (column.distinct or 0) <= _LISTED_VALUES:
            rows = exp.select(exp.column(column.name, quoted=True)).from_(exp.table_(table.name, quoted=True))
            with suppress(ZeusError):
                found = await backend.query(rows.distinct().limit(_LISTED_VALUES).sql(backend.dialect))
                return sorted(map(str, found.data[0].drop_null().to_pylist()))
        return []
