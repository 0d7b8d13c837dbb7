"""Finds the columns of a result that were typed into the query rather than read from the data."""

from collections.abc import Collection, Sequence

from zeus_nb.sql.guard import Node, Statement, branches, has_star, walk

_ROW_COUNTERS = {"count", "count_star", "row_number", "rank", "dense_rank"}


def constant_columns(statement: Statement, columns: Sequence[str], inherited: Collection[str]) -> frozenset[str]:
    """Which of `columns` are constants, given the constant columns of the tables that the query reads.

    Columns are followed through subqueries by name.
    """
    if not statement.tables:
        return frozenset(columns)
    typed = _typed_names(statement.node, {name.lower() for name in inherited})
    found = set()
    for select in branches(statement.node):
        if has_star(select):
            found |= {name for name in columns if name.lower() in typed}
        else:
            items = zip(columns, select["select_list"], strict=False)
            found |= {name for name, item in items if not _reads_data(item, typed, select)}
    return frozenset(found)


def _typed_names(root: Node, typed: set[str]) -> set[str]:
    # The walk meets outer queries first, and names flow outwards.
    for node in reversed(list(walk(root))):
        for item in node.get("select_list", []):
            if "alias" in item and not _reads_data(item, typed, node):
                typed.add(item["alias"].lower())
        if node.get("type") == "SUBQUERY" and "class" not in node and not _has_table(node):
            typed.update(name.lower() for name in node.get("column_name_alias", []))
    return typed


def _reads_data(expression: Node, typed: set[str], select: Node) -> bool:
    return any(
        (node.get("class") == "COLUMN_REF" and node["column_names"][-1].lower() not in typed)
        or node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
        or (_counts_rows(node) and (_has_table(select.get("from_table", {})) or _has_table(expression)))
        for node in walk(expression)
    )


def _counts_rows(node: Node) -> bool:
    name = node.get("function_name", "").lower()
    ones = [argument["expression"].get("literal", {}).get("text") for argument in node.get("arguments", [])] == ["1"]
    return name in _ROW_COUNTERS or (name == "sum" and ones)


def _has_table(node: Node) -> bool:
    return any(inner.get("type") == "BASE_TABLE" for inner in walk(node))
