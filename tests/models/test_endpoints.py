import asyncio
import logging
import subprocess
import sys

import pytest

from tests.models.asking import QUICK, Watcher, complete
from tests.support.model_server import ModelServer, Status
from zeus_nb.errors import ConfigError, ModelError
from zeus_nb.models.model import Model

KEY = "sk-test-0123456789abcdef"
PROVIDERS = {
    "openai": "https://api.openai.com/v1",
    "xai": "https://api.x.ai/v1",
    "anthropic": "https://api.anthropic.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "openrouter": "https://openrouter.ai/api/v1",
}


def headers_of(endpoint):
    return asyncio.run(endpoint.request_headers(endpoint.api))


@pytest.fixture
def every_key(monkeypatch):
    for provider in PROVIDERS:
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", f"key-of-{provider}\n")


@pytest.mark.parametrize(("provider", "url"), PROVIDERS.items())
def test_a_prefix_fills_in_the_url_and_its_own_key(provider, url, every_key):
    endpoint = Model(f"{provider}:maker/some:name").endpoint
    assert (endpoint.base_url, endpoint.model) == (url, "maker/some:name")
    assert endpoint.api == {"openai": "responses", "anthropic": "messages"}.get(provider, "chat")
    assert headers_of(endpoint)["authorization"] == f"Bearer key-of-{provider}"


@pytest.mark.parametrize(
    ("host", "url"),
    [("", "http://localhost:11434/v1"), ("box", "http://box:11434/v1"), ("https://box/", "https://box/v1")],
)
def test_ollama_needs_no_key_and_follows_its_host_variable(host, url, every_key, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)
    endpoint = Model("ollama:qwen3:8b").endpoint
    assert (endpoint.base_url, endpoint.model, headers_of(endpoint)) == (url, "qwen3:8b", {})


@pytest.mark.parametrize(("name", "sent"), [("openai:some", "some"), ("qwen3:8b", "qwen3:8b")])
def test_no_key_from_the_environment_goes_to_another_url(name, sent, every_key):
    with ModelServer(["Hi."]) as server:
        complete(server.model(name), conversation_id="c1")
    assert "authorization" not in server.headers[0]
    assert server.requests[0]["model"] == sent


@pytest.mark.parametrize(("name", "key"), [("openai:some", "c1"), ("some", None)])
def test_only_openai_is_told_which_prompts_share_a_cache(name, key):
    with ModelServer(["Hi."]) as server:
        complete(server.model(name), conversation_id="c1")
    assert server.requests[0].get("prompt_cache_key") == key


def test_a_missing_key_is_named_when_it_is_needed():
    endpoint = Model("xai:some").endpoint
    with pytest.raises(ConfigError, match="XAI_API_KEY"):
        headers_of(endpoint)


@pytest.mark.parametrize(
    ("name", "options", "mend"),
    [
        ("gpt-something", {}, "openai:, xai:"),
        ("openai:", {}, "openai:NAME"),
        (f"http://me:{KEY}@localhost/v1", {}, "base_url="),
        (None, {}, "strings"),
        ("m", {"base_url": "localhost:8080"}, "http://localhost:8080/v1"),
        ("m", {"base_url": f"http://me:{KEY}@localhost:port/v1"}, "not an http"),
        ("m", {"base_url": f"http://localhost/v1?api-key={KEY}"}, "api_key="),
        ("ollama:m", {"apikey": KEY}, "api_key="),
        ("ollama:m", {"extra_headers": {"api-key": KEY}}, "headers="),
        ("ollama:m", {"azure_ad_token": KEY}, "api_key="),
        ("ollama:m", {"api_key": KEY.encode()}, "a function"),
        ("ollama:m", {"headers": f"api-key: {KEY}"}, "a dict"),
        ("ollama:m", {"headers": {f"api-key: {KEY}": ""}}, "no colon"),
        ("ollama:m", {"headers": {"api-key": None}}, "a string"),
        ("ollama:m", {"api": "completions"}, "chat, responses, messages, ollama"),
        ("ollama:m", {"verify": 3}, "True, False"),
        ("ollama:m", {"retry": 3}, "RetryPolicy"),
        ("ollama:m", {"messages": []}, "Leave it out"),
        ("ollama:m", {"stop": {1, 2}}, "JSON"),
        ("ollama:m", {"timeout": "60"}, "seconds"),
        ("ollama:m", {"context_tokens": 0}, "above 0"),
    ],
)
def test_bad_settings_name_the_mend(name, options, mend, every_key):
    with pytest.raises(ConfigError, match=mend) as caught:
        Model(name, **options)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("ending", ["/", "/chat/completions", "?api-version=1"])
def test_urls_as_people_paste_them(ending):
    with ModelServer(["Hi."]) as server:
        assert complete(Model("m", base_url=f" {server.url}{ending}")).text == "Hi."


@pytest.mark.parametrize("in_url", [False, True])
def test_secrets_are_sent_and_shown_nowhere(in_url, caplog):
    caplog.set_level(logging.DEBUG)
    watcher = Watcher()
    with ModelServer(
        lambda body: Status(500, f"Bad {KEY}, {server.headers[0]['authorization']}, sk-te****cdef")
    ) as server:
        url = server.url.replace("//", f"//me:{KEY}@") if in_url else server.url
        model = Model("m", base_url=url, api_key=None if in_url else KEY, retry=QUICK)
        with pytest.raises(ModelError) as caught:
            complete(model, watcher)
    scheme, credential = server.headers[0]["authorization"].split()
    assert scheme == ("Basic" if in_url else "Bearer")
    shown = f"{model!r} {vars(model)} {caught.value} {caplog.text} {watcher.bodies} {watcher.notices}"
    assert credential not in shown
    assert "89abcdef" not in shown
    assert "cdef" not in str(caught.value)


def test_headers_are_sent_and_shown_nowhere(llm):
    watcher = Watcher()
    llm.script([Status(401, f"Bad {KEY} or team-secret-1")])
    model = llm.model(headers={"API-Key": KEY, "X-Team": lambda: "Token team-secret-1", "User-Agent": "mine"})
    with pytest.raises(ModelError, match="headers=") as caught:
        complete(model, watcher)
    sent = llm.headers[0]
    assert (sent["api-key"], sent["x-team"], sent["user-agent"]) == (KEY, "Token team-secret-1", "mine")
    shown = f"{vars(model)} {caught.value} {watcher.bodies}"
    assert KEY not in shown
    assert "team-secret" not in shown


def test_a_key_in_a_header_stands_in_for_the_providers_variable():
    assert headers_of(Model("anthropic:some", headers={"X-Api-Key": KEY}).endpoint)["x-api-key"] == KEY


def test_a_key_function_is_called_for_each_request_and_not_before(llm):
    keys = iter(["first-key", "second-key"])
    llm.script([Status(500), "Hi."])
    complete(llm.model(api_key=keys.__next__, retry=QUICK))
    assert [sent["authorization"] for sent in llm.headers] == ["Bearer first-key", "Bearer second-key"]


def test_a_key_function_may_be_async(llm):
    llm.script(["Hi."])
    complete(llm.model(api_key=lambda: asyncio.sleep(0, KEY)))
    assert llm.headers[0]["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("error", "told"),
    [(ConfigError("Set MY_KEY."), "^Set MY_KEY"), (OSError(KEY), "raised OSError"), (None, "returned no text")],
)
def test_a_key_function_that_fails_is_explained_and_nothing_is_sent(llm, error, told):
    def key():
        if error:
            raise error

    with pytest.raises(ConfigError, match=told) as caught:
        complete(llm.model(api_key=key))
    assert (KEY in str(caught.value), llm.connections) == (False, 0)


def test_a_missing_file_of_authorities_is_named_when_it_is_needed(llm):
    model = Model("m", base_url=llm.url.replace("http:", "https:"), verify="absent.pem")
    with pytest.raises(ConfigError, match=r"absent\.pem"):
        complete(model)


def test_a_key_with_a_line_break_is_refused_unsent():
    with ModelServer() as server, pytest.raises(ConfigError, match="line break"):
        complete(server.model(api_key="sk-a\nb"))
    assert not server.requests


def test_a_local_model_is_not_reached_through_a_proxy(monkeypatch):
    with ModelServer(["Direct."]) as server, ModelServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        assert complete(server.model()).text == "Direct."
    assert proxy.connections == 0


def test_making_a_model_loads_no_http_library():
    code = "import sys; from zeus_nb.models.model import Model; Model('ollama:m'); print('httpx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
