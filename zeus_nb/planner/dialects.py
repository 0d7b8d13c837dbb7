"""The SQL that differs between engines, as sqlglot expressions.

Each engine's form is spelled out here, since transpiling one engine's form changes its meaning in another.
"""

from functools import cache, reduce

import sqlglot
from sqlglot import exp

from zeus_nb.errors import QueryError
from zeus_nb.sql import readable_name

# Trino has only approximate percentiles, so this one interpolates in the sorted values.
_TRINO_PLACE = "CAST(:b AS DOUBLE) * (CARDINALITY(v) - 1)"
_TRINO_BELOW, _TRINO_ABOVE = (f"ELEMENT_AT(v, CAST({end}({_TRINO_PLACE}) AS INTEGER) + 1)" for end in ("FLOOR", "CEIL"))
_TRINO_PERCENTILE = (
    "ELEMENT_AT(TRANSFORM(ARRAY[ARRAY_SORT(ARRAY_AGG(CAST(:a AS DOUBLE)) FILTER (WHERE :a IS NOT NULL))], v -> "
    f"{_TRINO_BELOW} + ({_TRINO_ABOVE} - {_TRINO_BELOW}) * ({_TRINO_PLACE} - FLOOR({_TRINO_PLACE}))), 1)"
)

_SQLITE_PARTS = {"year": "Y", "month": "m", "day": "d", "hour": "H", "minute": "M"}
_SQLITE_STEPS = {"year": "1 year", "quarter": "3 months", "month": "1 month", "week": "7 days", "day": "1 day"}
_WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_SQLITE_WEEKDAYS = " ".join(f"WHEN '{number}' THEN '{name}'" for number, name in enumerate(_WEEKDAYS))

_PORTABLE = {"divide": "CAST(:a AS DOUBLE) / NULLIF(:b, 0)", "average": "AVG(CAST(:a AS DOUBLE))"}
_STANDARD = {
    **{f"start of {unit}": f"CAST(DATE_TRUNC('{unit}', :a) AS DATE)" for unit in ("year", "quarter", "month", "week")},
    "start of day": "CAST(:a AS DATE)",
    "start of hour": "DATE_TRUNC('hour', :a)",
    **{unit: f"EXTRACT({unit.upper()} FROM :a)" for unit in ("year", "quarter", "month", "day", "hour", "minute")},
    "year earlier": ":a - INTERVAL '1' YEAR",
    "quarter earlier": ":a - INTERVAL '3' MONTH",
    "month earlier": ":a - INTERVAL '1' MONTH",
    "week earlier": ":a - INTERVAL '7' DAY",
    "day earlier": ":a - INTERVAL '1' DAY",
    "hour earlier": ":a - INTERVAL '1' HOUR",
    "median": "PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY :a)",
    "percentile": "PERCENTILE_CONT(:b) WITHIN GROUP (ORDER BY :a)",
    "correlation": "CORR(:a, :b)",
}
_DIFFERENCES = {
    "duckdb": {
        "divide": ":a / NULLIF(:b, 0)",
        "average": "AVG(:a)",
        "median": "MEDIAN(:a)",
        "percentile": "QUANTILE_CONT(:a, :b)",
        "weekday": "DAYNAME(:a)",
        "days between": "DATE_DIFF('day', CAST(:a AS DATE), CAST(:b AS DATE))",
        "seconds between": "DATE_DIFF('second', :a, :b)",
        "contains": "CONTAINS(:a, :b)",
    },
    "postgres": {
        **{unit: f"CAST({_STANDARD[unit]} AS INT)" for unit in ("year", "quarter", "month", "day", "hour", "minute")},
        "weekday": "TO_CHAR(:a, 'FMDay')",
        "days between": "(CAST(:b AS DATE) - CAST(:a AS DATE))",
        "seconds between": "EXTRACT(EPOCH FROM CAST(:b AS TIMESTAMP) - CAST(:a AS TIMESTAMP))",
        "contains": "STRPOS(:a, :b) > 0",
    },
    "trino": {
        "median": _TRINO_PERCENTILE.replace(":b", "0.5"),
        "percentile": _TRINO_PERCENTILE,
        "correlation": "CORR(CAST(:a AS DOUBLE), CAST(:b AS DOUBLE))",
        "weekday": "DATE_FORMAT(CAST(:a AS TIMESTAMP), '%W')",
        "days between": "DATE_DIFF('day', CAST(:a AS DATE), CAST(:b AS DATE))",
        "seconds between": "DATE_DIFF('second', :a, :b)",
        "contains": "STRPOS(:a, :b) > 0",
    },
    "sqlite": {
        **{f"start of {unit}": f"DATE(:a, 'start of {unit}')" for unit in ("year", "month", "day")},
        "start of quarter": "DATE(:a, 'start of month', (-((STRFTIME('%m', :a) - 1) % 3)) || ' months')",
        "start of week": "DATE(:a, '-6 days', 'weekday 1')",
        "start of hour": "STRFTIME('%Y-%m-%d %H:00:00', :a)",
        **{unit: f"CAST(STRFTIME('%{letter}', :a) AS INTEGER)" for unit, letter in _SQLITE_PARTS.items()},
        "quarter": "((STRFTIME('%m', :a) + 2) / 3)",
        **{f"{unit} earlier": f"DATE(:a, '-{step}')" for unit, step in _SQLITE_STEPS.items()},
        "hour earlier": "DATETIME(:a, '-1 hour')",
        "median": "PERCENTILE_CONT(:a, 0.5)",
        "percentile": "PERCENTILE_CONT(:a, :b)",
        "weekday": f"CASE STRFTIME('%w', :a) {_SQLITE_WEEKDAYS} END",
        "days between": "CAST(JULIANDAY(DATE(:b)) - JULIANDAY(DATE(:a)) AS INTEGER)",
        "seconds between": "(STRFTIME('%s', :b) - STRFTIME('%s', :a))",
        "contains": "INSTR(:a, :b) > 0",
    },
    "spark": {
        "weekday": "DATE_FORMAT(:a, 'EEEE')",
        "days between": "DATEDIFF(CAST(:b AS DATE), CAST(:a AS DATE))",
        "seconds between": "(UNIX_TIMESTAMP(:b) - UNIX_TIMESTAMP(:a))",
        "contains": "CONTAINS(:a, :b)",
    },
}


def form(name: str, dialect: str, a: exp.Expr, b: exp.Expr | None = None) -> exp.Expr:
    """One of the forms above, such as "start of month" or "divide", applied to its one or two operands.

    Weeks start on Monday, "weekday" is the day's English name, and dividing by zero gives null. Raises QueryError if
    the engine's form is not known.
    """
    tree = exp.Paren(this=_template(name, dialect).copy())
    for hole in list(tree.find_all(exp.Placeholder)):
        operand = a if hole.name == "a" else b
        assert operand is not None
        hole.replace(bracketed(operand.copy()) if isinstance(hole.parent, exp.Binary | exp.Not) else operand.copy())
    result: exp.Expr = tree.this.pop()
    return result


def as_meant(stored: exp.Expr, cast: str | None) -> exp.Expr:
    """A column as the number or the date that it stands for, given its role's `cast`."""
    if cast == "DATE":
        digits = exp.cast(stored, "VARCHAR")
        year, month, day = (
            exp.Substring(this=digits.copy(), start=exp.Literal.number(start), length=exp.Literal.number(length))
            for start, length in ((1, 4), (5, 2), (7, 2))
        )
        parts = [year, exp.Literal.string("-"), month, exp.Literal.string("-"), day]
        stored = reduce(lambda left, right: exp.DPipe(this=left, expression=right), parts)
    return exp.cast(stored, cast) if cast else stored


def bracketed(operand: exp.Expr) -> exp.Expr:
    return exp.Paren(this=operand) if isinstance(operand, exp.Binary | exp.Predicate | exp.Not) else operand


def identifier(name: str, dialect: str) -> exp.Identifier:
    """A name, quoted unless DuckDB can do without. Other engines fold the case of a bare name."""
    return exp.Identifier(this=name, quoted=dialect != "duckdb" or readable_name(name) != name)


@cache
def _template(name: str, dialect: str) -> exp.Expr:
    forms = _PORTABLE | _STANDARD | _DIFFERENCES[dialect] if dialect in _DIFFERENCES else _PORTABLE
    if (text := forms.get(name)) is None:
        raise QueryError(f"The built-in planner does not know how {dialect} writes “{name}”. Set a model, or use SQL.")
    return sqlglot.parse_one(text, read=dialect)
