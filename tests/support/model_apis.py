"""How the scripted model writes a reply in each API, and the rules by which each API refuses a request.

Every reply costs 100 tokens in, 40 of them cached, and 10 out.
"""

import hashlib
import json
from itertools import pairwise

USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 10,
    "total_tokens": 110,
    "prompt_tokens_details": {"cached_tokens": 40},
}


def chunk(delta, finish_reason=None):
    """One event of a Chat Completions stream, for `Events`."""
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"object": "chat.completion.chunk", "choices": [choice]}


def _pieces(words):
    size = max(5, len(words) // 200)
    return [words[start : start + size] for start in range(0, len(words), size)]


class Api:
    """The reply to one request: `whole`, or `events` and then `ending`."""

    stream_type = "text/event-stream"

    def __init__(self, body, ids):
        self.body = body
        self._ids = ids

    def fault(self):
        return None

    def line(self, event):
        if isinstance(event, str):
            return f"data: {event}\n\n"
        return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"

    def calls(self, reply):
        """Each call's id, name, and arguments as JSON text."""
        for name, given in reply.calls:
            yield f"call_{next(self._ids)}", name, given if isinstance(given, str) else json.dumps(given)


class Chat(Api):
    path = "/v1/chat/completions"

    def whole(self, reply):
        message = {"role": "assistant", "content": reply.text or None}
        message |= {"tool_calls": self._calls(reply)} if reply.calls else {}
        message |= {"reasoning_content": reply.reasoning} if reply.reasoning else {}
        choice = {"index": 0, "message": message, "finish_reason": self._reason(reply)}
        return {"id": "scripted", "object": "chat.completion", "choices": [choice], "usage": USAGE}

    def events(self, reply):
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": piece} for piece in _pieces(reply.reasoning)]
        deltas += [{"content": piece} for piece in _pieces(reply.text)]
        for index, one in enumerate(self._calls(reply)):
            opening = one | {"index": index, "function": {"name": one["function"]["name"], "arguments": ""}}
            rest = [{"index": index, "function": {"arguments": p}} for p in _pieces(one["function"]["arguments"])]
            deltas += [{"tool_calls": [part]} for part in (opening, *rest)]
        return [*map(chunk, deltas)]

    def ending(self, reply):
        return [chunk({}, self._reason(reply)), {"choices": [], "usage": USAGE}, "[DONE]"]

    def _calls(self, reply):
        return [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in self.calls(reply)
        ]

    def _reason(self, reply):
        return reply.finish_reason or ("tool_calls" if reply.calls else "stop")


class Responses(Api):
    path = "/v1/responses"

    def fault(self):
        items = self.body["input"]
        for item, following in pairwise([*items, {}]):
            if item.get("type") == "reasoning" and item.get("encrypted_content") != f"sealed-{item['id']}":
                return f"The encrypted content for item {item['id']} could not be verified."
            if item.get("type") == "reasoning" and "id" not in following:
                return f"Item '{item['id']}' of type 'reasoning' was provided without its required following item."
        made, answered = (
            [item["call_id"] for item in items if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
        return None if made == answered else "No tool output found for a function call."

    def whole(self, reply):
        return self._response(reply, self._output(reply))

    def events(self, reply):
        self._items = self._output(reply)
        events = [{"type": "response.created", "response": {"status": "in_progress", "output": []}}]
        for item in self._items:
            kind = "output_text" if item["type"] == "message" else "function_call_arguments"
            pieces = _pieces(reply.text if item["type"] == "message" else item.get("arguments", ""))
            events += [{"type": f"response.{kind}.delta", "delta": piece} for piece in pieces]
            events += [{"type": "response.output_item.done", "item": item}]
        return events

    def ending(self, reply):
        response = self._response(reply, self._items)
        return [{"type": f"response.{response['status']}", "response": response}]

    def _output(self, reply):
        number, items = next(self._ids), []
        if reply.reasoning:
            sealed = {"summary": [], "encrypted_content": f"sealed-rs_{number}"}
            items.append({"type": "reasoning", "id": f"rs_{number}"} | sealed)
        if reply.text:
            said = {"role": "assistant", "content": [{"type": "output_text", "text": reply.text, "annotations": []}]}
            items.append({"type": "message", "id": f"msg_{number}", "status": "completed"} | said)
        return items + [
            {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": name, "arguments": arguments}
            for call_id, name, arguments in self.calls(reply)
        ]

    def _response(self, reply, output):
        reason = {"length": "max_output_tokens"}.get(reply.finish_reason, reply.finish_reason)
        status = {"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else {}
        usage = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 40}, "output_tokens": 10}
        return {"object": "response", "status": "completed", "error": None, "output": output, "usage": usage} | status


class Messages(Api):
    path = "/v1/messages"

    def fault(self):
        messages = self.body["messages"]
        if [one["role"] for one in messages] != ["user", "assistant"] * (len(messages) // 2) + ["user"]:
            return "Roles must alternate, from a user's message to a user's message."
        blocks = [(place, block) for place, one in enumerate(messages) for block in one["content"]]
        made = [(place + 1, block["id"]) for place, block in blocks if block["type"] == "tool_use"]
        answered = [(place, block["tool_use_id"]) for place, block in blocks if block["type"] == "tool_result"]
        if made != answered or len({call_id for _, call_id in made}) < len(made):
            return "Each `tool_use` needs an id of its own, and a `tool_result` in the next message."
        for place, block in blocks:
            if block["type"] == "text" and not block["text"].strip():
                return "Text content blocks must be non-empty."
            if block["type"] == "thinking" and block["signature"] != self._signature(block["thinking"], place):
                return "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
        return None

    def whole(self, reply):
        return self._message(self._blocks(reply), self._reason(reply), 10)

    def events(self, reply):
        events = [{"type": "message_start", "message": self._message([], None, 1)}, {"type": "ping"}]
        for index, block in enumerate(self._blocks(reply)):
            if block["type"] == "tool_use":
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in _pieces(json.dumps(block["input"]))]
            else:
                empty = {name: "" for name in block if name != "type"}
                deltas = [{"type": f"{name}_delta", name: piece} for name in empty for piece in _pieces(block[name])]
            events += [{"type": "content_block_start", "index": index, "content_block": block | empty}]
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events += [{"type": "content_block_stop", "index": index}]
        return events

    def ending(self, reply):
        last = {"type": "message_delta", "delta": {"stop_reason": self._reason(reply)}, "usage": {"output_tokens": 10}}
        return [last, {"type": "message_stop"}]

    def _signature(self, thinking, place):
        """It binds the thinking to all that came before, except the marks for the cache."""
        before = json.dumps([self.body.get("system"), self.body.get("tools"), self.body["messages"][:place], thinking])
        return hashlib.sha256(before.replace(', "cache_control": {"type": "ephemeral"}', "").encode()).hexdigest()

    def _blocks(self, reply):
        signature = self._signature(reply.reasoning, len(self.body["messages"]))
        blocks = [{"type": "thinking", "thinking": reply.reasoning, "signature": signature}] if reply.reasoning else []
        blocks += [{"type": "text", "text": reply.text}] if reply.text else []
        return blocks + [
            {"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)}
            for call_id, name, arguments in self.calls(reply)
        ]

    def _message(self, blocks, reason, written):
        usage = {"input_tokens": 50, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 40}
        return {
            "type": "message",
            "content": blocks,
            "stop_reason": reason,
            "usage": usage | {"output_tokens": written},
        }

    def _reason(self, reply):
        given = {"length": "max_tokens", "content_filter": "refusal"}.get(reply.finish_reason, reply.finish_reason)
        return given or ("tool_use" if reply.calls else "end_turn")


class Ollama(Api):
    path = "/api/chat"
    stream_type = "application/x-ndjson"

    def line(self, event):
        return (event if isinstance(event, str) else json.dumps(event)) + "\n"

    def whole(self, reply):
        message = {"content": reply.text, "thinking": reply.reasoning, "tool_calls": self._calls(reply)}
        return self.ending(reply)[0] | {"message": {"role": "assistant"} | message}

    def events(self, reply):
        parts = [{"thinking": piece} for piece in _pieces(reply.reasoning)]
        parts += [{"content": piece} for piece in _pieces(reply.text)]
        parts += [{"tool_calls": [call]} for call in self._calls(reply)]
        return [{"message": {"role": "assistant", "content": ""} | part, "done": False} for part in parts]

    def ending(self, reply):
        last = {"message": {"role": "assistant", "content": ""}, "prompt_eval_count": 100, "eval_count": 10}
        return [last | {"done": True, "done_reason": reply.finish_reason or "stop"}]

    def _calls(self, reply):
        return [{"function": {"name": name, "arguments": json.loads(given)}} for _, name, given in self.calls(reply)]


APIS = {"chat": Chat, "responses": Responses, "messages": Messages, "ollama": Ollama}
