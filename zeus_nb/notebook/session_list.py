"""The list that `%zeus sessions` shows: every named session, and then the latest of the others."""

from html import escape

import pandas as pd

from zeus_nb.core.wording import aligned, counted, lines, one_line
from zeus_nb.display.page import Bundle, mime_bundle, wrap

_UNNAMED_SHOWN = 15
_HEADINGS = ("session", "title", "source", "turns", "last used")


def sessions_bundle(frame: pd.DataFrame, everything: bool) -> Bundle:
    named, others = frame[frame["name"].notna()], frame[frame["name"].isna()]
    shown = pd.concat([named, others if everything else others.head(_UNNAMED_SHOWN)])
    rows = [_cells(row) for _, row in shown.iterrows()]
    hidden = len(frame) - len(shown)
    note = f"{counted(hidden, 'older session')} not shown. %zeus sessions --all lists them." if hidden else ""
    note = note if rows else "There are no stored sessions."
    head = "".join(f"<th>{heading}</th>" for heading in _HEADINGS)
    body = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in rows)
    html = f"<table><tr>{head}</tr>{body}</table>" * bool(rows) + f'<div class="zn-status">{escape(note)}</div>'
    return mime_bundle(wrap(html), lines([*(aligned([_HEADINGS, *rows]) if rows else []), note]))


def _cells(row: pd.Series) -> list[str]:
    turns = f"{row['turns']}{' + 1 unfinished' if row['unfinished'] else ''}"
    name, title = (str(row[key]) if pd.notna(row[key]) else "" for key in ("name", "title"))
    used = f"{row['updated'].to_pydatetime().astimezone():%Y-%m-%d %H:%M}"
    return [one_line(text, 60) for text in (name or row["id"][:8], title, row["source"], turns, used)]
