"""What a piece of prose asks for and against, judged by its words alone."""

import re

from zeus_nb.zeus.protocol.verbs import VERBS

_POSITIVE = "always|must|only|prefer|preferred|require|required|insist"
_PREFERENCE = "prefer|preferred|use|favou?r|choose"
_FORBIDDING = r"never|(?:must|do|should)\s+not|(?:must|do|should)n['’]t|forbid|avoid"
_NEGATIVE = rf"{_FORBIDDING}|forbidden|prohibit|prohibited|disallow|no\s+longer"
_OBJECT = r"\s+(?:the\s+)?[`*\"']*(\w+)"
_GOVERNED = rf"(?:\s+(?:ever|be|using|call|calling|{_POSITIVE}|{_PREFERENCE})\b)*"

# A negation takes in the words around it: "must never use search" holds no "must", no "use" and no "search".
_NEGATION = re.compile(rf"\b(?:(?:must|always)\s+)?(?:{_NEGATIVE})\b{_GOVERNED}(?:{_OBJECT})?")
_FORBIDDEN = re.compile(rf"\b(?:{_FORBIDDING})\b(?={_GOVERNED}{_OBJECT})")
_PREFERRED = re.compile(rf"\b(?:{_PREFERENCE})(?={_OBJECT})")
_IS_POSITIVE = re.compile(rf"\b(?:{_POSITIVE})\b")
_IS_PREFERENCE = re.compile(rf"\b(?:{_POSITIVE}|{_PREFERENCE})\b")
_NOT_TOPICS = re.compile(
    "always|never|must|should|prefer|preferred|avoid|using|with|from|that|this|when|then|only|dont|entity|type|rule"
    "|rules|data|query|rows|please|will|shall"
)


def forbidden_words(text: str) -> set[str]:
    return set(_FORBIDDEN.findall(text.lower()))


def preferred_words(text: str) -> set[str]:
    return set(_PREFERRED.findall(_affirmed(text)))


def is_negative(text: str) -> bool:
    return bool(_NEGATION.search(text.lower()))


def is_positive(text: str) -> bool:
    return bool(_IS_POSITIVE.search(_affirmed(text)))


def chosen_verbs(text: str) -> frozenset[str]:
    """The verbs that the text names with approval, if it states a preference at all."""
    return affirmed_verbs(text) if _IS_PREFERENCE.search(_affirmed(text)) else frozenset()


def affirmed_verbs(text: str) -> frozenset[str]:
    return named_verbs(_affirmed(text))


def named_verbs(text: str) -> frozenset[str]:
    return frozenset(VERBS.keys() & re.findall(r"\w+", text.lower()))


def long_words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


def topics(text: str) -> set[str]:
    return {word for word in long_words(text) if not _NOT_TOPICS.fullmatch(word)}


def _affirmed(text: str) -> str:
    return _NEGATION.sub(".", text.lower())
