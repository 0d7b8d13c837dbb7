"""What the search box, the ask box and the grid share: their scripts, and waiting for work without blocking."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

import anywidget

from zeus_nb.client import bridge
from zeus_nb.core.json_values import JsonObject
from zeus_nb.errors import ZeusError

T = TypeVar("T")

_STATIC = Path(__file__).parent / "static"

# Results are drawn here. On the client's loop, drawing would hold up other work and an observer could not query.
_painter = ThreadPoolExecutor(max_workers=1, thread_name_prefix="zeus-widgets")


def script(name: str) -> str:
    """A widget's JavaScript, after the part that they all use."""
    return "\n".join((_STATIC / file).read_text(encoding="utf-8") for file in ("common.js", name))


def explained(error: BaseException) -> str:
    return str(error) if isinstance(error, ZeusError) else f"{type(error).__name__}: {error}"


class QueryingWidget(anywidget.AnyWidget):
    """A widget that waits for one piece of work at a time. No cell is running then, so it shows errors itself."""

    _css = (_STATIC / "widgets.css").read_text(encoding="utf-8")
    _awaited: Future[Any] | None = None

    def __init__(self, **traits: Any) -> None:
        self._lock = RLock()
        super().__init__(**traits)
        self.on_msg(self._receive)

    def close(self) -> None:
        self._abandon()
        super().close()

    def _handle(self, message: JsonObject) -> None:
        """Act on a message from the browser."""

    def _fail(self, message: str) -> None:
        raise NotImplementedError

    def _receive(self, _widget: object, message: JsonObject, _buffers: object) -> None:
        if message.get("kind") == "ping":
            self.send({"kind": "pong"})
            return
        try:
            self._handle(message)
        except ZeusError as error:
            self._fail(str(error))

    def _await(self, work: Coroutine[Any, Any, T], show: Callable[[T], None]) -> None:
        """Start `work`, and `show` its result. Whatever was awaited before is stopped, and cannot paint over it."""

        def finish() -> None:
            with self._lock:
                if future is self._awaited:
                    try:
                        show(future.result())
                    except Exception as error:  # noqa: BLE001 - the widget is the only place to tell
                        self._fail(explained(error))

        def hand_over(_: object) -> None:
            with suppress(RuntimeError):  # Python is exiting.
                _painter.submit(finish)

        with self._lock:
            self._abandon()
            future = self._awaited = bridge.start(work)
        future.add_done_callback(hand_over)

    def _abandon(self) -> None:
        earlier, self._awaited = self._awaited, None
        if earlier:
            earlier.cancel()
