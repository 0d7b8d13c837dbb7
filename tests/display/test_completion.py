from types import SimpleNamespace

import pandas as pd
import pytest
from IPython.core.completer import IPCompleter, provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import zeus_nb as zn
from zeus_nb.notebook import completion


@pytest.fixture(scope="module")
def client():
    orders = pd.DataFrame({"id": [1], "cost": [2], "Cost Centre": ["a"]})
    with zn.connect({"orders": orders, "customers": pd.DataFrame({"id": [1], "country": ["NZ"]})}) as z:
        yield z


@pytest.fixture(scope="module")
def shell():
    return InteractiveShell(config=Config(HistoryManager={"enabled": False}))


def completed(shell, client, cell):
    """What the cell could become by pressing Tab at the caret."""
    completer = IPCompleter(shell=shell, namespace={"cost_in_python": 1}, use_jedi=False)
    for _ in range(2):
        completion.register(SimpleNamespace(Completer=completer), lambda: client)
    text = cell.replace("^", "")
    with provisionalcompleter():
        offers = completer.completions(text, cell.index("^"))
        return [text[: offer.start] + offer.text + text[offer.end :] for offer in offers]


@pytest.mark.parametrize(
    ("cell", "results"),
    [
        ("%zeus sc^", ["%zeus schema"]),
        ("%%zeus as^\nHow many?", ["%%zeus ask\nHow many?"]),
        ("x = 1\ndf = %zeus sq^", ["x = 1\ndf = %zeus sql"]),
        ("%zeus help doc^", ["%zeus help doctor"]),
        ("%zeus ask --f^", ["%zeus ask --facet", "%zeus ask --follow", "%zeus ask --fresh"]),
        ("%zeus ask -o x --no-r^", ["%zeus ask -o x --no-replay"]),
        ("%zeus ask --chart hi^", ["%zeus ask --chart hist"]),
        ("%zeus ask --share ^", ["%zeus ask --share rows", "%zeus ask --share schema"]),
        ("%zeus schema ^", ["%zeus schema orders", "%zeus schema customers"]),
        ("%zeus find customers --where c^", ["%zeus find customers --where country"]),
        ("%zeus ask How many ORD^", ["%zeus ask How many orders"]),
        (
            "%%zeus sql\nselect co^\nfrom orders",
            ["%%zeus sql\nselect cost\nfrom orders", '%%zeus sql\nselect "Cost Centre"\nfrom orders'],
        ),
        (
            "%zeus sql select c.c^ from orders o, customers c",
            ["%zeus sql select c.country from orders o, customers c"],
        ),
        ("cost_^", ["cost_in_python"]),
        ("%zeus sql --var cost_^", ["%zeus sql --var cost_in_python"]),
    ],
)
def test_tab_completes(shell, client, cell, results):
    assert completed(shell, client, cell) == results


def test_files_are_offered_beside_the_demo(shell, tmp_path):
    (tmp_path / "debts.csv").touch()
    assert {"%zeus connect demo", "%zeus connect debts.csv"} <= set(completed(shell, None, "%zeus connect de^"))


def test_with_no_usable_connection_there_are_no_names(shell):
    closed = zn.connect({"orders": pd.DataFrame({"id": [1]})})
    closed.close()
    for client in (None, closed):
        assert completed(shell, client, "%zeus schema orde^") == []
