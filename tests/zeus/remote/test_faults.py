"""Every fault at every step of a conversation ends in recovery, a clear error or a visible warning."""

import warnings

import pytest

import zeus_nb as zn
from tests.support.model_server import Cut, Hang, Reset, Status
from tests.support.scripted_zeus import SECRETS
from tests.zeus.remote.test_sessions import QUESTION, find_then_answer

FAULTS = {
    "401": Status(401),
    "409": Status(409, {"error": "contract_mismatch"}),
    "429": Status(429, "Slow down.", {"Retry-After": "0"}),
    "spent": Status(429, {"error": "session_force_closed"}),
    "500": Status(500),
    "502 page": Status(502, "<h1>Bad Gateway</h1>"),
    "200 page": Status(200, "<html>Sign in</html>"),
    "200 error": Status(200, {"error": "internal_error"}),
    "hang": Hang(),
    "reset": Reset(),
    "dropped": Cut(),
    "cut": Cut(cleanly=True),
}
ROUTES = ["login", "catalog", "verb", "create", "rehydrate", "trace", "turn"]


def converse(z):
    """Two questions. Gives the answers, and all that the user was told."""
    answers, told = [], []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            answers.append(z.ask(QUESTION))
            answers.append(answers[0].ask("And again?"))
        except zn.ZeusError as error:
            told.append(str(error))
        z.flush()
    told += [str(warning.message) for warning in caught if issubclass(warning.category, zn.errors.ZeusWarning)]
    told += [line for answer in answers for line in (*answer.warnings, *([] if answer.ok else [answer.text]))]
    return answers, told


def is_whole(answers, told):
    return not told and [len(answer.df) for answer in answers] == [2, 2]


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize("route", ROUTES)
def test_no_lasting_fault_is_silent(zeus, llm, route, name):
    llm.script(find_then_answer)
    z = zeus.connect(model=llm.model(), config={"zeus": {"timeout_s": 0.5 if name == "hang" else 30}})
    zeus.fail(route, FAULTS[name])
    answers, told = converse(z)
    assert told or (route == "rehydrate" and len(zeus.sessions) == 2)
    assert not any(secret in f"{told} {[answer.trace.events for answer in answers]}" for secret in SECRETS)
    if route in ("login", "catalog", "verb"):
        assert not any(answer.ok for answer in answers)
    elif name != "hang":
        assert [answer.ok for answer in answers] == [True, True]
    zeus.mend()
    assert len(z.find("Author")) == 2


def passing_faults():
    for route in ROUTES:
        names = ["429", *(["401", "spent"] if route != "login" else [])]
        if route not in ("create", "turn"):  # Either may have been done already, and doing it twice would be wrong.
            names += ["500", "502 page", "reset", "dropped", "cut"]
        yield from ((route, name) for name in names)


@pytest.mark.parametrize(("route", "name"), list(passing_faults()))
def test_a_passing_fault_is_recovered_from(zeus, llm, route, name):
    llm.script(find_then_answer)
    zeus.fail(route, FAULTS[name], times=1)
    assert is_whole(*converse(zeus.connect(model=llm.model())))
    assert [session["round"] for session in zeus.sessions.values()] == [3]
