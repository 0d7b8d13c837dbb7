"""Real database engines on loopback, each in a temporary folder, and a way to put tables into them.

    with start_postgres() as server:
        server.load("shop", {"orders": frame})
        z = server.connect("shop")

An engine that is not installed raises Absent. ZEUS_NB_TEST_TRINO and ZEUS_NB_TEST_SPARK_CONNECT may give the
host and port of a server that is already running, which saves its start.
"""

import datetime
import hashlib
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path

import httpx
import pyarrow as pa
import trustme
from sqlglot import exp

import zeus_nb as zn
from zeus_nb.sql import Limits

PASSWORD = "s3cret-Pa55"
_TYPES = {"int64": "BIGINT", "double": "DOUBLE", "bool": "BOOLEAN", "date32[day]": "DATE", "string": "TEXT"}


class Absent(Exception):
    """An engine or its driver is not installed."""


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return found


class Server:
    """`run` is the administrator's own way in, which passes no guard."""

    dialect = ""

    def load(self, schema, tables):
        self.run(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        for name, frame in tables.items():
            data = pa.table(frame)
            table = exp.table_(name, schema, quoted=True).sql(self.dialect)
            types = [self._type(field.type) for field in data.schema]
            names = [exp.to_identifier(name, quoted=True).sql(self.dialect) for name in data.column_names]
            columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, types, strict=True))
            self.run(f"DROP TABLE IF EXISTS {table}")
            self.run(f"CREATE TABLE {table} ({columns})")
            self.run(f"INSERT INTO {table} VALUES {', '.join(self._row(row, types) for row in data.to_pylist())}")

    def _row(self, row, types):
        texts = [exp.convert(value if value is None else str(value)).sql(self.dialect) for value in row.values()]
        return f"({', '.join(f'CAST({text} AS {kind})' for text, kind in zip(texts, types, strict=True))})"

    def _type(self, kind):
        if pa.types.is_decimal(kind):
            return f"DECIMAL({kind.precision}, {kind.scale})"
        name = "TIMESTAMP" if pa.types.is_timestamp(kind) else _TYPES[str(kind).removeprefix("large_")]
        return exp.DataType.build(name, dialect="duckdb").sql(self.dialect)


class Postgres(Server):
    """Its login is a superuser, with a password."""

    dialect = "postgres"

    def __init__(self, programs, folder):
        self._programs, self.folder, self.port = programs, folder, free_port()
        self.url = f"postgresql://ann:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def program(self, name, *arguments):
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        subprocess.run([self._programs / name, *arguments], check=True, capture_output=True, user=user, cwd=self.folder)

    def control(self, action):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self.program("pg_ctl", action, "-w", "-m", "fast", "-D", "data", "-l", "log", "-o", options)

    def run(self, sql):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def connect(self, schema, **options):
        return zn.connect(f"{self.url}?options=-csearch_path%3D{schema}", **options)

    def running(self):
        return self.run("SELECT query FROM pg_stat_activity WHERE state = 'active' AND query LIKE '%' || 'slow_sum%'"
                        " AND pid <> pg_backend_pid()")  # fmt: skip


class PostgresThroughSqlAlchemy(Server):
    dialect = "postgres"

    def __init__(self, server):
        self.run, self.running, self._url = server.run, server.running, server.url

    def connect(self, schema, **options):
        from sqlalchemy import create_engine

        url = self._url.replace("postgresql", "postgresql+psycopg", 1)
        return zn.connect(create_engine(url, connect_args={"options": f"-csearch_path={schema}"}), **options)


@contextmanager
def start_postgres():
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (found and find_spec("adbc_driver_postgresql") and find_spec("psycopg")):
        raise Absent("PostgreSQL is not installed. On Debian: apt-get install postgresql")
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        server = Postgres(found[-1].parent, Path(folder))
        (server.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        server.program("initdb", "data", "-Uann", "--pwfile=password", "-Ascram-sha-256", "-EUTF8", "--locale=C.UTF-8")
        server.control("start")
        try:
            yield server
        finally:
            server.control("stop")


class Trino(Server):
    """It has the catalogs `memory` and `tpch`. `secure_url` needs the password."""

    dialect = "trino"

    def __init__(self, address, secure_url=None):
        self.address, self.secure_url = address, secure_url

    def run(self, sql):
        from trino.dbapi import connect

        with connect(f"http://{self.address}", user="admin", catalog="memory") as connection:
            return [tuple(row) for row in connection.cursor().execute(sql).fetchall()]

    def connect(self, schema, **options):
        return zn.connect(f"trino://ann@{self.address}/memory/{schema}", **options)

    def running(self):
        unfinished = "state NOT IN ('FINISHED', 'FAILED') AND query LIKE '%slow_sum%' AND user = 'ann'"
        return self.run(f"SELECT query FROM system.runtime.queries WHERE {unfinished}")

    def is_up(self):
        from trino.exceptions import Error

        with suppress(httpx.HTTPError, ValueError, Error):
            started = not httpx.get(f"http://{self.address}/v1/info", trust_env=False).json()["starting"]
            return started and self.run("SELECT count(*) FROM tpch.tiny.nation")
        return False


@contextmanager
def start_trino():
    if address := os.environ.get("ZEUS_NB_TEST_TRINO"):
        yield Trino(address)
        return
    launcher = shutil.which("trino-server")
    if not (launcher and find_spec("trino")):
        raise Absent("Trino is not installed. Put conda-forge's trino-server on PATH")
    prefix, port, secure_port = Path(launcher).parent.parent, free_port(), free_port()
    with tempfile.TemporaryDirectory(prefix="trino-") as name:
        folder = Path(name)
        _configure_trino(folder, prefix / "opt/trino-server", port, secure_port)
        java = [prefix / "bin/java", "-Xmx2G", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"]
        command = [*java, "-Dconfig=config", "-cp", prefix / "opt/trino-server/lib/*", "io.trino.server.TrinoServer"]
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
        ):
            try:
                secure = f"127.0.0.1:{secure_port}/memory/shop?verify={folder / 'authority.pem'}"
                server = Trino(f"127.0.0.1:{port}", f"trino://ann@{secure}")
                wait_until(lambda: process.poll() is not None or server.is_up(), 300)
                assert process.poll() is None, (folder / "log").read_text()[-3000:]
                yield server
            finally:
                process.kill()


def _configure_trino(folder, home, port, secure_port):
    (folder / "etc/catalog").mkdir(parents=True)
    (folder / "plugin").mkdir()
    for plugin in ("memory", "tpch", "password-authenticators"):
        (folder / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
    for connector in ("memory", "tpch"):
        (folder / f"etc/catalog/{connector}.properties").write_text(f"connector.name={connector}")
    authority, digest = trustme.CA(), hashlib.pbkdf2_hmac("sha1", PASSWORD.encode(), b"salt", 1000)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "passwords").write_text(f"ann:1000:{b'salt'.hex()}:{digest.hex()}")
    (folder / "etc/password-authenticator.properties").write_text(
        "password-authenticator.name=file\nfile.password-file=passwords"
    )
    settings = {
        "coordinator": "true",
        "node.environment": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "http-server.http.port": port,
        "http-server.https.enabled": "true",
        "http-server.https.port": secure_port,
        "http-server.https.keystore.path": "server.pem",
        "http-server.authentication.type": "PASSWORD",
        "http-server.authentication.allow-insecure-over-http": "true",
        "internal-communication.shared-secret": "for-tests",
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://127.0.0.1:{port}",
        "plugin.dir": folder / "plugin",
    }
    (folder / "config").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))


class Spark(Server):
    """A classic session or a Connect one. `url` reaches the same JVM."""

    dialect = "spark"

    def __init__(self, session, url, context=None):
        self.session, self.url, self._context = session, url, context

    def run(self, sql):
        return [tuple(row) for row in self.session.sql(sql).collect()]

    def connect(self, schema, **options):
        self.run(f"USE {schema}")
        return zn.connect(self.session, **options)

    def running(self):
        if not self._context:
            raise Absent("Only a Spark that the tests started can say what it is running.")
        return self._context.statusTracker().getActiveJobsIds()

    @contextmanager
    def through_connect(self):
        with _connect_session(self.url) as session:
            yield Spark(session, self.url, self._context)


def _connect_session(url):
    from pyspark.sql.connect.session import SparkSession

    return SparkSession(url)


@contextmanager
def start_spark():
    if address := os.environ.get("ZEUS_NB_TEST_SPARK_CONNECT"):
        with _connect_session(f"sc://{address}") as session:
            yield Spark(session, f"sc://{address}")
        return
    if not (find_spec("pyspark") and find_spec("grpc") and shutil.which("java")):
        raise Absent("Spark is not installed. It needs Java 17 on PATH, and the extra [spark]")
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    with tempfile.TemporaryDirectory(prefix="spark-") as folder:
        port = free_port()
        settings = {
            "spark.master": "local[2]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": folder,
            "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": str(port),
        }
        session = SparkSession.builder.config(map=settings).getOrCreate()
        try:
            yield Spark(session, f"sc://127.0.0.1:{port}", session.sparkContext)
        finally:
            session.stop()


class DuckDb(Server):
    dialect = "duckdb"

    def __init__(self):
        import duckdb

        self.connection = duckdb.connect()

    def run(self, sql):
        return self.connection.execute(sql).fetchall()

    def connect(self, schema, **options):
        self.run(f"USE {schema}")
        return zn.connect(self.connection, **options)

    def running(self):
        return [thread for thread in threading.enumerate() if thread.name == "zeus_nb cancel"]


@contextmanager
def start_duckdb():
    server = DuckDb()
    with server.connection:
        yield server


def shop():
    """60 orders over 14 months, with nulls, ties, a zero, a mixed-case name and one that has a space."""
    count = range(60)
    days = [datetime.date(2023, 11, 27) + datetime.timedelta(7 * n + n % 5) for n in count]
    orders = {
        "order_id": [n + 1 for n in count],
        "customer_id": [None if n == 17 else n * 7 % 6 + 1 for n in count],
        "Region": [None if n % 19 == 18 else ("North", "South", "East", "West", "North")[n % 5] for n in count],
        "product": [("Kettle", "Lamp", "Desk", "Chair")[n * n % 7 % 4] for n in count],
        "Order Date": days,
        "shipped_at": [
            datetime.datetime.combine(day, datetime.time(n % 24, 30)) + datetime.timedelta(n % 4)
            for n, day in enumerate(days)
        ],
        "quantity": [None if n == 9 else n * 3 % 7 for n in count],
        "sales": pa.array(
            [None if n == 23 else Decimal(n * 3711 % 9000 + 100) / 100 for n in count], pa.decimal128(10, 2)
        ),
        "profit": [(n * 37 % 50 - 12) / 4 for n in count],
        "returned": [None if n == 4 else n % 6 == 0 for n in count],
    }
    customers = {
        "customer_id": list(range(1, 8)),
        "name": ["Ann Lee", "Bob O'Neil", "Cleo Leeds", "Dev Rao", "Eve Zoë", "Finn Berg", "Gus Idle"],
        "city": ["Oslo", "Lima", "Oslo", "Pune", None, "Lima", "Pune"],
        "age": [31, 45, 28, 45, None, 52, 39],
    }
    return {"orders": pa.table(orders), "customers": pa.table(customers)}


def agent_query(client, sql, results=None, variables=None, **limits):
    """A query as a model's or the planner's runs."""
    work = client.source.backend.query(sql, results, variables, Limits(**limits))
    return client.start(work).result()


class Sqlite(Server):
    """Each schema is a file, reached through SQLAlchemy."""

    dialect = "sqlite"

    def __init__(self, folder):
        self._folder = folder

    def load(self, schema, tables):
        from sqlalchemy import create_engine

        engine = create_engine(self._url(schema))
        for name, data in tables.items():
            frame = pa.table(data).to_pandas().convert_dtypes()
            frame.map(lambda value: float(value) if isinstance(value, Decimal) else value).convert_dtypes().to_sql(
                name, engine, index=False
            )
        engine.dispose()

    def connect(self, schema, **options):
        return zn.connect(self._url(schema), **options)

    def _url(self, schema):
        return f"sqlite:///{self._folder}/{schema}.db"


@contextmanager
def start_sqlite():
    with tempfile.TemporaryDirectory(prefix="sqlite-") as folder:
        yield Sqlite(folder)
