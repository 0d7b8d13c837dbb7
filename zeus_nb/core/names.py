"""The names of tables and columns, read as words."""

import re
from functools import lru_cache


@lru_cache(maxsize=16_384)
def words(name: str) -> tuple[str, ...]:
    """The words of a name in lower case and the singular: `OrderLines` and `order_line` have the same."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return tuple(_singular(word) for word in re.findall(r"[^\W_]+", spaced.lower()))


def _singular(word: str) -> str:
    """Not always a word, but the same for both forms: `movie` and `movies` are both `movy`."""
    if len(word) <= 3:
        return word
    word = re.sub(r"ies?$", "y", word)
    return re.sub(r"(?:(?<=ss)|(?<=[cs]h)|(?<=x)|(?<=tus))es$|(?<![su])s$", "", word)
