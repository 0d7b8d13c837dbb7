import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models.asking import QUESTION, TOOLS, Watcher, made, reply_to, request
from zeus_nb.models.base import AssistantMessage, Call, ToolMessage
from zeus_nb.models.text_calls import split_calls

QUERY = "SELECT count(*) FROM t WHERE a < 3"
AS_JSON = f'{{"name": "sql", "arguments": {{"query": "{QUERY}"}}}}'


def calls_in(text, **fields):
    rest, calls = split_calls(text, request(**fields))
    return rest, [(call.name, call.problem or call.arguments) for call in calls]


@pytest.mark.parametrize(
    "text",
    [
        AS_JSON,
        f"[{AS_JSON}]",
        f"```json\n{AS_JSON}\n```",
        f"<tool_call>\n{AS_JSON}\n</tool_call>",
        f"<tool_call>{AS_JSON}",
        f"<tool_call>{{{AS_JSON}}}</tool_call>",
        f"[TOOL_CALLS][{AS_JSON}]",
        f'[TOOL_CALLS]sql[ARGS]{{"query": "{QUERY}"}}',
        f'<|python_tag|>{{"type": "function", "name": "sql", "parameters": {{"query": "{QUERY}"}}}}',
        f'{{"tool_calls": [{{"type": "function", "function": {AS_JSON}}}]}}',
        f'{{"action": "sql", "action_input": "{QUERY}"}}',
        f'{{"tool": "sql", "query": "{QUERY}"}}',
        f'{{"query": "{QUERY}"}}',
        f'{{"sql": "{QUERY}"}}',
        f'<function=sql>{{"query": "{QUERY}"}}</function>',
        f"<tool_call><function=sql>\n<parameter=query>\n{QUERY}\n</parameter>\n</function></tool_call>",
        f"<sql>{QUERY}</sql>",
        f'sql(query="{QUERY}")',
        f'```python\nsql("""{QUERY}""")\n```',
        f'sql({{"query": "{QUERY}"}})',
        f"```sql\n{QUERY}\n```",
        f"```SQL\r\n{QUERY}",
        f"```sql {QUERY}```",
        f"```\n{QUERY}\n```",
        f"`{QUERY}`",
        QUERY,
    ],
)
@pytest.mark.parametrize("before", ["", "Let me look.\n"])
def test_a_written_call_is_the_call(text, before):
    rest, calls = calls_in(before + text)
    assert calls == [("sql", {"query": QUERY})]
    assert rest.strip("{}\n") == before.strip()


def test_several_calls_and_typed_parameters():
    find = "<function=find><parameter=entity_type>12</parameter><parameter=limit>5</parameter></function>"
    assert calls_in(find * 2)[1] == [("find", {"entity_type": "12", "limit": 5})] * 2
    assert calls_in('<pipeline><steps>[{"as": "a"}]</steps></pipeline>')[1] == [("pipeline", {"steps": [{"as": "a"}]})]
    assert calls_in('return(summary="It is 3.")')[1] == [("return", {"summary": "It is 3."})]
    assert calls_in('{"summary": "It is 3."}')[1] == [("return", {"summary": "It is 3."})]
    assert calls_in('{"name": "count", "arguments": {}}')[1] == [("count", {})]


@pytest.mark.parametrize(
    "text",
    [
        AS_JSON[:-9],
        "<tool_call>sql please</tool_call>",
        AS_JSON.replace('"', "'"),
        'sql(query="select',
        '{"query": "sel',
    ],
)
def test_a_mangled_call_is_asked_for_again(text):
    rest, [(_, problem)] = calls_in(text)
    assert rest == ""
    assert "Make it again" in problem


@pytest.mark.parametrize(
    "text",
    [
        "From the rows, 3 airlines are late (see sql).",
        "Select an airport from the list: which do you mean?",
        "With 3 flights, UA leads. I used `count(*)` to find (them).",
        'The record is {"name": "Ann", "parameters": 3}.',
        'The top row is {"name": "find", "hits": 3}.',
        "The codes are:\n```\nUA\nAA\n```",
    ],
)
def test_an_answer_stays_an_answer(text):
    assert calls_in(text) == (text, [])


def test_a_query_is_no_call_without_the_sql_tool():
    assert calls_in(f"```sql\n{QUERY}\n```", tools=TOOLS[1:])[1] == []


def test_an_answer_may_quote_the_query_that_was_run():
    ran = [QUESTION, AssistantMessage("", [Call("a", "sql", {"query": QUERY})]), ToolMessage("a", "3")]
    assert calls_in(f"There are 3.\n```sql\n{QUERY};\n```", messages=ran) == ("There are 3.", [])
    assert calls_in(f"Then:\n```sql\n{QUERY} AND b\n```", messages=ran)[1]
    assert calls_in(f"Again:\n```sql\n{QUERY}\n```", messages=[*ran, QUESTION])[1]


def test_a_written_call_is_not_streamed_as_text():
    watcher = Watcher()
    reply = reply_to(f"Looking.\n<tool_call>{AS_JSON}</tool_call>", watcher=watcher)
    assert (made(reply), reply.finish_reason) == ([("sql", {"query": QUERY})], "tool_calls")
    assert "".join(watcher.pieces).strip() == "Looking."


SCRAPS = ["{", "}", '"name":', '"sql"', ",", '"arguments":', "[", "]", "<sql>", "</sql>", "```", "sql(", ")", "\n", "1"]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*SCRAPS, AS_JSON, "<function=find>", '{"function":', "query="])).map("".join))
def test_any_text_gives_calls_or_stays_as_it_is(text):
    rest, calls = split_calls(text, request())
    assert rest == text or calls
    assert all(isinstance(call.arguments, dict) for call in calls)
