"""Everything zeus_nb raises or warns. Each message names the cause and the mend.

ZeusError
    ConfigError          an option, a setting or a config file is wrong
    DataError            a file or an object cannot be read as a table
    LimitError           something is past a stated limit of size or nesting
    CallError            one call was refused or failed; another may succeed
        QueryError       ... a SQL query
        VerbError        ... a verb
    ServiceError         a service is unreachable or misbehaves
        ModelError       ... the model's endpoint
            ContextFullError
        ServerError      ... the Zeus server
            AuthError, ContractError, ProtocolError
    NoAnswerError        rows or success were asked of an Answer that has none
    SessionError
        SessionBusyError
    DeadlineError        a call or a question took longer than `timeout`
    RunTimeoutError      `run.wait(timeout)` gave up; the run goes on
    RunStoppedError      the run was stopped before it had an answer
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zeus_nb.client.run import Run


class ZeusError(Exception):
    """The root of every error that zeus_nb raises."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback, which would only bury the message."""
        return [f"{type(self).__name__}: {self}"]


class ConfigError(ZeusError, ValueError):
    """An option, a setting or a config file is wrong."""


class DataError(ZeusError):
    """A file or an object cannot be read as a table."""


class LimitError(ZeusError):
    """Something is past a stated limit of size or nesting."""


class CallError(ZeusError):
    """One call was refused or failed.

    `safe` says as much as can be said without quoting the data. It is what a model reads under `share="schema"`.
    Leave it out only if the message is made of nothing but our own words, the schema and the call's arguments.
    """

    def __init__(self, message: str, *, safe: str | None = None, request_id: str | None = None) -> None:
        super().__init__(message)
        self.safe = message if safe is None else safe
        self.request_id = request_id


class QueryError(CallError):
    """A SQL query was refused or failed."""


class VerbError(CallError):
    """A verb was refused or failed."""


class ServiceError(ZeusError):
    """A service is unreachable or misbehaves."""


class ModelError(ServiceError):
    """The model's endpoint is unreachable, refused the request or broke off its reply."""


class ContextFullError(ModelError):
    """The request is longer than the model's context."""


class ServerError(ServiceError):
    """The Zeus server is unreachable or refused the request."""


class AuthError(ServerError):
    """A database, the Zeus server or a proxy before it did not accept the credentials."""


class ContractError(ServerError):
    """The Zeus server refused the catalog's contract."""


class ProtocolError(ServerError):
    """A reply or a catalog is not what the protocol describes."""


class NoAnswerError(ZeusError):
    """Rows or success were asked of an Answer that has none."""


class SessionError(ZeusError):
    """A stored session cannot be found, opened or resumed."""


class SessionBusyError(SessionError):
    """Another run, perhaps in another process, is using the session."""


class DeadlineError(ZeusError, TimeoutError):
    """A call or a question took longer than `timeout`, and was stopped."""


class RunTimeoutError(ZeusError, TimeoutError):
    """`run.wait(timeout)` gave up. The run goes on, and `run` is its handle."""

    def __init__(self, message: str, run: Run) -> None:
        super().__init__(message)
        self.run = run


class RunStoppedError(ZeusError):
    """The run was stopped before it had an answer."""


def show_briefly(interrupt: KeyboardInterrupt, mend: str = "") -> None:
    """Have IPython show Ctrl-C in one line. It stays a KeyboardInterrupt, so a loop that catches errors still stops."""
    vars(interrupt)["_render_traceback_"] = [f"Interrupted. {mend}".strip()].copy


class ZeusWarning(UserWarning):
    """Something the reader of a result must know."""


class IncompleteWarning(ZeusWarning):
    """A result may hold only some of the rows."""
