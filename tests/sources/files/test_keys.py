import pandas as pd
import pytest

from zeus_nb.errors import ConfigError

TEAMS = pd.DataFrame({"id": [1, 2, 3], "name": ["a", "b", "c"]})


@pytest.mark.parametrize(
    ("column", "values", "found"),
    [
        ("team_id", [1, 1, 2], True),
        ("HomeTeamID", [1, 1, 2], True),
        ("team_id", [1.0, None, 2.0], True),
        ("team_id", [7, 8, 1], False),
        ("goals", [1, 1, 2], False),
        ("teams", [1, 1, 2], False),
        ("id", [1, 2, 3], False),
    ],
)
def test_a_key_is_inferred_only_where_name_and_values_agree(connect, column, values, found):
    keys = connect({"teams": TEAMS, "games": pd.DataFrame({column: values})}).keys
    assert keys == ({f"games.{column}": "teams.id"} if found else {})


def test_a_key_never_points_at_repeated_values(connect):
    assert connect({"teams": pd.concat([TEAMS, TEAMS]), "games": pd.DataFrame({"team_id": [1, 1]})}).keys == {}


def test_a_table_of_links_points_to_the_table_of_names(connect):
    links = pd.DataFrame({"tid": [1, 2, 3], "year": 2024})
    assert connect({"teams": TEAMS.rename(columns={"id": "tid"}), "titles": links}).keys == {"titles.tid": "teams.tid"}


def test_a_key_says_whether_a_join_would_lose_rows_and_follows_the_data(connect):
    games = pd.DataFrame({"team_id": [1, 2, 3]})
    data = connect({"teams": TEAMS, "games": games})
    assert data.schema.key("games", "team_id").total
    games.loc[0, "team_id"] = -1
    assert not data.schema.key("games", "team_id").total


def test_a_declared_key_shows_in_the_schema(connect):
    data = connect({"teams": TEAMS, "games": pd.DataFrame({"winner": [1, 1]})}, keys={"Games.Winner": "teams.id"})
    assert data.schema.df.set_index("column").references["winner"] == "teams.id"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"games.winer": "teams.id"}, "games.winner"), ({"teams.id": "games.winner"}, "other way"), (["a"], "mapping")],
)
def test_a_wrong_declaration_is_refused(connect, keys, cause):
    with pytest.raises(ConfigError, match=cause):
        connect({"teams": TEAMS, "games": pd.DataFrame({"winner": [1, 1]})}, keys=keys)
