"""Messages in OpenAI's form, and earlier turns written as messages of a bounded size."""

from collections.abc import Sequence
from dataclasses import replace

from zeus_nb.agent.turn import PastTurn
from zeus_nb.core.json_values import JsonObject, compact_json
from zeus_nb.core.wording import clip
from zeus_nb.models.base import Call

SUMMARISED_TURNS = 20
"""How many compacted turns a model is still told about. Older ones stay in the store."""

CHARACTERS_PER_TOKEN = 3.5


def user(content: object) -> JsonObject:
    return {"role": "user", "content": content}


def assistant(text: str, calls: Sequence[Call] = ()) -> JsonObject:
    message: JsonObject = {"role": "assistant", "content": text or (None if calls else "")}
    if calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": compact_json(call.arguments)},
            }
            for call in calls
        ]
    return message


def tool_reply(call: Call, body: JsonObject) -> JsonObject:
    return {"role": "tool", "tool_call_id": call.id, "content": compact_json(body)}


def compacted(history: Sequence[PastTurn]) -> tuple[PastTurn, ...]:
    return tuple(replace(past, messages=()) for past in history)


def history_messages(history: Sequence[PastTurn], shares_rows: bool) -> list[JsonObject]:
    """Recent turns in full, after a summary of the rest. Nothing learned from rows is told when rows are private."""
    first_whole = max(
        (index + 1 for index, past in enumerate(history) if not past.messages or (past.shared_rows > shares_rows)),
        default=0,
    )
    lines = [compact_json(_summary(past, shares_rows)) for past in history[:first_whole][-SUMMARISED_TURNS:]]
    summary = [user("Earlier in this conversation:\n" + "\n".join(lines)), assistant("Noted.")] if lines else []
    return summary + [message for past in history[first_whole:] for message in past.messages]


def estimated_tokens(messages: Sequence[JsonObject]) -> int:
    return round(sum(len(compact_json(message)) for message in messages) / CHARACTERS_PER_TOKEN)


def _summary(past: PastTurn, shares_rows: bool) -> JsonObject:
    summary: JsonObject = {"question": clip(past.question, 200)}
    if shares_rows or not past.shared_rows:
        for name, call in list(past.results.items())[-1:]:
            summary[name] = clip(call.arguments.get("query") or f"{call.name} {compact_json(call.arguments)}", 300)
    return summary | ({"answer": clip(past.text, 150)} if shares_rows else {})
