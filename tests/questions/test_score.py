import pandas as pd
import pytest

from tests.questions.report import comparison
from tests.questions.score import holds

ROWS = [["a", 1], ["b", 2], ["b", 2]]


@pytest.mark.parametrize(
    ("columns", "right"),
    [
        ({"n": [2.0, 1.0, 2.0], "extra": [7, 8, 9], "name": ["b", "a", "b"]}, True),
        ({"name": ["a", "b"], "n": [1, 2]}, False),
        ({"name": ["a", "a", "b"], "n": [1, 1, 2]}, False),
        ({"name": ["b", "a", "b"], "n": [1, 2, 2]}, False),
        ({"name": ["a", "b", "b"]}, False),
    ],
)
def test_rows_are_a_multiset_and_extra_columns_are_allowed(columns, right):
    assert holds(pd.DataFrame(columns), ROWS) is right


def test_values_are_compared_whatever_their_type():
    df = pd.DataFrame({"day": pd.to_datetime(["2024-03-01"]), "mean": [1 / 3], "none": [None], "big": [12_345_678]})
    assert holds(df, [["2024-03-01", 0.33333333, None, "12345678"]])
    assert not holds(df, [[12_345_679]])


def test_a_comparison_pairs_questions_by_id():
    def run(**verdicts):
        return [{"id": name, "kind": "one table", "verdict": verdict} for name, verdict in verdicts.items()]

    first, second = run(a="right", b="right", c="wrong", d="right"), run(c="right", b="declined", a="wrong")
    assert comparison(first, second).startswith("3 questions in both: 2 wins, 1 losses")
