import pytest

from tests.support.scripted_zeus import ScriptedZeus
from zeus_nb.retry import RetryPolicy
from zeus_nb.zeus.remote import api


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(api, "RETRIES", RetryPolicy(base_delay=0.001, budget=1))


@pytest.fixture
def zeus():
    with ScriptedZeus() as server:
        yield server
