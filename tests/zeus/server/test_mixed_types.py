"""Records of several types in one result are the same over the server as in process, whatever their fields' names."""

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.zeus_server import SCOPE, TOKEN, ZeusServer

pytestmark = pytest.mark.filterwarnings("ignore::zeus_nb.errors.ZeusWarning")

ODD_FIELDS = {
    "id and score": {"id": [11, 12, 13], "score": [7, 8, 9]},
    "the rest of the protocol's keys": {
        "source": ["web", None, "shop"],
        "missing": [True, False, True],
        "type": ["teams", "teams", "teams"],
        "entity_type": ["teams", "x", "y"],
    },
    "our own ids": {"node_id": ["p", "q", "r"], "doc_key": ["teams:B", "teams:A", "z"]},
}
READS = {
    "traverse": lambda z, ids, odd: z.traverse("subgraph", from_=["teams:A"]),
    "get": lambda z, ids, odd: z.get(ids),
    "project all": lambda z, ids, odd: z.project(ids, ["*"]),
    "project some": lambda z, ids, odd: z.project(ids, [*odd, "city"]),
    "order": lambda z, ids, odd: z.order(ids, "name"),
    "search": lambda z, ids, odd: z.call("search", {"query_text": "red"}),
}


@pytest.fixture(scope="module", params=ODD_FIELDS.values(), ids=ODD_FIELDS)
def both(request):
    data = {
        "players": pd.DataFrame({"name": ["Red Ann", "Bob", "Cy"], "team": ["A", "A", "B"]} | request.param),
        "teams": pd.DataFrame({"code": ["A", "B"], "name": ["Red Sox", "Blues"], "city": ["Oslo", "Rome"]}),
    }
    keys = {"players.team": "teams.code"}
    with (
        ZeusServer(data, keys=keys) as server,
        zn.connect(server.url, scope=SCOPE, token=TOKEN, config={}) as served,
        zn.connect(data, keys=keys) as local,
    ):
        players = server.post("find", {"entity_type": "players"}).json()["result"]["doc_keys"]
        yield served, local, ["teams:B", players[2], players[0], "teams:A"], list(request.param)


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_rows_of_two_types(both, read):
    served, local, ids, odd = both
    expected = read(local, ids, odd)
    assert {*odd, "city"} <= set(expected.columns)
    pd.testing.assert_frame_equal(read(served, ids, odd), expected, check_like=True)
