"""Where the caller is: a notebook, a terminal, or somewhere that nobody watches."""

import sys
import threading
import time
import warnings
from typing import Any

from zeus_nb.display.page import Bundle, progress_bundle, status_bundle
from zeus_nb.errors import ZeusWarning


def kernel() -> Any:
    """The Jupyter kernel that runs this thread's code, or None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell, "kernel", None) if threading.current_thread() is threading.main_thread() else None


def can_ask() -> bool:
    """Whether `input()` would reach a person. Under nbconvert and papermill it would not."""
    if running := kernel():
        return bool(running.get_parent().get("content", {}).get("allow_stdin"))
    return threading.current_thread() is threading.main_thread() and bool(sys.stdin and sys.stdin.isatty())


def publish(bundles: list[Bundle]) -> None:
    """Show each as an output of the running cell."""
    from IPython.display import display

    display(*bundles, raw=True)


def show_warnings_as_notices() -> None:
    """In a notebook, show our own warnings as notices rather than as red blocks. Filters still apply to them."""
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if issubclass(category, ZeusWarning) and kernel():
            publish([status_bundle("", [str(message)])])
        else:
            usual(message, category, *where, **more)

    if kernel() and getattr(usual, "__module__", None) != __name__:
        warnings.showwarning = show


def without_repeating_the_card(error: Exception) -> Exception:
    """An error that stops Run All and shows no words. Where nobody watches, as under nbconvert, the log needs them."""
    if kernel() and can_ask():
        # With no line at all, JupyterLab would write one of its own.
        vars(error)["_render_traceback_"] = ["\x1b[0m"].copy
    return error


class Progress:
    """One line that appears once work has taken a second, and goes when the work ends."""

    def __init__(self, quiet_seconds: float = 1.0) -> None:
        self._due_at = time.monotonic() + quiet_seconds
        self._shown: object = None
        self._handle: Any = None

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due_at

    def show(self, message: str, done: int | None = None, total: int | None = None) -> None:
        if not self.due or self._shown == (message, done):
            return
        self._shown = (message, done)
        self._paint(progress_bundle(message, done, total))

    def close(self) -> None:
        if self._shown:
            self._paint({"text/plain": ""})

    def _paint(self, bundle: dict[str, Any]) -> None:
        if self._handle:
            self._handle.update(bundle, raw=True)
        elif kernel():
            from IPython.display import display

            self._handle = display(bundle, raw=True, display_id=True)
        elif sys.stderr and sys.stderr.isatty():
            print(f"\r\x1b[K{bundle['text/plain']}", end="", file=sys.stderr, flush=True)
