"""Tags say what a value is about: a label such as West, or a period. Rows have them, and a text mentions them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import NamedTuple, Protocol

from zeus_nb.agent.figures.numerals import MONTH, MONTHS, Day, Numeral
from zeus_nb.core.names import words

PERIODS = ("year", "half", "quarter", "month", "day", "step")
"""The dimensions of time, longest first. A `step` is 0 in a column such as `previous_sales`, and 1 beside it."""


class RowTag(NamedTuple):
    dimension: str
    """One of `PERIODS`, or the name of a column of labels, in brackets."""
    value: str | int


Tags = frozenset[RowTag]


class _Tagged(Protocol):
    @property
    def tags(self) -> Tags: ...


@dataclass(frozen=True)
class TagMention:
    """A place where a text names a label or a period."""

    start: int
    end: int
    tags: Tags
    sure: bool = True
    """False if it may be an ordinary word, as "other" may for the label Other, or is only a part of a label."""
    is_name: bool = False
    """Whether it is a capitalised part of one label alone, such as a surname."""


_PERIOD = re.compile(
    rf"""(?<![\w$€£.,])(?:
        (?P<iso>(?:19|20)\d\d)[-/](?P<number>0[1-9]|1[0-2])\b(?![-/]\d)
      | (?:(?P<first>(?:19|20)\d\d)[- ]?(?=[QH]\d))?
        (?:(?P<month>{MONTH})|Q(?P<quarter>[1-4])\b|H(?P<half>[12])\b
          |(?P<nth>(?i:first|second|third|fourth))[ -](?P<part>quarter|half)\b)
        (?:\.?,?[ -](?:of\ )?(?P<last>(?:19|20)\d\d)\b(?![.,]\d) | [ -]?['’](?P<short>\d\d)\b)?
      | (?:FY\ ?)?(?P<year>(?:19|20)\d\d)\b(?![.,]\d|%|[-/]\d\d?[-/])
    )""",
    re.VERBOSE,
)
_ISO_DAY = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[ T]00:00:00\S*)?")
_WORD = re.compile(r"[^\W_]+")
_NAME = re.compile(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+){0,3}")
_NEXT_NUMBER = re.compile(r"(?:, | and | to |[-–])(\d+)\b(?![.,]\d|%)")
_LONGEST_LABEL = 12
_COMMON = frozenset(words("a an the all no yes none other total in on at of to it is and or not new high low average"))


def tags_of(things: Iterable[_Tagged]) -> Tags:
    return frozenset().union(*(thing.tags for thing in things))


def period(**parts: int | None) -> Tags:
    return frozenset(RowTag(dimension, value) for dimension, value in parts.items() if value is not None)


def day_tags(day: Day) -> Tags:
    return period(year=day[0], month=day[1], day=day[2])


def period_of_cell(cell: object) -> Tags:
    """The period that a date, or a text such as "2020-12" or "Q3", stands for. Empty for any other value."""
    if isinstance(cell, date):
        return day_tags((cell.year, cell.month, cell.day))
    if not isinstance(cell, str):
        return frozenset()
    if day := _ISO_DAY.fullmatch(cell):
        return day_tags((int(day[1]), int(day[2]), int(day[3])))
    match = _PERIOD.fullmatch(cell)
    return _period_tags(match) if match else frozenset()


def find_periods(text: str, numerals: Iterable[Numeral]) -> list[TagMention]:
    dates = [
        TagMention(n.start, n.end, frozenset().union(*map(day_tags, n.days))) for n in numerals if n.kind == "date"
    ]
    others = (TagMention(match.start(), match.end(), _period_tags(match)) for match in _PERIOD.finditer(text))
    return dates + [one for one in others if not any(day.start <= one.start < day.end for day in dates)]


def _period_tags(match: re.Match[str]) -> Tags:
    year = (
        match["iso"] or match["first"] or match["last"] or match["year"] or (match["short"] and "20" + match["short"])
    )
    month = MONTHS.index(match["month"][:3].lower()) + 1 if match["month"] else match["number"]
    parts = {"year": year, "month": month, "quarter": match["quarter"], "half": match["half"]}
    if match["nth"]:
        parts[match["part"]] = ("first", "second", "third", "fourth").index(match["nth"].lower()) + 1
    return period(**{dimension: int(value) for dimension, value in parts.items() if value})


@lru_cache(maxsize=4096)
def phrase(text: str) -> tuple[str, ...]:
    """The words of a label in lower case and the singular, so that "Tables" is "table" and "EMB 145" is "emb-145"."""
    return tuple(word for written in _WORD.findall(text.casefold()) for word in words(written) if word != "and")


def find_labels(text: str, tags: Iterable[RowTag]) -> list[TagMention]:
    """Where a text names these labels, whole or by a capitalised word of theirs, such as a surname."""
    whole: dict[tuple[str, ...], set[RowTag]] = {}
    partial: dict[str, set[RowTag]] = {}
    for tag in tags:
        if isinstance(tag.value, str) and not re.fullmatch(r"[-$€£]*[\d,.]+%?", tag.value):
            whole.setdefault(phrase(tag.value), set()).add(tag)
            if len(initials := re.findall(r"\b[A-Z](?=[a-z])", tag.value)) > 1:  # US, or R&D.
                for short in (tuple(map(str.lower, initials)), ("".join(initials).lower(),)):
                    whole.setdefault(short, set()).add(tag)
                    partial.setdefault(short[0], set()).add(tag)
            for word in phrase(tag.value):
                partial.setdefault(word, set()).add(tag)
    found = [
        one for mention in _label_mentions(text, whole, partial) for one in _with_numbers_after(mention, text, whole)
    ]
    return sorted([*found, *_spelled_out(text, whole, found)], key=lambda mention: mention.start)


def _spelled_out(text: str, whole: dict[tuple[str, ...], set[RowTag]], found: list[TagMention]) -> Iterator[TagMention]:
    """Names for which a label is short, as CollgCr is for College Creek."""
    named = tags_of(mention for mention in found if mention.sure)
    short = {
        tag
        for tags in whole.values()
        for tag in tags - named
        if re.fullmatch("[A-Z][A-Za-z]{2,9}|[a-z]{3}", str(tag.value))
    }
    for name in _NAME.finditer(text) if short else ():
        if not any(mention.start < name.end() and name.start() < mention.end for mention in found):
            tags = frozenset(t for t in short if _is_short_for(str(t.value), name[0]))
            if len(tags) == 1:
                is_long = len(str(min(tags).value)) > 3  # Many words have the three letters of a code.
                yield TagMention(name.start(), name.end(), tags, is_long, is_name=True)


def _is_short_for(label: str, name: str) -> bool:
    letters = iter(name.casefold())
    return label[0].upper() == name[0] and all(letter in letters for letter in label.casefold())


def _with_numbers_after(
    mention: TagMention, text: str, whole: dict[tuple[str, ...], set[RowTag]]
) -> Iterator[TagMention]:
    """A mention such as "levels 4", and the "5" of a following "and 5"."""
    yield mention
    *name, number = phrase(text[mention.start : mention.end])
    end = mention.end
    while number.isdigit() and (more := _NEXT_NUMBER.match(text, end)) and (tags := whole.get((*name, more[1]))):
        yield TagMention(more.start(1), end := more.end(), frozenset(tags))


def _label_mentions(
    text: str, whole: dict[tuple[str, ...], set[RowTag]], partial: dict[str, set[RowTag]]
) -> Iterator[TagMention]:
    spans = [(word, match) for match in _WORD.finditer(text) for word in phrase(match[0])]
    stems, done = tuple(word for word, _ in spans), 0
    for n, (word, match) in enumerate(spans):
        if n < done or word not in partial:
            continue
        ends = range(min(n + _LONGEST_LABEL, len(stems)), n, -1)
        if done := next((end for end in ends if stems[n:end] in whole), 0):
            found, end = whole[stems[n:done]], spans[done - 1][1].end()
            as_in_rows = not match[0].islower() or any(str(tag.value).islower() for tag in found)
            sure = done - n > 1 or (as_in_rows and word not in _COMMON and len(word) > 1)
            if text[match.start() : end].isupper() or any(phrase(str(tag.value)) == stems[n:done] for tag in found):
                yield TagMention(match.start(), end, frozenset(found), sure)
        elif match[0][0].isupper() and word not in _COMMON and len(word) > 2 and len(partial[word]) <= 3:
            yield TagMention(
                match.start(), match.end(), frozenset(partial[word]), False, len(partial[word]) == 1 and n > 0
            )


@lru_cache(maxsize=4096)
def moment(tags: Tags) -> tuple[int, ...]:
    """A key that sorts values by time. Empty if they have no period."""
    times = sorted((PERIODS.index(tag.dimension), tag.value) for tag in tags if tag.dimension in PERIODS)
    return tuple(int(value) for _, value in times)


def axes(tags: Iterable[RowTag]) -> set[str]:
    """The dimensions of some tags, with all those of time as one."""
    return {"time" if tag.dimension in PERIODS else tag.dimension for tag in tags}


def describe_tags(tags: Tags) -> str:
    """Such as "West, December 2020"."""
    labels = sorted({str(tag.value) for tag in tags if tag.dimension not in PERIODS})
    times = [
        "/".join(_period_name(tag) for tag in sorted(tags) if tag.dimension == dimension)
        for dimension in ("day", "month", "quarter", "half", "year")
    ]
    return ", ".join(filter(None, [*labels, " ".join(filter(None, times))]))


def _period_name(tag: RowTag) -> str:
    if tag.dimension == "month" and 1 <= int(tag.value) <= 12:
        return f"{date(2000, int(tag.value), 1):%B}"
    return {"quarter": "Q", "half": "H"}.get(tag.dimension, "") + str(tag.value)
