import pytest

import zeus_nb as zn
from tests.support.model_server import Status, sql
from tests.support.shop import BY_CITY, TOTAL, tool_replies


def cut_off(client, **options):
    with pytest.raises(zn.ModelError):
        client.ask("Total in the leading city?", **options)
    return client.sessions.latest(unfinished=True)


def test_replies_about_rows_that_have_changed_are_not_reused(shop_client, llm, shop):
    llm.script([sql(BY_CITY), sql(f"{TOTAL} where city = 'Oslo'"), Status(403)])
    session = cut_off(shop_client)
    shop.loc[3, "amount"] = 9000
    llm.script([Status(403), sql(f"{TOTAL} where city = 'Pune'"), "It is 9,000."])
    with pytest.raises(zn.ModelError):
        session.resume()
    answer = session.resume()
    assert (answer.df.total[0], answer.usage.requests) == (9000, 2)


class Hide(zn.Hooks):
    def after_call(self, call, df):
        return df.drop(columns="city")


def test_a_question_resumes_with_its_own_model_and_hooks(shop_client, llm):
    llm.script([sql(BY_CITY), Status(403), "Done."])
    cut_off(shop_client, model=llm.model("private"), hooks=Hide()).resume()
    assert llm.requests[-1]["model"] == "private"
    assert tool_replies(llm.requests[-1])[0]["columns"] == ["total"]
    assert shop_client.unfinished == {}


def test_another_connection_must_be_given_them_again(shop_client, llm, shop):
    llm.script([sql(BY_CITY), Status(403), "Done."])
    name = cut_off(shop_client, model=llm.model("private"), hooks=Hide()).id
    session = zn.connect({"orders": shop}, model=llm.model("public")).sessions.open(name)
    with pytest.raises(zn.SessionError, match="own model and hooks"):
        session.resume()
    assert list(session.resume(model=llm.model("private"), hooks=Hide()).df) == ["total"]
    assert {request["model"] for request in llm.requests} == {"private"}
