import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import zeus_nb
from tests.support.shop import honest
from zeus_nb.cli import main


def test_the_installed_command_answers_on_the_demo_with_no_key():
    demo = Path(zeus_nb.__file__).parent / "sources/files/demo"
    flights = pd.read_parquet(demo / "flights.parquet").merge(pd.read_parquet(demo / "airlines.parquet"), on="carrier")
    worst = flights.groupby("name").dep_delay.mean().nlargest(5)
    question = "Which 5 airlines have the highest average departure delay?"
    command = [Path(sys.executable).with_name("zeus-nb"), "ask", "--data", "demo", question]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert all(
        any(name in line and f"{delay:.2f}" in line for line in out.splitlines()) for name, delay in worst.items()
    )


def test_questions_share_their_sessions(llm, shop, capsys):
    shop.to_csv("orders.csv", index=False)
    llm.script(honest())
    ask = ["ask", "--data", "orders.csv", "--model", "scripted", "--base-url", llm.url]
    assert [main([*ask, "--session", "q3", "Total?"]), main([*ask, "--follow", "Again?"]), main(["sessions"])] == [
        0
    ] * 3
    assert capsys.readouterr().out.count("It is 2573.") == 2
    assert list(zeus_nb.connect("orders.csv").sessions.open("q3").df.question) == ["Total?", "Again?"]


def test_sql_prints_every_row_and_digit_and_no_control_code(capsys):
    assert main(["sql", "--data", "demo", "select i + 9007199254740993 as n, chr(27) from range(70) t(i)"]) == 0
    out = capsys.readouterr().out
    assert [int(line.split()[0]) - 9007199254740993 for line in out.splitlines()[1:]] == list(range(70))
    assert "\x1b" not in out


def test_a_narrow_pipe_that_closes_early_ends_the_command_quietly(tmp_path):
    (tmp_path / "cities.csv").write_text("city\nŁódź\n", encoding="utf-8")
    command = [Path(sys.executable).with_name("zeus-nb"), "sql", "--data", ".", "select city from cities, range(50000)"]
    narrow = os.environ | {"PYTHONIOENCODING": "ascii"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=narrow) as process:
        assert [process.stdout.readline().strip() for _ in range(2)] == [b"city", rb"\u0141\xf3d\u017a"]
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["ask", "--data", "demo", "Which pilots are happiest?"], 1, "happiest"),
        (["ask", "--data", "absent.csv", "Total?"], 2, "no file or folder"),
        (["ask", "Total?"], 2, "ZEUS_URL"),
        (["ask", "--data", "demo", "--follow", "--session", "q3", "Total?"], 2, "Give one of them"),
        (["doctor", "--config", "absent.json"], 2, "absent.json"),
        (["sql", "--data", "demo", "drop table flights"], 2, "read"),
    ],
)
def test_a_failure_has_an_exit_code_and_prints_no_result(capsys, arguments, code, message):
    assert main(arguments) == code
    out, err = capsys.readouterr()
    assert out == ""
    assert message in err
