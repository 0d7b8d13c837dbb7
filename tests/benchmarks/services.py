"""A Zeus and an instant model in a process of their own, so that their work is not billed to either client."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

from tests.support import scripted_zeus
from tests.support.model_server import ModelServer, call, together

ANSWER = "These books are on the rare shelf."
FIND = {"entity_type": "Book", "where": {"shelf": "rare"}}


@dataclass(frozen=True)
class Services:
    zeus_url: str
    model_url: str
    child: subprocess.Popen

    def received(self):
        """Since this was last called: the routes of the requests to Zeus, and the bytes of each to the model."""
        print(file=self.child.stdin, flush=True)
        return json.loads(self.child.stdout.readline())


@contextmanager
def services(zeus_ms=0, calls=1, rows=5):
    """The model asks for `calls` finds in one round and then answers. Each find gives `rows` rows."""
    command = [sys.executable, "-m", __name__, *map(str, (zeus_ms, calls, rows))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        yield Services(*child.stdout.readline().split(), child)


class _Zeus(scripted_zeus.ScriptedZeus):
    """Every verb gives the same whole records, however many: the reply costs the server next to nothing."""

    def __init__(self, milliseconds, rows):
        super().__init__()
        # About the size of a real one, which both clients hash and post.
        self.catalog = scripted_zeus.make_catalog("Answer from the results of the tools only. " * 600)
        self._seconds = milliseconds / 1000
        book = scripted_zeus.DOCUMENTS["book_0"]
        items = [{"id": f"n_{n:014x}", "doc_key": f"book_{n}", **book, "title": f"Volume {n}"} for n in range(rows)]
        self._result = json.dumps({"items": items, "node_ids": [item["id"] for item in items]})

    def _reply(self, request):
        time.sleep(self._seconds)
        return super()._reply(request)

    def _verb(self, request):
        steps = request.body.get("steps")
        names = (request.body.get("return") or [steps[-1]["as"]]) if steps else ["result"]
        return ("{" + ", ".join(f'"{name}": {self._result}' for name in names) + "}").encode()


def _serve(zeus_ms, calls, rows):
    def script(request):
        if request["messages"][-1]["role"] == "user" and request.get("tools"):
            return together(*(call("find", **FIND, limit=rows + place) for place in range(1, calls + 1)))
        return ANSWER

    with _Zeus(zeus_ms, rows) as zeus, ModelServer(script) as model:
        print(zeus.url, model.url, flush=True)
        for _ in sys.stdin:
            sizes = [int(headers["content-length"]) for headers in model.headers]
            print(json.dumps([[request.route for request in zeus.requests], sizes]), flush=True)
            for kept in (zeus.requests, model.requests, model.headers):
                kept.clear()


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
