"""A reply as it arrives, from any API: its visible text, its calls, and whether it is whole."""

import re
import uuid
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from zeus_nb.core.json_values import compact_json
from zeus_nb.errors import ModelError
from zeus_nb.models.base import AssistantMessage, Call, ModelReply, ModelRequest, Observer, Usage
from zeus_nb.models.refusal import RefusedError
from zeus_nb.models.text_calls import UNREADABLE, read_call, split_calls

T = TypeVar("T")

MAX_REPLY_CHARACTERS = 1_000_000

# The providers' reasons for stopping, by what they mean to us.
_COMPLETE = re.compile(r"|stop\w*|tool_calls?|tool_use|function_call|end_turn|eos\w*|completed?")
_CUT_OFF = re.compile(r"\w*length|max_\w+|model_context_window_exceeded")
_WITHHELD = re.compile(r"content_filter.*|safety|refusal|recitation|prohibited_content")
_MALFORMED_CALL = re.compile(r".*malformed_function_call|schema_enforcement_failed")

_TAG = "(?:think|thinking|thought|reasoning)"
_OPENING = re.compile(f"<{_TAG}>")
_CLOSING = re.compile(f"</{_TAG}>")
_REASONING = re.compile(rf"<{_TAG}>.*?(?:</{_TAG}>|\Z)", re.DOTALL)
_LONGEST_TAG = len("</reasoning>")
_MAY_START_A_CALL = re.compile(r"[<{\[`]")

_SENTENCE_END = r"(\w \S+ \S*\w\S?[.!?]|\w[。！？])"
_PROSE_IN_LINES = re.compile(rf"{_SENTENCE_END} *\n|\n\n|```")
_PROSE_IN_ONE_LINE = re.compile(rf"{_SENTENCE_END}[^,\d]")
_LIST_ITEM = re.compile(r"\n[ \t]*([-*•+]|\d+[.)])\s")
_TABLE_ROW = re.compile(r"\||\S\t|\w[,;][\w\"]")


class RepeatingError(Exception):
    """The model is going in circles, so the rest of its reply is not worth waiting for."""


@dataclass
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)

    def read(self) -> Call:
        return read_call(self.name, "".join(self.arguments), self.id)


class ReplyBuilder:
    """Collects what a codec reads. The `add_` methods raise RepeatingError once the reply repeats itself."""

    def __init__(self, request: ModelRequest, observer: Observer) -> None:
        self.calls: list[PartialCall] = []
        self.usage = Usage(requests=1)
        self.begun = False
        """Something arrived that has the form of a reply."""
        self.ended = False
        """The stream's last event arrived."""
        self.finish_reason: str | None = None
        """In the provider's words. None until it says why it stopped."""
        self.refused = False
        self.repeating = False
        self.text = _VisibleText(observer)
        self._request = request
        self._repeats = _RepeatDetector()
        self._characters = 0

    def add_text(self, piece: str) -> None:
        self.text.add(piece)
        self._count(piece)

    def add_unshown(self, piece: str) -> None:
        """Something that is only watched for repeats, such as reasoning."""
        self._check_repeats(piece)

    def add_call(self, call_id: str, name: str, arguments: object = None) -> PartialCall:
        self.calls.append(call := PartialCall(call_id, name))
        self.add_arguments(call, arguments)
        return call

    def add_arguments(self, call: PartialCall, arguments: object) -> None:
        """A piece of the arguments' JSON text, or all of them as a value."""
        if arguments is not None:
            call.arguments.append(arguments if isinstance(arguments, str) else compact_json(arguments))
            self._count(call.arguments[-1])

    def build(self) -> ModelReply:
        """Raises RefusedError unless the reply is whole."""
        text, calls = self.text.whole(), [call.read() for call in self.calls]
        if reason := self._stopped_short():
            return ModelReply(text=text, calls=(), finish_reason=reason, usage=self.usage)
        if not calls:
            text, calls = split_calls(text, self._request)
        if not calls and _MALFORMED_CALL.fullmatch(self.finish_reason or ""):
            calls = [Call("", "unknown", {}, UNREADABLE)]  # The model is told, as the same request would fail again.
        self.text.finish(text)
        reason = "tool_calls" if calls else "stop"
        return ModelReply(text=text, calls=self._with_unique_ids(calls), finish_reason=reason, usage=self.usage)

    def _stopped_short(self) -> str | None:
        reason = self.finish_reason
        if self.repeating:
            return "repeating"
        if not self.begun:
            raise RefusedError(200, "what it sent holds no completion")
        if reason is None:
            # Text may break off anywhere, but a call that was cut does not parse, and so is never run.
            if self.ended and self.calls and all("".join(call.arguments) for call in self.calls):
                return None
            mend = ", with no reason for stopping. If it never gives one, pass stream=False" if self.ended else ""
            raise RefusedError(200, f"its stream ended early{mend}")
        if self.refused or _WITHHELD.fullmatch(reason):
            return "content_filter"
        if _CUT_OFF.fullmatch(reason):
            return "length"
        if not (_COMPLETE.fullmatch(reason) or _MALFORMED_CALL.fullmatch(reason)):
            raise RefusedError(200, f"it stopped with the reason {reason!r}")
        return None

    def _count(self, piece: str) -> None:
        self._characters += len(piece)
        if self._characters > MAX_REPLY_CHARACTERS:
            raise ModelError(
                f"The model's reply is over {MAX_REPLY_CHARACTERS:,} characters. "
                "Ask again, or pass max_tokens= to Model."
            )
        self._check_repeats(piece)

    def _check_repeats(self, piece: str) -> None:
        if self._repeats.found_after(piece):
            self.repeating = True
            raise RepeatingError

    def _with_unique_ids(self, calls: list[Call]) -> tuple[Call, ...]:
        """Results are paired with calls by id, and some endpoints give none or the same one each time."""
        earlier = (message for message in self._request.messages if isinstance(message, AssistantMessage))
        taken = {"", *(call.id for message in earlier for call in message.calls)}
        unique = []
        for call in calls:
            # Nine letters and digits is the one form that every provider accepts.
            unique.append(replace(call, id=uuid.uuid4().hex[:9]) if call.id in taken else call)
            taken.add(call.id)
        return tuple(unique)


def field_of(parent: Any, name: str, kind: type[T]) -> T:
    """A field of the expected type, or that type's empty value if it is missing or null."""
    if isinstance(parent, dict):
        value = parent.get(name)
        if value is None or isinstance(value, kind):
            return kind() if value is None else value
    raise RefusedError(200, f"its {name!r} is not in the API's form")


class _VisibleText:
    """Passes text on as it comes. What may turn out to be a call, or reasoning between tags, is held back."""

    def __init__(self, observer: Observer) -> None:
        self.pieces: list[str] = []
        self._observer = observer
        self._shown: list[str] = []
        self._held = ""
        self._reasoning = False

    def add(self, piece: str) -> None:
        self.pieces.append(piece)
        if self._reasoning or len(self._held) < _LONGEST_TAG:
            self._held += piece
            self._release()

    def whole(self) -> str:
        # A chat template may open the reasoning itself, so that only its closing tag arrives.
        return _CLOSING.split(_REASONING.sub("", "".join(self.pieces)))[-1].strip()

    def finish(self, text: str) -> None:
        """Pass on what was held back and turned out to be part of the text."""
        shown = "".join(self._shown)
        if text.startswith(shown):
            self._show(text[len(shown) :])

    def _release(self) -> None:
        while True:
            if self._reasoning:
                closing = _CLOSING.search(self._held)
                if not closing:
                    self._held = self._held[-_LONGEST_TAG:]
                    return
                self._held = self._held[closing.end() :]
            mark = _MAY_START_A_CALL.search(self._held)
            end = mark.start() if mark else len(self._held)
            self._show(self._held[:end])
            self._held = self._held[end:]
            self._reasoning = bool(_OPENING.match(self._held))
            if not self._reasoning:
                return

    def _show(self, words: str) -> None:
        if words := words if self._shown else words.lstrip():
            self._shown.append(words)
            self._observer.text(words)


class _RepeatDetector:
    """Notices when a text ends in exact copies of one passage. Lines that are merely alike never count."""

    WINDOW, STEP, PROBE, COPIES, CANDIDATES = 64_000, 80, 40, 4, 30

    def __init__(self) -> None:
        self._tail = ""
        self._unchecked = ""

    def found_after(self, piece: str) -> bool:
        self._unchecked += piece
        if len(self._unchecked) < self.STEP:
            return False
        tail = self._tail = (self._tail + self._unchecked)[-self.WINDOW :]
        self._unchecked = ""
        # If the text repeats, its last few characters also stand one passage further back.
        probe, end = tail[-self.PROBE :], len(tail) - 1
        for _ in range(self.CANDIDATES):
            if (start := tail.rfind(probe, 0, end)) < 0:
                break
            end = start + self.PROBE - 1
            period = len(tail) - self.PROBE - start
            if self._repeats(period, period * self.COPIES) and self._repeats(period, _too_long(tail[-period:])):
                return True
        return False

    def _repeats(self, period: int, length: int) -> bool:
        run = self._tail[-length:]
        return len(run) == min(length, self.WINDOW) and run[period:] == run[:-period]


def _too_long(passage: str) -> int:
    """How many characters of a repeated passage no honest reply would hold. Data does repeat, but prose does not."""
    text = (passage * 3).replace("\\n", "\n")  # In a call's arguments, line breaks are escaped.
    lines, is_list = round(text.count("\n") / 3), _LIST_ITEM.search(text)
    is_prose = (_PROSE_IN_LINES if lines else _PROSE_IN_ONE_LINE).search(text)
    is_rows = lines and "\n\n" not in text and ("|" in text or (not is_prose and (is_list or _TABLE_ROW.search(text))))
    if is_rows:
        return len(passage) * 250 // lines  # More rows than a model is ever shown.
    return 400 if is_prose and not is_list else 2_000
