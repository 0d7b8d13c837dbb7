"""What is written into a checked query before it runs: earlier results, variables and one row order."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
from sqlglot import exp

from zeus_nb.core.schema import Column
from zeus_nb.core.table import Table, is_number, python_rows
from zeus_nb.errors import QueryError
from zeus_nb.sources.databases.guard import cte_of, function_name, parse, variable_name

MOST_CELLS_SENT = 20_000

_ROW_COUNTERS = {"count", "count_star", "row_number", "rank", "dense_rank"}
_INEXACT = ("avg", "stddev", "var", "sqrt", "ln", "log", "exp", "pow")


def add_results(tree: exp.Query, results: Mapping[str, Table], dialect: str) -> None:
    """Define each result as a CTE: by its query or, if it has none, by its rows."""
    ctes = [
        exp.CTE(
            this=_own_query(name, table, dialect) if can_run_again(table) else _values(name, table.data, dialect),
            alias=exp.TableAlias(
                this=exp.to_identifier(name, quoted=True),
                columns=[exp.to_identifier(column, quoted=True) for column in table.data.column_names],
            ),
        )
        for name, table in results.items()
    ]
    if ctes:
        clause = tree.args.get("with_") or exp.With()
        clause.set("expressions", [*ctes, *clause.expressions])
        tree.set("with_", clause)


def can_run_again(result: Table) -> bool:
    """Not so a DataFrame, rows that a hook changed, or what SHOW or DESCRIBE gave."""
    return bool(result.query and result.query.startswith(("SELECT", "WITH", "(")))


def _own_query(name: str, result: Table, dialect: str) -> exp.Query:
    """Its CTEs get names of their own, as for Spark they are all moved into the outermost WITH."""
    query = parse(result.query or "", dialect)
    readers = [(table, cte) for table in query.find_all(exp.Table) if (cte := cte_of(table))]
    for number, cte in enumerate(query.find_all(exp.CTE), 1):
        cte.args["alias"].set("this", exp.to_identifier(f"{name}_step_{number}"))
    for table, cte in readers:
        table.set("alias", table.args.get("alias") or exp.TableAlias(this=table.this))
        table.set("this", exp.to_identifier(cte.alias))
    return query


def _values(name: str, data: pa.Table, dialect: str) -> exp.Query:
    if data.num_rows * data.num_columns > MOST_CELLS_SENT:
        raise QueryError(
            f"{name} is not in the database, and at most {MOST_CELLS_SENT:,} cells can be sent with a query. "
            "Make it smaller, or store it there first."
        )
    rows = [[_literal(value, dialect, name) for value in row] for row in python_rows(data)]
    # A first row of typed nulls gives each column its type, even if it holds no value.
    typed = exp.select(*(_typed_null(field.type) for field in data.schema)).where("1 = 0")
    if not rows:
        return typed
    values = exp.values([tuple(row) for row in rows], "v")
    return exp.union(typed, exp.select("*").from_(values, copy=False), distinct=False, copy=False)


def _typed_null(kind: pa.DataType) -> exp.Expr:
    if is_number(kind):
        return exp.cast(exp.null(), "BIGINT")  # The values widen it.
    for name, is_kind in {"DATE": pa.types.is_date, "BOOLEAN": pa.types.is_boolean}.items():
        if is_kind(kind):
            return exp.cast(exp.null(), name)
    return exp.null()


def bind_variables(tree: exp.Query, variables: Mapping[str, object], dialect: str) -> bool:
    """Write each variable's value in its place, and say whether there was any."""
    values = {name.lower(): value for name, value in variables.items()} | dict(variables)
    found = [(node, name) for node in tree.find_all(exp.Column) if (name := variable_name(node))]
    for node, name in found:
        if name not in values and name.lower() not in values:
            raise QueryError(f"The query uses ${name}, which has no value. Pass it with --var, or write the value in.")
        value, parent = values.get(name, values.get(name.lower())), node.parent
        literal = _literal(value, dialect, f"${name}")
        if isinstance(parent, exp.In) and node.arg_key != "this" and len(parent.expressions) <= 1:
            _fill_list(parent, literal.expressions if isinstance(value, list) else [literal])
        else:
            node.replace(literal)
    return bool(found)


def _fill_list(test: exp.In, items: list[exp.Expr]) -> None:
    """SQL has no empty list, and nothing is in one."""
    test.replace(exp.In(this=test.this, expressions=items) if items else exp.false())


def _literal(value: object, dialect: str, name: str) -> exp.Expr:
    if value is None or isinstance(value, bool):
        return exp.convert(value)
    if isinstance(value, int) or (isinstance(value, Decimal) and value.is_finite()):
        number = exp.Literal.number(format(value, "f") if isinstance(value, Decimal) else value)
        return exp.paren(number) if value < 0 else number
    if isinstance(value, float | Decimal):
        text = repr(float(value)).replace("inf", "Infinity").replace("nan", "NaN")
        return exp.cast(exp.Literal.string(text), "DOUBLE")
    if isinstance(value, datetime.date | datetime.time):
        written = exp.Literal.string(str(value))
        return written if dialect == "sqlite" else exp.cast(written, _time_type(value, dialect))
    if isinstance(value, list | tuple):
        return exp.Array(expressions=[_literal(item, dialect, name) for item in value])
    if isinstance(value, UUID):
        return exp.cast(
            exp.Literal.string(str(value)), "UUID" if dialect in ("postgres", "trino", "duckdb") else "TEXT"
        )
    if isinstance(value, str) and "\0" not in value:
        return exp.Literal.string(value)
    raise QueryError(f"{name} holds a {type(value).__name__} that cannot be sent. Pass text, numbers, dates or lists.")


def _time_type(value: datetime.date | datetime.time, dialect: str) -> str:
    if not isinstance(value, datetime.datetime | datetime.time):
        return "DATE"
    kind = "TIME" if isinstance(value, datetime.time) else "TIMESTAMP"
    return kind + "TZ" * bool(value.tzinfo) + "(6)" * (dialect == "trino")  # Trino would keep only milliseconds.


def match_case(tree: exp.Query, columns: Iterable[str]) -> None:
    """PostgreSQL reads `Region` as `region`. Where only "Region" exists, that is what was meant."""
    spellings: dict[str, set[str]] = {}
    names = [name for name in tree.find_all(exp.Identifier) if _names_a_column(name)]
    for spelling in (*columns, *(name.name for name in names if name.quoted)):
        spellings.setdefault(spelling.lower(), set()).add(spelling)
    for name in names:
        found = list(spellings.get(name.name.lower(), ()))
        if not name.quoted and len(found) == 1 and found[0] != name.name.lower():
            name.replace(exp.to_identifier(found[0], quoted=True))


def _names_a_column(name: exp.Identifier) -> bool:
    return name.arg_key in ("alias", "columns", "using") or (
        isinstance(name.parent, exp.Column) and name.arg_key == "this"
    )


def widen_aggregates(tree: exp.Query, columns: Iterable[Column], dialect: str) -> None:
    """Work in doubles where the engine would lose digits.

    Trino rounds the average of decimals to their own scale, so that of 1 and 2 is 2. Both it and PostgreSQL keep a sum
    of REALs to seven digits, and PostgreSQL's drifts by a percent over a million rows.
    """
    reals = {column.name.lower() for column in columns if column.type == "FLOAT"}
    for call in [node for node in tree.find_all(exp.Anonymous) if node.expressions]:
        name, value = function_name(call), call.expressions[0]
        value = value.expressions[0] if isinstance(value, exp.Distinct) else value
        sums_reals = name == "sum" and any(column.name.lower() in reals for column in value.find_all(exp.Column))
        if (sums_reals or (name, dialect) == ("avg", "trino")) and not (
            isinstance(value, exp.Cast) and (sums_reals or value.is_type("double"))
        ):
            value.replace(exp.cast(value.copy(), "DOUBLE"))


# Where columns come from


def constant_columns(tree: exp.Query, columns: Sequence[str], inherited: Collection[str]) -> frozenset[str]:
    """The columns that were typed into the query rather than read, given those of the results that it reads."""
    if not _reads_table(tree):
        return frozenset(columns)
    typed = {name.lower() for name in inherited}
    for alias in tree.find_all(exp.TableAlias):
        if alias.parent and not _reads_table(alias.parent) and not alias.parent.find(exp.Column):
            typed.update(name.name.lower() for name in alias.columns)
    return _columns_where(tree, columns, _is_constant, typed)


def inexact_columns(tree: exp.Query, columns: Sequence[str]) -> frozenset[str]:
    """The columns that hold a quotient, an average or the like, which the engine has had to round somewhere."""
    return _columns_where(tree, columns, _is_inexact, set())


def _columns_where(
    tree: exp.Query, columns: Sequence[str], test: Callable[[exp.Expr, set[str]], bool], passed: set[str]
) -> frozenset[str]:
    """The columns whose expressions pass a test. They are followed through subqueries by name."""
    for clause in sorted(
        tree.find_all(exp.Select), key=lambda select: (not select.find_ancestor(exp.CTE), -select.depth)
    ):
        passed |= {item.alias.lower() for item in clause.expressions if item.alias and test(item, passed)}
    found: set[str] = set()
    for select in _branches(tree):
        if select.is_star:
            found |= {name for name in columns if name.lower() in passed}
        else:
            found |= {name for name, item in zip(columns, select.selects, strict=False) if test(item, passed)}
    return frozenset(found)


def _is_constant(item: exp.Expr, typed: set[str]) -> bool:
    def reads_data(node: exp.Expr) -> bool:
        name = function_name(node)
        if name in _ROW_COUNTERS or (name == "sum" and [each.name for each in node.expressions] == ["1"]):
            return bool(node.parent_select and _reads_table(node.parent_select))
        return isinstance(node, exp.Column) and not variable_name(node) and node.name.lower() not in typed

    return not any(map(reads_data, item.walk()))


def _is_inexact(item: exp.Expr, inexact: set[str]) -> bool:
    def is_rounded(node: exp.Expr) -> bool:
        return isinstance(node, exp.Cast) or function_name(node) in ("round", "trunc", "floor", "ceil")

    return any(
        isinstance(node, exp.Div | exp.Pow)
        or function_name(node).startswith(_INEXACT)
        or (isinstance(node, exp.Column) and node.name.lower() in inexact)
        for node in item.walk(prune=is_rounded)
    )


def _reads_table(node: exp.Expr) -> bool:
    return any(isinstance(table.this, exp.Identifier) for table in node.find_all(exp.Table))


def _branches(query: exp.Expr) -> Iterator[exp.Select]:
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        yield from (*_branches(query.this), *_branches(query.expression))
    elif isinstance(query, exp.Select):
        yield query


# One row order


def row_limit(query: exp.Expr) -> exp.Expr | None:
    """The number after LIMIT or FETCH FIRST, if it is a plain one."""
    clause = query.args.get("limit")
    options = clause and clause.args.get("limit_options")
    if not clause or (options and (options.args.get("percent") or options.args.get("with_ties"))):
        return None
    count = clause.args.get("count") or clause.args.get("expression")
    return count if isinstance(count, exp.Literal) and count.is_int else None


def break_ties(tree: exp.Query, sortable: Callable[[exp.Query], Sequence[int]]) -> list[exp.Ordered]:
    """Add the remaining columns as sort keys, to the query and wherever it has a LIMIT.

    `sortable` gives the positions of a query's columns that can be sorted. Returns the keys that settle which rows
    a LIMIT keeps.
    """
    deciding = []
    for query in list(tree.find_all(exp.Select, exp.SetOperation)):
        limit = query.args.get("limit")
        if (query is not tree and not limit) or (limit and limit.find(exp.LimitOptions) and not row_limit(query)):
            continue
        keys = list(order.expressions) if (order := query.args.get("order")) else _inherited_order(query)
        if (not keys and not _shuffles(query)) or any(isinstance(key.this, exp.Var) for key in keys):
            continue
        used = {position(query, key.this) for key in keys}
        spare = [
            exp.Ordered(this=exp.Literal.number(n + 1), nulls_first=False) for n in sortable(query) if n not in used
        ]
        if keys or spare:
            query.set("order", exp.Order(expressions=[*keys, *spare]))
        deciding += spare if limit and keys else []
    return deciding


def position(query: exp.Query, key: exp.Expr) -> int | None:
    """Which of the query's columns a sort key is, if it is known to be one."""
    if key.is_int:
        return int(key.name) - 1
    items = [] if query.is_star else query.selects
    names = [item.output_name.lower() for item in items]
    if isinstance(key, exp.Column) and not key.table and names.count(key.name.lower()) == 1:
        return names.index(key.name.lower())
    return next((index for index, item in enumerate(items) if item.unalias() == key), None)


def _inherited_order(query: exp.Query) -> list[exp.Ordered]:
    """The order of the one subquery that a plain query reads. Trino and Spark would not keep it."""
    source = clause.this if (clause := query.args.get("from_")) else None
    holder = cte_of(source) if isinstance(source, exp.Table) else source
    if not isinstance(holder, exp.CTE | exp.Subquery) or not isinstance(inner := holder.this, exp.Query):
        return []
    summarises = any(not isinstance(item.unalias(), exp.Column | exp.Star) for item in query.selects)
    if summarises or any(query.args.get(part) for part in ("joins", "group", "distinct")):
        return []
    names = holder.args["alias"].columns if holder.alias_column_names else list(map(_name_of, inner.selects))
    renamed, keys = {item.alias.lower() for item in query.selects}, []
    for key in order.expressions if (order := inner.args.get("order")) else []:
        index = position(inner, key.this)
        if index is None or index >= len(names) or not (name := names[index]) or name.name.lower() in renamed:
            break
        keys.append(exp.Ordered(**key.args | {"this": exp.Column(this=name.copy())}))
    return keys


def _name_of(item: exp.Expr) -> exp.Identifier | None:
    name = item.args.get("alias") or (item.this if isinstance(item, exp.Column) else None)
    return name if isinstance(name, exp.Identifier) else None


def _shuffles(query: exp.Query) -> bool:
    """Whether the rows come out in no particular order. A plain scan is left alone, as sorting it would read it all."""
    return any(
        isinstance(node, exp.Group | exp.Join | exp.SetOperation) or node.args.get("distinct") is not None
        for node in query.walk()
    )
