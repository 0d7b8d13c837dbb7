"""The notebooks, each run from top to bottom in a real kernel with no key and no model, and the Binder set-up."""

import json
import os
import re
import socket
import subprocess
import sysconfig
import tomllib
import venv
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from tests.support.kernels import plain, run_notebook

ROOT = Path(__file__).parents[1]
NAMES = ["databases", "monthly-review", "quickstart", "search-app", "trust", "your-files", "zeus-server"]


def saved(name):
    return nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def run(name, *more_cells):
    notebook = saved(name)
    notebook.cells += map(nbformat.v4.new_code_cell, more_cells)
    return code_cells(run_notebook(notebook))


def shown(cells, source):
    """What the last cell that holds `source` shows, with its columns one space apart."""
    return re.sub(" +", " ", plain([cell for cell in cells if source in cell.source][-1]))


def demo(table):
    return pd.read_parquet(ROOT / "zeus_nb/sources/files/demo" / f"{table}.parquet")


def test_the_quickstart_links_to_every_other_notebook():
    assert sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb")) == NAMES
    assert sorted([*re.findall(r"\]\(([\w-]+)\.ipynb\)", json.dumps(saved("quickstart"))), "quickstart"]) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_saved_with_its_outputs_and_no_path(name):
    assert any(cell.outputs for cell in code_cells(saved(name)))
    assert not re.search(r"/(tmp|home|root|Users|work)/|site-packages", json.dumps(saved(name)))


def test_the_monthly_review_needs_no_model():
    cells = run("monthly-review")
    by_month = demo("flights").groupby("month")
    november, december = by_month.dep_delay.mean()[[11, 12]]
    assert "dep_time" in shown(cells, "%zeus profile")
    assert f"{december:.2f}" in shown(cells, "-o monthly")
    assert f"{by_month.size().pct_change()[12]:.1%}" in shown(cells, "-o growth")
    assert f"from {november:.2f} in November 2013 to {december:.2f}" in shown(cells, "%zeus why")
    chart = next(cell for cell in cells if "--stack" in cell.source).outputs[1].data["application/vnd.plotly.v1+json"]
    assert {trace["name"] for trace in chart["data"]} == {"EWR", "JFK", "LGA"}
    assert shown(cells, "to_csv").startswith("month,")


def test_the_quickstart_answers_and_its_saved_outputs_are_what_it_shows_today():
    cells = run("quickstart")
    flights = demo("flights").merge(demo("airlines"), on="carrier")
    for name, delay in flights.groupby("name").dep_delay.mean().nlargest(5).items():
        assert f"{name} {delay:.2f}" in shown(cells, "-o worst")
    assert {"application/vnd.plotly.v1+json", "image/svg+xml"} <= set(cells[1].outputs[1].data)
    assert f"LAX {((flights.origin == 'JFK') & (flights.dest == 'LAX')).sum()}" in shown(cells, "--var airport")
    assert "could not place “happiest”" in shown(cells, "happiest")

    def untimed(cells):
        return [re.sub(r" · <?[\d.]+ m?s$", "", plain(cell).strip()) for cell in cells]

    mend = "Save them again: python -m tests.save_notebooks"
    assert untimed(cells) == untimed(code_cells(saved("quickstart"))), mend


def test_your_files_are_joined_and_read_again_when_they_change():
    cells = run("your-files")
    assert "→ shops.shop_id" in shown(cells, "%zeus schema")
    assert "Oslo (1,275.75), Pune (910.00) and Lima (388.75)" in shown(cells, "-o by_city")
    assert "There are 2 " in shown(cells, "large orders")
    assert "Pune (2,910.00), Oslo (1,275.75)" in shown(cells, "revenue by city")
    assert shown(cells, "as cities").endswith("cities\n0 3")


def test_a_readers_own_file_is_never_written_to(tmp_path):
    own = tmp_path / "orders.csv"
    own.write_text("order_id,shop_id,amount\n1,1,700\n")
    notebook = saved("your-files")
    next(cell for cell in notebook.cells if cell.source == "export = sample").source = f"export = {str(own)!r}"
    run_notebook(notebook)
    assert own.read_text() == "order_id,shop_id,amount\n1,1,700\n"


def test_the_server_is_started_asked_and_stopped_and_its_token_is_never_shown():
    *cells, secret = run("zeus-server", "print(token)")
    mountains = demo("airports").query("tzone == 'America/Denver'")
    assert all(name in shown(cells, "%zeus find") for name in mountains.nlargest(3, "alt")["name"])
    assert "John F Kennedy Intl" in shown(cells, "z.search")
    assert f"There are {len(mountains)} airports" in shown(cells, "%zeus ask")
    assert "This result is incomplete" in shown(cells, "z.find")
    assert plain(secret).strip() not in json.dumps(cells)
    port = int(re.search(r"http://127\.0\.0\.1:(\d+)", shown(cells, "Popen"))[1])
    socket.create_server(("127.0.0.1", port)).close()  # It would raise if the server still held its port.


def test_trust_shows_the_query_a_stop_a_broken_rule_and_a_conflict():
    cells = run("trust")
    assert "answer.ok=True, answer.complete=True, answer.unverified=[]" in shown(cells, "answer.ok")
    assert all(re.search(r"AVG\(\S*arr_delay", shown(cells, source)) for source in ("%zeus trace", "answer.code"))
    assert "stopped as declined" in shown(cells, "raise_for_failure")
    assert "Nothing was run" in shown(cells, "deny")
    assert "The rows break rule airliners" in shown(cells, "rules=rules")
    assert "by_words prefers search and exact_only forbids search" in shown(cells, "zn.lint")


PICK = """
import dataclasses, threading
arrived = threading.Event()
routes.observe(lambda _: arrived.set(), "value")
box._handle_custom_msg({"kind": "pick", "hit": dataclasses.asdict(z.suggest("seatle", "airports")[0])}, [])
assert arrived.wait(60)
print(routes.value)
"""


def test_the_search_app_follows_the_picked_airport_and_the_buttons():
    cells = run("search-app", PICK, "origin.value = 'LGA'\nprint(routes.value)")
    assert "Seattle Tacoma Intl" in shown(cells, "[hit.name")
    assert "application/vnd.jupyter.widget-view+json" in cells[-3].outputs[0].data
    flights = demo("flights").query("origin == 'JFK' and dest == 'SEA'").merge(demo("airlines"), on="carrier")
    for name, count in flights["name"].value_counts().items():
        assert re.search(rf"<td>{re.escape(name)}</td>\s*<td>{count}</td>", plain(cells[-2]))
    assert plain(cells[-1]) == "No flights from LGA.\n"


@pytest.mark.skipif(os.name == "nt", reason="Binder builds on Linux")
def test_binder_installs_extras_that_exist_and_opens_jupyterlab_on_the_quickstart(tmp_path):
    """The packages are borrowed from this environment, and a stand-in for pip prints what it is asked for."""
    prefix = tmp_path / "venv"
    venv.create(prefix, symlinks=True)
    packages = next(prefix.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "pip.py").write_text("import sys; print(*sys.argv[1:])")

    def output(*command):
        environment = os.environ | {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}", "JUPYTER_CONFIG_DIR": str(prefix)}
        return subprocess.check_output(command, cwd=ROOT, env=environment, text=True).strip()

    extras = re.fullmatch(r"install .*\.\[(.+)\]", output("binder/postBuild"))[1].split(",")
    offered = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {"lab", "serve"} <= set(extras) <= set(offered)
    load = "from jupyterlab.labapp import LabApp; lab = LabApp(); lab.load_config_file(); print(lab.default_url)"
    assert output("python", "-c", load) == "/lab/tree/notebooks/quickstart.ipynb"
