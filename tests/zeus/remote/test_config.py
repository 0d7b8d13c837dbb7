import getpass
import json
import logging
import threading

import pytest

from tests.support.model_server import Status, call
from tests.support.scripted_zeus import ScriptedZeus
from zeus_nb.errors import ConfigError, LimitError
from zeus_nb.zeus.config import ConfiguredModel, load_settings
from zeus_nb.zeus.remote.connection import ContractBinding, ZeusCredentials

URL = "https://zeus.example:8080"
README_SHAPE = {
    "_comment": "As Koten's README has it",
    "zeus": {
        "url": URL,
        "auth_mode": "basic",
        "username": "ana",
        "password": "pässword ",
        "scope_credentials": {"tea.v2/_default": {"username": "tea", "password": "canary-tea"}},
        "scope_contracts": {"beer/_default": {"contract_id": "b", "fraud": {"contract_id": "f", "contract_hash": "h"}}},
        "enable_durable_sessions": False,
    },
    "llm_provider": {"base_url": "https://llm.example/v1", "api_key": "canary-key", "models": ["first", "second"]},
    "samples": {"tea": {"bucket": "tea.v2"}, "beer": {"bucket": "beer", "scope": "_default", "collection": "brews"}},
    "default_sample": "beer",
    "default_mode": "fraud",
}
RUNTIME_SHAPE = {
    "zeus": {"base_url": URL, "auth_mode": "bearer", "token_env": "MY_TOKEN", "timeout_s": 5, "tls_verify": False},
    "target": {"bucket": "shop", "scope": "eu", "collection": "orders"},
    "llm": {"base_url": "https://llm.example/v1", "model": "m", "api_key_env": "MY_KEY"},
    "settings": {"max_rounds": 4, "ai_process_result": False, "company_context": "We sell tea.", "rules": {"a": "b"}},
    "session": {"semantic_cache": {"enabled": True}},
    "chat_requests_dir": "catalogs",
}


@pytest.fixture
def file(tmp_path):
    (tmp_path / ".config").mkdir()
    path = tmp_path / ".config" / "config.json"
    path.write_text(json.dumps(README_SHAPE))
    return path


def test_with_no_url_anywhere_it_says_how_to_connect():
    with pytest.raises(ConfigError, match="ZEUS_URL"):
        load_settings()
    with pytest.raises(ConfigError, match="scope="):
        load_settings(url=URL)


def test_the_readme_shape(file):
    settings = load_settings()
    connection = settings.connection
    assert (connection.url, str(connection.scope), connection.collection) == (URL, "beer/_default", "brews")
    assert connection.scope.credentials == ZeusCredentials("basic", "ana", "pässword ")
    assert (connection.scope.binding("fraud"), connection.scope.binding("open")) == (
        ContractBinding("f", "h"),
        ContractBinding("b"),
    )
    assert (connection.durable, settings.options) == (False, {"mode": "fraud"})
    assert settings.llm == ConfiguredModel(name="first", base_url="https://llm.example/v1", api_key="canary-key")
    assert connection.sync_scopes == (load_settings(scope="tea").connection.scope,)
    assert connection.sync_scopes[0].credentials == ZeusCredentials("basic", "tea", "canary-tea")
    assert not any(secret in repr(settings) for secret in ("canary", "pässword"))


def test_the_runtime_shape(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "token\n")
    monkeypatch.setenv("MY_KEY", "key")
    (tmp_path / "zeus.json").write_text(json.dumps(RUNTIME_SHAPE))
    settings = load_settings(config="zeus.json")
    connection = settings.connection
    assert (str(connection.scope), connection.collection, connection.timeout) == ("shop/eu", "orders", 5)
    assert connection.scope.credentials == ZeusCredentials("bearer", secret="token")
    assert (connection.verify, connection.memory, connection.catalog_folder) == (False, True, tmp_path / "catalogs")
    assert settings.llm.api_key == "key"
    expected = {"max_rounds": 4, "cheap": True, "company_context": "We sell tea.", "rules": {"a": "b"}}
    assert settings.options == expected | {"mode": "analytics"}


def test_the_files_options_and_model_reach_a_question(zeus, llm):
    settings = {"company_context": "We lend books.", "locale": "en-GB", "rules": {"kind": "Be kind."}}
    llm.script([call("find", entity_type="Author")])
    config = {"llm": {"base_url": llm.url, "model": "m"}, "settings": settings | {"ai_process_result": False}}
    assert len(zeus.connect(config=config).ask("Who are the authors?").df) == 2
    [request] = llm.requests
    assert all(text in request["messages"][0]["content"] for text in ("We lend books.", "en-GB", "Be kind."))


def test_arguments_beat_the_environment_which_beats_the_file(file, monkeypatch):
    variables = {
        "ZEUS_URL": "http://loses:1",
        "ZEUS_CLIENT_URL": "http://wins:1/",
        "ZEUS_CLIENT_AUTH_MODE": "bearer",
        "ZEUS_BEARER_TOKEN": "t",
        "ZEUS_CLIENT_MODE": "open",
        "ZEUS_CLIENT_COLLECTION": "mine",
        "ZEUS_BUCKET": "shop",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    connection = load_settings().connection
    assert (connection.url, connection.mode, connection.scope.credentials.mode) == ("http://wins:1", "open", "bearer")
    assert (str(connection.scope), connection.collection) == ("shop/_default", "mine")
    assert load_settings(mode="code", token="mine").connection.scope.credentials.secret == "mine"


def test_another_server_gets_nothing_of_the_configured_one(file, monkeypatch):
    monkeypatch.setenv("ZEUS_BEARER_TOKEN", "for-the-configured-server")
    monkeypatch.setenv("ZEUS_CLIENT_LLM_MODEL", "m")
    other = load_settings(url="https://other.example", scope="beer")
    assert (other.llm, other.connection.scope.credentials, other.connection.scope.bindings) == (
        None,
        ZeusCredentials(),
        {},
    )
    assert load_settings(url=URL.upper() + "/").llm


def test_a_stored_password_is_not_sent_for_another_user(file):
    with pytest.raises(ConfigError, match="No password for bob"):
        load_settings(username="bob")


def test_a_password_is_read_from_the_environment_or_asked_for(monkeypatch):
    with pytest.raises(ConfigError, match="Set ZEUS_PASSWORD"):
        load_settings(url=URL, scope="beer", username="ana")
    monkeypatch.setattr(getpass, "getpass", lambda prompt: f"typed at {prompt}")
    assert "ana" in load_settings(url=URL, scope="beer", username="ana").connection.scope.credentials.secret
    monkeypatch.setenv("ZEUS_PASSWORD", "set")
    assert load_settings(url=URL, scope="beer", username="ana").connection.scope.credentials.secret == "set"


def test_a_login_in_the_url_is_taken_out_of_it():
    connection = load_settings(url="https://ana:p%40ss@zeus.example:8080/v2/", scope="beer/eu/brews").connection
    assert (connection.url, connection.scope.credentials) == (URL, ZeusCredentials("basic", "ana", "p@ss"))
    assert connection.collection == "brews"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_people_save_and_type_it(file, encoding):
    clean = load_settings()
    text = json.dumps(README_SHAPE, indent=2, ensure_ascii=False).replace("false", '"False",  // for now')
    text = text.replace(URL, f" {URL}/ ").replace('"basic"', '"Basic"')
    file.write_text(f"\n/* mine */\n{text}\n\n", encoding, newline="\r\n")
    assert load_settings() == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"zeus": {\n"password": "canary" "url": 1}}', "line 2"),
        ('{"zeus": {}, "zeus": {}}', "zeus"),
        ("[]", "one JSON object"),
        ('{"zeus": "canary"}', "zeus in .* must be an object"),
        (
            '{"zeus": {"url": "http://h", "tls_verify": "canary"}, "target": {"bucket": "b"}}',
            "tls_verify.*true or false",
        ),
        ('{"zeus": {"url": "http://h", "auth_mode": "canary"}, "target": {"bucket": "b"}}', '"basic"'),
        (
            '{"zeus": {"url": "http://h", "username": "u", "password_env": "canary"}, "target": {"bucket": "b"}}',
            "names",
        ),
        ('{"zeus": {"url": "u:canary@host"}}', "must look like"),
        ('{"zeus": {"url": "http://h:9091"}}', "Hub"),
        ('{"zeus": {"url": "http://h"}, "target": {"bucket": "b"}, "profile": "production"}', "production"),
        ('{"chat_requests_dir": "C:\\Users\\ana"}', "backslash"),
    ],
)
def test_a_wrong_file_is_explained_without_quoting_it(file, text, message):
    file.write_text(text)
    with pytest.raises(ConfigError, match=message) as raised:
        load_settings()
    assert "canary" not in str(raised.value).replace(str(file), "")


@pytest.mark.parametrize("text", [" " * 300_000, "[" * 5_000])
def test_a_file_past_a_limit(file, text):
    file.write_text(text)
    with pytest.raises(LimitError):
        load_settings()


@pytest.mark.parametrize("arguments", [{"scope": "../x"}, {"scope": 5}, {"token": "a\nb"}, {"durable": "no"}])
def test_wrong_arguments(arguments):
    with pytest.raises(ConfigError):
        load_settings(**{"url": URL, "scope": "beer", **arguments})


def test_logs_are_exported_when_the_config_asks(zeus, monkeypatch):
    logger = logging.getLogger("zeus_nb")
    monkeypatch.setattr(logger, "handlers", list(logger.handlers))
    monkeypatch.setenv("OTEL_BLRP_SCHEDULE_DELAY", "10")
    arrived = threading.Event()

    def collect(request):
        if b"catalog.loaded" in request.body:
            arrived.set()
        return Status(200, b"")

    with ScriptedZeus() as collector:
        collector.fail("other", collect)
        try:
            assert zeus.connect(config={"logging": {"otel_enabled": True, "otel_endpoint": collector.url}}).schema
            assert arrived.wait(10)
        finally:
            logger.setLevel(logging.NOTSET)
    assert collector.requests[0].path == "/v1/logs"
