"""Writes a query as SQL that a person can read and edit."""

from collections.abc import Sequence
from datetime import date, timedelta

from zeus_nb.planner.query import (
    Compare,
    Condition,
    Expression,
    Field,
    Junction,
    Measure,
    Not,
    Path,
    Query,
    Related,
    Value,
    Variable,
)
from zeus_nb.planner.reading import heading
from zeus_nb.sources.files.names import column_names
from zeus_nb.sql import quote_text, readable_name


def write_sql(query: Query) -> str:
    taken: set[str] = set()
    sql = _select(query, _From(query.table, taken, qualified=False))
    # Whether other tables are needed is only known once everything has been written.
    return _select(query, _From(query.table, set())) if len(taken) > 1 else sql


def _select(query: Query, rows: "_From") -> str:
    headings = dict(zip(query.outputs, column_names(map(heading, query.outputs)), strict=True))
    compared = {*query.groups, *(by.by for by in query.order)}
    outputs = [_aliased(rows, output, name, output in compared) for output, name in headings.items()] or [
        f"{rows.prefix(())}*"
    ]
    order = ", ".join(
        (readable_name(headings[by.by]) if by.by in headings else rows.expression(by.by)) + " DESC" * by.descending
        for by in query.order
    )
    clauses = {
        "WHERE": rows.all_of(query.where),
        "GROUP BY": ", ".join(map(rows.expression, query.groups)),
        "HAVING": rows.all_of(query.having),
    }
    if query.within or query.ties:
        window = f"ORDER BY {rows.expression(query.order[0].by)}{' DESC' * query.order[0].descending}"
        if within := ", ".join(map(rows.expression, query.within)):
            window, order = f"PARTITION BY {within} {window}", f"{within}, {order}"
        clauses |= {"QUALIFY": f"rank() OVER ({window}) <= {query.limit}", "ORDER BY": order}
    else:
        clauses |= {"ORDER BY": order, "LIMIT": str(query.limit or "")}
    lines = [f"SELECT {'DISTINCT ' * query.distinct}{', '.join(outputs)}", *rows.lines()]
    lines += [f"{keyword} {text}" for keyword, text in clauses.items() if text]
    if query.overall:
        last = headings[query.outputs[-1]]
        figure = (
            "count(*) AS count"
            if query.overall == "count"
            else f"{query.overall}({readable_name(last)}) AS {readable_name(f'{query.overall}_{last}')}"
        )
        lines = [f"SELECT {figure}", "FROM (", *(f"  {line}" for line in lines), ")"]
    return "\n".join(lines)


def _aliased(rows: "_From", output: Expression, name: str, compared: bool) -> str:
    text = rows.expression(output.as_stored() if isinstance(output, Field) and not compared else output)
    return text if text.rpartition(".")[2] == readable_name(name) else f"{text} AS {readable_name(name)}"


class _From:
    """A table and the joins that its fields have needed so far. Each is a LEFT JOIN, which loses no row."""

    def __init__(self, table: str, taken: set[str], qualified: bool = True) -> None:
        self._table, self._taken, self._qualified = table, taken, qualified
        self._aliases: dict[Path, str] = {(): self._free(table)}

    def lines(self) -> list[str]:
        lines = [f"FROM {_named(self._table, self._aliases[()])}"]
        for path, alias in self._aliases.items():
            for key in path[-1:]:
                far = self.prefix(path) + readable_name(key.target_column)
                near = self.prefix(path[:-1]) + readable_name(key.column)
                lines.append(f"LEFT JOIN {_named(key.target, alias)} ON {far} = {near}")
        return lines

    def prefix(self, path: Path) -> str:
        if path not in self._aliases:
            self.prefix(path[:-1])
            self._aliases[path] = self._free(path[-1].target)
        return f"{readable_name(self._aliases[path])}." if self._qualified else ""

    def expression(self, expression: Expression) -> str:
        if isinstance(expression, Field):
            return self._field(expression)
        if isinstance(expression, Measure):
            return self._measure(expression)
        return self._subquery(expression.related, expression.measure)

    def all_of(self, conditions: Sequence[Condition]) -> str:
        return " AND ".join(map(self._condition, conditions))

    def _free(self, table: str) -> str:
        names = (table if number == 1 else f"{table}_{number}" for number in range(1, len(self._taken) + 2))
        alias = next(name for name in names if name.lower() not in self._taken)
        self._taken.add(alias.lower())
        return alias

    def _field(self, field: Field) -> str:
        attribute, prefix = field.attribute, self.prefix(field.path)
        pieces = (
            prefix + readable_name(piece) if place % 2 else piece for place, piece in enumerate(attribute.formula)
        )
        text = f"({''.join(pieces)})" if attribute.formula else prefix + readable_name(attribute.name)
        if attribute.cast:
            text = f"CAST({text} AS {attribute.cast})"
        if field.part or field.unit in ("year", "hour"):
            return f"{field.part or field.unit}({text})"
        if field.unit == "isodow":
            return f"dayname({text})"
        return f"CAST(date_trunc('{field.unit}', {text}) AS DATE)" if field.unit else text

    def _measure(self, measure: Measure) -> str:
        if measure.condition:
            return f"100 * count(*) FILTER ({self._condition(measure.condition)}) / count(*)"
        if not measure.field:
            return "count(*)"
        return f"{measure.function}({'DISTINCT ' * (measure.function == 'count')}{self._field(measure.field)})"

    def _subquery(self, related: Related, measure: Measure | None = None) -> str:
        rows = _From(related.table, self._taken)
        link = f"{rows.expression(related.inner)} = {self._field(related.outer)}"
        where = " AND ".join(filter(None, (link, rows.all_of(related.conditions))))
        return f"(SELECT {rows.expression(measure) if measure else 1} {' '.join(rows.lines())} WHERE {where})"

    def _condition(self, condition: Condition) -> str:
        match condition:
            case Junction(word, conditions):
                return f"({f' {word.upper()} '.join(map(self._condition, conditions))})"
            case Related():
                return f"EXISTS {self._subquery(condition)}"
            case Not(Related() as related):
                return f"NOT {self._condition(related)}"
            case Not(Compare(operand, "missing")):
                return f"{self.expression(operand)} IS NOT NULL"
            case Not(Compare(operator="<" | "<=" | ">" | ">=" | "between") as compare):
                return f"NOT {self._comparison(compare)}"
            case Not(denied):
                # Unlike NOT, this keeps a row with no city among those that are "not in Paris".
                return f"({self._condition(denied)}) IS NOT TRUE"
        return self._comparison(condition)

    def _comparison(self, compare: Compare) -> str:
        operand, values = self.expression(compare.operand), [self._value(value) for value in compare.values]
        match compare.operator, compare.values:
            case "true", _:
                return operand
            case "missing", _:
                return f"{operand} IS NULL"
            case "between", _:
                return f"{operand} BETWEEN {values[0]} AND {values[1]}"
            case "during", (_, date() as last):
                return f"({operand} >= {values[0]} AND {operand} < {self._value(last + timedelta(days=1))})"
            case "contains" | "starts_with" | "ends_with", _:
                return f"{compare.operator}(lower({operand}), lower({values[0]}))"
            case "=", (Variable(value=list() | tuple()),):
                return f"{operand} IN {values[0]}"
            case "=", (_, _, *_):
                return f"{operand} IN ({', '.join(values)})"
        return f"{operand} {compare.operator} {values[0]}"

    def _value(self, value: Value) -> str:
        match value:
            case Measure(field=Field(attribute=attribute)):
                rows = _From(attribute.table, self._taken)
                return f"(SELECT {rows.expression(Measure(value.function, Field((), attribute)))} {rows.lines()[0]})"
            case Variable(name):
                return f"${name}"
            case date():
                return f"DATE '{value.isoformat()}'"
            case str():
                return quote_text(value)
        return str(value)


def _named(table: str, alias: str) -> str:
    return readable_name(table) + (f" AS {readable_name(alias)}" if alias != table else "")
