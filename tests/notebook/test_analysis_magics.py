import pytest

import zeus_nb as zn
from tests.support.planted import trial


@pytest.fixture
def planted(shell):
    shell.user_ns["orders"] = trial(0).orders
    shell.run("%zeus connect orders")
    return shell


def test_profile_shows_the_report_and_binds_its_frame(planted, capsys):
    report = planted.run("%zeus profile orders -o df")
    assert list(planted.user_ns["df"].column) == trial(0).orders.column_names
    assert str(report) in capsys.readouterr().out


def test_why_takes_its_flags_and_shows_the_answer_once(planted, capsys):
    answer = planted.run('%zeus why average sales --period "March 2024" --by group_1 --where group_0=v0 -o df -a a')
    assert (planted.user_ns["a"], set(planted.user_ns["df"].dimension)) == (answer, {"group_1"})
    assert capsys.readouterr().out.count("Average sales where group_0 is v0") == 1


def test_a_declined_why_raises_and_leaves_no_stale_frame(planted):
    planted.user_ns["df"] = "stale"
    with pytest.raises(zn.NoAnswerError):
        planted.run("%zeus why nothing -o df")
    assert "df" not in planted.user_ns
