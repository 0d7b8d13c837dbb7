"""A store that fails costs a warning, and never the answer."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import zeus_nb as zn
from tests.support.shop import BY_CITY, honest

pytestmark = pytest.mark.filterwarnings("ignore::zeus_nb.ZeusWarning")

FILLS_UP = """
import json, resource, signal, sys
import pandas as pd
import zeus_nb as zn

def fill(event):
    if isinstance(event, zn.ToolStarted):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
z = zn.connect({"orders": pd.DataFrame({"amount": [7]})}, model=zn.Model("m", base_url=sys.argv[1]), timeout=30)
first = z.ask("First question?", on_event=fill)
print(json.dumps([(one.text, one.warnings) for one in (first, first.ask("Second?"), z.ask("Third?"))]))
"""


def test_a_disk_that_fills_mid_turn(llm):
    llm.script(honest())
    ran = subprocess.run([sys.executable, "-B", "-c", FILLS_UP, llm.url], capture_output=True, timeout=60, check=True)
    for text, warnings in json.loads(ran.stdout):
        assert text == "It is 7."
        assert any("was not stored" in warning for warning in warnings)
    assert "First question?" in json.dumps(llm.requests[2])


@pytest.fixture
def corrupt(llm, shop, tmp_path, monkeypatch):
    """A store with a private session, whose pages after the first have been overwritten."""
    llm.script(honest(BY_CITY))
    zn.connect({"orders": shop}, model=llm.model()).ask("One?", session="s", share="schema")
    (tmp_path / "copy").mkdir()
    path = tmp_path / "copy" / "sessions.sqlite"
    with (
        closing(sqlite3.connect(tmp_path / ".home" / "sessions.sqlite")) as store,
        closing(sqlite3.connect(path)) as to,
    ):
        store.backup(to)
    whole = path.read_bytes()
    path.write_bytes(whole[:4096] + b"\xa5" * (len(whole) - 4096))
    monkeypatch.setenv("ZEUS_NB_HOME", str(path.parent))
    return zn.connect({"orders": shop}, model=llm.model())


def test_corrupt_pages(corrupt):
    answer = corrupt.ask("Two?").ask("Three?")
    assert answer.text == "It is Oslo, 1275."
    assert "was not stored" in answer.warnings[0]
    assert corrupt.sessions.latest().id == answer.session.id


def test_a_named_session_that_cannot_be_read_is_taken_as_private(corrupt, llm):
    assert corrupt.ask("Two?", session="s").ok
    assert corrupt.ask("Three?", session="s").ok
    assert "Oslo" not in json.dumps(llm.requests)


def test_a_store_that_another_process_keeps_locked(shop_client, llm, tmp_path):
    llm.script(honest())
    first = shop_client.ask("First question?")
    with closing(sqlite3.connect(tmp_path / ".home" / "sessions.sqlite", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        answer = first.ask("Second?")
    assert "was not stored" in answer.warnings[0]
    assert "First question?" in json.dumps(llm.requests[-1])
