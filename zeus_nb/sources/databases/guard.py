"""Lets through only one query that reads connected tables and calls known functions.

What runs is written from the parsed tree, never taken from the text, and is itself checked once more.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from sqlglot import Dialect, ErrorLevel, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from zeus_nb.errors import QueryError
from zeus_nb.sources.databases.driver import Driver, StoredTable
from zeus_nb.sources.databases.functions import ALLOWED, FORBIDDEN, ROW_SOURCES

_ONLY_QUERIES = "Only one read-only query can run here: a SELECT, which may start with WITH."
_FIRST_TOKENS = (TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN, TokenType.FROM, TokenType.VALUES)
_STATEMENTS = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.Describe, exp.Summarize, exp.Show, exp.Set)
_FORBIDDEN_PARTS = {
    exp.QueryTransform: "TRANSFORM ... USING",
    exp.NextValueFor: "NEXT VALUE FOR",
    exp.ObjectIdentifier: "A cast to an object identifier",
    exp.Parameter: "A parameter other than $name",
    exp.Placeholder: "A parameter other than $name",
    exp.SessionParameter: "A setting",
    exp.Hint: "A hint",
    exp.Property: "A property",
    exp.Operator: "OPERATOR(...)",
}
_SOURCES = (exp.Table, exp.Subquery, exp.Values, exp.Unnest, exp.Lateral)

TableFinder = Callable[[tuple[str, ...]], tuple[str, StoredTable]]
"""Gives the connected table that a path names, and its name in the schema. Raises QueryError."""


def parse(sql: str, dialect: str) -> exp.Query:
    """The one query in `sql`. Its functions keep their names as written, and `$name` is a column of that name."""
    if re.search("[\0\ud800-\udfff]", sql):
        raise QueryError("The query holds a NUL or half of a character, which no engine takes.")
    reader = Dialect.get_or_raise(dialect)
    try:
        tokens = list(_marked(_with_plain_decimals(reader.tokenize(sql))))
        while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
            tokens.pop()
        several = any(token.token_type == TokenType.SEMICOLON for token in tokens)
        if several or not tokens or tokens[0].token_type not in _FIRST_TOKENS:
            raise QueryError(_ONLY_QUERIES)
        (tree,) = reader.parser().parse(tokens, sql)
    except ParseError as error:
        near = f" near {error.errors[0]['highlight']}" if error.errors else ""
        raise QueryError(f"Syntax error{near}. {_ONLY_QUERIES}") from None
    except SqlglotError:
        raise QueryError("Syntax error: a quote or a comment is not closed.") from None
    while isinstance(tree, exp.Subquery) and tree.is_wrapper:
        tree = tree.this.pop()
    if isinstance(tree, exp.Values | exp.Subquery | exp.Pivot):
        tree = exp.select("*").from_(exp.Subquery(this=tree, alias=exp.TableAlias(this=exp.to_identifier("t"))))
    if not isinstance(tree, exp.Query):
        raise QueryError(_ONLY_QUERIES)
    return tree


def _with_plain_decimals(tokens: list[Token]) -> list[Token]:
    """Trino's `DECIMAL '1.5'` and Spark's `1.5BD` as numbers. sqlglot would make them casts that round to 2."""
    kept: list[Token] = []
    for token in tokens:
        before = [each.token_type for each in kept[-2:]]
        is_digits = token.token_type == TokenType.STRING and re.fullmatch(r"-?\d*\.\d+", token.text)
        if is_digits and before[-1:] == [TokenType.DECIMAL]:
            kept[-1] = Token(TokenType.NUMBER, token.text, token.line, token.col, token.start, token.end)
        elif token.text.upper() == "BD" and before == [TokenType.NUMBER, TokenType.DCOLON]:
            kept.pop()
        else:
            kept.append(token)
    return kept


def _marked(tokens: list[Token]) -> Iterator[Token]:
    """sqlglot's own comment after a call keeps it from swapping the function for one that it thinks is the same."""
    remaining = iter(tokens)
    for token in remaining:
        token.comments = [exp.SQLGLOT_ANONYMOUS] if token.token_type == TokenType.R_PAREN else []
        if token.token_type == TokenType.PARAMETER and token.text == "$" and (name := next(remaining, None)):
            if not re.fullmatch(r"\w+", name.text):
                raise QueryError("Syntax error near $. A variable is written $name.")
            token = Token(TokenType.VAR, f"${name.text}", token.line, token.col, token.start, name.end)
        if token.token_type != TokenType.HINT:
            yield token


def write(tree: exp.Expr, dialect: str) -> str:
    try:
        sql = tree.sql(dialect, comments=False, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError as error:
        raise QueryError(f"This query cannot be run here: {error}") from None
    if dialect in ("spark", "databricks", "hive") and "${" in sql:
        # Spark would put a setting or an environment variable in its place, even inside a string.
        if any("${" in name.name for name in tree.find_all(exp.Identifier)):
            raise QueryError("A name cannot hold ${ on Spark.")
        return sql.replace("${", r"$\u007B")
    return sql


def variable_name(node: exp.Expr) -> str | None:
    """The name of the variable, if the node is one."""
    name = node.this if isinstance(node, exp.Column) and not node.table else None
    return name.name[1:] if isinstance(name, exp.Identifier) and not name.quoted and name.name[0] == "$" else None


def function_name(node: exp.Expr) -> str:
    """In lower case. Empty for what is no function, and for an operator, which sqlglot may count as one."""
    if isinstance(node, exp.Anonymous):
        return node.name.lower()
    return node.sql_name().lower() if isinstance(node, exp.Func) and not isinstance(node, exp.Binary) else ""


def cte_of(table: exp.Table) -> exp.CTE | None:
    """The CTE that a name means where it stands. One that is defined later or elsewhere does not hide a table."""
    if table.db or not isinstance(table.this, exp.Identifier):
        return None
    path: list[exp.Expr] = [table]
    while parent := path[-1].parent:
        if isinstance(parent, exp.With):
            visible = parent.expressions[: (path[-1].index or 0) + _is_recursive_part(parent, path)]
        else:
            visible = found.expressions if (found := parent.args.get("with_")) and found is not path[-1] else []
        if named := [cte for cte in visible if cte.alias.lower() == table.name.lower()]:
            return named[-1]  # type: ignore[no-any-return]
        path.append(parent)
    return None


def _is_recursive_part(clause: exp.With, path: list[exp.Expr]) -> bool:
    """Only after the UNION of a recursive CTE does every engine take its own name to mean itself."""
    return bool(clause.recursive and path[2:] and isinstance(path[-2], exp.Union) and path[-3] is path[-2].expression)


@dataclass(frozen=True)
class Guard:
    driver: Driver
    find_table: TableFinder
    strict: bool
    """For an agent's query. Otherwise a function that we do not know may run, if it can change nothing."""

    def check(self, tree: exp.Query, results: Collection[str] = ()) -> dict[str, StoredTable | None]:
        """Refuse the query, or write its tables' full names into it. Gives what it reads, with None for a result."""
        inputs: dict[str, StoredTable | None] = {}
        for node in list(tree.walk()):
            self._check_part(node)
            if name := function_name(node):
                self._check_function(node, name)
            elif isinstance(node, exp.Table) and not isinstance(node.this, exp.Func):
                inputs |= self._resolve(node, results)
        return inputs

    def _check_part(self, node: exp.Expr) -> None:
        if isinstance(node, _STATEMENTS) or (isinstance(node, exp.CTE) and not _gives_rows(node.this)):
            raise QueryError(_ONLY_QUERIES)
        for kind, what in _FORBIDDEN_PARTS.items():
            if isinstance(node, kind):
                raise QueryError(f"{what} is not allowed in a query here.")
        if isinstance(node, exp.From | exp.Join) and not isinstance(node.this, _SOURCES):
            raise QueryError("A query can read only the connected tables.")
        # To SQLite, `x IN name` reads a table.
        if isinstance(node, exp.In) and (field := node.args.get("field")) and not variable_name(field):
            raise QueryError("IN needs a list or a query in brackets.")
        if isinstance(node, exp.DataType) and node.this == exp.DType.USERDEFINED and self.strict:
            raise QueryError(f"A cast to {node.sql()} is not allowed in a query here. Cast to text instead.")
        if isinstance(node, exp.Dot) or (isinstance(node, exp.Column) and node.table):
            name = node.name.lower()
            if name in self.driver.attribute_functions and not self._may_call(name):
                raise QueryError(f"{name} is also a function that is not allowed. If it is a column, write it bare.")

    def _check_function(self, node: exp.Expr, name: str) -> None:
        parent = node.parent
        if isinstance(parent, exp.Table | exp.Lateral) and node.arg_key == "this":
            allowed = name in ROW_SOURCES and not parent.args.get("db")
        else:
            # A schema before the name could make it anyone's function.
            is_qualified = isinstance(parent, exp.Dot) and node.arg_key == "expression"
            allowed = self._may_call(name) and not (self.strict and is_qualified)
        if not allowed or (isinstance(parent, exp.Dot) and isinstance(parent.parent, exp.Table | exp.Lateral)):
            raise QueryError(f"The function {name} is not allowed here. Use ordinary ones, on the connected tables.")

    def _may_call(self, name: str) -> bool:
        if name in ALLOWED or name in ROW_SOURCES:
            return True
        changing = self.driver.changing_functions
        return not (self.strict or changing is None or name in changing or re.fullmatch(FORBIDDEN, name))

    def _resolve(self, table: exp.Table, results: Collection[str]) -> dict[str, StoredTable | None]:
        if not table.parts or not all(isinstance(part, exp.Identifier) for part in table.parts):
            raise QueryError("A query can read only the connected tables, by their names.")
        path = tuple(part.name for part in table.parts)
        written = table.parts[-1]
        inputs: dict[str, StoredTable | None] = {}
        if cte := cte_of(table):
            target = exp.Table(this=cte.args["alias"].this.copy())
        elif result := next((name for name in results if (name.lower(),) == tuple(map(str.lower, path))), None):
            target, inputs = exp.table_(result, quoted=True), {result: None}
        else:
            name, stored = self.find_table(path)
            target, inputs = stored.reference(), {name: stored}
        # Columns may be qualified by the name as it was written.
        if not table.alias and (written.name != target.name or not (written.args["quoted"] or written.name.islower())):
            table.set("alias", exp.TableAlias(this=written.copy()))
        for part in ("this", "db", "catalog"):
            table.set(part, target.args.get(part))
        return inputs


def _gives_rows(node: exp.Expr) -> bool:
    return isinstance(node, exp.Query | exp.Values | exp.Pivot)
