"""Checks each thing that a question depends on, and says how to mend what is broken."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from zeus_nb.client import bridge
from zeus_nb.client.bridge import needs_the_fork
from zeus_nb.client.client import Client
from zeus_nb.client.connect import connect
from zeus_nb.core.json_values import JsonObject
from zeus_nb.core.notices import reworded
from zeus_nb.core.outputs import Shown
from zeus_nb.core.wording import counted, duration
from zeus_nb.display.frontend import kernel
from zeus_nb.errors import ZeusError
from zeus_nb.models.base import LanguageModel, ModelRequest, UserMessage
from zeus_nb.sources.base import Check

_MODEL_SECONDS = 60
# The request holds a tool because some endpoints answer plain chat and refuse tools.
_GREETING = ModelRequest(
    messages=[UserMessage("Reply with the word OK.")],
    tools=[{"type": "function", "function": {"name": "wait", "parameters": {"type": "object", "properties": {}}}}],
)
# Each package that draws in the browser, and its JupyterLab extension.
_EXTENSIONS = {
    "anywidget": "anywidget",
    "ipywidgets": "@jupyter-widgets/jupyterlab-manager",
    "plotly": "jupyterlab-plotly",
}


@dataclass(frozen=True, repr=False)
class Checkup(Shown):
    checks: tuple[Check, ...]

    @property
    def ok(self) -> bool:
        return all(check.passed for check in self.checks)

    def __repr__(self) -> str:
        return f"<Checkup: {counted(sum(not check.passed for check in self.checks), 'problem')}>"


def diagnose(client: Client | ZeusError | None) -> Checkup:
    """Without a client, it checks the Zeus server that the config names. The model is sent a greeting and no data.

    In place of a client it takes the error that kept one from being made.
    """
    if isinstance(client, ZeusError):
        return Checkup((Check("connect", False, f"The last attempt failed. {client}"), _widgets(), _event_loop()))
    return Checkup((*(_connection(client) if client else _configured_connection()), _widgets(), _event_loop()))


def _configured_connection() -> list[Check]:
    try:
        client = connect()
    except ZeusError as error:
        return [Check("config", False, str(error))]
    with client:
        return _connection(client)


def _connection(client: Client) -> list[Check]:
    async def both() -> list[Check]:
        source, model = await asyncio.gather(_source(client), _model(client.model))
        return [*source, model]

    return [replace(check, detail=reworded(check.detail)) for check in bridge.wait(both)]


async def _source(client: Client) -> list[Check]:
    try:
        return await client.source.diagnose()
    except ZeusError as error:
        return [Check("data", False, str(error))]


async def _model(model: LanguageModel | None) -> Check:
    if model is None:
        return Check("model", True, "None is set, so the built-in planner answers. Set one with %zeus model NAME.")
    began = time.monotonic()
    try:
        await asyncio.wait_for(model.complete(_GREETING, _Unwatched()), _MODEL_SECONDS)
    except ZeusError as error:
        return Check("model", False, str(error))
    except TimeoutError:
        mend = "If it is still loading, try again; otherwise check its server."
        return Check("model", False, f"{model.name} gave no reply in {_MODEL_SECONDS} seconds. {mend}")
    return Check("model", True, f"{model.name} replied in {duration(time.monotonic() - began)}")


class _Unwatched:
    def sending(self, body: JsonObject) -> None:
        pass

    def text(self, piece: str) -> None:
        pass


def _widgets() -> Check:
    if not kernel():
        return Check("widgets", True, "Not needed outside a notebook")
    from jupyter_core.paths import jupyter_path

    folders = list(map(Path, jupyter_path("labextensions")))
    missing = [
        package
        for package, extension in _EXTENSIONS.items()
        if not (find_spec(package) and any((folder / extension).is_dir() for folder in folders))
    ]
    if missing:
        mend = f"Run %pip install --force-reinstall {' '.join(missing)}, then restart JupyterLab."
        return Check("widgets", False, f"The search box or Answer.chart cannot be drawn. {mend}")
    elsewhere = "If JupyterLab runs from another environment, install them there too."
    return Check("widgets", True, f"{', '.join(_EXTENSIONS)} are installed. {elsewhere}")


def _event_loop() -> Check:
    """Both patches leave their mark on the asyncio module."""
    if not hasattr(asyncio, "_nest_patched"):
        return Check("event loop", True, "Not patched")
    if needs_the_fork() and not hasattr(asyncio, "_nest_asyncio2"):
        mend = "Replace nest_asyncio.apply() with zeus_nb.allow_asyncio_run(), and restart the kernel."
        return Check("event loop", False, f"Patched by nest_asyncio, which can stall Run All and requests here. {mend}")
    return Check("event loop", True, "Patched to allow asyncio.run, in a way that works here")
