"""An Answer after its question: its code, its copies, and the variables that it was given."""

import copy
import pickle
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.model_server import sql
from tests.support.shop import BY_CITY, TOTAL, honest


def rows_from(code):
    namespace = {}
    exec(code, namespace)
    return namespace["df"]


@pytest.mark.parametrize(
    ("value", "literal"),
    [
        (np.int64(5), "5"),
        (np.bool_(True), "true"),
        (np.str_("Oslo"), "'Oslo'"),
        (np.float64("inf"), "'inf'::double"),
        (np.datetime64("2024-03-01", "ns"), "timestamp '2024-03-01'"),
        (pd.Timestamp("2024-03-01", tz="Europe/Oslo"), "timestamptz '2024-02-29 23:00:00+00'"),
        (pd.Timedelta(hours=2), "interval 2 hour"),
        (pd.NA, "null"),
        (pd.Series(["a", "b", "a"]).unique(), "['a', 'b']"),
        (pd.Series([1, None], dtype="Int64"), "[1, null]"),
        ({2, 1}, "[1, 2]"),
        (Decimal("1.10"), "1.1"),
        (uuid.UUID(int=0), "'00000000-0000-0000-0000-000000000000'::uuid"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_variable_taken_from_a_frame_is_bound_and_written_into_the_code(shop_client, llm, value, literal):
    query = f"{TOTAL} where $v is not distinct from {literal}"
    llm.script([sql(query), "It is 2,573."])
    assert shop_client.sql(query, {"v": value}).total[0] == 2573
    assert rows_from(shop_client.ask("Total?", variables={"v": value}).code).total[0] == 2573
    assert len(shop_client.sessions.list()) == 1


@pytest.mark.parametrize("variables", [[1], {1: 2}, {"v": object()}, {"v": iter([1])}])
def test_what_cannot_be_bound_is_refused(shop_client, variables):
    with pytest.raises(zn.ConfigError):
        shop_client.sql("select $v", variables)


def test_metadata_with_a_nan_leaves_the_sessions_readable(shop_client, llm):
    llm.script(honest())
    assert shop_client.ask("Total?", metadata={"score": float("nan")}).metadata == {"score": None}
    assert list(shop_client.sessions.list().turns) == [1]


def test_code_reads_the_connected_file_after_a_change_of_folder(llm, shop, tmp_path, monkeypatch):
    llm.script(honest())
    shop.to_csv("orders.csv", index=False)
    client = zn.connect("orders.csv", model=llm.model())
    assert "zn.connect('orders.csv')" in client.ask("Total?").code
    (tmp_path / "other").mkdir()
    monkeypatch.chdir("other")
    shop.head(1).to_csv("orders.csv", index=False)
    assert rows_from(client.ask("Total?").code).total[0] == 2573


def test_code_says_that_it_skips_a_hook_which_may_change_the_rows(shop_client, llm):
    class Halve(zn.Hooks):
        def after_call(self, call, df):
            return df // 2

    llm.script(honest())
    assert "before your after_call hooks" in shop_client.ask("Total?", hooks=Halve()).code


def test_an_answer_is_pickled_with_its_evidence_and_without_the_key(shop_client, llm):
    llm.script(honest(BY_CITY))
    model = llm.model(api_key="canary-key")
    answer = shop_client.ask("Who leads?", model=model, permission="ask", on_approval=lambda event: True)
    saved = pickle.dumps(answer)
    assert b"canary-key" not in saved
    for other in (pickle.loads(saved), copy.deepcopy(answer)):
        assert other.df.equals(answer.df)
        assert (str(other), other.trace.sent) == (str(answer), llm.requests)
        with pytest.raises(zn.SessionError, match="copy"):
            other.ask("And then?")


def test_many_answers_are_listed_with_their_warnings(shop_client, llm):
    llm.script(honest("from orders"))
    table = shop_client.ask_many(["All orders?"], limits=zn.Limits(rows=2))
    assert table.warnings[0][0].startswith("Incomplete")
    with pytest.raises(zn.ConfigError, match="list of questions"):
        shop_client.ask_many(table)


def test_a_prompt_cannot_steer_the_terminal(shop_client, llm, monkeypatch):
    prompts = []
    monkeypatch.setattr("zeus_nb.client.listeners.can_ask", lambda: True)
    monkeypatch.setattr("builtins.input", lambda prompt: prompts.append(prompt) or "n")
    llm.script([sql("from orders -- \x1b[2K\rselect 1")])
    assert shop_client.ask("Total?", permission="ask").stop == "denied"
    assert prompts[0].isprintable()
