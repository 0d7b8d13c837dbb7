"""Databases and clusters as sources. Importing this module loads no driver, and not sqlglot either."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Any

from zeus_nb.errors import ConfigError

if TYPE_CHECKING:
    from zeus_nb.sources.databases.driver import Driver
    from zeus_nb.sources.databases.source import DatabaseSource

# Our own three, then those that go through SQLAlchemy, as does any URL that names its driver or has a login.
_SCHEMES = "postgres(ql)?|trino|sc|sqlite|duckdb|mysql|mariadb|mssql|oracle|snowflake|redshift|bigquery|databricks"
_URL = re.compile(rf"({_SCHEMES}|\w+\+\w+|jdbc:\w+)://|(?!https?:|abfss?:|wasbs?:)\w+://[^/]*@", re.IGNORECASE)
_SECRET_PARAMETER = r"[?&;][\w.-]*(?:password|passwd|pwd|token|secret|key|credential|authorization|odbc_connect)\w*="
_EXTRAS = {"adbc_driver_postgresql": "postgres", "trino": "trino", "pyspark": "spark", "sqlalchemy": "sqlalchemy"}


def is_database(value: object) -> bool:
    """Whether it is a database's URL, a SparkSession, a DuckDB connection, or an engine of SQLAlchemy's."""
    if isinstance(value, str):
        return bool(_URL.match(value.strip()))
    return _is_spark(value) or _is(value, "duckdb", "DuckDBPyConnection") or _is_sqlalchemy(value)


def split_secrets(url: str) -> tuple[str, list[str]]:
    """A URL without its password and tokens, and those as they were written."""
    secrets = []

    def remove(found: re.Match[str]) -> str:
        secrets.append(found["secret"])
        return found["kept"]

    # A password may hold an unescaped / or @, so it is taken to run to the last @.
    url = re.sub(rf"(?P<kept>(?={_SECRET_PARAMETER}).)[^=]*=(?P<secret>[^&;]*)", remove, url, flags=re.IGNORECASE)
    url = re.sub(r"(?P<kept>://[^:/?]*):(?!\d+/[^@]*[?;])(?P<secret>.*)(?=@)", remove, url, count=1, flags=re.DOTALL)
    return re.sub(r"(?<=[?&;])[&;]+", "", url).rstrip("?&;"), [secret for secret in secrets if secret]


async def open_database(value: object, *, tables: object = None, keys: object = None) -> DatabaseSource:
    """Connect to something that `is_database` accepts, and read its catalog."""
    import asyncio

    from zeus_nb.sources.databases.source import DatabaseSource

    return await DatabaseSource.open(await asyncio.to_thread(_driver, value), tables, keys)


def _driver(value: Any) -> Driver:
    try:
        return _load_driver(value.strip() if isinstance(value, str) else value)
    except ImportError as error:
        if extra := _EXTRAS.get((error.name or "").partition(".")[0]):
            mend = f'In the folder of zeus_nb, run pip install ".[{extra}]".'
            raise ConfigError(f"This database needs the extra zeus-nb[{extra}]. {mend}") from None
        raise ConfigError(f"This database's driver cannot be loaded. Install it: {error}") from None


def _load_driver(value: Any) -> Driver:
    scheme = value.partition("://")[0].lower() if isinstance(value, str) else None
    if scheme in ("postgres", "postgresql"):
        from zeus_nb.sources.databases.postgres import PostgresDriver

        return PostgresDriver(value)
    if scheme == "trino":
        from zeus_nb.sources.databases.clusters import TrinoDriver

        return TrinoDriver(value)
    if scheme == "sc" or _is_spark(value):
        from zeus_nb.sources.databases.clusters import SparkDriver

        return SparkDriver(value)
    from zeus_nb.sources.databases.connections import DuckDbDriver, SqlAlchemyDriver

    return SqlAlchemyDriver.of(value) if scheme or _is_sqlalchemy(value) else DuckDbDriver(value)


def _is_spark(value: object) -> bool:
    return any(_is(value, module, "SparkSession") for module in ("pyspark.sql", "pyspark.sql.connect.session"))


def _is_sqlalchemy(value: object) -> bool:
    return any(_is(value, "sqlalchemy", name) for name in ("Engine", "Connection"))


def _is(value: object, module: str, name: str) -> bool:
    """A value cannot be of a class whose module was never imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
