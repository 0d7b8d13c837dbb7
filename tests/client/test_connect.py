import subprocess
import sys

import pytest

import zeus_nb as zn
from tests.support.shop import TOTAL


def test_every_exported_name_exists():
    assert all(getattr(zn, name) for name in zn.__all__)


def test_with_nothing_named_it_never_falls_back_to_the_demo():
    with pytest.raises(zn.ConfigError, match="ZEUS_URL"):
        zn.connect()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shar": "schema"}, "Did you mean share"),
        ({"share": "none"}, "rows, schema"),
        ({"replay": "no"}, "True or False"),
        ({"max_rounds": 0}, "from 1"),
        ({"hooks": print}, "Hooks"),
        ({"model": 5}, "zn.Model"),
        ({"scope": "a/b"}, "Zeus server"),
    ],
)
def test_a_wrong_option_names_the_mend(shop, options, message):
    with pytest.raises(zn.ConfigError, match=message):
        zn.connect({"orders": shop}, **options)


@pytest.mark.parametrize(
    ("question", "error"), [(" ", zn.ConfigError), (None, zn.ConfigError), ("x" * 20_001, zn.LimitError)], ids=range(3)
)
def test_a_bad_question_is_refused_and_leaves_no_session(shop_client, question, error):
    with pytest.raises(error, match="question"):
        shop_client.ask(question)
    assert shop_client.sessions.list().empty


def test_a_key_in_the_environment_picks_no_provider(shop, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "canary")
    assert zn.connect({"orders": shop}).model is None


def test_sql_binds_variables_and_reads_added_tables(shop_client, shop):
    shop_client.add({"cities": shop[["city"]].drop_duplicates()})
    query = "select count(*) as n from cities join given using (city) where amount > $least"
    assert shop_client.sql(query, {"least": 100}, tables={"given": shop}).n[0] == 3


def test_verbs_take_frames_and_hits_as_ids(shop_client):
    oslo, first = shop_client.find("orders", {"city": "Oslo"}), shop_client.find("orders", {"order_id": 1})
    assert list(shop_client.project(shop_client.set("difference", [oslo, first]), ["amount"]).amount) == [75]
    assert list(shop_client.get(shop_client.suggest("pun")).city) == ["Pune"]
    assert shop_client.find("orders", return_="count")["count"][0] == 5


def test_a_sort_key_that_names_a_column_means_that_column(shop):
    client = zn.connect({"t": shop.assign(id=[3, 10, 2, 7, 5])})
    found = client.find("t", order_by="id")
    assert list(found.id) == [2, 3, 5, 7, 10]
    assert list(client.order(found, "amount", limit=2).amount) == [48, 75]


def test_a_first_query_loads_none_of_the_heavy_libraries():
    script = f"""
import sys, pandas, zeus_nb
zeus_nb.connect({{"orders": pandas.DataFrame({{"amount": [1]}})}}).sql({TOTAL!r})
print(*{{"httpx", "plotly", "jinja2", "ipywidgets", "jsonschema", "filelock", "IPython"}} & set(sys.modules))
"""
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split() == []
    )
