"""`%zeus` and `%%zeus`. Each subcommand reads its line, calls the Python API and displays the value."""

from __future__ import annotations

import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from IPython.core.magic import no_var_expand
from IPython.core.magic_arguments import MagicArgumentParser
from IPython.display import display

from zeus_nb.client.client import Client
from zeus_nb.client.connect import connect, current
from zeus_nb.display import status_bundle
from zeus_nb.errors import ConfigError, NoAnswerError, RunStoppedError, SessionError, ZeusError
from zeus_nb.notebook import completion, syntax
from zeus_nb.notebook.arguments import data_named, model_named, variable, verb_arguments, with_keys
from zeus_nb.notebook.cell import Bindings, RunningCell, names_of
from zeus_nb.notebook.commands import COMMANDS, VERB_COMMANDS, help_text
from zeus_nb.notebook.line import Line, check_subcommand, parse
from zeus_nb.notebook.painting import Output, follow

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from zeus_nb.client.answer import Answer
    from zeus_nb.client.run import Run
    from zeus_nb.client.session import Session

_NAMED_TABLES = 8


@dataclass(frozen=True)
class Request:
    line: Line
    body: str
    bindings: Bindings

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [self.line.text, self.body]))


class Magics:
    """What a kernel remembers between commands."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.cell = RunningCell()
        self._namespace = namespace
        self._client: Client | None = None
        self._chosen: dict[str, Any] = {}
        """The model that `%zeus model` chose, as an option. It outlasts a connection."""
        self._connected_names: set[str] = set()
        self._last_run: Run | None = None

    def run(self, text: str, body: str) -> object:
        line = parse(text)
        bindings = Bindings(self._namespace, line.options.pop("out", None), line.options.pop("answer", None))
        inputs = {*self._connected_names, *line.options.get("var", ()), *line.words}
        try:
            if line.problem:
                raise ConfigError(line.problem)
            if line.words and not COMMANDS[line.name].usage and line.name not in VERB_COMMANDS:
                raise ConfigError(f"%zeus {line.name} takes no {line.words[0]!r}. See %zeus help {line.name}.")
            handler = self._verb if line.name in VERB_COMMANDS else getattr(self, f"_{line.name}")
            return handler(Request(line, body, bindings))
        except _Stopped as stopped:
            bindings.clear(inputs)
            bindings.bind(bindings.answer, stopped.answer)
            raise NoAnswerError(str(stopped)) from None
        except BaseException as error:
            bindings.clear(inputs)
            if isinstance(error, KeyboardInterrupt):
                mend = " %zeus resume carries the question on." * (line.name in ("ask", "resume"))
                raise RunStoppedError(f"Interrupted.{mend}") from None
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
        data, adding = data_named(words, self._namespace), options.pop("add", False)
        reading = {name: options.pop(name) for name in ("keys", "dates") if name in options}
        options = self._options(options)
        if adding:
            self.client.add(data, **reading)
        if adding or isinstance(data, Client):
            client = data if isinstance(data, Client) else self.client
            client.options = client.options.updated(options)
        else:
            client = connect(data, **reading, **self._chosen | options)
        client.options = client.options.updated({"glossary": request.body.strip() or None})
        tables = list(client.source.relations) if client.source.local else [t.name for t in client.schema.tables]
        self._connected_names = names_of(self._namespace, words) | (self._connected_names if adding else set())
        self._client, self._last_run = client, self._last_run if adding else None
        more = f" and {len(tables) - _NAMED_TABLES} more" * (len(tables) > _NAMED_TABLES)
        _say(f"Connected to {client.source.label}. Tables: {', '.join(tables[:_NAMED_TABLES]) or 'none'}{more}.")
        return self.cell.already_shown(client)

    def _model(self, request: Request) -> None:
        words, client = request.line.words, self.client_if_any()
        if len(words) > 1 or (request.line.options and not words):
            raise ConfigError("%zeus model takes one name, such as ollama:NAME. See %zeus help model.")
        if words:
            self._chosen = {"model": self._model_from(words[0], **request.line.options)}
            if client:
                client.model = self._chosen["model"]
        model = client.model if client else self._chosen.get("model")
        _say(f"Model: {model.name}." if model else "No model is set, so the built-in planner answers.")

    def _ask(self, request: Request) -> Answer | Run:
        options = self._options(request.line.options)
        background, named, following = (options.pop(name, None) for name in ("background", "session", "follow"))
        if named and following:
            raise ConfigError("--follow and --session both choose the conversation. Give one of them.")
        self.client.check(request.text, options)
        session = self._last_session() if following else self.client.sessions.continuing(named)
        run = self._last_run = session.start(request.text, options, cell=self.cell.next_question())
        if not background:
            return self.cell.already_shown(_finish(run, Output(), request.bindings))
        output = Output()
        output.show(status_bundle("Working in the background."))
        request.bindings.clear(self._connected_names | set(options.get("variables", ())))
        threading.Thread(target=_finish_in_background, args=(run, output, request.bindings), daemon=True).start()
        return self.cell.already_shown(run)

    def _resume(self, request: Request) -> Answer:
        options, sessions = self._options(request.line.options), self.client.sessions
        named = options.pop("session", None)
        run = self._last_run = (sessions.open(named) if named else sessions.latest(unfinished=True)).restart(options)
        return self.cell.already_shown(_finish(run, Output(), request.bindings))

    def _sql(self, request: Request) -> object:
        frame = self.client.sql(request.text, **self._options(request.line.options))
        return request.bindings.bind(request.bindings.out, frame)

    def _verb(self, request: Request) -> object:
        name, client = request.line.name, self.client
        arguments = verb_arguments(request.line, request.body, self._namespace)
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
        from zeus_nb.lint import command

        parser = MagicArgumentParser(prog="%zeus lint")
        command.add_arguments(parser)
        args = parser.parse_args(request.line.words)
        args.path = self._namespace.get(args.path, args.path)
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
        match request.line.words:
            case []:
                return request.bindings.bind(request.bindings.out, self.client.sessions.list())
            case ["delete", name]:
                self.client.sessions.delete(name)
                return _say(f"Deleted the session {name}.")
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

    def _options(self, flags: dict[str, Any]) -> dict[str, Any]:
        options = dict(flags)
        if "var" in options:
            names = [name for written in options.pop("var") for name in written.split(",")]
            options["variables"] = {name: variable(name, self._namespace) for name in names}
        if "model" in options:
            options["model"] = self._model_from(options["model"])
        return options

    def _model_from(self, name: str, **endpoint: Any) -> Any:
        held = self._namespace.get(name)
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
    magics = Magics(shell.user_ns)

    @no_var_expand
    def zeus(line: str, cell: str = "") -> object:
        return magics.run(line, cell)

    zeus.__doc__ = help_text()
    shell.register_magic_function(zeus, "line_cell", "zeus")
    shell.events.register("pre_run_cell", magics.cell.begin)
    shell.events.register("post_run_cell", magics.cell.end)
    syntax.install(shell.input_transformer_manager)
    completion.register(shell, magics.client_if_any)
