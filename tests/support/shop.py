"""A small shop, and a model that answers from its last result, for tests of whole questions."""

import json

import pandas as pd

from tests.support.model_server import sql

TOTAL = "select sum(amount) as total from orders"
BY_CITY = "select city, sum(amount) as total from orders group by city order by total desc"


def orders():
    return pd.DataFrame(
        {
            "order_id": [1, 2, 3, 4, 5],
            "city": ["Oslo", "Lima", "Oslo", "Pune", "Lima"],
            "amount": [1200, 340, 75, 910, 48],
        }
    )


def tool_replies(request):
    return [json.loads(message["content"]) for message in request["messages"] if message["role"] == "tool"]


def honest(query=TOTAL):
    """A script that runs a query, or `query(question)`, and then states the result's first row."""

    def script(request):
        last = request["messages"][-1]
        if last["role"] != "tool":
            return sql(query(last["content"].split("\n")[0]) if callable(query) else query)
        return f"It is {', '.join(map(str, json.loads(last['content']).get('rows', [['private']])[0]))}."

    return script
