"""Credentials, limits and the start of the server."""

import os
import re
import subprocess
import sys
from base64 import b64encode

import httpx
import pytest

from tests.support.zeus_server import PASSWORD, TOKEN, USERNAME, verb_path
from zeus_nb.errors import ConfigError
from zeus_nb.server import serve
from zeus_nb.zeus.protocol.verbs import VERBS
from zeus_nb.zeus.server.app import MAX_VERB_BYTES
from zeus_nb.zeus.server.state import IDLE_SECONDS, LIFE_SECONDS, AccessControl, HttpRefusal

LOGIN = "/v1/local/_default/auth/session"
GETS = ["/version", "/v1/ai/chat_request.json", "/v1/ai/bootstrap/scope/local/_default", "/v2/session/x", "/", "/docs"]
POSTS = [*map(verb_path, VERBS), "/v2/session", "/v2/session/trace", "/v2/session/x/turn", "/v2/other/scope/describe"]


def basic(username, password):
    return {"authorization": "Basic " + b64encode(f"{username}:{password}".encode()).decode()}


@pytest.fixture(scope="module")
def stranger(server):
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        yield client


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Authorization": "Bearer wrong"},
        {"Authorization": "Bearer"},
        {"Authorization": "Bearer é".encode()},
        {"X-Zeus-Session": TOKEN},
        basic(USERNAME, PASSWORD),
    ],
)
def test_without_a_credential_every_route_gives_the_same_refusal(stranger, headers):
    responses = [stranger.get(path, headers=headers) for path in GETS]
    responses += [stranger.post(path, headers=headers, json={"entity_type": "books"}) for path in POSTS]
    assert {(response.status_code, response.text) for response in responses} == {(401, responses[0].text)}
    assert all(response.headers["X-Zeus-Req-Id"] for response in responses)


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_health_checks_are_open_and_say_nothing_more(stranger, path):
    assert stranger.get(path).json() == {"status": "ok"}


def test_a_login_opens_the_routes(stranger):
    login = stranger.post(LOGIN, headers=basic(USERNAME, PASSWORD)).json()
    response = stranger.post(verb_path("describe"), headers={"X-Zeus-Session": login["session_id"]})
    assert (response.status_code, login["expires_in"]) == (200, IDLE_SECONDS)


def test_a_failed_login_does_not_say_which_part_was_wrong(stranger):
    attempts = [(LOGIN, basic(USERNAME, "no")), (LOGIN, basic("no", PASSWORD)), (LOGIN, {"Authorization": "Basic !a"})]
    attempts.append(("/v1/other/scope/auth/session", {}))
    responses = [stranger.post(path, headers=headers) for path, headers in attempts]
    assert {(response.status_code, response.text) for response in responses} == {(401, responses[0].text)}


@pytest.mark.parametrize(("username", "password"), [("", ""), ("me", ""), ("", "secret")])
def test_login_is_off_unless_both_parts_are_set(username, password):
    with pytest.raises(HttpRefusal):
        AccessControl(TOKEN, username, password).log_in(basic(username, password))


def test_a_login_ends_when_idle_and_when_old():
    now = [0]
    access = AccessControl(TOKEN, "me", "secret", clock=lambda: now[0])
    idle, busy = ({"x-zeus-session": access.log_in(basic("me", "secret"))["session_id"]} for _ in range(2))
    for now[0] in range(0, LIFE_SECONDS + 1, IDLE_SECONDS):
        access.admit(busy)
    for headers in (idle, busy):
        with pytest.raises(HttpRefusal):
            access.admit(headers)
        now[0] += 1


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"{", 400, "not JSON"),
        (b"\xff\xfe{", 400, "not JSON"),
        (b"[1]", 400, "JSON object"),
        (b"[" * 50_000 + b"]" * 50_000, 400, "nested"),
        (b'{"entity_type": "books", "limit": 1e999}', 400, "infinite"),
        (b'{"entity_type": "\\ud800"}', 400, "entity_type"),
        (b" " * (MAX_VERB_BYTES + 1), 413, "1 MB"),
        (iter([b" " * MAX_VERB_BYTES, b" "]), 413, "1 MB"),
    ],
    ids=["cut", "bytes", "list", "deep", "infinite", "surrogate", "large", "large in chunks"],
)
def test_bodies(server, body, status, words):
    response = server.http.post(verb_path("find"), content=body)
    assert (response.status_code, words in response.text) == (status, True)


@pytest.mark.parametrize("path", ["/v2/local/_default/_default/sql", "/v2/find", "/v2/beer/_default/_default/find"])
def test_there_is_no_sql_and_no_other_scope(server, path):
    assert server.http.post(path, json={"query": "select 1", "entity_type": "books"}).status_code == 404


def test_a_port_in_use_is_a_clear_error(server):
    with pytest.raises(ConfigError, match="Choose another host or port"):
        serve(server.source, port=int(server.url.rpartition(":")[2]))


@pytest.mark.parametrize("token", ["", TOKEN])
def test_serve_prints_only_a_token_that_it_made(tmp_path, token):
    (tmp_path / "pets.csv").write_text("name,legs\nRex,4\n")
    command = [sys.executable, "-c", "from zeus_nb.server import serve; serve('pets.csv', port=0)"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"ZEUS_BEARER_TOKEN": token}
    ) as child:
        try:
            greeting = "".join(child.stdout.readline() for _ in range(5))
            assert "local/_default" in greeting and TOKEN not in greeting
            url = re.search(r"http://127\.0\.0\.1:\d+", greeting)[0]
            headers = {"Authorization": f"Bearer {token or re.search(r'Token: (.+)', greeting)[1]}"}
            reply = httpx.post(url + verb_path("find"), json={"entity_type": "pets"}, headers=headers, timeout=30)
            assert reply.json()["result"]["items"][0]["name"] == "Rex"
        finally:
            child.terminate()
