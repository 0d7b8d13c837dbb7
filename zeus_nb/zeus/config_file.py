"""Reads Koten's config file, with the environment laid over it, and works out the login for a scope."""

import getpass
import math
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast, get_args

from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.text import read_text
from zeus_nb.errors import ConfigError, DataError, LimitError
from zeus_nb.zeus.remote.connection import AuthMode, ZeusCredentials

MAX_CONFIG_BYTES = 200_000
_TOO_LARGE = f"over {MAX_CONFIG_BYTES // 1000} kB, too large for a config file."

_TRUTH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)

_MENDS = {
    "basic": "No password for {username}. Set {variable} in the environment, and connect again.",
    "bearer": 'auth is "bearer" but there is no token. Set {variable} in the environment, and connect again.',
    "session": 'auth is "session" but there is no session id. Set {variable} in the environment, and connect again.',
}


def config_folder() -> Path:
    return Path(environment("ZEUS_CLIENT_CONFIG_DIR") or "~/.config/zeus_client").expanduser()


def environment(*names: str | None) -> str | None:
    """The first of these variables that is not blank."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names if name)), None)


@dataclass(frozen=True, repr=False)
class ConfigSection:
    """Part of a config file. Each getter takes the first of its places that holds a value.

    A place is a dotted path, or `$NAME` for an environment variable. Errors name the place and never the value,
    which may be a secret.
    """

    values: JsonObject
    origin: str = "the config"
    path: str = ""

    def text(self, *places: str) -> str | None:
        value = self.verbatim(*places)
        return value and value.strip()

    def verbatim(self, *places: str) -> str | None:
        """Text with its outer spaces, which a password may have."""
        place, value = self._first(places)
        if isinstance(value, bool | dict | list):
            raise self._wrong(place, "text in quotes")
        return None if value is None else str(value)

    def flag(self, *places: str) -> bool | None:
        place, value = self._first(places)
        if value is not None and str(value).strip().lower() not in _TRUTH:
            raise self._wrong(place, "true or false")
        return _TRUTH.get(str(value).strip().lower())

    def number(self, *places: str, least: float = 0.001) -> float | None:
        place, value = self._first(places)
        if value is None:
            return None
        try:
            if least <= (number := float(str(value))) < math.inf:
                return number
        except ValueError:
            pass
        raise self._wrong(place, f"a number from {least:g}")

    def texts(self, *places: str) -> list[str]:
        """A list of texts. A single text counts as a list of one."""
        place, value = self._first(places)
        items = [] if value is None else value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            raise self._wrong(place, "a list of texts")
        return [text for item in items if (text := str(item).strip())]

    def section(self, *places: str) -> "ConfigSection":
        return self._inner(*self._first(places))

    def child(self, key: str) -> "ConfigSection":
        """The section under a key that may hold dots, such as a bucket's name."""
        return self._inner(key, self.values.get(key))

    def names(self) -> list[str]:
        """The keys that hold sections."""
        return [key for key, value in self.values.items() if isinstance(value, dict) and key != "_comment"]

    def raw(self, *places: str) -> object:
        return self._first(places)[1]

    def _inner(self, place: str, value: object) -> "ConfigSection":
        if value is not None and not isinstance(value, dict):
            raise self._wrong(place, "an object in braces")
        return ConfigSection(value or {}, self.origin, f"{self.path}{place}.")

    def _first(self, places: tuple[str, ...]) -> tuple[str, object]:
        for place in places:
            head, _, rest = place.partition(".")
            if place.startswith("$"):
                value: object = os.environ.get(place[1:])
            else:
                value = self.child(head).raw(rest) if rest else self.values.get(head)
            if value is not None and (not isinstance(value, str) or value.strip()):
                return place, value
        return "", None

    def _wrong(self, place: str, expected: str) -> ConfigError:
        where = f"The variable {place[1:]}" if place.startswith("$") else f"{self.path}{place} in {self.origin}"
        return ConfigError(f"{where} must be {expected}.")


def read_config(config: str | os.PathLike[str] | Mapping[str, object] | None) -> tuple[ConfigSection, Path]:
    """The settings, and the folder that their relative paths start from. Only the default file may be missing."""
    if isinstance(config, Mapping):
        return ConfigSection(dict(config)), Path.cwd()
    path = config_folder() if config is None else Path(config).expanduser()
    path = (path / "config.json" if config is None or path.is_dir() else path).absolute()
    if config is None and not path.exists():
        return ConfigSection({}), path.parent
    return ConfigSection(_parse(path), str(path)), path.parent


def _parse(path: Path) -> JsonObject:
    import json5  # People leave comments and trailing commas in a file that they type.

    try:
        text = read_text(path, str(path), MAX_CONFIG_BYTES, _TOO_LARGE)
        # JSON5 would drop the backslash from a Windows path or a password, where JSON refuses it.
        if lone := next((found for found in re.finditer(r"\\(.)", text) if found[1] not in '"\\/bfnrtu'), None):
            line = text.count("\n", 0, lone.start()) + 1
            raise DataError(f"Line {line} of {path} has a single backslash. Write it twice, or use / in a path.")
        values = json5.loads(text, allow_duplicate_keys=False) if text.strip() else {}
    except OSError as error:
        raise ConfigError(f"Cannot read the config file {path}: {error.strerror}. Check the path.") from None
    except DataError as error:
        raise ConfigError(str(error)) from None
    except RecursionError:
        raise LimitError(f"{path} is nested too deeply for a config file.") from None
    except ValueError as error:
        problem = str(error).replace("<string>:", "line ")
        raise ConfigError(f"{path} is not valid JSON: {problem}. Check the quotes and commas there.") from None
    if not isinstance(values, dict):
        raise ConfigError(f'{path} must hold one JSON object, such as {{"zeus": {{"url": "https://host:8080"}}}}.')
    return values


@dataclass(frozen=True, kw_only=True)
class LoginOptions:
    """The login options that the caller passed to `connect`."""

    auth: str | None
    username: str | None
    password: str | None = field(repr=False)
    token: str | None = field(repr=False)

    @property
    def mode(self) -> str | None:
        return self.auth or ("bearer" if self.token else "basic" if self.username or self.password else None)


def find_credentials(given: LoginOptions, zeus: ConfigSection, scope: str, *, own_environment: bool) -> ZeusCredentials:
    """The credentials as far as they are known; the secret may be empty.

    `own_environment` is false when the environment was set up for another server. Its secrets are then read only
    if the caller asks for a login.
    """
    if not own_environment and not given.mode:
        return ZeusCredentials()
    own = zeus.section("scope_credentials").child(scope)
    known = own.text("username") or zeus.text(
        "$ZEUS_CLIENT_USERNAME", "username", "$ZEUS_USERNAME", "proxy_auth.username"
    )
    username = given.username or known or ""
    guess = "basic" if username else "bearer" if zeus.text(*_places("bearer", zeus, own)) else "none"
    mode = _checked(given.mode or zeus.text("$ZEUS_CLIENT_AUTH_MODE", "auth_mode") or guess)
    if mode == "none":
        return ZeusCredentials()
    if mode != "basic":
        return ZeusCredentials(mode, secret=(given.token or zeus.text(*_places(mode, zeus, own)) or "").strip())
    if known and username != known:  # The file's passwords are another user's.
        zeus = own = ConfigSection({})
    named = own.text("password_env")
    stored = own.verbatim(f"${named}" if named else "password") or zeus.verbatim(*_places(mode, zeus, own))
    return ZeusCredentials(mode, username, given.password or stored or "")


def completed(credentials: ZeusCredentials, zeus: ConfigSection, scope: str, url: str) -> ZeusCredentials:
    """The credentials, with a missing password asked for. Raises if they cannot be used."""
    mode, username = credentials.mode, credentials.username
    if mode == "none":
        return credentials
    if mode == "basic" and not username:
        raise ConfigError("A login needs a user name. Pass username=, or set ZEUS_USERNAME.")
    secret = credentials.secret or (_ask(f"Zeus password for {username} at {url}: ") if mode == "basic" else "")
    if not secret:
        own = zeus.section("scope_credentials").child(scope)
        variable = next(place[1:] for place in _places(mode, zeus, own) if place.startswith("$"))
        # Someone may have typed the secret itself where its variable's name belongs.
        shown = variable if re.fullmatch(r"[A-Z][A-Z0-9_]*", variable) else "the variable that the config file names"
        raise ConfigError(_MENDS[mode].format(username=username, variable=shown))
    if mode != "basic" and not re.fullmatch(r"[!-~]+", secret):
        raise ConfigError("The token has a space, a line break or a letter that no token has. Copy it again.")
    return ZeusCredentials(mode, username, secret)


def _places(mode: str, zeus: ConfigSection, own: ConfigSection) -> tuple[str, ...]:
    """Where a secret may be: the variable that the file names, else the file itself or the usual variable."""
    if mode == "basic":
        named = own.text("password_env") or zeus.text("$ZEUS_CLIENT_PASSWORD_ENV", "password_env")
        return (f"${named}",) if named else ("password", "$ZEUS_PASSWORD", "proxy_auth.password")
    if named := zeus.text("$ZEUS_CLIENT_TOKEN_ENV", "token_env"):
        return (f"${named}",)
    return ("bearer_token", "$ZEUS_BEARER_TOKEN") if mode == "bearer" else ("session_id", "$ZEUS_SESSION_ID")


def _checked(mode: str) -> AuthMode:
    if mode.lower() not in get_args(AuthMode):
        raise ConfigError('auth (auth_mode in a config file) must be "none", "basic", "bearer" or "session".')
    return cast(AuthMode, mode.lower())


def _ask(prompt: str) -> str:
    """Prompt for a secret, or give "" if nobody can answer. A kernel's own `getpass` raises when unattended."""
    in_kernel = getpass.getpass.__module__ != "getpass"
    try:
        return getpass.getpass(prompt) if in_kernel or (sys.stdin and sys.stdin.isatty()) else ""
    except (EOFError, NotImplementedError):
        return ""
