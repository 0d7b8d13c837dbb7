import os

import pytest

import zeus_nb as zn
from tests.support.model_server import ModelServer
from tests.support.shop import orders


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test gets its own working folder and stores, and none of the developer's keys or settings."""
    for name in list(os.environ):
        ours = name.startswith(("ZEUS_", "COUCHBASE_")) and not name.startswith(("ZEUS_NB_REQUIRE", "ZEUS_NB_TEST"))
        if ours or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ZEUS_NB_HOME", str(tmp_path / ".home"))
    monkeypatch.setenv("ZEUS_CLIENT_CONFIG_DIR", str(tmp_path / ".config"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def llm():
    """A scripted model server, with nothing in its script yet."""
    with ModelServer() as server:
        yield server


@pytest.fixture
def shop():
    return orders()


@pytest.fixture
def shop_client(llm, shop):
    with zn.connect({"orders": shop}, model=llm.model()) as client:
        yield client
