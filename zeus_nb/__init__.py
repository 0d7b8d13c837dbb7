"""Ask your data a question in Jupyter: words, DataFrames, charts and the evidence.

Start with `connect`, or with `%load_ext zeus_nb`. Each name is imported when it is first used.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__version__ = "0.2.0"

_EXPORTS = {
    "agent.events": """ApprovalRequested Audited Event ModelReplied ModelRequested Noted Progressed QuestionAsked
        Retried RoundStarted RunFinished RunStarted TextStreamed ToolFailed ToolFinished ToolStarted Warned""",
    "agent.hooks": "Hooks Steer",
    "agent.trace": "Trace",
    "client.answer": "Answer",
    "client.client": "Client",
    "client.connect": "connect current",
    "client.bridge": "allow_asyncio_run",
    "client.run": "Run",
    "client.session": "Session",
    "sql": "Limits",
    "errors": """AuthError CallError ConfigError ContextFullError ContractError DataError DeadlineError
        IncompleteWarning LimitError ModelError NoAnswerError ProtocolError QueryError RunStoppedError RunTimeoutError
        ServerError ServiceError SessionBusyError SessionError VerbError ZeusError ZeusWarning""",
    "zeus.lint": "LintReport lint lint_policy",
    "models.base": "Usage",
    "models.model": "Model",
    "sources.base": "Hit",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'zeus_nb' has no attribute {name!r}")
    return getattr(import_module(f"zeus_nb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def load_ipython_extension(shell: InteractiveShell) -> None:
    import_module("zeus_nb.notebook.magics").register(shell)
