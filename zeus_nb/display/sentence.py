"""An answer's words as HTML, with the figures that were not found in the rows marked."""

import re
from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Stand-ins for the marks. They pass through Markdown and escaping untouched, and no real text holds them.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_STAND_IN = re.compile(f"[{_OPEN}{_CLOSE}]")


def sentence_html(text: str, unverified: Collection[str], markdown: bool) -> Markup:
    text = marked(_STAND_IN.sub("", text), unverified, _OPEN, _CLOSE)
    html = _markdown().render(text) if markdown else f'<p class="zn-lines">{escape(text)}</p>'
    return Markup(html.replace(_OPEN, "<mark>").replace(_CLOSE, "</mark>"))


def marked(text: str, unverified: Collection[str], before: str, after: str) -> str:
    if not unverified:
        return text
    from zeus_nb.agent.figures.numerals import find_figures

    pieces, done = [], 0
    for figure in find_figures(text):
        if figure.text in unverified:
            pieces += [text[done : figure.start], before, text[figure.start : figure.end], after]
            done = figure.end
    return "".join(pieces) + text[done:]


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Data can talk a model into writing an address that carries other data away, so nothing becomes a link. Entities
    # stay as typed too, or they could spell a figure that the check never saw.
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table")
    return parser.disable(["image", "link", "autolink", "reference", "entity"])
