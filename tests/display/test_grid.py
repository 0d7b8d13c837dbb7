"""The kernel's half of the grid. The browser's half is in tests/browser."""

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.results import MARKUP, until
from zeus_nb.notebook.grid import grid_of

ORDERS = pd.DataFrame(
    {
        "id": [1, 2, 3, 4],
        'the "city"': ["Oslo", "Lima's 100%", None, MARKUP],
        "sales": [10.5, 2000, 30, None],
        "on": pd.to_datetime(["2023-12-31 23:00", "2024-03-01 00:00", "2024-03-31 23:30", "2024-04-01 00:00"]),
        "tags": [["a"], [], None, ["b"]],
    }
).assign(there=lambda rows: rows["on"].dt.tz_localize("Asia/Tokyo"))
CITY = 'the "city"'


@pytest.fixture(scope="module")
def client():
    with zn.connect({"orders": ORDERS, "many": pd.DataFrame({"n": range(1230), "odd": [0, 1] * 615})}) as z:
        yield z


def view(grid):
    """What the browser is sent, once the page and the count are both in."""
    until(lambda: "error" in grid._view or (grid._view["total"] is not None and "waiting" not in grid._view))
    return grid._view


@pytest.mark.parametrize(
    ("column", "typed", "ids"),
    [
        (CITY, "OSL", [1]),
        (CITY, "'s 100%", [2]),
        (CITY, "%", [2]),
        (CITY, "<img", [4]),
        (CITY, "=osl", []),
        (CITY, "=oslo", [1]),
        (CITY, "!oslo", [2, 3, 4]),
        (CITY, "empty", [3]),
        (CITY, "') or true --", []),
        ("sales", "2,000", [2]),
        ("sales", ">30", [2]),
        ("sales", "<= 30", [1, 3]),
        ("sales", "10.5..30", [1, 3]),
        ("sales", "!=30", [1, 2, 4]),
        ("sales", "!empty", [1, 2, 3]),
        ("sales", ">", [1, 2, 3, 4]),
        ("on", "2024-03", [2, 3]),
        ("on", ">2024-03", [4]),
        ("on", "2023..2024-03-01", [1, 2]),
        ("there", "2024-03", [2, 3]),
    ],
)
def test_a_filter_keeps_the_same_rows_on_the_page_and_in_the_dataframe(client, column, typed, ids):
    grid = grid_of(client, "orders")
    grid.filters = {column: typed}
    assert [int(row[0]) for row in view(grid)["rows"]] == list(grid.df["id"]) == ids
    assert view(grid)["total"] == len(ids)


@pytest.mark.parametrize(("typed", "ids"), [("oslo", [1]), ("2024-03 lima", [2]), ("10.5", [1]), ("nowhere", [])])
def test_each_word_of_a_search_must_be_in_some_column(client, typed, ids):
    grid = grid_of(client, "orders")
    grid.search = typed
    assert list(grid.df["id"]) == ids


@pytest.mark.parametrize("filters", [{"sales": "lots"}, {"sales": "nan"}, {"on": "soon"}, {"price": "1"}])
def test_a_filter_that_cannot_be_read_shows_no_rows_and_says_why(client, filters):
    grid = grid_of(client, "orders")
    grid.filters = filters
    assert list(view(grid)) == ["error"]
    with pytest.raises(zn.ConfigError, match=next(iter(filters))):
        _ = grid.df


def test_missing_values_sort_last_either_way(client):
    grid = grid_of(client, "orders")
    grid.sort = "sales"
    assert list(grid.df["id"]) == [1, 3, 2, 4]
    grid.descending = True
    assert [row[2] for row in view(grid)["rows"]] == ["2,000.0", "30.0", "10.5", "–"]


def test_every_row_is_on_one_page_though_the_sort_has_ties(client):
    grid, seen = grid_of(client, "many"), []
    grid.sort = "odd"
    view(grid)
    for page in range(25):
        grid.page = page
        seen += [int(row[0].replace(",", "")) for row in view(grid)["rows"]]
    assert seen == [*range(0, 1230, 2), *range(1, 1230, 2)]
    grid.filters = {"n": "<12"}
    assert (grid.page, view(grid)["total"]) == (0, 12)


def test_only_pages_and_counts_are_read(client, monkeypatch):
    backend, sizes = client.source.backend, []
    query = backend.query

    async def counting(*arguments):
        sizes.append(len(table := await query(*arguments)))
        return table

    monkeypatch.setattr(backend, "query", counting)
    grid = grid_of(client, "many")
    assert view(grid)["total"] == 1230
    grid.page = 1
    assert (view(grid)["rows"][0][0], sizes) == ("50", [500, 1])


def test_a_dataframe_can_be_explored_and_a_wrong_name_is_told(client):
    assert len(grid_of(client, ORDERS.head(2)).df) == 2
    with pytest.raises(zn.ConfigError, match=r"no table order\. Did you mean orders\?"):
        grid_of(client, "order")
    with pytest.raises(zn.ConfigError, match="Name a table"):
        grid_of(client, None)
