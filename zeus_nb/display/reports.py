"""The smaller reports: a schema, the doctor's checks, the stored sessions and one record."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from zeus_nb.core.schema import Column, Schema, TableSchema
from zeus_nb.core.wording import aligned, counted, lines, one_line
from zeus_nb.display.cells import Preview, written
from zeus_nb.display.page import Bundle, mime_bundle, render, status_bundle, wrap

if TYPE_CHECKING:
    import pandas as pd

    from zeus_nb.client.doctor import Checkup
    from zeus_nb.sources.base import Hit

_TABLES = 500
_COLUMNS = 1500
_COLUMNS_A_TABLE = 200
# A schema with more columns than this starts with its tables folded.
_OPEN_COLUMNS = 60
_EXAMPLES = 4
_FIELDS = 60
_UNNAMED_SESSIONS = 15


@dataclass(frozen=True)
class _Section:
    name: str
    size: str
    glance: str
    """The first column names, for when the table is folded."""
    columns: list[tuple[str, str, str, str]]
    """The name, type, role and examples of each column."""
    notes: list[str]
    """What was guessed or passed over in reading it, and how many columns are not shown."""

    @property
    def table(self) -> Preview:
        return Preview(("column", "type", "key", "examples"), self.columns)


def html(report: Schema | Checkup) -> str:
    if not isinstance(report, Schema):
        return wrap(render("checkup", checks=report.checks, summary=_verdict(report)))
    unfolded = len(report.tables) == 1 or sum(len(table.columns) for table in report.tables) <= _OPEN_COLUMNS
    parts = {"sections": _sections(report), "summary": _summary(report), "credit": report.credit}
    return wrap(render("schema", unfolded=unfolded, **parts))


def text(report: Schema | Checkup) -> str:
    if isinstance(report, Schema):
        return _schema_text(report)
    rows = [("ok" if check.passed else "FAIL", check.name, check.detail) for check in report.checks]
    return lines([f"Doctor: {_verdict(report)}", *(f"  {row}" for row in aligned(rows))])


def _schema_text(schema: Schema) -> str:
    parts = [f"Schema: {_summary(schema)}"]
    for section in _sections(schema):
        parts += ["", f"{section.name} ({section.size})", *(f"  {line}" for line in aligned(section.columns))]
        parts += [f"  {note}" for note in section.notes]
    return lines([*parts, "", schema.credit])


def _summary(schema: Schema) -> str:
    keys = [key for key in schema.keys if schema.table(key.table) or schema.table(key.target)]
    summary = f"{counted(len(schema.tables), 'table')} · {counted(len(keys), 'key')}"
    return summary if len(schema.tables) <= _TABLES else f"{summary} · the first {_TABLES} tables are shown"


def _sections(schema: Schema) -> list[_Section]:
    tables = schema.tables[:_TABLES]
    each = min(_COLUMNS_A_TABLE, _COLUMNS // max(len(tables), 1))
    if sum(len(table.columns) for table in tables) <= _COLUMNS:
        each = _COLUMNS_A_TABLE
    return [_section(schema, table, each) for table in tables]


def _section(schema: Schema, table: TableSchema, limit: int) -> _Section:
    size = counted(len(table.columns), "column")
    columns = [
        (one_line(column.name, 80), one_line(column.type, 40), _role(schema, table, column), _examples(column))
        for column in table.columns[:limit]
    ]
    notes = dict.fromkeys([*table.notes, *(note for column in table.columns[:limit] for note in column.notes)])
    if omitted := len(table.columns) - len(columns):
        notes[f"{counted(omitted, 'more column')} in the schema's .df"] = None
    return _Section(
        name=one_line(table.name, 80),
        size=size if table.rows is None else f"{counted(table.rows, 'row')}, {size}",
        glance=one_line(", ".join(column.name for column in table.columns[:30]), 90),
        columns=columns,
        notes=[one_line(note, 600) for note in notes],
    )


def _role(schema: Schema, table: TableSchema, column: Column) -> str:
    key = schema.key(table.name, column.name)
    # A key is shown at the column that holds it, or at its target if that table is not in sight.
    unseen = (one for one in schema.keys if one.target == table.name and not schema.table(one.table))
    roles = {
        "id": column.name == table.id_column,
        f"→ {key.target}.{key.target_column}" if key else "": bool(key),
        **{f"← {one.table}.{one.column}": one.target_column == column.name for one in unseen},
        "not filterable": not column.filterable,
    }
    return ", ".join(role for role, holds in roles.items() if holds)


def _examples(column: Column) -> str:
    texts = [one_line(example, 28) for example in column.examples[:_EXAMPLES]]
    shown = [text for place, text in enumerate(texts) if len(", ".join(texts[: place + 1])) <= 56]
    more = shown and max(column.distinct or 0, len(column.examples)) > len(shown)
    return ", ".join([*shown, "…"] if more else shown)


def _verdict(checkup: Checkup) -> str:
    problems = sum(not check.passed for check in checkup.checks)
    return f"{counted(problems, 'problem')} to mend" if problems else "no problem found"


def record_html(hit: Hit, rows: pd.DataFrame) -> str:
    """The first of `rows`, field by field, under the name that it was found by."""
    first = rows.iloc[:1, :_FIELDS]
    (values,) = first.astype(object).where(first.notna(), None).to_numpy().tolist()
    fields = [
        (one_line(name, 60), written(name, [value], 400)[0])
        for name, value in zip(map(str, first.columns), values, strict=True)
    ]
    return wrap(render("record", hit=hit, fields=fields, omitted=rows.shape[1] - len(fields)))


def sessions_bundle(frame: pd.DataFrame, everything: bool) -> Bundle:
    """Every named session, and then the latest of the others."""
    named, others = frame[frame["name"].notna()], frame[frame["name"].isna()]
    listed = (named, others if everything else others.head(_UNNAMED_SESSIONS))
    rows = [_session_cells(row) for part in listed for _, row in part.fillna({"name": "", "title": ""}).iterrows()]
    if not rows:
        return status_bundle("There are no stored sessions.")
    hidden = len(frame) - len(rows)
    note = f"{counted(hidden, 'older session')} not shown. %zeus sessions --all lists them." if hidden else ""
    table = Preview(("session", "title", "source", "turns", "last used"), rows)
    return mime_bundle(
        wrap(f'{table.html(scrolling=False)}<div class="zn-note">{note}</div>'), lines([*table.lines(), note])
    )


def _session_cells(row: pd.Series) -> list[str]:
    turns = f"{row['turns']}{' + 1 unfinished' if row['unfinished'] else ''}"
    used = f"{row['updated'].to_pydatetime().astimezone():%Y-%m-%d %H:%M}"
    return [one_line(text, 60) for text in (row["name"] or row["id"][:8], row["title"], row["source"], turns, used)]
