import asyncio
import logging
import socket
import ssl
import time

import pytest
import trustme

import zeus_nb as zn
from tests.support.model_server import Status, call, finish
from tests.support.scripted_zeus import LOGIN, PASSWORD, SCOPE, SECRETS, TOKEN, ScriptedZeus
from zeus_nb.client import bridge
from zeus_nb.errors import AuthError, ServerError


def count(z):
    return z.find("Book", return_="count")["count"][0]


def counts(z, many):
    """They start in one step of the client's own loop. From another, the last might come after the first has ended."""

    async def together():
        calls = (z.aio.find("Book", return_="count") for _ in range(many))
        return await asyncio.gather(*calls, return_exceptions=True)

    return bridge.wait(together)


def diagnosis(z):
    return {check.name: (check.passed, check.detail) for check in bridge.wait(z.source.diagnose)}


def test_one_login_serves_every_endpoint(zeus, llm):
    llm.script([call("find", entity_type="Author"), finish("There are 2 authors.")])
    z = zeus.connect(model=llm.model(), memory=True)
    z.ask("Who are the authors?")
    z.suggest("Ana")
    z.flush()
    assert {request.route for request in zeus.requests} >= {"catalog", "verb", "create", "trace", "turn", "memory"}
    [login] = zeus.seen("login")
    others = [request.headers for request in zeus.requests if request is not login]
    assert {headers["x-zeus-session"] for headers in others} == set(zeus.logins)
    assert not any("authorization" in headers for headers in others)


def test_concurrent_calls_share_one_new_login(zeus):
    z = zeus.connect()
    count(z)
    zeus.logins.clear()
    assert [df["count"][0] for df in counts(z, 12)] == [450] * 12
    assert len(zeus.seen("login")) == 2


def test_a_burst_may_use_up_several_logins():
    with ScriptedZeus(calls_a_login=5) as zeus:
        assert [df["count"][0] for df in counts(zeus.connect(), 18)] == [450] * 18
        assert len(zeus.seen("login")) == 4


@pytest.mark.parametrize("refusal", [Status(401), Status(429, {"error": "session_force_closed"})])
def test_a_refusal_that_stands_gets_one_new_login_and_one_resend(zeus, refusal):
    zeus.fail("verb", refusal)
    with pytest.raises(ServerError):
        count(zeus.connect())
    assert (len(zeus.seen("login")), len(zeus.seen("verb"))) == (2, 2)


def test_a_wrong_password_is_tried_once_however_many_wait(zeus):
    errors = counts(zeus.connect(password="not-the-password"), 6)
    assert all(isinstance(error, AuthError) and "password of reader" in str(error) for error in errors)
    assert len(zeus.seen("login")) == 1


def test_an_idle_login_is_renewed_before_it_is_refused(zeus, monkeypatch):
    z = zeus.connect()
    count(z)
    later = time.time() + 1790
    monkeypatch.setattr(time, "time", lambda: later)
    count(z)
    assert (len(zeus.seen("login")), len(zeus.seen("verb"))) == (2, 2)


def test_tokens_and_session_ids_need_no_login(zeus):
    zeus.logins["given-id"] = 0
    assert count(zeus.connect(token=TOKEN)) == count(zeus.connect(auth="session", token="given-id")) == 450
    with pytest.raises(AuthError, match="token is wrong"):
        count(zeus.connect(token="stale"))
    with pytest.raises(AuthError, match="needs a login"):
        count(zeus.connect(auth="none"))
    assert not zeus.seen("login")


@pytest.mark.parametrize(
    ("route", "fault", "message"),
    [
        ("login", Status(401, "<h1>Authorization Required</h1>"), "proxy"),
        ("login", Status(401, b"", {"Server": "nginx", "WWW-Authenticate": 'Basic realm="x"'}), "proxy"),
        ("login", Status(401, {"error": "account_locked"}), "locked"),
        ("login", Status(429), "locked"),
        ("login", Status(404, b"404 page not found"), "port"),
        ("login", Status(200, "<html>Hub</html>"), "wrong port"),
        ("login", Status(200, {"session_id": "a\r\nb"}), "no session id"),
        ("login", Status(302, b"", {"Location": "/sign-in"}), "redirects"),
        ("catalog", Status(404, {"error": "scope_not_enabled"}), "scope library/_default.*spelled"),
        ("verb", Status(403), "belongs to one scope"),
    ],
)
def test_each_cause_has_its_own_message(zeus, route, fault, message):
    zeus.fail(route, fault)
    with pytest.raises(ServerError, match=message):
        count(zeus.connect())


def test_a_port_where_nothing_listens():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with zn.connect(f"http://127.0.0.1:{ours.getsockname()[1]}", scope=SCOPE) as z:
            with pytest.raises(ServerError, match="cannot be reached"):
                count(z)
            assert diagnosis(z)["server"][0] is False


def test_retry_after_is_waited_for_or_reported(zeus):
    z, times = zeus.connect(), []
    zeus.fail("verb", lambda _: times.append(time.monotonic()) or Status(429, "Slow.", {"Retry-After": "0.2"}), times=1)
    zeus.fail("verb", lambda _: times.append(time.monotonic()), times=1)
    assert count(z) == 450
    assert times[1] - times[0] >= 0.2
    zeus.fail("verb", Status(429, "Slow.", {"Retry-After": "3600"}))
    with pytest.raises(ServerError, match="wait of 3600 s"):
        count(z)


def test_the_config_sets_how_often_to_retry(zeus):
    zeus.fail("verb", Status(503))
    with pytest.raises(ServerError):
        count(zeus.connect(config={"retry": {"max_attempts": 1, "base_delay_ms": 0}}))
    assert len(zeus.seen("verb")) == 2


def test_certificates_are_checked(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with ScriptedZeus(tls=context) as zeus:
        with pytest.raises(ServerError, match="not trusted"):
            count(zeus.connect())
        assert not zeus.requests
        assert count(zeus.connect(verify=tmp_path / "ca.pem")) == count(zeus.connect(verify=False)) == 450


def test_a_server_on_this_machine_is_not_reached_through_a_proxy(zeus, monkeypatch):
    with ScriptedZeus() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert count(zeus.connect()) == 450
        assert not proxy.requests


@pytest.mark.parametrize("status", [200, 400, 403, 500])
def test_a_server_that_echoes_credentials_does_not_show_them(zeus, caplog, status):
    caplog.set_level(logging.DEBUG, "zeus_nb")
    zeus.fail("verb", lambda request: Status(status, f"You sent {request.headers} and {PASSWORD}"))
    z = zeus.connect()
    with pytest.raises(zn.ZeusError, match="REDACTED") as raised:
        count(z)
    assert "zeus.req" in caplog.text
    assert LOGIN in str(zeus.logins)
    assert not any(secret in f"{raised.value} {caplog.text} {z!r} {z.source.connection}" for secret in SECRETS)


def test_diagnosis_stops_at_the_first_failure(zeus):
    healthy = diagnosis(zeus.connect())
    assert [passed for passed, _ in healthy.values()] == [True] * 4
    assert "1.0.0" in healthy["server"][1]
    for options in ({"password": "wrong-one"}, {"token": "stale"}):
        assert [passed for passed, _ in diagnosis(zeus.connect(**options)).values()] == [True, True, False]
    assert "spelled" in diagnosis(zeus.connect(scope="shop"))["catalog"][1]
