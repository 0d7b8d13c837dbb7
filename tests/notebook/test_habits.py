"""What people really do in a notebook: reload, rerun, paste, loop and interrupt."""

import re
import threading

import pytest

import zeus_nb as zn
from tests.support.model_server import Hang, Status, sql
from tests.support.shop import BY_CITY, TOTAL, honest, tool_replies
from zeus_nb.notebook.line import parse


def test_reloading_the_extension_keeps_the_model_and_the_last_question(connected, llm):
    connected.run("%zeus ask Total?\n%reload_ext zeus_nb")
    assert connected.run("%zeus trace").sent == llm.requests
    assert connected.run("%zeus connect orders").model.name == "scripted"


def test_in_a_function_its_own_variables_come_first(connected):
    connected.run(
        "city = 'Lima'\ndef f(city):\n    rows = %zeus sql --var city select $city as c\n    return rows.c[0]"
    )
    assert connected.run("f('Oslo')") == "Oslo"


def test_a_timed_question_keeps_its_question_mark(connected):
    assert connected.run("%time %zeus ask Total?").question == "Total?"


@pytest.mark.parametrize(
    ("pasted", "typed"),
    [
        ("connect “q3 sales.csv” old=‘Bo’s file.csv’", 'connect "q3 sales.csv" old="Bo’s file.csv"'),
        ("find orders --where city=“Oslo”", "find orders --where city=Oslo"),
        ("ask –o df —fresh Total — in all?", "ask -o df --fresh Total — in all?"),
        ("connect demo   # or sales.xlsx --dates", "connect demo"),
        ("ask --help", "help ask"),
        ("-h", "help"),
    ],
)
def test_a_pasted_line_reads_like_a_typed_one(pasted, typed):
    assert parse(pasted) == parse(typed)


def test_a_dash_or_a_hash_that_is_no_flag_or_comment_is_kept():
    assert parse("ask —or is it # 5?").text == "—or is it # 5?"
    assert parse("search orders #12").words == ["orders", "#12"]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%%zeus\nask Total?", "first line"),
        ("%%zeus ask\n-o df\nTotal?", "Flags go on the first line"),
        ("%zeus ask --fresh=false Total?", "takes no value"),
        ("for q in ['Total?']:\n    %zeus ask {q}", r"\.ask\(q\)"),
        ("%zeus sql from orders where city = ‘Oslo’", "straight quotes"),
        ("%zeus ask --var orders Total?", "orders is a table"),
        ("%zeus connect --add", "something to add"),
    ],
)
def test_a_slip_is_named_before_a_model_is_paid(connected, llm, cell, message):
    with pytest.raises(zn.ZeusError, match=message):
        connected.run(cell)
    assert llm.requests == []


def test_sessions_are_listed_before_anything_is_connected(shell):
    assert shell.run("%zeus sessions").empty


def test_a_failed_verb_leaves_no_stale_value_under_its_types_name(shell, shop):
    shop.to_csv("sales.csv", index=False)
    shell.run("%zeus connect sales.csv\n%zeus find sales -o sales")
    with pytest.raises(zn.VerbError):
        shell.run("%zeus find sales -o sales --where nope=1")
    assert "sales" not in shell.user_ns


def test_a_cell_that_adds_data_can_be_run_again(connected, shop, tmp_path):
    (tmp_path / "other").mkdir()
    for path in ("old.csv", "other/old.csv", "other/older.csv"):
        shop.to_csv(path, index=False)
    connected.run("more = orders.head(2)")
    cell = "%%zeus connect --add more old.csv other/*er.csv --key more.order_id=old.order_id\nAmounts are in euros."
    first = connected.run(cell).schema
    client = connected.run(cell)
    assert client.schema == first
    assert client.options.glossary.lines() == ["Amounts are in euros."]
    with pytest.raises(zn.DataError, match="table named old"):
        connected.run("%zeus connect --add other/old.csv")


def test_a_follow_up_is_as_private_as_its_question_and_has_its_variables(connected, llm):
    llm.script(honest(f"{TOTAL} where amount > $least"))
    connected.run("least = 1000\n%zeus ask --share schema --var least Total of the large?")
    assert connected.run("%zeus ask --follow And again?").df.total[0] == 1200
    assert not any("rows" in reply for request in llm.requests for reply in tool_replies(request))
    assert connected.run("%zeus ask --var least A new one?").text == "It is 1200."


def test_a_slow_background_question_does_not_overwrite_a_newer_value(connected, llm):
    allowed, answer = threading.Event(), honest(BY_CITY)
    llm.script(lambda request: allowed.wait(30) and answer(request))
    before = set(threading.enumerate())
    connected.run("%zeus ask --background -o df Who leads?")
    waiting = [thread for thread in set(threading.enumerate()) - before if "_finish_in_background" in thread.name]
    connected.run(f"%zeus sql -o df {TOTAL}")
    allowed.set()
    waiting[0].join(30)
    assert list(connected.user_ns["df"].total) == [2573]


def test_resume_binds_what_the_question_was_to_bind_and_names_an_older_question(connected, llm, capsys):
    llm.script([sql(TOTAL), Status(403)] * 2 + ["It is 2,573."] * 2)
    for cell in ("%zeus ask -o older First total?", "%zeus ask -o df Second total?"):
        with pytest.raises(zn.ModelError):
            connected.run(cell)
    connected.run("%zeus resume")
    assert connected.user_ns.pop("df").total[0] == 2573
    connected.run("%zeus resume")
    assert "df" not in connected.user_ns
    assert re.findall("Resuming: (.*)", capsys.readouterr().out) == ["First total?"]


def test_the_trace_of_a_failed_question_says_why(connected, llm):
    llm.script([Status(403, "No credit left.")])
    with pytest.raises(zn.ModelError):
        connected.run("%zeus ask Total?")
    assert "No credit left" in str(connected.run("%zeus trace"))


@pytest.mark.parametrize("cell", ["z.ask('Total?')", "z.ask_many(['Total?'])"])
def test_ctrl_c_in_python_is_one_line_too(connected, llm, capsys, monkeypatch, cell):
    def interrupt(*_):
        raise KeyboardInterrupt

    llm.script([Hang()])
    with connected.run("z = %zeus connect orders\nz"), monkeypatch.context() as patch:
        capsys.readouterr()
        patch.setattr("zeus_nb.display.frontend.Progress.show", interrupt)
        with pytest.raises(KeyboardInterrupt):
            connected.run(cell)
        patch.undo()
    assert re.fullmatch(r"Interrupted\..*\n", capsys.readouterr().out)


def test_ctrl_c_stops_a_loop_that_catches_errors(connected, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(zn.Client, "sql", interrupt)
    with pytest.raises(KeyboardInterrupt):
        connected.run("try:\n    %zeus sql select 1\nexcept Exception:\n    pass")
