from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from zeus_nb.agent.output_schema import apply_output_schema, check_output_schema
from zeus_nb.agent.rule_checks import audit_rules, unaudited
from zeus_nb.core.rules import read_rule
from zeus_nb.core.schema import Column, Key, Schema, TableSchema
from zeus_nb.core.table import Table
from zeus_nb.errors import ConfigError
from zeus_nb.zeus.protocol.catalog import Catalog
from zeus_nb.zeus.remote.exchange import allowed_fields

SCHEMA = Schema(
    tables=(
        TableSchema(
            name="Beer", columns=tuple(Column(name=n, type="scalar") for n in ("name", "abv", "maker", "geo.lat"))
        ),
    ),
    keys=(Key(table="Beer", column="maker", target="Brewery", target_column="id"),),
)


def rows(*names, **about):
    return Table(pa.table({name: [1] for name in names}), **about)


def shaped(table, output_schema=None, guidance=None):
    catalog = None if guidance is None else Catalog({"guidance": {"injections": guidance}})
    result = apply_output_schema(table, output_schema) or (allowed_fields(table, catalog, SCHEMA) if catalog else table)
    return result.data.column_names, list(result.notes)


@pytest.mark.parametrize(
    "wanted", [["abv", "name"], {"beer": ["ABV", "name"]}, {"entity_type": "Beer", "fields": ["abv", "name"]}]
)
def test_output_schema_picks_and_orders_fields_and_beats_the_catalogs(wanted):
    found = rows("name", "id", "secret", "abv", entity_type="Beer")
    names, notes = shaped(found, wanted, {"output_schema": {"Beer": ["secret"]}})
    assert names == ["id", "abv", "name"]
    assert notes == ["Left out, as not in output_schema: secret."]


def test_a_schema_for_another_type_does_not_apply():
    assert shaped(rows("a", "b", query="q", inputs=("wine",)), {"Beer": ["a"]}) == (["a", "b"], [])
    assert shaped(rows("a", "b", query="q", inputs=("beer",)), {"Beer": ["a"]})[0] == ["a"]
    assert shaped(rows("a", "b", query="q", inputs=("r1",)), {"Beer": ["a"]})[0] == ["a"]


def test_absent_fields_are_told_and_a_count_is_never_emptied():
    assert shaped(rows("name"), ["name", "ibu"]) == (["name"], ["In output_schema but not in the rows: ibu."])
    names, notes = shaped(rows("count"), ["name"])
    assert names == ["count"]
    assert "none of the fields" in notes[0]


def test_the_catalogs_schema_keeps_computed_columns():
    guidance = {"output_schema": {"entity_type": "Beer", "fields": ["name"]}}
    assert shaped(rows("name", "abv", "mean", query="q", inputs=("r1",)), None, guidance)[0] == ["name", "mean"]
    assert shaped(rows("name", "abv", entity_type="Beer"), None, {"output_schema": "name"})[0] == ["name", "abv"]


def test_the_servers_schema_drops_only_unknown_fields_of_a_known_type():
    known = ["id", "node_id", "score", "name", "geo", "maker.city"]
    names, notes = shaped(rows(*known, "_cas", entity_type="Beer"), None, {})
    assert (names, notes) == (known, ["Left out, as not in the schema of Beer: _cas."])
    for untouched in (rows("name", "x"), rows("name", "x", entity_type="Wine"), rows("name", "x", query="q")):
        assert shaped(untouched, None, {}) == (["name", "x"], [])
    assert shaped(rows("name", "x", entity_type="Beer")) == (["name", "x"], [])


@pytest.mark.parametrize("wrong", ["name", [], {"Beer": "name"}, {"Beer": [1]}, {"fields": None}, 5])
def test_a_wrong_output_schema_is_refused(wrong):
    with pytest.raises(ConfigError, match="must list field names"):
        check_output_schema(wrong)


BEERS = Table(
    pa.table(
        {
            "ABV": [4.5, 9.0, 12.5, None],
            "stock": [1, 2, 3, 4],
            "style": pa.array(["ale", "stout", "ale", None]).dictionary_encode(),
            "price": [Decimal("19.99"), Decimal("0.07"), Decimal("20.00"), None],
            "sold": [True, False, False, None],
            "day": [date(2024, 1, n) for n in (1, 2, 3, 4)],
            "at": [datetime(2024, 1, n, tzinfo=UTC) for n in (1, 2, 3, 4)],
        }
    ),
    entity_type="Beer",
)


@pytest.mark.parametrize(
    ("rule", "broken"),
    [
        ({"deny_when": {"abv": {">": 9}}}, 1),
        ({"deny_when": {"abv": {">=": 9}, "style": "ale"}}, 1),
        ({"deny_when": {"abv": {">": 4, "<": 10}}}, 2),
        ({"deny_when": {"abv": None}}, 1),
        ({"deny_when": {"abv": {">": "9"}}}, 0),
        ({"deny_when": {"stock": {"<=": 2.5}}}, 2),
        ({"deny_when": {"stock": True}}, 0),
        ({"deny_when": {"style": {"in": ["stout", None]}}}, 2),
        ({"deny_when": {"style": {"in": []}}}, 0),
        ({"deny_when": {"style": {"!=": "ale"}}}, 2),
        ({"deny_when": {"price": {"in": [19.99, 0.07]}}}, 2),
        ({"deny_when": {"sold": False}}, 2),
        ({"deny_when": {"day": {">": "2024-01-02"}}}, 2),
        ({"deny_when": {"at": {"<": date(2024, 1, 2)}}}, 1),
        ({"require": {"abv": {"<": 10}}}, 2),
        ({"require": {"stock": {">": 0}}}, 0),
        ({"require": {"stock": {">": 1}, "absent": 1}}, 1),
    ],
)
def test_rows_are_held_against_a_predicate(rule, broken):
    (check,) = audit_rules([read_rule(rule, "x")], BEERS)
    assert check.passed == (not broken)
    assert check.detail.startswith(f"{broken} of 4 rows" if broken else "4 rows checked")


def test_a_rule_that_cannot_be_checked_neither_passes_nor_fails():
    written = {
        "prose": "Be kind.",
        "column": {"require": {"ibu": {">": 0}}},
        "type": {"entity_type": "Wine", "deny_when": {"stock": 1}},
        "operator": {"deny_when": {"stock": {"~": 1}}},
    }
    rules = [read_rule(entry, name) for name, entry in written.items()]
    assert audit_rules(rules, BEERS) == []
    assert [note.rpartition(": ")[2] for note in unaudited(rules, BEERS)] == [f"{name}." for name in written]


def test_no_rows_break_no_rule():
    (check,) = audit_rules([read_rule({"require": {"stock": 9}}, "x")], Table(BEERS.data.slice(0, 0)))
    assert check.passed
