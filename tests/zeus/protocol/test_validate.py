import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

from zeus_nb.errors import VerbError
from zeus_nb.zeus.protocol.verbs import read_steps, validate

FIND = {"as": "a", "verb": "find", "entity_type": "Tea"}


def walk(**changes):
    return {
        "shape": "walk_path",
        "walk_path": {"from": {"entity_type": "Tea", "doc_key": "t"}, "path": ["x"]} | changes,
    }


def test_python_values_become_json():
    where = {"year": np.int64(2020), "day": date(2020, 1, 2), "hot": np.True_}
    given = {"entity_type": "Tea", "where": where, "limit": 5.0, "narrow_to": pd.Series(["a"]), "asc": None}
    assert validate("find", given | {"rewind": True}) == {
        "entity_type": "Tea",
        "where": {"year": 2020, "day": "2020-01-02", "hot": True},
        "limit": 5,
        "narrow_to": ["a"],
    }


def test_a_step_has_three_spellings():
    steps = [
        FIND | {"where": {"handle": "@tea.shop"}},
        {"name": "b", "tool": "find", "args": {"entity_type": "Pot"}, "limit": 1, "previous_ids": True},
        {"as": "c", "verb": "get", "params": {"ids": "@b.ids"}, "args": {"ids": []}},
    ]
    assert [(step.name, step.arguments) for step in read_steps(validate("pipeline", {"steps": steps}))] == [
        ("a", {"entity_type": "Tea", "where": {"handle": "@tea.shop"}}),
        ("b", {"entity_type": "Pot", "narrow_to": "@a.node_ids"}),
        ("c", {"ids": "@b.ids"}),
    ]


@pytest.mark.parametrize(
    ("verb", "arguments", "words"),
    [
        ("fnd", {}, "The verbs are find"),
        ("find", [], "must be an object"),
        ("find", {"entity_type": "Tea", "limit": True}, "limit must be a whole number"),
        ("find", {"entity_type": "Tea", "where": {"$or": [{"a": 1}]}}, "Use sql"),
        ("find", {"entity_type": "Tea", "where": {"price >": 1}}, "WHERE price > 1"),
        ("find", {"entity_type": "Tea", "where": {"a": object()}}, "cannot be an argument"),
        ("search", {"strategy": "fts"}, "query_text"),
        ("set", {"op": "union", "inputs": [["a"]]}, "2 to 8"),
        ("traverse", {"shape": "path", "from": ["a"]}, "needs to"),
        ("traverse", walk(path=["x"] * 5), "1 to 4 hops"),
        ("traverse", walk(**{"from": {"entity_type": "Tea", "where": {}}}), "exactly one"),
        ("traverse", walk(**{"from": {"entity_type": "Tea", "where": {"a": {"$lt": 1}}}}), "a < 1"),
        ("traverse", walk(aggregate={"group_by": "a"}, **{"return": ["a"]}), "not both"),
        ("pipeline", {"steps": [FIND] * 9}, "PIPELINE_TOO_MANY_STEPS"),
        ("pipeline", {"steps": [FIND], "return": ["b"]}, "PIPELINE_UNKNOWN_RETURN"),
        ("pipeline", {"steps": [FIND, FIND]}, "is taken"),
        ("pipeline", {"steps": [FIND | {"as": "status"}]}, "is taken"),
        ("pipeline", {"steps": [FIND | {"where": {"a": {"$gt": 1}}}]}, "find (step a): where"),
    ],
)
def test_a_refusal_names_the_argument(verb, arguments, words):
    with pytest.raises(VerbError, match=re.escape(words)):
        validate(verb, arguments)
