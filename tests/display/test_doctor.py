import asyncio
import json

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.model_server import ModelServer, Status
from tests.support.results import seen
from tests.support.zeus_server import SCOPE, TOKEN, ZeusServer
from zeus_nb.client import doctor
from zeus_nb.client.doctor import diagnose
from zeus_nb.display import bundle

DATA = {"orders": pd.DataFrame({"id": [1], "customer": ["Private Person"]})}


@pytest.fixture(scope="module")
def server():
    with ZeusServer(DATA) as server:
        yield server


def failures(checkup):
    return {check.name: check.detail for check in checkup.checks if not check.passed}


def test_local_data_and_a_model_pass_and_the_model_gets_no_data():
    with ModelServer(["OK"]) as model, zn.connect(DATA, model=model.model()) as z:
        checkup = diagnose(z)
    assert checkup.ok
    assert [check.name for check in checkup.checks] == ["data", "model", "widgets", "event loop"]
    assert "scripted replied in" in str(checkup)
    assert "orders" not in json.dumps(model.requests)


def test_a_model_that_refuses_the_key_is_reported_without_it():
    with ModelServer([Status(401, "Bad key canary-model-key")]) as model:
        checkup = diagnose(zn.connect(DATA, model=model.model(api_key="canary-model-key")))
    assert list(failures(checkup)) == ["model"]
    assert "1 problem to mend" in seen(bundle(checkup))
    assert "canary" not in str(bundle(checkup))


def test_with_no_connection_it_checks_the_configured_server(server, monkeypatch):
    monkeypatch.setenv("ZEUS_URL", server.url)
    monkeypatch.setenv("ZEUS_BUCKET", SCOPE.split("/")[0])
    monkeypatch.setenv("ZEUS_BEARER_TOKEN", TOKEN)
    checkup = diagnose(None)
    assert failures(checkup) == {}
    assert [check.name for check in checkup.checks][:5] == ["config", "server", "login", "catalog", "model"]
    assert TOKEN not in str(bundle(checkup))


def test_a_wrong_token_fails_the_login(server):
    with zn.connect(server.url, scope=SCOPE, token="canary-wrong") as z:
        checkup = diagnose(z)
    assert list(failures(checkup)) == ["login"]
    assert "canary" not in str(checkup)


def test_a_missing_or_broken_config_is_explained(tmp_path):
    assert "ZEUS_URL" in failures(diagnose(None))["config"]
    (tmp_path / ".config").mkdir()
    (tmp_path / ".config/config.json").write_text("{broken")
    assert "config.json" in failures(diagnose(None))["config"]


def test_a_harmful_patch_of_the_event_loop_is_found(monkeypatch):
    monkeypatch.setattr(asyncio, "_nest_patched", True, raising=False)
    monkeypatch.setattr(doctor, "needs_the_fork", lambda: True)
    assert "allow_asyncio_run" in failures(diagnose(None))["event loop"]
    monkeypatch.setattr(asyncio, "_nest_asyncio2", True, raising=False)
    assert "event loop" not in failures(diagnose(None))


def test_missing_browser_extensions_are_named(monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "kernel", lambda: True)
    assert "widgets" not in failures(diagnose(None))
    monkeypatch.setattr("jupyter_core.paths.jupyter_path", lambda folder: [tmp_path])
    assert "anywidget ipywidgets plotly" in failures(diagnose(None))["widgets"]
