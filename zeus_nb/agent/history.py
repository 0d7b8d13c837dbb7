"""Earlier turns, written as messages of a bounded size."""

from collections.abc import Sequence
from dataclasses import replace

from zeus_nb.agent.result import Result
from zeus_nb.agent.turn import PastTurn, Turn
from zeus_nb.core.json_values import JsonObject, compact_json
from zeus_nb.core.wording import clip
from zeus_nb.models.base import AssistantMessage, Call, Message, ToolMessage, UserMessage, as_chat

SUMMARISED_TURNS = 20
"""How many compacted turns a model is still told about. Older ones stay in the store."""

CHARACTERS_PER_TOKEN = 3.5


def tool_reply(call: Call, body: JsonObject) -> ToolMessage:
    return ToolMessage(call.id, compact_json(body))


def is_private(turn: Turn, result: Result) -> bool:
    """Whether a turn's messages are free of the data. Only a model that saw none puts none in its calls."""
    model = turn.options.model
    return not turn.shares_rows and model is not None and result.author == model.name and not result.replayed


def turn_messages(turn: Turn, result: Result) -> tuple[Message, ...]:
    """A finished turn, from its question to its answer."""
    said = "Done." if is_private(turn, result) and result.stop != "clarify" else result.text
    return (UserMessage(turn.question), *turn.messages, AssistantMessage(said))


def compacted(history: Sequence[PastTurn]) -> tuple[PastTurn, ...]:
    return tuple(replace(past, messages=()) for past in history)


def history_messages(history: Sequence[PastTurn], shares_rows: bool) -> list[Message]:
    """Recent turns in full, after a summary of the rest. Nothing learned from rows is told when rows are private."""
    first_whole = max(
        (index + 1 for index, past in enumerate(history) if not past.messages or (past.shared_rows > shares_rows)),
        default=0,
    )
    lines = [compact_json(_summary(past, shares_rows)) for past in history[:first_whole][-SUMMARISED_TURNS:]]
    summary: list[Message] = (
        [UserMessage("Earlier in this conversation:\n" + "\n".join(lines)), AssistantMessage("Noted.")] if lines else []
    )
    return summary + [message for past in history[first_whole:] for message in past.messages]


def estimated_tokens(messages: Sequence[Message]) -> int:
    return round(sum(len(compact_json(as_chat(message))) for message in messages) / CHARACTERS_PER_TOKEN)


def _summary(past: PastTurn, shares_rows: bool) -> JsonObject:
    summary: JsonObject = {"question": clip(past.question, 200)}
    if shares_rows or not past.shared_rows:
        for name, call in list(past.results.items())[-1:]:
            written = call.arguments.get("for") or call.arguments.get("query")
            summary[name] = clip(str(written or f"{call.name} {compact_json(call.arguments)}"), 300)
    return summary | ({"answer": clip(past.text, 150)} if shares_rows else {})
