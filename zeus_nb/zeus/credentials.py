"""Works out who logs in to a scope, from the call, the environment, the config file or a prompt."""

import getpass
import re
import sys
from dataclasses import dataclass, field
from typing import cast, get_args

from zeus_nb.errors import ConfigError
from zeus_nb.zeus.config_file import ConfigSection
from zeus_nb.zeus.remote.connection import AuthMode, ZeusCredentials

_MENDS = {
    "basic": "No password for {username}. Set {variable} in the environment, and connect again.",
    "bearer": 'auth is "bearer" but there is no token. Set {variable} in the environment, and connect again.',
    "session": 'auth is "session" but there is no session id. Set {variable} in the environment, and connect again.',
}


@dataclass(frozen=True, kw_only=True)
class LoginOptions:
    """What the caller passed."""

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
    """A kernel replaces `getpass` with its own, which raises when the notebook runs unattended."""
    in_kernel = getpass.getpass.__module__ != "getpass"
    try:
        return getpass.getpass(prompt) if in_kernel or (sys.stdin and sys.stdin.isatty()) else ""
    except (EOFError, NotImplementedError):
        return ""
