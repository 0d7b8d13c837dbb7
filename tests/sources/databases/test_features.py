"""What works on files works on a database: a model, replay, sessions, the magics, the widgets and the notebook."""

import datetime
import re
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from IPython.core.completer import provisionalcompleter

import zeus_nb as zn
from tests.notebook.conftest import shell  # noqa: F401
from tests.support.databases import PASSWORD, shop, wait_until
from tests.support.kernels import plain, run_notebook
from tests.support.model_server import sql
from zeus_nb.cli import main


def test_a_model_is_told_the_dialect_and_builds_on_its_results(server, z, llm):
    day = z.source.backend.column_sql(z.schema.table("orders").columns[4].name)
    first = sql(f"SELECT product, count({day}) AS n FROM orders GROUP BY product")
    llm.script([first, sql("SELECT max(n) AS most FROM r1"), "The most is 26."])
    answer = z.ask("How many orders has the commonest product?", model=llm.model())
    system = llm.requests[0]["messages"][0]["content"]
    assert f"{z.source.backend.engine_name} SQL" in system and f"{day} DATE" in system
    assert (answer.ok, answer.df.most[0], answer.unverified) == (True, 26, [])
    exec(answer.code, scope := {})
    assert scope["df"].equals(answer.df) and answer.code.count("z.sql(") == 1


@pytest.mark.engines("duckdb", "postgres", "trino", "spark")
def test_a_recorded_plan_runs_again_on_todays_rows_and_a_session_goes_on(server, llm):
    server.load("replayed", {"visits": {"city": ["Oslo", "Oslo", "Lima"]}})
    llm.script([sql("SELECT city, count(*) AS n FROM visits GROUP BY city"), "Here they are."])
    with server.connect("replayed", model=llm.model()) as z:
        z.ask("Visits by city?", session="visits")
        z.ask("Visits by city?")
    server.run("INSERT INTO replayed.visits VALUES ('Oslo')")
    asked = len(llm.requests)
    with server.connect("replayed", model=llm.model()) as z:
        assert z.ask("Visits by city?").df.n.tolist() == [1, 3] and len(llm.requests) == asked
        llm.script([sql("SELECT sum(n) AS n FROM r1"), "There are 4."])
        assert z.ask("And in all?", session="visits").df.n[0] == 4


@pytest.mark.engines("postgres", "trino")
def test_the_planner_relies_on_no_figure_of_a_sample_that_has_aged(server):
    server.load("aging", {"visits": {"city": ["Oslo", "Lima", "Lima"], "seen": [datetime.date(2023, 3, 1)] * 3}})
    with server.connect("aging") as z:
        assert z.ask("how many visits in the latest month").df.iloc[0, -1] == 3
        server.run("INSERT INTO aging.visits VALUES " + ", ".join(["(NULL, DATE '2024-05-01')"] * 4))
        assert z.ask("how many visits in the latest month").df.iloc[0, -1] == 4
        assert z.ask("which city has the most visits").df.city.tolist() == ["Lima"]
        assert "put it in quotes" in z.ask("how many visits in Pune").text


def test_the_grid_sorts_filters_and_pages_in_the_engine(z):
    grid, day = z.explore("orders"), z.schema.table("orders").columns[4].name
    grid.sort, grid.descending, grid.page = "sales", True, 1
    wait_until(lambda: grid._view.get("start") == 50 and not grid._view.get("waiting"))
    assert (len(grid._view["rows"]), grid._view["total"]) == (10, 60)
    grid.search, grid.filters = "north", {day: "2024-01..2024-03", "sales": ">20", "returned": "false"}
    orders = shop()["orders"].to_pandas(date_as_object=False)
    passing = orders[orders["Order Date"].between("2024-01-01", "2024-03-31") & (orders.Region == "North")]
    passing = passing[(passing.sales > 20) & passing.returned.eq(False)].sort_values("sales", ascending=False)
    assert grid.df.order_id.tolist() == passing.order_id.tolist() != []


def test_a_picked_suggestion_gives_its_record(z):
    box = z.typeahead("customers")
    box._handle({"kind": "pick", "hit": vars(z.suggest("neil")[0])})
    wait_until(lambda: box.record is not None)
    assert box.record.values.tolist() == [[2, "Bob O'Neil", "Lima", 45]]


@pytest.mark.engines("postgres")
def test_a_magic_takes_a_variable_but_no_typed_password(server, shell):  # noqa: F811
    with pytest.raises(zn.ConfigError, match="would be saved in the notebook") as error:
        shell.run(f"%zeus connect {server.url}")
    assert PASSWORD not in str(error.value)
    shell.user_ns["url"] = server.url
    shell.run("%zeus connect url --table shop.*")
    assert shell.run("%zeus sql SELECT count(*) AS n FROM shop.orders").n[0] == 60
    with provisionalcompleter():
        assert "shop.customers" in [one.text for one in shell.Completer.completions("%zeus schema sh", 15)]
    zn.current().close()


@pytest.mark.engines("postgres")
def test_the_command_line_connects_with_the_password_in_the_environment(server, monkeypatch, capsys):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    url = server.url.replace(f":{PASSWORD}", "")
    assert main(["ask", "--data", url, "--table", "shop.*", "how many customers"]) == 0
    assert "7" in capsys.readouterr().out


def test_the_notebook_runs_with_no_server_and_writes_no_database(tmp_path):
    notebook = run_notebook(nbformat.read(Path(__file__).parents[3] / "notebooks/databases.ipynb", as_version=4))
    shown = re.sub(" +", " ", "\n".join(plain(cell) for cell in notebook.cells if cell.cell_type == "code"))
    amounts = pd.Series(range(300_000)) % 40 + 5
    assert f"Lima {amounts[1::3].sum():,}" in shown
    assert "Harbour 100000" in shown and "Only one read-only query" in shown
    assert {path.name for path in tmp_path.iterdir() if not path.name.startswith(".")} == set()
