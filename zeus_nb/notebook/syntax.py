"""Two narrow changes to how IPython reads a cell. Neither touches code that is not a %zeus command."""

import re
from collections.abc import Sequence
from tokenize import TokenInfo
from typing import Any

from IPython.core.inputtransformer2 import HelpEnd, TransformerManager

_COMMAND = re.compile(r"\s*(?:[\w.,\[\] ]+=\s*)?(?:%time\w*\s[^%]*)?%zeus\s+\w")


class _HelpEndElsewhere(HelpEnd):
    """A question mark at the end of a %zeus command belongs to the question, and does not ask for help."""

    @classmethod
    def find(cls, tokens_by_line: Sequence[Sequence[TokenInfo]]) -> Any:
        return super().find(  # type: ignore[no-untyped-call]
            [tokens for tokens in tokens_by_line if not any(_COMMAND.match(t.line) for t in tokens[:2])]
        )


def _bodiless_cell_as_line(lines: list[str]) -> list[str]:
    """IPython refuses a cell magic with nothing under it."""
    bodiless = lines and re.match(r"%%zeus(\s|$)", lines[0]) and not "".join(lines[1:]).strip()
    return [lines[0][1:]] if bodiless else lines


def install(manager: TransformerManager) -> None:
    if _bodiless_cell_as_line not in manager.cleanup_transforms:
        manager.cleanup_transforms.append(_bodiless_cell_as_line)
    kinds = manager.token_transformers
    kinds[:] = [_HelpEndElsewhere if kind is HelpEnd else kind for kind in kinds]
