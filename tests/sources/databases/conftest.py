"""Each engine starts once, in the process that has its tests, and holds the same small shop."""

import os
from contextlib import ExitStack

import pytest

from tests.support import databases

ENGINES = ["duckdb", "postgres", "sqlalchemy", "trino", "spark", "spark_connect"]
_GROUPS = {"sqlalchemy": "postgres", "spark_connect": "spark"}


def pytest_generate_tests(metafunc):
    """A test that takes `server` runs on every engine, or on those that its `engines` mark names."""
    if "server" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("engines")
        names = mark.args if mark else ENGINES
        marks = {name: [pytest.mark.xdist_group(_GROUPS.get(name, name)), pytest.mark.timeout(600)] for name in names}
        metafunc.parametrize("server", [pytest.param(name, marks=marks[name]) for name in names], indirect=True)


def pytest_configure(config):
    config.addinivalue_line("markers", "engines(*names): the database engines that a test runs on")


@pytest.fixture(scope="session")
def start():
    """Gives an engine by its name, which it starts on first use."""
    servers = {}

    def server(name):
        if name == "sqlalchemy":
            return databases.PostgresThroughSqlAlchemy(server("postgres"))
        if name not in servers:
            starting = (
                server("spark").through_connect if name == "spark_connect" else getattr(databases, f"start_{name}")
            )
            servers[name] = stack.enter_context(starting())
            if name != "spark_connect":
                servers[name].load("shop", databases.shop())
                servers[name].load("private", {"salaries": {"amount": [90_000]}})
        return servers[name]

    with ExitStack() as stack:
        yield server


@pytest.fixture
def server(request, start):
    try:
        return start(request.param)
    except databases.Absent as absent:
        (pytest.fail if os.environ.get("ZEUS_NB_REQUIRE_ENGINES") == "1" else pytest.skip)(str(absent))


@pytest.fixture(scope="session")
def clients():
    opened = {}
    yield opened
    for client in opened.values():
        client.close()


@pytest.fixture
def z(request, server, clients):
    """The shop. Tests share a connection, as reading a cluster's catalog and samples takes seconds."""
    name = request.node.callspec.params["server"]
    if name not in clients:
        clients[name] = server.connect("shop", replay=False)
    return clients[name]
