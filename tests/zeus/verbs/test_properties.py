"""Seeded random tables and calls, against pandas."""

from contextlib import suppress

import pandas as pd
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.local_verbs import Local
from tests.support.verb_cases import CASES, plain_rows
from zeus_nb.errors import VerbError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)

VALUES = {
    "n": st.sampled_from([-1, 0, 7, 2**62 + 1]),
    "x": st.sampled_from([-0.5, 0.0, 0.1, 1e300]),
    'a "b".c': st.sampled_from(["", "é", "'", "%", "1"]),
    "flag": st.booleans(),
    "parent_id": st.integers(0, 4),
}
TYPES = pa.schema(zip(VALUES, [pa.int64(), pa.float64(), pa.string(), pa.bool_(), pa.int32()], strict=True))
PARENTS = pd.DataFrame({"id": [3, 1, 2], "label": ["c", "a", "b"]})

rows = st.lists(st.fixed_dictionaries({name: st.none() | values for name, values in VALUES.items()}), max_size=25)
wheres = st.lists(st.sampled_from(list(VALUES)), max_size=2, unique=True).flatmap(
    lambda names: st.fixed_dictionaries({name: VALUES[name] for name in names})
)


def connected(records):
    """The table is held in several parts, as a large one would be."""
    table = pa.Table.from_batches(pa.Table.from_pylist(records, TYPES).to_batches(4), TYPES)
    df = table.to_pandas(types_mapper=pd.ArrowDtype)
    local = Local({"t": table, "parents": PARENTS}, keys={"t.parent_id": "parents.id"})
    return local, df.assign(doc_key=[f"t:#{place}" for place in df.index])


def matching(df, where):
    for name, value in where.items():
        df = df[(df[name] == value).fillna(False).astype(bool)]
    return df


@seeded
@given(rows, wheres, st.sampled_from(list(VALUES)), st.booleans(), st.integers(1, 30))
def test_find_counts_lists_and_ranks(records, where, by, ascending, limit):
    local, df = connected(records)
    expected = matching(df, where)
    assert local.find("t", where=where, **{"return": "count"})["count"][0] == len(expected)
    assert local.table("find", {"entity_type": "t", "where": where, "limit": limit}).complete == (
        len(expected) <= limit
    )
    top = local.find("t", where=where, order_by=f"field:{by}", asc=ascending, limit=limit)
    assert plain_rows(top[df.columns]) == plain_rows(
        expected.sort_values(by, ascending=ascending, kind="stable")[:limit]
    )


@seeded
@given(rows, wheres, wheres, st.sampled_from(["union", "intersect", "difference", "xor"]))
def test_sets_and_joins(records, first, second, op):
    local, df = connected(records)
    a, b = set(matching(df, first).doc_key), set(matching(df, second).doc_key)
    kept = df[df.doc_key.isin({"union": a | b, "intersect": a & b, "difference": a - b, "xor": a ^ b}[op])]
    inputs = [local.find("t", where=where).node_id for where in (first, second)]
    ids = local.df("set", {"op": op, "inputs": inputs}).node_id
    joined = local.df("project", {"ids": ids, "fields": ["parent_id.label"]})
    labels = dict(zip(PARENTS.id, PARENTS.label, strict=True))
    assert sorted(plain_rows(joined[["doc_key", "parent_id.label"]])) == sorted(
        (key, labels.get(parent)) for key, parent in plain_rows(kept[["doc_key", "parent_id"]])
    )


@seeded
@given(rows, st.sets(st.sampled_from(list(PARENTS.id)), min_size=1), st.sampled_from(list(VALUES)))
def test_a_walk_counts_groups(records, parents, by):
    local, df = connected(records)
    start = {"entity_type": "parents", "src_keys": [f"parents:{parent}" for parent in parents]}
    walk = {"from": start, "path": [{"inverse": "t.parent_id"}], "aggregate": {"group_by": by}}
    counted = local.df("traverse", {"shape": "walk_path", "walk_path": walk})
    expected = df[df.parent_id.isin(parents)].groupby(by, dropna=False).size().reset_index()
    assert dict(plain_rows(counted)) == dict(plain_rows(expected))


ODD = [
    None,
    True,
    -1,
    2**70,
    1.5,
    "",
    "*",
    "\0",
    "field:*",
    "@s1",
    "@s1.ids",
    "@s1.items[*].pages",
    "books:x",
    "authors",
]
odd = st.recursive(
    st.sampled_from(ODD),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "inverse", "$gt"]), inner, max_size=1)
    ),
    max_leaves=3,
)


def spoiled(data, value):
    """The value with one part of it, at any depth, replaced."""
    if not (isinstance(value, dict | list) and value and data.draw(st.integers(0, 4))):
        return data.draw(odd)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = spoiled(data, value[key])
    return copy


@settings(seeded, max_examples=200)
@given(st.sampled_from(CASES), st.booleans(), st.data())
def test_a_spoiled_call_gives_a_sound_table_or_a_verb_error(local, case, as_step, data):
    verb, arguments = case.verb, spoiled(data, case.arguments)
    if as_step and verb != "pipeline":
        first = {"as": "s1", "verb": "find", "entity_type": "books", "limit": 3}
        verb, arguments = "pipeline", {"steps": [first, {"as": "s2", "verb": verb, "params": arguments}]}
    with suppress(VerbError):
        table = local.table(verb, arguments).data
        table.validate(full=True)
        assert table.num_columns
