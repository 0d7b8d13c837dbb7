import hashlib
import json

import pytest

from zeus_nb.errors import LimitError, ProtocolError
from zeus_nb.zeus.protocol.catalog import MAX_CATALOG_BYTES, Catalog, contract_hash, read_stamp


def system(content):
    return {"messages": [{"role": "system", "content": content}]}


@pytest.mark.parametrize(
    ("document", "canonical"),
    [
        ({"b": [2, 1], "a": {"é": None, "Z": True}}, '{"a":{"Z":true,"é":null},"b":[2,1]}'),
        ({"_x": 1, "guidance": 2, "keep": [{"model": 3, "_y": 4, "z": 5}]}, '{"keep":[{"z":5}]}'),
        ({"t": "<a&b>\u2028\n"}, r'{"t":"\u003ca\u0026b\u003e\u2028\n"}'),
        ({"n": [2.0, -0.0, 0.25, 3e-6, 3e-7, 2e20, 2e21]}, '{"n":[2,-0,0.25,0.000003,3e-7,2' + "0" * 20 + ",2e+21]}"),
        ({"n": 2**53 + 3}, '{"n":9007199254740996}'),
        ({"t": "Hi. \n\n\n## SCOPE BRIEF\nx"}, '{"t":"Hi."}'),
        ({"t": "Hi.\n## SCOPE BRIEF\n"}, r'{"t":"Hi.\n## SCOPE BRIEF\n"}'),
        ({"t": "1\n\n## MINI-SCHEMA\n\n## SCOPE BRIEF"}, r'{"t":"1\n\n## MINI-SCHEMA"}'),
        (system("1\n\n## MINI-SCHEMA\n\n## SCOPE BRIEF"), '{"messages":[{"content":"1","role":"system"}]}'),
    ],
)
def test_the_hash_is_the_md5_of_gos_json(document, canonical):
    assert contract_hash(document) == "md5:" + hashlib.md5(canonical.encode()).hexdigest()


@pytest.mark.parametrize("number", [float("nan"), 10**400])
def test_a_number_that_go_cannot_read(number):
    with pytest.raises(ProtocolError):
        contract_hash({"n": number})


@pytest.mark.parametrize(
    ("document", "stamp"),
    [
        ({"contract": {"hash": "a"}, "_hash": "b"}, "a"),
        ({"contract": {"hash": "md5:TO_BE_FILLED"}, "_hash": " ", "hash": "c"}, "c"),
        ({"contract": "a", "stamped": {"_hash": "e"}, "stamped_chat_request": {"hash": "d"}}, "d"),
        ({"_hash": 7, "stamped": []}, None),
    ],
)
def test_read_stamp(document, stamp):
    assert read_stamp(document) == stamp


def test_a_catalog_parses_from_bytes_and_finds_a_brief_in_either_copy():
    document = system("Be brief.") | {"instructions": {"system_prompt": "Be brief.\n\n## MINI-SCHEMA\n"}}
    catalog = Catalog.parse(json.dumps(document).encode("utf-8-sig"), "fraud")
    assert (catalog.prompt, catalog.brief, catalog.mode) == ("Be brief.", "## MINI-SCHEMA\n", "fraud")


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        ("<html>", ProtocolError, "not JSON"),
        ([], ProtocolError, "not a JSON object"),
        ({"messages": [{}]}, ProtocolError, "messages"),
        (system("") | {"verbs": {"find": 1}}, ProtocolError, "no list under verbs"),
        (system("") | {"tools": ["find"]}, ProtocolError, r"tools\[0\]"),
        (system("") | {"verbs": [{}] * 300}, LimitError, "300 verbs"),
        (system("x" * MAX_CATALOG_BYTES), LimitError, "16 MB"),
        ("[" * 100 + "]" * 100, LimitError, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_catalog_is_refused_by_name(source, error, words):
    with pytest.raises(error, match=f"^tea.json .*{words}"):
        Catalog.parse(source, what="tea.json")
