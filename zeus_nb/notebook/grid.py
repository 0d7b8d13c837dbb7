"""A grid that sorts, filters and searches any number of rows. The engine does the work, and only a page travels."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import traitlets
from sqlglot import exp

from zeus_nb.client import bridge
from zeus_nb.core.table import Table, is_number, is_string
from zeus_nb.core.wording import SHARE_WORDS, counted, did_you_mean, first_few
from zeus_nb.display.cells import written_columns
from zeus_nb.errors import ConfigError
from zeus_nb.notebook.widget import QueryingWidget, script
from zeus_nb.sources.base import Backend, LocalBackend

if TYPE_CHECKING:
    import pandas as pd

    from zeus_nb.client.client import Client

_PAGE_ROWS = 50
# Several pages are fetched at once, so that most turns need no query.
_BLOCK_ROWS = 10 * _PAGE_ROWS
_COLUMNS = 200
_COMPARISON = re.compile(r"(>=|<=|!=|>|<|=|!)?\s*(.*)", re.DOTALL)


@dataclass(frozen=True)
class _GridRows:
    """A table in some engine, and the queries that a grid makes of it."""

    backend: Backend
    name: str
    held: dict[str, Table]
    """The table itself, if it is a result rather than one of the source's own."""
    columns: pa.Schema = None
    """Known once the first rows have been read."""

    async def fetch(self, query: exp.Select) -> Table:
        return await self.backend.query(query.sql(self.backend.dialect), self.held)

    def select(self, search: str = "", filters: dict[str, str] | None = None) -> exp.Select:
        """The rows in which each word of `search` occurs and each filter holds. Raises ConfigError."""
        conditions = [self._anywhere(word) for word in search.split()]
        conditions += [
            _filter(self.field(name), text.strip()) for name, text in (filters or {}).items() if text.strip()
        ]
        return exp.select("*").from_(exp.table_(self.name, quoted=True)).where(*conditions)

    def sorted(self, query: exp.Select, by: str | None, descending: bool, backwards: bool = False) -> exp.Select:
        """The other columns put equal rows in one order, so that no row is on two pages."""
        if not by:
            return query
        others = [field.name for field in self.columns if _is_plain(field)][:_COLUMNS]
        names = dict.fromkeys([self.field(by).name, *others])
        keys = [
            exp.Ordered(this=_column(name), desc=(descending and name == by) != backwards, nulls_first=backwards)
            for name in names
        ]
        return query.order_by(*keys)

    async def block(
        self, passing: exp.Select, by: str | None, descending: bool, offset: int, total: int | None
    ) -> Table:
        """The block of rows that starts at `offset`. A deep offset is slow, so late rows are read backwards."""
        if not by or total is None or not total / 2 < offset < total:
            query = self.sorted(passing, by, descending).limit(_BLOCK_ROWS)
            return await self.fetch(query.offset(offset) if offset else query)
        size = min(_BLOCK_ROWS, total - offset)
        table = await self.fetch(self.sorted(passing, by, descending, True).limit(size).offset(total - offset - size))
        return replace(table, data=table.data[::-1])

    def field(self, name: str) -> pa.Field:
        if name not in self.columns.names:
            names = self.columns.names
            raise ConfigError(f"There is no column {name}.{did_you_mean(name, names)} There are {first_few(names)}.")
        return self.columns.field(name)

    def _anywhere(self, word: str) -> exp.Expr:
        """Text holds a word anywhere. A number must equal it and a date lie in it, as writing them out is slow."""
        matches = [_contains(field, word) for field in self.columns if _is_plain(field) and not _is_ordered(field)]
        for field in filter(_is_ordered, self.columns):
            if re.fullmatch(r"-?[\d,.]+" if is_number(field.type) else r"\d{4}(-\d\d){0,2}", word):
                with suppress(ConfigError):
                    matches.append(exp.and_(*_bounds(field, word)))
        return exp.or_(exp.false(), *matches)


def _column(name: str) -> exp.Column:
    return exp.column(name, quoted=True)


def _is_plain(field: pa.Field) -> bool:
    """Whether every engine can sort it and write it as text."""
    kind = field.type
    return not (pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType))


def _is_ordered(field: pa.Field) -> bool:
    return bool(is_number(field.type) or pa.types.is_timestamp(field.type) or pa.types.is_date(field.type))


def _lower_text(field: pa.Field) -> exp.Expr:
    return exp.Lower(this=exp.cast(_column(field.name), "text"))


def _contains(field: pa.Field, text: str) -> exp.Expr:
    return exp.StrPosition(this=_lower_text(field), substr=exp.Lower(this=exp.Literal.string(text))) > 0


def _filter(field: pa.Field, typed: str) -> exp.Expr:
    """What is typed under a heading, as a condition."""
    found = _COMPARISON.fullmatch(typed)
    assert found  # The pattern matches any text.
    sign, text, column = found[1] or "", found[2], _column(field.name)
    missing = column.is_(exp.null())
    if text.lower() == "empty" and sign in ("", "!"):
        empty = exp.or_(missing, _lower_text(field).eq("")) if is_string(field.type) else missing
        return exp.not_(empty) if sign else empty
    if not text:
        return exp.true()
    if not _is_ordered(field):
        exact = _lower_text(field).eq(exp.Lower(this=exp.Literal.string(text)))
        matches = exact if sign in ("=", "!=") else _contains(field, text if sign == "!" else typed)
    else:
        first, _, last = text.partition("..")
        (from_start, _), (_, to_end) = _bounds(field, first), _bounds(field, last or first)
        one_sided = {">=": from_start, "<=": to_end, ">": exp.not_(to_end), "<": exp.not_(from_start)}
        matches = one_sided.get(sign, exp.and_(from_start, to_end))
    return exp.or_(exp.not_(matches), missing) if sign.startswith("!") else matches


def _bounds(field: pa.Field, text: str) -> tuple[exp.Expr, exp.Expr]:
    """Conditions for being at least, and at most, a number or a period such as 2024-03."""
    column = _column(field.name)
    try:
        if is_number(field.type):
            if not (number := Decimal(text.replace(",", ""))).is_finite():
                raise ValueError(text)
            return column >= exp.Literal.number(number), column <= exp.Literal.number(number)
        import pandas as pd

        period, zone = pd.Period(text.strip()), getattr(field.type, "tz", None)
        moments = (each.start_time.tz_localize(zone, True, "shift_forward") for each in (period, period + 1))
        start, end = (exp.cast(exp.Literal.string(str(at)), "timestamptz" if zone else "datetime") for at in moments)
        return column >= start, column < end
    except (InvalidOperation, ValueError, AttributeError):
        examples = "10, >10 or 10..20" if is_number(field.type) else "2024-03, >=2024-03-15 or 2023..2024"
        raise ConfigError(f"The filter on {field.name} takes {examples}, not {text!r}.") from None


class Grid(QueryingWidget):
    """Rows to look through. Its traits follow what is typed and clicked, and can be set."""

    _esm = script("grid.js")

    search = traitlets.Unicode(help="Words that must each be somewhere in a row.").tag(sync=True)
    filters = traitlets.Dict(value_trait=traitlets.Unicode(), help='By column, such as {"sales": ">10"}.').tag(
        sync=True
    )
    sort = traitlets.Unicode(None, allow_none=True, help="The column to sort by.").tag(sync=True)
    descending = traitlets.Bool(False).tag(sync=True)
    page = traitlets.Int(0, min=0, help="From 0.").tag(sync=True)
    _columns = traitlets.List(traitlets.Dict()).tag(sync=True)
    _view = traitlets.Dict(help="The page as text, and where it lies among the rows.").tag(sync=True)

    def __init__(self, rows: _GridRows, label: str) -> None:
        first = (rows.select(), None, False, 0)
        block = bridge.wait(lambda: rows.block(*first, None))
        fields = list(block.data.schema)[:_COLUMNS]
        self._rows = replace(rows, columns=block.data.schema)
        self._label = label
        self._block: tuple[object, Table] = first, block
        """What was last fetched, and its rows."""
        self._totals = {rows.select(): len(table) for table in rows.held.values()}
        super().__init__(_columns=[{"name": field.name, "numeric": is_number(field.type)} for field in fields])
        self._refresh()

    @property
    def df(self) -> pd.DataFrame:
        """Every row that passes the search and the filters, in the grid's order."""
        from zeus_nb.sql.frames import to_frame

        query = self._rows.sorted(self._rows.select(self.search, self.filters), self.sort, self.descending)
        return to_frame(bridge.wait(lambda: self._rows.fetch(query)))

    def __repr__(self) -> str:
        return f"<Grid of {self._label}, which needs a running notebook. Its .df has the rows>"

    @traitlets.observe("search", "filters", "sort", "descending", "page")
    def _changed(self, change: Any) -> None:
        if change.name != "page" and self.page:
            self.page = 0
        else:
            self._refresh()

    def _fail(self, message: str) -> None:
        self._view = {"error": message}

    def _refresh(self) -> None:
        """Show the page, and then count the rows, which may take a database much longer."""

        def show(block: Table) -> None:
            self._block = wanted, block
            if len(block) < _BLOCK_ROWS and (len(block) or not offset):
                self._totals[passing] = offset + len(block)
            self._view = self._page_view(block, start, self._totals.get(passing))
            if passing not in self._totals:
                self._await(self._rows.fetch(passing.select(exp.Count(this=exp.Star()), append=False)), count)

        def count(rows: Table) -> None:
            self._totals[passing] = int(rows.data[0][0].as_py())
            show(self._block[1])

        with self._lock:
            self._abandon()
            start = self.page * _PAGE_ROWS
            offset = start - start % _BLOCK_ROWS
            try:
                passing = self._rows.select(self.search, self.filters)
            except ConfigError as error:
                self._fail(str(error))
                return
            wanted = (passing, self.sort, self.descending, offset)
            if wanted == self._block[0]:
                show(self._block[1])
            else:
                self._view = self._view | {"waiting": True}
                self._await(self._rows.block(*wanted, self._totals.get(passing)), show)

    def _page_view(self, block: Table, start: int, total: int | None) -> dict[str, object]:
        page = block.data.select(range(len(self._columns))).slice(start % _BLOCK_ROWS, _PAGE_ROWS)
        # A share is not shown as a percentage, so that a filter takes numbers as they appear.
        page = page.rename_columns([re.sub(SHARE_WORDS, "", name, flags=re.IGNORECASE) for name in page.column_names])
        hidden = block.data.num_columns - page.num_columns
        notes = [*block.cut, f"{counted(hidden, 'more column')} in .df" if hidden else ""]
        return {
            "rows": list(zip(*written_columns(page, 300), strict=True)),
            "start": start,
            "size": _PAGE_ROWS,
            "total": total,
            "note": " · ".join(filter(None, [self._label, *notes])),
        }


def grid_of_result(table: Table, label: str) -> Grid:
    return Grid(_GridRows(LocalBackend({}), "result", {"result": table}), label)


def grid_of(client: Client, rows: object) -> Grid:
    """A DataFrame, or a connected table by its name, which is read where it is. With None, the only table."""
    if rows is not None and not isinstance(rows, str):
        from zeus_nb.client.aio import as_tables

        return grid_of_result(as_tables({"rows": rows})["rows"], "a DataFrame")
    backend = client.source.backend
    names = list(backend.tables)
    if not names:
        raise ConfigError("A Zeus server's rows are read with verbs. Explore the DataFrame that one gives.")
    matching = [rows] if rows in names else [name for name in names if rows is None or name.lower() == rows.lower()]
    if len(matching) != 1:
        problem = f"There is no table {rows}.{did_you_mean(rows, names)}" if rows else "Name a table to explore."
        raise ConfigError(f"{problem} The tables are {first_few(names)}.")
    return Grid(_GridRows(backend, str(matching[0]), {}), str(matching[0]))
