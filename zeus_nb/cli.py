"""The `zeus-nb` command. Each subcommand reads its arguments, calls the Python API and prints the value."""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from zeus_nb import __version__
from zeus_nb.core.notices import rewording
from zeus_nb.errors import ConfigError, ZeusError
from zeus_nb.notebook import commands
from zeus_nb.notebook.commands import COMMANDS, Flag

if TYPE_CHECKING:
    from zeus_nb.client.client import Client
    from zeus_nb.client.run import Run

NO_ANSWER, FAILED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

_CELL_CHARACTERS = 500
_SOURCE_FLAGS = (*commands.FILE_FLAGS, commands.TABLE, *commands.SERVER_FLAGS)
# Here --table chooses the tables to connect.
_WHY_FLAGS = tuple(flag for flag in commands.WHY_FLAGS if flag.option != "table")
_ASKING_FLAGS = (*commands.OPTION_FLAGS, *commands.ENDPOINT_FLAGS)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    args = _parser(with_lint="lint" in arguments).parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe on Windows cannot hold every letter.
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        try:
            with rewording(commands.in_flag_terms):
                status = int(args.run(args) or 0)
            sys.stdout.flush()
            return status
        except BrokenPipeError:
            # The reader, such as `head`, has had enough. Python would try to flush again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return PIPE_CLOSED
        except ZeusError as error:
            print(f"zeus-nb: {error}", file=sys.stderr)
            return FAILED
        except KeyboardInterrupt:
            print("zeus-nb: Interrupted.", file=sys.stderr)
            return INTERRUPTED


def _parser(with_lint: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="zeus-nb", description="Ask your data a question.")
    parser.add_argument("--version", action="version", version=f"zeus-nb {__version__}")
    subcommands = parser.add_subparsers(required=True, metavar="SUBCOMMAND")

    def add(name: str, run: Callable[..., object], *flags: Flag, help: str = "") -> argparse.ArgumentParser:
        sub = subcommands.add_parser(name, help=help or COMMANDS[name].help, description=help or COMMANDS[name].help)
        sub.set_defaults(run=run)
        for flag in flags:
            _add_flag(sub, flag)
        return sub

    def connected(name: str, run: Callable[..., object], *flags: Flag, help: str = "") -> argparse.ArgumentParser:
        sub = add(name, run, *_SOURCE_FLAGS, *flags, help=help)
        about = (
            "demo, a file, a folder, a glob, or a database's or Zeus server's URL. Without it, the Zeus in your config."
        )
        sub.add_argument("--data", action="append", default=[], metavar="SOURCE", help=about)
        return sub

    asking = (commands.FOLLOW, commands.SESSION, *commands.QUESTION_FLAGS, *_ASKING_FLAGS)
    connected("ask", _ask, *asking, help="Answer a question.").add_argument("question", nargs="+")
    connected("resume", _resume, commands.SESSION, *_ASKING_FLAGS)
    connected("sql", _sql).add_argument("query")
    connected("profile", lambda args: print(_connect(args).profile(args.table))).add_argument("table", nargs="?")
    connected("why", _why, *_WHY_FLAGS, commands.GLOSSARY).add_argument("measure", nargs="+")
    connected("schema", lambda args: print(_connect(args).schema))
    connected("sync", lambda args: _print_table(_connect(args).sync()))
    connected("doctor", _doctor, *_ASKING_FLAGS)
    add("sessions", _sessions, help="List the stored conversations.")
    lint = subcommands.add_parser("lint", help="Check a catalog file.", description="Check a catalog file.")
    if with_lint:  # Its flags are declared beside the linter, which the other subcommands need not import.
        from zeus_nb.zeus.lint import command

        command.add_arguments(lint)
        lint.set_defaults(run=command.run)
    serve = add("serve", _serve, *commands.FILE_FLAGS, help="Put local data behind Zeus's HTTP protocol.")
    serve.add_argument("data", nargs="+", metavar="SOURCE")
    serve.add_argument("--host", default="127.0.0.1")
    serve.add_argument("--port", type=int, default=8080)
    return parser


def _add_flag(parser: argparse.ArgumentParser, flag: Flag) -> None:
    how: dict[str, Any] = {"action": "store_const", "const": flag.sets}
    if flag.value:
        how = {"action": "append" if flag.repeats else "store", "type": flag.read, "metavar": flag.value}
    parser.add_argument(*flag.names, dest=flag.option, help=flag.help, default=argparse.SUPPRESS, **how)


def _given(args: argparse.Namespace, flags: Iterable[Flag]) -> dict[str, Any]:
    return {flag.option: getattr(args, flag.option) for flag in flags if hasattr(args, flag.option)}


def _connect(args: argparse.Namespace) -> Client:
    from zeus_nb.client.connect import connect
    from zeus_nb.notebook.arguments import data_named, model_from, with_keys

    options, endpoint = _given(args, [*_SOURCE_FLAGS, *commands.OPTION_FLAGS]), _given(args, commands.ENDPOINT_FLAGS)
    if "model" in options:
        options["model"] = model_from(options["model"], {}, **endpoint)
    elif endpoint:
        raise ConfigError("An endpoint was given, but no model. Name one with --model.")
    return connect(data_named(args.data, {}), **with_keys(options))


def _ask(args: argparse.Namespace) -> int:
    if hasattr(args, "follow") and hasattr(args, "session"):
        raise ConfigError(commands.FOLLOW_OR_SESSION)
    with _connect(args) as client:
        session = client.sessions.to_follow() if hasattr(args, "follow") else getattr(args, "session", None)
        return _report(client.submit(" ".join(args.question), session=session, **_given(args, commands.QUESTION_FLAGS)))


def _resume(args: argparse.Namespace) -> int:
    with _connect(args) as client:
        sessions = client.sessions
        session = sessions.open(args.session) if hasattr(args, "session") else sessions.latest(unfinished=True)
        return _report(session.restart({}))


def _why(args: argparse.Namespace) -> int:
    from zeus_nb.notebook.arguments import why_arguments

    with _connect(args) as client:
        return _report(client.submit_why(" ".join(args.measure), **why_arguments(_given(args, _WHY_FLAGS))))


def _report(run: Run) -> int:
    from zeus_nb.client.run import wait_with_status

    answer = wait_with_status(run)
    print(answer, file=sys.stdout if answer.ok else sys.stderr)
    return 0 if answer.ok else NO_ANSWER


def _sql(args: argparse.Namespace) -> None:
    _print_table(_connect(args).sql(args.query))


def _sessions(args: argparse.Namespace) -> None:
    from zeus_nb.client.session import list_sessions

    _print_table(list_sessions()[["id", "name", "title", "source", "turns", "unfinished", "total_tokens"]])


def _doctor(args: argparse.Namespace) -> int:
    from zeus_nb.client.doctor import diagnose

    checkup = diagnose(_connect(args) if args.data or _given(args, [*_SOURCE_FLAGS, *_ASKING_FLAGS]) else None)
    print(checkup)
    return 0 if checkup.ok else NO_ANSWER


def _serve(args: argparse.Namespace) -> None:
    from zeus_nb.server import serve
    from zeus_nb.sources.files.source import FileSource

    source = _connect(args).source
    if not isinstance(source, FileSource):
        raise ConfigError("Only local data can be served. Name demo, a file or a folder.")
    serve(source, args.host, args.port)


def _print_table(frame: Any) -> None:
    """Every row and every digit, since the output may be going to a file."""
    from zeus_nb.core.wording import aligned, lines, one_line

    cells = frame.astype(object).where(frame.notna(), "").itertuples(index=False, name=None)
    rows = [[one_line(str(cell), _CELL_CHARACTERS) for cell in row] for row in (frame.columns, *cells)]
    print(lines(aligned(rows, {place for place, kind in enumerate(frame.dtypes) if kind.kind in "iuf"})))
