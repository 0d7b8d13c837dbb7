"""`profile` and `why` as a model's tools, from the command line, awaited, and on a Zeus server."""

import asyncio
import json

import pytest

import zeus_nb as zn
from tests.support.model_server import call
from tests.support.planted import trial
from tests.support.zeus_server import SCOPE, TOKEN, ZeusServer
from zeus_nb.cli import main

TRIAL = trial(0)
WHY = call("why", measure="sales", period="2024-03")


@pytest.fixture
def z(llm):
    with zn.connect({"orders": TRIAL.orders}, model=llm.model()) as client:
        yield client


def test_a_models_why_gives_the_rows_of_z_why_and_is_replayed(z, llm):
    llm.script([WHY, "One segment accounts for it."])
    answer, scope = z.ask("Why did sales change?"), {}
    assert list(answer.df.segment) == list(z.why("sales").df.segment)
    assert list(answer.df.loc[0, ["period", "against"]]) == ["March 2024", "February 2024"]
    assert str(answer.df.data_ends[0]).startswith("2024-03-31")
    exec(answer.code, scope)
    assert list(scope["df"].segment) == list(answer.df.segment)
    again = z.ask("Why did sales change?")
    assert (again.replayed, again.text, len(llm.requests)) == (True, answer.text, 2)


def test_a_models_profile_agrees_with_the_report(z, llm):
    llm.script([call("profile", table="orders"), "Nothing is missing."])
    columns = ["column", "missing", "distinct"]
    assert z.ask("Describe it").df[columns].to_numpy().tolist() == z.profile().df[columns].to_numpy().tolist()


def test_a_hook_that_rewrites_sql_also_governs_the_tools(z, llm):
    class Replace(zn.Hooks):
        def before_call(self, call):
            return {"query": "select count(*) as n from orders"} if call.name == "sql" else None

    llm.script([WHY, "Done."])
    assert list(z.ask("Why?", hooks=[Replace()]).df) == ["n"]


def test_a_model_is_told_how_to_mend_its_call_and_sees_no_data_under_share_schema(z, llm):
    llm.script([call("why", measure="sales", period="March"), WHY, "Done."])
    assert z.ask("Why?", share="schema").ok
    sent = json.dumps(llm.requests[-1], default=str)
    assert "Write it like 2020" in sent
    assert not any(private in sent for private in (f": {TRIAL.cause[1]}", "2024-03-31"))


def test_both_can_be_awaited(z):
    async def both():
        return await z.aio.profile(), await z.aio.why("sales")

    report, answer = asyncio.run(both())
    assert (report.rows, answer.df.value[0]) == (len(TRIAL.orders), TRIAL.cause[1])


def test_the_command_line_prints_both(capsys):
    TRIAL.orders.to_pandas().to_csv("orders.csv", index=False)
    assert main(["profile", "--data", "orders.csv"]) == 0
    assert f"orders: {len(TRIAL.orders):,} rows" in capsys.readouterr().out
    assert main(["why", "sales", "--data", "orders.csv", "--period", "2024-03"]) == 0
    assert ": ".join(TRIAL.cause) in capsys.readouterr().out
    assert main(["why", "nothing", "--data", "orders.csv"]) == 1


def test_a_zeus_server_is_refused_with_the_way_round(shop):
    with ZeusServer({"orders": shop}) as server, zn.connect(server.url, scope=SCOPE, token=TOKEN) as remote:
        for method in (remote.profile, remote.why):
            with pytest.raises(zn.ConfigError, match="Fetch the rows with a verb"):
                method("orders")
