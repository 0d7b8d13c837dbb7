"""`%zeus` and `%%zeus`. Each subcommand reads its line, calls the Python API and displays the value."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from IPython.core.magic import needs_local_scope, no_var_expand
from IPython.core.magic_arguments import MagicArgumentParser
from IPython.display import display

from zeus_nb.client.client import Client
from zeus_nb.client.connect import connect, current
from zeus_nb.core.notices import rewording
from zeus_nb.core.outputs import ChartSpec
from zeus_nb.core.wording import first_few
from zeus_nb.display.frontend import without_repeating_the_card
from zeus_nb.errors import ConfigError, NoAnswerError, ServiceError, ZeusError, show_briefly
from zeus_nb.notebook import completion, syntax
from zeus_nb.notebook.arguments import (
    data_named,
    model_from,
    options_of,
    variable_names,
    verb_arguments,
    verb_inputs,
    with_keys,
)
from zeus_nb.notebook.cell import Bindings, Invocation, RunningCell, StoppedError, names_of, say
from zeus_nb.notebook.commands import (
    FILE_FLAGS,
    VERB_COMMANDS,
    help_text,
    in_flag_terms,
)
from zeus_nb.notebook.greeting import greet
from zeus_nb.notebook.line import check_subcommand, parse

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from zeus_nb.client.answer import Answer
    from zeus_nb.notebook.asking import Questions
    from zeus_nb.notebook.typeahead import AskBox, Typeahead

_NAMED_TABLES = 8
_NOT_REACHED = "Read only the saved catalog of {}. The server has not been reached: %zeus doctor checks it."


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
        self._failed_connection: Client | ZeusError | None = None
        """What the last `%zeus connect` left, if it failed. That is what the doctor is called for."""

    def run(self, text: str, body: str, local: Mapping[str, Any]) -> object:
        line = parse(text)
        bindings = Bindings(
            self._namespace, self._owners, line.options.pop("out", None), line.options.pop("answer", None)
        )
        call = Invocation(line, body, bindings, ChainMap(local, self._namespace))  # type: ignore[arg-type]
        inputs = {*self._connected_names, *variable_names(line.options), *verb_inputs(line)}
        try:
            with rewording(in_flag_terms):
                call.check()
                return (self._verb if line.name in VERB_COMMANDS else getattr(self, f"_{line.name}"))(call)
        except StoppedError as stopped:
            bindings.clear(inputs)
            bindings.bind(bindings.answer, stopped.answer)
            raise without_repeating_the_card(NoAnswerError(str(stopped))) from None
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

    def _connect(self, call: Invocation) -> Client:
        adding, self._failed_connection = call.line.options.pop("add", False), None
        try:
            client = self._failed_connection = self._opened(call, adding)
            client.options = client.options.updated({"glossary": call.body.strip() or None})
            tables = list(client.source.backend.tables) or [table.name for table in client.schema.tables]
        except ZeusError as error:
            if not (self._failed_connection and isinstance(error, ServiceError)):
                self._failed_connection = error
            raise
        self._client, self._failed_connection = client, None
        self._connected_names = names_of(self._namespace, call.line.words) | (
            self._connected_names if adding else set()
        )
        greeting = _NOT_REACHED if client.source.saved_catalog_only else "Connected to {}."
        greeting = f"{greeting.format(client.source.label)} Tables: {first_few(tables, _NAMED_TABLES) or 'none'}."
        greet(client, greeting, at_once=not self.cell.can_run_again())
        return self.cell.already_shown(client)

    def _opened(self, call: Invocation, adding: bool) -> Client:
        options, data = with_keys(call.line.options), data_named(call.line.words, call.scope)
        if adding and not call.line.words:
            raise ConfigError("--add needs something to add: a file, a folder or a DataFrame's name.")
        reading = {flag.option: options.pop(flag.option) for flag in FILE_FLAGS if flag.option in options}
        options = options_of(options, call.scope)
        if not (adding or isinstance(data, Client)):
            return connect(data, **reading, **self._chosen | options)
        if adding:
            self.client.add(data, **reading)
        client = data if isinstance(data, Client) else self.client
        client.options = client.options.updated(options)
        return client

    def _model(self, call: Invocation) -> None:
        words, client = call.line.words, self.client_if_any()
        if len(words) > 1 or (call.line.options and not words):
            raise ConfigError("%zeus model takes one name, such as ollama:NAME. See %zeus help model.")
        if words:
            self._chosen = {"model": model_from(words[0], call.scope, **call.line.options)}
            if client:
                client.model = self._chosen["model"]
        model = client.model if client else self._chosen.get("model")
        say(f"Model: {model.name}." if model else "No model is set, so the built-in planner answers.")

    def _ask(self, call: Invocation) -> object:
        if call.text.strip():
            return self._questions.ask(self.client, call, self._connected_names)
        from zeus_nb.notebook.typeahead import AskBox

        return self._shown(AskBox(self.client, options_of(call.line.options, call.scope)), call)

    def _shown(self, box: AskBox | Typeahead, call: Invocation) -> object:
        box.show_in_cell(call.bindings)
        return self.cell.already_shown(box)

    def _resume(self, call: Invocation) -> object:
        return self._questions.resume(self.client, call)

    def _stop(self, call: Invocation) -> None:
        self._questions.stop(self.client)

    def _sql(self, call: Invocation) -> object:
        options = options_of(call.line.options, call.scope)
        chart = ChartSpec.read(options.pop("chart")) if "chart" in options else None
        frame = self.client.sql(call.text, **options)
        if chart:
            from zeus_nb.notebook.painting import show_chart

            show_chart(frame, chart)
        return call.bindings.bind(call.bindings.out, frame)

    def _profile(self, call: Invocation) -> object:
        profile = self.client.profile(" ".join(call.line.words) or None)
        if call.bindings.out:
            call.bindings.bind(call.bindings.out, profile.df)
        return profile

    def _why(self, call: Invocation) -> object:
        return self._questions.why(self.client, call)

    def _verb(self, call: Invocation) -> object:
        name, client = call.line.name, self.client
        arguments = verb_arguments(call.line, call.body, call.scope)
        if name == "search" and set(arguments) <= {"entity_type", "limit"}:
            return self._shown(client.typeahead(**arguments), call)
        return call.bindings.bind(call.bindings.out, client.call(name, arguments))

    def _schema(self, call: Invocation) -> object:
        schema = self.client.schema
        if unknown := [name for name in call.line.words if not schema.table(name)]:
            raise ConfigError(f"There is no table {unknown[0]}. %zeus schema shows them all.")
        chosen = tuple(filter(None, map(schema.table, call.line.words)))
        return replace(schema, tables=chosen) if chosen else schema

    def _trace(self, call: Invocation) -> object:
        if not (run := self.client.last_run):
            raise ConfigError("There is no trace yet. Ask a question with %zeus ask first.")
        return run.trace

    def _explore(self, call: Invocation) -> object:
        from zeus_nb.client.answer import Answer

        name = " ".join(call.line.words)
        if not name:
            return self._last_answer().explore() if self.client.last_run else self.client.explore()
        rows = name if name in self.client.source.backend.tables else call.scope.get(name, name)
        return rows.explore() if isinstance(rows, Answer) else self.client.explore(rows)

    def _freeze(self, call: Invocation) -> None:
        from zeus_nb.notebook.freeze import freeze

        freeze(self._last_answer().result, call.line.words, call.scope)

    def _last_answer(self) -> Answer:
        run = self.client.last_run
        if not run or not run.done:
            raise ConfigError("There is no answer yet. Ask a question with %zeus ask, and wait for it.")
        return run.wait()

    def _lint(self, call: Invocation) -> object:
        from zeus_nb.zeus.lint import command

        parser = MagicArgumentParser(prog="%zeus lint")
        command.add_arguments(parser)
        args = parser.parse_args(call.line.words)
        args.path = call.scope.get(args.path, args.path)
        report, failed = command.evaluate(
            args, None if args.path or args.policy or args.schema else self.client.catalog
        )
        if failed:
            display(report)
            raise ConfigError("The catalog has findings that --fail-on does not allow.")
        return report

    def _sync(self, call: Invocation) -> object:
        return self.client.sync()

    def _sessions(self, call: Invocation) -> object:
        from zeus_nb.client.session import list_sessions
        from zeus_nb.display.reports import sessions_bundle

        match call.line.words:
            case []:
                client, everything = self.client_if_any(), call.line.options.get("all", False)
                frame = client.sessions.list(replays=everything) if client else list_sessions(everything)
                display(sessions_bundle(frame, everything), raw=True)
                return self.cell.already_shown(call.bindings.bind(call.bindings.out, frame))
            case ["delete", name]:
                self.client.sessions.delete(name)
                say(f"Deleted the session {name}.")
                return None
        raise ConfigError("Write %zeus sessions to list them, or %zeus sessions delete NAME.")

    def _compact(self, call: Invocation) -> None:
        named = call.line.options.get("session")
        session = self.client.sessions.open(named) if named else self._questions.last_session(self.client)
        before = session.context()
        say(f"The conversation went from about {before.tokens:,} tokens to {session.compact().tokens:,}.")

    def _doctor(self, call: Invocation) -> object:
        from zeus_nb.client.doctor import diagnose

        return diagnose(self._failed_connection or self.client_if_any())

    def _help(self, call: Invocation) -> None:
        print(help_text(*map(check_subcommand, call.line.words[:1])))

    @cached_property
    def _questions(self) -> Questions:
        from zeus_nb.notebook.asking import Questions

        return Questions(self.cell)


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
