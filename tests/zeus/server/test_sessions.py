"""The catalog and durable sessions, by hand and through Koten's own client."""

import asyncio
import json

import pytest
from zeus_client import SuggestOptions

from tests.support.koten import koten_client
from tests.support.model_server import ModelServer, call
from tests.support.verb_cases import books
from tests.support.zeus_server import PASSWORD, TOKEN, USERNAME
from zeus_nb.zeus.protocol.catalog import contract_hash, read_stamp
from zeus_nb.zeus.server import state
from zeus_nb.zeus.server.state import HttpRefusal


@pytest.fixture(scope="module")
def catalog(server):
    return server.http.get("/v1/ai/chat_request.json", params={"scope": "local/_default"}).json()


def create(server, catalog, **changes):
    body = {"contract_id": catalog["contract"]["id"], "contract_hash": read_stamp(catalog), "chat_request": catalog}
    return server.http.post("/v2/session", json=body | {"conversation": [{"role": "user", "content": "1"}]} | changes)


def test_the_catalog_is_stamped_and_short(server, catalog):
    assert read_stamp(catalog) == contract_hash(catalog)
    assert len(json.dumps(catalog)) < 7_000
    assert server.http.get("/v1/ai/chat_request.json", params={"scope": "beer/_default"}).status_code == 404


def test_contract_status(server, catalog):
    edited = catalog | {"verbs": catalog["verbs"][:1]}
    assert create(server, catalog).json()["contract_status"] == "match"
    assert create(server, catalog, contract_id="").json()["contract_status"] == "none"
    assert create(server, edited, contract_hash=contract_hash(edited)).json()["contract_status"] == "drift"
    refused = create(server, edited)
    assert (refused.status_code, refused.json()["payload_hash"]) == (409, contract_hash(edited))


def test_rounds_follow_one_another(server, catalog):
    path = f"/v2/session/{create(server, catalog).json()['session_id']}"

    def turn(number, chat_request=catalog, at=path):
        body = {"round": number, "chat_request": chat_request, "new_turns": [{"role": "user", "content": str(number)}]}
        return server.http.post(f"{at}/turn", json=body).status_code

    assert [turn(2), turn(2), turn(4), turn(3, {}), turn(3), turn(2, at="/v2/session/gone")] == [
        200,
        400,
        400,
        409,
        200,
        404,
    ]
    read = server.http.get(path, params={"rounds": 2}).json()
    assert (read["round"], [message["content"] for message in read["conversation"]]) == (3, ["2", "3"])


def test_the_idlest_sessions_make_room(monkeypatch):
    monkeypatch.setattr(state, "MAX_SESSIONS", 2)
    store = state.ServedSessions()
    first, second = (store.create({"chat_request": {}})["session_id"] for _ in range(2))
    store.read(first, 1)
    store.create({"chat_request": {}})
    assert store.read(first, 1)["round"] == 1
    with pytest.raises(HttpRefusal, match="no such session"):
        store.read(second, 1)


@pytest.mark.parametrize("auth", ["basic", "bearer"])
def test_kotens_client_syncs_calls_searches_and_holds_a_session(server, tmp_path, auth):
    poetry, longest = (books.genre == "poetry").sum(), books.nlargest(1, "pages").iloc[0]
    script = [
        call("find", entity_type="books", where={"genre": "poetry"}, **{"return": "count"}),
        f"There are {poetry}.",
        call("find", entity_type="books", order_by="field:pages", asc=False, limit=1),
        f"It is {longest.title}.",
    ]

    async def use(model_url):
        login = {"auth": auth, "username": USERNAME, "password": PASSWORD, "token": TOKEN}
        async with koten_client(server.url, model_url, tmp_path, bucket="local", **login) as peer:
            synced = await peer.catalog.sync()
            assert synced.synced and not synced.errors
            found = await peer.data.find({"entity_type": "authors", "where": {"country": "Chile"}})
            assert [item["name"] for item in found.body["result"]["items"]] == ["José Núñez", "Inés Araya"]
            hits = await peer.data.search("nune", options=SuggestOptions(entity_type="authors"))
            assert [hit.id for hit in hits.hits] == ["authors:JN"]
            first = await peer.agent.run_turn("How many poetry books are there?")
            second = await peer.agent.run_turn(
                "And the longest book?", session=first.session, prior_messages=first.messages[1:]
            )
            return first, second

    with ModelServer(script) as model:
        first, second = asyncio.run(use(model.url))
    assert (first.answer, second.answer) == (f"There are {poetry}.", f"It is {longest.title}.")
    assert "### authors" in model.requests[0]["messages"][0]["content"]
    seen = [message["content"] for message in model.requests[-1]["messages"] if message["role"] == "tool"]
    assert json.loads(seen[0])["result"]["total_count"] == poetry and longest.doc_key in seen[-1]
    assert first.session.session_id == second.session.session_id
    stored = server.http.get(f"/v2/session/{second.session.session_id}").json()
    assert stored["round"] == 3 and longest.doc_key in json.dumps(stored["conversation"])
