"""Says in English what a query and its parts are, and names the columns of its result."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from itertools import pairwise

from zeus_nb.core.names import plural, spoken
from zeus_nb.core.roles import table_noun
from zeus_nb.planner import query as q

_FUNCTIONS = {
    "sum": "total",
    "avg": "average",
    "min": "lowest",
    "max": "highest",
    "stddev": "standard deviation of",
    "variance": "variance of",
    "median": "median",
}
_COMPARISONS = {">": "above", "<": "below", ">=": "of at least", "<=": "of at most"}
_MATCHES = {"contains": "containing", "starts": "starting with", "ends": "ending with"}
_OPERATORS = {"+": "plus", "-": "minus", "*": "times", "/": "per", "%": "as a percentage of"}
_PARTS = {"month": "month", "day": "day of month", "weekday": "weekday", "hour": "hour", "quarter": "quarter"}


def describe(part: q.Expression | q.Condition) -> str:  # noqa: C901 - a case for each kind
    """An expression as a noun, such as "total sales", or a condition as what follows one, such as "in 2020"."""
    if isinstance(part, q.Compare | q.Not | q.Junction | q.Among):
        return _condition(part)
    match part:
        case q.ColumnRef(label=label):
            return label or _field(part)
        case q.Formula(metric=metric, where=where):
            return _with(metric.name, where)
        case q.Bucket(_, unit):
            return unit
        case q.DatePart(_, unit):
            return _PARTS.get(unit, unit)
        case q.Bin(of, width):
            return "decade" if width == 10 and _is_year(of) else f"{describe(of)} band"
        case q.Elapsed(start, end, unit):
            return f"{unit}s from {describe(start)} to {describe(end)}"
        case q.Cases():
            return "group"
        case q.Calculation():
            return part.label or _arithmetic(part)
        case q.Aggregate():
            return _with(_aggregate(part), part.where)
        case q.Window(function, of, size=size):
            before = {"running": "running", "moving": f"{size}-period moving average of", "previous": "previous"}
            return f"{before.get(function, 'overall')} {describe(of)}"
        case q.Scalar(query):
            figure = query.results[0]
            return f"the {_FUNCTIONS[figure.function]}" if isinstance(figure, q.Aggregate) else describe(figure)


def _field(field: q.ColumnRef) -> str:
    """A bare `name` of another table is said with that table's noun."""
    name = spoken(field.column.name)
    is_bare = field.path and name in ("name", "title", "id", "code", "label")
    return f"{table_noun(field.column.table)} {name}" if is_bare else name


def _is_year(value: q.Expression) -> bool:
    return (
        value.unit == "year"
        if isinstance(value, q.Bucket)
        else isinstance(value, q.ColumnRef) and value.column.unit == "year"
    )


def _with(noun: str, where: q.Condition | None) -> str:
    return f"{noun} {describe(where)}" if where else noun


def _arithmetic(value: q.Calculation) -> str:
    left, right = (describe(side) if isinstance(side, q.Node) else str(side) for side in (value.left, value.right))
    if value.operator == "%" and (isinstance(value.right, q.Window) or getattr(value.left, "where", None)):
        whole = describe(value.right.of) if isinstance(value.right, q.Window) else right
        where = getattr(value.left, "where", None) if not isinstance(value.right, q.Window) else None
        return _with(f"share of {whole.removeprefix('number of ')}", where)
    return f"{left} {_OPERATORS[value.operator]} {right.removeprefix('total ')}"


def _aggregate(figure: q.Aggregate) -> str:
    if figure.function in ("count", "distinct"):
        if figure.of and not figure.label:
            return f"number of {'different ' * (figure.function == 'distinct')}{describe(figure.of)} values"
        return f"number of {figure.label or 'rows'}"
    assert figure.of
    of = describe(figure.of)
    if q.is_figure(figure.of):
        if not figure.second:
            return figure.label or f"{_FUNCTIONS[figure.function]} {of}"
        of = f"{of.removeprefix('total ')} per {figure.label}"
    elif figure.function == "corr" and isinstance(figure.second, q.Node):
        return f"correlation of {of} and {describe(figure.second)}"
    if figure.function == "percentile":
        return f"{_ordinal(Decimal(str(figure.second)) * 100)} percentile of {of}"
    is_date = isinstance(figure.of, q.ColumnRef) and figure.of.column.is_time
    word = {"min": "earliest", "max": "latest"}.get(figure.function) if is_date else None
    word = word or _FUNCTIONS[figure.function]
    return of if f"{of} ".startswith(f"{word} ") else f"{word} {of}"


def _ordinal(number: Decimal) -> str:
    written = f"{number.normalize():f}"
    return written + ("th" if written[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(written[-1], "th"))


def _condition(condition: q.Condition) -> str:
    if label := getattr(condition, "label", ""):
        return str(label)
    match condition:
        case q.Junction(word, conditions):
            return f" {word} ".join(map(describe, conditions))
        case q.Not(q.Compare(left, "missing")):
            return f"with a known {describe(left)}"
        case q.Not(q.Compare(left, "true")):
            return f"where {describe(left)} is no"
        case q.Not(q.Among(label=label)) if label.startswith("that have any"):
            return label.replace("any", "no", 1)
        case q.Not(inner):
            return f"except those {describe(inner)}"
        case q.Compare():
            return _comparison(condition)
    return ""


def _comparison(test: q.Compare) -> str:
    left, values = describe(test.left), [_value(value, test) for value in test.values]
    match test.operator:
        case "true":
            return (
                f"that are {left}"
                if left.endswith("ed") or isinstance(test.left, q.Formula)
                else f"where {left} is yes"
            )
        case "missing":
            return f"with no {left}"
        case "=":
            return f"with {left} {listed(values, 'or')}"
        case "between":
            return f"with {left} from {values[0]} to {values[1]}"
        case operator if operator in _MATCHES:
            return f"with {left} {_MATCHES[operator]} “{values[0]}”"
    is_date = isinstance(test.left, q.ColumnRef) and test.left.column.is_time
    dated = {">": "after", "<": "before", ">=": "on or after", "<=": "on or before"}
    return f"with {left} {(dated if is_date else _COMPARISONS)[test.operator]} {values[0]}"


def _value(value: q.Value, test: q.Compare) -> str:
    if isinstance(value, q.Node):
        return describe(value)
    if isinstance(value, q.Variable):
        return f"${value.name}"
    if isinstance(value, str | date | bool):
        return str(value)
    is_code = isinstance(test.left, q.ColumnRef) and not test.left.column.is_measure
    return f"{Decimal(value):{'' if is_code else ','}f}"


def value_label(condition: q.Condition) -> str:
    """A short name for the rows that meet a condition, such as "2020" or "West"."""
    match condition:
        case q.Compare(_, "=", values, label="") if all(isinstance(value, str) for value in values):
            return listed([str(value) for value in values], "or")
        case q.Compare(left, "true"):
            return describe(left)
        case q.Not(inner):
            return f"not {value_label(inner)}"
    return re.sub(r"^(with .* (?=in |on ))?(in|on|with) ", "", describe(condition))


def listed(parts: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if parts[1:] else "".join(parts)


def column_name(value: q.Expression) -> str:
    """A column keeps its name. A percentage ends in `_pct`, which is how tables and charts know it for one."""
    match value:
        case q.ColumnRef(column=column, path=path):
            if not path or describe(value) == spoken(column.name):
                return column.name
            name = describe(value)
        case q.Aggregate("count" | "distinct", label=label) if label:
            name = _side(f"number of {label}", value.where)
        case q.Aggregate(function, q.ColumnRef(column=column, label=""), None, where) if function in (
            "sum",
            "avg",
            "min",
            "max",
            "median",
        ):
            word = _FUNCTIONS[function]
            name = _side(column.name if column.name.lower().startswith(word) else f"{word} {column.name}", where)
        case q.Aggregate("corr"):
            name = "correlation"
        case q.Calculation("%"):
            name = f"{value.label or ('share' if describe(value).startswith('share') else describe(value))} pct"
        case q.Window("moving"):
            name = "moving average"
        case _:
            name = describe(value)
    return (
        "_".join(re.findall(r"(?:[^\W_]|[$€£%])+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))[:60] or "value"
    )


def _side(name: str, where: q.Condition | None) -> str:
    return f"{name} {value_label(where)}" if where else name


def filters(query: q.Query) -> str:
    """The conditions that chose the rows, with a space before them. Those that only leave out blanks are not told."""
    kept = [
        step.condition
        for step in query.steps
        if isinstance(step, q.Keep) and bool(getattr(step.condition, "label", None))
    ]
    shown = {*query.columns, *(step.order.by for step in query.steps if isinstance(step, q.Top))}
    blanks: list[q.Condition] = [q.Not(q.Compare(each, "missing")) for each in shown]
    sides = {node.where for node in q.walk(query.figures) if isinstance(node, q.Aggregate | q.Formula)}
    sides |= {test for each in query.columns if isinstance(each, q.Cases) for _, test in each.cases}
    grouped = {
        each for each in query.where if isinstance(each, q.Compare) and each.left in query.columns and each.values[1:]
    }
    blanks += [each for each in grouped if each.operator == "=" and not each.label]
    told = [
        each
        for each in (*query.where, *kept)
        if each not in blanks and not (isinstance(each, q.Junction) and set(each.conditions) <= sides)
    ]
    parts = [describe(each) for each in told]
    # "With a and b" reads better than "with a with b".
    joined = (
        f"and {part[5:]}" if part[:5] == before[:5] == "with " else part for before, part in pairwise(["", *parts])
    )
    return "".join(f" {part}" for part in joined)


def reading(query: q.Query, notes: Sequence[str] = ()) -> str:
    """How the question was understood."""
    rows = plural(table_noun(query.table))
    over = f"{rows}{filters(query)}"
    if isinstance(query.steps[-1:] and query.steps[-1], q.Unpivot):
        parts = [f"missing values in each column of {over}"]
    elif query.figures:
        groups = f", for each {listed([describe(each) for each in named_groups(query)])}" if query.groups else ""
        figures = listed([describe(each) for each in query.results])
        parts = [f"{figures}{filters(query) if figures.endswith(rows) else f' in {over}'}{groups}"]
    else:
        columns = listed([describe(each) for each in query.columns]) if 0 < len(query.columns) < 9 else "all columns"
        parts = [f"{'different values of ' * query.distinct}{columns} of {over}"]
    for step in query.steps:
        if isinstance(step, q.Keep) and isinstance(step.condition, q.Compare):
            parts.append(f"those {describe(step.condition)}")
        elif isinstance(step, q.Top):
            within = f" for each {listed([describe(each) for each in step.within])}" if step.within else ""
            place = f"{_ordinal(Decimal(step.skip + 1))} " if step.skip else ""
            count = "those" if step.ties else f"the {step.count if step.count > 1 else 'one'}"
            parts.append(f"{count} with the {place}{extreme(step.order)} {describe(step.order.by)}{within}")
    return "; ".join([*parts, *([f"the first {query.limit}"] if query.limit else []), *notes])


def extreme(order: q.Order) -> str:
    is_date = isinstance(order.by, q.ColumnRef) and order.by.column.is_time
    return (("lowest", "highest"), ("earliest", "latest"))[is_date][order.descending]


def named_groups(query: q.Query) -> list[q.Expression]:
    """The groups, less each id that has its name beside it."""
    groups = list(query.groups)

    def has_name(place: int) -> bool:
        here, after = groups[place], groups[place + 1] if place + 1 < len(groups) else None
        if not isinstance(here, q.ColumnRef) or not isinstance(after, q.ColumnRef) or here.column.role.value != "id":
            return False
        return here.path == after.path and (
            bool(here.path) or any(word in after.column.name.lower() for word in ("name", "title"))
        )

    return [each for place, each in enumerate(groups) if not has_name(place)]
