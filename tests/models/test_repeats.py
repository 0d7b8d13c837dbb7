import pytest

import zeus_nb as zn
from tests.models.asking import complete, reply_to
from tests.support.model_apis import APIS
from tests.support.model_server import Events, Hang, chunk, finish, sql, text

LOOP = "The query is correct as written. "

CIRCLES = {
    "a sentence": text("Sales rose. " + LOOP * 16),
    "a paragraph": text("The West leads, with 95.\n\nLet me check the data again:\n\n" * 9),
    "Chinese": text("销售额在十二月下降了。" * 50),
    "a fenced query": text("```sql\nSELECT region, sum(sales) FROM orders GROUP BY 1\n```\n" * 9),
    "a phrase": text("It is " + "the total of " * 170),
    "a digit": text("It is 1" + "0" * 2200),
    "a bullet": text("- The total is not in the results.\n" * 65),
    "a table's row": text("| North | 10 |\n" * 270),
    "a query": sql("select " + "sum(sales) as sales, " * 110),
    "reasoning": text("It is 3.", reasoning=LOOP * 16),
}
HONEST = {
    "a table of equal rows": "| Region | Note |\n|---|---|\n" + "| North | It came on time. |\n" * 200,
    "a table of alternating rows": "| Yes | 1 |\n| No | 0 |\n" * 100,
    "a wide table": "|" + " a column |" * 60 + "\n|" + ":---------|" * 60 + "\n|" + " 0.00 |" * 60,
    "equal items": "- Staples in misc. colors\n" * 200,
    "equal comments": "- It came on time.\n" * 60,
    "equal CSV lines": "Ann Lee,New York,Standard Class\n" * 200,
    "equal names": "Acme Trading Co. Ltd\n" * 60,
    "equal names in a line": "Acme Trading Co., " * 60,
    "zeros": "By day: " + "0, " * 365,
    "a bar": "North " + "█" * 200,
    "alike sentences": " ".join(f"In week {n}, no order was placed in any of the four regions." for n in range(99)),
    "a pivot": ",\n".join(f"sum(case when month = {n} then sales else 0 end) as month_{n}" for n in range(200)),
    "a union": "\nunion all\n".join(f"select 'c{n}', count(*) - count(c{n}) from orders" for n in range(200)),
    "a refrain": "No order was placed. " * 3,
}


@pytest.mark.parametrize("reply", CIRCLES.values(), ids=CIRCLES)
def test_a_reply_that_goes_in_circles_is_stopped(reply):
    stopped = reply_to(reply)
    assert (stopped.finish_reason, stopped.calls) == ("repeating", ())


@pytest.mark.parametrize("words", HONEST.values(), ids=HONEST)
@pytest.mark.parametrize("in_a_call", [False, True])
def test_honest_repetition_is_left_alone(words, in_a_call):
    assert reply_to(finish(words) if in_a_call else words, tools=[]).finish_reason in ("stop", "tool_calls")


def test_it_is_found_token_by_token_within_600_characters():
    stopped = reply_to(Events([chunk({"content": f"{word} "}) for word in (LOOP * 100).split()]))
    assert (stopped.finish_reason, len(stopped.text) < 600) == ("repeating", True)


@pytest.mark.parametrize("api", APIS)
def test_the_server_is_not_waited_for(llm, api):
    llm.script([Hang(LOOP * 30)])
    assert complete(llm.model(api=api)).finish_reason == "repeating"
    assert llm.client_left.wait(10)


def test_a_question_that_ends_in_circles_is_not_ok(llm, shop):
    llm.script(lambda body: LOOP * 30 if len(llm.requests) > 1 else sql("select count(*) as n from orders"))
    assert not zn.connect({"orders": shop}, model=llm.model()).ask("How many orders?").ok
