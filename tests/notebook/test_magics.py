import json

import pytest

import zeus_nb as zn
from tests.support.model_server import finish
from tests.support.shop import BY_CITY, TOTAL, honest


def asked(llm):
    return [m["content"].split("\n\n(")[0] for m in llm.requests[-1]["messages"] if m["role"] == "user"]


@pytest.mark.parametrize(
    "cell",
    ["%zeus ask {}", "%%zeus ask {}", "%%zeus ask\n{}", "x = %zeus ask {}\nx", "if True:\n    x = %zeus ask {}\nx"],
)
@pytest.mark.parametrize("question", ["How many?", 'What\'s {orders} in $orders ("net" --fresh # all??'])
def test_a_question_arrives_as_typed_in_every_form(connected, llm, cell, question):
    assert connected.run(cell.format(question)).question == question
    assert asked(llm) == [question]


def test_other_question_marks_are_left_alone(shell):
    assert "pinfo" in shell.transform_cell("%zeus?")
    assert "pinfo" in shell.transform_cell("orders?")
    assert shell.run("'''\n%zeus ask Why?\n'''") == "\n%zeus ask Why?\n"


def test_flags_bind_the_frame_and_the_answer_which_is_shown_once(connected, llm, capsys):
    llm.script(honest(f"{TOTAL} where amount > $least"))
    connected.user_ns["least"] = 1000
    answer = connected.run("%%zeus ask -o df -a a --var least\nTotal of the large?")
    assert (connected.user_ns["a"], connected.user_ns["df"].total[0]) == (answer, 1200)
    assert capsys.readouterr().out.count("It is 1200.") == 1
    connected.run("a")
    assert "It is 1200." in capsys.readouterr().out


def test_sql_sees_the_frame_as_it_is_now_and_variables_as_values(connected):
    connected.run('orders = orders.head(2); city = "\' or 1=1 --"')
    assert connected.run(f"%%zeus sql\n{TOTAL}").total[0] == 1540
    assert connected.run("%zeus sql --var city from orders where city = $city").empty
    connected.run("secret = orders")
    with pytest.raises(zn.QueryError, match="no table secret"):
        connected.run("%zeus sql from secret")


@pytest.mark.parametrize(
    "cell",
    [
        "%zeus sql -o df select nope",
        "%zeus ask --frsh x -o df Total?",
        "%zeus ask -o df Total?",
        "%zeus find -o df nope",
    ],
)
def test_a_failure_raises_without_a_traceback_and_leaves_no_stale_value(connected, llm, capsys, cell):
    llm.script([finish("No.", policy_action="refuse")])
    connected.user_ns["df"] = "stale"
    with pytest.raises(zn.ZeusError):
        connected.run(cell)
    assert "df" not in connected.user_ns
    assert "Traceback" not in capsys.readouterr().out


def test_a_failure_never_deletes_the_connected_frame(connected):
    with pytest.raises(zn.QueryError):
        connected.run("%zeus sql -o orders select nope from orders")
    assert len(connected.user_ns["orders"]) == 5


def test_each_question_stands_alone_unless_it_follows(connected, llm):
    connected.run("%zeus ask First?\n%zeus ask Second?")
    assert asked(llm) == ["Second?"]
    connected.run("%zeus ask --follow Third?")
    assert asked(llm) == ["Second?", "Third?"]


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_cell_run_again_replaces_its_turn(connected, llm, has_ids):
    for cell_id, question in [("a", "First?"), ("b", "Second?"), ("c", "Third?"), ("b", "Second?")]:
        answer = connected.run(f"%zeus ask --fresh --session q3 {question}", cell_id if has_ids else None)
    assert asked(llm) == ["First?", "Second?"]
    assert list(answer.session.df.question) == ["First?", "Second?", "Third?"]


def test_verbs_take_flags_json_and_variables(connected):
    connected.run("%zeus find orders -o oslo --where city=Oslo --order-by amount --desc --limit 5")
    assert list(connected.user_ns["oslo"].amount) == [1200, 75]
    assert list(connected.run("%zeus project oslo --fields city,amount").columns[:2]) == ["city", "amount"]
    assert connected.run('%zeus find orders --where {"order_id": 4} --count')["count"][0] == 1
    assert len(connected.run('%%zeus find orders\n{"where": {"city": "Lima"}}')) == 2
    assert list(connected.run("%zeus search orders pun").city) == ["Pune"]
    with pytest.raises(zn.VerbError, match="sql"):
        connected.run('%zeus find orders --where {"amount": {"$gt": 5}}')


def test_connect_takes_files_beside_frames_and_a_glossary(connected, llm, tmp_path):
    (tmp_path / "city list.csv").write_text("city,land\nOslo,Norway\nLima,Peru\nPune,India\n")
    connected.run("%%zeus connect --add places='city list.csv' --key orders.city=places.city\nsales: orders.amount")
    assert connected.run("%zeus schema").key("orders", "city").target == "places"
    connected.run("%zeus ask Sales?")
    assert "sales: orders.amount" in llm.requests[0]["messages"][0]["content"]


def test_the_other_subcommands(connected, llm, capsys):
    llm.script(honest(BY_CITY))
    connected.run("%zeus ask --session q3 Who leads?")
    assert connected.run("%zeus trace").sent == llm.requests
    assert list(connected.run("%zeus sessions")["name"]) == ["q3"]
    assert json.dumps(connected.run("%zeus lint --json"))
    connected.run("%zeus compact\n%zeus sessions delete q3\n%zeus model none\n%zeus help ask\n%zeus")
    out = capsys.readouterr().out
    assert all(words in out for words in ("tokens to", "Deleted", "built-in planner", "--background", "doctor"))


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%zeus ask Total?", "Nothing is connected"),
        ("%zeus connect ordrs", "no DataFrame, file or folder named ordrs"),
        ("%zeus connect orders\n%zeus sql --var x select $x", "no variable x"),
        ("%zeus connect orders\n%zeus sql -o 1st select 1", "name of a variable"),
        ("%zeus connect orders\n%zeus resume", "no question to resume"),
        ("%zeus connect orders\ndel orders\n%zeus sql from orders", "no longer exists"),
    ],
)
def test_a_mistake_names_its_cause(shell, cell, message):
    with pytest.raises(zn.ZeusError, match=message):
        shell.run(cell)
