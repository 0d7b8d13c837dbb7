"""The client against our own server: the same frames as on local data, and the agent end to end."""

import pandas as pd
import pytest

import zeus_nb as zn
from tests.support.model_server import call, finish, sql
from tests.support.verb_cases import CASES, REFUSALS, library
from tests.support.zeus_server import PASSWORD, SCOPE, TOKEN, USERNAME, ZeusServer
from zeus_nb.agent.events import Audited
from zeus_nb.errors import VerbError

pytestmark = pytest.mark.filterwarnings("ignore::zeus_nb.errors.ZeusWarning")

AVERAGE = "Average delay by airline"
BY_AIRLINE = sql("SELECT carrier, avg(dep_delay) AS delay FROM r1 GROUP BY carrier")


@pytest.fixture(scope="module")
def served():
    with ZeusServer(library()) as server, zn.connect(server.url, scope=SCOPE, token=TOKEN, config={}) as z:
        yield z


@pytest.fixture(scope="module")
def local():
    with zn.connect(library()) as z:
        yield z


@pytest.fixture(scope="module")
def demo_server():
    with ZeusServer("demo") as server:
        yield server


@pytest.fixture
def demo(demo_server):
    with zn.connect(demo_server.url, scope=SCOPE, username=USERNAME, password=PASSWORD) as z:
        yield z


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_the_verb_suite(served, local, case):
    df = served.call(case.verb, case.arguments)
    case.check(df, df.attrs["zeus"]["complete"])
    pd.testing.assert_frame_equal(df, local.call(case.verb, case.arguments), check_dtype=not df.isna().all().any())


@pytest.mark.parametrize(("verb", "arguments"), [refusal[:2] for refusal in REFUSALS])
def test_the_refusals(served, verb, arguments):
    with pytest.raises(VerbError):
        served.call(verb, arguments)


def test_several_returned_steps_are_stacked_as_in_process(served, local):
    steps = [{"as": name, "verb": "find", "entity_type": name, "limit": 2} for name in ("authors", "loans")]
    stacked = [z.call("pipeline", {"steps": steps, "return": ["authors", "loans"]}) for z in (served, local)]
    pd.testing.assert_frame_equal(*stacked)
    assert list(stacked[0].step) == ["authors"] * 2 + ["loans"] * 2


def test_suggestions_are_those_of_local_data(served, local):
    for text in ("mens", "jose nun", "Pat O'B"):
        hits = served.suggest(text)
        assert {hit.name for hit in hits} == {hit.name for hit in local.suggest(text)} == set(served.get(hits).name)


def test_fields_named_like_the_protocols_own_keys():
    odd = {"name": ["Ann", "Bob"], "missing": [True, False], "source": ["web", None], "score": [7, 8], "id": [4, 5]}
    data = {"people": pd.DataFrame(odd | {"type": ["people", "x"], "status": ["failed", "ok"], "error": ["e", None]})}
    with ZeusServer(data) as server, zn.connect(server.url, scope=SCOPE, token=TOKEN) as z, zn.connect(data) as own:
        ids = own.find("people")
        for read in (lambda z: z.find("people"), lambda z: z.get(ids), lambda z: z.search("people", "bob")):
            pd.testing.assert_frame_equal(read(z), read(own))
        pd.testing.assert_frame_equal(z.project(ids, ["missing"]), own.project(ids, ["missing"]))


@pytest.mark.parametrize(
    "first",
    [
        call("find", entity_type="flights"),
        call("find", entity_type="flights", limit=1_000_000),
        call(
            "pipeline",
            steps=[
                {"as": "a", "verb": "find", "entity_type": "flights", "limit": 100},
                {"as": "b", "verb": "project", "ids": "@a.node_ids", "fields": ["carrier", "dep_delay"]},
            ],
        ),
    ],
)
def test_a_sample_is_never_shown_as_the_whole(demo, llm, first):
    llm.script([first, BY_AIRLINE, finish("These are the averages.")])
    answer = demo.ask(AVERAGE, model=llm.model())
    assert "incomplete" in llm.requests[-1]["messages"][-1]["content"]
    for shown in (answer, demo.ask(AVERAGE)):
        assert not shown.complete
        assert not shown.df.attrs["zeus"]["complete"]
        assert str(shown).index("ncomplete") < str(shown).index("These are the averages.")
    assert shown.replayed


def test_the_planner_gives_no_answer_that_the_verbs_cannot_give_exactly(demo):
    assert not demo.ask(AVERAGE).ok
    assert not demo.ask("Average dep_delay by carrier in flights").ok


def test_an_exact_question_is_complete_and_recorded(demo, demo_server, llm):
    flights = zn.connect("demo").sql("SELECT count(*) AS n FROM flights WHERE origin = 'JFK'").n[0]
    counting = call("find", entity_type="flights", where={"origin": "JFK"}, **{"return": "count"})
    llm.script([counting, finish(f"{flights:,} flights."), counting, finish(f"Still {flights:,}.")])
    answer = demo.ask("How many flights left JFK?", model=llm.model())
    again = answer.ask("Are you sure?")
    demo.flush()
    assert (answer.ok, answer.complete, answer.df["count"][0]) == (True, True, flights)
    assert not answer.warnings + again.warnings
    assert all(event.passed for event in again.trace.of(Audited))
    recorded = demo_server.http.get(f"/v2/session/{answer.session.record.link['session_id']}").json()
    assert recorded["round"] == 3
