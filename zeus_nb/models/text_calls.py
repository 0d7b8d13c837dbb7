"""Tool calls as text: finding those that a small model writes, and teaching them to a model that takes no tools."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice, takewhile

from zeus_nb.core.json_values import JsonObject, check_nesting, compact_json
from zeus_nb.errors import LimitError
from zeus_nb.models.base import AssistantMessage, Call, Message, ModelRequest, ToolMessage, UserMessage

ToolSchemas = dict[str, JsonObject]
"""The schema of each offered tool's arguments, by the tool's name."""

_MAX_CANDIDATES = 200
_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input", "tool_input")
UNREADABLE = "The call could not be read. Make it again as a tool call, with its arguments as one JSON object."
_HOW_TO_CALL = 'To call a tool, reply with only <tool_call>{"name": ..., "arguments": {...}}</tool_call>. The tools:'

# Small models put raw line breaks in strings, which strict JSON forbids.
_DECODER = json.JSONDecoder(strict=False)
_FUNCTION_TAG = re.compile(
    r'<(function|invoke)(?:=|\s+name=)"?(?P<name>[\w.]+)"?>(?P<inside>.*?)(?:</\1>|\Z)', re.DOTALL
)
_PARAMETER_TAG = re.compile(r'<(?:parameter(?:=|\s+name=)"?)?(\w+)"?>(.*?)(?:</(?:parameter|\1)>|\Z)', re.DOTALL)
_FENCE = re.compile(r"```(?:([\w-]*)[ \t]*\r?\n|(sql)\s)?(.*?)(?:```|\Z)", re.DOTALL | re.IGNORECASE)
_CALL_MARK = re.compile(r"</?\|?(?:tool_calls?|function_calls?|python_tag)\|?>|\[TOOL_CALLS\]")
_LITTER = re.compile(rf"{_CALL_MARK.pattern}|</?tools?>|```\w*|\[[\s,]*\]|^[ \t\[\],]+$", re.MULTILINE)
_SQL_START = re.compile(r"\s*(?:--.*\n\s*)*(?:select|with|from)\s", re.IGNORECASE)
_BARE_ARGUMENTS = re.compile(r'(?:```\w*\s*)?\{\s*"(?:query|sql|summary)"\s*:')
_RETURN_FIELD = re.compile(
    r"^[ \t*-]*(summary|confidence|policy_action|(?:query_)?decomposition|query_understanding|provenance"
    r"|(?:node|entity)_refs|business_rules_triggers|app_output|jail_break_attempt|subject_confidence|wish_i_knew"
    r"|data_gaps)\**:\**",
    re.MULTILINE,
)
_BARE_SQL = re.compile(
    r"^`SELECT\s[^`]*`$|^(?:SELECT\s|WITH \w+ AS\s*\().*|\A(?:select\s(?=.*\sfrom\s)|with \w+ as\s*\().*",
    re.DOTALL | re.MULTILINE,
)


def read_call(name: str, arguments: object, call_id: str = "") -> Call:
    """A call from its arguments, as JSON text or as a value. Unreadable ones become its `problem`."""
    try:
        # Twice, because some models encode the JSON text as a JSON string.
        for _ in range(2):
            arguments = _DECODER.decode(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
        check_nesting(arguments, "The arguments")
    except (ValueError, RecursionError, LimitError) as error:
        problem = f"The arguments are not valid JSON ({error}). Send them again as one JSON object."
        return Call(call_id, name or "unknown", {}, problem)
    if not name or not isinstance(arguments, dict):
        return Call(call_id, name or "unknown", {}, UNREADABLE)
    return Call(call_id, name.removeprefix("functions."), arguments)


def with_tools_as_text(request: ModelRequest) -> ModelRequest:
    """The request with its tools described in the system text, and its calls and their results as plain messages."""
    manual = "\n".join([_HOW_TO_CALL, *(compact_json(tool["function"]) for tool in request.tools)])
    messages: list[Message] = []
    # The chat templates of such models insist that roles alternate.
    for by_model, group in groupby(request.messages, key=lambda message: isinstance(message, AssistantMessage)):
        run = list(group)
        text = "\n\n".join(map(_as_text, run))
        images = tuple(url for message in run if isinstance(message, UserMessage) for url in message.images)
        messages.append(AssistantMessage(text) if by_model else UserMessage(text, images))
    system, known = f"{manual}\n\n{request.system}".strip(), (*request.unlisted_tools, *request.tools)
    return replace(request, system=system, messages=messages, tools=[], unlisted_tools=known)


def _as_text(message: Message) -> str:
    if isinstance(message, ToolMessage):
        return f"<tool_response>{message.text}</tool_response>"
    calls = message.calls if isinstance(message, AssistantMessage) else ()
    written = (compact_json({"name": call.name, "arguments": call.arguments}) for call in calls)
    return message.text + "".join(f"<tool_call>{call}</tool_call>" for call in written)


def split_calls(text: str, request: ModelRequest) -> tuple[str, list[Call]]:
    """The text without the calls that are written in it, and those calls. A call is never taken for the answer."""
    known = [*request.unlisted_tools, *request.tools]
    tools = {tool["function"]["name"]: tool["function"].get("parameters") or {} for tool in known}
    if not tools:
        return text, []
    for finder in (_in_tags, _in_json, _in_lines, _in_python, _in_sql, _unreadable):
        if found := list(islice(finder(text, tools), _MAX_CANDIDATES)):
            edges = [0, *(edge for start, end, _ in found for edge in (start, end)), len(text)]
            rest = "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
            rest, made = _LITTER.sub("", rest).strip(), _queries_run(request)
            # An answer often quotes the query behind it, which is no request to run it again.
            return rest, [call for _, _, call in found if not (rest and _comparable(call) in made)]
    return text, []


FoundCalls = Iterator[tuple[int, int, Call]]
"""Where each call starts and ends in the text."""


def _in_tags(text: str, tools: ToolSchemas) -> FoundCalls:
    """`<function=sql>…</function>`, `<invoke name="sql">…</invoke>` or `<sql>…</sql>`."""
    own_tag = re.compile(rf"<(?P<name>{_any_of(tools)})>(?P<inside>.*?)(?:</(?P=name)>|\Z)", re.DOTALL)
    for tag in list(_FUNCTION_TAG.finditer(text)) or own_tag.finditer(text):
        name, inside = tag["name"], tag["inside"].strip()
        schema = tools.get(name, {})
        if inside.startswith("<"):
            given = {key: _as_declared(value.strip(), key, schema) for key, value in _PARAMETER_TAG.findall(inside)}
            yield *tag.span(), read_call(name, given)
        else:
            yield *tag.span(), _call_of(name, inside, tools)


def _in_json(text: str, tools: ToolSchemas) -> FoundCalls:
    """`{"name": "sql", "arguments": {…}}` and its likes, wherever they stand."""
    end = 0
    for opening in islice(re.finditer(r'(?:\b(\w{1,64})(?:\[ARGS\]|[ :(\n]{0,3}))?(\{\s*")', text), _MAX_CANDIDATES):
        if opening.start(2) < end:
            continue
        with suppress(ValueError, RecursionError):
            value, end = _DECODER.raw_decode(text, opening.start(2))
            if calls := _calls_in(value, tools):
                yield from ((opening.start(2) if call is calls[0] else end, end, call) for call in calls)
            elif opening[1] in tools and _fits(value, tools[opening[1]]):
                yield opening.start(), end + text.startswith(")", end), read_call(opening[1], value)
            elif name := _tool_for(
                value, tools, alone=not _LITTER.sub("", text[: opening.start(2)] + text[end:]).strip()
            ):
                yield opening.start(2), end, read_call(name, value)


def _tool_for(arguments: JsonObject, tools: ToolSchemas, alone: bool) -> str | None:
    """The tool that arguments with no name are meant for. Amid prose they may be data, unless they hold a query."""
    if alone and "summary" in arguments and "return" in tools:  # It takes more fields than it declares.
        return "return"
    fitting = [name for name, schema in tools.items() if schema.get("required") and _fits(arguments, schema)]
    if "sql" in fitting and _SQL_START.match(str(arguments.get("query"))):
        return "sql"
    return fitting[0] if fitting and alone else None


def _calls_in(value: object, tools: ToolSchemas) -> list[Call]:
    if not isinstance(value, dict):
        return []
    for wrapper in ("tool_calls", "tool_call", "function_call", "function"):
        if isinstance(inner := value.get(wrapper), dict | list):
            return [call for one in (inner if isinstance(inner, list) else [inner]) for call in _calls_in(one, tools)]
    name = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), "").removeprefix("functions.")
    key = next((key for key in _ARGUMENT_KEYS if key in value), None)
    if key and (name in tools or (name and key == "arguments")):
        return [_call_of(name, value[key], tools)]
    beside = {key: one for key, one in value.items() if key not in _NAME_KEYS}
    if name in tools and beside and _fits(beside, tools[name]):
        return [read_call(name, beside)]
    if len(value) == 1 and (name := next(iter(value))) in tools and (name == "sql" or isinstance(value[name], dict)):
        return [_call_of(name, value[name], tools)]
    return []


def _in_lines(text: str, tools: ToolSchemas) -> FoundCalls:
    """The fields of `return` as `key: value` lines."""
    _, *parts = _RETURN_FIELD.split(text.replace("```", ""))
    fields = {name: value.strip() for name, value in zip(parts[::2], parts[1::2], strict=True)}
    if "return" in tools and "summary" in fields and len(fields) > 1:
        yield 0, len(text), read_call("return", fields)


def _in_python(text: str, tools: ToolSchemas) -> FoundCalls:
    """`sql(query="…")` or `sql("…")`, at the start of a line."""
    names = _any_of(tools)
    pattern = rf"""^[ \t`\[]*(?:print\()?(?:\w+\.)?({names})\((?=\s*(?:\w+\s*=|["'{{]))(.*?)(?:\)[)\]`; ]*$|\Z)"""
    for written in re.finditer(pattern, text, re.DOTALL | re.MULTILINE):
        name = written[1]
        try:
            node = ast.parse(f"f({written[2]})", mode="eval").body
            if not isinstance(node, ast.Call):
                raise ValueError
            order = tools[name].get("required", [])[: len(node.args)]
            given = [*zip(order, node.args, strict=True), *((str(word.arg), word.value) for word in node.keywords)]
            call = read_call(name, json.dumps({key: ast.literal_eval(value) for key, value in given}))
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            call = Call("", name, {}, UNREADABLE)
        yield *written.span(), call


def _in_sql(text: str, tools: ToolSchemas) -> FoundCalls:
    """A query in a code fence, or bare."""
    if "sql" not in tools:
        return
    for fence in _FENCE.finditer(text):
        language, query = (fence[1] or fence[2] or "").lower(), fence[3].strip()
        if query and (language.endswith("sql") or language == "duckdb" or (not language and _SQL_START.match(query))):
            yield *fence.span(), read_call("sql", {"query": query})
    if "```" not in text and (bare := _BARE_SQL.search(text)):
        yield *bare.span(), read_call("sql", {"query": bare[0].strip("`")})


def _unreadable(text: str, tools: ToolSchemas) -> FoundCalls:
    """What is plainly an attempt at a call. The model is asked to make it again."""
    names = _any_of(tools)
    quote = "[\"']?"
    name = rf"{quote}(?:{'|'.join(_NAME_KEYS)}){quote}\s*:\s*{quote}({names}){quote}"
    named = re.search(rf"\{{\s*{name}\s*,\s*{quote}(?:{'|'.join(_ARGUMENT_KEYS)}|query)\b", text)
    if attempt := _CALL_MARK.search(text) or named or _BARE_ARGUMENTS.match(text):
        yield attempt.start(), len(text), Call("", named[1] if named else "unknown", {}, UNREADABLE)


def _call_of(name: str, given: object, tools: ToolSchemas) -> Call:
    """A tool that needs one argument may be given that argument's bare value."""
    schema = tools.get(name, {})
    required = schema.get("required", [])
    if len(required) == 1 and isinstance(given, str) and not given.lstrip().startswith("{"):
        given = {required[0]: _as_declared(given, required[0], schema)}
    return read_call(name, given)


def _as_declared(text: str, name: str, schema: JsonObject) -> object:
    if schema.get("properties", {}).get(name, {}).get("type") != "string":
        with suppress(ValueError, RecursionError):
            return _DECODER.decode(text)
    return text


def _any_of(tools: ToolSchemas) -> str:
    return "|".join(map(re.escape, tools))


def _fits(arguments: JsonObject, schema: JsonObject) -> bool:
    return set(schema.get("required", ())) <= arguments.keys() <= set(schema.get("properties", ()))


def _queries_run(request: ModelRequest) -> set[str]:
    """The queries that were run since the user last spoke."""
    latest = takewhile(lambda message: not isinstance(message, UserMessage), reversed(request.messages))
    calls = (call for message in latest if isinstance(message, AssistantMessage) for call in message.calls)
    return {_comparable(call) for call in calls if call.name == "sql"}


def _comparable(call: Call) -> str:
    query = call.arguments.get("query") if call.name == "sql" else None
    return " ".join(query.split()).rstrip("; ") if isinstance(query, str) else repr(call)
