"""One record, field by field."""

from __future__ import annotations

from typing import TYPE_CHECKING

from zeus_nb.core.wording import one_line
from zeus_nb.display.cells import written
from zeus_nb.display.page import render, wrap

if TYPE_CHECKING:
    import pandas as pd

    from zeus_nb.sources.base import Hit

_FIELDS = 60


def html(hit: Hit, rows: pd.DataFrame) -> str:
    """The first of `rows`, under the name that it was found by."""
    first = rows.iloc[:1, :_FIELDS]
    (values,) = first.astype(object).where(first.notna(), None).to_numpy().tolist()
    fields = [
        (one_line(name, 60), written(name, [value], 400)[0])
        for name, value in zip(map(str, first.columns), values, strict=True)
    ]
    return wrap(render("record", hit=hit, fields=fields, omitted=rows.shape[1] - len(fields)), "report", "record")
