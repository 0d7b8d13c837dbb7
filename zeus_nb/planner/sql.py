"""Writes a typed query as SQL in an engine's dialect."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import reduce

from sqlglot import exp

from zeus_nb.core.roles import Role
from zeus_nb.planner import query as q
from zeus_nb.planner.dialects import as_meant, bracketed, form, identifier
from zeus_nb.planner.periods import calendar_order
from zeus_nb.planner.phrases import column_name

_OPERATORS: dict[str, type[exp.Binary]] = {
    **{"+": exp.Add, "-": exp.Sub, "*": exp.Mul},
    **{"=": exp.EQ, "<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE},
}
_FUNCTIONS = {"sum": "SUM", "min": "MIN", "max": "MAX", "stddev": "STDDEV_SAMP", "variance": "VAR_SAMP"}
_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
_DAYS = {"day": 1, "week": 7, "month": Decimal("30.4375"), "year": Decimal("365.25")}

Names = dict[q.Expression, str]


@dataclass(frozen=True)
class Written:
    sql: str
    names: Names
    """The result's column for each expression."""


def write_sql(query: q.Query, dialect: str) -> Written:
    """Raises QueryError if the engine's way to write some part is not known."""
    writer = _Writer(dialect, {query.table.lower()})
    select, names = writer.query(query)
    if writer.stages:
        select.set("with_", exp.With(expressions=writer.stages))
    return Written(select.sql(dialect, copy=False, pretty=True, max_text_width=100), names)


def write_conditions(query: q.Query, dialect: str) -> list[exp.Expr]:
    """A query's conditions, with each column named by its table."""
    rows = _Rows(_Writer(dialect, set()), query.table, {})
    rows.qualified = True
    rows.aliases |= {
        each.path[: n + 1]: key.target for each in q.fields_in(query.where) for n, key in enumerate(each.path)
    }
    rows.aliases[()] = query.table
    return list(map(rows.condition, query.where))


@dataclass
class _Writer:
    """Each step reads the one before it, which becomes a common table expression."""

    dialect: str
    taken: set[str]
    stages: list[exp.CTE] = field(default_factory=list)

    def query(self, query: q.Query) -> tuple[exp.Select, Names]:
        select, names = self._base(query)
        order, limit = query.order, query.limit
        for step in query.steps:
            if step is query.steps[-1] and isinstance(step, q.Top) and not (step.within or step.ties):
                select = self._sorted(select, names, [step.order], query).limit(step.count, copy=False)
                select = select.offset(step.skip, copy=False) if step.skip else select
                if order in ((), (step.order,)):
                    return select, names
                select = self._rows(select, names).select(exp.Star())
            else:
                select, names = self._step(step, select, names)
        select = self._sorted(select, names, order, query) if order else select
        return (select.limit(limit, copy=False) if limit else select), names

    def name(self, text: str) -> exp.Identifier:
        return identifier(text, self.dialect)

    def stage(self, select: exp.Query) -> str:
        name = _unused(f"step_{len(self.stages) + 1}", self.taken)
        self.stages.append(exp.CTE(this=select, alias=exp.TableAlias(this=exp.to_identifier(name))))
        return name

    def _rows(self, select: exp.Select, names: Names) -> _Rows:
        return _Rows(self, self.stage(select), dict(names), is_stage=True)

    def _base(self, query: q.Query) -> tuple[exp.Select, Names]:
        used = (query.columns, query.figures, query.where, query.order if not query.figures else ())
        rows = _Rows(self, query.table, {})
        rows.qualified = any(_joined_path(each) for each in q.fields_in(used)) or any(
            isinstance(node, q.Among) and node.keys[1:] for node in q.walk(used)
        )
        ranked = {step.order.by for step in query.steps if isinstance(step, q.Top)}
        names = _named([*query.columns, *query.figures], {})
        outputs = [rows.output(each, name, each not in ranked) for each, name in names.items()]
        conditions = [rows.condition(each) for each in query.where]
        select = rows.select(*outputs or [exp.Star()])
        if conditions:
            select.set("where", exp.Where(this=_connected(exp.And, conditions)))
        if query.distinct:
            select.set("distinct", exp.Distinct())
        return _grouped(select, len(query.columns) if query.figures else 0), names

    def _step(self, step: q.Step, select: exp.Select, names: Names) -> tuple[exp.Select, Names]:
        rows = self._rows(select, names)
        match step:
            case q.Keep(condition):
                return rows.select(exp.Star()).where(rows.condition(condition), copy=False), names
            case q.Derive(columns):
                added = _named(columns, names)
                return rows.select(exp.Star(), *(rows.output(*pair) for pair in added.items())), names | added
            case q.Regroup(groups, figures):
                kept = {group: names[group] for group in groups}
                kept |= _named(figures, kept)
                return _grouped(rows.select(*(rows.output(*pair) for pair in kept.items())), len(groups)), kept
            case q.Top():
                return self._top(step, rows), names
            case q.IncludeEmpty(query):
                return self._include_empty(query, rows), names
            case q.Unpivot(name):
                return self._unpivot(name, rows), {}

    def _top(self, top: q.Top, rows: _Rows) -> exp.Select:
        function = "ROW_NUMBER" if not top.ties else "DENSE_RANK" if top.skip else "RANK"
        others = [] if top.ties else [q.Order(each) for each in rows.names if each != top.order.by]
        place = _unused("place", {name.lower() for name in rows.names.values()})
        window = rows.window(exp.Anonymous(this=function), top.within, [top.order, *others])
        placed = self._rows(rows.select(exp.Star(), exp.Alias(this=window, alias=self.name(place))), rows.names)
        test = exp.Between(this=exp.Column(this=self.name(place)), low=_literal(top.skip + 1))
        test.set("high", _literal(top.skip + top.count))
        return placed.select(*map(placed.value, rows.names)).where(test, copy=False)

    def _include_empty(self, query: q.Query, rows: _Rows) -> exp.Select:
        select, names = self.query(query)
        every = self._rows(select, names)
        every.qualified = rows.qualified = True
        labels, counts = list(map(every.value, names)), list(map(rows.value, rows.names))
        filled = [exp.Coalesce(this=count, expressions=[_literal(0)]) for count in counts[len(labels) :]]
        outputs = zip([*labels, *filled], rows.names.values(), strict=True)
        joined = every.select(*(exp.Alias(this=value, alias=self.name(name)) for value, name in outputs))
        same = exp.EQ(this=counts[0], expression=labels[0].copy())
        joined.append("joins", exp.Join(this=exp.table_(rows.table), side="LEFT", on=same))
        return joined

    def _unpivot(self, name: str, rows: _Rows) -> exp.Select:
        parts: list[exp.Query] = [
            rows.select(
                exp.Alias(this=_literal(q.fields_in(figure)[0].column.name), alias=self.name("column")),
                exp.Alias(this=rows.value(figure), alias=self.name(name)),
            )
            for figure in rows.names
        ]
        stacked = self.stage(reduce(lambda a, b: exp.Union(this=a, expression=b, distinct=False), parts))
        figure = exp.Column(this=self.name(name))
        select = exp.select(exp.Star()).from_(exp.table_(stacked)).where(exp.GT(this=figure, expression=_literal(0)))
        return select.order_by(exp.Ordered(this=figure.copy(), desc=True, nulls_first=False))

    def _sorted(self, select: exp.Select, names: Names, order: Sequence[q.Order], query: q.Query) -> exp.Select:
        """Sorts by the result's own columns. Missing values come last, on every engine."""
        if any(calendar_order(each.by) for each in order) and names:
            select = self._rows(select, names).select(exp.Star())
        is_listing = not query.figures and not query.steps[1:] and not query.distinct
        own = {each: name for each, name in names.items() if not (is_listing and _is_cast(each))}
        rows = _Rows(self, query.table, own)
        rows.qualified = bool(select.args.get("joins")) and any(each.by not in own for each in order)
        select.set("order", exp.Order(expressions=[rows.ordered(each) for each in order]))
        return select


class _Rows:
    """What one SELECT reads: a table with the joins that its fields need, or an earlier stage."""

    def __init__(self, writer: _Writer, table: str, names: Names, is_stage: bool = False) -> None:
        self.writer, self.table, self.names, self.dialect = writer, table, names, writer.dialect
        self.qualified = False
        self._is_stage = is_stage
        self.aliases: dict[q.Path, str] = {(): table.rpartition(".")[2]}

    def select(self, *outputs: exp.Expr) -> exp.Select:
        """Called once every expression is written, as they decide the joins."""
        source = exp.table_(self.table) if self._is_stage else self._table(self.table, self.aliases[()])
        select = exp.Select(expressions=list(outputs), from_=exp.From(this=source))
        if len(self.aliases) > 1 and isinstance(outputs[0], exp.Star):
            select.set("expressions", [exp.Column(this=exp.Star(), table=self.writer.name(self.aliases[()]))])
        for path, alias in self.aliases.items():
            for key in path[-1:]:
                same = exp.EQ(this=self._column(path, key.target_column))
                same.set("expression", self._column(path[:-1], key.column))
                select.append("joins", exp.Join(this=self._table(key.target, alias), side="LEFT", on=same))
        return select

    def output(self, value: q.Expression, name: str, as_stored: bool = False) -> exp.Expr:
        """Text that holds numbers is listed as it is stored, so that a stray cell fails only what needs a number."""
        written = (
            self._stored(value)
            if as_stored and isinstance(value, q.ColumnRef) and value.column.cast != "DATE"
            else self.value(value)
        )
        is_named = isinstance(written, exp.Column) and written.name == name
        return written if is_named else exp.Alias(this=written, alias=self.writer.name(name))

    def value(self, value: q.Value) -> exp.Expr:  # noqa: C901 - a case for each kind
        if not isinstance(value, q.Node):
            return _literal(value)
        if value in self.names:
            table = exp.to_identifier(self.table) if self.qualified and self._is_stage else None
            return exp.Column(this=self.writer.name(self.names[value]), table=table)
        match value:
            case q.ColumnRef(column=column):
                return as_meant(self._stored(value), column.cast)
            case q.Bucket(of, unit):
                return self._form(unit if unit == "year" else f"start of {unit}", of)
            case q.DatePart(of, unit):
                return self._form(unit, of)
            case q.Bin(of, width):
                return exp.Mul(this=exp.Floor(this=self._form("divide", of, width)), expression=_literal(width))
            case q.Elapsed(start, end, unit):
                span = self._form("seconds between" if unit in _SECONDS else "days between", start, end)
                size = _SECONDS.get(unit) or _DAYS[unit]
                return span if size == 1 else form("divide", self.dialect, span, _literal(size))
            case q.Cases(cases):
                return exp.Case(ifs=[exp.If(this=self.condition(test), true=_literal(label)) for label, test in cases])
            case q.Calculation():
                return self._arithmetic(value)
            case q.Aggregate():
                return self._aggregate(value)
            case q.Formula():
                return self._formula(value)
            case q.Window():
                return self._window(value)
            case q.Scalar(query):
                return exp.Subquery(this=self.writer.query(query)[0])

    def condition(self, condition: q.Condition) -> exp.Expr:
        match condition:
            case q.Junction(word, conditions):
                return _connected(exp.And if word == "and" else exp.Or, map(self.condition, conditions))
            case q.Not(q.Compare(operator="missing") as missing):
                return exp.Not(this=self.condition(missing))
            case q.Not(inner):
                return exp.Not(this=exp.Coalesce(this=self.condition(inner), expressions=[exp.false()]))
            case q.Among():
                return self._among(condition)
            case q.Compare():
                return self._compare(condition)

    def ordered(self, order: q.Order) -> exp.Ordered:
        key = self.value(order.by)
        if names := calendar_order(order.by):
            key = exp.Case(this=key, ifs=[exp.If(this=_literal(n), true=_literal(at)) for at, n in enumerate(names)])
        return exp.Ordered(this=key, desc=order.descending or None, nulls_first=False)

    def window(self, function: exp.Expr, within: Iterable[q.Expression], order: Sequence[q.Order]) -> exp.Window:
        keys = exp.Order(expressions=list(map(self.ordered, order))) if order else None
        return exp.Window(this=function, partition_by=list(map(self.value, within)), order=keys, over="OVER")

    def _form(self, name: str, a: q.Value, b: q.Value | None = None) -> exp.Expr:
        return form(name, self.dialect, self.value(a), None if b is None else self.value(b))

    def _arithmetic(self, value: q.Calculation) -> exp.Expr:
        if value.operator == "abs":
            return exp.Abs(this=self.value(value.left))
        if value.operator == "/":
            return self._form("divide", value.left, value.right)
        if value.operator == "%":
            return exp.Mul(this=_literal(100), expression=bracketed(self._form("divide", value.left, value.right)))
        left, right = bracketed(self.value(value.left)), bracketed(self.value(value.right))
        return _OPERATORS[value.operator](this=left, expression=right)

    def _aggregate(self, figure: q.Aggregate) -> exp.Expr:
        counts = figure.function in ("count", "distinct")
        if figure.of is None:
            operand: exp.Expr = _literal(1) if figure.where else exp.Star()
        else:
            as_stored = counts and isinstance(figure.of, q.ColumnRef) and figure.of not in self.names
            operand = self._stored(figure.of) if as_stored else self.value(figure.of)  # type: ignore[arg-type]
        if figure.where:
            operand = exp.Case(ifs=[exp.If(this=self.condition(figure.where), true=operand)])
        if counts:
            return exp.Count(this=exp.Distinct(expressions=[operand]) if figure.function == "distinct" else operand)
        if figure.function in _FUNCTIONS:
            return exp.Anonymous(this=_FUNCTIONS[figure.function], expressions=[operand])
        name = {"avg": "average", "corr": "correlation"}.get(figure.function, figure.function)
        return form(name, self.dialect, operand, None if figure.second is None else self.value(figure.second))

    def _formula(self, formula: q.Formula) -> exp.Expr:
        meaning = formula.metric.grouped if formula.grouped else formula.metric.row
        assert meaning is not None
        inputs = {(each.column.table, each.column.name): each for each in formula.inputs}
        tree = exp.Paren(this=meaning.copy())
        for node in reversed(list(tree.bfs())):
            written = node
            if isinstance(node, exp.Column):
                written = self.value(inputs[node.table, node.name])
            elif isinstance(node, exp.Div):
                written = form("divide", self.dialect, node.this, node.expression)
            elif isinstance(node, exp.Avg) and not node.find(exp.Distinct):
                written = form("average", self.dialect, node.this)
            if isinstance(node, exp.AggFunc) and formula.where:
                written = exp.Filter(this=written.copy(), expression=exp.Where(this=self.condition(formula.where)))
            if written is not node:
                node.replace(bracketed(written) if isinstance(node.parent, exp.Binary) else written)
        result: exp.Expr = tree.this.pop()
        return result

    def _window(self, window: q.Window) -> exp.Expr:
        along = [q.Order(each) for each in window.along]

        def over(function: str, operand: q.Expression) -> exp.Window:
            return self.window(exp.Anonymous(this=function, expressions=[self.value(operand)]), window.within, along)

        match window.function:
            case "rank":
                return self.window(exp.Anonymous(this="RANK"), window.within, [q.Order(window.of, True)])
            case "previous" if window.step:
                time = window.along[0]
                is_number = window.step == "year" and not (isinstance(time, q.Bucket) and time.unit != "year")
                earlier = self.value(time) - 1 if is_number else self._form(f"{window.step} earlier", time)
                follows = exp.EQ(this=over("LAG", time), expression=earlier)
                return exp.Case(ifs=[exp.If(this=follows, true=over("LAG", window.of))])
            case "previous":
                return over("LAG", window.of)
            case "total":
                return over("SUM", window.of)
        if window.function == "moving":
            written, start = self.window(self._form("average", window.of), window.within, along), window.size - 1
        else:
            written, start = over("SUM", window.of), None
        frame = exp.WindowSpec(kind="ROWS", start_side="PRECEDING", end="CURRENT ROW")
        frame.set("start", "UNBOUNDED" if start is None else _literal(start))
        written.set("spec", frame)
        return written

    def _compare(self, test: q.Compare) -> exp.Expr:
        is_text = any(isinstance(value, str) for value in test.values) or test.operator in ("missing", "true")
        as_stored = is_text and isinstance(test.left, q.ColumnRef) and test.left not in self.names
        left = self._stored(test.left) if as_stored else self.value(test.left)  # type: ignore[arg-type]
        values = list(map(self.value, test.values))
        match test.operator:
            case "true":
                yes = test.left.column.yes if isinstance(test.left, q.ColumnRef) else None
                return left if yes is None else exp.EQ(this=left, expression=_literal(yes))
            case "missing":
                return exp.Is(this=bracketed(left), expression=exp.Null())
            case "between":
                return exp.Between(this=left, low=values[0], high=values[1])
            case "contains":
                return form("contains", self.dialect, exp.Lower(this=left), exp.Lower(this=values[0]))
            case "starts" | "ends":
                size = len(str(test.values[0]))
                start = _literal(1) if test.operator == "starts" else exp.Length(this=left.copy()) - (size - 1)
                end = exp.Substring(this=left, start=start, length=_literal(size))
                return exp.EQ(this=exp.Lower(this=end), expression=exp.Lower(this=values[0]))
            case "=" if values[1:]:
                return exp.In(this=left, expressions=values)
        return _OPERATORS[test.operator](this=left, expression=values[0])

    def _among(self, among: q.Among) -> exp.Expr:
        select, names = self.writer.query(among.query)
        if len(names) == 1 and not among.query.steps:
            return exp.In(this=self.value(among.keys[0]), query=exp.Subquery(this=select))
        inner = _Rows(self.writer, self.writer.stage(select), names, is_stage=True)
        if len(among.keys) == 1:
            keys = inner.select(inner.value(next(iter(names))))
            return exp.In(this=self.value(among.keys[0]), query=exp.Subquery(this=keys))
        inner.qualified = True
        same = [exp.EQ(this=inner.value(a), expression=self.value(b)) for a, b in zip(names, among.keys, strict=False)]
        return exp.Exists(this=inner.select(_literal(1)).where(_connected(exp.And, same), copy=False))

    def _stored(self, value: q.ColumnRef) -> exp.Expr:
        path = _joined_path(value)
        return self._column(path, value.column.name if path == value.path else value.path[-1].column)

    def _column(self, path: q.Path, name: str) -> exp.Column:
        for length in range(1, len(path) + 1):
            if path[:length] not in self.aliases:
                taken = {alias.lower() for alias in self.aliases.values()}
                self.aliases[path[:length]] = _unused(path[length - 1].target.rpartition(".")[2], taken)
        table = self.writer.name(self.aliases[path]) if self.qualified else None
        return exp.Column(this=self.writer.name(name), table=table)

    def _table(self, name: str, alias: str) -> exp.Table:
        renamed = exp.TableAlias(this=self.writer.name(alias)) if alias != name else None
        return exp.Table(this=self.writer.name(name), alias=renamed)


def _joined_path(value: q.ColumnRef) -> q.Path:
    """The column that a key refers to needs no join: the key holds the same, even where it finds no row."""
    return value.path[:-1] if value.path and value.path[-1].target_column == value.column.name else value.path


def _is_cast(value: q.Expression) -> bool:
    return isinstance(value, q.ColumnRef) and bool(value.column.cast) and value.column.role is not Role.ID


def _named(values: Iterable[q.Expression], earlier: Names) -> Names:
    taken = {name.lower() for name in earlier.values()}
    names = {}
    for value in dict.fromkeys(values):
        name = column_name(value)
        if name.lower() in taken and isinstance(value, q.ColumnRef) and value.path:
            name = f"{value.path[-1].column}_{name}"
        names[value] = _unused(name, taken)
    return names


def _unused(name: str, taken: set[str]) -> str:
    free = next(
        each for n in range(1, len(taken) + 2) if (each := f"{name}_{n}" if n > 1 else name).lower() not in taken
    )
    taken.add(free.lower())
    return free


def _grouped(select: exp.Select, columns: int) -> exp.Select:
    """By position, as not every engine lets a group be named by its alias."""
    if columns:
        select.set("group", exp.Group(expressions=[_literal(place + 1) for place in range(columns)]))
    return select


def _connected(kind: type[exp.Connector], parts: Iterable[exp.Expr]) -> exp.Expr:
    wrapped = (exp.Paren(this=p) if isinstance(p, exp.Connector) and not isinstance(p, kind) else p for p in parts)
    return reduce(lambda left, right: kind(this=left, expression=right), wrapped)


def _literal(value: object) -> exp.Expr:
    match value:
        case q.Variable(name):
            return exp.Var(this=f"${name}")
        case bool():
            return exp.Boolean(this=value)
        case int() | Decimal():
            return exp.Literal.number(f"{value:f}" if isinstance(value, Decimal) else value)
        case date():
            return exp.Cast(this=exp.Literal.string(value.isoformat()), to=exp.DataType(this=exp.DataType.Type.DATE))
    return exp.Literal.string(str(value))
