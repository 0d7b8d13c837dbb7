"""Reads a magic's line. Unlike a shell's, it leaves backslashes, apostrophes and all that follows the flags alone."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from zeus_nb.core.wording import did_you_mean
from zeus_nb.errors import ConfigError
from zeus_nb.notebook.commands import COMMANDS, Command, Flag

_FLAG = re.compile(r"(--[A-Za-z][\w-]*|-[A-Za-z])(=|\s+|$)")
_END_OF_FLAGS = re.compile(r"--(\s+|$)")
_WORD = re.compile(r"""((?:\w+=)?)(?:"([^"]*)"|'([^']*)'|“([^”]*)”|‘(.*?)’)(?=\s|$)|\S*""")
_COMMENT = re.compile(r"#(\s|$)")
_LONG_DASH = re.compile(r"[–—]-?([A-Za-z][\w-]*)")
_HELP_FLAGS = ("-h", "--help")
_SECRET_FLAGS = {"--password": "ZEUS_PASSWORD", "--token": "ZEUS_BEARER_TOKEN", "--api-key": "--api-key-env's variable"}


@dataclass
class Line:
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)
    text: str = ""
    """What followed the flags of `ask` or `sql`."""
    problem: str | None = None
    """The first fault. Reading goes on past it, so that the names under -o and -a are known all the same."""


def parse(line: str) -> Line:
    name, rest = _word(line.strip() or "help")
    if name in _HELP_FLAGS or rest in _HELP_FLAGS:
        return Line("help", words=[name] if rest in _HELP_FLAGS else [])
    parsed = Line(check_subcommand(name))
    command = COMMANDS[name]
    while rest := _with_plain_dash(rest, command):
        if not command.own_parser and (flag := _FLAG.match(rest)):
            rest = _take_flag(parsed, command, flag[1], rest[flag.end() :], assigned=flag[2] == "=")
        elif command.verbatim:
            ending = _END_OF_FLAGS.match(rest)
            parsed.text, rest = rest[ending.end() if ending else 0 :], ""
        elif _COMMENT.match(rest):
            break
        else:
            word, rest = _word(rest)
            parsed.words.append(word)
    return parsed


def check_subcommand(name: str) -> str:
    if name not in COMMANDS:
        raise ConfigError(f"%zeus has no subcommand {name!r}.{did_you_mean(name, COMMANDS)} %zeus help lists them all.")
    return name


def _with_plain_dash(text: str, command: Command) -> str:
    """Word processors and chat tools turn the hyphens of `--fresh` into a long dash."""
    found = _LONG_DASH.match(text)
    meant = [name for flag in command.flags for name in flag.names if found and name.lstrip("-") == found[1]]
    return meant[0] + text[found.end() :] if found and meant else text


def _take_flag(parsed: Line, command: Command, written: str, rest: str, assigned: bool) -> str:
    flag = next((flag for flag in command.flags if written in flag.names), None)
    if flag and not flag.value:
        if assigned:
            parsed.problem = parsed.problem or f"{written} takes no value. Write it alone, or leave it out."
        parsed.options[flag.option] = flag.sets
        return rest
    value, rest = (None, rest) if not rest or _FLAG.match(rest) else _word(rest)
    problem = _store(parsed, flag, written, value) if flag else _unknown(parsed.name, command, written)
    parsed.problem = parsed.problem or problem
    return rest


def _store(parsed: Line, flag: Flag, written: str, text: str | None) -> str | None:
    try:
        value = None if text is None else flag.read(text)
    except (ValueError, TypeError, RecursionError):
        return f"{written} takes {flag.value}, not {text!r}."
    if value is None:
        return f"{written} needs a value: {flag.value}."
    parsed.options[flag.option] = [*parsed.options.get(flag.option, ()), value] if flag.repeats else value
    return None


def _unknown(name: str, command: Command, written: str) -> str:
    if written in _SECRET_FLAGS:
        return f"{written} would be saved in the notebook. Put the secret in {_SECRET_FLAGS[written]} instead."
    known = [spelling for flag in command.flags for spelling in flag.names]
    return f"%zeus {name} has no flag {written}.{did_you_mean(written, known)} %zeus help {name} lists them."


def _word(text: str) -> tuple[str, str]:
    """The first word and what follows it. Quotes group words, and so do JSON's own brackets."""
    if text[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            end = json.JSONDecoder().raw_decode(text)[1]
            if not text[end : end + 1].strip():
                return text[:end], text[end:].lstrip()
    found = _WORD.match(text)
    assert found  # The pattern matches the empty string.
    word = found[0] if found[1] is None else "".join(found.groups(""))
    return word, text[found.end() :].lstrip()
