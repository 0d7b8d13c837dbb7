"""What a Zeus server's replies say: its errors, a verb's result, and the four envelopes of a pipeline.

Any key may be absent, so reading is tolerant. But a reply that says nothing we know is never taken for "no rows".
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from zeus_nb.core.json_values import JsonObject, at, listed
from zeus_nb.errors import ProtocolError, VerbError

Redact = Callable[[str], str]

_MESSAGE_CHARACTERS = 400
_ROW_KEYS = ("rows", "items", "results", "hits")
_ID_KEYS = {"node_ids": "node_id", "doc_keys": "doc_key", "src_keys": "doc_key"}
_LIST_KEYS = frozenset({*_ROW_KEYS, *_ID_KEYS, "returned_count", "total_count", "missing_node_ids", "truncated"})


@dataclass(frozen=True)
class ErrorReply:
    """An error as the server put it. The message may quote the data."""

    code: str
    message: str

    @property
    def is_spent_login(self) -> bool:
        return "session_force_closed" in (self.code, self.message)

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.code, self.message])) or "no reason given"


@dataclass(frozen=True, kw_only=True)
class ResultPage:
    """The result of one verb, or of one step of a pipeline."""

    rows: list[JsonObject] = field(default_factory=list)
    """Without the stubs of ids that were not found. A search hit is flat, with its `score`."""
    missing: int = 0
    """How many of the ids that were asked for were not found."""
    total: int | None = None
    """How many there are in all, if the server says. This is also a count's answer."""
    truncated: bool = False
    approximate: bool = False
    is_list: bool = True
    """False for a result of some other form, which only `raw` holds."""
    raw: JsonObject = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.rows) + self.missing

    def beside(self, key: str) -> list[Any] | None:
        """A list of the reply that has one item for each row, such as `doc_keys`."""
        items = self.raw.get(key)
        return items if isinstance(items, list) and len(items) == len(self.rows) else None

    def first(self, limit: int | None) -> "ResultPage":
        if limit is None:
            return self
        lists = {key: items[:limit] for key in self.raw if (items := self.beside(key))}
        return replace(self, rows=self.rows[:limit], raw=self.raw | lists)


@dataclass(frozen=True)
class PipelineReply:
    """A pipeline's reply."""

    steps: Mapping[str, ResultPage]
    sizes: Mapping[str, int]
    """How many rows each step gave, where the server says, for steps that it did not return too."""


def read_complaint(body: object, redact: Redact = str) -> ErrorReply | None:
    """The error in a body, which is a code beside a message, or an object that holds both."""
    if not isinstance(body, dict) or not (error := body.get("error") or body.get("error_class")):
        return None
    holder = error if isinstance(error, dict) else body
    code = holder.get("code") if isinstance(error, dict) else error
    message = holder.get("message") or holder.get("reason")
    return ErrorReply(_line(code, redact), _line(message, redact))


def read_result(body: object, verb: str, redact: Redact = str) -> ResultPage:
    """The reply to a single verb. Raises VerbError if it reports a failure, and ProtocolError if it makes no sense."""
    envelope = _succeeded(body, verb, redact)
    bare = envelope if verb in ("describe", "explain", "analyze", "return") or _LIST_KEYS & envelope.keys() else None
    return _read_page(envelope.get("result", bare), verb, redact)


def read_pipeline(body: object, names: list[str], verb: str = "pipeline", redact: Redact = str) -> PipelineReply:
    """The named steps of a pipeline's reply, as far as it holds them."""
    envelope = _succeeded(body, verb, redact)
    for wrapper in ("data", "result"):  # A terminating pipeline wraps the ordinary reply.
        if wrapper not in names and isinstance(envelope.get(wrapper), dict):
            envelope = _succeeded(envelope[wrapper], verb, redact)
    costs = [cost for cost in listed(at(envelope, "meta.step_costs")) if isinstance(cost, dict)]
    for cost in costs:  # With `on_error`, a pipeline can go on past a failed step and still say "ok".
        _succeeded(cost, verb, redact)
    steps = {name: _read_page(envelope[name], verb, redact) for name in names if name in envelope}
    sizes = {
        str(cost.get("as")): size for cost in costs if (size := _whole_number(cost.get("result_size"))) is not None
    }
    return PipelineReply(steps, sizes | {name: page.size for name, page in steps.items()})


def unreadable(verb: str, lack: str) -> ProtocolError:
    """The error for a reply that lacks something that it must have."""
    return ProtocolError(
        f"Zeus's reply to {verb} has {lack}. Check that the URL is a Zeus server's, of version 0.7 on."
    )


def _succeeded(body: object, verb: str, redact: Redact) -> JsonObject:
    if not isinstance(body, dict):
        raise unreadable(verb, "no result")
    status, complaint = body.get("status"), read_complaint(body, redact)
    if status == "aborted":
        said = f"{verb} was aborted before its last step"
        reason = _line(body.get("reason"), redact) or "no reason given"
        raise VerbError(f"{said} ({reason}). Check the earlier steps, or drop abort_if_empty.", safe=f"{said}.")
    if status == "pending":
        raise VerbError(f"{verb} has no result yet: its job is still pending. Call it again later.")
    if complaint or status in ("failed", "error"):
        error = body.get("error")
        step = _line(error.get("at_step") if isinstance(error, dict) else body.get("as"), redact)
        said = f"{verb} failed" + (f" at step {step}" if step and verb == "pipeline" else "")
        raise VerbError(f"{said}: {complaint or _line(body.get('message'), redact) or status}", safe=f"{said}.")
    return body


def _read_page(result: Any, verb: str, redact: Redact) -> ResultPage:
    result = _succeeded({"rows": result} if isinstance(result, list) else result, verb, redact)
    if isinstance(result.get("data"), dict | list) and not _LIST_KEYS & result.keys():
        return _read_page(result["data"], verb, redact)
    items = _items(result, verb)
    rows = [_flat(item) for item in items if not (item.get("missing") is True and _is_stub(item))]
    return ResultPage(
        rows=rows,
        missing=max(len(items) - len(rows), len(listed(result.get("missing_node_ids")))),
        total=_whole_number(result.get("total_count", result.get("total"))),
        truncated=result.get("truncated") is True
        or result.get("status") == "partial"
        or (_whole_number(result.get("returned_count")) or 0) > len(items),
        approximate=result.get("approximate") is True,
        is_list=not result or bool(_LIST_KEYS & result.keys()),
        raw=result,
    )


def _items(result: JsonObject, verb: str) -> list[JsonObject]:
    for key in _ROW_KEYS:
        if items := result.get(key):
            items = [items] if isinstance(items, dict) else items
            if not isinstance(items, list) or not all(isinstance(item, dict | str) for item in items):
                raise unreadable(verb, f"no list of objects under {key}")
            return [{"id": item} if isinstance(item, str) else item for item in items]
    lists = {name: ids for key, name in _ID_KEYS.items() if isinstance(ids := result.get(key), list) and ids}
    if len({len(ids) for ids in lists.values()}) > 1:  # They cannot be paired.
        lists = {"node_id": lists["node_id"]}
    return [dict(zip(lists, ids, strict=True)) for ids in zip(*lists.values(), strict=True)]


def _is_stub(item: JsonObject) -> bool:
    """Whether a row marked `missing` stands for an unknown id, and is not a record with a field of that name."""
    ids = {str(item[name]) for name in ("id", "doc_key", "node_id") if name in item}
    return len(ids) == 1


def _flat(item: JsonObject) -> JsonObject:
    if "score" in item and "id" not in item and isinstance(item.get("node"), dict):
        return {**item["node"], "score": item["score"]}
    return item


def _whole_number(value: object) -> int | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**63 else None


def _line(value: object, redact: Redact) -> str:
    """The server's text as one short, printable line."""
    text = " ".join(redact(str(value or ""))[: _MESSAGE_CHARACTERS * 2].split())
    return "".join(filter(str.isprintable, text))[:_MESSAGE_CHARACTERS]
