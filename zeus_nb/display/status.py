"""One-line messages. They lie on the way to a first query, so they load no template engine."""

from collections.abc import Iterable
from html import escape

from zeus_nb.core.wording import lines
from zeus_nb.display.page import Bundle, mime_bundle, wrap


def status_bundle(message: str, warnings: Iterable[str] = ()) -> Bundle:
    warnings = list(warnings)
    html = "".join(f'<div class="zn-warning"><strong>Warning:</strong> {escape(each)}</div>' for each in warnings)
    text = lines([*(f"Warning: {warning}" for warning in warnings), message])
    return mime_bundle(wrap(f'{html}<div class="zn-status">{escape(message)}</div>'), text)


def error_html(message: str) -> str:
    return wrap(f'<div class="zn-stop" role="alert">{escape(message)}</div>')


def progress_bundle(message: str, done: int | None = None, total: int | None = None) -> Bundle:
    """Work under way. Without `done` and `total`, the bar shows only that something is happening."""
    if done is not None and total:
        message = f"{message} ({done:,} of {total:,})"
    return mime_bundle(wrap(progress_html(message, done, total)), lines([message]))


def progress_html(message: str, done: int | None = None, total: int | None = None) -> str:
    share = f' value="{done:d}" max="{total:d}"' if done is not None and total else ""
    return f'<div class="zn-status" role="status"><progress{share}></progress>{escape(message)}</div>'
