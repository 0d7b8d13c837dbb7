import asyncio

from tests.support.model_server import ModelServer
from zeus_nb.core.notices import listening
from zeus_nb.models.base import AssistantMessage, ModelRequest, ToolMessage, UserMessage
from zeus_nb.retry import RetryPolicy

QUICK = RetryPolicy(base_delay=0.001)


def tool(name, required, **types):
    properties = {key: {"type": kind} for key, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


TOOLS = [
    tool("sql", ["query"], query="string"),
    tool("return", ["summary"], summary="string", result="string"),
    tool("find", ["entity_type"], entity_type="string", limit="integer"),
    tool("pipeline", ["steps"], steps="array"),
]
QUESTION = UserMessage("How many?")


def request(**fields):
    return ModelRequest(**{"messages": [QUESTION], "tools": TOOLS} | fields)


class Watcher:
    def __init__(self):
        self.bodies, self.pieces, self.notices = [], [], []

    def sending(self, body):
        self.bodies.append(body)
        self.pieces.clear()

    def text(self, piece):
        self.pieces.append(piece)


def complete(model, watcher=None, **fields):
    watcher = watcher or Watcher()

    async def once():
        try:
            with listening(watcher.notices.append):
                return await model.complete(request(**fields), watcher)
        finally:
            await model.close()

    return asyncio.run(once())


def reply_to(*script, watcher=None, stream=True, **fields):
    with ModelServer(script, stream=stream) as server:
        return complete(server.model(retry=QUICK), watcher, **fields)


def made(reply):
    return [(call.name, call.arguments) for call in reply.calls]


def after(reply, before=(QUESTION,), calls=None):
    """The conversation once the reply's calls have run."""
    calls = reply.calls if calls is None else calls
    return [*before, AssistantMessage(reply.text, calls, reply.state), *(ToolMessage(one.id, "2") for one in calls)]
