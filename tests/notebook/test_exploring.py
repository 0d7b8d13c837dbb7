"""The magics that draw, explore and freeze answers."""

import pandas as pd
import pytest
from IPython.utils.capture import capture_output

import zeus_nb as zn
from tests.support.model_server import finish, sql
from tests.support.results import until

PLOTLY = "application/vnd.plotly.v1+json"
SALES = pd.DataFrame({"Sales Area": list("NNSS"), "kind": list("abab"), "sales": [4, 1, 2, 3]})


@pytest.fixture
def shell(shell):
    shell.user_ns["t"] = SALES
    shell.run("z = %zeus connect t")
    return shell


def shown(shell, cell):
    with capture_output() as captured:
        shell.run(cell)
    return [output.data for output in captured.outputs]


def chart(shell, cell):
    return next(output[PLOTLY] for output in shown(shell, cell) if PLOTLY in output)


def frozen(shell, line="%zeus freeze"):
    shell.run(line)
    return shell.rl_next_input


def test_sql_draws_a_chart_only_when_asked_and_still_gives_its_rows(shell):
    assert not any(PLOTLY in output for output in shown(shell, "%zeus sql from t"))
    drawn = chart(shell, '%zeus sql -o rows --x "Sales Area" --color kind --stack from t')
    assert ([bars["y"] for bars in drawn["data"]], drawn["layout"]["barmode"]) == ([[4, 2], [1, 3]], "relative")
    assert len(shell.user_ns["rows"]) == 4


@pytest.mark.parametrize("command", ["sql --x area from t", "ask --x area total sales by kind"])
def test_a_flag_that_names_no_column_lists_those_that_there_are(shell, command):
    assert "has no column area. Its columns are" in "".join(
        one["text/plain"] for one in shown(shell, f"%zeus {command}")
    )


def test_an_answer_shows_its_chart_once_wherever_it_is_displayed(shell):
    for cell in ("%zeus ask -a a total sales by kind", "a"):
        assert [PLOTLY in output for output in shown(shell, cell)] == [False, True, False]


def test_a_frozen_answer_from_a_database_defines_each_step_once(shell, llm):
    shell.run("import duckdb\ndb = duckdb.connect()\ndb.execute('create table n as from range(5) r(v)')")
    llm.script([sql("select v from n where v > 1"), sql("select sum(v) as total from r1"), finish("It is 9.")])
    shell.run(f"%zeus connect db\n%zeus model scripted --base-url {llm.url}\n%zeus ask The total?")
    cell = frozen(shell)
    assert cell.startswith("%%zeus sql")
    assert shell.run(cell).total[0] == 9


def test_a_frozen_answer_gives_the_same_rows_and_chart_with_no_model(shell, llm):
    first, second = "select * from t where sales > $least", "-- both\nwith r as (from r1) from r order by all;"
    llm.script([sql(first), sql(second), finish("Here they are.")])
    shell.run(f"least = 1\n%zeus model scripted --base-url {llm.url}")
    asked = chart(shell, "%zeus ask -o before --var least --stack Sales by area,\tand kind?")
    cell = frozen(shell)
    assert cell.startswith(
        '%%zeus sql --chart bar --x "Sales Area" --y sales --color kind --stack --var least\n-- Sales'
    )
    shell.run("%zeus model none")
    assert chart(shell, cell)["data"] == asked["data"]
    assert shell.run(cell).equals(shell.user_ns["before"])


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%zeus freeze", "no answer yet"),
        ("z.ask('why is the sky blue?')\n%zeus freeze", "no rows to freeze"),
        ("z.ask('total sales')\n%zeus freeze 2", "has 1 table, so there is no 2"),
        ("z.ask('total sales')\n%zeus freeze all", "takes the number"),
    ],
)
def test_freeze_says_why_it_cannot(shell, cell, message):
    with pytest.raises(zn.ConfigError, match=message):
        shell.run(cell)


def test_explore_takes_a_table_a_variable_or_the_last_answer(shell):
    assert len(shell.run("%zeus explore").df) == 4
    shell.run("a = z.ask('total sales by kind')\nfew = t.head(3)")
    assert [len(shell.run(f"%zeus explore {name}").df) for name in ("", "a", "few", "t")] == [2, 2, 3, 4]


def test_trace_is_of_the_last_question_however_it_was_asked(shell):
    shell.run("%zeus ask total sales\nz.ask('total sales by kind')")
    assert str(shell.run("%zeus trace")).startswith("Trace: total sales by kind")


@pytest.mark.parametrize("command", ["ask -o rows", "search -o rows"])
def test_a_box_binds_what_it_is_asked(shell, command):
    box = shell.run(f"%zeus {command}")
    box._handle_custom_msg({"kind": "ask", "text": "total sales"}, [])
    until(lambda: box.answer)
    assert shell.user_ns["rows"].iloc[0, 0] == 10


def test_the_ask_box_keeps_to_its_flags(shell, llm):
    llm.script([sql("select max(kind) || 'zz' as k from t"), finish("Here it is.")])
    box = shell.run(f"%zeus model scripted --base-url {llm.url}\n%zeus ask --share schema")
    box._handle_custom_msg({"kind": "ask", "text": "The last kind?"}, [])
    until(lambda: box.answer)
    assert box.answer.df.k[0] == "bzz"
    assert "bzz" not in str(box.answer.trace.sent)
