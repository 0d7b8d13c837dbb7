"""What every view shares: its wrapper, its styles and its templates."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from zeus_nb.core import wording as words
from zeus_nb.core.wording import clip

if TYPE_CHECKING:
    import jinja2

Bundle = dict[str, object]

_HERE = Path(__file__).parent


def mime_bundle(html: str, text: str) -> Bundle:
    return {"text/html": html, "text/plain": text}


def wrap(body: str, *styles: str) -> str:
    """A view that carries its own CSS, so that it looks the same wherever the notebook goes."""
    css = "".join(map(_stylesheet, ("base", *styles)))
    # Without the last two classes, MathJax would read the text between two dollar signs as a formula.
    return f'<div class="zn tex2jax_ignore mathjax_ignore"><style>{css}</style>{words.printable(body)}</div>'


def render(template: str, **values: object) -> str:
    """Fill a template. Every value is escaped unless it is Markup."""
    return _environment().get_template(f"{template}.html").render(values)


@cache
def _stylesheet(name: str) -> str:
    css = (_HERE / "styles" / f"{name}.css").read_text(encoding="utf-8")
    return re.sub(r"/\*.*?\*/|\n\s*", "", css, flags=re.DOTALL)


@cache
def _environment() -> jinja2.Environment:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(clip=clip, counted=words.counted, duration=words.duration)
    return environment
