"""The settings for a Zeus server: the caller's arguments, then the environment, then Koten's config file."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from zeus_nb.core.http import ParsedUrl, parse_url
from zeus_nb.core.json_values import without_nulls
from zeus_nb.core.logs import Telemetry
from zeus_nb.errors import ConfigError
from zeus_nb.retry import RetryPolicy
from zeus_nb.sources.base import DEFAULT_MODE
from zeus_nb.zeus.config_file import (
    ConfigSection,
    LoginOptions,
    completed,
    config_folder,
    environment,
    find_credentials,
    read_config,
)
from zeus_nb.zeus.protocol.catalog import PLACEHOLDER
from zeus_nb.zeus.remote.connection import ANY_MODE, ContractBinding, CouchbaseService, ZeusConnection, ZeusScope

_NO_SERVER = (
    'Nothing to connect to. Give a file, a folder or DataFrames, or "demo" for sample data. For a Zeus server, give '
    'its URL, such as https://host:8080, and scope="beer/_default", or set ZEUS_URL and ZEUS_BUCKET.'
)
_NO_SCOPE = 'Which scope? Pass scope="bucket/scope", such as "beer/_default", or set ZEUS_BUCKET.'
_BAD_URL = "The server's URL must look like https://host:8080, with nothing after a ? or #."
_DURABLE = ("$ZEUS_CLIENT_DURABLE_SESSIONS", "settings.durable_sessions", "zeus.enable_durable_sessions")
_SESSION_SETTINGS = ("locale", "language", "timezone", "channel", "market", "deployment_id", "ruleset_id")
_OTHER_PORTS = {8091: "Couchbase's console", 9091: "the Zeus Hub", 9999: "a Couchbase service"}
_XAI_URL, _XAI_MODEL = "https://api.x.ai/v1", "grok-4-1-non-reasoning"


@dataclass(frozen=True, kw_only=True)
class ConfiguredModel:
    """The model that a config file names for its own Zeus."""

    name: str
    base_url: str | None
    api_key: str | None = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class ZeusSettings:
    """All that the arguments, the environment and the config file say about a connection."""

    connection: ZeusConnection
    llm: ConfiguredModel | None
    options: Mapping[str, object]
    """The options of `connect` that the config implies."""


def load_settings(
    *,
    url: str | None = None,
    scope: str | None = None,
    collection: str | None = None,
    username: str | None = None,
    password: str | None = None,
    token: str | None = None,
    auth: str | None = None,
    config: str | os.PathLike[str] | Mapping[str, object] | None = None,
    mode: str | None = None,
    base_id: str | None = None,
    durable: bool | None = None,
    memory: bool | None = None,
    verify: bool | str | os.PathLike[str] | None = None,
    couchbase: Mapping[str, str] | None = None,
) -> ZeusSettings:
    """Work out the settings. It may prompt for a password, so call it on the user's own thread."""
    _check_kinds(str, "text", url=url, scope=scope, collection=collection, mode=mode, base_id=base_id, auth=auth)
    _check_kinds(str, "text", username=username, password=password, token=token)
    _check_kinds(bool, "True or False", durable=durable, memory=memory)
    _check_kinds((bool, str, os.PathLike), "True, False or a path", verify=verify)
    _check_kinds((str, os.PathLike, Mapping), "a path or a dict", config=config)
    _check_kinds(Mapping, "a dict with url, username and password", couchbase=couchbase)
    file, folder = read_config(config)
    url, at_home, own_environment = _choose_server(url, file, file_is_named=config is not None)
    server = _zeus_url(url)
    address = server.base
    file = file if at_home else ConfigSection({})
    given = LoginOptions(
        auth=auth, username=username or server.username, password=password or server.password, token=token
    )
    name, own_collection = _target(scope, file)
    target, zeus = _scope(name, file, given, own_environment), file.section("zeus")
    connection = ZeusConnection(
        url=address,
        scope=target,
        collection=collection or own_collection,
        catalog_folder=_catalog_folder(file, folder),
        mode=mode or file.text("$ZEUS_CLIENT_MODE", "settings.mode", "default_mode") or DEFAULT_MODE,
        base_id=base_id,
        durable=_first(durable, file.flag(*_DURABLE), True),
        memory=_first(memory, _memory(file), False),
        verify=_verification(verify, file, own_environment),
        timeout=file.number("$ZEUS_CLIENT_TIMEOUT_S", "zeus.timeout_s") or ZeusConnection.timeout,
        retries=_retries(file.section("retry")),
        force_trace=bool(file.flag("$ZEUS_CLIENT_FORCE_TRACE", "settings.force_trace")),
        rewind=bool(file.flag("$ZEUS_REWIND", "$ZEUS_CLIENT_REWIND", "debug.rewind")),
        ip_address=file.text("$ZEUS_CLIENT_IP", "client.ip_address"),
        sync_scopes=tuple(
            _scope(other, file, given, own_environment) for other in _synced_scopes(file) if other != name
        ),
        sync_modes=tuple(each for each in file.texts("chat_requests_sync.modes") if each != "auto"),
        couchbase=_couchbase(couchbase, address) if own_environment or couchbase is not None else None,
        telemetry=_telemetry(file),
    )
    _check_profile(connection, file)
    llm, options = _llm(file) if at_home else None, _options(file) | {"mode": connection.mode}
    target = replace(target, credentials=completed(target.credentials, zeus, name, address))
    return ZeusSettings(connection=replace(connection, scope=target), llm=llm, options=options)


def _choose_server(url: str | None, file: ConfigSection, *, file_is_named: bool) -> tuple[str, bool, bool]:
    """The URL to use, whether the config file applies to it, and whether the environment's secrets do.

    A config file describes one server. Its logins, contracts and model are never applied to another, unless the
    caller names both the file and the URL.
    """
    homes = list(filter(None, [file.text("$ZEUS_CLIENT_URL", "$ZEUS_URL"), file.text("zeus.url", "zeus.base_url")]))
    if not url and not homes:
        raise ConfigError(_NO_SERVER)
    at_home = not url or file_is_named or any(_is_same(_zeus_url(url).base, home) for home in homes)
    return url or homes[0], at_home, at_home or not homes


def _check_kinds(kinds: type | tuple[type, ...], wanted: str, **arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None and not isinstance(value, kinds):
            raise ConfigError(f"{name} must be {wanted}, not a {type(value).__name__}.")


def _first(*choices: bool | None) -> bool:
    return next(choice for choice in choices if choice is not None)


def _parse_url(url: str) -> ParsedUrl:
    """A server's URL, less any /v1 or /v2 at its end."""
    parsed = parse_url(url, _BAD_URL)
    if parsed.query:
        raise ConfigError(_BAD_URL)
    return replace(parsed, base=re.sub(r"(?<!/)/v[12]$", "", parsed.base))


def _is_same(address: str, url: str) -> bool:
    try:
        return _parse_url(url).base == address
    except ConfigError:  # A wrong URL in the config need not stop a caller who gave another.
        return False


def _zeus_url(url: str) -> ParsedUrl:
    parsed = _parse_url(url)
    if (port := urlsplit(parsed.base).port) in _OTHER_PORTS:
        raise ConfigError(f"Port {port} is {_OTHER_PORTS[port]}, not the Zeus API. Use the API's port, usually 8080.")
    return parsed


def _target(scope: str | None, file: ConfigSection) -> tuple[str, str]:
    """`bucket/scope`, and the collection. `scope` may also be the name of one of the file's samples."""
    samples = file.section("samples")
    if scope is None:
        default = file.text("default_sample") or next(iter(samples.names()), "")
        if default not in ("", *samples.names()) and samples.values:
            raise ConfigError(f"default_sample in {file.origin} must be one of: {', '.join(samples.names())}.")
        place = file.section("target") if file.raw("target") else samples.child(default)
        bucket = place.text("$ZEUS_CLIENT_BUCKET", "$ZEUS_BUCKET", "bucket")
        name = place.text("$ZEUS_CLIENT_SCOPE", "$ZEUS_SCOPE", "scope") or "_default"
        if not bucket and "/" not in name:
            raise ConfigError(_NO_SCOPE)
        scope = name if "/" in name else f"{bucket}/{name}"
    elif scope in samples.names():
        scope = _scope_of(samples.child(scope)) + "/" + (samples.child(scope).text("collection") or "")
    parts = [part.strip() for part in scope.strip().strip("/").split("/")]
    if len(parts) > 3 or not all(part.strip(".") and part.isprintable() and "\\" not in part for part in parts):
        raise ConfigError(f'{scope!r} is not a scope. Write it as "bucket/scope", such as "beer/_default".')
    name = "/".join([*parts, "_default"][:2])
    places = [file.section("target"), samples.child(file.text("default_sample") or ""), *_sections(samples)]
    place = next((place for place in places if _scope_of(place) == name), ConfigSection({}))
    return name, parts[2] if parts[2:] else place.text("$ZEUS_CLIENT_COLLECTION", "collection") or "_default"


def _sections(parent: ConfigSection) -> list[ConfigSection]:
    return [parent.child(name) for name in parent.names()]


def _scope_of(place: ConfigSection) -> str:
    return f"{place.text('bucket') or ''}/{place.text('scope') or '_default'}"


def _scope(name: str, file: ConfigSection, given: LoginOptions, own_environment: bool) -> ZeusScope:
    contracts = file.section("scope_contracts", "zeus.scope_contracts").child(name)
    by_mode = {mode: contracts.child(mode) for mode in contracts.names()}
    bindings = {}
    for mode, place in [(ANY_MODE, file.section("zeus")), (ANY_MODE, contracts), *by_mode.items()]:
        binding = ContractBinding(place.text("contract_id") or "", place.text("contract_hash") or "")
        if binding != ContractBinding() and PLACEHOLDER not in binding.contract_id + binding.contract_hash:
            bindings[mode] = binding
    bucket, scope = name.split("/")
    credentials = find_credentials(given, file.section("zeus"), name, own_environment=own_environment)
    return ZeusScope(bucket=bucket, name=scope, credentials=credentials, bindings=bindings)


def _synced_scopes(file: ConfigSection) -> list[str]:
    names = file.texts("chat_requests_sync.scopes")
    if names == ["from_contracts"]:
        names = file.section("scope_contracts", "zeus.scope_contracts").names()
    elif names in ([], ["from_samples"]):
        names = [_scope_of(sample) for sample in _sections(file.section("samples")) if sample.text("bucket")]
    return list(dict.fromkeys(_target(name, file)[0] for name in names))


def _retries(retry: ConfigSection) -> RetryPolicy | None:
    """The file's retry policy, if it has one. Koten's `max_attempts` counts the tries after the first."""
    if not retry.values:
        return None
    usual = {"max_attempts": RetryPolicy.retries, "base_delay_ms": 200, "max_delay_ms": 5_000}
    tries, first, longest = (
        default if (given := retry.number(name, least=0)) is None else given for name, default in usual.items()
    )
    jitter = retry.flag("jitter") is not False
    return RetryPolicy(retries=min(int(tries), 100), base_delay=first / 1000, max_delay=longest / 1000, jitter=jitter)


def _catalog_folder(file: ConfigSection, base: Path) -> Path:
    if named := environment("ZEUS_CLIENT_CHAT_REQUESTS_DIR", "ZEUS_CHAT_REQUESTS_DIR"):
        return Path(named).expanduser().absolute()
    named = file.text("chat_requests_dir")
    return (base / Path(named).expanduser() if named else config_folder() / "chat_requests").absolute()


def _memory(file: ConfigSection) -> bool | None:
    nested = isinstance(file.raw("session.semantic_cache"), dict)
    return file.flag("$ZEUS_CLIENT_SEMANTIC_CACHE", "session.semantic_cache" + (".enabled" if nested else ""))


def _verification(
    verify: bool | str | os.PathLike[str] | None, file: ConfigSection, own_environment: bool
) -> bool | Path:
    if verify is None or isinstance(verify, bool):
        return _first(
            verify, file.flag("$ZEUS_CLIENT_TLS_VERIFY", "zeus.tls_verify") if own_environment else None, True
        )
    if not (path := Path(verify).expanduser()).is_file():
        raise ConfigError(f"verify must be True, False or the path of a certificate file, and {path} is not a file.")
    return path.absolute()


def _couchbase(settings: Mapping[str, str] | None, zeus_url: str) -> CouchbaseService | None:
    given = ConfigSection(dict(settings or {}), "couchbase=")
    url = given.text("$COUCHBASE_QUERY_URL", "query_url", "url")
    if not url and settings is None:
        return None
    zeus = urlsplit(zeus_url)
    beside_zeus = re.sub(r"(:\d+)?$", ":18093" if zeus.scheme == "https" else ":8093", zeus.netloc, count=1)
    service = _parse_url(url or f"{zeus.scheme}://{beside_zeus}")
    return CouchbaseService(
        url=service.base.removesuffix("/query/service"),
        username=given.text("$COUCHBASE_USERNAME", "username") or service.username,
        password=given.verbatim("$COUCHBASE_PASSWORD", "password") or service.password,
    )


def _telemetry(file: ConfigSection) -> Telemetry | None:
    if not file.flag("$ZEUS_CLIENT_OTEL_ENABLED", "logging.otel_enabled"):
        return None
    return Telemetry(
        endpoint=file.text("$ZEUS_CLIENT_OTEL_ENDPOINT", "logging.otel_endpoint"),
        service_name=file.text("$ZEUS_CLIENT_SERVICE_NAME", "logging.service_name") or Telemetry.service_name,
    )


def _profile(file: ConfigSection) -> str:
    return (file.text("$ZEUS_CLIENT_PROFILE", "profile") or "development").lower()


def _check_profile(connection: ZeusConnection, file: ConfigSection) -> None:
    if _profile(file) == "production" and (connection.scope.credentials.mode == "none" or not connection.verify):
        raise ConfigError("The production profile needs a login and TLS checks. Set auth_mode, and tls_verify to true.")


def _llm(file: ConfigSection) -> ConfiguredModel | None:
    name = file.text("$ZEUS_CLIENT_LLM_MODEL", "llm.model") or next(iter(file.texts("llm_provider.models")), None)
    base_url = file.text("$ZEUS_CLIENT_LLM_BASE_URL", "llm.base_url", "llm_provider.base_url")
    provider = file.text("$ZEUS_CLIENT_LLM_PROVIDER", "llm.provider")
    if not base_url and (provider or "xai") == "xai" and (name or provider or file.raw("llm")):
        base_url = _XAI_URL
    at_xai = (base_url or "").rstrip("/") == _XAI_URL
    name = name or (_XAI_MODEL if at_xai else None)
    if not name:
        return None
    variable = file.text("$ZEUS_CLIENT_LLM_API_KEY_ENV", "llm.api_key_env")
    usual = ("llm_provider.api_key", "$LLM_API_KEY", *(["$XAI_API_KEY"] if at_xai else []))
    key = environment(variable) if variable else file.text(*usual)
    return ConfiguredModel(name=name if base_url else f"{provider}:{name}", base_url=base_url, api_key=key)


def _options(file: ConfigSection) -> dict[str, object]:
    explains = file.flag("$ZEUS_CLIENT_AI_PROCESS_RESULT", "settings.ai_process_result")
    explains = {"production": False, "ci": False, "hub": True}.get(_profile(file), explains)
    rounds = file.number("$ZEUS_CLIENT_MAX_ROUNDS", "settings.max_rounds", least=1)
    options = {
        "max_rounds": rounds and int(rounds),
        "cheap": None if explains is None else not explains,
        "company_context": file.text("settings.company_context"),
        **{name: file.raw(f"settings.{name}") or None for name in ("rules", "tenant_rules", "output_request")},
        "session_settings": {name: text for name in _SESSION_SETTINGS if (text := file.text(f"settings.{name}"))}
        or None,
        "output_schema": file.raw("settings.output_schema") or None,
    }
    return without_nulls(options)
