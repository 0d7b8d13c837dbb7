"""The names of tables and columns, read as words."""

import re
from functools import lru_cache

_IRREGULAR = {"people": "person", "children": "child", "men": "man", "women": "woman", "statuses": "status"}
_ENDS_IN_IE = re.compile(r"(mov|cook|calor|zomb|rook|self|brown|hood|smooth|^[plt])ies$")
_UNCHANGED = re.compile(r"(ss|us|is|series|species|news|diabetes)$")


def split(name: str) -> list[str]:
    """The words of a name in lower case: `OrderLines` and `order_lines` have the same."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


@lru_cache(maxsize=16_384)
def words(name: str) -> tuple[str, ...]:
    """The words of a name or a text, in lower case and the singular: `OrderLines` and `order_line` have the same."""
    return tuple(map(singular, split(name)))


def spoken(name: str) -> str:
    """A name as it is written in a sentence: `unit_price` is "unit price"."""
    return " ".join(split(name)) or name


@lru_cache(maxsize=16_384)
def singular(word: str) -> str:
    """The singular of an English noun in lower case, or of the last word of a phrase."""
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if len(word) <= 3 or _UNCHANGED.search(word):
        return word
    if word.endswith("ies"):
        return word[:-1] if _ENDS_IN_IE.search(word) else word[:-3] + "y"
    return re.sub(r"(?:(?<=ss)|(?<=[cs]h)|(?<=x)|(?<=tus)|(?<=pus)|(?<=nus))es$|s$", "", word)


def plural(word: str) -> str:
    """The plural of an English noun in lower case, or of the last word of a phrase. A plural stays as it is."""
    if singular(word) != word or word.endswith(("series", "species", "staff", "data")):
        return word
    if irregular := next((many for many, one in _IRREGULAR.items() if one == word), None):
        return irregular
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s")
