"""A model's words as they arrive, apart from the reasoning that some write between tags."""

import re

from zeus_nb.models.base import Observer

_TAG = "(?:think|thinking|thought|reasoning)"
_OPENING = re.compile(f"<{_TAG}>")
_CLOSING = re.compile(f"</{_TAG}>")
_REASONING = re.compile(rf"<{_TAG}>.*?(?:</{_TAG}>|\Z)", re.DOTALL)
_LONGEST_TAG = len("</reasoning>")
_MAY_START_A_CALL = re.compile(r"[<{\[`]")


class Speech:
    """Passes words on as they come. What may turn out to be reasoning or a call is held back."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._pieces: list[str] = []
        self._shown: list[str] = []
        self._held = ""
        self._reasoning = False

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        if self._reasoning or len(self._held) < _LONGEST_TAG:
            self._held += piece
            self._release()

    def text(self) -> str:
        # A chat template may open the reasoning itself, so that only its closing tag arrives.
        return _CLOSING.split(_REASONING.sub("", "".join(self._pieces)))[-1].strip()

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
