"""What every view shares: its wrapper, styles and templates, and the one-line notices.

Views keep to the tags that JupyterLab's HTML export lets through: div, span, table, tr, td, pre, code, strong, em,
abbr and lists. It prints any other as text, which is a fair price only for a fold or a mark. Those take no
attributes, which would be printed too.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from zeus_nb.core.wording import clip, counted, duration, lines, printable

if TYPE_CHECKING:
    import jinja2

Bundle = dict[str, object]

_HERE = Path(__file__).parent
# A tag's own "<" is never data, which is escaped.
_CLASSED_TAG = re.compile(r'(<\w+ class="(zn[^"]*)")(?: style="([^"]*)")?')
_BACKTICKS = re.compile(r"`([^`\n]+)`")


def mime_bundle(html: str, text: str) -> Bundle:
    return {"text/html": html, "text/plain": text}


def wrap(body: str) -> str:
    """A view with its styles written in, so that it looks the same wherever the notebook goes.

    A styled tag has `class` as its first attribute, and any `style` of its own as the second.
    """
    # Without the last two classes, MathJax would read the text between two dollar signs as a formula.
    view = f'<div class="zn tex2jax_ignore mathjax_ignore">{printable(body)}</div>'
    return _CLASSED_TAG.sub(lambda tag: f'{tag[1]} style="{_style(tag[2])}{tag[3] or ""}"', view)


def render(template: str, **values: object) -> str:
    """Fill a template. Every value is escaped unless it is Markup."""
    return _environment().get_template(f"{template}.html").render(values)


def message_html(message: str) -> str:
    """One of our own messages, with what it has in backticks set as code."""
    return _BACKTICKS.sub(r"<code>\1</code>", escape(message))


def warning_html(warning: str) -> str:
    return f'<div class="zn-warning"><strong>Warning:</strong> {message_html(warning)}</div>'


def status_bundle(message: str, warnings: Iterable[str] = ()) -> Bundle:
    """A quiet line. It lies on the way to a first query, so it loads no template engine."""
    warnings = list(warnings)
    html = "".join(map(warning_html, warnings)) + f'<div class="zn-status">{message_html(message)}</div>'
    return mime_bundle(wrap(html), lines([*(f"Warning: {warning}" for warning in warnings), message]))


def error_html(message: str) -> str:
    return wrap(f'<div class="zn-stop" role="alert">{message_html(message)}</div>')


def progress_bundle(message: str, done: int | None = None, total: int | None = None) -> Bundle:
    """Work under way. Without `done` and `total`, the bar shows only that something is happening."""
    if done is not None and total:
        message = f"{message} ({done:,} of {total:,})"
    return mime_bundle(wrap(progress_html(message, done, total)), lines([message]))


def progress_html(message: str, done: int | None = None, total: int | None = None) -> str:
    share = f' value="{done:d}" max="{total:d}"' if done is not None and total else ""
    bar = f'<progress class="zn-progress"{share}></progress>'
    return f'<div class="zn-status" role="status">{bar}{escape(message)}</div>'


@cache
def _style(classes: str) -> str:
    return "".join(_rules().get(name, "") for name in classes.split())


@cache
def _rules() -> dict[str, str]:
    css = (_HERE / "styles.css").read_text(encoding="utf-8")
    return {name: re.sub(r"(?<=[:;]) ", "", rule) for name, rule in re.findall(r"^\.([\w-]+) \{ (.*) \}$", css, re.M)}


@cache
def _environment() -> jinja2.Environment:
    import jinja2
    from markupsafe import Markup

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(clip=clip, counted=counted, duration=duration)
    environment.filters["message"] = lambda message: Markup(message_html(message))
    return environment
