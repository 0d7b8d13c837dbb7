import random

import pandas as pd
import pytest

from tests.support.local_verbs import Local
from zeus_nb.errors import VerbError
from zeus_nb.sources.files import suggest

NAMES = [
    "Port of Denver",
    "Denver International",
    "Denver",
    "Denverton",
    "São Paulo",
    "Tromsø",
    "New York",
    "O'Hare",
    "東京国際空港",
    None,
]
PLACES = pd.DataFrame({"code": [f"X{n}Q" for n in range(len(NAMES))], "name": NAMES, "land": "Here", "height": 5})


@pytest.fixture(scope="module")
def places():
    return Local({"places": PLACES, "visits": pd.DataFrame({"note": ["Denver again", "Denver again"], "days": 1})})


def test_whole_names_come_first_then_first_words_then_prefixes(places):
    hits = places.suggest("denver")
    assert [hit.name for hit in hits] == ["Denver", "Denver International", "Port of Denver", "Denverton"]
    assert hits[0].score == 1 > hits[1].score > hits[2].score > hits[3].score > 0
    assert places.suggest("denver", limit=2) == hits[:2]


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("SAO pa", "São Paulo"),
        ("tromso", "Tromsø"),
        ("ohare", "O'Hare"),
        ("york new", "New York"),
        ("国際", "東京国際空港"),
        ("x6q", "New York"),
        ("pualo", "São Paulo"),
        ("tomso", "Tromsø"),
        ("trromso", "Tromsø"),
        ("kromso", "Tromsø"),
        ("internaxion", "Denver International"),
        ("new yrk", "New York"),
    ],
)
def test_what_is_forgiven(places, typed, name):
    assert [hit.name for hit in places.suggest(typed)] == [name]


@pytest.mark.parametrize("typed", ["", "%_", "dnevre", "nwe yrk", "sax", "denver york"])
def test_what_is_not(places, typed):
    assert places.suggest(typed) == []


def test_a_hit_has_a_subtitle_and_an_id_that_get_takes(places):
    (hit,) = places.suggest("troms")
    assert (hit.subtitle, hit.entity_type) == ("X5Q · Here", "places")
    assert list(places.df("get", {"ids": [hit.id]})["name"]) == ["Tromsø"]


def test_a_table_without_names_is_searched_only_when_asked_for(places):
    assert [(hit.name, hit.subtitle) for hit in places.suggest("again", "visits")] == [("Denver again", "days 1")] * 2
    assert places.suggest("again") == []
    with pytest.raises(VerbError, match="The types are places"):
        places.suggest("den", "place")


def test_the_index_is_built_when_first_needed_and_again_after_a_change(monkeypatch, tmp_path):
    built, build = [], suggest._words_by_row
    monkeypatch.setattr(suggest, "_words_by_row", lambda texts: built.append(len(texts)) or build(texts))
    pd.DataFrame({"id": [1], "name": ["Oslo"]}).to_parquet("towns.parquet")
    local = Local(tmp_path / "towns.parquet")
    local.find("towns")
    assert built == []
    assert local.suggest("os") and local.suggest("osl") and built == [1]
    pd.DataFrame({"id": [1, 2], "name": ["Bergen", "Ostend"]}).to_parquet("towns.parquet")
    assert [hit.id for hit in local.suggest("os")] == ["towns:2"]


@pytest.mark.parametrize("typed", ["a", "ab", "aba", "b a", "ab ba", "abab"])
def test_a_short_list_is_the_start_of_a_long_one(typed):
    """A short list is picked from a few candidates, and names here repeat words, so one row is several of them."""
    rng = random.Random(0)
    names = [" ".join(rng.choices(["a", "ab", "aba", "abb", "ba"], k=rng.randint(1, 9))) for _ in range(300)]
    local = Local({"things": pd.DataFrame({"name": names})})
    everything = local.suggest(typed, limit=300)
    if typed != "abab":  # It matches only as a typo.
        wanted = [name for name in names if all(f" {word}" in f" {name}" for word in typed.split())]
        assert sorted(hit.name for hit in everything) == sorted(wanted)
    assert len(everything) > 20
    assert [local.suggest(typed, limit=limit) for limit in (1, 3, 20)] == [everything[:n] for n in (1, 3, 20)]
