"""A search box: it suggests records as you type, and passes anything else to the agent as a question."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

import anywidget
import traitlets

from zeus_nb.core.json_values import JsonObject
from zeus_nb.display.page import error_html, progress_bundle
from zeus_nb.display.reports import record_html
from zeus_nb.errors import ZeusError
from zeus_nb.sources.base import Hit

if TYPE_CHECKING:
    import pandas as pd

    from zeus_nb.client.answer import Answer
    from zeus_nb.client.client import Client

_HERE = Path(__file__).parent

# Replies are drawn here. On the client's loop, drawing would hold up other work and an observer could not query.
_painter = ThreadPoolExecutor(max_workers=1, thread_name_prefix="zeus-typeahead")


class Typeahead(anywidget.AnyWidget):
    """Its traits can be observed and linked like those of any ipywidget."""

    _esm = (_HERE / "typeahead.js").read_text(encoding="utf-8")
    _css = (_HERE / "typeahead.css").read_text(encoding="utf-8")

    value = traitlets.Unicode(None, allow_none=True, help="The id of the picked record, which `get` accepts.")
    selected = traitlets.Instance(Hit, allow_none=True, help="The picked suggestion.")
    record = traitlets.Any(None, help="The picked record as a DataFrame of one row, once it has arrived.")
    answer = traitlets.Any(None, help="The Answer to the last question, once it has arrived.")
    placeholder = traitlets.Unicode().tag(sync=True)
    _panel = traitlets.Unicode(help="The HTML beneath the box.").tag(sync=True)

    def __init__(self, client: Client, entity_type: str | None = None, limit: int = 8) -> None:
        super().__init__(placeholder=f"Search {entity_type or 'by name'}, or ask a question and press Enter")
        self._client = client
        self._entity_type = entity_type
        self._limit = limit
        self._awaited: Future[Any] | None = None
        self._panel_lock = RLock()
        self.on_msg(self._receive)

    def close(self) -> None:
        self._abandon()
        super().close()

    def __repr__(self) -> str:
        return f"<Typeahead: {self.value or 'a search box, which needs a running notebook'}>"

    def _receive(self, _widget: object, message: JsonObject, _buffers: object) -> None:
        try:
            match message:
                case {"kind": "suggest", "request": request, "text": text}:
                    self._suggest(request, text)
                case {"kind": "pick", "hit": hit}:
                    self._pick(Hit(**hit))
                case {"kind": "ask", "text": text}:
                    self._ask(text)
        except ZeusError as error:
            self._panel = error_html(str(error))

    def _suggest(self, request: int, text: str) -> None:
        """An outdated search is left to finish, since it may be building the index. The browser drops its reply."""

        def reply(done: Future[list[Hit]]) -> None:
            if done.cancelled():
                return
            error = done.exception()
            hits = [] if error else [asdict(hit) for hit in done.result()]
            self.send({"request": request, "hits": hits, "error": error and _explained(error)})

        search = self._client.aio.suggest(text, entity_type=self._entity_type, limit=self._limit)
        self._client.start(search).add_done_callback(reply)

    def _pick(self, hit: Hit) -> None:
        def show(rows: pd.DataFrame) -> None:
            if rows.empty:
                self._panel = error_html(f"{hit.name} is no longer in the data. Search again.")
            else:
                self._panel, self.record = record_html(hit, rows), rows

        # The lock keeps the record from arriving before the pick is known.
        with self._panel_lock, self.hold_trait_notifications():
            self._await(self._client.start(self._client.aio.get([hit.id])), f"Fetching {hit.name}…", show)
            self.value, self.selected = hit.id, hit

    def _ask(self, question: str) -> None:
        def show(answer: Answer) -> None:
            self._panel, self.answer = str(answer._repr_mimebundle_()["text/html"]), answer

        self._await(self._client.start(self._client.aio.ask(question)), f"Asking: {question}", show)

    def _await(self, work: Future[Any], waiting: str, show: Callable[[Any], None]) -> None:
        """Give the panel to `work`. Whatever had it before is stopped, and cannot paint over it."""

        def finish() -> None:
            with self._panel_lock:
                if work is not self._awaited:
                    return
                try:
                    show(work.result())
                except Exception as error:  # noqa: BLE001 - no cell is running, so the widget is the only place to tell
                    self._panel = error_html(_explained(error))

        with self._panel_lock:
            self._abandon()
            self._awaited = work
            self.record = self.answer = None
            self._panel = str(progress_bundle(waiting)["text/html"])
        work.add_done_callback(lambda _: _painter.submit(finish))

    def _abandon(self) -> None:
        earlier, self._awaited = self._awaited, None
        if earlier:
            earlier.cancel()


def _explained(error: BaseException) -> str:
    return str(error) if isinstance(error, ZeusError) else f"{type(error).__name__}: {error}"
