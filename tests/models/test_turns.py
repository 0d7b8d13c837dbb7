"""The faults again, now at each step of a whole question."""

import pandas as pd
import pytest

import zeus_nb as zn
from tests.models.asking import QUICK
from tests.support.model_server import Cut, Hang, ModelServer, Reset, Status, finish, sql, text

KEY = "sk-test-0123456789abcdef"
STEPS = [sql("select sum(n) as total from t"), finish("The total is 7.")]
PASSING = {
    "409": Status(409, KEY),
    "429": Status(429, KEY, {"Retry-After": "0"}),
    "503": Status(503, f"<html><title>{KEY}</title></html>"),
    "page": Status(200, "<html></html>"),
    "reset": Reset(),
    "cut": Cut("The total is 7"),
    "ended early": Cut("The total is 7", cleanly=True),
}
LASTING = {"401": Status(401, KEY), "hang": Hang(), "stall": Hang("The total is 7")}

at_each_step = pytest.mark.parametrize("step", [0, 1])


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def model(server):
    return server.model(api_key=KEY, retry=QUICK)


@pytest.fixture
def z(model):
    with zn.connect({"t": pd.DataFrame({"n": [3, 4]})}, model=model, replay=False) as client:
        yield client


@at_each_step
@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
def test_a_question_recovers_from_a_passing_fault(z, server, fault, step):
    server.script([*STEPS[:step], fault, *STEPS[step:]])
    answer = z.ask("What is the total?")
    assert (answer.ok, answer.text, answer.df["total"].tolist()) == (True, "The total is 7.", [7])
    assert answer.trace.df["kind"].tolist().count("retry") == 1
    assert KEY not in f"{answer.trace.df.to_csv()} {answer.trace.sent}"


@at_each_step
@pytest.mark.parametrize("name", [*PASSING, *LASTING])
def test_a_fault_that_stays_is_an_error_and_the_client_goes_on(z, server, model, name, step):
    fault = (PASSING | LASTING)[name]
    server.script([*STEPS[:step], *[fault] * 4])
    model.timeout = 0.3 if isinstance(fault, Hang) else 60
    with pytest.raises(zn.ModelError) as caught:
        z.ask("What is the total?")
    assert KEY not in str(caught.value)
    server.script(STEPS)
    model.timeout = 60
    assert z.ask("What is the total?").text == "The total is 7."


@at_each_step
def test_running_out_of_tokens_is_not_ok(z, server, step):
    server.script([*STEPS[:step], text("The total is 7", finish_reason="length")])
    assert z.ask("What is the total?").stop == "max_output"


def test_a_query_written_as_text_is_run(z, server):
    server.script(["It is 99:\n```sql\nselect sum(n) as total from t\n```", "The total is 7."])
    answer = z.ask("What is the total?")
    assert (answer.text, answer.df["total"].tolist()) == ("The total is 7.", [7])
