"""`%zeus` and `%%zeus`. Each subcommand reads its line, calls the Python API and displays the value."""

from __future__ import annotations

import re
import threading
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from IPython.core.magic import needs_local_scope, no_var_expand
from IPython.core.magic_arguments import MagicArgumentParser
from IPython.display import display

from zeus_nb.client.client import Client
from zeus_nb.client.connect import connect, current
from zeus_nb.core.wording import first_few
from zeus_nb.display import status_bundle
from zeus_nb.errors import ConfigError, NoAnswerError, SessionError, ZeusError, show_briefly
from zeus_nb.notebook import completion, syntax
from zeus_nb.notebook.arguments import data_named, model_named, variable, verb_arguments, verb_inputs, with_keys
from zeus_nb.notebook.cell import Bindings, RunningCell, names_of
from zeus_nb.notebook.commands import COMMANDS, FOLLOW_OR_SESSION, OPTION_FLAGS, VERB_COMMANDS, help_text
from zeus_nb.notebook.line import Line, check_subcommand, parse
from zeus_nb.notebook.painting import Output, follow

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from zeus_nb.client.answer import Answer
    from zeus_nb.client.run import Run
    from zeus_nb.client.session import Session

_NAMED_TABLES = 8
_READ_A_BODY = {"connect", "ask", "sql", *VERB_COMMANDS}
_PASSED_TO_FOLLOW_UPS = {"var", *(flag.option for flag in OPTION_FLAGS)}
_PLACEHOLDER = re.compile(r"\{(\w+)\}|\$(\w+)")


@dataclass(frozen=True)
class Request:
    line: Line
    body: str
    bindings: Bindings
    scope: Mapping[str, Any]
    """The variables in sight: inside a function, its own come first."""

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.line.text, self.body]))

    def check(self) -> None:
        line = self.line
        if line.problem:
            raise ConfigError(line.problem)
        if line.words and not COMMANDS[line.name].usage and line.name not in VERB_COMMANDS:
            raise ConfigError(f"%zeus {line.name} takes no {line.words[0]!r}. See %zeus help {line.name}.")
        if self.body.strip() and line.name not in _READ_A_BODY:
            raise ConfigError("This cell's body would be ignored. For a question, make the first line %%zeus ask.")

    def check_question(self) -> None:
        """Two slips that a model would be paid to answer, as if they were meant."""
        below = parse("ask " + self.body.strip().partition("\n")[0])
        if below.options and not (below.text or self.line.text):
            raise ConfigError("Flags go on the first line, after %%zeus ask.")
        found = _PLACEHOLDER.fullmatch(self.text.strip())
        if found and (name := found[1] or found[2]) in self.scope and "var" not in self.line.options:
            raise ConfigError(f"A question arrives as typed. To ask the text in {name}, use zn.current().ask({name}).")


class Magics:
    """What a kernel remembers between commands."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.cell = RunningCell()
        self._namespace = namespace
        self._client: Client | None = None
        self._chosen: dict[str, Any] = {}
        """The model that `%zeus model` chose, as an option. It outlasts a connection."""
        self._connected_names: set[str] = set()
        self._owners: dict[str, Bindings] = {}
        self._last_run: Run | None = None
        self._last_flags: dict[str, Any] = {}
        """Those of the last question that hold for its follow-ups too."""
        self._last_names: tuple[str | None, str | None] = (None, None)
        """What the last question was to bind, for when it is resumed."""

    def run(self, text: str, body: str, local: Mapping[str, Any]) -> object:
        line = parse(text)
        bindings = self._bindings(line.options.pop("out", None), line.options.pop("answer", None))
        request = Request(line, body, bindings, ChainMap(local, self._namespace))  # type: ignore[arg-type]
        inputs = {*self._connected_names, *_variable_names(line.options), *verb_inputs(line)}
        try:
            request.check()
            handler = self._verb if line.name in VERB_COMMANDS else getattr(self, f"_{line.name}")
            return handler(request)
        except _Stopped as stopped:
            bindings.clear(inputs)
            bindings.bind(bindings.answer, stopped.answer)
            raise NoAnswerError(str(stopped)) from None
        except BaseException as error:
            bindings.clear(inputs)
            if isinstance(error, KeyboardInterrupt):
                show_briefly(error, "%zeus resume carries the question on." * (line.name in ("ask", "resume")))
            raise

    def client_if_any(self) -> Client | None:
        """That of `%zeus connect`, or else the latest made in Python."""
        with suppress(ConfigError):
            return self._client or current()
        return None

    @property
    def client(self) -> Client:
        if client := self.client_if_any():
            return client
        raise ConfigError("Nothing is connected. Run %zeus connect with demo, a file, a DataFrame's name or a URL.")

    def _connect(self, request: Request) -> Client:
        words, options = request.line.words, with_keys(request.line.options)
        data, adding = data_named(words, request.scope), options.pop("add", False)
        if adding and not words:
            raise ConfigError("--add needs something to add: a file, a folder or a DataFrame's name.")
        reading = {name: options.pop(name) for name in ("keys", "dates") if name in options}
        options = _options(options, request.scope)
        if adding:
            self.client.add(data, **reading)
        if adding or isinstance(data, Client):
            client = data if isinstance(data, Client) else self.client
            client.options = client.options.updated(options)
        else:
            client = connect(data, **reading, **self._chosen | options)
        client.options = client.options.updated({"glossary": request.body.strip() or None})
        tables = list(client.source.backend.tables) or [t.name for t in client.schema.tables]
        self._connected_names = names_of(self._namespace, words) | (self._connected_names if adding else set())
        self._client, self._last_run = client, self._last_run if adding else None
        _say(f"Connected to {client.source.label}. Tables: {first_few(tables, _NAMED_TABLES) or 'none'}.")
        return self.cell.already_shown(client)

    def _model(self, request: Request) -> None:
        words, client = request.line.words, self.client_if_any()
        if len(words) > 1 or (request.line.options and not words):
            raise ConfigError("%zeus model takes one name, such as ollama:NAME. See %zeus help model.")
        if words:
            self._chosen = {"model": _model_from(words[0], request.scope, **request.line.options)}
            if client:
                client.model = self._chosen["model"]
        model = client.model if client else self._chosen.get("model")
        _say(f"Model: {model.name}." if model else "No model is set, so the built-in planner answers.")

    def _ask(self, request: Request) -> Answer | Run:
        request.check_question()
        flags = dict(request.line.options)
        background, named, following = (flags.pop(name, None) for name in ("background", "session", "follow"))
        if named and following:
            raise ConfigError(FOLLOW_OR_SESSION)
        if following and self._last_run:
            flags = self._last_flags | flags | {"var": [*_variable_names(self._last_flags), *_variable_names(flags)]}
        options = _options(flags, request.scope)
        self.client.check(request.text, options)
        session = self._last_session() if following else self.client.sessions.continuing(named)
        run = self._last_run = session.start(request.text, options, cell=self.cell.next_question())
        self._last_flags = {name: value for name, value in flags.items() if name in _PASSED_TO_FOLLOW_UPS}
        self._last_names = (request.bindings.out, request.bindings.answer)
        if not background:
            return self.cell.already_shown(_finish(run, Output(), request.bindings))
        output = Output()
        output.show(status_bundle("Working in the background."))
        request.bindings.clear(self._connected_names | set(options.get("variables", ())))
        threading.Thread(target=_finish_in_background, args=(run, output, request.bindings), daemon=True).start()
        return self.cell.already_shown(run)

    def _resume(self, request: Request) -> Answer:
        options, sessions, bindings = (
            _options(request.line.options, request.scope),
            self.client.sessions,
            request.bindings,
        )
        named = options.pop("session", None)
        earlier = self._last_run
        run = self._last_run = (sessions.open(named) if named else sessions.latest(unfinished=True)).restart(options)
        if not earlier or earlier.session.id != run.session.id:
            self._last_flags, self._last_names = {}, (None, None)
            _say(f"Resuming: {run.question}")
        out, answer = self._last_names
        return self.cell.already_shown(
            _finish(run, Output(), self._bindings(bindings.out or out, bindings.answer or answer))
        )

    def _sql(self, request: Request) -> object:
        frame = self.client.sql(request.text, **_options(request.line.options, request.scope))
        return request.bindings.bind(request.bindings.out, frame)

    def _verb(self, request: Request) -> object:
        name, client = request.line.name, self.client
        arguments = verb_arguments(request.line, request.body, request.scope)
        if name == "search" and set(arguments) <= {"entity_type", "limit"}:
            return client.typeahead(**arguments)
        return request.bindings.bind(request.bindings.out, client.call(name, arguments))

    def _schema(self, request: Request) -> object:
        schema = self.client.schema
        if unknown := [name for name in request.line.words if not schema.table(name)]:
            raise ConfigError(f"There is no table {unknown[0]}. %zeus schema shows them all.")
        chosen = tuple(filter(None, map(schema.table, request.line.words)))
        return replace(schema, tables=chosen) if chosen else schema

    def _trace(self, request: Request) -> object:
        if not self._last_run:
            raise ConfigError("There is no trace yet. Ask a question with %zeus ask first.")
        return self._last_run.trace

    def _lint(self, request: Request) -> object:
        from zeus_nb.zeus.lint import command

        parser = MagicArgumentParser(prog="%zeus lint")
        command.add_arguments(parser)
        args = parser.parse_args(request.line.words)
        args.path = request.scope.get(args.path, args.path)
        report, failed = command.evaluate(
            args, None if args.path or args.policy or args.schema else self.client.catalog
        )
        if failed:
            display(report)
            raise ConfigError("The catalog has findings that --fail-on does not allow.")
        return report

    def _sync(self, request: Request) -> object:
        return self.client.sync()

    def _sessions(self, request: Request) -> object:
        from zeus_nb.client.session import list_sessions

        match request.line.words:
            case []:
                client = self.client_if_any()
                return request.bindings.bind(
                    request.bindings.out, client.sessions.list() if client else list_sessions()
                )
            case ["delete", name]:
                self.client.sessions.delete(name)
                _say(f"Deleted the session {name}.")
                return None
        raise ConfigError("Write %zeus sessions to list them, or %zeus sessions delete NAME.")

    def _compact(self, request: Request) -> None:
        named = request.line.options.get("session")
        session = self.client.sessions.open(named) if named else self._last_session()
        before = session.context()
        _say(f"The conversation went from about {before.tokens:,} tokens to {session.compact().tokens:,}.")

    def _doctor(self, request: Request) -> object:
        from zeus_nb.client.doctor import diagnose

        return diagnose(self.client_if_any())

    def _help(self, request: Request) -> None:
        print(help_text(*map(check_subcommand, request.line.words[:1])))

    def _last_session(self) -> Session:
        if self._last_run and self._last_run.session.client is self.client:
            with suppress(SessionError):  # It has been deleted.
                return self.client.sessions.open(self._last_run.session.id)
        return self.client.sessions.latest()

    def _bindings(self, out: str | None, answer: str | None) -> Bindings:
        return Bindings(self._namespace, self._owners, out, answer)


def _options(flags: Mapping[str, Any], scope: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: value for name, value in flags.items() if name != "var"}
    if names := _variable_names(flags):
        options["variables"] = {name: variable(name, scope) for name in names}
    if "model" in options:
        options["model"] = _model_from(options["model"], scope)
    return options


def _variable_names(flags: Mapping[str, Any]) -> list[str]:
    return [name for written in flags.get("var", ()) for name in written.split(",")]


def _model_from(name: str, scope: Mapping[str, Any], **endpoint: Any) -> Any:
    held = scope.get(name)
    return held if hasattr(type(held), "complete") and not endpoint else model_named(name, **endpoint)


class _Stopped(NoAnswerError):
    def __init__(self, answer: Answer) -> None:
        super().__init__(f"The question stopped as {answer.stop}.")
        self.answer = answer


def _finish(run: Run, output: Output, bindings: Bindings) -> Answer:
    answer = bindings.bind(bindings.answer, follow(run, output))
    if not answer.ok:
        raise _Stopped(answer)
    if bindings.out:
        bindings.bind(bindings.out, answer.df)
    return answer


def _finish_in_background(run: Run, output: Output, bindings: Bindings) -> None:
    try:
        _finish(run, output, bindings)
    except _Stopped:
        pass  # Its card says why.
    except Exception as error:  # noqa: BLE001 - a hook's error has no caller here, so the cell shows it
        output.show(status_bundle("No answer.", [str(error) if isinstance(error, ZeusError) else repr(error)]))


def _say(message: str) -> None:
    display(status_bundle(message), raw=True)


def register(shell: InteractiveShell) -> None:
    if getattr(shell.find_line_magic("zeus"), "__module__", None) == __name__:
        return  # %reload_ext keeps the connection, the model and the last question.
    magics = Magics(shell.user_ns)

    @no_var_expand
    @needs_local_scope
    def zeus(line: str, cell: str = "", local_ns: Mapping[str, Any] | None = None) -> object:
        return magics.run(line, cell, local_ns or {})

    zeus.__doc__ = help_text()
    shell.register_magic_function(zeus, "line_cell", "zeus")
    shell.events.register("pre_run_cell", magics.cell.begin)
    shell.events.register("post_run_cell", magics.cell.end)
    syntax.install(shell.input_transformer_manager)
    completion.register(shell, magics.client_if_any)
