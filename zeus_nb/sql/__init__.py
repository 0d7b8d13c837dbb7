"""The locked-down DuckDB: guarded SQL, its limits, and results as DataFrames."""

from zeus_nb.sql.database import Relation, Workspace, shared_database
from zeus_nb.sql.frames import to_pandas
from zeus_nb.sql.query import Engine, Limits
from zeus_nb.sql.quoting import quote_name, quote_text, readable_name

__all__ = [
    "Engine",
    "Limits",
    "Relation",
    "Workspace",
    "quote_name",
    "quote_text",
    "readable_name",
    "shared_database",
    "to_pandas",
]
