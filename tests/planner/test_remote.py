import pandas as pd
import pytest

import zeus_nb as zn
from tests.questions.score import holds
from tests.support.zeus_server import SCOPE, TOKEN, ZeusServer


@pytest.fixture(scope="module")
def server():
    """More rows than a server lists, with the extremes beyond the first page."""
    towns = pd.DataFrame({"name": [f"Town {n}" for n in range(500)], "height": range(500), "country": "Peru"})
    towns.loc[497:, "country"] = "New Zealand"
    with ZeusServer({"towns": towns}) as server:
        yield server


@pytest.fixture
def remote(server):
    with zn.connect(server.url, scope=SCOPE, token=TOKEN, replay=False) as z:
        yield z


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("How many towns are there?", [[500]]),
        ("How many towns are in Peru?", [[497]]),
        ("What is the maximum height of towns in Peru?", [[496]]),
        ("Which 2 towns have the greatest height?", [["Town 499", 499], ["Town 498", 498]]),
        ("Names of the towns in New Zealand", [["Town 497"], ["Town 498"], ["Town 499"]]),
    ],
)
def test_exact_verbs_answer(remote, question, rows):
    answer = remote.ask(question)
    assert answer.ok, answer.text
    assert answer.complete
    assert holds(answer.df, rows)


def test_a_follow_up_finds_its_value(remote):
    assert remote.ask("How many towns are in Peru?").ask("and New Zealand?").df.iloc[0, 0] == 3


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("What is the average height of towns?", "cannot total or average"),
        ("How many towns per country?", "cannot group"),
        ("How many towns have a height above 5?", "cannot filter"),
        ("How many towns are not in Peru?", "cannot filter"),
        ("How many towns are in Chile?", "“Chile”"),
        ("Which towns have the greatest height?", "say how many"),
        ("Height by country", "cannot group"),
        ("List the towns in Peru", "only some of the rows"),
    ],
)
def test_anything_else_is_declined(remote, question, reason):
    answer = remote.ask(question)
    assert answer.stop == "declined"
    assert reason in answer.text
