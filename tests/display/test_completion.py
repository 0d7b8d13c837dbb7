from types import SimpleNamespace

import pandas as pd
import pytest
from IPython.core.completer import IPCompleter, provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import zeus_nb as zn
from zeus_nb.notebook import completion
from zeus_nb.notebook.line import parse


@pytest.fixture(scope="module")
def client():
    orders = pd.DataFrame({"id": [1], "cost": [2], "Cost Centre": ["a"], "Unit Price": [1], "paid": [1]})
    with zn.connect({"orders": orders, "customers": pd.DataFrame({"id": [1], "country": ["NZ"]})}) as z:
        yield z


@pytest.fixture(scope="module")
def shell():
    return InteractiveShell(config=Config(HistoryManager={"enabled": False}))


def completed(shell, client, cell):
    """What the cell could become by pressing Tab at the caret."""
    completer = IPCompleter(shell=shell, namespace={"cost_in_python": 1}, use_jedi=False)
    for _ in range(2):
        completion.register(SimpleNamespace(Completer=completer, user_ns={"debtors": 1}), lambda: client)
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
        ("%zeus ask --chart=b^", ["%zeus ask --chart=bar", "%zeus ask --chart=box"]),
        ("%zeus ask total Unit P^", ["%zeus ask total Unit Price"]),
        ("%%zeus sql\nselect Unit P^", ['%%zeus sql\nselect "Unit Price"']),
        ('%zeus sql select "Cost C^', ['%zeus sql select "Cost Centre"']),
        ('%zeus sql select o."Un^" from orders o', ['%zeus sql select o."Unit Price" from orders o']),
        ("%zeus sql --x Un^", ['%zeus sql --x "Unit Price"']),
        ('%zeus sql --x "Unit P^', ['%zeus sql --x "Unit Price"']),
        ("%zeus sql --y cost,pa^", ["%zeus sql --y cost,paid"]),
        ("%zeus explore cu^", ["%zeus explore customers"]),
        ("cost_^", ["cost_in_python"]),
        ("%zeus sql --var cost_^", ["%zeus sql --var cost_in_python"]),
    ],
)
def test_tab_completes(shell, client, cell, results):
    assert completed(shell, client, cell) == results


def test_files_are_offered_beside_the_demo(shell, tmp_path):
    (tmp_path / "debts.csv").touch()
    offered = [cell.removeprefix("%zeus connect ") for cell in completed(shell, None, "%zeus connect de^")]
    assert offered == ["demo", "debts.csv", "debtors"]


@pytest.mark.parametrize("typed", ["my/Ord", '"my/Order L', "'my/Order L"])
def test_a_file_with_a_space_is_completed_as_the_magic_reads_it(shell, tmp_path, typed):
    (tmp_path / "my").mkdir()
    (tmp_path / "my" / "Order Lines.csv").touch()
    (cell,) = completed(shell, None, f"%zeus connect {typed}^")
    assert parse(cell.removeprefix("%zeus ")).words == ["my/Order Lines.csv"]


def test_with_no_usable_connection_there_are_no_names(shell):
    closed = zn.connect({"orders": pd.DataFrame({"id": [1]})})
    closed.close()
    for client in (None, closed):
        assert completed(shell, client, "%zeus schema orde^") == []
